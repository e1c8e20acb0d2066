"""One table that lies in any number of files, to be read whole or a block at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice, takewhile
from operator import call
from typing import NamedTuple

import polars as pl

from calibrant import limits
from calibrant.errors import InputError, listing, only_some_rows
from calibrant.formats.base import Block, Format, Size, Wanted
from calibrant.formats.cells import as_numbers
from calibrant.formats.locations import Files, folder_values
from calibrant.formats.names import fold, matches
from calibrant.formats.records import JsonLines
from calibrant.formats.source import Source
from calibrant.formats.stacking import stacked
from calibrant.formats.table import Table
from calibrant.formats.tables import detect, read_table
from calibrant.formats.widening import nulls
from calibrant.numerics.threads import in_order

Share = Callable[[], Iterator[Block]]
"""A run of blocks that one worker takes on."""

BLOCKS_A_SHARE = 16
FILES_A_BLOCK = 200
BLOCKS_TO_FIND_A_KEY = 64  # or a misspelt one would be refused only after the whole source
LISTING_THREADS = 8  # they mostly wait
WHOLE_TEXT_BLOCKS = 32  # a longer text is cut up even if it is small, to keep only some columns


@dataclass(frozen=True)
class Tables:
    name: str
    format: Format | None
    """None for a frame."""
    size: Size
    shares: Sequence[Share]
    at_once: Block | None = None
    """Reads it all, if that is better than block by block."""
    notes: Sequence[str] = ()
    files: Sequence[Source] = ()
    """Those that the shares read, if another process could read them too."""
    why_empty: str = ""
    """What to say if it turns out to have no rows."""
    kind: str = ""
    """What it is called, if it has no `format` and is not a frame."""
    group_growth: int = 1
    """All its groups divided by those in its first block, if that is known."""

    @property
    def is_large(self) -> bool:
        return limits.is_large(*self.size)

    def blocks(self) -> Iterator[Block]:
        return (block for share in self.shares for block in share())

    @cached_property
    def first(self) -> Table:
        """The first block that has any rows."""
        with only_some_rows():
            for table in map(call, self.blocks()):
                if table.frame.height:
                    return table
        raise InputError(self.why_empty or f"{self.name} has no rows.")

    def whole(self) -> Table:
        if self.at_once:
            return self.at_once()
        advice = "That many can be tallied, but not held in memory."
        limits.at_most(self.size.rows, limits.ROWS, f"rows in {self.name}", advice)
        limits.at_most(self.size.values, limits.SCORES, f"scores in {self.name}", advice)
        with only_some_rows():
            tables = [table for table in in_order(call, self.blocks()) if table.frame.height]
        if not tables:
            raise InputError(self.why_empty or f"{self.name} has no rows.")
        return stacked(tables, self.name)


class _Part(NamedTuple):
    source: Source
    format: Format
    size: Size
    values: Mapping[str, pl.Series]
    """The one value of each column that its folders give."""


@dataclass(frozen=True)
class _Reader:
    wanted: Wanted
    from_files: Wanted
    """With the names that a folder can supply made optional."""
    columns: Sequence[str] = ()
    """Those of the first block, which every other must have."""
    first_file: str = ""

    def blocks(self, part: _Part, share: int = 0, shares: int = 1) -> Iterator[Block]:
        source = part.source.anew()
        with source.reading():
            for block in part.format.blocks(source, self.from_files, share, shares):
                yield partial(self._read, part, block)

    def together(self, parts: Sequence[_Part]) -> Iterator[Block]:
        """Small files as one block, since each block costs some time of its own."""

        def read() -> Table:
            tables = [block() for part in parts for block in self.blocks(part)]
            filled = [table for table in tables if table.frame.height]
            return stacked(filled) if filled else Table.of(parts[0].source.name, pl.DataFrame())

        yield read

    def _read(self, part: _Part, block: Block) -> Table:
        with part.source.reading():
            table = block()
        if not table.frame.height:
            return table
        table = _with_constants(table, part.values)
        if table.may_lack_columns:
            absent = _with_constants(table, dict.fromkeys(self.columns, nulls(1)))
            table = replace(absent, records=table.records)
        return table if self.wanted.whole else self._narrowed(table)

    def _narrowed(self, table: Table) -> Table:
        own = [column for name in self.wanted.names for column in table.columns(name)]
        more = [name for name in self.wanted.optional if matches(table.header, name)]
        own += [column for name in more for column in table.columns(name)]
        found, fields = set(own), [name for name in own if name not in table.frame]
        names = {name: name for name in (*table.frame.columns, *fields) if name in found}
        if fields and table.may_lack_columns:  # `columns` are the records' keys, and not these
            return table.only({name: name for name in own})
        if not self.columns or list(names) == list(self.columns):
            return table.only(names)
        alike = {fold(name): name for name in names}
        ours = {name: names.get(name) or alike.get(fold(name), "") for name in self.columns}
        if not all(ours.values()) or not found <= set(ours.values()):
            first = "its start" if table.name == self.first_file else self.first_file
            raise InputError(
                f"{table.name} has the columns {listing(names, 8)}, "
                f"but {first} has {listing(self.columns, 8)}."
            )
        return table.only(ours)


def _with_constants(table: Table, values: Mapping[str, pl.Series]) -> Table:
    """With a column for each of these that the table lacks."""
    own = set(map(fold, table.header))
    added = [
        value.new_from_index(0, table.frame.height).alias(name)
        for name, value in values.items()
        if fold(name) not in own
    ]
    if not added:
        return table
    names = [column.name for column in added]
    return replace(
        table,
        frame=table.frame.hstack(added),
        header=[*table.header, *names],
        records=None if table.records is None else table.with_added(added),
    )


def open_tables(files: Files, wanted: Wanted) -> Tables:
    path, sources = files.path, files.sources
    if not (source := files.single):
        tables = _of_files(path, sources, wanted, _folder_columns(sources))
        return replace(tables, notes=files.notes)
    format, size = detect(source), Size(0, 0)
    with source.reading():
        if source.is_file:
            size = format.size(source, wanted)
    is_long = size.rows and source.size > WHOLE_TEXT_BLOCKS * limits.BLOCK_BYTES
    if limits.is_large(*size) or (is_long and format.has_lines):
        return _of_files(path, sources, wanted, {})
    read = partial(read_table, source, wanted)
    return Tables(source.name, format, size, [partial(iter, [read])], read)


def _folder_columns(sources: Sequence[Source]) -> dict[str, pl.Series]:
    """For each `key=value` folder's key, every file's value."""
    values = [folder_values(source.name) for source in sources]
    keys = dict.fromkeys(key for own in values for key in own)
    texts = {key: pl.Series([own.get(key) for own in values], dtype=pl.String) for key in keys}
    return {key: as_numbers(text, is_numeric=False) for key, text in texts.items()}


def _of_files(
    name: str, sources: Sequence[Source], wanted: Wanted, folders: dict[str, pl.Series]
) -> Tables:
    own, optional = [], [*wanted.optional]
    for asked in wanted.names:
        in_folders = [word for word in asked.split(",") if matches(list(folders), word)]
        own += [w for w in asked.split(",") if w not in in_folders] if in_folders else [asked]
        optional += in_folders
    reader = _Reader(wanted, replace(wanted, names=own, optional=optional))

    def measured(place: int) -> _Part:
        source = sources[place].anew()
        if not source.size:
            raise InputError(f"Cannot read {source.name}: it is empty, so its writing failed.")
        with source.reading():
            format = detect(source, by_name_too=len(sources) > 1)
            size = format.size(source, reader.from_files)
        values = {key: column[place : place + 1] for key, column in folders.items()}
        return _Part(source.anew(), format, size, values)

    parts = [measured(0)]  # alone, since it imports what its format needs
    parts += in_order(measured, range(1, len(sources)), LISTING_THREADS)
    size = Size(*map(sum, zip(*(part.size for part in parts), strict=True)))
    if keys := _keys_of_records(reader.from_files, parts):
        reader = replace(reader, columns=keys, first_file=parts[0].source.name)
    each = [partial(reader.blocks, part) for part in parts]
    tables = Tables(name, parts[0].format, size, each, files=sources)
    if wanted.whole:
        return tables
    if len(parts) > 1 and not keys:
        reader = replace(reader, columns=tables.first.frame.columns, first_file=tables.first.name)
    return replace(tables, shares=list(_shares(reader, parts)))


def _keys_of_records(wanted: Wanted, parts: Sequence[_Part]) -> list[str]:
    """The wanted columns of JSON Lines, whose first records may lack some. Else none."""
    header: list[str] = []
    records = takewhile(lambda part: isinstance(part.format, JsonLines), parts)
    blocks = ((p, block) for p in records for block in p.format.blocks(p.source.anew(), wanted))
    for part, block in islice(blocks, BLOCKS_TO_FIND_A_KEY):
        with part.source.reading():
            header = list(dict.fromkeys([*header, *block().header, *part.values]))
        if all(matches(header, name) for name in wanted.names):
            return replace(wanted, whole=False).among(header, part.source)
    return []


def _shares(reader: _Reader, parts: Sequence[_Part]) -> Iterator[Share]:
    small: list[_Part] = []
    held = 0.0
    for part in parts:
        blocks = part.size.blocks
        if small and (held + blocks > 1 or len(small) == FILES_A_BLOCK):
            yield partial(reader.together, small)
            small, held = [], 0.0
        if blocks <= 1:
            small, held = [*small, part], held + blocks
        else:
            shares = int(blocks / BLOCKS_A_SHARE) + 1 if part.format.divisible else 1
            yield from (partial(reader.blocks, part, share, shares) for share in range(shares))
    if small:
        yield partial(reader.together, small)
