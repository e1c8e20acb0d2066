"""COCO results as a dataset, with a row for each box, pose or keypoint, and written back."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data import checks
from calibrant.data.checks import Locator
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.data.keys import numbered
from calibrant.errors import InputError, check_between, count
from calibrant.files import write_text
from calibrant.formats.coco_attributes import ATTRIBUTES, boxes_of, inputs_for, legend_of, measures
from calibrant.formats.coco_files import Records, keypoint_count, read_results, read_truth
from calibrant.formats.coco_matching import Matches, Objects, match
from calibrant.formats.interpret import interpret
from calibrant.formats.names import find
from calibrant.formats.source import Source
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array

NAME = "coco"
OPTIONS = ("match", "overlap", "soft", "sigmas", "max_detections")
PERSON_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
)
BODY_SHARE = 0.53  # of a box, where annotations give no area, as in CrowdPose
HALF_SIMILARITY = math.sqrt(2 * math.log(2))  # the error, in OKS sigmas, at which similarity is 0.5


def _sigmas(columns: Columns, categories: Records, keypoints: int) -> Array:
    listed = next((c["sigmas"] for c in categories.items if "sigmas" in c), None)
    given = columns.sigmas.replace(",", " ").split() if columns.sigmas else listed
    sigmas = PERSON_SIGMAS if given is None else checks.finite(given, "list of sigmas")
    if len(sigmas) != keypoints or sigmas.min() <= 0:
        raise InputError(
            f"This skeleton has {keypoints} keypoints. "
            "Pass a positive OKS sigma for each with --sigmas."
        )
    return sigmas


def _with_defaults(annotations: Records, poses: bool) -> tuple[Array, Array, Array]:
    """Each annotation's box, area and crowd flag."""
    box = annotations.numbers("bbox", 4)
    estimate = box[:, 2] * box[:, 3] * (BODY_SHARE if poses else 1)
    for item, area in zip(annotations.items, estimate.tolist(), strict=True):
        item.setdefault("area", area)
        item.setdefault("iscrowd", 0)
    return box, annotations.numbers("area").clip(0), annotations.numbers("iscrowd") != 0


def read(source: Source, columns: Columns) -> Dataset:
    shared = ("truth", "score", "scale", "out_of", "within", "group", "id", "exact", "calibrator")
    parts = ("by", "bands", "search")
    columns.allow_only((*OPTIONS, *shared, *parts), "COCO results: --truth says what is right")
    table, meaning, notes, objects, missed, categories = _matched(source, columns)
    if columns.search:
        known = [name for name in ATTRIBUTES if name in table.header]
        places = find(known, columns.search, f"A search of {source.name}")
        meaning = replace(meaning, search=",".join(known[place] for place in places))
    rows = interpret(table, meaning)
    codes, names = numbered(table.keys("class"))
    rows = rows.predicting(codes, names.cast(pl.String).fill_null("").to_list())
    extra = [c for c in table.frame if not rows.has(c.name) and c.name != meaning.score]
    if meaning.correct == "right" and columns.scale != "raw":
        rows = replace(rows, other_questions=("overlap",))
    if missed is not None:  # images are numbered as they first appear, as the groups are
        images = numbered(pl.concat([table.frame["image"], missed["image"]]))[0]
        missed = missed.select("class", group=images[table.frame.height :])
    rows = replace(rows, missed=missed, origin=replace(rows.origin, categories=categories))
    return replace(rows.with_columns(*extra), objects=objects, notes=(*notes, *rows.notes))


class _Matched(NamedTuple):
    table: Table
    meaning: Columns
    notes: list[str]
    objects: int | None
    """How many there were to find."""
    missed: pl.DataFrame | None
    """The `image` and `class` of each that has no detection."""
    categories: list[dict[str, Any]]


def _matched(source: Source, columns: Columns) -> _Matched:
    assert columns.truth
    check_between(columns.overlap, 0, 1, "--overlap")
    results = read_results(source)
    images, categories, annotations = read_truth(columns.truth)
    kind = columns.match or ("pose" if "keypoints" in results.items[0] else "box")
    unused = {"box": ("within", "sigmas"), "pose": ("within",), "keypoint": ("soft", "score")}
    if stray := columns.flags(*unused[kind]):
        raise InputError(f"{stray[0]} does not apply to --match {kind}.")
    most = columns.max_detections
    if most is None:
        most = 100 if kind == "box" else 20
    field = columns.score or "score"
    check_between(most, 0, 2**31, "--max-detections")

    def scenes(records: Records) -> Array:
        return records.places("image_id", images) * len(categories.items) + records.places(
            "category_id", categories
        )

    true_box, area, crowd = _with_defaults(annotations, kind != "box")
    sigmas = true_points = points = None
    if kind != "box":
        sigmas = _sigmas(columns, categories, keypoint_count(results))
        points, true_points = (
            r.numbers("keypoints", len(sigmas), 3) for r in (results, annotations)
        )
    box = boxes_of(results, points)
    found, score = Objects(scenes(results), box, points), results.numbers(field)
    truth = Objects(scenes(annotations), true_box, true_points)
    matches = match(found, score, truth, area, crowd, sigmas, columns.overlap, most)

    legend = legend_of(categories, 0 if sigmas is None else len(sigmas))
    names = pl.Series([c["name"] for c in legend])
    image_ids = pl.Series([str(i) for i in images.ids("id")])

    def places(scene: Array) -> dict[str, pl.Series]:
        image, category = np.divmod(scene, len(legend))
        return {"image": image_ids.gather(image), "class": names.gather(category)}

    frame = pl.DataFrame(
        {
            "result": np.arange(len(score)) + 1,
            **places(found.scene),
            **measures(box),
            field: score,
            "right": matches.truth >= 0,
            "overlap": matches.overlap,
        }
    )
    used = matches.kept & ~matches.ignored
    left_out = {
        f"beyond the top {most} of an image and class": ~matches.kept,
        "on crowds or unlabelled people, as COCO does": matches.ignored,
    }
    shared: dict[str, Any] = {"scale": columns.scale, "group": columns.group or "image"}
    shared |= {name: getattr(columns, name) for name in ("by", "bands", "id", "inputs", "out_of")}
    if kind == "keypoint":
        assert points is not None and true_points is not None and sigmas is not None
        left_out["that match nobody, so that their keypoints have no truth"] = used & (
            matches.truth < 0
        )
        rows = np.flatnonzero(used & (matches.truth >= 0))
        unit = (
            None
            if columns.within is not None
            else 2 * sigmas * np.sqrt(area[matches.truth[rows], None] + 1e-12)
        )
        labels = [legend[c]["keypoints"] for c in found.scene[rows] % len(legend)]
        frame = _keypoint_rows(frame, rows, matches, points, true_points, unit, labels)
        within = HALF_SIMILARITY if columns.within is None else columns.within
        meaning = Columns(
            score="keypoints",
            error="error",
            within=within,
            visible="visible",
            present="labelled",
            **shared,
        )
    else:
        frame = frame.filter(used)
        meaning = Columns(score=field, correct="overlap" if columns.soft else "right", **shared)
    notes = [
        f"Left out {count(int(rows.sum()), 'detection')} {why}."
        for why, rows in left_out.items()
        if rows.any()
    ]
    if not (matches.truth >= 0).any():
        notes.append(
            "No detection matches. Check that positions are in pixels, and boxes are x, y, "
            "width, height."
        )
    counted = ~crowd if true_points is None else ~crowd & (true_points[:, :, 2] > 0).any(1)
    objects, missed = None, None
    if kind != "keypoint":
        objects = int(counted.sum())
        counted[matches.truth[used & (matches.truth >= 0)]] = False
        missed = pl.DataFrame(places(truth.scene[counted]))
    if frame.is_empty():
        raise InputError(f"{source.name} leaves nothing to audit. {' '.join(notes)}")
    lines = frame["result"].to_numpy()
    table = Table(source.name, frame, frame.columns, "result", lines)
    return _Matched(table, meaning, notes, objects, missed, legend)


def _keypoint_rows(
    poses: pl.DataFrame,
    rows: Array,
    matches: Matches,
    points: Array,
    true_points: Array,
    unit: Array | None,
    names: list[list[str]],
) -> pl.DataFrame:
    guess, true = points[rows], true_points[matches.truth[rows]]
    error = np.linalg.norm(guess[:, :, :2] - true[:, :, :2], axis=2)
    return poses.select("result", "image", *(name for name in ATTRIBUTES if name in poses))[
        np.repeat(rows, points.shape[1])
    ].with_columns(
        keypoint=pl.Series([name for pose in names for name in pose], dtype=pl.String),
        keypoints=guess[:, :, 2].ravel(),
        error=(error if unit is None else error / unit).ravel(),
        labelled=true[:, :, 2].ravel() > 0,
        visible=true[:, :, 2].ravel() > 1,
    )


def rescore(calibrator: Calibrator, source: Source, out: Path | None) -> pl.DataFrame:
    """Replace each result's score, or its keypoints' confidences, and keep all else."""
    if out and out.suffix.lower() != ".json":
        raise InputError(f"COCO results are written as JSON, so {out} must end in .json.")
    results, [key] = read_results(source), calibrator.columns_[:1] or ["score"]
    if key == "keypoints":
        width = keypoint_count(results)
        values = results.numbers(key, width, 3)
        scores = values[:, :, 2]
    else:
        width = 1
        scores = values = results.numbers(key)
    where = Locator(lambda row: f"{source.name}, result {row // width + 1:,}", {"score": key})
    checked = calibrator.written.checked(scores.ravel(), where)
    fitted = calibrator.predict_checked(checked, inputs_for(calibrator, results, width))
    scores[...] = fitted.reshape(scores.shape)
    changed = values.reshape(len(values), -1) if key == "keypoints" else values
    if out:
        pairs = zip(results.items, changed.tolist(), strict=True)
        write_text(out, json.dumps([item | {key: new} for item, new in pairs]))
    return pl.DataFrame({key: changed})
