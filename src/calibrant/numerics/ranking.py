"""Sorting scores and gathering their ties, which ranking metrics and isotonic fits share."""

from typing import NamedTuple

import numpy as np

from calibrant.numerics.arrays import Array, is_hard, weighted

_ONE = np.uint64(1)


class Ties(NamedTuple):
    """Each distinct score in ascending order, with the weight and the positive weight it holds."""

    score: Array
    weight: Array
    positive: Array


def is_sorted(values: Array) -> bool:
    head = values[:64]
    return bool((head[1:] >= head[:-1]).all() and (values[1:] >= values[:-1]).all())


def order(score: Array) -> Array:
    """`argsort`, several times faster.

    NumPy sorts values far faster than indices, so each row's number rides in the low bits of its
    score. Scores that differ only in those bits are put right by a nearly free second sort.
    """
    if len(score) < 2_000:
        return np.argsort(score, kind="stable")
    low_bits = (1 << len(score).bit_length()) - 1
    bits = score.view(np.int64)
    keys = bits >> 63  # flipping a negative float's other bits makes integer order agree
    keys &= np.iinfo(np.int64).max
    keys ^= bits
    keys &= ~low_bits
    keys |= np.arange(len(score))
    keys.sort()
    keys &= low_bits
    nearly = score[keys]
    return keys if is_sorted(nearly) else keys[np.argsort(nearly, kind="stable")]


def _sort_with_labels(magnitude: Array, label: Array) -> tuple[Array, Array]:
    # Shifting out the sign frees the lowest bit for the label, and loses nothing.
    keys = magnitude.view(np.uint64) << _ONE
    keys |= label
    keys.sort()
    label = keys.astype(np.uint8) & 1
    keys >>= _ONE
    return keys.view(np.float64), label


def _sort_hard(score: Array, outcome: Array) -> tuple[Array, Array]:
    label = outcome > 0
    negative = score < 0
    if not negative.any():
        return _sort_with_labels(score, label)
    below, above = np.flatnonzero(negative), np.flatnonzero(~negative)
    low, low_label = _sort_with_labels(score[below], label[below])
    high, high_label = _sort_with_labels(score[above], label[above])
    return np.concatenate([-low[::-1], high]), np.concatenate([low_label[::-1], high_label])


def run_starts(values: Array) -> Array:
    """A mask of the rows at which a new value begins."""
    first = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return first


def ties(score: Array, outcome: Array, weight: Array | None = None) -> Ties:
    if weight is not None and not weight.all():
        kept = np.flatnonzero(weight)
        score, outcome, weight = score[kept], outcome[kept], weight[kept]
    if is_sorted(score):
        pass
    elif weight is None and is_hard(outcome):
        score, outcome = _sort_hard(score, outcome)
    else:
        rows = order(score)
        score, outcome = score[rows], outcome[rows]
        weight = None if weight is None else weight[rows]
    positive = weighted(outcome, weight).astype(np.float64, copy=False)
    first = run_starts(score)
    if first.all():
        each = np.broadcast_to(1.0, len(score)) if weight is None else weight
        return Ties(score, each, positive)
    starts = np.flatnonzero(first)
    if weight is None:
        total = np.diff(starts, append=len(score)).astype(np.float64)
    else:
        total = np.add.reduceat(weight, starts)
    return Ties(score[starts], total, np.add.reduceat(positive, starts))
