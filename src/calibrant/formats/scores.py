"""A table's scores: which columns a pattern means, and which rows are to be ignored."""

import re

import numpy as np
import polars as pl

from calibrant.data.classes import NUMBER, loosely
from calibrant.data.keys import tidied
from calibrant.data.labels import MARKERS
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array

_NAMES_A_CLASS = re.compile(r"(?i)(?<![a-z])(class|label)$")


def _can_be_score(table: Table, name: str) -> bool:
    if table.get(name).dtype.is_nested():
        return True
    cells = tidied(table.single(name).head(100).cast(pl.String)).drop_nulls()
    cells = cells.filter(~cells.str.to_lowercase().is_in(MARKERS))
    if _NAMES_A_CLASS.search(name) and cells.str.contains(r"^-?\d+(\.0)?$").all():
        return False
    return bool(cells.is_empty() or cells.str.contains(r"(?i)^[-+−\[]?\s*([.,]?\d|inf)").any())


def score_columns(table: Table, wanted: str, names: list[str]) -> list[str]:
    """Of the columns that a pattern matches, those that are not words or the predicted class."""
    if "*" not in wanted or len(names) < 2:
        return names
    return [name for name in names if _can_be_score(table, name)] or names


def refuse_percentages(table: Table, names: list[str]) -> None:
    """With --out-of, they would be divided twice."""
    for name in (name for name in names if table.get(name).dtype == pl.String):
        if (bad := table.get(name).str.contains("%", literal=True).fill_null(False)).any():
            table.refuse(name, bad, "a percentage is a probability already, and needs no --out-of")


def ignored(table: Table, names: list[str], words: list[str]) -> Array:
    """The rows that have one of these values in any of these columns."""
    numbers = [float(loosely(word)) for word in words if NUMBER.fullmatch(word)]
    found = np.zeros(table.frame.height, dtype=bool)
    for name in (name for name in names if words and not table.get(name).dtype.is_nested()):
        column = table.single(name)
        if not column.dtype.is_numeric():
            column = tidied(column.cast(pl.String))
            found |= column.is_in(words).fill_null(False).to_numpy()
            column = column.str.replace(",", ".", literal=True)
        if numbers:
            found |= np.isin(column.cast(pl.Float64, strict=False).to_numpy(), numbers)
    return found
