"""Choosing and fitting a calibrator, and scoring rows that did not fit it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant.analyses.calibrate import Calibrate
from calibrant.analyses.calibrate import segments as parts
from calibrant.calibrators import Calibrator
from calibrant.data.attributes import Attributes, taken
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array
from calibrant.stats import selection
from calibrant.tallies import error
from calibrant.tallies.streams import tallied


def refuse_one_outcome(dataset: Dataset) -> None:
    rows = dataset.predictions
    truth = rows.truth if rows.weight is None else rows.truth[rows.weight > 0]
    if (truth == truth[0]).all() and (truth[0] == truth[0].round()).all():
        wanted = "other classes" if rows.classes else "both outcomes"
        raise InputError(
            f"Every row of {dataset.origin.name or 'the data'} has the same outcome, so any "
            f"calibrator would be a constant. Fit on rows that include {wanted}."
        )


def usable(dataset: Dataset, use: str) -> tuple[Dataset, list[str]]:
    """And what to say of a tally. A map of several classes or columns gets a sample of rows."""
    if dataset.question == "multiclass" or dataset.attribute_names():
        return error.sample_of(dataset, use)
    return dataset, error.note_on_cutoffs(dataset)


def _fit(method: str, dataset: Dataset) -> Calibrator:
    calibrator = selection.fit(method, dataset.predictions.finest)
    calibrator.columns_, calibrator.format_ = list(dataset.score_columns), dataset.origin.format
    calibrator.written_ = dataset.written
    calibrator.has_choices_ |= bool(dataset.written and dataset.written.choices)
    return calibrator


def fitted_on(
    dataset: Dataset, method: str = "auto", seed: int = 0, *, with_columns: bool = False
) -> Calibrator:
    """The calibrator that `calibrate` gives, with no report. By default, of the score alone."""
    dataset = dataset if with_columns else replace(dataset, attribute_roles={})
    plan = Calibrate(seed=seed).plan(dataset)
    dataset = usable(tallied(dataset, plan), "")[0]
    selection.methods_for(dataset.predictions, method)
    refuse_one_outcome(dataset)
    overall = chosen_for(dataset, method, seed)
    return (
        parts.mend(overall, dataset, seed, None).calibrator
        if dataset.attribute_names()
        else overall
    )


def chosen_for(dataset: Dataset, method: str = "auto", seed: int = 0) -> Calibrator:
    if method == "auto":
        method = selection.choose(dataset.predictions, seed=seed).method
    return _fit(method, dataset)


class Fitted(NamedTuple):
    calibrator: Calibrator
    overall: Calibrator
    """The same, unless that reads other columns."""
    before: Predictions
    after: Predictions
    """The held-out rows."""
    folds: Array
    source: Array | slice
    """Where each of them is in its dataset."""
    attributes: Attributes
    candidates: pl.DataFrame
    faulty: bool
    """Whether `auto` found a fault that a calibrator might mend."""
    gain_of_columns: float | None = None
    notes: Sequence[str] = ()


def fit_and_score(
    dataset: Dataset, test: Dataset | None, options: Calibrate, ranking: tuple[Predictions, Array]
) -> Fitted:
    """On the `test` rows, or else by cross-validation. `ranking` is of the fitting rows."""
    method, seed, rows = options.method, options.seed, dataset.predictions
    overall = None if method == "auto" else _fit(method, dataset)
    candidates, faulty = pl.DataFrame(), False
    if overall is None or test is None:
        choice = selection.choose(rows, method, seed, ranking=ranking)
        method, before, after, folds, candidates, faulty = choice
    overall = overall or _fit(method, dataset)
    source = rows.dealt(selection.FOLDS, seed).source if test is None else slice(None)
    if test is not None:
        before, after = test.predictions, selection.applied(overall, test.predictions)
        folds = np.zeros(len(before), np.uint8)
    attributes = taken((dataset if test is None else test).attributes(), source)
    found = Fitted(overall, overall, before, after, folds, source, attributes, candidates, faulty)
    if not dataset.attribute_names():
        return found
    calibrator, mended, notes = parts.mend(overall, dataset, seed, after if test is None else None)
    if calibrator is overall:
        return found._replace(notes=notes)
    loss = None if mended is None else mended.mean(selection.losses(mended))
    if mended is None:
        mended = selection.applied(calibrator, before, attributes)
    lines = [line | {"chosen": False} for line in candidates.to_dicts()]
    lines.append({"method": calibrator.method, "log_loss": loss, "chosen": True, "note": ""})
    return found._replace(
        calibrator=calibrator,
        after=mended,
        candidates=pl.DataFrame(lines),
        gain_of_columns=before.mean(selection.losses(after) - selection.losses(mended)),
        notes=notes,
    )
