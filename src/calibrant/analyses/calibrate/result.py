"""Fitting a calibrator, and reporting what it gains and costs on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from calibrant.analyses.audit.wording import why_uninformative
from calibrant.analyses.calibrate import Calibrate
from calibrant.analyses.calibrate.overlap import refuse_overlap
from calibrant.analyses.result import AnalysisResult, hidden
from calibrant.calibrators import Calibrator
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError, check_between, count
from calibrant.metrics.ranking import area_under_roc, ties_of
from calibrant.numerics.arrays import Array
from calibrant.numerics.binning import check_bins
from calibrant.numerics.losses import squared_errors
from calibrant.report.page import Page
from calibrant.stats import selection
from calibrant.stats.decisions import decisions, explain_nulls
from calibrant.stats.figures import METRICS, explain_gaps, measure, rank
from calibrant.stats.informative import is_informative
from calibrant.stats.intervals import Interval, around, auroc_interval
from calibrant.tracking.record import Record


@dataclass(frozen=True, repr=False, kw_only=True)
class CalibrateResult(AnalysisResult):
    """A fitted calibrator, and what it gains and costs on rows that did not fit it.

    Attributes:
        calibrator: Fitted on all of the fitting rows. It has `predict` and `save`.
        method: Its name, such as "platt". "none" means that no method helps beyond noise.
        finding: The conclusion, in words.
        before, after: Each metric on the held-out rows, by name.
        held_out_by: "cross-validation" or "test rows".
        gain: How far the log loss and the Brier score fall. `intervals` has their 95% intervals.
        costs: The change in AUROC, and in how many distinct scores there are.
        candidates: A row for each method that was tried, with its held-out log loss.
        decisions: A row for each cutoff and for the top share, with what it keeps.

    Gates read a metric's name as its value after calibration, and also before.NAME and gain.NAME.
    """

    FIGURES = (
        *METRICS,
        *(f"before.{name}" for name in METRICS),
        *("gain.log_loss", "gain.brier", "method", "informative", "rows", "dropped"),
    )

    rows: int
    dropped: int
    method: str
    finding: str
    informative: bool
    held_out_by: str
    before: dict[str, float]
    after: dict[str, float]
    gain: dict[str, float]
    intervals: dict[str, Interval]
    costs: dict[str, float]
    candidates: pl.DataFrame
    decisions: pl.DataFrame
    notes: list[str]
    parameters: dict[str, Any]
    converged: bool
    calibrator: Calibrator = hidden()
    sides: dict[str, Predictions] = hidden()
    options: Calibrate = hidden()

    @property
    def main_figures(self) -> Mapping[str, float]:
        return self.after

    def interval(self, figure: str) -> Interval | None:
        table, _, name = figure.rpartition(".")
        return super().interval(name) if table == "gain" else None

    def page(self) -> Page:
        from calibrant.analyses.calibrate.page import page

        return page(self)

    def record(self, page: Page | None = None) -> Record:
        record = super().record(page)
        record.add_calibrator("calibrator", self.calibrator)
        record.register = self.options.register
        return record


def _auroc_change(before: Predictions, after: Predictions, folds: Array) -> float:
    """Within folds: pooling several calibrators' outputs would reorder rows that none reorders."""
    changes = []
    for fold in np.flatnonzero(np.bincount(folds)):
        rows = np.flatnonzero(folds == fold)
        old, new = (area_under_roc(ties_of(side.take(rows))) for side in (before, after))
        if not np.isnan(new - old):
            changes.append(new - old)
    return float(np.mean(changes)) if changes else np.nan


def _refuse_one_outcome(dataset: Dataset) -> None:
    rows = dataset.predictions
    counted = rows.outcome if rows.weight is None else rows.outcome[rows.weight > 0]
    if not rows.classes and ((counted == 0).all() or (counted == 1).all()):
        raise InputError(
            f"Every row of {dataset.origin.name or 'the data'} has the same outcome, so any "
            "calibrator would be a constant. Fit on rows that include both outcomes."
        )


def calibrate(dataset: Dataset, held_out: Dataset | None, options: Calibrate) -> CalibrateResult:
    method, bins, top, seed = options.method, options.bins, options.top, options.seed
    fitting, test, cutoffs, notes = dataset.predictions, None, options.cutoff, list(dataset.notes)
    if held_out is not None:
        if (held_out.scale, held_out.question) != (dataset.scale, dataset.question):
            raise InputError("The test rows must have the fitting rows' scale and question.")
        test = held_out.with_classes_of(dataset).predictions
        notes += [f"{held_out.origin.name or 'test'}: {note}" for note in held_out.notes]
    check_bins(bins)
    for cutoff in cutoffs:
        check_between(cutoff, 0, 1, "A cutoff on a probability")
    selection.methods_for(fitting, method)
    _refuse_one_outcome(dataset)
    if test is not None:
        refuse_overlap(fitting, test)
    calibrator = None if method == "auto" else selection.fit(method, fitting)
    candidates = pl.DataFrame()
    if calibrator is None or test is None:
        method, after, folds, candidates = selection.choose(fitting, method, seed)
    calibrator = calibrator or selection.fit(method, fitting)
    calibrator.columns_, calibrator.format_ = list(dataset.score_columns), dataset.origin.format
    before = fitting
    if test is not None:
        before, after = test, selection.applied(calibrator, test)
        folds = np.zeros(len(test), np.uint8)

    ranked = rank(fitting)[0]
    old = measure(before, bins, ranked=ranked if test is None else None).metrics
    new = measure(after, bins).metrics
    auroc_change = _auroc_change(before, after, folds)
    if np.isfinite(auroc_change):
        new["auroc"] = float(np.clip(old["auroc"] + auroc_change, 0, 1))
    costs = {
        "auroc_change": auroc_change,
        "distinct_before": len(np.unique(before.score)),
        "distinct_after": len(np.unique(selection.applied(calibrator, before).score)),
    }
    if before.classes and after.classes:
        costs["classes_changed"] = int((before.classes.predicted != after.classes.predicted).sum())

    gain, intervals = {}, {}
    if before.scale != "raw":
        briers = [squared_errors(s.truth, s.given, s.scale) for s in (before, after)]
        falls = {
            "log_loss": selection.losses(before) - selection.losses(after),
            "brier": briers[0] - briers[1],
        }
        for name, fall in falls.items():
            gain[name] = before.mean(fall)
            intervals[name] = around(gain[name], before, fall - gain[name])

    informative, finding = is_informative(ranked, seed), _finding(method, old, new, gain, intervals)
    if not informative:
        finding += " " + why_uninformative(auroc_interval(ranked, area_under_roc(ties_of(ranked))))
    sides = {"before": before, "after": after}
    effects = decisions(sides, cutoffs, top, folds=folds)
    notes += _notes(calibrator, costs, sides, {"before": old, "after": new})
    notes += [f"{line['method']}: {line['note']}" for line in candidates.to_dicts() if line["note"]]
    return CalibrateResult(
        rows=len(fitting),
        dropped=dataset.dropped,
        method=method,
        calibrator=calibrator,
        finding=finding,
        informative=informative,
        held_out_by="cross-validation" if test is None else "test rows",
        before=old,
        after=new,
        gain=gain,
        intervals=intervals,
        costs=costs,
        candidates=candidates,
        decisions=effects,
        notes=notes + explain_nulls(effects),
        parameters=calibrator.parameters,
        converged=calibrator.converged_,
        sides=sides,
        dataset=dataset,
        options=options,
    )


def _finding(
    method: str,
    old: dict[str, float],
    new: dict[str, float],
    gain: dict[str, float],
    intervals: dict[str, Interval],
) -> str:
    if method == "none":
        return "No method helps beyond noise, so the calibrator changes nothing."
    if not gain:
        return (
            f"{method.capitalize()} makes the raw score a probability, "
            f"with held-out ECE {new['ece']:.2g}."
        )
    low, high = intervals["log_loss"]
    return (
        f"{method.capitalize()} takes held-out ECE from {old['ece']:.2g} to {new['ece']:.2g}. "
        f"The gain in log loss is {gain['log_loss']:.2g} ({low:.2g} to {high:.2g})"
        f"{'' if low > 0 else ', so it is not shown to help'}."
    )


def _notes(
    calibrator: Calibrator,
    costs: dict[str, float],
    sides: dict[str, Predictions],
    metrics: dict[str, dict[str, float]],
) -> list[str]:
    notes = []
    if not calibrator.converged_:
        notes.append(
            "The fit did not converge: the score separates these rows completely. Use more rows."
        )
    if calibrator.method == "isotonic" and np.isfinite(costs["auroc_change"]):
        notes.append(
            f"Isotonic steps tie rows: {costs['distinct_before']:,} distinct scores become "
            f"{costs['distinct_after']:,}, and AUROC changes by {costs['auroc_change']:+.4f}."
        )
    if calibrator.parameters.get("slope", 0) < 0:
        notes.append("The fitted slope is negative, so the calibrator reverses the ranking.")
    if changed := int(costs.get("classes_changed", 0)):
        notes.append(f"The predicted class changes in {count(changed, 'row')}.")
    return notes + [
        f"{side}: {n}" for side in sides for n in explain_gaps(sides[side], metrics[side])
    ]
