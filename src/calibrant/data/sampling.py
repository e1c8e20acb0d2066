"""Weights that follow the outcome, as when one negative in 100 is kept and weighs 100.

A test asks what each row would have added, had it turned out otherwise. With such weights it would
then have had another weight, which these functions estimate. docs/methods.md has the reasons.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from calibrant.numerics.arrays import Array, dot, ratio
from calibrant.numerics.binning import bin_index, quantiles

if TYPE_CHECKING:
    from calibrant.data.predictions import Predictions

STRATA = 20
CLEAR = 3.0  # standard errors


class Sampling(NamedTuple):
    change: Array
    """The factor on each row's weight, had it turned out otherwise."""
    heaviest_negative: float
    heaviest_positive: float
    """The most that one case of each outcome could weigh."""
    rare_case: float
    """What a case of the less expected outcome weighs, over what a typical case does."""


def _log_weights(rows: Predictions) -> tuple[Array, Array]:
    """The log of one case's weight in each row, and how many cases have it."""
    assert rows.weight is not None
    cases = (rows.weight > 0) * (1.0 if rows.count is None else rows.count)
    each = rows.per_case(rows.weight)
    return np.log(np.where(cases > 0, each / each.max(), 1)), cases


def _blur(rows: Predictions) -> float:
    """How far the log of a tallied row's mean weight can be from its cases' mean log weight."""
    return float(np.log(rows.weight_step) ** 2 / 8)


def _follows_outcome(rows: Predictions, stratum: Array) -> bool:
    """Whether weight and outcome clearly go together among rows of like score."""
    log_weight, cases = _log_weights(rows)
    sizes = np.bincount(stratum, cases)

    def centred(values: Array) -> Array:
        return values - ratio(np.bincount(stratum, values * cases), sizes, 0)[stratum]

    outcome = centred(rows.outcome)
    products = centred(log_weight) * outcome * cases
    blur = 0.0 if rows.weights_follow else _blur(rows) * dot(outcome * cases, outcome)
    return bool(products.sum() ** 2 > CLEAR**2 * rows.unit_squares(products) + blur**2 + 1e-12)


def _typical(each: Array, totals: Array, stratum: Array) -> Array:
    """For each row: the weight, in its stratum, of a case drawn in proportion to `totals`."""
    overall = dot(each, totals) / (totals.sum() or np.inf)
    found = ratio(np.bincount(stratum, each * totals), np.bincount(stratum, totals), overall)
    return found[stratum]


def sampling_of(rows: Predictions) -> Sampling | None:
    if rows.weight is None or rows.equal_cases:
        return None
    stratum = bin_index(rows.score, quantiles(rows.score, rows.count, STRATA))
    if not (rows.heaviest_by_class or _follows_outcome(rows, stratum)):
        return None
    each, outcome = rows.per_case(rows.weight), rows.outcome
    negative = positive = rows.heaviest_by_class
    if not negative:
        negative, positive = (each[side].max() for side in (outcome < 1, outcome > 0))
    as_negative, as_positive = (
        _typical(each, rows.weight * side, stratum) for side in (1 - outcome, outcome)
    )
    otherwise = outcome * as_negative + (1 - outcome) * as_positive
    chance = rows.mean(outcome) if rows.scale == "raw" else rows.probability
    jump = as_positive * (1 - chance) + as_negative * chance
    # The large ones matter most, so each counts in proportion to its size.
    typical = dot(rows.weight * jump, jump) / (dot(rows.weight, jump) or np.inf)
    rare_case = typical * rows.effective_rows / rows.total or 1.0
    return Sampling(ratio(otherwise, each, 0), float(negative), float(positive), rare_case)


def heaviest_if_by_class(rows: Predictions, labels: Array | None) -> float:
    """The heaviest case's weight if the true class clearly affects the weights, or else 0."""
    if rows.weight is None or labels is None or rows.equal_cases:
        return 0.0
    log_weight, cases = _log_weights(rows)
    label = labels if labels.ndim == 1 else labels.argmax(1)
    sizes = np.bincount(label, cases)
    log_weight -= dot(log_weight, cases) / cases.sum()
    spread = dot(log_weight * cases, log_weight) / cases.sum()
    between = ratio(np.bincount(label, log_weight * cases) ** 2, sizes, 0).sum()
    classes = np.count_nonzero(sizes)  # the mean of `between / spread` by chance, nearly
    blur = cases.sum() * _blur(rows) ** 2 + 1e-12
    by_chance = (np.sqrt(classes) + CLEAR) ** 2
    return float(rows.per_case(rows.weight).max()) if between > by_chance * spread + blur else 0.0
