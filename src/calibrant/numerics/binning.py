"""Right-closed bins, `(lo, hi]`, with 0 in the first."""

import numpy as np

from calibrant import limits
from calibrant.errors import InputError, check_choice
from calibrant.numerics.arrays import Array
from calibrant.numerics.ranking import is_sorted, order
from calibrant.numerics.scales import Binning


def check_bins(bins: int, binning: Binning = "width") -> None:
    check_choice(binning, Binning, "binning")
    if isinstance(bins, bool) or not isinstance(bins, int | np.integer) or bins < 1:
        raise InputError(f"bins must be a whole number from 1 to {limits.BINS:,}, not {bins!r}.")
    limits.at_most(bins, limits.BINS, "bins")


def width_edges(bins: int) -> Array:
    return np.arange(bins + 1) / bins


def quantiles(score: Array, weight: Array | None, parts: int) -> Array:
    """The distinct scores that end each of `parts` equal shares of the weight, but the last."""
    if not is_sorted(score):
        rows = order(score)
        score, weight = score[rows], None if weight is None else weight[rows]
    if weight is None:
        ends = -(-np.arange(1, parts) * len(score) // parts) - 1
    else:
        running = np.cumsum(weight)
        ends = np.searchsorted(running, running[-1] * (np.arange(1, parts) / parts - 1e-12))
    cuts = np.unique(score[ends])
    return cuts[cuts < score[-1]]


def round_quantiles(score: Array, weight: Array | None, parts: int) -> Array:
    """Each is rounded up by under a tenth of the way to the next, for a finding to quote.

    No score may be negative.
    """
    exact = quantiles(score, weight, parts)
    room = np.diff(exact, append=score.max())
    scale = 10 ** np.ceil(1 - np.log10(room)).clip(max=15)
    return np.where(scale < 1e15, np.abs(np.ceil(exact * scale - 1e-9)) / scale, exact)


def bin_edges(probability: Array, weight: Array | None, bins: int, binning: Binning) -> Array:
    """Equal-mass bins never split ties, so there may be fewer than asked for."""
    check_bins(bins, binning)
    if binning == "width":
        return width_edges(bins)
    return np.concatenate([[0.0], quantiles(probability, weight, bins), [1.0]])


def bin_index(score: Array, inner_edges: Array) -> Array:
    if not is_sorted(score):
        return np.searchsorted(inner_edges, score)
    ends = np.searchsorted(score, inner_edges, side="right")
    return np.repeat(np.arange(len(ends) + 1), np.diff(ends, prepend=0, append=len(score)))


def width_index(probability: Array, edges: Array) -> Array:
    """`bin_index` for equal-width bins, without a search."""
    # Multiplying can round across an edge, so aim a hair low and a hair high. The few scores that
    # then differ are compared with the edge itself. Floats become 32-bit integers much faster.
    low, high = np.empty((2, *probability.shape), np.int32)
    np.multiply(probability, (len(edges) - 1) * (1 - 1e-12), out=low, casting="unsafe", dtype=float)
    np.multiply(
        probability, (len(edges) - 1) * (1 + 1e-12), out=high, casting="unsafe", dtype=float
    )
    index = low.astype(np.intp)
    if (is_near := low != high).any():
        index += is_near & (probability > edges[1:].take(index, mode="clip"))
    return index
