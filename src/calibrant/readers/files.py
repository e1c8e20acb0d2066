"""Opening a file of any supported format, which its first bytes tell."""

import gzip
import io
import json
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import polars as pl

from calibrant.core import limits
from calibrant.core.arrays import Array
from calibrant.core.errors import CalibrantError, InputError, shorten
from calibrant.readers.delimited import read_delimited
from calibrant.readers.names import find
from calibrant.readers.table import Table

ARRAY_COLUMN = "score"  # the name of a .npy file's one column
_GZIP, _ZIP, _NPY, _XLS = b"\x1f\x8b", b"PK\x03\x04", b"\x93NUMPY", b"\xd0\xcf\x11\xe0"
_PARQUET, _ARROW, _ARROW_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_USE_PARQUET = "Save the columns that you need as Parquet."
_DAMAGE = (
    *(pl.exceptions.PolarsError, pl.exceptions.PanicException, zipfile.BadZipFile, zlib.error),
    *(
        ValueError,
        TypeError,
        EOFError,
        RuntimeError,
        MemoryError,
        SyntaxError,
        TokenError,
        LookupError,
    ),
)


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except CalibrantError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {display_name(path)}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        cause = shorten(str(error).strip().split("\n")[0], 200).rstrip(".")
        raise InputError(f"Cannot read {display_name(path)}: {cause}.") from error


def _open(path: str) -> tuple[Path | bytes, bytes]:
    """The content, and its first bytes. A binary format stays on disk, to be read in part."""
    if path != "-" and Path(path).is_file():
        with Path(path).open("rb") as file:
            if (start := file.read(8)).startswith((_PARQUET, _ARROW, _NPY)):
                return Path(path), start
        limits.at_most(
            Path(path).stat().st_size, limits.TEXT_BYTES, f"bytes in {path}", _USE_PARQUET
        )
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        data = bytearray()
        while block := stream.read(1 << 24):
            data += block
            limits.at_most(len(data), limits.TEXT_BYTES, f"bytes in {path}", _USE_PARQUET)
    return bytes(data), bytes(data[:8])


def _decode(data: Path | bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    if isinstance(data, bytes):
        best = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
        if best is not None and "\0" not in (text := str(best)):
            return text.lstrip("\ufeff")
    raise InputError(
        f"{name} is not text in UTF-8, UTF-16 or cp1252, nor another format that can be read."
    )


def read_json(path: str) -> Any:
    with reading(path):
        return json.loads(_decode(_open(path)[0], path))


def read_array(path: str) -> Array:
    with reading(path):
        source, start = _open(path)
        if not start.startswith(_NPY):
            raise InputError(f"{path} is not a .npy file.")
        return _load(source)


def _load(source: Path | bytes) -> Any:
    if isinstance(source, bytes):
        return np.load(io.BytesIO(source), allow_pickle=False)
    return np.asarray(np.load(source, allow_pickle=False, mmap_mode="r"))


def as_series(name: str, array: Array) -> pl.Series:
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUS":
        raise InputError(
            f'"{name}" must be a 1-D or 2-D array of numbers or text, '
            f"not {array.dtype} {array.shape}."
        )
    limits.at_most(array.size, limits.SCORES, "values")
    if array.dtype.kind in "US":
        return pl.Series(name, array.astype(str))
    native = (
        array.dtype.newbyteorder("=")
        if array.dtype.kind != "f"
        else "f4"
        if array.itemsize <= 4
        else "f8"
    )
    return pl.Series(name, np.ascontiguousarray(array, native))


def _from_arrays(name: str, arrays: Any, names: Sequence[str]) -> Table:
    columns = [as_series(key, arrays[key]) for key in names]
    if len({len(column) for column in columns}) > 1:
        sizes = ", ".join(f"{column.name} has {len(column):,}" for column in columns)
        raise InputError(f"{name}: the arrays must have the same number of rows, but {sizes}.")
    return Table.of(name, pl.DataFrame(columns))


def _columnar(
    source: Path | bytes, start: bytes, needed: Callable[[list[str]], list[str]]
) -> pl.DataFrame:
    # pyarrow checks a file's offsets, where polars would panic on a damaged one.
    import pyarrow.parquet

    data = (
        pyarrow.BufferReader(source) if isinstance(source, bytes) else pyarrow.OSFile(str(source))
    )
    if start.startswith(_PARQUET):
        file = pyarrow.parquet.ParquetFile(data)
        limits.at_most(file.metadata.num_rows, limits.ROWS, "rows")
        table = file.read(needed(file.schema_arrow.names))
    else:
        opener = pyarrow.ipc.open_file if start.startswith(_ARROW) else pyarrow.ipc.open_stream
        table = opener(data).read_all()
    table = table.select(needed(table.column_names))
    table.validate(full=True)
    frame = pl.DataFrame(table).rechunk()
    del table
    pyarrow.default_memory_pool().release_unused()
    return frame


def _records(text: str, name: str) -> Table:
    # Python writes NaN into JSON, which other parsers refuse.
    data = re.sub(r"(?<=[:,\[])\s*NaN(?=\s*[,}\]])", "null", text).encode()
    if text.lstrip().startswith("["):
        return Table.of(name, pl.read_json(data, infer_schema_length=None), "record")
    try:
        return Table.of(name, pl.read_ndjson(data, infer_schema_length=None), "record")
    except pl.exceptions.PolarsError:
        for number, line in enumerate(text.split("\n"), 1):
            try:
                json.loads(line.strip() or "{}")
            except ValueError as error:
                raise InputError(
                    f"{name}, line {number:,}: this is not one JSON object."
                ) from error
        raise


def read_table(
    path: str, wanted: Sequence[str], *, whole: bool = False, sheet: str | None = None
) -> Table:
    """The file's rows. Unless `whole`, a binary file gives only the wanted columns."""
    with reading(path):
        table = _read(path, wanted, whole, sheet)
    if table.frame.is_empty():
        for column in wanted:
            table.columns(column)
        raise InputError(f"{table.name} has no rows.")
    return table


def _read(path: str, wanted: Sequence[str], whole: bool, sheet: str | None) -> Table:
    name = display_name(path)
    source, start = _open(path)

    def needed(header: list[str]) -> list[str]:
        places = sorted({i for column in wanted for i in find(header, column, name)})
        return header if whole else [header[i] for i in places]

    if start.startswith((_PARQUET, _ARROW, _ARROW_STREAM)):
        return Table.of(name, _columnar(source, start, needed))
    if start.startswith(_NPY):
        array = _load(source)
        if array.dtype.names:
            return _from_arrays(name, array, needed(list(array.dtype.names)))
        return _from_arrays(name, {ARRAY_COLUMN: array}, [ARRAY_COLUMN])
    assert isinstance(source, bytes)
    if start.startswith(_ZIP):
        members = zipfile.ZipFile(io.BytesIO(source)).infolist()
        limits.at_most(
            sum(m.file_size for m in members),
            4 * limits.TEXT_BYTES,
            f"bytes in {name}",
            _USE_PARQUET,
        )
        if all(member.filename.endswith(".npy") for member in members):
            arrays = _load(source)
            return _from_arrays(name, arrays, needed(arrays.files))
    if start.startswith((_ZIP, _XLS)):
        from calibrant.readers.excel import read_excel

        return read_excel(source, name, wanted, sheet)
    text = _decode(source, name)
    del source
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return _records(text, name)
    return read_delimited(text, name, wanted)
