"""95% intervals from each row's influence on a figure, summed within groups."""

import numpy as np
from scipy.special import betaincinv

from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array, dot, map_blocks, part, sigmoid, weighted
from calibrant.numerics.ranking import run_starts
from calibrant.stats.cells import FEWEST_UNITS, critical_value

Interval = tuple[float, float]
TAIL = 0.025
Z = 1.959964
FEW_EVENTS = 10
UNDEFINED = (np.nan, np.nan)


def _sum_of_squares(values: Array) -> float:
    return dot(values, values)


def standard_error(predictions: Predictions, influence: Array) -> float:
    """Of a weighted mean whose rows deviate from it by `influence`."""
    units = predictions.effective_units
    spread = _sum_of_squares(predictions.by_unit(influence)) * units / max(units - 1, 1e-3)
    return spread**0.5 / predictions.total


def around(value: float, predictions: Predictions, influence: Array) -> Interval:
    reach = critical_value(predictions.effective_units, TAIL) * standard_error(
        predictions, influence
    )
    return float(value - reach), float(value + reach)


def _bounded(
    value: float, influence: Array, predictions: Predictions, cases: float, top: float
) -> Interval:
    """An interval for a mean in [0, top] that holds when its large values are rare or unseen.

    Each end comes from the sample plus one case at that extreme, through the Beta distribution
    of the same mean and variance. For 0-or-1 rows this is the Clopper-Pearson interval.
    """
    units = predictions.effective_units
    if units < 2:
        return 0.0, top
    mean = min(1.0, max(0.0, value / top))
    variance = _sum_of_squares(predictions.by_unit(influence)) / predictions.total**2
    if predictions.group is not None:
        alone = _sum_of_squares(weighted(influence, predictions.weight)) / predictions.total**2
        most = predictions.effective_rows / units
        seen = np.clip(variance / alone, 1, max(1, most)) if alone > 1e-24 else most
        # With few large values in the sample, the data say little about how they cluster.
        doubt = FEW_EVENTS / (FEW_EVENTS + cases * min(mean, 1 - mean))
        cases /= seen + doubt * (most - seen)
        variance *= units / (units - 1) * (critical_value(units, TAIL) / Z) ** 2
    cases /= predictions.size_skew
    square = min(mean, cases * variance / top**2 + mean**2)

    def end(extreme: int, level: float) -> float:
        first, second = (
            (cases * mean + extreme) / (cases + 1),
            (cases * square + extreme) / (cases + 1),
        )
        if not 0 < first < 1 or second <= first**2:
            return top * first
        strength = first * (1 - first) * (cases + 2) / (second - first**2) - 1
        return top * float(betaincinv(first * strength, (1 - first) * strength, level))

    return min(value, end(0, TAIL)), max(value, end(1, 1 - TAIL))


def mean_and_interval(
    predictions: Predictions, values: Array, top: float | None = 1.0
) -> tuple[float, Interval]:
    """For values in [0, top]. Without a top, one row could be as surprising as any seen."""
    mean = predictions.mean(values)
    if not np.isfinite(mean):
        return mean, UNDEFINED
    if predictions.weight is not None:
        values = np.where(predictions.weight > 0, values, 0)
    top = top or max(float(values.max()), np.log(predictions.effective_rows) + 1)
    return mean, _bounded(mean, values - mean, predictions, predictions.effective_rows, top)


def auroc_interval(ranked: Predictions, auroc: float) -> Interval:
    """From DeLong's placement values. The rows must be in order of score."""
    if np.isnan(auroc):
        return UNDEFINED
    first = run_starts(ranked.score)
    starts = None if first.all() else np.flatnonzero(first)

    def placement(mass: Array) -> Array:
        """The share of this class that each row outscores, with ties counting half."""
        mass = mass if starts is None else np.add.reduceat(mass, starts)
        share = np.cumsum(mass)
        share -= mass / 2
        share /= mass.sum()
        return share if starts is None else np.repeat(share, np.diff(starts, append=len(first)))

    rate, no = ranked.mean(ranked.outcome), 1 - ranked.outcome
    if not 0 < rate < 1:
        return UNDEFINED
    influence = placement(weighted(no, ranked.weight))
    influence -= auroc
    influence *= ranked.outcome
    influence /= rate
    other = placement(weighted(ranked.outcome, ranked.weight))
    other -= 1 - auroc
    other *= no
    other /= 1 - rate
    influence -= other
    return _bounded(auroc, influence, ranked, ranked.effective_rows * min(rate, 1 - rate), 1.0)


def logistic_interval(
    predictions: Predictions, logit: Array, slope: float, intercept: float, *, of_slope: bool
) -> Interval:
    """The sandwich interval for a fitted line's slope, or for its intercept at a fixed slope."""
    if np.isnan(slope + intercept) or predictions.effective_units < FEWEST_UNITS:
        return UNDEFINED
    influence = np.empty(len(logit))

    def moments(rows: slice) -> tuple[float, float, float]:
        fitted = sigmoid(slope * logit[rows] + intercept)
        np.subtract(predictions.outcome[rows], fitted, out=influence[rows])
        information = weighted(fitted * (1 - fitted), part(predictions.weight, rows))
        shifted = logit[rows] - logit[0]  # keeps the digits of a narrow range far from 0
        return information.sum(), dot(information, shifted), dot(information * shifted, shifted)

    curvature, first, second = np.sum(map_blocks(moments, len(logit)), axis=0) / predictions.total
    if of_slope and curvature > 0:
        influence *= logit - (logit[0] + first / curvature)
        curvature = second - first**2 / curvature
    if curvature < 1e-100:
        return UNDEFINED
    influence /= curvature
    return around(slope if of_slope else intercept, predictions, influence)
