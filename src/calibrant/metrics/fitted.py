"""Metrics read off a fitted calibration curve: isotonic (CORP) or logistic."""

from typing import Any, NamedTuple

import numpy as np

from calibrant.data.predictions import Predictions, require_probability
from calibrant.metrics.ranking import ties_of
from calibrant.metrics.scores import brier
from calibrant.numerics.arrays import Array, as_logit, dot
from calibrant.numerics.isotonic import Steps, isotonic
from calibrant.numerics.logistic import logistic
from calibrant.numerics.scales import Scale


class Corp(NamedTuple):
    """Miscalibration, discrimination and uncertainty: brier = mcb − dsc + unc."""

    mcb: float
    dsc: float
    unc: float


def split_brier(predictions: Predictions, steps: Steps) -> Corp:
    outcome, weight = predictions.outcome, predictions.weight
    base = predictions.mean(outcome)
    unc = max(0.0, predictions.mean(np.square(outcome)) - base**2)
    dsc = dot(steps.weight, (steps.rate - base) ** 2) / predictions.total
    if predictions.scale == "raw":
        return Corp(np.nan, dsc, unc)
    score = brier(outcome, predictions.probability, weights=weight)
    return Corp(max(0.0, score + dsc - unc), dsc, unc)


def corp(y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None) -> Corp:
    """The CORP split of the Brier score (Dimitriadis, Gneiting and Jordan 2021).

    >>> corp([0, 1], [0.25, 0.75])
    Corp(mcb=0.0625, dsc=0.25, unc=0.25)
    """
    rows = Predictions.check(y_true, y_prob, scale=scale, weights=weights)
    return split_brier(rows, isotonic(ties_of(rows)))


def mcb(y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None) -> float:
    """How much of the Brier score an isotonic recalibration would remove."""
    require_probability(scale)
    return corp(y_true, y_prob, scale=scale, weights=weights).mcb


def dsc(y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None) -> float:
    """How far the recalibrated score's Brier score is below that of the base rate."""
    return corp(y_true, y_prob, scale=scale, weights=weights).dsc


def unc(y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None) -> float:
    """The Brier score of always saying the base rate."""
    return corp(y_true, y_prob, scale=scale, weights=weights).unc


def fit_line(predictions: Predictions, logit: Array) -> Array:
    """Slope and intercept of the logistic fit on the logit; NaN where there is no finite fit."""
    fit = logistic([logit], predictions.outcome, predictions.weight)
    return fit.coefficients if fit.converged and np.ptp(logit) > 0 else np.full(2, np.nan)


def fit_shift(predictions: Predictions, logit: Array) -> float:
    fit = logistic([], predictions.outcome, predictions.weight, offset=logit)
    return float(fit.coefficients[0]) if fit.converged else np.nan


def slope(y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None) -> float:
    """The slope of an unpenalised logistic fit on the logit. Under 1, scores are too extreme."""
    require_probability(scale)
    rows = Predictions.check(y_true, y_prob, scale=scale, weights=weights)
    return float(fit_line(rows, as_logit(rows.score, scale))[0])


def intercept(
    y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None
) -> float:
    """The shift of the logit that fits best with the slope held at 1. Under 0, scores are high."""
    require_probability(scale)
    rows = Predictions.check(y_true, y_prob, scale=scale, weights=weights)
    return fit_shift(rows, as_logit(rows.score, scale))
