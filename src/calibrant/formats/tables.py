"""The formats that hold a table: telling them apart, reading them and writing them."""

import gzip
import io
from dataclasses import replace
from pathlib import Path

import polars as pl

from calibrant.errors import CalibrantError, InputError, shorten
from calibrant.files import check_writable, replacing
from calibrant.formats.arrays import Npy, Npz
from calibrant.formats.base import Format, Wanted
from calibrant.formats.cells import as_numbers
from calibrant.formats.columnar import Arrow, Parquet
from calibrant.formats.delimited import Delimited
from calibrant.formats.excel import Excel
from calibrant.formats.names import unique
from calibrant.formats.records import JsonLines, JsonList
from calibrant.formats.source import Source
from calibrant.formats.table import Table

FORMATS = (Parquet(), Arrow(), Npy(), Npz(), Excel(), JsonList(), JsonLines(), Delimited())
"""In the order that they are tried. Delimited text takes whatever is left."""


def detect(source: Source) -> Format:
    with source.reading():
        return next(format for format in FORMATS if format.detect(source))


def read_table(source: Source, wanted: Wanted) -> Table:
    format = detect(source)
    with source.reading():
        table = format.read(source, wanted)
    if table.frame.is_empty():
        for name in wanted.names:
            table.columns(name)
        raise InputError(f"{table.name} has no rows.")
    return table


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


def write_table(table: Table, path: Path) -> None:
    format, frame = writer_for(path), table.frame
    titles = [*table.titles, *frame.columns[len(table.titles) :]]
    columns = frame.get_columns()
    if table.separator and not format.is_text:
        columns = [as_numbers(table.get(name), name in table.numeric) for name in frame.columns]
    frame = pl.DataFrame(dict(zip(unique(titles), columns, strict=True)))
    table = replace(table, frame=frame, titles=titles)
    try:
        # A trial in memory tells a column that the format cannot hold from a disk that fails.
        format.write(replace(table, frame=frame.head(1)), io.BytesIO(), _suffix(path))
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with replacing(path) as scratch, opener(scratch, "wb") as file:
            try:
                format.write(table, file, _suffix(path))  # type: ignore[arg-type]
            except pl.exceptions.PolarsError as error:
                raise CalibrantError(f"Cannot write {path}: {shorten(error, 200)}.") from error
    except (pl.exceptions.PolarsError, ValueError) as error:
        advice = "" if isinstance(format, Parquet) else " Try Parquet."
        cause = shorten(error, 200).rstrip(".")
        raise InputError(f"Cannot write {path}: {cause}.{advice}") from error
