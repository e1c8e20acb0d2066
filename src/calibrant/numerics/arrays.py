"""Small array kernels."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from calibrant.numerics.scales import Scale

Array = NDArray[Any]

BLOCK = 65_536  # a few float64 temporaries of this length stay in the cache
FOR_A_THREAD = 2 * BLOCK  # fewer values do not repay its start
CLIP = 1e-12
NOT_OFFERED = -1e30  # the logit of a choice that a row does not have; it stands for −∞
SHARING = "calibrant-share"  # begins the name of a thread that is one of several on one job


def blocks(rows: int, width: int = 1, size: int = BLOCK) -> Iterator[slice]:
    step = max(1, size // width)
    return (slice(start, start + step) for start in range(0, rows, step))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_blocks[T](
    work: Callable[[slice], T], rows: int, width: int = 1, size: int = BLOCK
) -> list[T]:
    """Each block's result, in order. NumPy frees the interpreter, so threads can share them."""
    parts = list(blocks(rows, width, size))
    threads = max(1, min(cores(), 4, rows * width // FOR_A_THREAD, len(parts)))
    if threads == 1 or threading.current_thread().name.startswith(SHARING):
        return list(map(work, parts))

    def share(i: int) -> list[T]:
        return list(map(work, parts[len(parts) * i // threads : len(parts) * (i + 1) // threads]))

    with ThreadPoolExecutor(threads - 1) as pool:
        others = pool.map(share, range(1, threads))
        return list(chain(share(0), *others))


def fill(shape: tuple[int, ...], work: Callable[[slice], Array], width: int = 1) -> Array:
    """A float64 array, computed block by block. `width` is how many inputs each value takes."""
    out = np.empty(shape)
    map_blocks(lambda rows: np.copyto(out[rows], work(rows)), len(out), width * out[:1].size)
    return out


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
    if labels.ndim == 1 and matrix.flags.c_contiguous:
        return matrix.ravel().take(np.arange(0, matrix.size, matrix.shape[1]) + labels)
    if labels.ndim == 1:
        return matrix[np.arange(len(labels)), labels]
    return (np.where(labels > 0, matrix, 0.0) * labels).sum(axis=1)


def dot(a: Array, b: Array) -> float:
    # BLAS would wake its threads for each long vector, which costs more than it saves.
    return float(np.einsum("i,i", a, b))


def weighted_sum(values: Array, weight: Array) -> float:
    """A weightless row counts for nothing, even if its value is infinite."""
    total = dot(values, weight)
    return dot(np.where(weight > 0, values, 0.0), weight) if np.isnan(total) else total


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
