"""Each row's Brier score and log loss."""

import numpy as np

from calibrant.numerics.arrays import BLOCK, Array, as_probability, at_label, fill, is_hard
from calibrant.numerics.scales import Scale


def squared_errors(truth: Array, score: Array, scale: Scale) -> Array:
    if score.ndim == 1:
        gap = as_probability(score, scale) - truth
        return np.square(gap, out=gap)

    def of_classes(rows: slice) -> Array:
        gap = as_probability(score[rows], scale).astype(np.float64, order="C")
        if truth.ndim == 1:
            gap.ravel()[np.arange(0, gap.size, gap.shape[1]) + truth[rows]] -= 1
        else:
            gap -= truth[rows]
        return np.einsum("ij,ij->i", gap, gap)

    return fill(score.shape[:1], of_classes, score.shape[1])


def log_losses(truth: Array, score: Array, scale: Scale) -> Array:
    """−ln of the probability given to what happened: infinite where that probability is 0."""
    kernel = _binary_log_losses if score.ndim == 1 else _class_log_losses

    def of(rows: slice) -> Array:
        with np.errstate(divide="ignore"):
            return kernel(truth[rows], score[rows], scale)

    return of(slice(None)) if score.size <= BLOCK else fill(score.shape[:1], of, score[0].size)


def _binary_log_losses(truth: Array, score: Array, scale: Scale) -> Array:
    score = score.astype(np.float64, copy=False)
    if scale != "probability":
        return np.maximum(score, 0) - truth * score + np.log1p(np.exp(-np.abs(score)))
    if is_hard(truth):
        return -np.log(np.abs((1.0 - truth) - score))
    yes = np.log(np.where(truth > 0, score, 1))
    no = np.log1p(-np.where(truth < 1, score, 0))
    return -truth * yes - (1 - truth) * no


def _class_log_losses(truth: Array, scores: Array, scale: Scale) -> Array:
    if scale == "probability" and truth.ndim == 1:
        return -np.log(at_label(scores, truth), dtype=np.float64)
    scores = scores.astype(np.float64, copy=False)
    if scale == "probability":
        return -at_label(np.log(scores), truth)
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.log(np.exp(shifted).sum(axis=1)) - at_label(shifted, truth)
