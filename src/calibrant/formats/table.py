"""A table as it was read, and the ways to take numbers, classes and names from its columns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from calibrant.data import checks
from calibrant.data.attributes import Attribute
from calibrant.data.axes import Axis
from calibrant.data.checks import Locator
from calibrant.data.classes import FLAGS, LETTER_FLAGS
from calibrant.data.columns import SEVERAL
from calibrant.data.keys import as_keys, binary_as_text, joined, numbered, tidied
from calibrant.data.labels import MARKERS, Labels
from calibrant.data.left_out import Lone
from calibrant.errors import InputError, listing
from calibrant.formats import spark
from calibrant.formats.addresses import Addresses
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
    originals: Mapping[str, Any] = field(default_factory=dict)
    """Arrow columns of types that polars lacks, so that they can be written back unchanged."""
    may_lack_columns: bool = False
    """Whether a column is absent if none of these rows has a value in it, as in JSON."""
    before: int = 0
    """How many of the file's rows came before these, if it is read in blocks."""
    gathered: Sequence[Addresses] = ()
    """In place of `lines`, if the rows are from several files. A joined table has two."""
    marks: frozenset[str] | None = None
    """The decimal marks, if they were seen in columns that have since been left out."""
    roles: Mapping[str, list[str]] = field(default_factory=dict)
    """The columns of each role that a join has already found."""
    lone: Lone = field(default_factory=Lone)
    """The rows that it left out."""
    vocabulary: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """In a block, each column of labels' spellings in the whole source, and their rows there."""
    bands: Mapping[str, Axis] | None = None
    """In a block, the ranges that the whole source's columns are cut into, to make slices."""

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame, unit: str = "row") -> Self:
        return cls(name, frame, frame.columns, unit)

    @property
    def place(self) -> Callable[[int], str]:
        """Names a row's file and line. It does not keep the table in memory."""
        if gathered := self.gathered:
            return lambda row: " joined to ".join(side.place(row) for side in gathered)
        start, lines, first = f"{self.name}, {self.unit}", self.lines, self.before + 1
        return lambda row: f"{start} {row + first if lines is None else lines[row]:,}"

    @property
    def addresses(self) -> Sequence[Addresses]:
        if self.gathered:
            return self.gathered
        lines = self.before + 1 + np.arange(self.frame.height) if self.lines is None else self.lines
        return [Addresses([f"{self.name}, {self.unit}"], lines.astype(np.int64, copy=False))]

    def columns(self, wanted: str) -> list[str]:
        names = self.frame.columns
        return [names[i] for i in find(self.header, wanted, self.name)]

    def column(self, wanted: str) -> str:
        if len(names := self.columns(wanted)) > 1:
            raise InputError(f'"{wanted}" must be one column, but it matches {listing(names)}.')
        return names[0]

    def found(self, role: str, wanted: str) -> list[str]:
        """The columns that an option names."""
        if role in self.roles:
            return self.roles[role]
        return self.columns(wanted) if role in SEVERAL else [self.column(wanted)]

    def locator(self, names: Mapping[str, str]) -> Locator:
        return Locator(self.place, names, self.name)

    def with_added(self, columns: Sequence[pl.Series]) -> pl.Series:
        """Its `records`, each with more keys."""
        assert self.records is not None
        start = self.records.head(self.frame.height).str.strip_chars().str.strip_suffix("}")
        start = start.str.strip_chars_end()
        end = pl.DataFrame(columns).to_struct().struct.json_encode().str.slice(1)
        return start.zip_with(start == "{", start + ",") + end

    def get(self, name: str) -> pl.Series:
        """A column with no name, since polars would read one such as * or ^x$ as a pattern."""
        series = self.frame[name].alias("")
        return series.ext.storage() if isinstance(series.dtype, pl.BaseExtension) else series

    def keep(self, rows: Array) -> Self:
        """`rows` is a mask, or their places."""
        kept = [Addresses(files, codes[rows]) for files, codes in self.addresses]
        frame = self.frame.filter(rows) if rows.dtype == bool else self.frame[rows]
        return replace(self, frame=frame, gathered=kept)

    def only(self, columns: Mapping[str, str]) -> Self:
        """With just the columns that are the values of `columns`, named by its keys."""
        frame = pl.DataFrame({name: self.get(old) for name, old in columns.items()})
        return replace(self, frame=frame, header=list(columns), marks=self.decimal_marks)

    def refuse(
        self, name: str, bad: pl.Series | Array, rule: str = "", advice: str = ""
    ) -> NoReturn:
        series = self.get(name)
        shown = series.is_null() if series.dtype.is_nested() else self.single(name).cast(pl.String)
        self.locator({"": name}).refuse("", shown, np.asarray(bad), rule, advice)

    def single(self, name: str) -> pl.Series:
        """A column that has one plain value in each row. Any other is refused."""
        series = self.get(name)
        if series.dtype.is_nested() or series.dtype == pl.Object:
            raise InputError(
                f'{self.name}: "{name}" holds {series.dtype.base_type()}, not single values. '
                "JSON needs one object a row."
            )
        if series.dtype == pl.Duration:
            return series.dt.total_seconds(fractional=True)
        return binary_as_text(series) if series.dtype == pl.Binary else series

    def _text(self, name: str) -> pl.Series:
        return tidied(self.single(name).cast(pl.String))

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
        if isinstance(series.dtype, pl.List | pl.Array) or spark.is_vector(series):
            return self._matrix(name)
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            plain = series.dtype.is_float() or (series.dtype == pl.Int64 and not series.has_nulls())
            return (series if plain else series.cast(pl.Float64)).to_numpy()
        if series.dtype == pl.String and "," not in self.decimal_marks:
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
        marks, is_ambiguous = self.decimal_marks, comma.any() and point.any()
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
    def decimal_marks(self) -> frozenset[str]:
        """The marks that the table's first rows use where they can only mean decimals."""
        texts = [c.alias("") for c in self.frame.head(1_000) if c.dtype == pl.String]
        if self.marks is not None or not texts:
            return self.marks or frozenset()
        cells = pl.concat(texts).str.strip_chars()
        return frozenset(
            mark
            for mark, pattern in ((",", ","), (".", r"\."))
            if (
                cells.str.contains(_DECIMAL.format(pattern))
                & ~cells.str.contains(_GROUPED.format(pattern))
            ).any()
        )

    def _matrix(self, name: str) -> Array:
        series = self.get(name)
        if series.has_nulls():
            self.refuse(
                name, series.is_null(), advice="Pass --drop-missing to leave such rows out."
            )
        if spark.is_vector(series):
            series = spark.as_lists(series)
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
        series = self.single(name)
        codes, values = numbered(series)
        spellings = tidied(values.cast(pl.String)).to_list()
        whole = self.vocabulary.get(name, {})
        places = {spelling: i for i, spelling in enumerate(dict.fromkeys([*whole, *spellings]))}
        if list(places) != spellings:
            codes = np.array([places[spelling] for spelling in spellings], np.intp)[codes]
        return Labels(codes, list(places), [whole.get(s, 0) for s in places] if whole else None)

    def keys(self, name: str) -> pl.Series:
        return as_keys(self.single(name))

    def needed_keys(self, names: Sequence[str], what: str) -> list[pl.Series]:
        """The keys that tell groups or cases apart. An instant is one key in any time zone."""
        found = []
        for name in names:
            series = self.single(name)
            if isinstance(series.dtype, pl.Datetime) and series.dtype.time_zone:
                series = series.dt.convert_time_zone("UTC")
            found.append(as_keys(series))
            if found[-1].has_nulls():
                self.refuse(name, found[-1].is_null(), advice=f"Every row needs {what}.")
        return found

    def distinct_ids(self, names: Sequence[str]) -> list[pl.Series]:
        """Each column of an id. A repeat is refused."""
        keys = self.needed_keys(names, "an id")
        frame = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
        if frame.n_unique() < frame.height:
            ids = joined(keys).cast(pl.String)
            repeats = ~ids.is_first_distinct()
            first = f"The first is {self.place(ids.index_of(ids.filter(repeats)[0]) or 0)}."
            where, rule = self.locator({"id": listing(names)}), "an earlier row has the same id"
            where.refuse("id", ids, repeats.to_numpy(), rule, first)
        return keys

    def slices(
        self, names: Sequence[str], banded: Mapping[str, tuple[Axis, Attribute]]
    ) -> tuple[Array, pl.Series]:
        """Each row's slice as a number, and the slices' names, which may repeat."""
        codes, values = np.zeros(0, np.intp), list[pl.Series]()
        for name in names:
            series = self.single(name)
            if name in banded:
                axis, attribute = banded[name]
                own, cells = checks.categories(axis.cells(attribute), "slice")
                ranges = [axis.condition(c, c + 1) if c < axis.size - 1 else "" for c in cells]
                distinct = pl.Series(ranges)
            else:
                is_text = series.dtype in (pl.String, pl.Enum)
                own, distinct = numbered(series if is_text else as_keys(series))
            if values:
                codes, pairs = checks.categories(codes * len(distinct) + own, "slice")
                earlier, own = np.divmod(pairs, len(distinct))
                values = [*(v.gather(earlier) for v in values), as_keys(distinct).gather(own)]
            else:
                codes, values = own, [as_keys(distinct)]
        return codes, joined(values)
