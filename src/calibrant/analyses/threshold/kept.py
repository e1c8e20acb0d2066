"""What a cutoff keeps: of the predictions, or of each row's classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import (
    NOT_OFFERED,
    Array,
    as_probability,
    at_label,
    part,
    ratio,
    weighted,
)
from calibrant.stats.promise import candidates
from calibrant.stats.recall import Wanted

NONE_MISSED = np.zeros(0, np.intp)


@dataclass(frozen=True)
class Kept:
    """Rows that each have some weight, in falling order of score."""

    rows: Predictions
    missed: Array
    """The group of each object that a detector found no box for."""
    mean_weight: float
    """Of all the cases, if these are one slice's."""

    @cached_property
    def _running(self) -> tuple[Array, Array]:
        weight = self.rows.weight_or_ones
        return np.append(0, np.cumsum(weight)), np.append(0, np.cumsum(weight * self.rows.outcome))

    @property
    def cutoffs(self) -> Array:
        """A few hundred, for a curve."""
        return self.rows.score[candidates(self.rows)]

    def sums(self, cutoffs: Array) -> tuple[Array, Array]:
        """The weight that each keeps, and how much of that is right."""
        ends = np.searchsorted(-self.rows.score, -cutoffs, side="right")
        return self._running[0][ends], self._running[1][ends]

    @cached_property
    def totals(self) -> tuple[float, float]:
        """The weight that could be kept, and the weight that should be."""
        return self._running[0][-1], self._running[1][-1] + len(self.missed)

    def wanted(self) -> Wanted:
        rows = self.rows.take(np.flatnonzero(self.rows.outcome))
        cases = np.ones(len(rows)) if rows.count is None else rows.count
        found = Wanted(rows.score, weighted(rows.outcome, rows.weight), cases, rows.group)
        if not len(self.missed):
            return found
        ones = np.ones(len(self.missed))
        more = -np.inf * ones, ones, ones, self.missed
        return Wanted(*(np.append(own, extra) for own, extra in zip(found, more, strict=True)))  # type: ignore[arg-type]


class Sets(Kept):
    """A cutoff keeps each row's classes whose probability reaches it."""

    @cached_property
    def scores(self) -> Array:
        given, scale = self.rows.given, self.rows.scale
        return (given if scale == "raw" else as_probability(given, scale)).astype(np.float64)

    @property
    def cutoffs(self) -> Array:
        shares = np.linspace(1, 0, 51) ** 2
        return np.quantile(self.wanted().score, shares, method="lower")

    def sizes(self, cutoff: float) -> Array:
        return np.count_nonzero(self.scores >= cutoff, axis=1)

    def sums(self, cutoffs: Array) -> tuple[Array, Array]:
        wanted, places = self.wanted(), np.nonzero(self.scores >= cutoffs.min())

        def reaching(score: Array, weight: Array | None) -> Array:
            rising = np.argsort(cutoffs)
            passed = np.bincount(
                np.searchsorted(cutoffs[rising], score, "right"), weight, len(rising) + 1
            )
            return np.cumsum(passed[::-1])[-2::-1][np.argsort(rising)]

        kept = reaching(self.scores[places], part(self.rows.weight, places[0]))
        return kept, reaching(wanted.score, wanted.weight)

    @cached_property
    def totals(self) -> tuple[float, float]:
        offered = np.count_nonzero(self.rows.given != NOT_OFFERED, axis=1)
        return float(weighted(offered, self.rows.weight).sum()), self.rows.total

    def wanted(self) -> Wanted:
        rows, labels = self.rows, self.rows.truth
        cases = np.ones(len(rows)) if rows.count is None else rows.count
        if labels.ndim == 1:
            return Wanted(at_label(self.scores, labels), rows.weight_or_ones, cases, rows.group)
        row, kind = np.nonzero(labels)  # the parts of a soft label are one witness
        weight = rows.weight_or_ones[row] * labels[row, kind]
        group = row if rows.group is None else rows.group[row]
        return Wanted(self.scores[row, kind], weight, cases[row], group)


def figures(sums: tuple[Array, Array], totals: tuple[float, float]) -> pl.DataFrame:
    kept, right = sums
    return pl.DataFrame(
        {
            "kept": kept / totals[0],
            "precision": ratio(right, kept).clip(0, 1),
            "recall": ratio(right, np.array(totals[1])).clip(0, 1),
        }
    )
