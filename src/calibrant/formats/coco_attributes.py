"""What a COCO result says of itself: its class, its keypoints, and its box's size and place."""

from typing import Any

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data.attributes import Attribute
from calibrant.formats.coco_files import Records, keypoint_count
from calibrant.numerics.arrays import Array

ATTRIBUTES = ("class", "keypoint", "size", "area", "width", "height", "x", "y")
"""What a result says of itself, and so what a search or a calibrator may go by."""
UNSEEN = "(not in the annotations)"


def boxes_of(results: Records, points: Array | None) -> Array:
    """A pose's box is the one around its keypoints."""
    if points is not None:
        return np.hstack([points[:, :, :2].min(1), np.ptp(points[:, :, :2], axis=1)])
    box = results.numbers("bbox", 4)
    if len(negative := np.flatnonzero((box[:, 2:] < 0).any(1))):
        fault = '"bbox" is x, y, width, height, and no size is negative'
        raise results.refuse(int(negative[0]), fault)
    return box


def measures(box: Array) -> dict[str, Any]:
    """In pixels, since results do not give their images' sizes. The place is the box's centre."""
    left, top, width, height = box.T
    sizes = pl.Series(["small", "medium", "large"])
    return {
        "size": sizes.gather(np.digitize(width * height, [32**2, 96**2])),
        "area": width * height,
        "width": width,
        "height": height,
        "x": left + width / 2,
        "y": top + height / 2,
    }


def legend_of(categories: Records, keypoints: int) -> list[dict[str, Any]]:
    return [
        {"id": c["id"], "name": str(c.get("name", c["id"]))}
        | ({"keypoints": _keypoint_names(c, keypoints)} if keypoints else {})
        for c in categories.items
    ]


def _keypoint_names(category: dict[str, object], keypoints: int) -> list[str]:
    names = category.get("keypoints")
    return [
        str(n)
        for n in (
            names if isinstance(names, list) and len(names) == keypoints else range(keypoints)
        )
    ]


def inputs_for(calibrator: Calibrator, results: Records, width: int) -> dict[str, Any]:
    """What the calibrator reads, for each of `width` scores of each result."""
    needed, found = set(calibrator.inputs_), dict[str, Any]()
    if needed & {"class", "keypoint"}:
        known = {category["id"]: category for category in calibrator.categories_}
        own = [known.get(number, {"name": UNSEEN}) for number in results.ids("category_id")]
        found["class"] = np.repeat([category["name"] for category in own], width)
        if "keypoint" in needed:
            names = (category.get("keypoints", ()) for category in own)
            found["keypoint"] = np.ravel(
                [n if len(n) == width else [UNSEEN] * width for n in names]
            )
    if needed - {"class", "keypoint"}:
        are_poses = any("keypoints" in category for category in calibrator.categories_)
        points = results.numbers("keypoints", keypoint_count(results), 3) if are_poses else None
        own_box = measures(boxes_of(results, points))
        found |= {name: np.repeat(np.asarray(values), width) for name, values in own_box.items()}
    return {name: Attribute.of(name, found[name]) for name in needed}
