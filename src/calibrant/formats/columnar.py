"""Parquet and Arrow. pyarrow reads them, since polars would panic on a damaged file."""

import struct
from typing import IO, Any

import polars as pl

from calibrant import limits
from calibrant.formats.base import Format, Wanted
from calibrant.formats.names import find
from calibrant.formats.source import Source
from calibrant.formats.table import Table

_ARROW_FILE, _ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"


def _open(source: Source) -> Any:
    import pyarrow

    return pyarrow.OSFile(source.path) if source.on_disk else pyarrow.BufferReader(source.content())


def _check_size(source: Source, rows: int, sizes: dict[str, int], wanted: Wanted) -> None:
    """From the metadata, since a few kilobytes can unpack to billions of values.

    `sizes` has the number of values in each column.
    """
    limits.at_most(rows, limits.ROWS, f"rows in {source.name}")
    header = list(sizes)
    for name in wanted.names:
        values = sum(sizes[header[place]] for place in find(header, name, source.name))
        limits.at_most(values, limits.SCORES, f"scores in {source.name}")


def _table(source: Source, arrow: Any) -> Table:
    arrow.validate(full=True)
    return Table.of(source.name, pl.DataFrame(arrow).rechunk())


class Parquet(Format):
    name = "Parquet"
    suffixes = (".parquet",)

    def detect(self, source: Source) -> bool:
        return source.start.startswith(b"PAR1")

    def read(self, source: Source, wanted: Wanted) -> Table:
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(_open(source))
        names, about = wanted.among(file.schema_arrow.names, source), file.metadata
        sizes, groups = (
            dict.fromkeys(names, 0),
            list(map(about.row_group, range(about.num_row_groups))),
        )
        for leaf in range(about.num_columns):
            if (name := file.schema.column(leaf).path.split(".list.")[0]) in sizes:
                sizes[name] += sum(group.column(leaf).num_values for group in groups)
        _check_size(source, about.num_rows, sizes, wanted)
        if wanted.sample:
            return _table(source, next(file.iter_batches(columns=names)))
        table = _table(source, file.read(names).select(names))
        pyarrow.default_memory_pool().release_unused()
        return table

    def write(self, table: Table, file: IO[bytes], suffix: str) -> None:
        table.frame.write_parquet(file)


class Arrow(Format):
    name = "Arrow"
    suffixes = (".arrow", ".feather")

    def detect(self, source: Source) -> bool:
        return source.start.startswith((_ARROW_FILE, _ARROW_STREAM))

    def read(self, source: Source, wanted: Wanted) -> Table:
        from pyarrow import ipc

        data, is_file = _open(source), source.start.startswith(_ARROW_FILE)
        reader = ipc.open_file if is_file else ipc.open_stream
        schema = reader(data).schema
        places = [schema.names.index(name) for name in wanted.among(schema.names, source)]
        data.seek(0)
        rows = (
            reader(data).count_rows()
            if is_file
            else _count_rows(ipc.MessageReader.open_stream(data))
        )
        sizes = {field.name: rows * getattr(field.type, "list_size", 1) for field in schema}
        _check_size(source, rows, sizes, wanted)
        data.seek(0)
        only = ipc.IpcReadOptions(included_fields=places)
        return _table(source, reader(data, options=only).read_all())

    def write(self, table: Table, file: IO[bytes], suffix: str) -> None:
        table.frame.write_ipc(file)


def _count_rows(messages: Any) -> int:
    """A stream's rows, with nothing unpacked. pyarrow does not show a message's FlatBuffers."""

    def number(data: bytes, kind: str, at: int) -> int:
        return struct.unpack_from(f"<{kind}", data, at)[0]

    def field(data: bytes, table: int, index: int) -> int:
        offsets = table - number(data, "i", table)
        offset = number(data, "H", offsets + 4 + 2 * index)
        return table + offset if offset and 4 + 2 * index < number(data, "H", offsets) else 0

    rows = 0
    for data in (m.metadata.to_pybytes() for m in messages if m.type == "record batch"):
        header = field(data, number(data, "I", 0), 2)
        length = field(data, header + number(data, "I", header), 0)
        rows += number(data, "q", length) if length else 0
    return rows
