"""An attribute cut into numbered cells, and runs of those cells in words."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from calibrant import limits
from calibrant.data.attributes import DAY, Attribute
from calibrant.data.checks import HUGE
from calibrant.data.classes import loosely
from calibrant.errors import shorten
from calibrant.numerics.arrays import Array, map_blocks

FEW_VALUES = 20  # so many fractional numbers are each a kind of case, as versions are
FINE = np.sin(np.linspace(0, np.pi / 2, 257)[1:-1]) ** 2
"""The shares of the rows at which a measurement is cut. The cells narrow towards each end."""


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but short of, `high`."""
    if low <= 0 < high:
        return 0.0
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(-largest, 16 - largest):
        for number in (round(low / 2 + high / 2, digits), round(low, digits)):
            if low <= number < high:
                return number
    return low


def round_edges(numbers: Array, shares: Array, slack: float = 0.5) -> Array:
    """Round numbers that have about these rising shares of the numbers at or below them.

    Each may move `slack` of the way to its neighbours. None is the highest, and none repeats.
    """
    rising = np.sort(numbers[np.isfinite(numbers)])
    if not len(rising):
        return np.zeros(0)
    steps = np.diff(shares, prepend=0, append=1) * slack
    low, high = (
        rising[(np.ceil(ends * len(rising)) - 1).clip(0, len(rising) - 1).astype(np.intp)]
        for ends in (shares - steps[:-1], shares + steps[1:])
    )
    after = rising[np.searchsorted(rising, low, side="right").clip(max=len(rising) - 1)]
    windows = zip(low.tolist(), np.maximum(high, after).tolist(), strict=True)
    return np.unique([_roundest(start, end) for start, end in windows if start < end])


def _as_printed(numbers: Array) -> Array:
    """A float32's 0.1 is 0.1, as a file of text has it."""
    short = numbers.clip(-1e38, 1e38).astype(np.float32)
    return np.where(short == numbers, short.astype(str).astype(np.float64), numbers)


@dataclass(frozen=True)
class Axis:
    """A cell for each of some `values`, or for each range (low, high] that some `edges` make.

    One more cell, the last, is for a missing value.
    """

    column: str
    values: tuple[Any, ...] | None = None
    """Words, or rising numbers."""
    edges: tuple[float, ...] | None = None
    missing: bool = False
    """Whether any value was missing."""
    times: Literal["", "dates", "instants"] = ""
    """What the edges are, if they are days from 1970."""

    @classmethod
    def of_ranges(cls, attribute: Attribute, shares: Array, slack: float = 0.5) -> Self:
        """Cut as `round_edges` cuts."""
        numbers = attribute.numbers()
        edges, missing = round_edges(numbers, shares, slack), bool(np.isnan(numbers).any())
        if attribute.kind != "time":
            return cls(attribute.name, edges=tuple(edges.tolist()), missing=missing)
        if (numbers > np.floor(numbers)).any():
            seconds = np.unique(np.floor(edges * DAY + 1e-3))
            return cls(attribute.name, None, tuple((seconds / DAY).tolist()), missing, "instants")
        return cls(attribute.name, None, tuple(np.unique(edges // 1).tolist()), missing, "dates")

    @classmethod
    def of(cls, attribute: Attribute, count: Array | None = None) -> Self | None:
        """None for text that is different in most cases, as an id is. `count` is of those."""
        name, cases = attribute.name, len(attribute.values) if count is None else count.sum()
        if attribute.words is not None and len(attribute.words) > limits.SLICES:
            return None
        if attribute.kind != "text":
            numbers = attribute.numbers()
            distinct, rows = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
            are_whole = len(distinct) <= limits.SLICES and (distinct == distinct.round()).all()
            repeat = are_whole and (rows == 1).sum() <= 0.05 * cases
            if attribute.kind == "time" or not (len(distinct) <= FEW_VALUES or repeat):
                return cls.of_ranges(attribute, FINE)
            values = distinct if are_whole else np.unique(_as_printed(distinct))
            return cls(name, tuple(values.tolist()), missing=bool(rows.sum() < len(numbers)))
        codes, words = attribute.as_words()
        sizes = defaultdict[str, float](float)
        for word, size in zip(words, np.bincount(codes, count, len(words)).tolist(), strict=True):
            sizes[word] += size
        if sum(0 < size < 1.5 for size in sizes.values()) > max(cases / 2, FEW_VALUES):
            return None
        commonest = sorted(filter(sizes.get, sizes), key=lambda word: (-round(sizes[word]), word))
        return cls(name, values=tuple(filter(None, commonest)), missing=bool(sizes[""]))

    @property
    def is_ordered(self) -> bool:
        return self.values is None or not any(isinstance(v, str) for v in self.values[:1])

    @property
    def size(self) -> int:
        """How many cells it has, with the one for a missing value."""
        return len(self.edges or ()) + 2 if self.values is None else len(self.values) + 1

    @cached_property
    def _alike(self) -> dict[str, int]:
        """Each word's cell by a looser spelling, as 02134 is read as 2134, and true as 1."""
        words = [loosely(word) for word in self.values or ()]
        sharing = Counter(words)
        return {word: cell for cell, word in enumerate(words) if sharing[word] == 1}

    def _spelled(self, number: float) -> str:
        if self.times:
            moment = str(np.datetime64(round(number * DAY), "s")).replace("T", " ")
            return moment.removesuffix(" 00:00:00") if self.times == "dates" else moment
        return f"{number if abs(number) < HUGE else number * math.inf:.15g}"

    def cells(self, attribute: Attribute) -> Array:
        """Each row's cell, or -1 for a value that the axis has not seen."""
        absent = self.size - 1 if self.missing else -1
        if not self.is_ordered:
            codes, words = attribute.as_words()
            cell_of = {word: cell for cell, word in enumerate(self.values or ())} | {"": absent}
            cells = [cell_of[w] if w in cell_of else self._alike.get(loosely(w), -1) for w in words]
            return np.array(cells, np.intp)[codes]
        marks = np.array((self.edges if self.values is None else self.values) or (), np.float64)
        numbers = attribute.numbers("time" if self.times else "number")
        # A fraction may have been a float32 on the way.
        blur = np.abs(marks) * (marks != marks.round()) * (1e-15 if self.times else 2.0**-24)
        highs, lows = np.maximum.accumulate(marks + blur), np.append(marks - blur, np.inf)

        def of(rows: slice) -> Array:
            cells = np.searchsorted(highs, numbers[rows])
            if self.values is not None:
                cells[numbers[rows] < lows[cells]] = -1
            cells[np.isnan(numbers[rows])] = absent
            return cells

        return np.concatenate(map_blocks(of, len(numbers)))

    def condition(self, first: int, end: int) -> str:
        """What the rows have in common whose cells are from `first` to before `end`."""
        name, last = shorten(self.column), self.size - 1
        if first == last:
            return f"{name} is missing"
        if first == 0 and end == last and last > 1:
            return f"{name} is not missing"
        if self.values is None:
            edges = ["", *map(self._spelled, self.edges or ()), ""]
            low, high, sign = edges[first], edges[end], ""
        elif end == first + 1:
            value = self.values[first]
            return f"{name} = {self._spelled(value) if self.is_ordered else shorten(value)}"
        else:
            low = self._spelled(self.values[first]) if first else ""
            high, sign = self._spelled(self.values[end - 1]) if end < last else "", "="
        if low and high:
            return f"{low} <{sign} {name} <= {high}"
        return f"{name} >{sign} {low}" if low else f"{name} <= {high}" if high else name

    def to_dict(self) -> dict[str, Any]:
        marks = {"edges": self.edges} if self.values is None else {"values": self.values}
        times = {"times": self.times} if self.times else {}
        return {"column": self.column, **marks, "missing": self.missing, **times}

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        key = "edges" if "edges" in document else "values"
        marks = tuple(document[key])
        are_words = key == "values" and all(isinstance(mark, str) for mark in marks)
        if not (are_words or (np.diff(np.array(marks, np.float64), prepend=-np.inf) > 0).all()):
            raise ValueError(f'the "{key}" of a column do not rise')
        marks = marks if are_words else tuple(map(float, marks))
        found: dict[str, Any] = {key: marks, "times": str(document.get("times", ""))}
        return cls(str(document["column"]), missing=bool(document["missing"]), **found)
