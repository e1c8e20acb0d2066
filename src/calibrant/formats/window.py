"""Keeping only the rows of a window of time, such as the last seven days."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

import polars as pl

from calibrant.data.columns import WINDOW, Columns
from calibrant.errors import InputError
from calibrant.formats.base import Block
from calibrant.formats.locations import Files, folder_values
from calibrant.formats.names import fold
from calibrant.formats.parts import Share, Tables
from calibrant.formats.table import Table
from calibrant.formats.times import SECONDS, as_times, instant, length, spelled, times_of


class Window(NamedTuple):
    start: datetime | None
    end: datetime | None
    """The first time that is outside it."""

    def __str__(self) -> str:
        ends = (("from", self.start), ("until just before", self.end))
        return " ".join(f"{word} {spelled(time)}" for word, time in ends if time) + " (UTC)"

    def holds(self, times: pl.Series) -> pl.Series:
        return times.is_between(self.start or datetime.min, self.end or datetime.max, "left")

    def no_rows(self, name: str) -> str:
        return f"{name} has no rows {self}."


def window_of(columns: Columns) -> Window | None:
    """With --last or --delay, `until` must by now be set. They then count whole days or hours."""
    if not columns.flags(*WINDOW):
        return None
    start = None if columns.since is None else instant(columns.since, "--since")
    end = None if columns.until is None else instant(columns.until, "--until")
    if end and columns.flags("last", "delay"):
        last, delay = (
            length(columns.last or "0s", "--last"),
            length(columns.delay or "0s", "--delay"),
        )
        if columns.last:
            whole = last.unit if last.unit in ("h", "m", "s") else "d"
        else:
            whole = next(unit for unit in "dhms" if SECONDS[unit] <= max(delay.seconds, 1))
        ends = pl.Series([end]).dt.offset_by(f"-{delay}").dt.truncate(f"1{whole}")
        end = ends[0]
        if columns.last:
            start = max(ends.dt.offset_by(f"-{last}")[0], start or datetime.min)
    if start and end and start >= end:
        raise InputError(f"The window {Window(start, end)} holds no time.")
    return Window(start, end)


def files_within(files: Files, window: Window, time: str) -> Files:
    """Without the files whose `key=value` folder puts them outside it, which are never opened."""
    if files.single:
        return files
    values = [
        next(
            (text for key, text in folder_values(file.name).items() if fold(key) == fold(time)),
            None,
        )
        for file in files.sources
    ]
    # A file's own column of that name would take the folder's place, and may give the hour too.
    texts = pl.Series(values, dtype=pl.String)
    starts, is_month = as_times(texts), texts.str.contains(r"^\d{4}-\d\d$").fill_null(False)
    ends = starts.dt.offset_by("1mo").zip_with(is_month, starts.dt.offset_by("1d"))
    is_near = (starts < (window.end or datetime.max)) & (ends > (window.start or datetime.min))
    is_near = is_near.fill_null(True)
    if not (sources := [file for file, near in zip(files.sources, is_near, strict=True) if near]):
        raise InputError(window.no_rows(files.path))
    return files._replace(sources=sources)


def rows_within(tables: Tables, window: Window, time: str) -> Tables:
    why_empty = window.no_rows(tables.name)

    def at_once() -> Table:
        if not (table := _rows(tables.whole, window, time)).frame.height:
            raise InputError(why_empty)
        return table

    shares = [partial(_blocks, share, window, time) for share in tables.shares]
    return replace(tables, shares=shares, at_once=tables.at_once and at_once, why_empty=why_empty)


def _blocks(share: Share, window: Window, time: str) -> Iterator[Block]:
    return (partial(_rows, block, window, time) for block in share())


def _rows(block: Block, window: Window, time: str) -> Table:
    if not (table := block()).frame.height:
        return table
    return table.keep(window.holds(times_of(table, table.column(time))).to_numpy())
