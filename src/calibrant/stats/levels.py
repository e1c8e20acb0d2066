"""Intervals claim their level at every width, and a Gaussian claims every other level too."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array, part
from calibrant.numerics.binning import bin_index, round_quantiles
from calibrant.numerics.ranking import order
from calibrant.stats.cells import summarise
from calibrant.stats.ranges import Place, scan
from calibrant.stats.verdict import OTHER_LEVELS_SHARE, WIDTHS_SHARE, default_tolerance

CENTRAL = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.99)
QUANTILES = (0.1, 0.5, 0.9)  # these show a bias, which central intervals can hide


class Level(NamedTuple):
    central: bool
    """Whether the claim is an interval about the mean, or a quantile."""
    claimed: float
    observed: Array
    """For each slice, as are the rest."""
    clarity: Array
    faulty: Array


class Beyond(NamedTuple):
    """The faults that the overall coverage does not show."""

    width: Place | None
    levels: list[Level]
    """A Gaussian's, with central intervals and then the clearest first."""

    @property
    def found(self) -> bool:
        return bool(self.width or self.levels)


def judge_levels(
    rows: Predictions,
    deviation: Array,
    tolerance: float | None,
    slices: Array | None = None,
    count: int = 1,
    fraction: float = 1.0,
) -> list[Level]:
    """`deviation` is the truth less the mean, in standard deviations."""
    claims = [(True, level) for level in CENTRAL] + [(False, level) for level in QUANTILES]
    share = OTHER_LEVELS_SHARE * fraction / count / len(claims)
    one_cell, distance, found = np.zeros(len(rows), np.intp), np.abs(deviation), []
    for central, level in claims:
        holds = distance <= ndtri((1 + level) / 2) if central else deviation <= ndtri(level)
        asked = replace(rows, score=np.full(len(rows), level), outcome=holds.astype(np.float64))
        cells = summarise(asked, one_cell, 1, slices, count)
        allowed = np.full(count, tolerance or default_tolerance(level))
        tested = scan(cells, np.empty(0), allowed, share)
        observed, clarity, faulty = (
            a[:, 0] for a in (cells.observed, tested.clarity, tested.faulty)
        )
        found.append(Level(central, level, observed, clarity, faulty))
    return found


def fault_by_width(
    rows: Predictions, width: Array, tolerance: float, fraction: float = 1.0
) -> Place | None:
    """The clearest range of widths whose intervals have a fault."""
    if np.ptp(width) <= 1e-6 * width.max():  # one width, but for rounding
        return None
    rising = order(width)
    twentieths, hundredths = (
        round_quantiles(width[rising], part(rows.weight, rising), parts) for parts in (20, 100)
    )
    edges = np.unique(np.concatenate([twentieths, hundredths[:3], hundredths[-3:]]))
    cells = summarise(rows, bin_index(width, edges), len(edges) + 1)
    ranges = scan(cells, edges, np.array([tolerance]), WIDTHS_SHARE * fraction)
    # All widths together are the overall verdict's business.
    partial = ranges.faulty & ((ranges.first > 0) | (ranges.end <= len(edges)))
    return ranges.clearest(partial) if partial.any() else None
