"""Attributes: the columns beside the score that say what kind of case a row is."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from calibrant.data import checks
from calibrant.data.classes import column_names
from calibrant.data.labels import MARKERS
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array

UNNAMED = "by"
"""The name of an attribute that came as a bare array."""
CODE = re.compile(r"[-+]?(0\d+|\d{16,})")  # 007, or an id too long for a float


def word_for(value: object) -> str:
    """One spelling for what files and frames spell in several ways. Empty if it is missing."""
    word = unicodedata.normalize("NFKC", str(value)).strip()
    if word.lower() in ("true", "false"):
        return word.lower()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", word)


def _number_in(word: str) -> float | None:
    if word.lower() in MARKERS:
        return math.nan
    try:
        return None if "_" in word else float(word)
    except ValueError:
        return None


@dataclass(frozen=True)
class Attribute:
    """Numbers, with NaN where one is missing, or each row's place among some `words`."""

    name: str
    values: Array
    words: Sequence[object] | None = None
    place: Callable[[int], str] | None = None

    @classmethod
    def of(cls, name: str, column: Any, place: Callable[[int], str] | None = None) -> Self:
        if isinstance(column, cls):
            return column
        array = checks.to_numpy(column, f'column "{name}"')
        if array.ndim == 1 and array.dtype == np.float32:  # as it prints, and so as a CSV has it
            distinct, codes = np.unique(array, return_inverse=True)
            if len(distinct) <= 1_000:
                array = distinct.astype(str).astype(np.float64)[codes]
        is_long = array.dtype.kind in "iu" and max(int(array.max()), -int(array.min())) >= 10**15
        if array.ndim == 1 and array.dtype.kind in "iuf" and not is_long:
            return cls(name, array.astype(np.float64, copy=False), None, place)
        codes, distinct = checks.categories(array, f'column "{name}"', missing="")
        return cls(name, codes, distinct.tolist(), place)

    def take(self, rows: Array | slice) -> Self:
        return replace(self, values=self.values[rows], place=None)

    @cached_property
    def _spelled(self) -> list[str]:
        return [word_for(word) for word in self.words or ()]

    @cached_property
    def _numbers_of_words(self) -> list[float | None]:
        return [_number_in(word) for word in self._spelled]

    @cached_property
    def is_numeric(self) -> bool:
        """Text is, if it holds only numbers. Codes such as 007, or 1.1 beside 1.10, are not."""
        if self.words is None:
            return True
        if any(_number_in(word_for(word)) is None for word in self.words):
            return False
        if any(map(CODE.fullmatch, self._spelled)):
            return False
        pairs = zip(self._spelled, self._numbers_of_words, strict=True)
        known = {word: number for word, number in pairs if number == number}
        return bool(known) and len(set(known.values())) == len(known)

    def numbers(self) -> Array:
        if self.words is None:
            return self.values
        is_text = np.array([number is None for number in self._numbers_of_words])[self.values]
        if is_text.any():
            where = checks.Locator(self.place, {"": self.name})
            rule = "the calibrator was fitted on numbers there"
            where.refuse("", np.array(self._spelled, object)[self.values], is_text, rule)
        return np.array(self._numbers_of_words, np.float64)[self.values]

    def as_words(self) -> tuple[Array, Sequence[str]]:
        """Each row's place among some words, which may repeat."""
        if self.words is not None:
            return self.values, self._spelled
        distinct, codes = np.unique(self.values, return_inverse=True)
        return codes, ["" if math.isnan(n) else word_for(n) for n in distinct.tolist()]


Attributes = Mapping[str, Attribute]


def columns_of(table: Any) -> dict[str, Any]:
    """A frame's or a dict's columns by name. Anything else has none."""
    if not (names := column_names(table)):
        return {}
    keys = getattr(table, "columns", table)
    return {name: table[key] for name, key in zip(names, keys, strict=True)}


def named_columns(given: Any) -> dict[str, Any]:
    """A frame's or a dict's columns, or one column under the name that it has, if any."""
    if column_names(given):
        return columns_of(given)
    if np.ndim(given) != 1:
        raise InputError("Give one value for each row, or a frame or a dict of named columns.")
    return {str(getattr(given, "name", None) or UNNAMED): given}


def taken(attributes: Attributes, rows: Array | slice) -> dict[str, Attribute]:
    return {name: attribute.take(rows) for name, attribute in attributes.items()}
