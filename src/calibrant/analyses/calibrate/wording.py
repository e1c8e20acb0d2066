"""What a calibrator gains and costs, in plain words."""

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator, Segments
from calibrant.calibrators.ends import BinaryEnds
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import count, listing, shorten
from calibrant.numerics.arrays import as_probability
from calibrant.stats.intervals import Interval
from calibrant.stats.slices import count_faulty


def effect(
    method: str,
    old: dict[str, float],
    new: dict[str, float],
    gain: float | None,
    interval: Interval | None,
    *,
    for_a_fault: bool,
) -> str:
    """`gain` is in log loss. `for_a_fault` says that the audit proves one on the fitting rows."""
    if method == "none":
        return "No method helps beyond noise, so the calibrator changes nothing."
    name = "The calibrator" if method == Segments.method else method.capitalize()
    if gain is None or interval is None:
        return f"{name} makes the raw score a probability, with held-out ECE {new['ece']:.2g}."
    low, high = interval
    capped = "" if np.isfinite(old["log_loss"]) else ", if a wrong 0 or 1 counts as odds of 1e-12"
    said = (
        f"{name} takes held-out ECE from {old['ece']:.2g} to {new['ece']:.2g}. "
        f"The gain in log loss is {gain:.2g} ({low:.2g} to {high:.2g}){capped}"
    )
    if high < 0:
        return f"{said}, so it makes these rows worse. Do not use it on rows like them."
    if low > 0:
        return f"{said}."
    if for_a_fault:
        return f"{said}. That alone proves no gain, but the audit proves a fault to mend."
    return f"{said}, so it is not shown to help."


def columns_read(calibrator: Calibrator, gain: float | None) -> str:
    """`gain` is what they add to one map for all rows, in held-out log loss."""
    if gain is not None:
        return (
            f" It reads {listing(calibrator.inputs_, 8)} too, and so "
            f"{'gains' if gain >= 0 else 'loses'} {abs(gain):.2g} against one map for all rows. "
            "That holds only if what it reads is known when a prediction is made."
        )
    if unused := calibrator.unused_:
        return f" Reading {listing(unused, 8)} would add nothing beyond noise."
    return ""


def in_parts(slices: pl.DataFrame, segments: pl.DataFrame) -> str:
    """Where a fault is left, if one is."""
    if segments.height:
        return f"It is where {segments['finding'][0]}"
    if faulty := count_faulty(slices):
        return f'It is in {count(faulty, "slice")}, and worst in "{shorten(slices["slice"][0])}".'
    return ""


def absent_classes(dataset: Dataset, after: Predictions) -> str:
    """`after` are the dataset's rows, calibrated."""
    rows, names = dataset.predictions, dataset.class_names
    if not (rows.classes and names and rows.truth.ndim == 1) or rows.scale == "raw":
        return ""
    old, new = (as_probability(side.given, side.scale).sum(0) for side in (rows, after))
    absent = (np.bincount(rows.truth, minlength=len(names)) == 0) & (new < old / 3)
    if not absent.any():
        return ""
    return (
        f" No row has the class {listing(np.array(names)[absent], 5)}, so the calibrator nearly "
        "rules it out. If it does occur, fit on rows that have it, or use the method temperature."
    )


def _ends(calibrator: Calibrator) -> list[tuple[int, float, bool]]:
    """Each exact score that was fitted apart, what it becomes, and whether it changes its place."""
    if not isinstance(ends := calibrator.ends_, BinaryEnds):
        return []
    pairs = ((0, ends.zero, ends.floor), (1, ends.one, ends.ceiling))
    return [(score, value, value != limit) for score, value, limit in pairs if value is not None]


def moved_ends(calibrator: Calibrator) -> str:
    return "".join(
        f" Scores of exactly {score} become {value:.3g}, which moves them past other scores."
        for score, value, moved in _ends(calibrator)
        if moved
    )


def notes(
    calibrator: Calibrator, costs: dict[str, float], *, of_cells: bool, reads_columns: bool
) -> list[str]:
    found = []
    if not calibrator.converged_:
        found.append(
            "The fit did not converge: the score separates these rows completely. Use more rows."
        )
    if calibrator.method == "isotonic" and not reads_columns and np.isfinite(costs["auroc_change"]):
        scores = "cells of scores" if of_cells else "distinct scores"
        found.append(
            f"Isotonic steps tie rows: {costs['distinct_before']:,} {scores} become "
            f"{costs['distinct_after']:,}, and AUROC changes by {costs['auroc_change']:+.4f}."
        )
    found += [
        f"Scores of exactly {score} are fitted apart, and become {value:.6g}."
        for score, value, moved in _ends(calibrator)
        if not moved
    ]
    if calibrator.ends_ and calibrator.classes_:
        found.append("Probabilities of exactly 0 are fitted apart, by how often they came true.")
    if calibrator.parameters.get("slope", 0) < 0:
        found.append("The fitted slope is negative, so the calibrator reverses the ranking.")
    if changed := int(costs.get("classes_changed", 0)):
        found.append(f"The predicted class changes in {count(changed, 'row')}.")
    return found
