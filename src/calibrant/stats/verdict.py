"""The verdict: whether there is a fault, and of what shape. docs/methods.md gives the reasons."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.special import ndtr

from calibrant.data.columns import Question
from calibrant.data.predictions import Predictions
from calibrant.errors import check_between
from calibrant.numerics.arrays import Array, logit, ratio
from calibrant.numerics.binning import bin_index, quantiles, width_edges
from calibrant.stats.cells import FEWEST_UNITS, Cells, summarise

Fault = Literal["overconfident", "underconfident", "too_high", "too_low", "miscalibrated"]
Verdict = Literal[Fault, "calibrated", "inconclusive"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
ALPHA = 0.05
WAVES = np.arange(2, 9)


class Verdicts(NamedTuple):
    """One entry for each slice."""

    verdict: Array
    error: Array
    bound: Array
    tolerance: Array
    p_value: Array


def verdict_cells(predictions: Predictions, slices: Array | None = None, count: int = 1) -> Cells:
    """Tenths of the scale cut again at tenths of the rows, so that no one cell hides a fault."""
    deciles = quantiles(predictions.probability, predictions.weight, 10)
    edges = np.union1d(width_edges(10)[1:-1], deciles)
    return summarise(
        predictions, bin_index(predictions.probability, edges), len(edges) + 1, slices, count
    )


def judge(cells: Cells, question: Question, tolerance: float | None = None) -> Verdicts:
    slices = len(cells.mass)
    rate = cells.claimed.sum(1)
    allowed = np.minimum(0.02, np.minimum(rate, 1 - rate).clip(0) / 4)
    if tolerance is not None:
        check_between(tolerance, 0, 1, "tolerance")
        allowed = np.full(slices, tolerance)

    contrasts, shares = _contrasts(cells)
    p_values = _p_values(cells, contrasts) * slices / shares
    p_value = p_values.min(1).clip(0, 1)
    # No contrast of ±1 can exceed the true error, and a fixed one has no bias to remove.
    broad = np.abs(np.einsum("skb,sb->sk", np.sign(contrasts[:, :2]), cells.gap)).max(1)
    error = np.maximum(cells.debiased_error, broad)
    bound = cells.error_bounds(ALPHA / slices)[1]

    fault = (p_value < ALPHA) & (error > allowed)
    shown_good = (bound < allowed) & (cells.units.round(6) >= FEWEST_UNITS)
    shape = _shape(cells, question, error, broad_fault=p_values[:, :2].min(1) < 4 * ALPHA * slices)
    verdict = np.select([fault, shown_good], [shape, "calibrated"], "inconclusive")
    return Verdicts(verdict, error, bound, allowed, p_value)


def _contrasts(cells: Cells) -> tuple[Array, Array]:
    """The patterns tested (level, slope, waves, single cells) and each one's share of the 5%."""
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
    # They add up to less than 1, which leaves room for the error of the normal approximation.
    shares = [np.full(2, 0.25), np.full(len(WAVES), 0.14 / len(WAVES)), np.full(size, 0.06 / size)]
    return contrasts, np.concatenate(shares)


def _p_values(cells: Cells, contrasts: Array) -> Array:
    size = np.abs(contrasts @ cells.gap[:, :, None])[:, :, 0]
    normal = 2 * ndtr(-ratio(size, np.sqrt(cells.variance(contrasts, wary=True)), 0))
    # Bennett's inequality catches a handful of errors among near-certain scores.
    null = cells.null_variance(contrasts, wary=True) + 1e-12 * cells.largest[:, None] ** 2
    jump = cells.largest[:, None]
    excess = ratio(size * jump, null, 0)
    exponent = ratio(null, jump**2, 0) * ((1 + excess) * np.log1p(excess) - excess)
    return np.minimum(normal, 2 * np.exp(-exponent))


def _shape(cells: Cells, question: Question, error: Array, broad_fault: Array) -> Array:
    """Name the simplest pattern that accounts for most of the error."""
    level = cells.gap.sum(1)
    if question != "positive":
        one_way = broad_fault & (np.abs(level) >= 0.5 * error)
        return np.where(
            one_way, np.where(level > 0, "overconfident", "underconfident"), "miscalibrated"
        )

    # Find the score at which the gaps best split into one sign below and the other above.
    below = np.cumsum(cells.gap, 1)
    above = level[:, None] - below
    split = np.arange(len(level)), np.abs(above - below).argmax(1)
    below, above = below[split], above[split]
    is_below = np.arange(cells.gap.shape[1]) <= split[1][:, None]
    lesser_side = is_below == (np.abs(below) < np.abs(above))[:, None]
    noise = np.sqrt(cells.variance(lesser_side[:, None].astype(float))[:, 0])
    lesser, greater = np.minimum(abs(below), abs(above)), np.maximum(abs(below), abs(above))
    clear = ((lesser > 3 * noise) & (lesser > 0.03 * greater)) | (lesser > 0.25 * greater)
    crosses = (below * above < 0) & clear
    explained = broad_fault & (np.abs(above - below) >= 0.7 * error)
    return np.select(
        [~explained, crosses & (above > 0), crosses, level > 0],
        ["miscalibrated", "overconfident", "underconfident", "too_high"],
        "too_low",
    )
