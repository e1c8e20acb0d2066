"""NumPy's .npy and .npz files. Nothing is unpickled."""

import io
import zipfile
from typing import IO, Any

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.errors import InputError
from calibrant.formats.base import Format, Wanted
from calibrant.formats.source import USE_PARQUET, Source
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array, blocks

ZIP = b"PK\x03\x04"


def zip_members(source: Source) -> list[str]:
    """The names in a zip archive, once its size unpacked is known to be within the limit."""
    with zipfile.ZipFile(
        source.path if source.on_disk else io.BytesIO(source.content())
    ) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.at_most(size, 4 * limits.TEXT_BYTES, f"bytes in {source.name}", USE_PARQUET)
        return archive.namelist()


def as_series(name: str, array: Array) -> pl.Series:
    array = array[:, 0] if array.shape[1:] == (1,) else array
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufUS":
        raise InputError(
            f'"{name}" must be a 1-D or 2-D array of numbers or text, '
            f"not {array.dtype} {array.shape}."
        )
    limits.at_most(len(array), limits.ROWS, "rows")
    limits.at_most(array.size, limits.SCORES, "values")
    if array.dtype.kind in "US":
        return pl.Series(name, array.astype(str))
    native = array.dtype.newbyteorder("=")
    if array.dtype.kind == "f":
        native = np.dtype("f4" if array.itemsize <= 4 else "f8")
    if array.ndim == 1 or array.strides[0] >= array.strides[1]:
        return pl.Series(name, np.ascontiguousarray(array, native))
    by_row = np.empty(array.shape, native)
    for rows in blocks(*array.shape):  # a tile is turned round in the cache
        by_row[rows] = array[rows].copy(order="F")
    return pl.Series(name, by_row)


def _table(source: Source, arrays: Any, names: list[str]) -> Table:
    columns = [as_series(name, arrays[name]) for name in names]
    if len({len(column) for column in columns}) > 1:
        sizes = ", ".join(f"{column.name} has {len(column):,}" for column in columns)
        raise InputError(
            f"{source.name}: the arrays must have the same number of rows, but {sizes}."
        )
    return Table.of(source.name, pl.DataFrame(columns))


def _as_array(column: pl.Series) -> Array:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.alias("").cast(pl.String).fill_null("").to_numpy().astype(str)
    array = column.to_numpy()
    rounded = column.has_nulls() and column.dtype.is_integer() and np.nanmax(abs(array)) >= 2**53
    if array.dtype.kind not in "biuf" or rounded:
        raise ValueError(f'NumPy has no plain array for the column "{column.name}"')
    return array


class Npy(Format):
    name = "npy"
    suffixes = (".npy",)
    score_column = "score"

    def detect(self, source: Source) -> bool:
        return source.start.startswith(b"\x93NUMPY")

    def read(self, source: Source, wanted: Wanted) -> Table:
        if source.on_disk:
            array = np.asarray(np.load(source.path, allow_pickle=False, mmap_mode="r"))
        else:
            array = np.load(io.BytesIO(source.content()), allow_pickle=False)
        if array.dtype.names:
            return _table(source, array, wanted.among(list(array.dtype.names), source))
        return _table(source, {"score": array}, ["score"])

    def write(self, table: Table, file: IO[bytes], suffix: str) -> None:
        """Only the last column, which holds the calibrated scores."""
        np.save(file, _as_array(table.frame[:, -1]))


class Npz(Format):
    name = "npz"
    suffixes = (".npz",)

    def detect(self, source: Source) -> bool:
        is_zip = source.start.startswith(ZIP)
        return is_zip and all(name.endswith(".npy") for name in zip_members(source))

    def read(self, source: Source, wanted: Wanted) -> Table:
        with np.load(io.BytesIO(source.content()), allow_pickle=False) as arrays:
            return _table(source, arrays, wanted.among(arrays.files, source))

    def write(self, table: Table, file: IO[bytes], suffix: str) -> None:
        # Not numpy.savez, which takes columns named "file" or "allow_pickle" for its own options.
        with zipfile.ZipFile(file, "w") as archive:
            for column in table.frame:
                with archive.open(f"{column.name}.npy", "w", force_zip64=True) as member:
                    np.save(member, _as_array(column))
