"""From files as people save them, and from frames, to datasets."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.data.options import is_path
from calibrant.errors import InputError
from calibrant.formats import coco
from calibrant.formats.arrays import Npy
from calibrant.formats.base import Wanted
from calibrant.formats.cells import column_of
from calibrant.formats.interpret import interpret
from calibrant.formats.options import check_options
from calibrant.formats.source import Source
from calibrant.formats.table import Table
from calibrant.formats.tables import FORMATS, detect, read_table

FRAME = "the frame"


def read(source: Any, columns: Columns) -> Dataset:
    """The dataset in a file or a polars or pandas frame."""
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    if columns.truth:
        if not isinstance(source, str):
            raise InputError("With COCO annotations, the source is the path of a results file.")
        dataset, format = coco.read(Source(source), columns), coco.NAME
    else:
        if stray := columns.flags(*coco.OPTIONS):
            raise InputError(f"{stray[0]} applies to COCO results, which need --truth.")
        dataset, format = _read_table(source, columns)
    origin = replace(dataset.origin, source=source, columns=columns, format=format)
    return replace(dataset, origin=origin)


def _read_table(source: Any, columns: Columns) -> tuple[Dataset, str]:
    file, format = (Source(source), "") if isinstance(source, str) else (None, FRAME)
    if file:
        detected = detect(file)
        format, default = detected.name, None if columns.has_intervals else detected.score_column
        columns = replace(columns, score=columns.score or default)
    check_options(columns)
    names = list(dict.fromkeys(columns.roles.values()))
    files = [name for name in names if is_path("column or file", name)]
    wanted = Wanted([name for name in names if name not in files], columns.sheet)
    table = read_table(file, wanted) if file else table_of_frame(source, wanted)
    for path in files:
        table = _joined(table, Source(path))
    return interpret(table, columns), format


def table_of_frame(frame: Any, wanted: Wanted) -> Table:
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        names = wanted.among(frame.collect_schema().names(), Source(FRAME))
        frame = frame.lazy().select(pl.selectors.by_name(names)).collect(engine="in-memory")
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        frame = _from_pandas(frame, wanted)
    else:
        raise InputError(
            f"A source is a path, or a polars or pandas frame, not {type(frame).__name__}."
        )
    if frame.is_empty():
        raise InputError("The frame has no rows.")
    return Table.of(FRAME, frame)


def _from_pandas(frame: Any, wanted: Wanted) -> pl.DataFrame:
    """A named index counts as columns."""
    if levels := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(levels)
    header, columns = [str(name) for name in frame.columns], dict[str, Any]()
    for name in wanted.among(header, Source(FRAME)):
        if header.count(name) > 1:
            raise InputError(f'The frame has more than one column named "{name}".')
        series = frame.iloc[:, header.index(name)]
        kind = getattr(series.dtype, "categories", series).dtype
        if str(kind).startswith(("period", "interval")):
            series = series.astype(object).map(str, na_action="ignore")
        try:
            columns[name] = pl.from_pandas(series)
        except (ValueError, TypeError, OverflowError):  # objects of several types
            columns[name] = column_of(
                name, series.astype(object).where(series.notna(), None).tolist()
            )
    return pl.DataFrame(columns)


def _joined(table: Table, file: Source) -> Table:
    """With the column that a .npy file holds, under the file's name."""
    if not isinstance(detect(file), Npy):
        raise InputError(f"{file.name} is not a .npy file.")
    column = read_table(file, Wanted(["score"])).frame[:, 0].alias(file.path)
    if len(column) != table.frame.height:
        raise InputError(
            f"{file.name} has {len(column):,} rows, but {table.name} has {table.frame.height:,}."
        )
    return replace(table, frame=table.frame.with_columns(column), header=[*table.header, file.path])


def refuse_unused(columns: Columns, formats: Iterable[str]) -> None:
    """Refuse an option that belongs to a format, if no source was of that format."""
    used = set(formats)
    for format in FORMATS:
        if format.name not in used and (stray := columns.flags(*format.options)):
            raise InputError(f"{stray[0]} applies only to {format.name} files.")
