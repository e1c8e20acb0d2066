"""The code that decides a network's weights. It needs only torch, NumPy and pydantic.

A kept network's key covers every file here, so put nothing else in this folder.
"""
