"""One pass over the input, checking and widening each block while it is in the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from calibrant.core import checks
from calibrant.core.arrays import Array, blocks, part
from calibrant.core.columns import Scale
from calibrant.core.predictions import Predictions, require_probability

Kernel = Callable[[Array, Array, Array | None], Any]
"""A block's contribution to a sum, from its labels, float64 scores and weights."""


def _in_unit_range(values: Array) -> bool:
    # Read as unsigned integers, negatives and NaN exceed the bits of 1, so one maximum will do.
    if values.itemsize > 8:
        return False
    unsigned = f"u{values.itemsize}"
    return bool(values.view(unsigned).max() <= np.ones(1, values.dtype).view(unsigned)[0])


def scan(kernel: Kernel, y_true: Any, y_score: Any, scale: Scale, weights: Any) -> Any:
    """The kernel's sum over all rows, divided by their weight."""
    require_probability(scale)
    truth, score = checks.numbers(y_true, "label"), checks.numbers(y_score, "score")
    weight = checks.weights(weights)
    checks.same_length(label=truth, score=score, weight=weight)
    checked = scale != "probability" or score.ndim > 1 or truth.ndim > 1
    if checked:
        predictions = Predictions.check(truth, score, scale=scale)
        truth, score = predictions.outcome, predictions.score
    total = 0.0
    for rows in blocks(len(score)):
        if not (checked or (_in_unit_range(score[rows]) and _in_unit_range(truth[rows]))):
            Predictions.check(truth, score, scale=scale)  # names the row, or passes a −0.0
            checked = True
        total += kernel(truth[rows], score[rows].astype(np.float64, copy=False), part(weight, rows))
    return total / len(score)
