"""Proper scores and accuracy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from calibrant.data import checks
from calibrant.data.classes import column_names
from calibrant.data.columns import Question
from calibrant.data.labels import class_labels
from calibrant.data.predictions import Predictions, require_probability
from calibrant.metrics.scan import scan
from calibrant.numerics.arrays import Array, as_probability, weighted_sum
from calibrant.numerics.losses import log_losses, squared_errors
from calibrant.numerics.scales import Scale


def _mean_loss(
    loss: Callable[[Array, Array, Scale], Array], y: Any, score: Any, scale: Scale, weights: Any
) -> float:
    def kernel(truth: Array, score: Array, weight: Array | None) -> float:
        rows = loss(truth, score, scale)
        return rows.sum() if weight is None else weighted_sum(rows, weight)

    table, score = score, checks.numbers(score, "score")
    if score.ndim == 1:
        return float(scan(kernel, y, score, scale, weights))
    require_probability(scale)
    score, weight = checks.scores(score, scale), checks.weights(weights)
    truth = class_labels(y, score.shape[1], column_names(table))[0]
    checks.same_length(label=truth, score=score, weight=weight)
    return float(kernel(truth, score, weight) / len(score))


def _sum_of_squared_errors(scale: Scale, truth: Array, score: Array, weight: None) -> float:
    gap = truth.astype(np.float64)
    gap -= as_probability(score, scale)
    # BLAS wakes its threads only for a longer row.
    whole = len(gap) - len(gap) % 8_192
    rows, rest = gap[:whole].reshape(-1, 8_192), gap[whole:]
    return float(np.vecdot(rows, rows).sum() + rest @ rest)


def brier(y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None) -> float:
    """The mean of (p − y)², summed over the classes when there are several.

    >>> brier([1, 0], [0.75, 0.25])
    0.0625
    """
    if weights is None and (score := checks.numbers(y_prob, "score")).ndim == 1:
        return float(scan(partial(_sum_of_squared_errors, scale), y_true, score, scale, None))
    return _mean_loss(squared_errors, y_true, y_prob, scale, weights)


def log_loss(
    y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None
) -> float:
    """The mean of −ln P(what happened). Nothing is clipped, so a wrong 0 or 1 makes it infinite.

    >>> round(log_loss([1, 1], [0.7, 0.9]), 5)
    0.23102
    """
    return _mean_loss(log_losses, y_true, y_prob, scale, weights)


def right_rows(predictions: Predictions) -> Array:
    """Whether each prediction is right. A positive-class score predicts 1 from 0.5 up."""
    if predictions.question != "positive":
        return predictions.outcome
    require_probability(predictions.scale)
    says_no = predictions.score < (0.5 if predictions.scale == "probability" else 0)
    return np.abs(says_no - predictions.outcome)


def accuracy(
    y_true: Any,
    y_prob: Any,
    *,
    scale: Scale = "probability",
    weights: Any = None,
    question: Question | None = None,
) -> float:
    """The share of predictions that are right.

    >>> accuracy([1, 0, 0, 1], [0.9, 0.2, 0.6, 0.7])
    0.75
    """
    rows = Predictions.check(y_true, y_prob, scale=scale, weights=weights, question=question)
    return rows.mean(right_rows(rows))
