"""What a result says of itself: its class, its keypoints, and its box's size and place."""

from typing import Any

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data.attributes import Attribute
from calibrant.errors import InputError, listing
from calibrant.formats.detections.records import Records, keypoint_count
from calibrant.formats.detections.shapes import boxes_of
from calibrant.numerics.arrays import Array

ATTRIBUTES = ("class", "keypoint", "size", "area", "width", "height", "x", "y")
"""What a result says of itself, and so what a search or a calibrator may go by."""
UNSEEN = "(not in the annotations)"


def measures(box: Array, *, in_pixels: bool) -> dict[str, Any]:
    """In the results' own units, since they give no image's size. The place is the box's centre."""
    left, top, width, height = box.T
    sizes = pl.Series(["small", "medium", "large"]).gather(
        np.digitize(width * height, [32**2, 96**2])
    )
    return ({"size": sizes} if in_pixels else {}) | {
        "area": width * height,
        "width": width,
        "height": height,
        "x": left + width / 2,
        "y": top + height / 2,
    }


def legend_of(
    results: Records, categories: Records, places: Array, keypoints: int
) -> list[dict[str, Any]]:
    """Each class's name, with the `id` that the results give it, which a calibrator will be given.

    A class that they never name has no such id, since nothing says what it would be.
    """
    used, first = np.unique(places, return_index=True)
    ids = {
        int(place): results.items[row]["category_id"]
        for place, row in zip(used, first, strict=True)
    }
    return [
        {"id": ids.get(place), "name": str(c.get("name", c["id"])), "yolo": results.are_yolo}
        | ({"keypoints": _keypoint_names(c, keypoints)} if keypoints else {})
        for place, c in enumerate(categories.items)
    ]


def _keypoint_names(category: dict[str, object], keypoints: int) -> list[str]:
    names = category.get("keypoints")
    return [
        str(n)
        for n in (
            names if isinstance(names, list) and len(names) == keypoints else range(keypoints)
        )
    ]


def _refuse_shifted(results: Records, known: set[Any]) -> None:
    """Each class would get its neighbour's map."""
    given = set(results.ids("category_id"))
    if any(isinstance(number, str) for number in given | known) or len(known) < 2:
        return
    if (shift := min(known) - min(given)) and {number + shift for number in given} == known:
        raise InputError(
            f"{results.source} numbers its classes from {min(given):g}, but the results that "
            f"fitted this calibrator did so from {min(known):g}. Fit it on results numbered alike."
        )


def inputs_for(calibrator: Calibrator, results: Records, width: int) -> dict[str, Any]:
    """What the calibrator reads, for each of `width` scores of each result."""
    needed, found = set(calibrator.inputs_), dict[str, Any]()
    if any(own.get("yolo", False) != results.are_yolo for own in calibrator.categories_):
        kinds = ["COCO results", "YOLO's text files"][:: 1 if results.are_yolo else -1]
        raise InputError(
            f"This calibrator reads the {listing(calibrator.inputs_)} of {kinds[0]}, and "
            f"{kinds[1]} give those in another way. Fit it on results of this kind."
        )
    if needed & {"class", "keypoint"}:
        known = {category["id"]: category for category in calibrator.categories_}
        _refuse_shifted(results, known.keys() - {None})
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
        own_box = measures(boxes_of(results, points), in_pixels=not results.are_yolo)
        found |= {name: np.repeat(np.asarray(values), width) for name, values in own_box.items()}
    return {name: Attribute.of(name, found[name]) for name in needed}
