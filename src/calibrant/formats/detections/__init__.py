"""A detector's results as a dataset, with a row for each box, mask, pose or keypoint."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.data.keys import attribute_of, numbered
from calibrant.errors import InputError, check_between, count
from calibrant.formats.detections.attributes import ATTRIBUTES, legend_of, measures
from calibrant.formats.detections.matching import Matcher, Matches
from calibrant.formats.detections.records import Records
from calibrant.formats.detections.scenes import Scenes, kind_of, read_results, read_scenes
from calibrant.formats.interpret import interpret
from calibrant.formats.names import find
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array

NAME = "coco"
OPTIONS = ("match", "overlap", "soft", "sigmas", "max_detections", "class_offset")
SHARED = ("truth", "score", "scale", "out_of", "within", "group", "id", "exact", "calibrator")
UNUSED = {
    "box": ("within", "sigmas"),
    "mask": ("within", "sigmas"),
    "pose": ("within",),
    "keypoint": ("soft", "score"),
}
HALF_SIMILARITY = math.sqrt(2 * math.log(2))  # the error, in OKS sigmas, at which similarity is 0.5


def read(path: str, columns: Columns) -> Dataset:
    allowed = (*OPTIONS, *SHARED, "by", "bands", "search")
    columns.allow_only(allowed, "a detector's results: --truth says what is right")
    check_between(columns.overlap, 0, 1, "--overlap")
    results, field = read_results(path), columns.score or "score"
    kind = kind_of(results, columns)
    if stray := columns.flags(*UNUSED[kind]):
        raise InputError(f"{stray[0]} does not apply to --match {kind}.")
    score = results.numbers(field)
    scenes = read_scenes(results, score, columns, kind)
    found, _, truth, files, _ = scenes
    most = 300 if files.is_lvis else 100 if truth.sigmas is None else 20
    most = most if columns.max_detections is None else columns.max_detections
    check_between(most, 0, 2**31, "--max-detections")
    matcher = Matcher(found, truth, files, most)
    matches = matcher.match(score, columns.overlap)

    keypoints = 0 if truth.sigmas is None else len(truth.sigmas)
    legend = legend_of(results, files.categories, found.category, keypoints)
    names = pl.Series([own["name"] for own in legend])
    images = pl.Series([str(own) for own in files.images.ids("id")])
    every = pl.DataFrame(
        {
            "result": np.arange(len(score)) + 1,
            "image": images.gather(found.image),
            "class": names.gather(found.category.clip(0)),
            **measures(scenes.own_box, in_pixels=not results.are_yolo),
            field: score,
            "right": matches.truth >= 0,
            "overlap": matches.overlap,
        }
    )
    used = ~np.any(list(matches.left_out.values()), axis=0)
    if kind == "keypoint":
        matches.left_out["that match nobody, so that their keypoints have no truth"] = used & (
            matches.truth < 0
        )
        frame, meaning = _keypoint_rows(
            results, every, used, matches, scenes, legend, columns.within
        )
    else:
        frame = every.filter(used)
        meaning = Columns(score=field, correct="overlap" if columns.soft else "right")
    notes = [*scenes.notes, *_notes(matches)]
    if frame.is_empty():
        raise InputError(f"{results.source} leaves nothing to audit. {' '.join(notes)}")

    rows = _interpreted(results, frame, meaning, columns)
    rows = replace(
        rows, notes=(*notes, *rows.notes), origin=replace(rows.origin, categories=legend)
    )
    if kind == "keypoint":
        return rows
    lost = matcher.to_find
    objects, lost[matches.truth[matches.truth >= 0]] = int(lost.sum()), False
    # Images are numbered as they first appear, as the groups are.
    groups = numbered(pl.Series(np.append(found.image[used], truth.objects.image[lost])))[0]
    missed = {"class": names.gather(truth.objects.category[lost]), "group": groups[frame.height :]}
    precision = partial(_average_precision, matcher, every, field)
    return replace(rows, objects=objects, missed=pl.DataFrame(missed), average_precision=precision)


def _notes(matches: Matches) -> list[str]:
    notes = [
        f"Left out {count(int(rows.sum()), 'detection')} {why}."
        for why, rows in matches.left_out.items()
        if rows.any()
    ]
    if not (matches.truth >= 0).any():
        notes.append(
            "No detection matches. Check that positions are in pixels, and boxes are x, y, "
            "width, height."
        )
    return notes


def _interpreted(
    results: Records, frame: pl.DataFrame, meaning: Columns, asked: Columns
) -> Dataset:
    shared = ("scale", "by", "bands", "id", "inputs", "out_of")
    meaning = replace(
        meaning, group=asked.group or "image", **{n: getattr(asked, n) for n in shared}
    )
    if asked.search:
        known = [name for name in ATTRIBUTES if name in frame]
        places = find(known, asked.search, f"A search of {results.source}")
        meaning = replace(meaning, search=",".join(known[place] for place in places))
    table = Table(results.source, frame, frame.columns, "result", frame["result"].to_numpy())
    rows = interpret(table, meaning)
    codes, names = numbered(frame["class"])
    rows = rows.predicting(codes, names.to_list())
    if meaning.correct == "right" and asked.scale != "raw":
        rows = replace(rows, other_questions=("overlap",))
    return rows.with_columns(
        *(c for c in frame if not rows.has(c.name) and c.name != meaning.score)
    )


def _average_precision(
    matcher: Matcher, every: pl.DataFrame, field: str, calibrator: Calibrator | None
) -> float:
    score = every[field].to_numpy()
    if calibrator:
        inputs = {name: attribute_of(name, every[name]) for name in calibrator.inputs_}
        score = calibrator.rescored(calibrator.written.checked(score), inputs)[0]
    return matcher.average_precision(score)


def _keypoint_rows(
    results: Records,
    poses: pl.DataFrame,
    used: Array,
    matches: Matches,
    scenes: Scenes,
    legend: list[dict[str, Any]],
    within: float | None,
) -> tuple[pl.DataFrame, Columns]:
    """Of the people who were found."""
    points, (people, area, _, sigmas) = scenes.found.keypoints, scenes.truth
    assert points is not None and people.keypoints is not None and sigmas is not None
    if np.isin(points[:, :, 2], (0, 1, 2)).all():
        flags = " or ".join(f"{flag:g}" for flag in np.unique(points[:, :, 2]))
        raise InputError(
            f"Every keypoint's third value in {results.source} is {flags}, which is a flag and "
            "no confidence. Save each keypoint's own score there, or pass --match pose."
        )
    rows = np.flatnonzero(used & (matches.truth >= 0))
    guess, true = points[rows], people.keypoints[matches.truth[rows]]
    error = np.linalg.norm(guess[:, :, :2] - true[:, :, :2], axis=2)
    if within is None:
        error /= 2 * sigmas * np.sqrt(area[matches.truth[rows], None] + 1e-12)
    names = [name for own in scenes.found.category[rows] for name in legend[own]["keypoints"]]
    frame = poses.select("result", "image", *(name for name in ATTRIBUTES if name in poses))
    frame = frame[np.repeat(rows, points.shape[1])].with_columns(
        keypoint=pl.Series(names, dtype=pl.String),
        keypoints=guess[:, :, 2].ravel(),
        error=error.ravel(),
        labelled=true[:, :, 2].ravel() > 0,
        visible=true[:, :, 2].ravel() > 1,
    )
    within = HALF_SIMILARITY if within is None else within
    roles: dict[str, Any] = {"error": "error", "visible": "visible", "present": "labelled"}
    return frame, Columns(score="keypoints", within=within, **roles)
