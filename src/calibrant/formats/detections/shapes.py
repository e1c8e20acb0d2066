"""Boxes, masks and poses, and how much a detection overlaps an annotation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from calibrant.formats.detections.records import Records
from calibrant.numerics.arrays import Array

PAIRS = 1 << 16  # that are measured at once


class Objects(NamedTuple):
    image: Array
    category: Array
    """Places among the annotations' own. A category is −1 if they do not have it."""
    box: Array
    keypoints: Array | None = None
    masks: list[Any] | None = None


class Annotated(NamedTuple):
    objects: Objects
    area: Array
    crowd: Array
    sigmas: Array | None = None


class Pairs(NamedTuple):
    """The detections and annotations that overlap at all, by their rows."""

    found: Array
    true: Array
    overlap: Array


def boxes_of(results: Records, points: Array | None) -> Array:
    """A pose's box is the one around its keypoints, and so is a mask's if it has none."""
    if points is not None:
        return np.hstack([points[:, :, :2].min(1), np.ptp(points[:, :, :2], axis=1)])
    if results.have("segmentation") and not results.have("bbox"):
        from hotcoco import mask

        return mask.to_bbox(masks_of(results, [{}] * len(results.items)))
    box = results.numbers("bbox", 4)
    if len(negative := np.flatnonzero((box[:, 2:] < 0).any(1))):
        fault = '"bbox" is x, y, width, height, and no size is negative'
        raise results.refuse(int(negative[0]), fault)
    return box


def masks_of(records: Records, images: list[dict[str, Any]]) -> list[Any]:
    """As run lengths. `images` has each record's own, whose size a polygon needs."""
    from hotcoco import mask

    found = []
    for row, (shape, image) in enumerate(zip(records.field("segmentation"), images, strict=True)):
        try:
            if isinstance(shape, list):
                found.append(mask.merge(mask.frPyObjects(shape, image["height"], image["width"])))
            else:
                found.append(mask.merge([shape]))
        except Exception as error:  # each fault has its own kind
            fault = '"segmentation" must be run lengths, or polygons on an image that has a size'
            raise records.refuse(row, fault) from error
        size = [
            image.get(side, own)
            for side, own in zip(("height", "width"), found[-1]["size"], strict=True)
        ]
        if size != list(found[-1]["size"]):
            fault = f"its mask is {found[-1]['size']} pixels, but its image is {size}"
            raise records.refuse(row, fault)
    return found


def _of_boxes(ours: Array, theirs: Array, crowd: Array) -> Array:
    """IoU, or with a crowd, the share of the detection that lies in it."""
    low = np.maximum(ours[:, :2], theirs[:, :2])
    sides = (np.minimum(ours[:, :2] + ours[:, 2:], theirs[:, :2] + theirs[:, 2:]) - low).clip(0)
    shared, own = sides[:, 0] * sides[:, 1], ours[:, 2] * ours[:, 3]
    union = np.where(crowd, own, own + theirs[:, 2] * theirs[:, 3] - shared)
    return shared / np.maximum(union, 1e-300)


def _of_poses(guess: Array, true: Array, box: Array, area: Array, sigmas: Array) -> Array:
    """OKS. For a person with no labelled keypoint, COCO measures from a box thrice their size."""
    labelled, guess = true[:, :, 2] > 0, guess[:, :, :2]
    low, high = (box[:, None, :2] + times * box[:, None, 2:] for times in (-1, 2))
    is_blank = ~labelled.any(1, keepdims=True)
    nearest = np.where(is_blank[..., None], guess.clip(low, high), true[:, :, :2])
    squares = np.square(guess - nearest).sum(2) / (8 * sigmas**2 * (area[:, None] + np.spacing(1)))
    return np.exp(-squares).mean(1, where=labelled | is_blank)


def _overlaps(found: Objects, rows: Array, truth: Annotated, others: Array) -> Array:
    true, crowd = truth.objects, truth.crowd[others]
    if found.keypoints is not None and true.keypoints is not None and truth.sigmas is not None:
        poses = found.keypoints[rows], true.keypoints[others]
        return _of_poses(*poses, true.box[others], truth.area[others], truth.sigmas)
    overlap = _of_boxes(found.box[rows], true.box[others], crowd)
    if found.masks is not None and true.masks is not None:
        from hotcoco.primitives import mask_iou

        for pair in np.flatnonzero(overlap):
            ours, theirs = found.masks[rows[pair]], true.masks[others[pair]]
            overlap[pair] = mask_iou([ours], [theirs], [bool(crowd[pair])])[0, 0]
    return overlap


def _with_equal_keys(ours: Array, theirs: Array) -> Iterator[tuple[Array, Array]]:
    """The places of every such pair, some at a time."""
    order = np.argsort(theirs, kind="stable")
    first = np.searchsorted(theirs[order], ours)
    counts = np.searchsorted(theirs[order], ours, side="right") - first
    cuts = np.flatnonzero(np.diff(np.cumsum(counts) // PAIRS)) + 1
    for rows in np.split(np.arange(len(ours)), cuts):
        own = counts[rows]
        offset = np.repeat(first[rows] - np.cumsum(own) + own, own)
        yield np.repeat(rows, own), order[offset + np.arange(len(offset))]


def overlapping(found: Objects, rows: Array, truth: Annotated, classes: int = 0) -> Pairs:
    """Of these rows, within each image. Given the number of `classes`, within each of those too."""

    def keys(objects: Objects) -> Array:
        return objects.image * classes + objects.category if classes else objects.image

    parts = []
    for ours, theirs in _with_equal_keys(keys(found)[rows], keys(truth.objects)):
        overlap = _overlaps(found, rows[ours], truth, theirs)
        parts.append([values[overlap > 0] for values in (rows[ours], theirs, overlap)])
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))
