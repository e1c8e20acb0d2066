"""Figures, intervals and verdicts, computed from the NumPy view of a dataset."""
