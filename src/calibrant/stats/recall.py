"""The highest cutoff that keeps a promised recall. docs/methods.md explains the guarantee."""

import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from calibrant.numerics.arrays import Array
from calibrant.stats.promise import log_wealth

SPENT = 0.8  # of the chance of error; an exact test would use it all, and leave nothing to spare


class Wanted(NamedTuple):
    """The cases that a cutoff should keep."""

    score: Array
    """Minus infinity for one that no cutoff keeps, as an object that a detector missed."""
    weight: Array
    """Of a row's cases together. It is above 0."""
    cases: Array
    group: Array | None


class Certified(NamedTuple):
    cutoff: float | None
    units: float
    """How many groups, or cases, are wanted."""
    largest: float
    """The most weight that one of them is assumed to want."""


def highest_cutoff(wanted: Wanted, target: float, alpha: float, heaviest: float = 0.0) -> Certified:
    """`heaviest` is the weight of the heaviest case, if a tally's rows hide it.

    Recall only rises as the cutoff falls, so one test's chance of error serves for all cutoffs.
    """
    score, weight, cases, group = wanted
    if not len(score):
        return Certified(None, 0, 0)
    whole, repeats = weight / cases, cases
    if group is not None:
        group = np.unique(group, return_inverse=True)[1]
        whole, repeats = np.bincount(group, weight).astype(np.float64), np.ones(group.max() + 1)
    units, largest = float(repeats.sum()), max(float(whole.max()), heaviest)
    are_alike = group is None and whole.min() >= largest * (1 - 1e-9)

    def holds(cutoff: float) -> bool:
        is_kept = score >= cutoff
        level = alpha if is_kept.all() else SPENT * alpha
        if are_alike:  # the binomial's upper tail
            hits = float(cases[is_kept].sum())
            return bool(betainc(hits, units - hits + 1, target) <= level)
        kept = whole * is_kept if group is None else np.bincount(group, weight * is_kept)
        returns = ((kept - target * whole) / (target * largest)).clip(-1)
        return bool(returns @ repeats > 0) and log_wealth(returns, repeats) >= -math.log(level)

    falling = np.unique(score[np.isfinite(score)])[::-1]
    first = bisect_left(range(len(falling)), True, key=lambda place: holds(float(falling[place])))
    return Certified(float(falling[first]) if first < len(falling) else None, units, largest)
