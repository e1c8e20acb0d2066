"""Intervals that are too narrow: overconfidence in regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtri

from calibrant.analyses.audit import Audit
from calibrant.analyses.result import AnalysisResult
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import count
from calibrant.numerics.arrays import Array
from calibrant.numerics.binning import width_edges
from calibrant.numerics.ranking import order
from calibrant.report import plots
from calibrant.report.page import Page, Plot, Table
from calibrant.report.tables import faulty_slices_lead, figures_frame, slices_table, slices_title
from calibrant.stats.intervals import UNDEFINED, Interval, mean_and_interval
from calibrant.stats.slices import count_faulty, slice_table
from calibrant.stats.verdict import FAULTS, Verdict, judge, verdict_cells

FOLDS = 5
MEANINGS = {
    "coverage": "share of intervals that hold the truth",
    "factor": "on each width, to reach the level",
    "held_out_coverage": "with a factor fitted on other rows",
    "mean_width": "of the intervals as given",
}


@dataclass(frozen=True, repr=False)
class CoverageResult(AnalysisResult):
    """Whether a regression's intervals hold the truth as often as they claim.

    Attributes:
        verdict: "overconfident" if they are too narrow and "underconfident" if too wide. Otherwise
            "calibrated" or "inconclusive".
        finding, next_step: The conclusion and what to do about it, in words.
        metrics: "coverage" at the claimed `level`; the "factor" on each width that reaches the
            level; the "held_out_coverage" with it on other rows; and the "mean_width".
        intervals: The 95% interval of each figure that has one.
        curve: Coverage as the widths are scaled, and for a Gaussian the level that each claims.
        slices: A row for each slice, with its verdict, coverage and factor. Worst first.
    """

    FIGURES = (*MEANINGS, "verdict", "faulty_slices", "rows", "dropped")

    rows: int
    dropped: int
    level: float
    verdict: Verdict
    finding: str
    next_step: str
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    curve: pl.DataFrame
    slices: pl.DataFrame
    faulty_slices: int | None
    notes: list[str]
    question: str = "interval"

    @property
    def factor(self) -> float:
        """Multiplying each width by this, about its centre, reaches the level."""
        return self.metrics["factor"]

    @property
    def main_figures(self) -> Mapping[str, float]:
        return self.metrics

    def page(self) -> Page:
        origin = self.dataset.origin
        draw = partial(
            plots.coverage, curve=self.curve, level=self.level, observed=self.metrics["coverage"]
        )
        figures = figures_frame(list(MEANINGS), {"value": self.metrics}, self.intervals, MEANINGS)
        return Page(
            f"{origin.name or 'Audit'}: {count(self.rows, 'interval')}",
            [self.finding, self.next_step, *faulty_slices_lead(self.slices)],
            [
                Plot("coverage", "Intervals that are too narrow fall below the dashed line.", draw),
                Table("Figures", figures),
                slices_table(slices_title(origin.columns.by), self.slices),
            ],
            self.notes,
            self.verdict,
        )


def _factor(needed: Array, weight: Array, level: float) -> float:
    """The split-conformal quantile of the sorted factors: infinite when the rows are too few."""
    running = np.cumsum(weight)
    if not len(running) or not running[-1]:
        return np.inf
    one_more = weight @ weight / running[-1]
    place = np.searchsorted(running, level * (running[-1] + one_more) * (1 - 1e-12))
    return float(needed[place]) if place < len(needed) else np.inf


def _slices(dataset: Dataset, claims: Predictions, rows: Array, options: Audit) -> pl.DataFrame:
    """`claims` are the dataset's `rows`, which are in order of the factor that they needed."""
    if not (sliced := dataset.slices):
        return pl.DataFrame()
    codes, names = sliced[0][rows], sliced[1]
    needed, level = dataset.column("needed")[rows], float(claims.score[0])
    weight = np.ones(len(claims)) if claims.weight is None else claims.weight
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    factors = [_factor(needed[own], weight[own], level) for own in members]
    table = slice_table(claims, codes, names, width_edges(1), options.tolerance)
    factor = pl.col("slice").replace_strict(list(names), factors, return_dtype=pl.Float64)
    return table.select("slice", "rows", "verdict", coverage="observed", factor=factor)


def audit(dataset: Dataset, options: Audit) -> CoverageResult:
    level, tolerance, seed = dataset.level, options.tolerance, options.seed
    assert level is not None
    mean_width = dataset.predictions.mean(dataset.column("width"))
    rows = order(dataset.column("needed"))
    claims, needed = dataset.predictions.take(rows), dataset.column("needed")[rows]
    slices = _slices(dataset, claims, rows, options)
    weight = np.ones(len(claims)) if claims.weight is None else claims.weight
    coverage, (low, high) = mean_and_interval(claims, claims.outcome)
    found = judge(verdict_cells(claims), "correct", tolerance)
    verdict = found.verdict.item()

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
        if dataset.gaussian
        else 2 ** (np.arange(-12, 13) / 4)
    )
    reached = np.append(0, np.cumsum(weight))[np.searchsorted(needed, scalings, side="right")]
    curve = pl.DataFrame({"factor": scalings, "coverage": reached / weight.sum()})

    finding = (
        f"{verdict.capitalize()}. The {100 * level:g}% intervals hold the truth "
        f"{coverage:.1%} of the time ({low:.1%} to {high:.1%})."
    )
    notes = list(dataset.notes)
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
        if count_faulty(slices):
            step += " That holds over all rows. For it to hold in a slice, use that slice's factor."
    elif count_faulty(slices):
        step = "Scale the widths in each slice that has a fault by that slice's factor."
    elif verdict == "calibrated":
        step = "Use them as they are."
    else:
        step = "More independent cases would settle it."
    return CoverageResult(
        rows=len(claims),
        dropped=dataset.dropped,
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
        curve=curve.with_columns(level=levels) if dataset.gaussian else curve,
        slices=slices,
        faulty_slices=count_faulty(slices),
        notes=notes,
        dataset=dataset,
        options=options,
    )
