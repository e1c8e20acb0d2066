"""A table as it was read, and the ways to take numbers, classes and names from its columns."""

from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from typing import NoReturn, Self

import numpy as np
import polars as pl

from calibrant.core import checks
from calibrant.core.arrays import Array
from calibrant.core.checks import Origin
from calibrant.core.errors import InputError, listing
from calibrant.readers.names import find

EMPTY = ["", "na", "nan", "#n/a", "<na>"]
NO_NUMBER = [*EMPTY, "n/a", "null", "none", "\\n", "-", ".", "?"]  # as words, these may be classes
FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
LETTER_FLAGS = {"t": "1", "y": "1", "f": "0", "n": "0"}


@dataclass(frozen=True)
class Table:
    name: str
    frame: pl.DataFrame
    header: list[str]
    """The columns' names as written, which may repeat."""
    unit: str = "row"
    lines: Array | None = None
    """Each row's number in the file, counting from 1, where that is not simply its position."""
    separator: str | None = None
    decimal_comma: bool = False
    """How to write numbers that are added to the table."""

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame, unit: str = "row") -> Self:
        return cls(name, frame, frame.columns, unit)

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {row + 1 if self.lines is None else self.lines[row]:,}"

    def columns(self, wanted: str) -> list[str]:
        names = self.frame.columns
        return [names[i] for i in find(self.header, wanted, self.name)]

    def column(self, wanted: str) -> str:
        if len(names := self.columns(wanted)) > 1:
            raise InputError(f'"{wanted}" must be one column, but it matches {listing(names)}.')
        return names[0]

    def keep(self, rows: Array) -> Self:
        lines = np.flatnonzero(rows) + 1 if self.lines is None else self.lines[rows]
        return replace(self, frame=self.frame.filter(rows), lines=lines)

    def refuse(
        self, name: str, bad: pl.Series | Array, rule: str = "", advice: str = ""
    ) -> NoReturn:
        series = self.frame[name]
        shown = series.cast(pl.String) if not series.dtype.is_nested() else series.is_null()
        Origin(self.place, {"": name}).refuse("", shown, np.asarray(bad), rule, advice)

    def _text(self, name: str) -> pl.Series:
        series = self.frame[name]
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
            raise InputError(
                f'{self.name}: "{name}" holds {series.dtype.base_type()}, not single values. '
                "JSON needs one object a row."
            )
        return series.cast(pl.String).str.normalize("NFKC").str.strip_chars()

    def missing(self, name: str, *, classes: bool = False) -> Array:
        series = self.frame[name]
        if series.dtype.is_nested():
            return series.is_null().to_numpy()
        if series.dtype.is_float():
            return series.is_nan().fill_null(True).to_numpy()
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            return series.is_null().to_numpy()
        if classes:
            return self.classes(name).is_null().to_numpy()
        return self._text(name).str.to_lowercase().is_in(NO_NUMBER).fill_null(True).to_numpy()

    def numbers(self, name: str, *, flags: bool = False, advice: str = "") -> Array:
        """NaN where a value is missing. A column of lists gives a matrix."""
        series = self.frame[name]
        if isinstance(series.dtype, pl.List | pl.Array):
            return self._matrix(name)
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            plain = series.dtype.is_float() or (series.dtype == pl.Int64 and not series.has_nulls())
            return (series if plain else series.cast(pl.Float64)).to_numpy()
        if (
            series.dtype == pl.String
            and not (clean := series.cast(pl.Float64, strict=False)).has_nulls()
        ):
            return clean.to_numpy()
        text = self._text(name).str.to_lowercase()
        text = text.set(text.is_in(NO_NUMBER).fill_null(False), None)
        if flags:
            text = text.replace(FLAGS | LETTER_FLAGS)
        text = self._with_decimal_points(name, text.str.replace_all("−", "-", literal=True))
        # As an exponent, 30% becomes exactly the number that 0.3 does.
        values = text.str.replace(r"^([-+]?[\d.]+)\s*%$", "${1}e-2").cast(pl.Float64, strict=False)
        if (bad := values.is_null() & text.is_not_null()).any():
            self.refuse(name, bad, "it must be a number", advice)
        return values.to_numpy()

    def _with_decimal_points(self, name: str, text: pl.Series) -> pl.Series:
        # 1,234.5 can mean one thing.
        for mark, point in (
            (",", r"\."),
            (r"\.", ","),
            (" ", "[.,]"),
        ):
            if (long := text.str.contains(rf"^[-+]?\d{{1,3}}({mark}\d{{3}})+{point}\d+$")).any():
                text = text.str.replace_all(mark, "").zip_with(long.fill_null(False), text)
        comma = text.str.contains(r"^[-+]?\d*,\d+(e[-+]?\d+)?\s*%?$").fill_null(False)
        if not comma.any():
            return text
        grouped = text.filter(comma).str.contains(r"^[-+]?[1-9]\d{0,2},\d{3}$").all()
        if text.str.contains(".", literal=True).any() or (grouped and self.separator != ";"):
            rule = "its comma could mark either decimals or thousands"
            self.refuse(
                name,
                comma,
                rule,
                "Save the column with one decimal mark and no thousands separator.",
            )
        return text.str.replace(",", ".", literal=True)

    def _matrix(self, name: str) -> Array:
        series = self.frame[name]
        if series.has_nulls():
            self.refuse(
                name, series.is_null(), advice="Pass --drop-missing to leave such rows out."
            )
        if isinstance(series.dtype, pl.List):
            lengths = series.list.len().to_numpy()
            if (bad := (lengths != lengths[0]) | (lengths == 0)).any():
                origin = Origin(self.place)
                origin.refuse(
                    f"length of {name}", lengths, bad, f"it must be {lengths[0] or 'above 0'}"
                )
            series = series.list.to_array(int(lengths[0]))
        return checks.numbers(series.to_numpy(), f'column "{name}"')

    def matrix(self, names: list[str]) -> Array:
        """One column as it is, or several side by side."""
        if len(names) == 1:
            return self.numbers(names[0])
        return np.column_stack([self.numbers(name) for name in names])

    def classes(self, name: str) -> pl.Series:
        """Class names in one spelling, so that 3 and 3.0, or yes and true, are one class."""
        series = self.frame[name]
        if series.dtype.is_integer():
            return series.cast(pl.String)
        text = self._text(name)
        spelling = {value: class_name(value) for value in text.drop_nulls().unique()}
        words = any(v.lower() not in NO_NUMBER and _number(v) is None for v in spelling.values())
        absent = EMPTY if words else NO_NUMBER
        known = {value: None if value.lower() in absent else to for value, to in spelling.items()}
        return text.replace_strict(known, return_dtype=pl.String) if known else text

    def keys(self, name: str) -> pl.Series:
        """Values that name a group, a slice or a case. Only an empty cell is missing."""
        series = self.frame[name]
        if series.dtype.is_integer():
            return series
        text = self._text(name).str.replace(r"^(-?\d+)[.,]0+$", "${1}")
        blank = (text == "") | (series.is_nan() if series.dtype.is_float() else False)
        return text.set(blank.fill_null(False), None)


def _number(text: str) -> Decimal | None:
    try:
        number = Decimal(text.replace(",", "."))
    except InvalidOperation:
        return None
    return (
        number if number.is_finite() and abs(number.adjusted()) < 30 and "_" not in text else None
    )


def class_name(text: str) -> str:
    if (number := _number(text)) is not None:
        return format(number.normalize() + 0, "f")
    return FLAGS.get(text.lower(), text)


def codes(keys: pl.Series) -> tuple[Array, Array]:
    """A number for each row, and the values that the numbers stand for."""
    if keys.dtype.is_integer():
        return checks.categories(keys, "column")
    names = keys.unique(maintain_order=True)
    numbered = keys.cast(pl.Enum(names)).to_physical()
    return numbered.to_numpy().astype(np.intp), names.to_numpy()
