"""The test of one segment's gap, which must hold far into the tail."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, stdtr

from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array, dot, part, weighted
from calibrant.stats import grids as on


@dataclass(frozen=True)
class Gaps:
    """Each row's weighted gap from some probabilities, and its noise if those are right."""

    rows: Predictions
    chance: Array
    gap: Array
    noise: Array
    variance: Array
    heaviest: Array
    """The most that a case of each row could weigh."""
    dependence: float

    @classmethod
    def of(cls, rows: Predictions, chance: Array, weight: Array) -> Self:
        gap, noise = weight * (chance - rows.outcome), weight * np.sqrt(chance * (1 - chance))
        heaviest = rows.per_case(weight)
        if sampling := rows.sampling:
            noise *= np.sqrt(sampling.change)
            heaviest = heaviest * sampling.change.clip(1)
        variance = rows.per_case(np.square(noise))
        return cls(rows, chance, gap, noise, variance, heaviest, on.dependence(gap, rows.group))

    @cached_property
    def jump(self) -> float:
        """What a typical case weighs."""
        return dot(self.variance, self.heaviest) / (self.variance.sum() + 1e-300) or 1.0

    def _missed(self, inside: Array, weight: Array, sign: float) -> float:
        """The step of the heavy cases that could make up a gap by their absence, if any could."""
        rows = self.rows
        if rows.equal_cases or (not rows.sampling and np.ptp(rows.outcome[inside])):
            return 0.0
        says = np.average(self.chance[inside], weights=weight)
        each = rows.per_case(rows.weight_or_ones)
        negative, positive = (
            each[own].max(initial=0) for own in (rows.outcome < 1, rows.outcome > 0)
        )
        if sampling := rows.sampling:
            negative, positive = sampling.heaviest_negative, sampling.heaviest_positive
        return float(max(negative * says * (sign <= 0), positive * (1 - says) * (sign >= 0)))

    def log_p(self, inside: Array, side: Array | None, sign: float, *, apart: bool) -> float:
        """Of so large a gap in these rows, with this sign. `apart` sets it against the others'."""
        gaps = weighted(self.gap[inside], part(side, inside))
        gap, alone, jump = gaps.sum(), self.variance[inside].sum(), self.heaviest[inside].max()
        rest = 1.0
        if apart:
            rest -= alone / self.variance.sum()
            gap -= (1 - rest) * weighted(self.gap, side).sum()
        if (size := sign * gap) <= 0 or rest <= 0:
            return 0.0
        variance, by_spread = alone, -math.inf
        if self.rows.group is not None or not self.rows.equal_cases:
            weight = (
                self.heaviest[inside]
                if self.rows.count is None
                else self.rows.weight_or_ones[inside]
            )
            units = _Units.of(self.rows, inside, gaps, self.noise[inside], weight)
            variance += self.dependence * max(units.together - alone, 0)
            jump += self.dependence * max(units.largest - jump, 0)
            variance = max(
                variance, size * self._missed(inside, weight, 0 if side is not None else sign)
            )
            error = math.sqrt(max(units.spread, variance) * rest) or 1e-300
            by_spread = math.log(2 * stdtr(max(units.number - 1, 0.1), -size / error) + 1e-300)
        variance = variance * rest + 1e-12 * jump**2
        excess = size * jump / variance
        exponent = variance / jump**2 * ((1 + excess) * math.log1p(excess) - excess)  # Bennett's
        return max(math.log(2) + float(log_ndtr(-math.sqrt(2 * max(exponent, 0)))), by_spread)


class _Units(NamedTuple):
    """A segment's independent units: its groups, or else its cases."""

    number: float
    largest: float
    together: float
    """The variance of its gap if each unit's rows err as one."""
    spread: float
    """That variance, as the units' own gaps show it."""

    @classmethod
    def of(cls, rows: Predictions, inside: Array, gaps: Array, noise: Array, weight: Array) -> Self:
        repeats = np.ones(len(inside)) if rows.count is None else rows.count[inside]
        if rows.group is not None:
            gaps, noise, weight = (
                np.bincount(rows.group[inside], v) for v in (gaps, noise, weight)
            )
            repeats = np.ones(len(weight))
        around_mean = gaps - weight * (gaps.sum() / weight.sum())
        number = weight.sum() ** 2 / dot(weight, weight / repeats)
        spread = dot(around_mean, around_mean / repeats) * number / max(number - 1, 1e-3)
        return cls(number, (weight / repeats).max(), dot(noise, noise / repeats), spread)
