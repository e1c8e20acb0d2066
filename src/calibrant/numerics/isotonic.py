"""The isotonic fit: the rising step function of the score that is closest to the outcomes."""

from typing import NamedTuple

import numpy as np

from calibrant.numerics.arrays import Array
from calibrant.numerics.ranking import Ties


class Steps(NamedTuple):
    """Each step's first and last score, its observed rate and its weight."""

    low: Array
    high: Array
    rate: Array
    weight: Array


def isotonic(ties: Ties) -> Steps:
    from scipy.optimize import isotonic_regression  # slow to import

    # The fit never steps up where the rate does not, so such runs can be pooled beforehand.
    rate = ties.positive / ties.weight
    starts = np.concatenate([[0], np.flatnonzero(rate[1:] > rate[:-1]) + 1])
    weight = np.add.reduceat(ties.weight, starts)
    fit = isotonic_regression(np.add.reduceat(ties.positive, starts) / weight, weights=weight)
    first = starts[fit.blocks[:-1]]
    last = np.append(first[1:], len(rate)) - 1
    return Steps(ties.score[first], ties.score[last], fit.x[fit.blocks[:-1]], fit.weights)
