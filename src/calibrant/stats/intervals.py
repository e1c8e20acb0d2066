"""95% intervals from each row's influence on a figure, summed within groups."""

from dataclasses import replace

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


def _variance(predictions: Predictions, influence: Array) -> float:
    return predictions.unit_squares(weighted(influence, predictions.weight)) / predictions.total**2


def standard_error(predictions: Predictions, influence: Array) -> float:
    """Of a weighted mean whose rows deviate from it by `influence`."""
    units = predictions.effective_units
    return float(np.sqrt(_variance(predictions, influence) * units / max(units - 1, 1e-3)))


def _degrees_of_freedom(predictions: Predictions, influence: Array) -> float:
    """Satterthwaite's: few if a few units make most of the variance, as rare errors do."""
    totals = weighted(influence, predictions.weight)
    if predictions.group is None:
        squares = predictions.per_case(np.square(totals))
        fourth = predictions.case_squares(squares)
    else:
        squares = np.square(np.bincount(predictions.group, totals))
        fourth = dot(squares, squares)
    return float(squares.sum() ** 2 / fourth) if fourth > 0 else np.inf


def around(value: float, predictions: Predictions, influence: Array) -> Interval:
    units = min(predictions.effective_units, 2 + _degrees_of_freedom(predictions, influence))
    reach = critical_value(units, TAIL) * standard_error(predictions, influence)
    return float(value - reach), float(value + reach)


def _bounded(
    value: float,
    influence: Array,
    predictions: Predictions,
    top: float,
    sample: Predictions,
    unseen: float = 1.0,
) -> Interval:
    """An interval for a mean in [0, top] that holds when its large values are rare or unseen.

    Each end comes from the sample plus one case at that extreme, through the Beta distribution
    of the same mean and variance. For 0-or-1 rows this is the Clopper-Pearson interval.
    That case is like those of `sample`, and `unseen` is how many of it to add.
    """
    units, cases = predictions.effective_units, sample.effective_rows
    if units < 2:
        return 0.0, top
    mean, variance = min(1.0, max(0.0, value / top)), _variance(predictions, influence)
    if predictions.group is not None:
        totals = weighted(influence, predictions.weight)
        alone = predictions.case_squares(totals) / predictions.total**2
        most = cases / sample.effective_units
        seen = np.clip(variance / alone, 1, max(1, most)) if alone > 1e-24 else most
        # With few large values in the sample, the data say little about how they cluster.
        rarer = min(mean, 1 - mean)
        typical = (cases * alone / top**2 + rarer**2) / rarer if rarer else 1.0
        doubt = FEW_EVENTS / (FEW_EVENTS + cases * rarer / np.sqrt(min(1.0, typical) or 1.0))
        cases /= seen + doubt * (most - seen)
        units = max(2.0, min(units, sample.effective_units))
        variance *= units / (units - 1) * (critical_value(units, TAIL) / Z) ** 2
    cases /= sample.size_skew
    if sample is predictions and (sampling := sample.sampling):  # the rare cases may be light ones
        like_variance = mean * (1 - mean) * top**2 / variance if variance > 0 else np.inf
        cases = max(cases, min(cases / sampling.rare_case, like_variance))
    square = min(mean, cases * variance / top**2 + mean**2)

    def end(extreme: int, level: float) -> float:
        first, second = ((cases * m + unseen * extreme) / (cases + unseen) for m in (mean, square))
        if not 0 < first < 1 or second <= first**2:
            return top * first
        strength = first * (1 - first) * (cases + unseen + 1) / (second - first**2) - 1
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
    return mean, _bounded(mean, values - mean, predictions, top, predictions)


def auroc_influence(ranked: Predictions, auroc: float) -> Array:
    """From DeLong's placement values. The rows must be in order of score, with both outcomes."""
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
    influence = placement(weighted(no, ranked.weight))
    influence -= auroc
    influence *= ranked.outcome
    influence /= rate
    other = placement(weighted(ranked.outcome, ranked.weight))
    other -= 1 - auroc
    other *= no
    other /= 1 - rate
    influence -= other
    return influence


def auroc_interval(ranked: Predictions, auroc: float) -> Interval:
    if np.isnan(auroc) or not 0 < ranked.mean(ranked.outcome) < 1:
        return UNDEFINED
    influence, no = auroc_influence(ranked, auroc), 1 - ranked.outcome
    # The figure rests on the outcome that has the fewer cases.
    sides = (replace(ranked, weight=weighted(own, ranked.weight)) for own in (ranked.outcome, no))
    fewer = min(sides, key=lambda side: side.effective_rows)
    return _bounded(auroc, influence, ranked, 1.0, fewer, unseen=0.5)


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
