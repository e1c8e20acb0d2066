"""From arrays with roles to a dataset. Files, frames and Python's arrays all come through here.

`options` are those of `Predictions.check`: the scale, weights, groups and where the rows are.
"""

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from calibrant.data import checks, labels
from calibrant.data.checks import ARRAYS, Locator
from calibrant.data.classes import class_names, column_names, column_order
from calibrant.data.dataset import Dataset
from calibrant.data.labels import Labels
from calibrant.data.predictions import Predictions
from calibrant.data.slips import TWO_COLUMNS, likely_slips
from calibrant.data.written import Ragged, Written
from calibrant.errors import InputError, check_between
from calibrant.numerics.arrays import Array, ratio


def from_labels(
    label: Any,
    score: Any,
    *,
    positive: object = None,
    predicted: Any = None,
    where: Locator = ARRAYS,
    **options: Any,
) -> Dataset:
    """Scores for the positive class, for the `predicted` class, or for each class."""
    notes: list[str] = []
    classes, own = options.get("columns"), column_names(score)
    if classes and len(own) > 1:  # a frame's own names say where each of the classes is
        options["columns"] = [classes[place] for place in np.argsort(column_order(classes, own))]
    if predicted is not None:
        predicted = Labels.of(predicted, "predicted")
        label = labels.is_right(Labels.of(label), predicted, where)
        options["question"] = "correct"
    elif positive is not None:
        if checks.to_numpy(score, "score").ndim > 1:
            raise InputError("positive goes with one score a row: the positive class's.")
        label, notes = labels.is_positive(Labels.of(label), positive, where)
    rows = Predictions.check(label, score, where=where, **options)
    dataset = Dataset.of(
        rows,
        score_columns=tuple(map(str, options.get("columns") or own)),
        notes=tuple(notes),
        whole_weights=_are_whole(options.get("weights")),
        **cautions_on(rows, predicted),
    )
    if predicted is None:
        return dataset
    named = class_names(predicted.spellings)
    return dataset.predicting(predicted.codes, [named[s] for s in predicted.spellings])


def with_scores(
    make: Callable[..., Dataset], given: Any, written: Written, where: Locator = ARRAYS
) -> Dataset:
    """`make` is given the scores that these stand for, and their `scale`."""
    if isinstance(given, Ragged) and written.scale == "probability":
        written = replace(written, choices=True)
    score, scale, notes = written.read(given, where)
    rows = make(score, scale=scale)
    return replace(rows, written=None if written.is_plain else written, notes=(*notes, *rows.notes))


def cautions_on(rows: Predictions, predicted: Labels | None = None) -> dict[str, Any]:
    slips = likely_slips(rows, predicted)
    cautions = (*slips, TWO_COLUMNS) if rows.given.shape[1:] == (2,) else tuple(slips)
    return {"cautions": cautions, "slip": bool(slips)}


def with_cautions(dataset: Dataset) -> Dataset:
    """With those that its own rows call for, if it was gathered from batches."""
    plain = replace(dataset, frame=dataset.frame.drop("weight", strict=False))
    return replace(dataset, **cautions_on(plain.predictions))


def _are_whole(weights: Any) -> bool:
    if weights is None:
        return False
    some = checks.vector(weights, "weight")[:1_000]
    return bool((some == some.round()).all() and some.max() > 1)


def from_errors(
    error: Any,
    score: Any,
    within: float,
    *,
    visible: Any = None,
    present: Any = None,
    where: Locator = ARRAYS,
    **options: Any,
) -> Dataset:
    """Confidence that the error is under `within`. No prediction of an absent target is right."""
    check_between(within, 0, np.inf, "within")
    error = checks.vector(error, "error")
    there = np.ones(len(error)) if present is None else _flags(present, "present", where)
    others = {"present": there}
    if visible is not None:
        others["visible"] = _flags(visible, "visible", where)
    checks.same_length(error=error, **others)
    error = np.where(there > 0, error, np.inf)
    checks.in_range(error, 0, np.inf, "error", where, "a distance is not negative")
    rows = Predictions.check(error < within, score, question="correct", where=where, **options)
    return Dataset.of(rows, others | {"error": error}, other_questions=tuple(others), within=within)


def _flags(values: Any, role: str, where: Locator) -> Array:
    advice = "For COCO's flag v, visible means v == 2 and present means v > 0."
    flags = checks.vector(values, role)
    return checks.in_range(flags, 0, 1, role, where, "it must be 0 or 1", advice)


def from_intervals(
    label: Any,
    bounds: dict[str, Any],
    level: float | None,
    *,
    where: Locator = ARRAYS,
    **options: Any,
) -> Dataset:
    """A regression's intervals. `bounds` holds `mean` and `std`, or `lower` and `upper`."""
    given = {k: checks.finite(v, k, where) for k, v in bounds.items() if v is not None}
    gaussian = given.keys() == {"mean", "std"}
    if not gaussian and (given.keys() != {"lower", "upper"} or level is None):
        raise InputError("Give a mean and a std, or a lower and an upper bound with their level.")
    level = 0.9 if level is None else level
    check_between(level, 0, 1, "level")
    truth = checks.finite(label, "label", where)
    checks.same_length(label=truth, **given)
    if gaussian:
        std = checks.in_range(given["std"], 0, np.inf, "std", where, "it cannot be negative")
        half = NormalDist().inv_cdf((1 + level) / 2) * std
        lower, upper = given["mean"] - half, given["mean"] + half
    else:
        lower, upper = given["lower"], given["upper"]
        if (bad := upper < lower).any():
            where.refuse("upper", upper, bad, "it cannot be below the lower bound")
    inside = (lower <= truth) & (truth <= upper)
    needed = ratio(np.abs(2 * truth - lower - upper), upper - lower, np.inf)
    needed[inside] = np.minimum(needed[inside], 1)
    claim = np.full(len(truth), level)
    rows = Predictions.check(inside, claim, question="correct", where=where, **options)
    more = {"needed": needed, "width": upper - lower}
    if gaussian:
        miss = truth - given["mean"]
        more["deviation"] = np.copysign(
            np.where(miss == 0, 0, ratio(np.abs(miss), std, np.inf)), miss
        )
    return Dataset.of(rows, more, level=level, gaussian=gaussian)
