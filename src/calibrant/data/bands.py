"""Which columns of numbers are cut into ranges to make slices, and where."""

import re

import numpy as np

from calibrant.data.attributes import Attribute
from calibrant.data.axes import FEW_VALUES, Axis, round_edges
from calibrant.errors import InputError, shorten

BANDS = 10
_AGE = re.compile(r"(?i)(?<![a-z])age(?![a-z])")


def may_be_banded(attribute: Attribute, bands: int | None) -> bool:
    """Whole numbers are taken for codes, as of a shop or a class, unless they are ages."""
    if not attribute.is_numeric:
        return False
    numbers = attribute.numbers()
    return bool(bands or _AGE.search(attribute.name) or (numbers > np.floor(numbers)).any())


def band_axis(attribute: Attribute, bands: int | None, *, if_thin: bool = False) -> Axis | None:
    """Ranges with about equal rows. None if each value is to be a slice.

    `if_thin` also cuts whole numbers that have too few rows each to be judged.
    """
    if not attribute.is_numeric:
        return None
    numbers = attribute.numbers()
    distinct = np.unique(numbers[np.isfinite(numbers)])
    is_thin = if_thin and len(distinct) > len(numbers) / 3
    if len(distinct) <= (bands or FEW_VALUES) or not (is_thin or may_be_banded(attribute, bands)):
        return None
    shares = np.arange(1, bands or BANDS) / (bands or BANDS)
    edges = round_edges(numbers, shares, slack=0.15)
    if not len(edges):  # nearly all rows have the highest value
        edges = distinct[-2:-1]
    return Axis(attribute.name, edges=tuple(edges.tolist()), missing=True)


def require_numbers(attributes: list[Attribute]) -> None:
    if not any(attribute.is_numeric for attribute in attributes):
        name = shorten(attributes[0].name)
        raise InputError(f'--bands cuts a column of numbers, but "{name}" holds other values.')
