"""Cells of like score. Coarser cells are unions of finer ones, so any two sets can be merged."""

from typing import NamedTuple

import numpy as np

from calibrant.numerics.arrays import Array, blocks, sigmoid
from calibrant.numerics.binning import width_edges, width_index
from calibrant.numerics.ranking import run_starts
from calibrant.numerics.scales import Scale

STEPS = (600, 200, 40, 20, 10)
"""Cells are also cut at so many equal steps of probability. Each number divides the one before."""
_EVEN = 16.0  # cells are of even width in log-odds up to about here, and wider beyond


class Grid(NamedTuple):
    """A score's cell is its `_rank` less the last `shift` bits, cut again at some edges."""

    scale: Scale
    cuts: tuple[float, ...] = ()
    """More edges, as probabilities or as raw scores. Like a bin, a cell has its upper edge."""
    steps: int = STEPS[0]
    shift: int = 0

    def keys(self, score: Array) -> Array:
        """A whole number for each score's cell, which never falls as the score rises."""
        found, edges = np.empty(len(score), np.int64), width_edges(self.steps)
        cuts = np.array(self.cuts)
        if self.scale != "raw":
            cuts = np.setdiff1d(cuts, edges)
        for rows in blocks(len(score), 2):
            own, key = score[rows], found[rows]
            np.right_shift(_rank(own, self.scale), self.shift, out=key)
            if self.scale != "raw":
                own = sigmoid(own) if self.scale == "logit" else own
                key += width_index(own, edges)
                key += own > 0
            if len(cuts):
                key += np.searchsorted(cuts, own)
        return found

    def with_at_most(self, cells: int, scores: Array) -> Grid:
        """No finer than it is, and so that these scores fill about that many cells at most."""
        steps = next(n for n in STEPS if n <= self.steps and (3 * n <= cells or n == STEPS[-1]))
        ranks, most = np.sort(_rank(scores, self.scale)).view(np.uint64), max(cells - steps, 8)
        apart, shift = ranks[1:] ^ ranks[:-1], self.shift
        if len(apart) >= most:
            shift = max(shift, int(np.partition(apart, -most)[-most]).bit_length())
        return self._replace(steps=steps, shift=shift)


def _rank(score: Array, scale: Scale) -> Array:
    """A float's bits rise nearly as its logarithm does, and are the same on every machine."""
    even = _EVEN
    if scale == "probability":
        with np.errstate(divide="ignore"):
            odds = np.abs(score / (1 - score))
        score, even = (odds.view(np.int64) - _bits(1.0)).astype(np.float64), _EVEN * 2**52
    elif scale == "raw":
        even = 0.0
    size = np.abs(score)
    size += even
    rank = size.view(np.int64)
    rank -= _bits(even)
    rank ^= -(score < 0).view(np.int8)
    return rank


def _bits(number: float) -> int:
    return int(np.array(number).view(np.int64))


def number(keys: Array) -> tuple[Array, Array]:
    """For each key, its place among the distinct ones, and those in order."""
    low, high = int(keys.min()), int(keys.max())
    if low == high:  # as when a block is part of one image
        return np.zeros(len(keys), np.intp), keys[:1]
    if high - low < 8 * len(keys) + 1_000 and keys.dtype != np.uint64:
        offset, seen = keys - low if low else keys, np.zeros(high - low + 1, dtype=bool)
        seen[offset] = True
        distinct, places = np.flatnonzero(seen), np.empty(len(seen), np.intp)
        places[distinct] = np.arange(len(distinct))
        return places.take(offset), distinct + low
    rows = np.argsort(keys)
    first = run_starts(keys[rows])
    places = np.empty(len(keys), np.intp)
    places[rows] = np.cumsum(first) - 1
    return places, keys[rows[first]]


def spans(cell: Array, cells: int, low: Array, high: Array) -> tuple[Array, Array]:
    """Each cell's least `low` and greatest `high`."""
    least, greatest = np.full(cells, np.inf), np.full(cells, -np.inf)
    np.minimum.at(least, cell, low)
    np.maximum.at(greatest, cell, high)
    return least, greatest
