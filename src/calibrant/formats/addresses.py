"""Each row's file and line, in one number, so that a refusal can name them after any shuffle."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from calibrant.numerics.arrays import Array

_LINE_BITS = 40


class Addresses(NamedTuple):
    """Where each row of a table came from, when that is several files."""

    files: Sequence[str]
    """Each file's name and unit, as in "a.csv, line"."""
    codes: Array
    """Each row's file in the high bits, and its number there in the low ones."""

    @classmethod
    def of(cls, files: Sequence[str], numbers: Array, lines: Array) -> Addresses:
        return cls(files, numbers << _LINE_BITS | lines)

    def place(self, row: int) -> str:
        file, line = divmod(int(self.codes[row]), 1 << _LINE_BITS)
        return f"{self.files[file]} {line:,}"

    @property
    def file_numbers(self) -> Array:
        return self.codes >> _LINE_BITS

    @property
    def identities(self) -> Array:
        """A number for each row that no row of another block has, short of a clash of checksums."""
        files = np.array([crc32(file.encode()) for file in self.files], np.int64) << 31
        return files[self.file_numbers] + self.codes % (1 << _LINE_BITS)

    def among(self, files: dict[str, int]) -> Array:
        """The codes, with the files numbered as in `files`, which gains any that it lacks."""
        numbers = np.array([files.setdefault(file, len(files)) for file in self.files])
        if len(numbers) == 1:
            return self.codes + (numbers[0] << _LINE_BITS)
        return numbers[self.file_numbers] << _LINE_BITS | self.codes % (1 << _LINE_BITS)
