"""A polars or pandas frame as a source."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from calibrant import limits
from calibrant.data import checks
from calibrant.errors import InputError
from calibrant.formats.arrays import as_series
from calibrant.formats.base import Block, Size, Wanted
from calibrant.formats.cells import column_of
from calibrant.formats.parts import Tables
from calibrant.formats.source import Source
from calibrant.formats.table import Table

FRAME = "the frame"


def open_frame(frame: Any, wanted: Wanted) -> Tables:
    """A lazy one's query is run once if its result is small, and otherwise for each pass."""
    if isinstance(frame, pl.LazyFrame | pl.DataFrame):
        names = wanted.among(frame.collect_schema().names(), Source(FRAME))
        query = frame.lazy().select(pl.selectors.by_name(names))
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        query = _from_pandas(frame, wanted).lazy()
    else:
        raise InputError(
            f"A source is a path, or a polars or pandas frame, not {type(frame).__name__}."
        )
    header = query.collect_schema().names()
    widths = [_width(query, *column) for column in query.collect_schema().items()]
    width = max(
        sum(widths[i] for i in Wanted([name]).places(header, Source(FRAME)))
        for name in wanted.names
    )
    most = min(limits.EXACT_ROWS, limits.EXACT_SCORES // width)
    start = query.head(most + 1).collect(engine="in-memory")
    if start.is_empty():
        raise InputError("The frame has no rows.")
    if start.height <= most:
        read, size = partial(Table.of, FRAME, start), Size(start.height, start.height * width)
        return Tables(FRAME, None, size, [partial(iter, [read])], read)

    def blocks() -> Iterator[Block]:
        before = 0
        for rows in query.collect_batches(chunk_size=limits.block_rows(width)):
            yield partial(replace, Table.of(FRAME, rows.rechunk()), before=before)
            before += rows.height

    rows = query.select(pl.len()).collect().item()
    return Tables(FRAME, None, Size(rows, rows * width), [blocks])


def frame_of(arrays: Mapping[str, Any]) -> pl.DataFrame:
    """Of named arrays. One with two axes is a column of lists."""
    columns = {name: checks.to_numpy(values, f'array "{name}"') for name, values in arrays.items()}
    checks.same_length(**{f'array "{name}"': array for name, array in columns.items()})
    return pl.DataFrame(
        [
            column_of(n, a.tolist()) if a.dtype == object else as_series(n, a)
            for n, a in columns.items()
        ]
    )


def _width(query: pl.LazyFrame, name: str, kind: pl.DataType) -> int:
    """How many values a column has in each row, going by the first few."""
    if kind != pl.List:
        return getattr(kind, "size", 1)
    return query.head(100).select(pl.selectors.by_name(name).list.len().max()).collect().item() or 1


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
        except ValueError, TypeError, OverflowError:  # objects of several types
            columns[name] = column_of(
                name, series.astype(object).where(series.notna(), None).tolist()
            )
    return pl.DataFrame(columns)
