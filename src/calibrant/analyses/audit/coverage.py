"""Intervals that are too narrow: overconfidence in regression."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtri

from calibrant.analyses.audit import Audit, coverage_wording
from calibrant.analyses.audit.wording import more_cases, shared_alarms
from calibrant.analyses.result import AnalysisResult
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import count
from calibrant.numerics.arrays import Array
from calibrant.numerics.binning import width_edges
from calibrant.numerics.ranking import order
from calibrant.report import plots
from calibrant.report.page import Page, Plot, Table
from calibrant.report.tables import figures_frame, slices_lead, slices_table, slices_title
from calibrant.stats.intervals import UNDEFINED, Interval, mean_and_interval
from calibrant.stats.levels import Beyond, fault_by_width, judge_levels
from calibrant.stats.slices import any_fault, count_faulty, slice_table
from calibrant.stats.verdict import FAULTS, SLICES, Verdict, judge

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
        verdict: "overconfident" if they are too narrow and "underconfident" if too wide. If they
            reach the level on average but not at some width or, for a Gaussian, at another level,
            "miscalibrated". Otherwise "calibrated" or "inconclusive".
        fault: Whether any fault is proven, overall or in a slice. None if no slice can be judged.
        finding, next_step: The conclusion and what to do about it, in words.
        metrics: "coverage" at the claimed `level`; the "factor" on each width that reaches the
            level; the "held_out_coverage" with it on other rows; and the "mean_width".
        intervals: The 95% interval of each figure that has one.
        curve: Coverage as the widths are scaled, and for a Gaussian the level that each claims.
        slices: A row for each slice, with its verdict, coverage and factor. Worst first.
    """

    FIGURES = (*MEANINGS, "verdict", "fault", "faulty_slices", "rows", "dropped")

    rows: int
    dropped: int
    level: float
    verdict: Verdict
    fault: bool | None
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
            [self.finding, *self.dataset.cautions, self.next_step, *slices_lead(self.slices)],
            [
                Plot("coverage", "Intervals that are too narrow fall below the dashed line.", draw),
                Table("Figures", figures),
                slices_table(slices_title(origin.columns), self.slices),
            ],
            self.footnotes(self.notes),
            self.verdict,
        )


def _factor(needed: Array, claims: Predictions, level: float) -> float:
    """The split-conformal quantile of the sorted factors: infinite when the rows are too few."""
    if not len(claims) or not claims.total or np.isnan(level):
        return np.inf
    one_more = claims.total / claims.effective_rows
    wanted = level * (claims.total + one_more) * (1 - 1e-12)
    if claims.weight is None:
        place = int(np.ceil(wanted)) - 1
    else:
        place = int(np.searchsorted(np.cumsum(claims.weight), wanted))
    return float(needed[max(place, 0)]) if place < len(needed) else np.inf


def _held_out(
    needed: Array, claims: Predictions, level: float, seed: int
) -> tuple[float, Interval]:
    """The coverage of each fold, with a factor that was fitted on the others."""
    rows, fold, source = claims.dealt(FOLDS, seed)
    needed, holds = needed[source], np.empty(len(rows))
    for k in range(FOLDS):
        others = np.flatnonzero(fold != k)
        fitted = _factor(needed[others], rows.take(others), level)
        holds[fold == k] = needed[fold == k] <= fitted if np.isfinite(fitted) else np.nan
    return mean_and_interval(rows, holds)


def _slices(dataset: Dataset, claims: Predictions, rows: Array, options: Audit) -> pl.DataFrame:
    """`claims` are the dataset's `rows`, which are in order of the factor that they needed."""
    if not (sliced := dataset.divided("slice")):
        return pl.DataFrame()
    codes, names = sliced[0][rows], sliced[1]
    needed, level = dataset.column("needed")[rows], float(claims.score[0])
    ends = np.cumsum(np.bincount(codes, minlength=len(names)))[:-1]
    members = np.split(np.argsort(codes, kind="stable"), ends)
    factors = [_factor(needed[own], claims.take(own), level) for own in members]
    each = options.tolerance, codes, len(names), SLICES * options.share(dataset)
    found = judge(claims, *each)
    if dataset.gaussian:
        levels = judge_levels(claims, dataset.column("deviation")[rows], *each)
        elsewhere = np.any([other.faulty for other in levels], 0) & ~found.faulty
        found = found._replace(verdict=np.where(elsewhere, "miscalibrated", found.verdict))
    table = slice_table(claims, codes, names, width_edges(1), found)
    factor = pl.col("slice").replace_strict(list(names), factors, return_dtype=pl.Float64)
    return table.select("slice", "rows", "verdict", "too_few", coverage="observed", factor=factor)


def _beyond(dataset: Dataset, factor: float, tolerance: float, options: Audit) -> Beyond:
    """With each width multiplied by `factor`."""
    asked, share = options.tolerance, options.share(dataset)
    claims, width = dataset.predictions, dataset.column("width")
    if factor != 1:
        claims = replace(claims, outcome=(dataset.column("needed") <= factor).astype(np.float64))
    wrong = []
    if dataset.gaussian:
        levels = judge_levels(claims, dataset.column("deviation") / factor, asked, fraction=share)
        wrong = [level for level in levels if level.faulty[0]]
        wrong.sort(key=lambda level: (not level.central, -level.clarity[0]))
    return Beyond(fault_by_width(claims, width, tolerance, share), wrong)


def audit(dataset: Dataset, options: Audit) -> CoverageResult:
    level, tolerance = dataset.level, options.tolerance
    assert level is not None
    mean_width = dataset.predictions.mean(dataset.column("width"))
    rows = order(dataset.column("needed"))
    claims, needed = dataset.predictions.take(rows), dataset.column("needed")[rows]
    slices = _slices(dataset, claims, rows, options)
    coverage, (low, high) = mean_and_interval(claims, claims.outcome)
    factor = _factor(needed, claims, level)
    after, (after_low, after_high) = _held_out(needed, claims, level, options.seed)
    least, most = (_factor(needed, claims, level + end - after) for end in (after_low, after_high))

    found = judge(claims, tolerance, fraction=options.share(dataset))
    verdict = found.verdict.item()
    tolerances, usable = (float(found.tolerance[0]), options), 0 < factor < np.inf
    given = scaled = _beyond(dataset, 1, *tolerances)
    if usable and (given.found or found.faulty[0]):
        scaled = _beyond(dataset, factor, *tolerances)
    if given.found and not found.faulty[0]:
        by_factor = "overconfident" if factor > 1 else "underconfident"
        verdict = "miscalibrated" if scaled.found else by_factor

    weight = claims.weight_or_ones
    levels = np.append(np.arange(1, 20) / 20, 0.99)
    scalings = (
        ndtri((1 + levels) / 2) / ndtri((1 + level) / 2)
        if dataset.gaussian
        else 2 ** (np.arange(-12, 13) / 4)
    )
    reached = np.append(0, np.cumsum(weight))[np.searchsorted(needed, scalings, side="right")]
    curve = pl.DataFrame({"factor": scalings, "coverage": reached / weight.sum()})

    held = (
        f"The {100 * level:g}% intervals hold the truth "
        f"{coverage:.1%} of the time ({low:.1%} to {high:.1%})."
    )
    notes, faulty_slices = [*dataset.cautions, *dataset.notes], count_faulty(slices)
    notes += shared_alarms(options.share(dataset))
    if not np.isfinite(factor + after):
        notes.append(
            "factor or held_out_coverage is undefined: the rows are too few, "
            "or too many intervals have no width."
        )
        step = "No factor reaches the level on these rows."
    elif not usable:
        step = "So many truths are exactly at the centre that no width gives the level."
    elif verdict in FAULTS:
        step = coverage_wording.remedy(verdict, scaled, factor, after, bool(faulty_slices))
    elif faulty_slices:
        step = (
            f"To reach {100 * level:g}% in every slice, scale each one's widths by its own factor."
        )
    elif verdict == "calibrated":
        step = "Use them as they are. That holds over all cases, and --by checks each kind of case."
    else:
        step = more_cases(dataset)
    return CoverageResult(
        rows=claims.cases,
        dropped=dataset.dropped,
        level=level,
        verdict=verdict,
        fault=any_fault(verdict, slices),
        finding=coverage_wording.finding(verdict, found, held, given),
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
        faulty_slices=faulty_slices,
        notes=notes,
        dataset=dataset,
        options=options,
    )
