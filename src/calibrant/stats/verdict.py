"""The verdict: whether there is a fault. docs/methods.md gives the reasons."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from calibrant.data.predictions import Predictions
from calibrant.errors import check_between
from calibrant.numerics.arrays import Array, logit, ratio
from calibrant.numerics.binning import bin_index, round_quantiles, width_edges
from calibrant.stats.cells import ALPHA, Cells, summarise
from calibrant.stats.ranges import FINE_EDGES, Ranges, scan
from calibrant.stats.shape import by_direction, shape_of

Fault = Literal["overconfident", "underconfident", "too_high", "too_low", "miscalibrated"]
Verdict = Literal[Fault, "calibrated", "inconclusive"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
WAVES = np.arange(2, 9)

# Every test of an audit has a share of ALPHA, and the shares add up to no more than 1.
LEVEL_SHARE, SLOPE_SHARE, WAVES_SHARE, CELLS_SHARE, RANGES_SHARE = 0.25, 0.25, 0.08, 0.04, 0.06
BELOW_TOP_SHARE = 0.04
# Regression intervals have neither a slope nor waves to test.
OTHER_LEVELS_SHARE, WIDTHS_SHARE = SLOPE_SHARE, WAVES_SHARE
# The first five are given again, at these fractions, to all classes, and to all slices and periods.
CLASSES, SLICES = 0.1, 0.3
SEGMENTS = SLICES * (LEVEL_SHARE + SLOPE_SHARE + WAVES_SHARE + CELLS_SHARE + RANGES_SHARE)
"""The slices' whole share. Slices, periods and a search divide it equally."""


class Verdicts(NamedTuple):
    """One entry for each slice."""

    verdict: Array
    error: Array
    bound: Array
    tolerance: Array
    p_value: Array
    on_average: Array
    """Whether the mean error is itself a fault. If not, any fault is in one range of scores."""
    cells: Cells
    ranges: Ranges

    @property
    def faulty(self) -> Array:
        return np.isin(self.verdict, FAULTS)


def default_tolerance(rate: Array | float) -> Array:
    """0.02, or a quarter of the rarer outcome's predicted rate if that is less."""
    return np.clip(np.minimum(rate, 1 - rate) / 4, 0, 0.02)


def _cells(
    predictions: Predictions, slices: Array | None, count: int
) -> tuple[Cells, Cells, Array]:
    """The verdict's cells, and the finer ones that ranges are made of, with their edges.

    They are tenths of the scale cut again at tenths of the rows, so that no one hides a fault.
    """
    probability = predictions.probability
    edges = fine = np.union1d(
        width_edges(10)[1:-1], round_quantiles(probability, predictions.weight, 10)
    )
    if slices is None:
        tails = round_quantiles(probability, predictions.weight, 100)
        fine = np.unique(np.concatenate([edges, FINE_EDGES, tails[:1], tails[-1:]]))
    cells = summarise(predictions, bin_index(probability, fine), len(fine) + 1, slices, count)
    if slices is not None:
        return cells, cells, fine
    return cells.joined(np.append(0, np.searchsorted(fine, edges) + 1)), cells, fine


def judge(
    predictions: Predictions,
    tolerance: float | None = None,
    slices: Array | None = None,
    count: int = 1,
    fraction: float = 1.0,
) -> Verdicts:
    """A verdict for each of `count` slices, whose tests have this `fraction` of their shares."""
    cells, fine, edges = _cells(predictions, slices, count)
    allowed = default_tolerance(cells.claimed.sum(1))
    if tolerance is not None:
        check_between(tolerance, 0, 1, "tolerance")
        allowed = np.full(count, tolerance)

    contrasts, shares = _contrasts(cells)
    p_values = cells.test_contrasts(contrasts)
    ranges = scan(fine, edges, allowed, RANGES_SHARE * fraction / count)
    corrected = (p_values / shares).min(1) * count / fraction
    p_value = np.minimum(corrected, ranges.p_value.min(1)).clip(0, 1)
    # No contrast of ±1 can exceed the true error, and a fixed one has no bias to remove.
    broad = np.abs(np.einsum("skb,sb->sk", np.sign(contrasts[:, :2]), cells.gap)).max(1)
    error = np.maximum(cells.debiased_error, broad)
    bound = cells.error_bound(ALPHA / count)

    on_average = (p_value < ALPHA) & (error > allowed)
    shown_good = (bound < allowed) & ~cells.too_few
    shape = np.array("miscalibrated")
    if on_average.any():
        shape = shape_of(cells, predictions.question, error, p_values[:, :2].min(1) < ALPHA)
    verdict = np.select(
        [on_average, ranges.faulty.any(1), shown_good],
        [shape, by_direction(ranges.direction, predictions.question), "calibrated"],
        "inconclusive",
    )
    return Verdicts(verdict, error, bound, allowed, p_value, on_average, cells, ranges)


def _contrasts(cells: Cells) -> tuple[Array, Array]:
    """The patterns tested (level, slope, waves, single cells) and each one's share."""
    slices, size = cells.mass.shape
    mean = ratio(cells.claimed, cells.mass, 0.5)
    odds, information = logit(mean, 1e-3), cells.mass * (mean * (1 - mean) + 1e-12)
    slope = odds - ratio((odds * information).sum(1), information.sum(1), 0)[:, None]
    slope *= cells.mass > 0
    reach = np.abs(slope).max(1, keepdims=True)
    slope = ratio(slope, np.where(reach > 1e-9, reach, 0), 0)
    rank = np.cumsum(cells.mass, 1) - cells.mass / 2
    contrasts = np.empty((slices, 2 + len(WAVES) + size, size))
    contrasts[:, 0], contrasts[:, 1] = 1, slope
    contrasts[:, 2:-size] = np.cos(np.pi * WAVES[:, None] * rank[:, None])
    contrasts[:, -size:] = np.eye(size)
    waves, single = np.full(len(WAVES), WAVES_SHARE / len(WAVES)), np.full(size, CELLS_SHARE / size)
    return contrasts, np.concatenate([[LEVEL_SHARE, SLOPE_SHARE], waves, single])
