"""Which columns of numbers are cut into ranges to make slices, and where."""

import re
from dataclasses import replace

import numpy as np

from calibrant.data.attributes import Attribute
from calibrant.data.axes import FEW_VALUES, Axis
from calibrant.errors import InputError, shorten

BANDS = 10
_AGE = re.compile(r"(?i)(?<![a-z])age(?![a-z])")


def may_be_banded(attribute: Attribute, bands: int | None) -> bool:
    """Whole numbers are taken for codes, as of a shop or a class, unless they are ages."""
    if attribute.kind != "number":
        return bool(bands) and attribute.kind == "time"
    numbers = attribute.numbers()
    return bool(bands or _AGE.search(attribute.name) or (numbers > np.floor(numbers)).any())


def band_axis(attribute: Attribute, bands: int | None, *, if_thin: bool = False) -> Axis | None:
    """Ranges with about equal rows. None if each value is to be a slice.

    `if_thin` also cuts whole numbers that have too few rows each to be judged.
    """
    if attribute.kind == "text":
        return None
    numbers = attribute.numbers()
    distinct = np.unique(numbers[np.isfinite(numbers)])
    is_thin = if_thin and len(distinct) > len(numbers) / 3
    if len(distinct) <= (bands or FEW_VALUES) or not (is_thin or may_be_banded(attribute, bands)):
        return None
    shares = np.arange(1, bands or BANDS) / (bands or BANDS)
    axis = Axis.of_ranges(attribute, shares, slack=0.15)
    return axis if axis.edges else replace(axis, edges=(float(distinct[-2]),))  # most are highest


def require_numbers(attributes: list[Attribute]) -> None:
    if all(attribute.kind == "text" for attribute in attributes):
        name = shorten(attributes[0].name)
        raise InputError(
            f'--bands cuts a column of numbers or times, but "{name}" holds other values.'
        )
