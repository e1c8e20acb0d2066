"""Fitting a calibrator, and reporting what it gains and costs on held-out rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from calibrant.analyses import detectors
from calibrant.analyses.audit.wording import count_hint, what_is_wrong, why_uninformative
from calibrant.analyses.calibrate import Calibrate, wording
from calibrant.analyses.calibrate import segments as parts
from calibrant.analyses.calibrate.fitting import fit_and_score, refuse_one_outcome, usable
from calibrant.analyses.calibrate.overlap import refuse_overlap
from calibrant.analyses.result import AnalysisResult, hidden
from calibrant.calibrators import Calibrator
from calibrant.data.attributes import Attributes
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions, Tallied
from calibrant.errors import InputError, check_between
from calibrant.files import plain
from calibrant.metrics.ranking import area_under_roc, ties_of
from calibrant.numerics.arrays import Array
from calibrant.numerics.binning import check_bins
from calibrant.numerics.losses import squared_errors
from calibrant.report.page import Page
from calibrant.stats import selection
from calibrant.stats.decisions import decisions, explain_nulls
from calibrant.stats.diagnosis import diagnose
from calibrant.stats.figures import METRICS, explain_gaps, measure, rank
from calibrant.stats.informative import is_informative
from calibrant.stats.intervals import Interval, around, auroc_interval
from calibrant.stats.verdict import FAULTS
from calibrant.tallies import error
from calibrant.tracking.record import Record

LOSSES: dict[str, Callable[[Predictions], Array]] = {
    "log_loss": selection.losses,
    "brier": lambda rows: squared_errors(rows.truth, rows.given, rows.scale),
}


class BeforeAndAfter(AnalysisResult):
    """A metric's name means its value after calibration, and only the gains have intervals."""

    after: dict[str, float]

    @property
    def main_figures(self) -> Mapping[str, float]:
        return self.after

    def interval(self, figure: str) -> Interval | None:
        table, _, name = figure.rpartition(".")
        return super().interval(name) if table == "gain" else None


@dataclass(frozen=True, repr=False, kw_only=True)
class CalibrateResult(BeforeAndAfter):
    """A fitted calibrator, and what it gains and costs on rows that did not fit it.

    Attributes:
        calibrator: Fitted on all of the fitting rows. It has `predict` and `save`.
        method: Its name, such as "platt". "none" means that no method helps beyond noise.
            "segments" is a calibrator that also reads columns of `by` or `search`.
        inputs: The columns that it reads, which `predict` and `apply` then need.
        slices, segments: Each slice before and after, and the segments that are still wrong.
        finding: The conclusion, in words.
        fault: Whether an audit of the calibrated, held-out rows still proves a fault.
        before, after: Each metric on the held-out rows, by name.
        held_out_by: "cross-validation" or "test rows".
        gain: How far the log loss and the Brier score fall. `intervals` has their 95% intervals.
        costs: The change in AUROC, and in how many distinct scores there are.
        candidates: A row for each method that was tried, with its held-out log loss.
        decisions: A row for each cutoff and for the top share, with what it keeps.

    Gates read a metric's name as its value after calibration, and also before.NAME and gain.NAME.
    """

    FIGURES = (
        *(start + name for start in ("", "before.") for name in (*METRICS, *detectors.MEANINGS)),
        *("gain.log_loss", "gain.brier", "method", "fault", "informative", "rows", "dropped"),
    )
    SOMETIMES = tuple(detectors.MEANINGS)

    rows: int
    dropped: int
    method: str
    finding: str
    fault: bool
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
    inputs: list[str]
    parameters: dict[str, Any]
    converged: bool
    calibrator: Calibrator = hidden()
    sides: dict[str, Predictions] = hidden()
    slices: pl.DataFrame = hidden()
    segments: pl.DataFrame = hidden()
    attributes: Attributes = hidden()
    options: Calibrate = hidden()

    def to_dict(self) -> dict[str, Any]:
        more = {"slices": self.slices, "segments": self.segments}
        more["terms"] = parts.terms_table(self.calibrator)
        return super().to_dict() | plain({n: t for n, t in more.items() if t.width})

    def page(self) -> Page:
        from calibrant.analyses.calibrate.page import page

        return page(self)

    def record(self, page: Page | None = None) -> Record:
        record = super().record(page)
        record.add_calibrator("calibrator", self.calibrator, after="")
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


def gain_in(
    loss: Callable[[Predictions], Array],
    before: Predictions,
    after: Predictions,
    refitted: Predictions,
) -> tuple[float, Interval]:
    """How far the loss falls. `refitted` has the saved calibrator's scores, as test rows do."""
    held_out = loss(after)
    fall = loss(before) - held_out
    gain = before.mean(fall)
    low, high = around(gain, before, fall - gain)
    # The folds' calibrators differ from the saved one, by about what it gains on its own rows.
    noise = max(0.0, before.mean(held_out - loss(refitted)))
    return gain, (low - noise / 2, high + noise)


def _alike_in_choices(*datasets: Dataset) -> Sequence[Dataset]:
    if any(rows.tallied for rows in datasets) or not any(rows.has_choices for rows in datasets):
        return datasets
    width = max(rows.column("scores").shape[1] for rows in datasets)
    return [rows.as_choices(width) for rows in datasets]


def calibrate(dataset: Dataset, held_out: Dataset | None, options: Calibrate) -> CalibrateResult:
    method, bins, top, seed = options.method, options.bins, options.top, options.seed
    cases, tally = dataset.predictions.cases, error.describe(dataset, bins)
    dataset, of_tally = usable(dataset, "The calibrator was fitted on")
    if held_out is not None and held_out.question == dataset.question == "multiclass":
        dataset, held_out = _alike_in_choices(dataset, held_out)
    fitting, test, cutoffs = dataset.predictions, None, options.cutoff
    notes = [*dataset.cautions, *dataset.notes, *of_tally]
    if held_out is not None:
        if (held_out.scale, held_out.question) != (dataset.scale, dataset.question):
            raise InputError("The test rows must have the fitting rows' scale and question.")
        tally = tally or error.describe(held_out, bins)
        held_out, of_tally = usable(held_out, "It was scored on")
        held_out = held_out.in_class_order(dataset.score_columns)
        test = held_out.predictions
        notes += [f"{held_out.origin.name or 'test'}: {n}" for n in (*held_out.notes, *of_tally)]
    if tally and not dataset.tallied:  # no figure here is from its cells
        tally = {"sample": len(fitting if test is None else test)}
    check_bins(bins)
    for cutoff in cutoffs:
        check_between(cutoff, 0, 1, "A cutoff on a probability")
    selection.methods_for(fitting, method)
    refuse_one_outcome(dataset)
    if test is not None:
        refuse_overlap(fitting, test, "Give separate rows, or no test set, to cross-validate.")
    ranked, rows = rank(fitting)
    fitted = fit_and_score(dataset, held_out, options, (ranked, rows))
    calibrator, overall, before, after, folds, source, attributes, candidates = fitted[:8]
    method, scored = calibrator.method, dataset if held_out is None else held_out
    notes += fitted.notes
    if scored.tallied and (by_class := scored.tallied.views.get("classes")):
        by_class = by_class._replace(rows=selection.applied(calibrator, by_class.rows))
        after = replace(after, tallied=Tallied({"classes": by_class}))

    old = measure(before, bins, ranked=ranked if before is fitting else None).metrics
    ranking = rank(after)
    new, left = measure(after, bins, ranked=ranking[0]).metrics, diagnose(after, ranking=ranking)
    del ranking
    refitted = selection.applied(calibrator, before, attributes)
    auroc_change = _auroc_change(before, after, folds)
    if np.isfinite(auroc_change):
        new["auroc"] = float(np.clip(old["auroc"] + auroc_change, 0, 1))
    costs = {
        "auroc_change": auroc_change,
        "distinct_before": len(np.unique(before.score)),
        "distinct_after": len(np.unique(refitted.score)),
    }
    if before.classes and after.classes:
        costs["classes_changed"] = before.cases_in(
            before.classes.predicted != after.classes.predicted
        )

    gain, intervals = {}, {}
    if before.scale != "raw":
        for name, loss in LOSSES.items():
            gain[name], intervals[name] = gain_in(loss, before, after, refitted)

    informative = is_informative(ranked, seed)
    fall = gain.get("log_loss"), intervals.get("log_loss")
    finding = wording.effect(method, old, new, *fall, for_a_fault=fitted.faulty and test is None)
    finding += wording.columns_read(calibrator, fitted.gain_of_columns) + wording.moved_ends(
        overall
    )
    if "bias" in overall.parameters:
        finding += wording.absent_classes(dataset, selection.applied(overall, fitting))
    sides = {"before": before, "after": after}
    slices, segments = parts.left_wrong(scored, source, attributes, sides, bins)
    wrong = (
        what_is_wrong(left, scored)
        if left.verdict in FAULTS
        else wording.in_parts(slices, segments)
    )
    if wrong:
        opening = "Yet there is a fault." if method == "none" else "The result has a fault."
        finding += f" {opening} {wrong}"
    elif method == "none":
        finding += count_hint(dataset)
    if not informative:
        finding += " " + why_uninformative(auroc_interval(ranked, area_under_roc(ties_of(ranked))))
    effects = decisions(sides, cutoffs, top, folds=folds)
    notes += wording.notes(
        overall, costs, of_cells=bool(scored.tallied), reads_columns=bool(calibrator.inputs_)
    )
    for side, metrics in zip(sides, (old, new), strict=True):
        notes += [f"{side}: {note}" for note in explain_gaps(sides[side], metrics)]
    notes += [f"{line['method']}: {line['note']}" for line in candidates.to_dicts() if line["note"]]
    return CalibrateResult(
        rows=cases,
        dropped=dataset.dropped,
        method=method,
        calibrator=calibrator,
        finding=finding,
        fault=bool(wrong),
        informative=informative,
        held_out_by="cross-validation" if test is None else "test rows",
        before=old | detectors.figures(scored, before, bins, None, source),
        after=new | detectors.figures(scored, after, bins, calibrator, source),
        gain=gain,
        intervals=intervals,
        costs=costs,
        candidates=candidates,
        decisions=effects,
        notes=notes + explain_nulls(effects),
        slices=slices,
        segments=segments,
        inputs=calibrator.inputs_,
        attributes=attributes,
        parameters=overall.parameters,
        converged=calibrator.converged_,
        sides=sides,
        dataset=dataset,
        tally=tally,
        options=options,
    )
