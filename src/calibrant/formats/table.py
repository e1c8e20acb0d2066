"""A table as it was read, and the ways to take numbers, classes and names from its columns."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
import polars as pl

from calibrant.data import checks
from calibrant.data.checks import Locator
from calibrant.data.classes import FLAGS, LETTER_FLAGS
from calibrant.data.dataset import as_keys
from calibrant.data.labels import MARKERS, Labels
from calibrant.errors import InputError, listing
from calibrant.formats.names import find
from calibrant.numerics.arrays import Array

_GROUPED = r"^[-+]?[1-9]\d{{0,2}}{}\d{{3}}$"  # 2,883 or 2.883, which may be thousands
_DECIMAL = r"^[-+]?\d*{}\d+(e[-+]?\d+)?\s*%?$"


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
    titles: Sequence[str] = ()
    """The header as it was written, with its padding, if that may differ from `header`."""
    records: pl.Series | None = None
    """The text of each JSON object, so that they can be written back unchanged."""
    numeric: Collection[str] = ()
    """The columns that are known to hold numbers, however those are written."""
    decimal_comma: bool = False
    """How to write numbers that are added to the table."""

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame, unit: str = "row") -> Self:
        return cls(name, frame, frame.columns, unit)

    @property
    def place(self) -> Callable[[int], str]:
        """Names a row's file and line. It does not keep the table in memory."""
        start, lines = f"{self.name}, {self.unit}", self.lines
        return lambda row: f"{start} {row + 1 if lines is None else lines[row]:,}"

    def columns(self, wanted: str) -> list[str]:
        names = self.frame.columns
        return [names[i] for i in find(self.header, wanted, self.name)]

    def column(self, wanted: str) -> str:
        if len(names := self.columns(wanted)) > 1:
            raise InputError(f'"{wanted}" must be one column, but it matches {listing(names)}.')
        return names[0]

    def get(self, name: str) -> pl.Series:
        """A column with no name, since polars would read one such as * or ^x$ as a pattern."""
        return self.frame[name].alias("")

    def keep(self, rows: Array) -> Self:
        lines = np.flatnonzero(rows) + 1 if self.lines is None else self.lines[rows]
        return replace(self, frame=self.frame.filter(rows), lines=lines)

    def refuse(
        self, name: str, bad: pl.Series | Array, rule: str = "", advice: str = ""
    ) -> NoReturn:
        series = self.get(name)
        shown = series.cast(pl.String) if not series.dtype.is_nested() else series.is_null()
        Locator(self.place, {"": name}).refuse("", shown, np.asarray(bad), rule, advice)

    def _single(self, name: str) -> pl.Series:
        series = self.get(name)
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
            raise InputError(
                f'{self.name}: "{name}" holds {series.dtype.base_type()}, not single values. '
                "JSON needs one object a row."
            )
        return series

    def _text(self, name: str) -> pl.Series:
        return self._single(name).cast(pl.String).str.normalize("NFKC").str.strip_chars()

    def missing(self, name: str, classes: Collection[str] | None = None) -> Array:
        """The rows with no value. If the column holds labels, `classes` are the known ones."""
        series = self.get(name)
        if series.dtype.is_float():
            return series.is_nan().fill_null(True).to_numpy()
        if series.dtype.is_nested() or series.dtype.is_numeric() or series.dtype == pl.Boolean:
            return series.is_null().to_numpy()
        if classes is not None:
            labels = self.labels(name)
            return labels.rows(labels.markers(classes))
        return self._text(name).str.to_lowercase().is_in(MARKERS).fill_null(True).to_numpy()

    def numbers(self, name: str, *, flags: bool = False, advice: str = "") -> Array:
        """NaN where a value is missing. A column of lists gives a matrix."""
        series = self.get(name)
        if isinstance(series.dtype, pl.List | pl.Array):
            return self._matrix(name)
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            plain = series.dtype.is_float() or (series.dtype == pl.Int64 and not series.has_nulls())
            return (series if plain else series.cast(pl.Float64)).to_numpy()
        if series.dtype == pl.String and "," not in self._decimal_marks:
            clean = series.cast(pl.Float64, strict=False)
            if not clean.has_nulls():
                return clean.to_numpy()
        text = self._text(name).str.to_lowercase()
        text = text.set(text.is_in(MARKERS).fill_null(False), None)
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
        for mark, decimal in (
            (",", r"\."),
            (r"\.", ","),
            (" ", "[.,]"),
        ):
            if (long := text.str.contains(rf"^[-+]?\d{{1,3}}({mark}\d{{3}})+{decimal}\d+$")).any():
                text = text.str.replace_all(mark, "").zip_with(long.fill_null(False), text)
        comma, point = (
            text.str.contains(_DECIMAL.format(m)).fill_null(False) for m in (",", r"\.")
        )
        marks, is_ambiguous = self._decimal_marks, comma.any() and point.any()
        if comma.any() and text.filter(comma).str.contains(_GROUPED.format(",")).all():
            is_ambiguous |= "." in marks or not (marks or self.separator == ";")
        if point.any() and text.filter(point).str.contains(_GROUPED.format(r"\.")).all():
            is_ambiguous |= "," in marks or (not marks and self.separator == ";")
        if is_ambiguous:
            bad, word = (comma, "comma") if comma.any() else (point, "point")
            advice = "Save the file with one decimal mark and no thousands separator."
            self.refuse(name, bad, f"its {word} could mark either decimals or thousands", advice)
        return text.str.replace(",", ".", literal=True)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that the table's first rows use where they can only mean decimals."""
        texts = [c.alias("") for c in self.frame.head(1_000) if c.dtype == pl.String]
        cells = pl.concat([pl.Series([""]), *texts]).str.strip_chars()
        return {
            mark
            for mark, pattern in ((",", ","), (".", r"\."))
            if (
                cells.str.contains(_DECIMAL.format(pattern))
                & ~cells.str.contains(_GROUPED.format(pattern))
            ).any()
        }

    def _matrix(self, name: str) -> Array:
        series = self.get(name)
        if series.has_nulls():
            self.refuse(
                name, series.is_null(), advice="Pass --drop-missing to leave such rows out."
            )
        if isinstance(series.dtype, pl.List):
            lengths = series.list.len().to_numpy()
            if (bad := (lengths != lengths[0]) | (lengths == 0)).any():
                where = Locator(self.place)
                where.refuse(
                    f"length of {name}", lengths, bad, f"it must be {lengths[0] or 'above 0'}"
                )
            series = series.list.to_array(int(lengths[0]))
        return checks.numbers(series.to_numpy(), f'column "{name}"')

    def matrix(self, names: list[str]) -> Array:
        """One column as it is, or several side by side."""
        if len(names) == 1:
            return self.numbers(names[0])
        return np.column_stack([self.numbers(name) for name in names])

    def labels(self, name: str) -> Labels:
        series = self._single(name)
        codes, values = numbered(series if series.dtype.is_integer() else self._text(name))
        return Labels(codes, values.cast(pl.String).fill_null("").to_list())

    def keys(self, name: str) -> pl.Series:
        return as_keys(self._single(name))


def numbered(values: pl.Series) -> tuple[Array, pl.Series]:
    """A number for each row, and the values that the numbers stand for. A null is a value."""
    if values.dtype.is_integer() and not values.has_nulls():
        codes, numbers = checks.categories(values, "column")
        return codes, pl.Series(numbers)
    text = values.cast(pl.String).fill_null("")
    names = text.unique(maintain_order=True)
    return text.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.intp), names
