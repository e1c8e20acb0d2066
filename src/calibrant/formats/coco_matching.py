"""Matching detections to the truth, by pycocotools."""

import io
from contextlib import redirect_stdout
from typing import NamedTuple

import numpy as np

from calibrant.errors import InputError
from calibrant.numerics.arrays import Array
from calibrant.numerics.ranking import run_starts


class Objects(NamedTuple):
    scene: Array
    """One number for each pair of image and category. Only objects of one scene can match."""
    box: Array
    keypoints: Array | None


class Matches(NamedTuple):
    kept: Array
    """Whether each detection is among its scene's top scores."""
    ignored: Array
    truth: Array
    """The row of the annotation matched, or −1."""
    overlap: Array
    """IoU or OKS with the match, else the best with an annotation that nothing matched."""


def match(
    found: Objects,
    score: Array,
    truth: Objects,
    area: Array,
    crowd: Array,
    sigmas: Array | None,
    threshold: float,
    most: int,
) -> Matches:
    try:
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    except ImportError as error:
        raise InputError('COCO files need the "coco" extra: pip install pycocotools') from error

    ranked = np.lexsort((-score, found.scene))
    place = np.arange(len(score))
    kept = np.empty(len(score), dtype=bool)
    kept[ranked] = place - np.maximum.accumulate(place * run_starts(found.scene[ranked])) < most
    # A detection in a scene with no annotation is simply wrong, and needs no matching.
    contested = np.flatnonzero(kept & np.isin(found.scene, truth.scene))
    result = Matches(
        kept, np.zeros(len(score), bool), np.full(len(score), -1), np.zeros(len(score))
    )
    if not len(contested):
        return result

    def dataset(objects: Objects, rows: Array, **fields: Array) -> COCO:
        # Ids count from 1, since pycocotools takes a match with id 0 for a miss.
        columns = {"id": rows + 1, "image_id": objects.scene[rows], "bbox": objects.box[rows]}
        columns |= {name: values[rows] for name, values in fields.items()}
        if objects.keypoints is not None:
            columns["keypoints"] = objects.keypoints[rows].reshape(len(rows), -1)
            columns["num_keypoints"] = (objects.keypoints[rows, :, 2] > 0).sum(1)
        records = zip(*(values.tolist() for values in columns.values()), strict=True)
        coco = COCO()
        coco.dataset = {
            "images": [{"id": scene} for scene in np.unique(found.scene[contested]).tolist()],
            "categories": [{"id": 1}],
            "annotations": [
                dict(zip(columns, record, strict=True), category_id=1) for record in records
            ],
        }
        coco.createIndex()
        return coco

    with redirect_stdout(io.StringIO()):
        annotations = dataset(truth, np.arange(len(area)), area=area, iscrowd=crowd.astype(int))
        detections = dataset(found, contested, score=score, area=np.ones(len(score)))
        evaluation = COCOeval(annotations, detections, "bbox" if sigmas is None else "keypoints")
        params = evaluation.params
        params.iouThrs, params.maxDets, params.areaRng = (
            np.array([threshold]),
            [most],
            [[-np.inf, np.inf]],
        )
        params.kpt_oks_sigmas = sigmas
        evaluation.evaluate()

    for scene in evaluation.evalImgs:
        rows, matched = np.array(scene["dtIds"]) - 1, scene["dtMatches"][0].astype(np.intp)
        overlaps, ids = evaluation.ious[scene["image_id"], 1], np.array(scene["gtIds"])
        listed = ids.argsort()  # the overlaps' columns are in the file's order
        free = ((scene["gtMatches"][0] == 0) & (scene["gtIgnore"] == 0))[listed]
        eligible = np.where(matched[:, None] > 0, matched[:, None] == ids[listed], free)
        result.ignored[rows], result.truth[rows] = scene["dtIgnore"][0], matched - 1
        result.overlap[rows] = (overlaps * eligible).max(1).clip(0, 1)
    return result
