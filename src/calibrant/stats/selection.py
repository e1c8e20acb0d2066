"""Choosing a calibrator on rows that did not fit it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant.calibrators import METHODS, Calibrator
from calibrant.data.attributes import Attributes
from calibrant.data.predictions import Predictions
from calibrant.errors import FitError, InputError, listing, suggest
from calibrant.numerics.arrays import CLIP, Array, cores
from calibrant.numerics.losses import log_losses
from calibrant.numerics.scales import Scale
from calibrant.numerics.threads import in_order
from calibrant.stats.cells import critical_value
from calibrant.stats.diagnosis import diagnose
from calibrant.stats.intervals import standard_error
from calibrant.stats.verdict import judge

FOLDS = 5
SHARED_FROM = 500_000  # scores; with more, two folds are fitted at once
FORGONE = 0.25  # of the best gain, by a simpler method
# How far behind the best a simpler method may be, in all the held-out cases' log-likelihood.
MARGIN = 2.0
# Honest scores seldom gain this much, from any method or from a temperature over 1.
MARGIN_OF_NONE, COOLING_GAIN = 4.5, 2.5
NOTICEABLE = 0.005  # of the loss; a smaller gain needs proof


class Choice(NamedTuple):
    method: str
    rows: Predictions
    """The rows, with the cases of counted ones dealt among the folds."""
    held_out: Predictions
    """Those rows, scored by the method as fitted on the other folds."""
    folds: Array
    candidates: pl.DataFrame
    faulty: bool
    """Whether `auto` found a fault that a calibrator might mend."""


def methods_for(predictions: Predictions, asked: str = "auto") -> list[str]:
    """The methods to try, simplest first."""
    usable = [
        name
        for name, kind in METHODS.items()
        if (kind.multiclass if predictions.classes else kind.binary)
        and (name != "none" or predictions.scale != "raw")
    ]
    if asked == "auto":
        return [name for name in usable if METHODS[name].is_tried(predictions.given[0].size)]
    if asked not in usable:
        options = f"For these scores, use auto, {listing(usable)}."
        raise InputError(f'The method "{asked}" does not apply.{suggest(asked, usable)} {options}')
    return [asked]


def fit(method: str, predictions: Predictions) -> Calibrator:
    weight = predictions.weight
    if weight is not None:
        if not predictions.total:
            raise FitError("No row that would fit it has any weight.")
        weight = weight * (predictions.effective_rows / predictions.total)
    calibrator = METHODS[method](predictions.scale)
    calibrator.fit_checked(predictions.given, predictions.truth, weight)
    calibrator.question_ = predictions.question
    return calibrator


def applied(
    calibrator: Calibrator, predictions: Predictions, attributes: Attributes | None = None
) -> Predictions:
    if calibrator.method == "none":  # logits would lose their order in a round trip
        return predictions
    return predictions.rescored(*calibrator.rescored(predictions.given, attributes or {}))


def losses(predictions: Predictions) -> Array:
    """Each row's log loss, capped so that one certain mistake cannot make every method tie."""
    return np.minimum(
        log_losses(predictions.truth, predictions.given, predictions.scale), -np.log(CLIP)
    )


def _in_all(rows: Predictions, excess: Array) -> float:
    """The sum of a loss over as many independent cases as the rows are worth."""
    mean = rows.mean(excess)
    error = standard_error(rows, excess - mean)
    cases = rows.mean(np.square(excess - mean)) / error**2 if error else np.inf
    return mean * min(cases, rows.effective_rows)


def _is_close(rows: Predictions, excess: Array, margin: float) -> bool:
    """Whether this much more loss in each row is neither proven nor over `margin` in all.

    A few sure mistakes make the mean so noisy that a test alone would forgo most of a large gain.
    """
    mean = rows.mean(excess)
    noise = critical_value(rows.effective_units, 0.05) * standard_error(rows, excess - mean)
    return bool(mean <= noise and _in_all(rows, excess) <= margin)


def _is_too_sure(rows: Predictions) -> bool:
    """The commonest fault, by the likelihood ratio. Folds of a small sample easily miss it."""
    try:
        cooled = fit("temperature", rows)
    except FitError:
        return False
    gain = losses(rows) - losses(applied(cooled, rows))
    needed = max(COOLING_GAIN, NOTICEABLE * _in_all(rows, losses(rows)))
    return cooled.parameters["temperature"] > 1 and _in_all(rows, gain) > needed


def _out_of_fold(method: str, predictions: Predictions, folds: Array) -> Predictions:
    if method == "none":
        return predictions
    scores = np.empty(predictions.given.shape)

    def score(fold: int) -> Scale:
        held = folds == fold
        calibrator = fit(method, predictions.take(np.flatnonzero(~held)))
        scores[held], scale = calibrator.rescored(predictions.given[held], {})
        return scale

    # Each thread holds a copy of the rows, so there are only two.
    threads = min(cores(), 2) if scores.size > SHARED_FROM else 1
    scales = in_order(score, range(FOLDS), threads) if threads > 1 else map(score, range(FOLDS))
    return predictions.rescored(scores, list(scales)[-1])


def choose(
    predictions: Predictions,
    asked: str = "auto",
    seed: int = 0,
    *,
    ranking: tuple[Predictions, Array] | None = None,
) -> Choice:
    """The simplest method whose held-out log loss the data cannot tell from the best.

    That test is weaker than the audit's, so where the audit proves a fault the method must also
    win most of what the best one does. `ranking` is `rank(predictions)`, if that is at hand.
    """
    methods = methods_for(predictions, asked)
    found = (
        diagnose(predictions, ranking=ranking) if asked == "auto" and "none" in methods else None
    )
    faulty = found is not None and found.mendable
    predictions, folds, _ = predictions.dealt(FOLDS, seed)
    if not np.bincount(folds, minlength=FOLDS).all():
        units = "rows" if predictions.group is None else "groups, such as images"
        raise InputError(
            f"Cross-validation needs at least {FOLDS} {units}, not {len(np.unique(folds))}."
        )
    scored, failures = {}, {}
    for method in methods:
        try:
            scored[method] = _out_of_fold(method, predictions, folds)
        except FitError as error:
            failures[method] = error
    if not scored:
        raise next(iter(failures.values()))

    loss = {method: losses(rows) for method, rows in scored.items()}
    means = {method: predictions.mean(rows) for method, rows in loss.items()}
    if found and faulty and not found.whole.faulty[0]:
        for method in [name for name in scored if name != "none" and judge(scored[name]).faulty[0]]:
            failures[method] = FitError("It would put a fault into confidence in the top class.")
    usable = [method for method in scored if method == "none" or method not in failures]
    best = min(usable, key=means.__getitem__)

    def as_good(method: str) -> bool:
        margin = MARGIN_OF_NONE if method == "none" else MARGIN
        margin = max(margin, NOTICEABLE * _in_all(predictions, loss[method]))
        return _is_close(predictions, loss[method] - loss[best], margin)

    adequate = list(filter(as_good, usable))
    if adequate[0] == "none" and "temperature" in usable and _is_too_sure(predictions):
        adequate = adequate[1:] or ["temperature"]
    if faulty and (repairs := [method for method in adequate if method != "none"]):
        least = min(means[method] for method in repairs)
        enough = least + FORGONE * max(0.0, means["none"] - least)
        adequate = [method for method in repairs if means[method] <= enough]
    chosen = adequate[0]
    candidates = pl.DataFrame(
        {
            "method": m,
            "log_loss": means.get(m),
            "chosen": m == chosen,
            "note": str(failures.get(m, "")),
        }
        for m in methods
    )
    return Choice(chosen, predictions, scored[chosen], folds, candidates, faulty)
