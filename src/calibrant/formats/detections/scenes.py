"""Results and annotations, as objects in the same images, classes and units."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from hotcoco import mask

from calibrant.data import checks
from calibrant.data.columns import Columns, Match
from calibrant.errors import InputError, count
from calibrant.formats.detections import ids, records, yolo
from calibrant.formats.detections.records import Records, Truth, keypoint_count
from calibrant.formats.detections.shapes import Annotated, Objects, boxes_of, masks_of
from calibrant.numerics.arrays import Array

PERSON_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000
)
BODY_SHARE = 0.53  # of a box, where annotations give no area, as in CrowdPose


class Scenes(NamedTuple):
    found: Objects
    own_box: Array
    """Each result's, as it gives it."""
    truth: Annotated
    files: Truth
    notes: list[str]


def read_results(path: str, *, as_written: bool = False) -> Records:
    if Path(path).is_dir():
        results = yolo.read_results(path)
    else:
        results = records.read_results(path, as_written=as_written)
    if not results.items:
        raise InputError(f"{results.source} has no results.")
    return results


def kind_of(results: Records, columns: Columns) -> Match:
    usual: Match = "mask" if results.have("segmentation") else "box"
    return columns.match or ("pose" if results.have("keypoints") else usual)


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


def _annotated(files: Truth, kind: Match, sigmas: Array | None) -> Annotated:
    images, categories, annotations = files
    if kind == "mask" and not all(item.get("segmentation") for item in annotations.items):
        raise InputError(
            f"Masks cannot be matched, since not every annotation in {annotations.source} has one. "
            "To judge boxes, pass --match box."
        )
    box = annotations.numbers("bbox", 4)
    estimate = box[:, 2] * box[:, 3] * (1 if sigmas is None else BODY_SHARE)
    for item, area in zip(annotations.items, estimate.tolist(), strict=True):
        item.setdefault("area", area)
        item.setdefault("iscrowd", 0)
    image, category = (
        annotations.places("image_id", images),
        annotations.places("category_id", categories),
    )
    points = None if sigmas is None else annotations.numbers("keypoints", len(sigmas), 3)
    objects = Objects(image, category, box, points)
    if kind == "mask":
        objects = _with_masks(objects, annotations, images)
    area, crowd = annotations.numbers("area").clip(0), annotations.numbers("iscrowd") != 0
    return Annotated(objects, area, crowd, sigmas)


def _with_masks(objects: Objects, source: Records, images: Records) -> Objects:
    masks = masks_of(source, [images.items[place] for place in objects.image])
    return objects._replace(box=mask.to_bbox(masks).reshape(-1, 4), masks=masks)


def _in_pixels(objects: Objects, sizes: Array) -> Objects:
    return objects._replace(box=objects.box * np.tile(sizes[objects.image], 2))


def read_scenes(results: Records, score: Array, columns: Columns, kind: Match) -> Scenes:
    path, notes = str(columns.truth), []
    files = (yolo if Path(path).is_dir() else records).read_truth(path)
    if files.annotations.are_yolo:
        files, unlabelled = ids.with_unlabelled_images(files, results)
        if unlabelled:
            notes.append(f"{count(unlabelled, 'image')} with no file of labels taken as empty.")
    sigmas = points = None
    if kind in ("pose", "keypoint"):
        sigmas = _sigmas(columns, files.categories, keypoint_count(results))
        points = results.numbers("keypoints", len(sigmas), 3)
    truth, box = _annotated(files, kind, sigmas), boxes_of(results, points)

    classes = ids.class_ids(results, files.categories, columns.class_offset)
    category = results.among(classes, files.categories.numbered("id"))
    readings = [
        Objects(image, category, box, points) for image in ids.image_readings(results, files.images)
    ]
    # If both are in shares of the image, they overlap just as they would in pixels.
    if results.are_yolo and not files.annotations.are_yolo:
        sizes = np.column_stack([files.images.numbers(side) for side in ("width", "height")])
        readings = [_in_pixels(found, sizes) for found in readings]
    elif files.annotations.are_yolo and not results.are_yolo:
        truth = truth._replace(objects=_in_pixels(truth.objects, yolo.image_sizes(files.images)))
    found = ids.best_reading(readings, score, truth)
    if kind == "mask":
        found = _with_masks(found, results, files.images)
    ids.check_classes(results, files.categories, found, score, truth)
    annotated = np.unique(truth.objects.image)
    if (unseen := len(np.setdiff1d(annotated, found.image))) > len(annotated) / 10:
        notes.append(
            f"{unseen:,} of the {len(annotated):,} annotated images have no result. "
            "AP and recall count their objects as missed."
        )
    return Scenes(found, box, truth, files, notes)
