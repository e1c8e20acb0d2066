"""Writing a table, whole or block by block, with every cell as it was."""

import gzip
import io
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from calibrant.errors import CalibrantError, InputError, shorten
from calibrant.files import check_writable, replacing
from calibrant.formats.base import Format
from calibrant.formats.cells import as_numbers
from calibrant.formats.columnar import Parquet
from calibrant.formats.names import unique
from calibrant.formats.source import Source
from calibrant.formats.table import Table
from calibrant.formats.tables import FORMATS, detect
from calibrant.formats.widening import exactly_as, nulls, with_kinds


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix or ".csv"


def writer_for(path: Path) -> Format:
    """The format that the name's ending gives."""
    check_writable(path)
    writers = {suffix: format for format in FORMATS for suffix in format.suffixes}
    if _suffix(path) not in writers:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(writers)}.")
    return writers[_suffix(path)]


def check_replaceable(path: Path, mark: str) -> None:
    """Refuse to write over a file of another kind.

    Plain text and JSON may hold anything, so they must also have the `mark` of an earlier output.
    """
    format, existing = writer_for(path), Source(str(path))
    if not path.is_file() or not path.stat().st_size:
        return
    may_be_anything = path.suffix.lower() in ("", ".txt", ".json")
    if detect(existing) is not format or (may_be_anything and mark.encode() not in existing.start):
        raise InputError(
            f"{path} is of another kind than the output, and would be lost. Name another file."
        )


def as_written(table: Table, format: Format, stay_text: Collection[str] = ()) -> Table:
    """Under its titles, and with text as numbers where the format has types and nothing changes."""
    frame = table.frame
    titles = [*table.titles, *frame.columns[len(table.titles) :]]
    columns = dict(zip(unique(titles), frame, strict=True))
    if table.separator and not format.is_text:
        for title, name in zip(columns, frame.columns, strict=True):
            if title not in stay_text:
                columns[title] = as_numbers(table.get(name), name in table.numeric)
    return replace(table, frame=pl.DataFrame(columns), titles=titles)


class Layout(NamedTuple):
    """The columns of several tables together, each in a type that holds all their values."""

    kinds: dict[str, pl.DataType]
    titles: dict[str, str]
    originals: Collection[str]
    """The columns that have one Arrow type throughout, which polars lacks."""

    @classmethod
    def of(cls, tables: Iterable[Table]) -> Layout:
        """The tables must be `as_written`."""
        kinds, titles, originals = dict[str, pl.DataType](), dict[str, str](), None
        for table in tables:
            kinds = with_kinds(kinds, table.frame, table.name, "the rows before")
            titles = dict(zip(table.frame.columns, table.titles, strict=True)) | titles
            own = {(name, values.type) for name, values in table.originals.items()}
            originals = own if originals is None else originals & own
        return cls(kinds, titles, dict(originals or ()))

    def fitted(self, table: Table, format: Format) -> Table:
        """`as_written`, with these columns and then any others that it has."""
        table = as_written(
            table, format, [n for n, kind in self.kinds.items() if kind == pl.String]
        )
        own, columns = {column.name: column for column in table.frame}, {}
        for name, kind in self.kinds.items():
            if (column := exactly_as(own.pop(name, nulls(table.frame.height)), kind)) is None:
                raise InputError(
                    f'{table.name}: "{name}" has values that would change as {kind}, which other '
                    "rows need there, so no one column can hold both."
                )
            columns[name] = column
        return replace(
            table,
            frame=pl.DataFrame(columns | own),
            titles=[*(self.titles[name] for name in columns), *own],
            originals={name: table.originals[name] for name in self.originals},
        )


def write_tables(tables: Iterator[Table], path: Path) -> None:
    """They must be `as_written`, and have the same columns."""
    format, first = writer_for(path), next(tables)
    try:
        # A trial in memory tells a column that the format cannot hold from a disk that fails.
        format.write(replace(first, frame=first.frame.head(1)), io.BytesIO(), _suffix(path))
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with replacing(path) as scratch, opener(scratch, "wb") as file:
            try:
                format.write_all(chain([first], tables), file, _suffix(path))  # type: ignore[arg-type]
            except pl.exceptions.PolarsError as error:
                raise CalibrantError(f"Cannot write {path}: {shorten(error, 200)}.") from error
    except InputError:
        raise
    except (pl.exceptions.PolarsError, ValueError, NotImplementedError) as error:
        advice = "" if isinstance(format, Parquet) else " Try Parquet."
        cause = shorten(error, 200).rstrip(".")
        raise InputError(f"Cannot write {path}: {cause}.{advice}") from error
