"""Giving cells a column's type, only where that changes none of them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

import polars as pl

EXACT = 2**53  # a float holds every whole number up to here
_PLAIN_DECIMAL = r"^-?((0|[1-9]\d*)(\.0|\.\d*[1-9])?|[1-9](\.\d*[1-9])?e[-+]\d{1,3})$"


def column_of(name: str, cells: Sequence[Any]) -> pl.Series:
    """Cells that each have a type of their own, as in Excel and JSON. A mixture becomes text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {date, datetime}:  # Excel shows midnight as a date
        cells = [datetime.combine(c, time()) if type(c) is date else c for c in cells]
        return pl.Series(name, cells)
    largest = max((abs(c) for c in cells if type(c) is int), default=0) if int in kinds else 0
    if kinds == {int, float} and largest <= EXACT:
        return pl.Series(name, cells, pl.Float64)
    if (
        len(kinds) == 1
        and kinds < {str, bool, int, float, date, datetime, time}
        and largest < 2**63
    ):
        return pl.Series(name, cells)
    if kinds in ({list}, {dict}):
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            if (nested := pl.Series(name, cells, strict=False)).to_list() == list(cells):
                return nested
    return pl.Series(name, [as_text(cell) for cell in cells], pl.String)


def as_text(cell: Any) -> str | None:
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False)
    return None if cell is None else str(cell)


def as_numbers(column: pl.Series, is_numeric: bool) -> pl.Series:
    """Text as numbers, if it is known to be numeric, or each is as a program would print it.

    Codes such as 007, 250.10 and 12E3 stay text, and so does an id too long for a float.
    """
    if column.dtype != pl.String:
        return column
    numbers = column.cast(pl.Float64, strict=False)
    if is_numeric and numbers.null_count() == column.null_count():
        return numbers
    if not column.str.contains(_PLAIN_DECIMAL).all():
        return column
    whole = column.cast(pl.Int64, strict=False)
    if whole.cast(pl.String).eq_missing(column).all():
        return whole

    def digits(text: pl.Series) -> pl.Series:
        return text.str.replace_all(r"e.*|\D", "").str.strip_chars("0")

    is_same = (digits(numbers.cast(pl.String)) == digits(column)).all()
    is_id = column.str.contains(r"^-?\d{16,}$").any()
    return numbers if is_same and not is_id and numbers.n_unique() == column.n_unique() else column
