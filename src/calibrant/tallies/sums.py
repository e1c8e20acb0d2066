"""One view of a tally: sums by cell of the score, and by whatever else its statistics need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from calibrant import limits
from calibrant.data.columns import Question
from calibrant.data.predictions import Predictions, View
from calibrant.numerics.arrays import Array, logit, ratio, sigmoid, weighted
from calibrant.numerics.ranking import run_starts
from calibrant.tallies.cells import Grid, number, spans

MOST_CELLS, FEWEST_CELLS = 1 << 15, 24
CELLS_WITH_GROUPS = 100  # buckets are halved before the cells are made fewer than this
FEWEST_BUCKETS = 64
NEGATIVE, POSITIVE, SOFT = range(3)
# A class of weights is a float's bits less so many. Groups' sums need little of each row's weight.
WEIGHT_SHIFT, WEIGHT_STEP = 50, 1.25
GROUPED_WEIGHT_SHIFT, GROUPED_WEIGHT_STEP = 53, 4.0


class Room(NamedTuple):
    """How large a view may grow before it is made coarser."""

    entries: int
    buckets: int = 0
    """More groups than this are hashed into so many. It is a power of 2."""
    cells: int = MOST_CELLS
    is_ranked: bool = True
    """If not, only means of the score are wanted, and each entry keeps its own."""


class Guide(NamedTuple):
    """How coarse a view already is. Rows that will be added to it need be no finer."""

    grid: Grid
    buckets: int


class Rows(NamedTuple):
    """What a view is made of. `weight` is that of one case, and `group` is a hash."""

    outcome: Array
    weight: Array | None = None
    cases: Array | None = None
    group: Array | None = None
    key: Array | None = None


class Cells(NamedTuple):
    """Scores, with the cell that each is in. Several views can share this work."""

    grid: Grid
    of_row: Array
    low: Array
    high: Array
    value: Array
    """What is summed of each score, so that a cell's mean probability is exact."""

    @classmethod
    def of(cls, score: Array, grid: Grid) -> Self:
        if not grid.shift:
            grid = grid.with_at_most(MOST_CELLS, score)
        index, distinct = number(grid.keys(score))
        value = sigmoid(-np.abs(score)) if grid.scale == "logit" else score
        return cls(grid, index, *spans(index, len(distinct), score, score), value)


@dataclass(frozen=True)
class Sums:
    """An entry for each cell and series that has any rows. A series is a value of each axis.

    The axes are the `outcome` and, as needed, a `key` such as a slice, a class of `weight`, and a
    `unit`, which is a group or a bucket of them.
    """

    grid: Grid
    room: Room
    low: Array
    high: Array
    """Each cell's least and greatest score, in rising order."""
    axes: dict[str, Array]
    """Each series' value on each axis."""
    cell: Array
    series: Any
    """For each entry. Before any are summed it is None, and `axes` has a value for each."""
    totals: dict[str, Any]
    """For each entry. `soft` and `square` sum its outcomes and their squares, if they are soft."""
    buckets: int = 0
    """How many buckets there are, or 0 while each unit is one group."""

    def __len__(self) -> int:
        return len(self.cell)

    @classmethod
    def of(cls, cells: Cells, rows: Rows, room: Room, guide: Guide | None) -> Self:
        weight = rows.cases if rows.weight is None else weighted(rows.weight, rows.cases)
        with np.errstate(invalid="ignore"):  # an infinite loss may weigh nothing
            totals = {"count": rows.cases, "score": weighted(cells.value, weight)}
        outcome = rows.outcome.astype(np.int8)
        if (is_soft := outcome != rows.outcome).any():
            outcome[is_soft] = SOFT
            totals["soft"] = weighted(rows.outcome * is_soft, weight)
            totals["square"] = totals["soft"] * rows.outcome
        axes = {"outcome": outcome, "key": rows.key, "unit": rows.group}
        if rows.weight is not None:
            shift = WEIGHT_SHIFT if rows.group is None else GROUPED_WEIGHT_SHIFT
            axes["weight"], totals["weight"] = np.abs(rows.weight).view(np.int64) >> shift, weight
        given = {name: values for name, values in axes.items() if values is not None}
        grid, buckets = guide or (cells.grid, 0)
        grid = _coarser(grid, cells.grid)
        raw = cls(grid, room, cells.low, cells.high, given, cells.of_row, None, totals, buckets)
        return raw._summed()

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        first, grid = parts[0], parts[0].grid
        for part in parts:
            grid = _coarser(grid, part.grid)

        def joined(name: str, starts: Sequence[int] = ()) -> Array:
            arrays = [getattr(part, name) for part in parts]
            offsets = np.cumsum([0, *starts[:-1]]) if starts else [0] * len(parts)
            return np.concatenate([a + o if o else a for a, o in zip(arrays, offsets, strict=True)])

        names = dict.fromkeys(name for part in parts for name in part.totals)
        return cls(
            grid,
            first.room,
            joined("low"),
            joined("high"),
            {name: np.concatenate([part.axes[name] for part in parts]) for name in first.axes},
            joined("cell", [len(part.low) for part in parts]),
            joined("series", [len(part.axes["outcome"]) for part in parts]),
            {
                name: np.concatenate([p.totals.get(name, np.zeros(len(p))) for p in parts])
                for name in names
            },
            min((part.buckets for part in parts if part.buckets), default=0),
        )._summed()

    def guide(self, group_growth: int = 1) -> Guide:
        """As coarse as it will be once its groups have grown by this factor."""
        grid = self.grid
        if "unit" in self.axes and group_growth > 1:
            series = len(self.axes["unit"]) * min(group_growth, self.room.buckets)
            most = max(self.room.entries // series, CELLS_WITH_GROUPS)
            grid = grid.with_at_most(min(most, self.room.cells), self.low)
        return Guide(grid, self.buckets)

    def with_keys(self, numbers: Array) -> Self:
        """With key k renumbered as `numbers[k]`."""
        return replace(self, axes=self.axes | {"key": numbers[self.axes["key"]]})

    def in_buckets(self, most: int) -> Self:
        """0 sets no limit."""
        if not most or 0 < self.buckets <= most:
            return self
        return replace(self, buckets=most)._summed()

    def _summed(self) -> Self:
        """With like entries added up, in as fine cells and as many buckets as there is room for."""
        buckets, room = self.buckets, self.room
        if "unit" in self.axes and not buckets and _has_over(room.buckets, self.axes["unit"]):
            buckets = room.buckets
        while True:
            series, axes = _series(self.axes, buckets)
            count = len(axes["outcome"])
            halved = (buckets or room.buckets) // 2
            is_roomy = count * min(CELLS_WITH_GROUPS, room.cells) <= room.entries
            if is_roomy or "unit" not in axes or halved < FEWEST_BUCKETS:
                break
            if not buckets and not _has_over(FEWEST_BUCKETS, axes["unit"]):
                break
            buckets = halved
        most = min(max(room.entries // count, FEWEST_CELLS), room.cells)
        grid = self.grid.with_at_most(most, self.low)
        merged, distinct = number(grid.keys(self.low))
        is_same = np.array_equal(merged, np.arange(len(merged)))
        key = self.cell * count if is_same else (merged * count).take(self.cell)
        key += series if self.series is None else series.take(self.series)
        if (size := len(distinct) * count) > max(len(key), 1 << 17):
            key, used = number(key)
            totals = {name: np.bincount(key, values) for name, values in self.totals.items()}
        else:
            totals = {name: np.bincount(key, values, size) for name, values in self.totals.items()}
            used = np.flatnonzero(totals["count"])
            totals = {name: values[used] for name, values in totals.items()}
        advice = "Slice by a column with fewer values, or pass --exact."
        limits.at_most(len(used), limits.SUMS, "sums in a tally", advice)
        totals["count"] = totals["count"].astype(np.float64)
        low, high = spans(merged, len(distinct), self.low, self.high)
        return type(self)(grid, room, low, high, axes, *np.divmod(used, count), totals, buckets)

    def view(self, question: Question) -> View:
        """As rows with counts."""
        axes = {name: values[self.series] for name, values in self.axes.items()}
        count, weight = self.totals["count"], self.totals.get("weight", self.totals["count"])
        entry, share, outcome = self._by_outcome(axes["outcome"], weight)
        weight = weight[entry] * share
        step = GROUPED_WEIGHT_STEP if "unit" in axes else WEIGHT_STEP
        rows = Predictions(
            self._mean_scores(axes.get("key"))[entry],
            outcome,
            self.grid.scale,
            question,
            weight / (weight.mean() or 1),
            number(self.axes["unit"])[0][self.series][entry] if "unit" in axes else None,
            count=count[entry] * share,
            predicted=axes["key"][entry] if "key" in axes else None,
            buckets=self.buckets,
            weight_step=step if "weight" in axes else 1.0,
        )
        return View(rows, self.low[self.cell[entry]], self.high[self.cell[entry]])

    def _mean_scores(self, key: Array | None) -> Array:
        """One for each key in a cell. Any finer, and the means would rank what are really ties."""
        home = self.cell if key is None else number(self.cell * (key.max() + 1) + key)[0]
        home = home if self.room.is_ranked else np.arange(len(self))
        weight = np.bincount(home, self.totals.get("weight", self.totals["count"]))
        mean = ratio(np.bincount(home, self.totals["score"]), weight)[home]
        low, high = self.low[self.cell], self.high[self.cell]
        if self.grid.scale == "logit":
            with np.errstate(divide="ignore"):
                mean = np.copysign(logit(mean, 0), low)
        return np.fmin(np.fmax(mean, low), high)

    def _by_outcome(self, kind: Array, weight: Array) -> tuple[Array, Array, Array]:
        """Each row's entry, its share of that, and its outcome.

        Soft labels become some at their mean and some at 0 and 1, with their mean and variance.
        """
        if "soft" not in self.totals:
            return np.arange(len(kind)), np.ones(len(kind)), kind.astype(np.float64)
        mean = np.where(kind == SOFT, ratio(self.totals["soft"], weight, 0.5), kind).clip(0, 1)
        hard = ratio(ratio(self.totals["square"], weight, 0) - mean**2, mean * (1 - mean), 0)
        hard = np.where(hard > 1e-9, hard.clip(0, 1), 0)
        shares = np.column_stack([hard * (1 - mean), 1 - hard, hard * mean])
        entry, part = np.nonzero(shares)
        return entry, shares[entry, part], np.where(part == 1, mean[entry], part / 2)


def _has_over(count: int, values: Array) -> bool:
    """So many distinct values. If they are many more, the first few show it."""
    values = values[run_starts(values)]
    return any(len(np.unique(some)) > count for some in (values[: 8 * count], values))


def _coarser(one: Grid, other: Grid) -> Grid:
    return one._replace(steps=min(one.steps, other.steps), shift=max(one.shift, other.shift))


def _series(axes: dict[str, Array], buckets: int) -> tuple[Array, dict[str, Array]]:
    """Number the distinct combinations of the axes' values, and give each one's values."""
    outcome = axes["outcome"]
    if len(axes) == 1:
        return outcome, {"outcome": np.arange(outcome.max() + 1)}
    values: dict[str, Array] = {"outcome": np.arange(SOFT + 1)}
    key, size = outcome.astype(np.intp), SOFT + 1
    for name in (name for name in axes if name != "outcome"):
        if name == "unit" and buckets:
            shift = np.uint64(65 - buckets.bit_length())
            places = (axes[name] >> shift).view(np.intp)
            values[name] = np.arange(buckets, dtype=np.uint64) << shift
        elif name == "key":
            places, values[name] = axes[name], np.arange(axes[name].max() + 1)
        else:
            places, values[name] = number(axes[name])
        if len(values[name]) > 1:
            key += places * size
        size *= len(values[name])
    series, rest = number(key)
    for name, listed in values.items():
        rest, places = np.divmod(rest, len(listed))
        values[name] = listed[places]
    return series, values
