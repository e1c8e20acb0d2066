"""A table as it was read, and the ways to take numbers, classes and names from its columns."""

import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.data import checks
from calibrant.data.attributes import Attribute
from calibrant.data.axes import Axis
from calibrant.data.checks import Locator
from calibrant.data.classes import FLAGS, LETTER_FLAGS
from calibrant.data.columns import SEVERAL
from calibrant.data.keys import as_keys, binary_as_text, joined, numbered, tidied
from calibrant.data.labels import MARKERS, Labels
from calibrant.data.left_out import Lone
from calibrant.data.written import Ragged
from calibrant.errors import InputError, listing, shorten
from calibrant.formats import spark
from calibrant.formats.addresses import Addresses
from calibrant.formats.names import find, matches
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
        """A field of nested records is a column too, named by its path, as in output.score."""
        names, header = self.frame.columns, self.header
        if not matches(header, wanted, paths=False):
            names, header = [*names, *self._fields], [*header, *self._fields]
        return [names[i] for i in find(header, wanted, self.name, paths=False)]

    @cached_property
    def _fields(self) -> dict[str, pl.Series]:
        found, waiting = dict[str, pl.Series](), [(column.name, column) for column in self.frame]
        while waiting:
            path, column = waiting.pop(0)
            if column.dtype == pl.Struct and not spark.is_vector(column):
                inner = [(f"{path}.{own.name}", own) for own in column.struct.unnest()]
                found |= {name: own for name, own in inner if name not in self.frame}
                waiting += inner
        return found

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
        series = (self.frame[name] if name in self.frame else self._fields[name]).alias("")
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
                + self._advice_on_nested(name)
            )
        if series.dtype == pl.Duration:
            return series.dt.total_seconds(fractional=True)
        return binary_as_text(series) if series.dtype == pl.Binary else series

    def _advice_on_nested(self, name: str) -> str:
        inner = [path for path in self._fields if path.startswith(f"{name}.")]
        return (
            f"Name one of its fields: {listing(inner, 8)}."
            if inner
            else "JSON needs one object a row."
        )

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

    def numbers(
        self, name: str, *, flags: bool = False, advice: str = "", may_ignore: bool = False
    ) -> Array:
        """NaN where a value is missing. A column of lists gives a matrix."""
        series = self.get(name)
        if self.has_lists(name):
            matrix = self._lists(name)
            if isinstance(matrix, Ragged):
                lengths, where = matrix.lengths, Locator(self.place)
                rule = f"it must be {lengths[0]}"
                where.refuse(f"length of {name}", lengths, lengths != lengths[0], rule)
            return matrix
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
            odd = self._text(name).filter(bad)
            if may_ignore and odd.n_unique() == 1 and values.is_not_null().any():
                advice = f"To leave such rows out, pass --ignore {shlex.quote(shorten(odd[0]))}."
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

    def has_lists(self, name: str) -> bool:
        """Whether each row has several numbers. Text may, as in [0.1, 0.9]."""
        series = self.get(name)
        if series.dtype == pl.String:
            return bool(series.head(100).str.contains(r"(?i)^\s*\[\s*([-+.\d]|nan|inf)").any())
        return isinstance(series.dtype, pl.List | pl.Array) or spark.is_vector(series)

    def _lists(self, name: str) -> Array | Ragged:
        series = self.get(name)
        if (missing := self.missing(name)).any():
            self.refuse(name, missing, advice="Pass --drop-missing to leave such rows out.")
        if spark.is_vector(series):
            series = spark.as_lists(series)
        elif series.dtype == pl.String:
            series = self._written_lists(name)
        if isinstance(series.dtype, pl.List):
            lengths = series.list.len().to_numpy()
            if not lengths.all():
                Locator(self.place).refuse(
                    f"length of {name}", lengths, lengths == 0, "it must be above 0"
                )
            if lengths.min() < lengths.max() and not spark.is_vector(self.get(name)):
                limits.at_most(len(lengths) * int(lengths.max()), limits.SCORES, "scores")
                return Ragged.of(
                    checks.numbers(series.explode().to_numpy(), f'column "{name}"'), lengths
                )
            if (bad := lengths != lengths[0]).any():
                Locator(self.place).refuse(
                    f"length of {name}", lengths, bad, f"it must be {lengths[0]}"
                )
            series = series.list.to_array(int(lengths[0]))
        return checks.numbers(series.to_numpy(), f'column "{name}"')

    def _written_lists(self, name: str) -> pl.Series:
        """As JSON, Python and NumPy print them."""
        inside = self.get(name).str.extract(r"^\s*\[([^\[\]]*)\]\s*$")
        lists = inside.str.extract_all(r"[^\s,]+").cast(pl.List(pl.Float64), strict=False)
        is_odd = lists.list.len() != lists.list.drop_nulls().list.len()
        mixes_marks = inside.str.contains(r"\d,\d") & inside.str.contains(r"\d\s+[-\d]|, ")
        if (bad := (is_odd | mixes_marks).fill_null(True)).any():
            self.refuse(name, bad, "it must be a list of numbers, such as [0.1, 0.9]")
        return lists

    def matrix(self, names: list[str]) -> Array:
        """One column as it is, or several side by side."""
        if len(names) == 1:
            return self.numbers(names[0])
        return np.column_stack([self.numbers(name) for name in names])

    def scores(self, names: list[str], *, may_ignore: bool = False) -> Array | Ragged:
        """As `matrix`, but each row may have its own number of choices."""
        if len(names) == 1 and self.has_lists(names[0]):
            lists = self._lists(names[0])
            # Files that each have one length, and differ, are more likely from different models.
            if isinstance(lists, Ragged) and self._follows_files(lists.lengths):
                return self.numbers(names[0])
            return lists
        columns = [self.numbers(name, may_ignore=may_ignore) for name in names]
        return np.column_stack(columns) if columns[1:] else columns[0]

    def _follows_files(self, values: Array) -> bool:
        """Whether they change only where another file begins."""
        changes = np.flatnonzero(np.diff(values))
        files = self.addresses[0].file_numbers
        return bool((files[changes] != files[changes + 1]).all())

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
