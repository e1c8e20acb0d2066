"""Fitting a calibrator, and reporting what it gains and costs on held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from calibrant.analysis import selection
from calibrant.analysis.audit import defined
from calibrant.analysis.decisions import decisions, explain_nulls
from calibrant.analysis.figures import explain_gaps, measure, rank
from calibrant.analysis.informative import is_informative
from calibrant.analysis.intervals import Interval, around, auroc_interval
from calibrant.analysis.wording import why_uninformative
from calibrant.calibrators import Calibrator
from calibrant.core import checks
from calibrant.core.arrays import Array, at_label
from calibrant.core.binning import check_bins
from calibrant.core.errors import InputError, count
from calibrant.core.files import plain
from calibrant.core.losses import squared_error
from calibrant.core.predictions import Predictions
from calibrant.metrics.ranking import area_under_roc, ties_of


@dataclass(frozen=True, repr=False)
class Repair:
    method: str
    calibrator: Calibrator
    """Fitted on all of the fitting rows."""
    finding: str
    informative: bool
    held_out_by: str
    before: dict[str, float]
    after: dict[str, float]
    gain: dict[str, float]
    """How far the log loss and Brier score fall. `intervals` holds their paired intervals."""
    intervals: dict[str, Interval]
    costs: dict[str, float]
    candidates: pl.DataFrame
    decisions: pl.DataFrame
    notes: list[str]
    sides: dict[str, Predictions] = field(compare=False)

    @property
    def parameters(self) -> dict[str, Any]:
        return self.calibrator.parameters

    def to_dict(self) -> dict[str, Any]:
        shown = {k: v for k, v in vars(self).items() if k not in ("calibrator", "sides")}
        fitted = {"parameters": self.parameters, "converged": self.calibrator.converged_}
        return plain(shown | fitted | {"intervals": defined(self.intervals)})


def _marks(predictions: Predictions) -> Array:
    """A number that identifies each row by its score and label, even after a trip through text."""
    given = predictions.given
    mark = predictions.score.astype(np.float32).astype(np.float64) + 1j * predictions.outcome
    return (
        mark
        if given.ndim == 1
        else mark + 2j * at_label(given, predictions.truth).astype(np.float32)
    )


def _refuse_overlap(fitting: Predictions, test: Predictions) -> None:
    if fitting.given.shape[1:] != test.given.shape[1:]:
        raise InputError("The fitting rows and the test rows have different numbers of classes.")
    ours, theirs = np.sort(_marks(fitting)), np.sort(_marks(test))
    same = np.array_equal(ours, theirs)
    # Coarse scores coincide by chance, about as often as one set's rows coincide with each other.
    # Rows that occur once on each side, far more often than that, were copied.
    shared = 0
    (small, small_counts), (large, large_counts) = sorted(
        (np.unique(marks, return_counts=True) for marks in (ours, theirs)), key=lambda u: u[1].sum()
    )
    once = small[small_counts == 1]
    by_chance = 1 - (large_counts == 1).sum() / large_counts.sum()
    if len(once) >= 20:
        shared = int(np.isin(once, large[large_counts == 1]).sum())
    if same or shared > 10 + len(once) * (0.1 + 2 * by_chance):
        rows = "The test rows are" if same else f"At least {shared:,} test rows are among"
        raise InputError(
            f"{rows} the fitting rows, which would flatter the calibrator. "
            "Give separate rows, or no test set, to cross-validate."
        )


def _auroc_change(before: Predictions, after: Predictions, folds: Array) -> float:
    """Within folds: pooling several calibrators' outputs would reorder rows that none reorders."""
    changes = []
    for fold in np.flatnonzero(np.bincount(folds)):
        rows = np.flatnonzero(folds == fold)
        old, new = (area_under_roc(ties_of(side.take(rows))) for side in (before, after))
        changes += [] if np.isnan(new - old) else [new - old]
    return float(np.mean(changes)) if changes else np.nan


def calibrate(
    fitting: Predictions,
    test: Predictions | None = None,
    *,
    method: str = "auto",
    bins: int = 10,
    cutoffs: Sequence[float] = (0.5, 0.8),
    top: float = 0.05,
    seed: int = 0,
) -> Repair:
    check_bins(bins)
    checks.between(top, 0, 1, "top")
    for cutoff in cutoffs:
        checks.between(cutoff, 0, 1, "A cutoff on a probability")
    selection.methods_for(fitting, method)
    if test is not None:
        _refuse_overlap(fitting, test)
    calibrator = None if method == "auto" else selection.fit(method, fitting)
    candidates = pl.DataFrame()
    if calibrator is None or test is None:
        method, after, folds, candidates = selection.choose(fitting, method, seed)
    calibrator = calibrator or selection.fit(method, fitting)
    before = fitting
    if test is not None:
        before, after, folds = (
            test,
            selection.applied(calibrator, test),
            np.zeros(len(test), np.uint8),
        )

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
        briers = [squared_error(s.truth, s.given, s.scale) for s in (before, after)]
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
    effects = decisions(sides := {"before": before, "after": after}, cutoffs, top, folds=folds)
    untried = [
        f"{line['method']}: {line['note']}" for line in candidates.to_dicts() if line["note"]
    ]
    return Repair(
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
        notes=_notes(calibrator, costs, sides, {"before": old, "after": new})
        + untried
        + explain_nulls(effects),
        sides=sides,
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
