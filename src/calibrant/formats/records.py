"""JSON: an object a line, or a list of objects."""

import json
import re
from dataclasses import replace
from typing import IO, Any, ClassVar

import polars as pl

from calibrant.errors import InputError
from calibrant.formats.base import Format, Wanted
from calibrant.formats.cells import column_of
from calibrant.formats.source import Source
from calibrant.formats.table import Table


class JsonLines(Format):
    name = "JSON Lines"
    suffixes: ClassVar[tuple[str, ...]] = (".jsonl", ".ndjson")
    opening = rb'\s*\{\s*"'

    def detect(self, source: Source) -> bool:
        # Without these bytes, UTF-16 and a byte order mark look like ASCII.
        return bool(re.match(self.opening, source.start.translate(None, b"\0\xef\xbb\xbf\xfe\xff")))

    def read(self, source: Source, wanted: Wanted) -> Table:
        text = source.text()
        if not wanted.whole:
            try:
                return Table.of(source.name, self._frame(text.encode()), "record")
            except pl.exceptions.PolarsError:
                pass  # polars is the faster, but refuses Python's NaN and mixed columns
        records = self._records(text, source)
        for number, record in enumerate(records, 1):
            if not isinstance(record, dict):
                raise InputError(f"{source.name}, record {number:,}: this is not a JSON object.")
        keys = list(dict.fromkeys(key for record in records for key in record))
        columns = [column_of(k, [r.get(k) for r in records]) for k in wanted.among(keys, source)]
        frame = pl.DataFrame({column.name: column for column in columns})
        return replace(Table.of(source.name, frame, "record"), records=records)

    def _frame(self, data: bytes) -> pl.DataFrame:
        return pl.read_ndjson(data, infer_schema_length=None)

    def _records(self, text: str, source: Source) -> list[Any]:
        records = []
        for number, line in enumerate(text.split("\n"), 1):
            try:
                if line.strip():
                    records.append(json.loads(line))
            except ValueError as error:
                place = f"{source.name}, line {number:,}"
                raise InputError(f"{place}: this is not one JSON object.") from error
        return records

    def _lines(self, table: Table) -> bytes:
        if table.records is not None:  # as they were read: a key may be absent, or of any type
            added = table.frame[:, len(table.header) :].iter_rows(named=True)
            records = (old | new for old, new in zip(table.records, added, strict=False))
            return "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records).encode()
        for name in table.frame.columns:
            column = table.get(name)
            if column.dtype == pl.Binary or (
                column.dtype.is_float() and column.is_infinite().any()
            ):
                raise ValueError(f'JSON cannot hold the values of the column "{name}"')
        return table.frame.write_ndjson().encode()

    def write(self, table: Table, file: IO[bytes], suffix: str) -> None:
        file.write(self._lines(table))


class JsonList(JsonLines):
    name = "JSON"
    suffixes = (".json",)
    opening = rb'\s*\[\s*\{\s*"'

    def _frame(self, data: bytes) -> pl.DataFrame:
        return pl.read_json(data, infer_schema_length=None)

    def _records(self, text: str, source: Source) -> list[Any]:
        return json.loads(text)

    def write(self, table: Table, file: IO[bytes], suffix: str) -> None:
        file.write(b"[" + self._lines(table).rstrip().replace(b"\n", b",\n") + b"]\n")
