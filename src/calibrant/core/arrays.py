"""Small array kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant.core.columns import Scale

Array = NDArray[Any]

BLOCK = 32_768  # a few float64 temporaries of this length fit in a core's cache
CLIP = 1e-12


def blocks(rows: int, width: int = 1) -> Iterator[slice]:
    step = max(1, BLOCK // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def sigmoid(logit: Array) -> Array:
    out = np.negative(logit, dtype=np.float64)
    with np.errstate(over="ignore"):
        np.exp(out, out=out)
    out += 1
    return np.reciprocal(out, out=out)


def logit(probability: Array, clip: float = CLIP) -> Array:
    out = np.clip(probability, clip, 1 - clip)
    out /= 1 - out
    return np.log(out, out=out)


def softmax(logits: Array) -> Array:
    out = np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float64)
    np.exp(out, out=out)
    out /= out.sum(axis=1, keepdims=True)
    return out


def as_probability(score: Array, scale: Scale) -> Array:
    if scale == "probability":
        return score
    return sigmoid(score) if score.ndim == 1 else softmax(score)


def as_logit(score: Array, scale: Scale) -> Array:
    if scale != "probability":
        return score
    return logit(score) if score.ndim == 1 else np.log(np.maximum(score, CLIP, dtype=np.float64))


def at_label(matrix: Array, labels: Array) -> Array:
    """Each row's entry for its class, or its mean entry under a row of soft labels."""
    if labels.ndim == 1:
        return matrix[np.arange(len(labels)), labels]
    return (np.where(labels > 0, matrix, 0.0) * labels).sum(axis=1)


def dot(a: Array, b: Array) -> float:
    # BLAS would wake its threads for each long vector, which costs more than it saves.
    return float(np.einsum("i,i", a, b))


def weighted(values: Array, weight: Array | None) -> Array:
    return values if weight is None else values * weight


def ratio(top: Array, bottom: Array, otherwise: float = np.nan) -> Array:
    out = np.full(np.broadcast(top, bottom).shape, otherwise, dtype=np.float64)
    with np.errstate(over="ignore"):
        return np.divide(top, bottom, out=out, where=bottom > 0)


def is_hard(outcome: Array) -> bool:
    return bool(((outcome == 0) | (outcome == 1)).all())


def part(values: Array | None, rows: Array | slice) -> Array | None:
    return None if values is None else values[rows]
