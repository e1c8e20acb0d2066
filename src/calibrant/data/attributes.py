"""Attributes: the columns beside the score that say what kind of case a row is."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from calibrant.data import checks
from calibrant.data.classes import FLAGS, column_names
from calibrant.data.labels import MARKERS
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array

Kind = Literal["text", "number", "time"]
CODE = re.compile(r"[-+]?(0\d+|\d{16,})")  # 007, or an id too long for a float
DATE = re.compile(r"\d{4}-\d\d-\d\d")
DAY = 86_400


def word_for(value: object) -> str:
    """One spelling for what files and frames spell in several ways. Empty if it is missing."""
    word = unicodedata.normalize("NFKC", str(value)).strip()
    if word.lower() in ("true", "false"):
        return word.lower()
    return re.sub(r"^(-?\d+|\d\d:\d\d:\d\d)\.0+$", r"\1", word)


def _read(word: str, kind: Kind) -> float | None:
    """A number, or a time in days from 1970. None if the word is no such thing."""
    if word.lower() in MARKERS:
        return math.nan
    try:
        if kind == "number":
            return None if "_" in word else float(re.sub(r"^([-+]?[\d.]+) ?%$", r"\1e-2", word))
        moment = datetime.fromisoformat(word if DATE.match(word) else "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / DAY
    except ValueError, OverflowError:
        return None


@dataclass(frozen=True)
class Attribute:
    """Numbers, with NaN where one is missing, or each row's place among some `words`."""

    name: str
    values: Array
    words: Sequence[object] | None = None
    place: Callable[[int], str] | None = None
    are_days: bool = False
    """Whether the numbers are times, in days from 1970."""

    @classmethod
    def of(cls, name: str, column: Any, place: Callable[[int], str] | None = None) -> Self:
        if isinstance(column, cls):
            return column
        array = checks.to_numpy(column, f'column "{name}"')
        kind = array.dtype.kind if array.ndim == 1 else ""
        if kind == "M":
            seconds = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            return cls(name, seconds / DAY, None, place, are_days=True)
        if kind == "m":
            return cls(name, array / np.timedelta64(1, "s"), None, place)
        if kind == "f" or (kind in ("i", "u") and np.abs(array.astype(np.float64)).max() < 1e15):
            return cls(name, array.astype(np.float64).clip(-checks.HUGE, checks.HUGE), None, place)
        codes, distinct = checks.categories(array, f'column "{name}"', missing="")
        return cls(name, codes, distinct.tolist(), place)

    def take(self, rows: Array | slice) -> Self:
        return replace(self, values=self.values[rows], place=None)

    @cached_property
    def _spelled(self) -> list[str]:
        return [word_for(word) for word in self.words or ()]

    @cached_property
    def kind(self) -> Kind:
        """Codes such as 007, or 1.1 beside 1.10, are text."""
        if self.words is None:
            return "time" if self.are_days else "number"

        def are_all(kind: Kind) -> bool:
            return all(_read(word_for(word), kind) is not None for word in self.words or ())

        if not (are_all("number") or are_all("time")):
            return "text"
        known = {word for word in self._spelled if word.lower() not in MARKERS}
        if known and not are_all("number"):
            return "time"
        are_codes = any(map(CODE.fullmatch, known))
        merge = len({_read(word, "number") for word in known}) < len(known)
        return "text" if are_codes or merge or not known else "number"

    @property
    def stray_word(self) -> str | None:
        """One that keeps text from being numbers, if it is mostly many numbers."""
        if self.kind != "text" or len(self.words or ()) < 20:
            return None
        some = map(word_for, (self.words or ())[:5_000])
        odd = [word for word in some if _read(word, "number") is None]
        return odd[0] if 0 < len(odd) < 0.7 * min(len(self.words or ()), 5_000) else None

    def numbers(self, kind: Kind | None = None) -> Array:
        """As the `kind` that a calibrator was fitted on, or as its own."""
        kind = kind or ("time" if self.kind == "time" else "number")
        if self.words is None:
            shown, values = self.values, self.values
            is_other = ~np.isnan(values) & (kind != self.kind)
        else:
            read = [_read(FLAGS.get(word.lower(), word), kind) for word in self._spelled]
            shown = np.array(self._spelled, object)[self.values]
            values = np.array(read, np.float64).clip(-checks.HUGE, checks.HUGE)[self.values]
            is_other = np.array([number is None for number in read])[self.values]
        if is_other.any():
            fitted = "dates or times, such as 2027-01-31," if kind == "time" else "numbers"
            rule = f"the calibrator was fitted on {fitted} there"
            checks.Locator(self.place, {"": self.name}).refuse("", shown, is_other, rule)
        return values

    def as_words(self) -> tuple[Array, Sequence[str]]:
        """Each row's place among some words, which may repeat."""
        if self.words is not None:
            return self.values, self._spelled
        distinct, codes = np.unique(self.values, return_inverse=True)
        return codes, ["" if math.isnan(n) else word_for(n) for n in distinct.tolist()]


Attributes = Mapping[str, Attribute]


def columns_of(table: Any) -> dict[str, Any]:
    """The columns of a frame, a dict, or records as a request may send them. Others have none."""
    is_list = isinstance(table, list) or (isinstance(table, np.ndarray) and table.ndim == 1)
    if is_list and len(table) and all(isinstance(record, dict) for record in table):
        keys = dict.fromkeys(key for record in table for key in record)
        table = {key: [record.get(key) for record in table] for key in keys}
    if not (names := column_names(table)):
        return {}
    columns = (table[key] for key in getattr(table, "columns", table))
    listed = (
        c if isinstance(c, Sized | Attribute) and not isinstance(c, str) else [c] for c in columns
    )
    return dict(zip(names, listed, strict=True))


def with_fields(columns: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """With each of these that is a field of a column of records, as output.score is."""
    found = dict(columns)
    for path in (path for path in paths if path not in columns):
        if root := next((name for name in columns if path.startswith(f"{name}.")), None):
            values = [columns[root]] if isinstance(columns[root], dict) else columns[root]
            for key in path.removeprefix(f"{root}.").split("."):
                values = [row.get(key) if isinstance(row, dict) else None for row in values]
            found[path] = values
    return found


def named_columns(given: Any, otherwise: str) -> dict[str, Any]:
    """A frame's or a dict's columns, or one column under the name that it has, if any."""
    if columns := columns_of(given):
        return columns
    if np.ndim(given) != 1:
        raise InputError("Give one value for each row, or a frame or a dict of named columns.")
    return {str(getattr(given, "name", None) or otherwise): given}


def taken(attributes: Attributes, rows: Array | slice) -> dict[str, Attribute]:
    return {name: attribute.take(rows) for name, attribute in attributes.items()}
