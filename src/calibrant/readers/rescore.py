"""Writing a file again with calibrated scores."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.core import checks
from calibrant.core.checks import Origin
from calibrant.core.classes import in_order_of
from calibrant.core.errors import InputError, listing
from calibrant.core.files import write_text
from calibrant.readers.coco_files import keypoint_count, read_results
from calibrant.readers.files import ARRAY_COLUMN, as_series, read_table
from calibrant.readers.writing import write_table

COLUMN = "calibrated"


def rescore_table(
    calibrator: Calibrator,
    path: str,
    out: Path,
    score: str | None,
    *,
    keep_missing: bool,
    sheet: str | None,
) -> int:
    """Add the column `calibrated`. With several classes it is the top one's probability."""
    wanted = (
        [score]
        if score
        else [ARRAY_COLUMN]
        if path.lower().endswith(".npy")
        else calibrator.columns_
    )
    if not wanted:
        raise InputError(
            "This calibrator was fitted on arrays, so name the score's column with --score."
        )
    table = read_table(path, wanted, whole=True, sheet=sheet)
    names = [name for pattern in wanted for name in table.columns(pattern)]
    names = in_order_of(calibrator.columns_, names)
    missing = np.any([table.missing(name) for name in names], axis=0)
    if missing.any() and (not keep_missing or missing.all()):
        name = next(name for name in names if table.missing(name).any())
        table.refuse(
            name, table.missing(name), advice="Pass --keep-missing to leave such rows empty."
        )
    known = table.keep(~missing)
    origin = Origin(known.place, {"score": listing(names, 3)})
    fitted = calibrator.predict(checks.scores(known.matrix(names), calibrator.scale, origin))
    values = np.full((len(missing), *fitted.shape[1:]), np.nan)
    values[~missing] = fitted

    added = [pl.Series(COLUMN, values if values.ndim == 1 else values.max(1), nan_to_null=True)]
    if len(names) > 1:
        added += [
            pl.Series(f"{COLUMN}_{n}", v, nan_to_null=True)
            for n, v in zip(names, values.T, strict=True)
        ]
    if values.ndim == 2 and (len(names) == 1 or out.suffix.lower() == ".npy"):
        added.append(as_series(f"{COLUMN}_scores", values))
    if taken := [series.name for series in added if series.name in table.frame.columns]:
        raise InputError(
            f'{table.name} already has a column "{taken[0]}". Rename or remove it first.'
        )
    first = table.frame[names[0]]
    commas = first.dtype == pl.String and bool(first.str.contains(",", literal=True).any())
    write_table(replace(table, frame=table.frame.hstack(added), decimal_comma=commas), out)
    return len(missing)


def rescore_coco(calibrator: Calibrator, path: str, out: Path) -> int:
    """Replace each result's score, or its keypoints' confidences, and keep all else."""
    if out.suffix.lower() != ".json":
        raise InputError(f"COCO results are written as JSON, so {out} must end in .json.")
    results = read_results(path)
    if calibrator.columns_ == ["keypoints"]:
        key, width = "keypoints", keypoint_count(results)
        values = results.numbers(key, width, 3)
        scores = values[:, :, 2]
    else:
        key, width = "score", 1
        scores = values = results.numbers(key)
    origin = Origin(lambda row: f"{path}, result {row // width + 1:,}", {"score": key})
    scores[...] = calibrator.predict(
        checks.scores(scores.ravel(), calibrator.scale, origin)
    ).reshape(scores.shape)
    changed = (values.reshape(len(values), -1) if key == "keypoints" else values).tolist()
    write_text(
        out,
        json.dumps([item | {key: new} for item, new in zip(results.items, changed, strict=True)]),
    )
    return len(changed)
