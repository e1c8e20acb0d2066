"""Sums over each attribute and each pair of them, and the segments that stand out in those sums.

A segment is the rows that meet a few conditions, each of which is a run of one attribute's cells.
The search for faults and the calibrator that mends them both start here.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from calibrant.data.attributes import Attribute
from calibrant.data.axes import FINE, Axis
from calibrant.errors import InputError, shorten
from calibrant.numerics.arrays import Array, dot
from calibrant.numerics.threads import in_order
from calibrant.stats.cells import UNSEEN_GROUPS

MOST_VALUES = 128  # of a column that a pair keeps apart
ALONE = FINE[3::4]
IN_PAIRS = np.array([1 / 30, *np.arange(1, 10) / 10, 29 / 30])
"""The shares of the rows at which a range may end, until it is sharpened."""
ONE_MORE = 4.0  # what a second condition, or a range's second end, must gain in log-likelihood


class Condition(NamedTuple):
    grid: int
    first: int
    end: int


Segment = tuple[Condition, ...]


class Runs(NamedTuple):
    """Runs of cells, each from `first` to before `end`."""

    first: Array
    end: Array

    def sums(self, table: Array) -> Array:
        """Over each run, along the first axis, which then becomes the last."""
        running = np.zeros((len(table) + 1, *table.shape[1:]))
        np.cumsum(table, 0, out=running[1:])
        return (running[self.end] - running[self.first]).T


@dataclass(frozen=True)
class Cut:
    """An axis's cells, joined into those that begin at `starts`."""

    axis: Axis
    starts: Array
    shares: Array
    """Of the rows, in each."""
    range_ends: Array
    """The shares of the rows at which a range may end."""

    @property
    def ends(self) -> Array:
        return np.append(self.starts[1:], self.axis.size)

    @property
    def joining(self) -> Array:
        """Which of its cells each of the axis's is in."""
        return np.searchsorted(self.starts, np.arange(self.axis.size), side="right") - 1

    def coarser(self, shares: Array, most_values: int) -> Cut:
        """Numbers are cut at about these shares, and only the commonest words stay apart."""
        kept = np.arange(len(self.starts))
        if self.axis.values is None or len(kept) > most_values + 1:
            is_ordered = self.axis.is_ordered
            inner = _nearest(self.shares[:-1], shares) if is_ordered else kept[: most_values + 1]
            kept = np.unique([0, *inner, kept[-1]])
        return Cut(self.axis, self.starts[kept], np.add.reduceat(self.shares, kept), IN_PAIRS)

    @cached_property
    def single_values(self) -> Array:
        """Those of its cells that hold one value each. Being missing is one."""
        is_one = (self.ends - self.starts == 1) & (self.shares > 0)
        is_one[:-1] &= self.axis.values is not None
        return np.flatnonzero(is_one)

    @cached_property
    def runs(self) -> Runs:
        """The conditions that are tried."""
        first = self.single_values
        end, present = first + 1, self.shares[:-1]
        if self.axis.is_ordered and present.any():
            inner = _nearest(present, self.range_ends)
            bounds = np.concatenate([[0], inner, [len(present)]])
            low, high = (bounds[side] for side in np.triu_indices(len(bounds), 1))
            first, end = np.unique([np.append(first, low), np.append(end, high)], axis=1)
        running = np.append(0, np.cumsum(self.shares))
        is_part = np.abs(running[end] - running[first] - 0.5) < 0.5 - 1e-12
        return Runs(first[is_part], end[is_part])


def _nearest(shares: Array, wanted: Array) -> Array:
    """The cells, other than the first, that start nearest to the `wanted` shares."""
    if len(shares) <= len(wanted) + 1:
        return np.arange(1, len(shares))
    before = np.cumsum(shares)[:-1] / shares.sum()
    return np.unique(np.abs(before[:, None] - wanted).argmin(0)) + 1


@dataclass(frozen=True)
class Grid:
    """One attribute: each row's cell when it is taken `alone`, and when it is `paired`."""

    alone: Cut
    paired: Cut
    cells: Array
    paired_cells: Array

    @classmethod
    def of(cls, axis: Axis, attribute: Attribute, count: Array | None) -> Self:
        cells = axis.cells(attribute)
        shares = np.bincount(cells, count, axis.size)
        shares = shares / shares.sum()
        alone = Cut(axis, np.arange(axis.size), shares, ALONE)
        paired = alone.coarser(FINE[7::8], MOST_VALUES)
        return cls(alone, paired, cells.astype(np.uint16), paired.joining.astype(np.uint8)[cells])

    @property
    def axis(self) -> Axis:
        return self.alone.axis

    def take(self, rows: Array | slice) -> Self:
        return replace(self, cells=self.cells[rows], paired_cells=self.paired_cells[rows])


def grids_of(
    attributes: Iterable[Attribute], count: Array | None = None
) -> tuple[list[Grid], list[str]]:
    """And a note on each attribute that is of no use. `count` is each row's number of cases."""
    grids, notes = [], []
    for attribute in attributes:
        name = f'"{shorten(attribute.name)}"'
        if word := attribute.stray_word:
            notes.append(f'{name} has no ranges, since "{shorten(word)}" in it is not a number.')
        if (axis := Axis.of(attribute, count)) is None:
            notes.append(f"{name} was left out: like an id, it has too many different values.")
        elif np.count_nonzero((grid := Grid.of(axis, attribute, count)).alone.shares) < 2:
            notes.append(f"{name} was left out: it is the same in every row.")
        else:
            grids.append(grid)
    if not grids:
        raise InputError(f"No column divides the rows. {' '.join(notes[:5])}")
    return grids, notes


class Plane(NamedTuple):
    """One grid or a few, by their places in a list."""

    places: tuple[int, ...]
    cuts: tuple[Cut, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(cut.starts) for cut in self.cuts)

    @property
    def segments(self) -> int:
        return math.prod(len(cut.runs.first) for cut in self.cuts)

    def cells(self, grids: Sequence[Grid]) -> Array:
        """Each row's place in a flattened table."""
        if len(self.places) == 1:
            return grids[self.places[0]].cells.astype(np.intp)
        if len(self.places) > 2:
            pairs = zip(self.places, self.cuts, strict=True)
            return np.ravel_multi_index([c.joining[grids[p].cells] for p, c in pairs], self.shape)
        one, other = (grids[place].paired_cells for place in self.places)
        return (one * np.uint16(self.shape[1]) + other).astype(np.intp)

    def tables(self, grids: Sequence[Grid], values: Sequence[Array]) -> list[Array]:
        cells, size = self.cells(grids), math.prod(self.shape)
        return [np.bincount(cells, each, size).reshape(self.shape) for each in values]

    def sums(self, table: Array) -> Array:
        """Over each of its segments."""
        for cut in self.cuts:
            table = cut.runs.sums(table)
        return table

    def segment(self, index: int) -> Segment:
        """The one at this place in the flattened `sums`."""
        runs = np.unravel_index(index, [len(cut.runs.first) for cut in self.cuts])
        return tuple(
            Condition(
                place, int(cut.starts[cut.runs.first[run]]), int(cut.ends[cut.runs.end[run] - 1])
            )
            for place, cut, run in zip(self.places, self.cuts, runs, strict=True)
        )


def planes_of(grids: Sequence[Grid]) -> list[Plane]:
    singles = [Plane((place,), (grid.alone,)) for place, grid in enumerate(grids)]
    pairs = combinations(range(len(grids)), 2)
    return singles + [Plane((a, b), (grids[a].paired, grids[b].paired)) for a, b in pairs]


def for_each_plane[T](work: Callable[[Plane], T], planes: Sequence[Plane], rows: int) -> list[T]:
    return list(in_order(work, planes) if rows > 100_000 else map(work, planes))


def rows_in(segment: Segment, grids: Sequence[Grid]) -> Array:
    inside = np.ones(len(grids[0].cells), dtype=bool)
    for place, first, end in segment:
        inside &= grids[place].cells - np.uint16(first) < end - first  # lower cells wrap round
    return np.flatnonzero(inside)


def rule_of(segment: Segment, grids: Sequence[Grid]) -> str:
    return " and ".join(grids[place].axis.condition(first, end) for place, first, end in segment)


def contrast(gap: Array, variance: Array, totals: Sequence[float]) -> tuple[Array, Array]:
    """A segment's summed gap and its variance, less its share of all the rows' `totals`."""
    share = variance / totals[1]
    return gap - share * totals[0], (variance * (1 - share)).clip(0)


def strength(gap: Array, variance: Array, jump: float = 1.0) -> Array:
    """About the log-likelihood that mending a gap gains (Bernstein's bound), with the gap's sign.

    `jump` is the most that one case can add to the gap.
    """
    size = np.abs(gap)
    return gap * size / (2 * variance + size * (2 * jump / 3) + 1e-9 * jump**2)


def sharpened(
    segment: Segment, grids: Sequence[Grid], gap: Array, variance: Array, sign: float
) -> Segment:
    """With its ranges' ends moved to where the rows' gaps, in this direction, stand out most.

    A condition that then adds little is dropped.
    """
    conditions, totals = list(segment), (gap.sum(), variance.sum())
    for turn in list(range(len(segment))) * len(segment):
        place, first, end = conditions[turn]
        axis, last = grids[place].axis, grids[place].axis.size - 1
        if not axis.is_ordered or first == last:
            continue
        rows = rows_in((*conditions[:turn], *conditions[turn + 1 :]), grids)
        tables = [
            np.bincount(grids[place].cells[rows], v[rows], axis.size) for v in (gap, variance)
        ]
        for moves_first in (True, False, True):
            runs = Runs(np.arange(end), np.full(end, end))
            if not moves_first:
                runs = Runs(np.full(last - first, first), np.arange(first, last) + 1)
            merit = sign * strength(*contrast(runs.sums(tables[0]), runs.sums(tables[1]), totals))
            best = np.argmax(merit - ONE_MORE * ((runs.first > 0) & (runs.end < last)))
            first, end = int(runs.first[best]), int(runs.end[best])
        conditions[turn] = Condition(place, first, end)

    def merit_of(some: Segment) -> float:
        rows = rows_in(some, grids)
        own = sign * strength(*contrast(gap[rows].sum(), variance[rows].sum(), totals))
        return float(own) - ONE_MORE * len(some)

    shorter = combinations(conditions, len(conditions) - 1) if conditions[1:] else ()
    return max([*shorter, tuple(conditions)], key=merit_of)


def smaller_side(segment: Segment, grids: Sequence[Grid]) -> Segment:
    """The other rows, if they are fewer and one condition names them too."""
    place, first, end = segment[0]
    shares, last = grids[place].alone.shares, grids[place].axis.size - 1
    if segment[1:] or shares[last] or shares[first:end].sum() <= 0.5 or (first and end < last):
        return segment
    other = Condition(place, 0, first) if first else Condition(place, end, last)
    return (other,) if grids[place].axis.is_ordered or other.end == other.first + 1 else segment


def dependence(residual: Array, group: Array | None) -> float:
    """How far a group's rows err together, from 0 to 1. It is measured as a verdict's is."""
    if group is None:
        return 0.0
    sums, sizes = np.bincount(group, residual), np.bincount(group, np.abs(residual))
    own = dot(residual, residual)
    if (most := dot(sizes, sizes) - own) <= 1e-9 * own:
        return 1.0
    seen, units = np.clip((dot(sums, sums) - own) / most, 0, 1), sizes.sum() ** 2 / (most + own)
    return float((seen * units + UNSEEN_GROUPS) / (units + UNSEEN_GROUPS))
