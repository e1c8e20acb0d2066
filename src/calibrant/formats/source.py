"""A file to be read: its first bytes, its content and its text, gzipped or not."""

import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import polars as pl

from calibrant import limits
from calibrant.errors import CalibrantError, InputError, shorten

USE_PARQUET = "Save the columns that you need as Parquet."
_GZIP = b"\x1f\x8b"


class Source:
    """`path` may also be a pipe, or - for standard input."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.name = "standard input" if path == "-" else path

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report whatever goes wrong in the block as a fault of this file."""
        try:
            yield
        except CalibrantError:
            raise
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror or error}.") from error
        except (Exception, pl.exceptions.PanicException) as error:  # each library has its own kinds
            cause = shorten(str(error).strip().split("\n")[0], 200).rstrip(".")
            raise InputError(f"Cannot read {self.name}: {cause}.") from error

    @cached_property
    def _piped(self) -> bytes | None:
        """A pipe can be read only once, so its content is kept."""
        if self.path != "-" and Path(self.path).is_file():
            return None
        target = sys.stdin.fileno() if self.path == "-" else self.path
        with open(target, "rb", closefd=self.path != "-") as file:
            return self._read_all(file)

    @contextmanager
    def _open(self) -> Iterator[io.BufferedIOBase]:
        raw = Path(self.path).open("rb") if self._piped is None else io.BytesIO(self._piped)  # noqa: SIM115
        with raw:
            is_zipped = raw.read(2) == _GZIP
            raw.seek(0)
            yield gzip.GzipFile(fileobj=raw) if is_zipped else raw

    def _read_all(self, file: io.BufferedIOBase) -> bytes:
        blocks, size = [], 0
        while block := file.read(1 << 24):
            blocks.append(block)
            size += len(block)
            limits.at_most(size, limits.TEXT_BYTES, f"bytes in {self.name}", USE_PARQUET)
        return b"".join(blocks)

    @cached_property
    def start(self) -> bytes:
        with self._open() as file:
            return file.read(1 << 16)

    @property
    def on_disk(self) -> bool:
        """Whether a library can open the path itself, and so read only part of it."""
        with self._open() as file:
            return isinstance(file, io.BufferedReader)

    def content(self) -> bytes:
        if self.on_disk:
            size = Path(self.path).stat().st_size
            limits.at_most(size, limits.TEXT_BYTES, f"bytes in {self.name}", USE_PARQUET)
        with self._open() as file:
            return self._read_all(file)

    def text(self) -> str:
        from bs4 import UnicodeDammit

        text = UnicodeDammit(self.content(), user_encodings=["utf-8", "cp1252"]).unicode_markup
        if text is None or "\0" in text:
            raise InputError(
                f"{self.name} is not text in UTF-8, UTF-16 or cp1252, "
                "nor another format that can be read."
            )
        return text.lstrip("\ufeff")
