"""Results again, with calibrated scores."""

import json
from pathlib import Path

import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data.checks import Locator
from calibrant.errors import InputError
from calibrant.files import check_not_input, write_text
from calibrant.formats.detections import yolo
from calibrant.formats.detections.attributes import inputs_for
from calibrant.formats.detections.records import keypoint_count
from calibrant.formats.detections.scenes import read_results
from calibrant.formats.writing import check_replaceable


def _check_json_output(out: Path, path: str, overwrite: bool) -> None:
    if out.suffix.lower() != ".json":
        raise InputError(f"COCO results are written as JSON, so {out} must end in .json.")
    if not overwrite:
        check_not_input(out, [path], "Name another file for --out, or pass --overwrite.")
    if out.resolve() != Path(path).resolve():
        check_replaceable(out, "image_id")


def rescore(
    calibrator: Calibrator, path: str, out: Path | None, *, overwrite: bool
) -> tuple[pl.DataFrame, list[str]]:
    """Replace each result's score, or its keypoints' confidences, and keep all else. And notes."""
    if out and not Path(path).is_dir():
        _check_json_output(out, path, overwrite)
    results = read_results(path, as_written=True)
    [key] = calibrator.columns_[:1] or ["score"]
    if key == "keypoints":
        width = keypoint_count(results)
        values = results.numbers(key, width, 3)
        scores = values[:, :, 2]
    else:
        width = 1
        scores = values = results.numbers(key)
    where = Locator(lambda row: results.place(row // width), {"score": key})
    checked = calibrator.written.checked(scores.ravel(), where)
    inputs = inputs_for(calibrator, results, width)
    fitted = calibrator.predict_checked(checked, inputs)
    scores[...] = fitted.reshape(scores.shape)
    changed = values.reshape(len(values), -1) if key == "keypoints" else values
    if out and results.are_yolo:
        yolo.write_scores(path, changed, out, overwrite=overwrite)
    elif out:
        pairs = zip(results.items, changed.tolist(), strict=True)
        write_text(out, json.dumps([item | {key: new} for item, new in pairs]))
    return pl.DataFrame({key: changed}), list(calibrator.unseen(inputs).values())
