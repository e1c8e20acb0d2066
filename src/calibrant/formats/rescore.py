"""A source again, with calibrated scores."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data import checks
from calibrant.data.checks import Locator
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, listing
from calibrant.files import check_not_input
from calibrant.formats import FRAME, coco, refuse_unused, table_of_frame
from calibrant.formats.base import Wanted
from calibrant.formats.source import Source
from calibrant.formats.table import Table
from calibrant.formats.tables import check_replaceable, detect, read_table, write_table, writer_for

COLUMN = "calibrated"


def rescore(
    calibrator: Calibrator,
    source: Any,
    out: Path | None,
    *,
    score: str | None = None,
    sheet: str | None = None,
    keep_missing: bool = False,
    overwrite: bool = False,
) -> pl.DataFrame:
    """The source's table with the column `calibrated`, which is also written to `out`, if given."""
    file = Source(os.fspath(source)) if isinstance(source, str | os.PathLike) else None
    if out and file and not overwrite:
        check_not_input(out, [file.path], "Name another file for --out, or pass --overwrite.")
    in_place = bool(out and file and out.exists() and Path(file.path).resolve() == out.resolve())
    is_coco = calibrator.format_ == coco.NAME and not score
    if out and not in_place:
        check_replaceable(out, "image_id" if is_coco else COLUMN)
    format = detect(file) if file else None
    refuse_unused(Columns(sheet=sheet), [format.name if format else FRAME])
    if file and is_coco:
        return coco.rescore(calibrator, file, out)

    named = score or (format and format.score_column)
    if not (patterns := [named] if named else calibrator.columns_):
        raise InputError("This calibrator was fitted on arrays, so name the score with --score.")
    wanted = Wanted(patterns, sheet, whole=True)
    table = read_table(file, wanted) if file else table_of_frame(source, wanted)
    matched = [name for pattern in patterns for name in table.columns(pattern)]
    if len(names := calibrator.arrange(matched)) < len(matched):
        strangers = listing(name for name in matched if name not in names)
        raise InputError(f"This calibrator was not fitted on {strangers}. Narrow --score.")
    values = _calibrated(calibrator, table, names, keep_missing)

    added = {COLUMN: values if values.ndim == 1 else values.max(1)}
    if len(names) > 1:
        added |= {f"{COLUMN}_{name}": v for name, v in zip(names, values.T, strict=True)}
    if values.ndim == 2 and (len(names) == 1 or (out and writer_for(out).score_column)):
        added[f"{COLUMN}_scores"] = values
    if taken := [name for name in added if name in table.frame.columns]:
        raise InputError(
            f'{table.name} already has a column "{taken[0]}". Rename or remove it first.'
        )
    frame = table.frame.hstack([pl.Series(n, v, nan_to_null=v.ndim == 1) for n, v in added.items()])
    if out:
        if in_place and writer_for(out).score_column and table.frame.width > 1:
            raise InputError(f"{out} would keep only the calibrated scores. Name another file.")
        first = table.get(names[0])
        commas = first.dtype == pl.String and bool(first.str.contains(",", literal=True).any())
        write_table(replace(table, frame=frame, decimal_comma=commas, numeric=names), out)
    return frame


def _calibrated(calibrator: Calibrator, table: Table, names: list[str], keep_missing: bool) -> Any:
    """NaN for a row that lacks a score, if those are kept."""
    missing = np.any([table.missing(name) for name in names], axis=0)
    if missing.any() and (not keep_missing or missing.all()):
        name = next(name for name in names if table.missing(name).any())
        advice = "Pass --keep-missing to leave such rows empty."
        table.refuse(name, table.missing(name), advice=advice)
    known = table.keep(~missing)
    where = Locator(known.place, {"score": listing(names, 3)})
    fitted = calibrator.predict(checks.scores(known.matrix(names), calibrator.scale, where))
    values = np.full((len(missing), *fitted.shape[1:]), np.nan)
    values[~missing] = fitted
    return values


def is_calibrated(dataset: Dataset) -> bool:
    """Whether the dataset's scores are columns that `rescore` added."""
    names = [name.casefold() for name in dataset.score_columns]
    return bool(names) and all(name.partition("_")[0] == COLUMN for name in names)


def original_scores(dataset: Dataset) -> Columns | None:
    """The options that read the scores from which a file's calibrated ones were made.

    None if the file does not show which those are.
    """
    origin, names = dataset.origin, dataset.score_columns
    if not (origin.path and Path(origin.path).is_file()):
        return None
    wanted = Wanted(names, origin.columns.sheet, whole=True, sample=True)
    table = read_table(Source(origin.path), wanted)
    table = replace(table, frame=table.frame.head(5_000))
    if len(names) > 1:
        found = [name.partition("_")[2] for name in names]
    else:
        found = [n for n in table.frame.columns if n != names[0] and _orders(table, n, names[0])]
    if len(found) != len(names) or not set(found) <= set(table.frame.columns):
        return None
    values = table.matrix(found)
    if np.nanmin(values) >= 0 and np.nanmax(values) <= 1:
        return replace(origin.columns, score=",".join(found), scale="probability")
    return replace(origin.columns, score=",".join(found), scale="logit" if found[1:] else "raw")


def _orders(table: Table, name: str, calibrated: str) -> bool:
    """Whether the calibrated scores rise or fall with this column, as a calibrator's would."""
    try:
        before, after = table.numbers(name), table.numbers(calibrated)
    except InputError:
        return False
    if before.ndim > 1 or after.ndim > 1 or (np.isnan(before) != np.isnan(after)).any():
        return False
    pairs = np.unique(np.column_stack([before, after])[~np.isnan(after)], axis=0)
    across, up = np.diff(pairs, axis=0).T
    return bool(up.any() and across.all() and ((up > -1e-12).all() or (up < 1e-12).all()))
