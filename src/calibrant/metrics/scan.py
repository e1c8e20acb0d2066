"""One pass over the input, checking and widening each block while it is in the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from calibrant.data import checks
from calibrant.data.classes import column_names
from calibrant.data.predictions import Predictions, require_probability
from calibrant.numerics.arrays import BLOCK, Array, map_blocks
from calibrant.numerics.scales import Scale

Kernel = Callable[[Array, Array, Array | None], Any]
"""A block's contribution to a sum, from its labels, float64 scores and weights."""

_FLOAT_ONES = {size: int(np.ones(1, f"f{size}").view(f"u{size}")[0]) for size in (2, 4, 8)}


def _in_unit_range(values: Array) -> bool:
    # Read as unsigned integers, negatives and NaN exceed the bits of 1, so one maximum will do.
    if values.itemsize > 8:
        return False
    one = _FLOAT_ONES[values.itemsize] if values.dtype.kind == "f" else 1
    return bool(values.view(f"u{values.itemsize}").max() <= one)


def scan(kernel: Kernel, y_true: Any, y_score: Any, scale: Scale, weights: Any) -> Any:
    """The kernel's sum over all rows, divided by their weight."""
    require_probability(scale)
    score = checks.numbers(y_score, "score")
    if checked := scale != "probability" or score.ndim > 1:
        predictions = Predictions.check(y_true, score, scale=scale, columns=column_names(y_score))
        truth, score = predictions.outcome, predictions.score
    elif (truth := checks.numbers(y_true, "label")).ndim > 1:
        checks.outcomes(truth)  # refuses it
    weight, heaviest = (None, 1.0) if weights is None else checks.unscaled_weights(weights)
    checks.same_length(label=truth, score=score, weight=weight)

    def sums(rows: slice) -> tuple[Any, float] | None:
        values, labels = score[rows], truth[rows]
        if not (checked or (_in_unit_range(values) and _in_unit_range(labels))):
            return None
        share = None if weight is None else weight[rows] / heaviest
        found = kernel(labels, values.astype(np.float64, copy=False), share)
        return found, len(values) if share is None else share.sum()

    if None in (parts := map_blocks(sums, len(score), size=2 * BLOCK)):
        Predictions.check(truth, score, scale=scale)  # names the row, or else it was only a −0.0
        checked = True
        parts = map_blocks(sums, len(score), size=2 * BLOCK)
    totals, masses = zip(*filter(None, parts), strict=True)
    return sum(totals) / sum(masses)
