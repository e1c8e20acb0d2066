"""Choosing a calibrator on rows that did not fit it."""

from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant.calibrators import METHODS, Calibrator
from calibrant.data.predictions import Predictions
from calibrant.errors import FitError, InputError, listing, suggest
from calibrant.numerics.arrays import CLIP, Array
from calibrant.numerics.losses import log_losses
from calibrant.stats.cells import critical_value
from calibrant.stats.intervals import standard_error

FOLDS = 5


class Choice(NamedTuple):
    method: str
    held_out: Predictions
    """Every row, scored by the method as fitted on the other folds."""
    folds: Array
    candidates: pl.DataFrame


def methods_for(predictions: Predictions, asked: str = "auto") -> list[str]:
    """The methods to try, simplest first."""
    usable = [
        name
        for name, kind in METHODS.items()
        if (kind.multiclass if predictions.classes else kind.binary)
        and (name != "none" or predictions.scale != "raw")
    ]
    if asked == "auto":
        return usable
    if asked not in usable:
        options = f"For these scores, use auto, {listing(usable)}."
        raise InputError(f'The method "{asked}" does not apply.{suggest(asked, usable)} {options}')
    return [asked]


def fit(method: str, predictions: Predictions) -> Calibrator:
    calibrator = METHODS[method](predictions.scale)
    calibrator.fit(predictions.given, predictions.truth, predictions.weight)
    calibrator.question_ = predictions.question
    return calibrator


def applied(calibrator: Calibrator, predictions: Predictions) -> Predictions:
    if calibrator.method == "none":  # logits would lose their order in a round trip
        return predictions
    return predictions.rescored(calibrator.predict(predictions.given))


def losses(predictions: Predictions) -> Array:
    """Each row's log loss, capped so that one certain mistake cannot make every method tie."""
    return np.minimum(
        log_losses(predictions.truth, predictions.given, predictions.scale), -np.log(CLIP)
    )


def _out_of_fold(method: str, predictions: Predictions, folds: Array) -> Predictions:
    if method == "none":
        return predictions
    scores = np.empty(predictions.given.shape)
    for fold in range(FOLDS):
        held = folds == fold
        calibrator = fit(method, predictions.take(np.flatnonzero(~held)))
        scores[held] = calibrator.predict(predictions.given[held])
    return predictions.rescored(scores)


def choose(predictions: Predictions, asked: str = "auto", seed: int = 0) -> Choice:
    """The simplest method whose held-out log loss the data cannot tell from the best."""
    methods, folds = methods_for(predictions, asked), predictions.folds(FOLDS, seed)
    if not np.bincount(folds, minlength=FOLDS).all():
        units = "rows" if predictions.group is None else "groups (for COCO files, images)"
        raise InputError(f"Cross-validation needs at least {FOLDS} {units}, not {folds.max() + 1}.")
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
    best = min(means, key=means.__getitem__)
    critical = critical_value(predictions.effective_units, 0.05)

    def as_good(method: str) -> bool:
        excess = means[method] - means[best]
        return bool(
            excess <= critical * standard_error(predictions, loss[method] - loss[best] - excess)
        )

    chosen = next(filter(as_good, scored))
    candidates = pl.DataFrame(
        {
            "method": m,
            "log_loss": means.get(m),
            "chosen": m == chosen,
            "note": str(failures.get(m, "")),
        }
        for m in methods
    )
    return Choice(chosen, scored[chosen], folds, candidates)
