"""Images, networks and the trainer. They need only torch, NumPy and pydantic.

`settings` loads without torch, so that a configuration is checked at once.
"""
