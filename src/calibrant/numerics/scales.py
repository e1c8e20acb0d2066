"""Names of the ways to read and to bin a score. They load without NumPy, for the CLI's help."""

from typing import Literal

Scale = Literal["probability", "logit", "raw"]
WrittenScale = Literal["probability", "logit", "log", "raw"]
Binning = Literal["width", "mass"]
