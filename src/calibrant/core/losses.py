"""Each row's Brier score and log loss."""

import numpy as np

from calibrant.core.arrays import Array, as_probability, at_label, blocks, is_hard
from calibrant.core.columns import Scale


def squared_error(truth: Array, score: Array, scale: Scale) -> Array:
    if score.ndim == 1:
        gap = as_probability(score, scale) - truth
        return np.square(gap, out=gap)
    out = np.empty(len(score))
    for rows in blocks(*score.shape):
        gap = as_probability(score[rows], scale).astype(np.float64)
        if truth.ndim == 1:
            gap[np.arange(len(gap)), truth[rows]] -= 1
        else:
            gap -= truth[rows]
        out[rows] = np.einsum("ij,ij->i", gap, gap)
    return out


def surprise(truth: Array, score: Array, scale: Scale) -> Array:
    """−ln of the probability given to what happened: infinite where that probability is 0."""
    out = np.empty(len(score))
    kernel = _binary_surprise if score.ndim == 1 else _class_surprise
    with np.errstate(divide="ignore"):
        for rows in blocks(*score.shape):
            out[rows] = kernel(truth[rows], score[rows].astype(np.float64, copy=False), scale)
    return out


def _binary_surprise(truth: Array, score: Array, scale: Scale) -> Array:
    if scale != "probability":
        return np.maximum(score, 0) - truth * score + np.log1p(np.exp(-np.abs(score)))
    if is_hard(truth):
        return -np.log(np.abs((1.0 - truth) - score))
    yes = np.log(np.where(truth > 0, score, 1))
    no = np.log1p(-np.where(truth < 1, score, 0))
    return -truth * yes - (1 - truth) * no


def _class_surprise(truth: Array, scores: Array, scale: Scale) -> Array:
    if scale == "probability":
        return (
            -np.log(at_label(scores, truth))
            if truth.ndim == 1
            else -at_label(np.log(scores), truth)
        )
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.log(np.exp(shifted).sum(axis=1)) - at_label(shifted, truth)
