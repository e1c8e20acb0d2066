"""The figures by which a detector is known, beside those that any scores have."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.metrics import ece
from calibrant.numerics.arrays import Array
from calibrant.numerics.binning import width_edges, width_index
from calibrant.stats.intervals import Interval

LAECE_BINS = 25
MEANINGS = {
    "precision": "share of detections that are right",
    "ap": "COCO's average precision, at overlaps of 0.5 to 0.95",
    "laece": "LaECE: each class's gap between score and overlap",
    "d_ece": "D-ECE: mean gap between score and precision",
}


def _laece(probability: Array, target: Array, classes: Array) -> float:
    """As Oksuz et al. (2023) define it: an ECE for each class, and the mean of those."""
    sizes = np.bincount(classes)
    cell = classes * LAECE_BINS + width_index(probability, width_edges(LAECE_BINS))
    gaps = np.bincount(cell, probability - target, len(sizes) * LAECE_BINS)
    return float(np.mean(np.abs(gaps).reshape(len(sizes), -1).sum(1)[sizes > 0] / sizes[sizes > 0]))


def figures(
    dataset: Dataset,
    rows: Predictions,
    bins: int,
    calibrator: Any,
    source: Array | slice = slice(None),
) -> dict[str, float]:
    """None, unless they are detections. `rows` are its `source` rows, after any `calibrator`."""
    if dataset.average_precision is None:
        return {}
    right, overlap = (dataset.column(name)[source] for name in ("right", "overlap"))
    found = dict.fromkeys(MEANINGS, np.nan)
    found |= {"precision": float(right.mean()), "ap": dataset.average_precision(calibrator)}
    if rows.scale != "raw":
        has_classes = dataset.has("predicted")
        classes = dataset.column("predicted")[source] if has_classes else np.zeros(len(rows), int)
        found["laece"] = _laece(rows.probability, right * overlap, classes)
        found["d_ece"] = ece(right, rows.probability, bins=bins)
    return found


def headline(dataset: Dataset, names: Sequence[str]) -> list[str]:
    """For a detector, its own figures take the place of accuracy."""
    if dataset.average_precision is None:
        return list(names)
    return [*(name for name in names if name != "accuracy"), *MEANINGS]


def intervals(dataset: Dataset, known: Mapping[str, Interval]) -> dict[str, Interval]:
    """Unless the label is the overlap, precision is what others call accuracy."""
    if dataset.average_precision is None or dataset.origin.columns.soft:
        return {}
    return {"precision": known["accuracy"]}
