"""Which models are better than which, beyond the noise of their seeds and of the test rows.

docs/methods.md gives the method and the reasons.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from calibrant.numerics.arrays import Array
from calibrant.stats.cells import ALPHA, FEWEST_UNITS, critical_value
from calibrant.stats.noise import BLOCKS, Noise


class Seeds(NamedTuple):
    """One model's figure, for each of its seeds."""

    values: Sequence[float]
    noises: Sequence[Noise]
    same_cases: bool
    """Whether it is known that all were scored on the same cases, dealt to the same blocks."""


class Standings(NamedTuple):
    """Each matrix has, at [i, j], how far model i is behind model j."""

    behind: Array
    low: Array
    """The low end of its interval. All the intervals hold together 95% of the time."""

    @property
    def loses(self) -> Array:
        """Whether model i is beaten by model j."""
        return self.low > 1e-12


@cache
def _critical(models: int, freedom: int) -> float:
    """How many standard errors the widest gap among equal models exceeds 5% of the time."""
    if models == 2:
        return float(critical_value(freedom + 1, ALPHA / 2))
    from scipy.stats import studentized_range

    return float(studentized_range.ppf(1 - ALPHA, models, freedom) / np.sqrt(2))


def _margin_of_seeds(models: Sequence[Seeds]) -> Array:
    seeds = np.array([len(model.values) for model in models])
    if not (shown := seeds > 1).any():
        return np.full((len(models), len(models)), np.inf)
    variance = np.array(
        [np.var(model.values, ddof=min(len(model.values) - 1, 1)) for model in models]
    )
    # A few seeds often agree by luck, so no model is taken to be steadier than the typical one.
    typical = np.median(variance[shown] * (seeds[shown] - 1) / chdtri(seeds[shown] - 1, 0.5))
    of_mean = np.where(shown, np.maximum(variance, typical), max(variance.max(), typical)) / seeds
    # Of unequal numbers of seeds, the fewer limit what is known of the difference's spread.
    known = np.where(shown, seeds, seeds[shown][variance[shown].argmax()]) - 1
    freedom = np.minimum.outer(known, known) * np.where(np.outer(shown, shown), 2, 1)
    distinct, places = np.unique(freedom, return_inverse=True)
    critical = np.array([_critical(len(models), int(number)) for number in distinct])[places]
    return critical * np.sqrt(np.add.outer(of_mean, of_mean))


def _margin_of_rows(models: Sequence[Seeds]) -> Array:
    units = min(noise.units for model in models for noise in model.noises)
    if units < FEWEST_UNITS:
        return np.full((len(models), len(models)), np.inf)
    each = [np.array([noise.parts for noise in model.noises]) for model in models]
    mean = np.array([parts.mean(0) for parts in each])
    shared = mean @ mean.T
    own = shared.diagonal().copy()
    for place, (model, parts) in enumerate(zip(models, each, strict=True)):
        if not model.same_cases:  # they may be, in another order, and then no noise averages out
            own[place] = np.square(parts).sum(1).mean()
    variance = (np.add.outer(own, own) - 2 * shared).clip(0)
    # The blocks' parts have heavy tails, so only half of them are counted.
    return _critical(len(models), int(min(units, BLOCKS // 2)) - 1) * np.sqrt(variance)


def standings(models: Sequence[Seeds], *, higher_is_better: bool, with_seeds: bool) -> Standings:
    """Unless `with_seeds`, the models are taken as they are, and not as draws from a training."""
    means = np.array([np.mean(model.values) for model in models]) * (-1 if higher_is_better else 1)
    with np.errstate(invalid="ignore"):
        behind = np.subtract.outer(means, means)
    low = np.where(np.isposinf(behind), np.inf, -np.inf)  # an infinite loss is beaten
    finite = np.flatnonzero(np.isfinite(means))
    if len(usable := [models[place] for place in finite.tolist()]) > 1:
        margin = np.hypot(_margin_of_rows(usable), _margin_of_seeds(usable) if with_seeds else 0)
        inflation = np.array([np.mean([noise.inflation for noise in m.noises]) for m in usable])
        among = np.ix_(finite, finite)
        low[among] = behind[among] - margin - inflation[:, None]
    return Standings(behind, low)
