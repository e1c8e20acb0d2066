"""A dataset as it would be after a calibrator."""

from dataclasses import replace

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError, listing


def check_classes(rows: Dataset, calibrator: Calibrator) -> None:
    names = list(rows.score_columns)
    if len(names) > 1 and rows.by_position and calibrator.arrange(names) != names:
        raise InputError(
            f"The labels in {rows.origin.name} are places among its score columns, but those are "
            "not as the calibrator has them. Give --score in the order that the labels count in: "
            f"the calibrator's is {listing(calibrator.columns_, 8)}."
        )


def calibrated(rows: Dataset, calibrator: Calibrator | None) -> Dataset:
    """With the probabilities that `apply` would write. The rows must be in memory."""
    if calibrator is None:
        return rows
    if rows.scale != calibrator.scale:
        raise InputError(
            f"The rows of {rows.origin.name} differ in their numbers of choices, "
            "but those that fitted the calibrator did not."
        )
    attributes = rows.attributes("inputs")
    rows = replace(rows, notes=(*rows.notes, *calibrator.unseen(attributes).values()))
    if not rows.has("scores"):
        mapped = calibrator.predict_checked(rows.column("score"), attributes)
        return replace(
            rows.with_columns(pl.Series("score", mapped)), scale="probability", written=None
        )
    check_classes(rows, calibrator)
    scores, names = rows.column("scores"), rows.score_columns
    order = list(range(scores.shape[1]))
    if len(names) > 1:
        order = [names.index(name) for name in calibrator.arrange(names)]
    if len(order) < scores.shape[1]:
        raise InputError(f"The calibrator was fitted on {len(order)} of these scores, not on all.")
    mapped = calibrator.predict_checked(scores[:, order], attributes)[:, np.argsort(order)]
    after = rows.with_columns(
        *Dataset.of(Predictions.check(rows.column("label"), mapped)).to_frame()
    )
    return replace(after, scale="probability", written=None)
