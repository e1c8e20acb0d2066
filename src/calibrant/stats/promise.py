"""Which cutoffs keep a promised precision. docs/methods.md explains the guarantee."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import betainc

from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array, dot, is_hard, part, ratio, weighted
from calibrant.numerics.ranking import order, run_starts

MOST_STARTS = 6


class Cutoffs(NamedTuple):
    """For each candidate cutoff, from the highest down."""

    score: Array
    kept: Array
    """The share of the weight that it keeps."""
    precision: Array
    units: Array
    """How many groups, or cases, have something kept."""
    largest: Array
    """The most that one unit is assumed to have kept, in cases of the mean weight."""
    worth: Array
    """How many such largest units the kept predictions amount to."""
    certified: Array


class _Units(NamedTuple):
    """What the independent units hold after each row is kept."""

    number: Array
    heaviest: Array
    squares: Array
    """The sum of their squared surpluses."""
    sizes: Array
    """Each unit's weight when all are kept."""
    repeats: Array
    """How many units have each of those sizes."""


def _cases(rows: Predictions, weight: Array, surplus: Array) -> _Units:
    each, repeats = rows.per_case(weight), weighted(np.ones(len(rows)), rows.count)
    squares = np.cumsum(rows.per_case(surplus**2))
    return _Units(np.cumsum(repeats), np.maximum.accumulate(each), squares, each, repeats)


def _groups(group: Array, weight: Array, surplus: Array) -> _Units:
    """Each row changes only its own group, so running sums give every cutoff."""
    place = order(group * float(len(group)) + np.arange(len(group)))
    # A plain running sum would lose a light group's digits to the heavy groups before it.
    frame = pl.DataFrame({"group": group[place], "weight": weight[place], "sum": surplus[place]})
    running = frame.select(pl.col("weight", "sum").cum_sum().over("group"))
    held, after, joins = np.empty((3, len(group)))
    held[place], after[place] = running["weight"].to_numpy(), running["sum"].to_numpy()
    joins[place] = run_starts(group[place])
    squares = np.cumsum(surplus * (2 * after - surplus))
    sizes = np.bincount(group, weight)
    return _Units(np.cumsum(joins), np.maximum.accumulate(held), squares, sizes, sizes > 0)


def _bound(units: _Units, ends: Array) -> Array:
    """The most that a unit has kept, unless chance alone could have kept the heavier ones out."""
    heaviest, by_size = units.heaviest[ends], order(units.sizes)
    lighter = np.searchsorted(units.sizes[by_size], heaviest * (1 + 1e-9), side="right")
    running = np.append(0, np.cumsum(units.repeats[by_size]))
    left_out = (1 - units.number[ends] / units.number[-1]) ** (running[-1] - running[lighter])
    return np.where(left_out > 0.01, units.sizes.max(), heaviest)


def log_wealth(returns: Array, repeats: Array | None) -> float:
    """The log of what 1 grows to, by staking the best fixed share on each of these returns."""
    low, high, stake = 0.0, 1 - 1e-9, 1 - 1e-9
    for _ in range(30):  # Newton's steps, kept between the stakes known to be too low and too high
        gains = returns / (1 + stake * returns)
        slope, curvature = weighted(gains, repeats).sum(), dot(weighted(gains, repeats), gains)
        low, high = (stake, high) if slope > 0 else (low, stake)
        if high - low < 1e-9 or slope**2 < 1e-6 * curvature:
            break
        stepped = stake + slope / curvature
        stake = stepped if low < stepped < min(high, 0.99) else (low + high) / 2
    return float(weighted(np.log1p(stake * returns), repeats).sum())


def _walk(
    holds: Callable[[int, float], bool],
    worth: Array,
    depth: Array,
    target: float,
    alpha: float,
    *,
    grouped: bool,
) -> Array:
    """Walk down the cutoffs. Each success hands its share of `alpha` on, and a failure loses it.

    The shares start at several depths, which the outcomes do not affect, so that one early mistake
    does not end the search.
    """
    starts = int(np.clip(1 + math.log2(worth.max() / fewest(target, alpha)), 1, MOST_STARTS))
    needed = fewest(target, alpha / starts)
    if grouped:  # a few groups' worth is many rows, which are seldom faultless
        needed = float(np.clip(0.8 * worth.max(), needed, 2 * needed))
    enough = np.flatnonzero(worth >= needed)
    shares = np.zeros(len(depth))
    if len(enough):
        depths = np.geomspace(depth[enough[0]], depth[-1], starts)
        np.add.at(shares, np.searchsorted(depth, depths * (1 - 1e-9)), alpha / starts)
    passed, level = np.zeros(len(depth), dtype=bool), 0.0
    for i, share in enumerate(shares.tolist()):
        level += share
        passed[i] = level > 0 and holds(i, level)
        level = level if passed[i] else 0.0
    return passed


def fewest(target: float, alpha: float) -> float:
    """How many faultless units it takes to prove a precision."""
    return math.log(alpha) / math.log(target)


def candidates(rows: Predictions) -> Array:
    """The last row that each cutoff keeps."""
    last_of_tie = np.flatnonzero(run_starts(rows.score[::-1])[::-1])
    grid = np.union1d(np.geomspace(1, rows.cases, 100), np.linspace(1, rows.cases, 400)).round()
    reached = last_of_tie + 1 if rows.count is None else np.cumsum(rows.count)[last_of_tie].round()
    return np.unique(last_of_tie[np.searchsorted(reached, grid).clip(max=len(reached) - 1)])


class _Test(NamedTuple):
    """For each cutoff, with weights as they are in the rows."""

    units: Array
    bound: Array
    worth: Array
    holds: Callable[[int, float], bool]
    """Whether a cutoff's precision is proven at a level."""


def _binomial_test(kept: Array, right: Array, one_case: float, target: float) -> _Test:
    """For independent cases of equal weight, each right or wrong."""
    cases, hits = (kept / one_case).round(6), (right / one_case).round(6)
    p_values = betainc(hits.clip(1e-9), cases - hits + 1, target)  # the binomial's upper tail
    bound = np.full(len(kept), one_case)
    return _Test(cases, bound, cases, lambda i, level: bool(p_values[i] <= level))


def _betting_test(
    rows: Predictions, ends: Array, kept: Array, right: Array, target: float, least_bound: float
) -> _Test:
    """The precision is over the target if the units' surpluses have a mean over 0."""
    weight, group = rows.weight_or_ones, rows.group
    surplus = weight * (rows.outcome - target)
    units = _cases(rows, weight, surplus) if group is None else _groups(group, weight, surplus)
    # If weights follow the outcome, the heavy rows that were not kept may be the wrong ones.
    if rows.take(slice(None, None, -1)).sampling:  # in rising order, it needs no sort
        bound = np.full(len(ends), units.sizes.max())
    else:
        bound = _bound(units, ends)
    bound = bound.clip(least_bound)
    worth = kept / bound
    if not rows.equal_cases:  # so too if no wrong row is kept, to show what one weighs there
        bound = np.where(kept - right > 1e-9 * kept, bound, bound.clip(units.sizes.max()))
    most_lost = target * bound
    gain, spread = (right - target * kept) / most_lost, units.squares[ends] / most_lost**2
    # A lower bound on the log wealth, which settles most cutoffs with no pass over the rows.
    least = gain - spread * np.log1p(ratio(gain.clip(0), spread, 0))

    def holds(i: int, level: float) -> bool:
        if gain[i] <= 0:
            return False
        if least[i] >= -math.log(level):
            return True
        own = slice(ends[i] + 1)
        if group is None:
            each, repeats = rows.per_case(surplus)[own], part(rows.count, own)
        else:
            each, repeats = np.bincount(group[own], surplus[own]), None
        return log_wealth((each / most_lost[i]).clip(-1), repeats) >= -math.log(level)

    return _Test(units.number[ends], bound, worth, holds)


def certify(rows: Predictions, target: float, alpha: float, heaviest: float = 0.0) -> Cutoffs:
    """The rows must be in falling order of score, and each must have some weight.

    `heaviest` is the weight of the heaviest case over the mean, if a tally's rows hide it.
    """
    ends = candidates(rows)
    kept = np.cumsum(rows.weight_or_ones)[ends]
    right = np.cumsum(weighted(rows.outcome, rows.weight))[ends]
    one_case = kept[-1] / rows.cases
    if rows.group is None and rows.equal_cases and is_hard(rows.outcome):
        test = _binomial_test(kept, right, one_case, target)
    else:
        test = _betting_test(rows, ends, kept, right, target, heaviest * one_case)
    return Cutoffs(
        score=rows.score[ends],
        kept=kept / kept[-1],
        precision=(right / kept).clip(0, 1),
        units=test.units,
        largest=test.bound / one_case,
        worth=test.worth,
        certified=_walk(
            test.holds, test.worth, kept, target, alpha, grouped=rows.group is not None
        ),
    )
