"""A file to be read: its first bytes, its content and its text, gzipped or not."""

import gzip
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl

from calibrant import limits
from calibrant.errors import CalibrantError, InputError, shorten

USE_PARQUET = "Save the columns that you need as Parquet."
_GZIP = b"\x1f\x8b"
_PACKING = 5  # about how many times smaller gzip makes a table


class Source:
    """`path` may also be a pipe, - for standard input, or a path in a pyarrow file `store`."""

    def __init__(self, path: str, name: str = "", store: Any = None, size: int = 0) -> None:
        # It may be read later, or by a worker, from another working folder.
        self.path = path if store or path == "-" else str(Path(path).absolute())
        self.store, self._size = store, size
        self.name = name or ("standard input" if path == "-" else path)
        self.lines_left_out = 0
        """In a block of a longer text, the lines between its header and its own first."""

    def anew(self) -> Self:
        """A copy that has read nothing yet, and so holds nothing."""
        return type(self)(self.path, self.name, self.store, self._size)

    def block(self, data: bytes, lines_left_out: int) -> Self:
        """Some lines of this file, to be read as if they were all of it."""
        block = self.anew()
        block.__dict__["_piped"], block.lines_left_out = data, lines_left_out
        return block

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report whatever goes wrong in the block as a fault of this file."""
        try:
            yield
        except CalibrantError, MemoryError:
            raise
        except (Exception, pl.exceptions.PanicException) as error:  # each library has its own kinds
            cause = getattr(error, "strerror", None) or str(error).strip().split("\n")[0]
            raise InputError(
                f"Cannot read {self.name}: {shorten(cause, 300).rstrip('.')}."
            ) from error

    @cached_property
    def _piped(self) -> bytes | None:
        """A pipe can be read only once, so its content is kept."""
        if self.store or (self.path != "-" and Path(self.path).is_file()):
            return None
        target = sys.stdin.fileno() if self.path == "-" else self.path
        with open(target, "rb", closefd=self.path != "-") as file:
            return self._read_all(file)

    @property
    def is_file(self) -> bool:
        """Whether it can be read again, and by another process."""
        return self._piped is None

    def _raw(self) -> Any:
        if self._piped is not None:
            return io.BytesIO(self._piped)
        return self.store.open_input_file(self.path) if self.store else Path(self.path).open("rb")

    @cached_property
    def is_zipped(self) -> bool:
        with self._raw() as raw:
            return raw.read(2) == _GZIP

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        with self._raw() as raw:
            yield gzip.GzipFile(fileobj=raw, mode="rb") if self.is_zipped else raw

    def open_anywhere(self) -> Any:
        """A pyarrow file, of which a reader can fetch only the parts that it needs."""
        import pyarrow

        if self.is_zipped or not self.is_file:
            return pyarrow.BufferReader(self.content())
        return self._raw() if self.store else pyarrow.OSFile(self.path)

    def _read_all(self, file: io.BufferedIOBase) -> bytes:
        blocks, size = [], 0
        while block := file.read(1 << 28):
            blocks.append(block)
            size += len(block)
            limits.at_most(size, limits.TEXT_BYTES, f"bytes in {self.name}", USE_PARQUET)
        return b"".join(blocks)

    @cached_property
    def start(self) -> bytes:
        with self.open() as file:
            return file.read(1 << 16)

    @property
    def on_disk(self) -> bool:
        """Whether a library can open the path itself, and so read only part of it."""
        return self.is_file and not self.store and not self.is_zipped

    @property
    def size(self) -> int:
        """A file's bytes. If it is gzipped, a guess at how many it unpacks to."""
        size = self._size or Path(self.path).stat().st_size
        return size * _PACKING if self.is_zipped else size

    def content(self) -> bytes:
        if self.on_disk:
            limits.at_most(self.size, limits.TEXT_BYTES, f"bytes in {self.name}", USE_PARQUET)
        with self.open() as file:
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
