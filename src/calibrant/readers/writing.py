"""Writing a table back to a file."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.errors import InputError, shorten
from calibrant.core.files import replacing
from calibrant.readers.table import Table


def write_table(table: Table, path: Path) -> None:
    """In the format that the name's ending gives. Text keeps the separator that it came with."""
    endings = [ending.lower() for ending in path.suffixes[-2:]]
    zipped = endings[-1:] == [".gz"]
    ending = (endings[: -1 if zipped else None] or [".csv"])[-1]
    separator = table.separator or ","
    separator = (
        "\t" if ending == ".tsv" else "," if ending == ".csv" and separator in "\t " else separator
    )
    frame = table.frame
    if table.separator and ending not in (".csv", ".tsv", ".txt"):
        frame = pl.DataFrame([_typed(column) for column in frame])
    writers: dict[str, Callable[[Any], object]] = {
        ".parquet": frame.write_parquet,
        **dict.fromkeys([".arrow", ".feather"], frame.write_ipc),
        **dict.fromkeys([".jsonl", ".ndjson"], frame.write_ndjson),
        ".json": frame.write_json,
        **dict.fromkeys(
            [".csv", ".tsv", ".txt"],
            lambda file: frame.write_csv(
                file, separator=separator, decimal_comma=table.decimal_comma
            ),
        ),
        ".npz": lambda file: np.savez(
            file, allow_pickle=False, **{c.name: _plain(c) for c in frame}
        ),
        ".npy": lambda file: np.save(file, _plain(frame[:, -1])),
    }
    if ending not in writers:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(writers)}.")
    try:
        with replacing(path) as scratch, (gzip.open if zipped else open)(scratch, "wb") as file:
            writers[ending](file)
    except (pl.exceptions.PolarsError, ValueError) as error:
        raise InputError(f"Cannot write {path}: {shorten(error, 200)}. Try Parquet.") from error


def _typed(column: pl.Series) -> pl.Series:
    """Text as numbers, where nothing is lost: 007 and a 20-digit id stay text."""
    if column.dtype == pl.String and not column.str.contains(r"^[-+]?0\d|^\+").any():
        whole = not column.str.contains(r"[.eE]").any()
        numbers = column.cast(pl.Int64 if whole else pl.Float64, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers
    return column


def _plain(column: pl.Series) -> Array:
    return column.to_numpy().astype(str) if column.dtype == pl.String else column.to_numpy()
