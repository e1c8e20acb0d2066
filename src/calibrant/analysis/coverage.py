"""Intervals that are too narrow: overconfidence in regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from calibrant.analysis.audit import defined
from calibrant.analysis.intervals import UNDEFINED, Interval, mean_and_interval
from calibrant.analysis.verdict import judge, verdict_cells
from calibrant.core.arrays import Array
from calibrant.core.files import plain
from calibrant.core.gates import FAULTS
from calibrant.core.ranges import Ranges
from calibrant.core.ranking import order

FOLDS = 5


@dataclass(frozen=True, repr=False)
class Coverage:
    rows: int
    dropped: int
    level: float
    verdict: str
    finding: str
    next_step: str
    metrics: dict[str, float]
    """`factor` scales widths to reach the level; `held_out_coverage` tests it on other rows."""
    intervals: dict[str, Interval]
    curve: pl.DataFrame
    """Coverage as the widths are scaled, and for a Gaussian the level that each width claims."""
    notes: list[str]

    @property
    def factor(self) -> float:
        return self.metrics["factor"]

    def gated(self) -> dict[str, Any]:
        return self.metrics | {"verdict": self.verdict, "rows": self.rows, "dropped": self.dropped}

    def to_dict(self) -> dict[str, Any]:
        return plain({"question": "interval", **vars(self), "intervals": defined(self.intervals)})


def _factor(needed: Array, weight: Array, level: float) -> float:
    """The split-conformal quantile of the sorted factors: infinite when the rows are too few."""
    running = np.cumsum(weight)
    if not len(running) or not running[-1]:
        return np.inf
    one_more = weight @ weight / running[-1]
    place = np.searchsorted(running, level * (running[-1] + one_more) * (1 - 1e-12))
    return float(needed[place]) if place < len(needed) else np.inf


def audit_ranges(ranges: Ranges, *, tolerance: float | None = None, seed: int = 0) -> Coverage:
    level, mean_width = ranges.level, ranges.claims.mean(ranges.width)
    rows = order(ranges.needed)
    claims, needed = ranges.claims.take(rows), ranges.needed[rows]
    weight = np.ones(len(claims)) if claims.weight is None else claims.weight
    coverage, (low, high) = mean_and_interval(claims, claims.outcome)
    found = judge(verdict_cells(claims), "correct", tolerance)
    verdict = str(found.verdict[0])

    fold, held_out = claims.folds(FOLDS, seed), np.empty(len(claims))
    for k in range(FOLDS):
        fitted = _factor(needed[fold != k], weight[fold != k], level)
        held_out[fold == k] = needed[fold == k] <= fitted if np.isfinite(fitted) else np.nan
    factor = _factor(needed, weight, level)
    after, (after_low, after_high) = mean_and_interval(claims, held_out)
    least, most = (_factor(needed, weight, level + end - after) for end in (after_low, after_high))

    levels = np.append(np.arange(1, 20) / 20, 0.99)
    scalings = (
        ndtri((1 + levels) / 2) / ndtri((1 + level) / 2)
        if ranges.gaussian
        else 2 ** (np.arange(-12, 13) / 4)
    )
    reached = np.append(0, np.cumsum(weight))[np.searchsorted(needed, scalings, side="right")]
    curve = pl.DataFrame({"factor": scalings, "coverage": reached / weight.sum()})

    finding = (
        f"{verdict.capitalize()}. The {100 * level:g}% intervals hold the truth "
        f"{coverage:.1%} of the time ({low:.1%} to {high:.1%})."
    )
    notes = list(ranges.notes)
    if not np.isfinite(factor + after):
        notes.append(
            "factor or held_out_coverage is undefined: the rows are too few, "
            "or too many intervals have no width."
        )
        step = "No factor reaches the level on these rows."
    elif verdict in FAULTS:
        step = (
            f"Multiply each width by {factor:.3g}, about its centre. "
            f"On held-out rows that covers {after:.1%}."
        )
    else:
        step = (
            "Use them as they are."
            if verdict == "calibrated"
            else "More independent cases would settle it."
        )
    return Coverage(
        rows=len(claims),
        dropped=ranges.dropped,
        level=level,
        verdict=verdict,
        finding=finding,
        next_step=step,
        metrics={
            "coverage": coverage,
            "factor": factor,
            "held_out_coverage": after,
            "mean_width": mean_width,
        },
        intervals={
            "coverage": (low, high),
            "factor": (least, most) if np.isfinite(least) else UNDEFINED,
            "held_out_coverage": (after_low, after_high),
        },
        curve=curve.with_columns(level=levels) if ranges.gaussian else curve,
        notes=notes,
    )
