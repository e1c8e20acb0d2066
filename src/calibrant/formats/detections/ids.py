"""Which image and class each result means, and whether its ids are the annotations' own."""

from collections import Counter
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from calibrant.errors import InputError
from calibrant.formats.detections.records import Records, Truth
from calibrant.formats.detections.shapes import Annotated, Objects, Pairs, overlapping
from calibrant.numerics.arrays import Array

NO_OFFSET = "Leave out --class-offset. If another file needs it, number the two alike."
SAMPLE = 3_000
FEWEST_HITS = 10
CLEAR = 2  # how many times better another reading must fit


def _stem(name: object) -> str:
    return PureWindowsPath(str(name)).stem  # which also splits at /


def _by_name(images: Records) -> dict[Any, int]:
    """Ultralytics names an image by its file's stem, and makes that a number if it can."""
    names = [image.get("file_name") or image.get("coco_url") for image in images.items]
    stems = [_stem(n) if n else str(i) for n, i in zip(names, images.ids("id"), strict=True)]
    pairs: list[tuple[Any, int]] = [(stem, place) for place, stem in enumerate(stems)]
    pairs += [(int(stem), place) for stem, place in pairs if stem.isdecimal()]
    pairs += [(name, place) for place, name in enumerate(names) if name not in (None, stems[place])]
    times = Counter(name for name, _ in pairs)
    return {name: place for name, place in pairs if times[name] == 1}


def with_unlabelled_images(truth: Truth, results: Records) -> tuple[Truth, int]:
    """Among YOLO's labels, an image that has no objects needs no file."""
    known = _by_name(truth.images)
    new = [name for name in dict.fromkeys(results.ids("image_id")) if name not in known]
    if len(new) == len(set(results.ids("image_id"))):
        return truth, 0  # the folders do not belong together, which is refused later
    images = Records(truth.images.source, "image", [*truth.images.items, *({"id": n} for n in new)])
    return truth._replace(images=images), len(new)


def image_readings(results: Records, images: Records) -> list[Array]:
    """Each result's image by its id, then by its file's name, as far as those are all known."""
    given = results.ids("image_id")
    by_id = results.among(given, images.numbered("id"))
    named = _by_name(images)
    agree = all(named.get(image["id"], place) == place for place, image in enumerate(images.items))
    if agree and by_id.min() >= 0:
        return [by_id]
    by_name = results.among(given, named)
    readings = [places for places in (by_id, by_name) if places.min() >= 0]
    if not readings:
        nearest = max((by_id, by_name), key=lambda places: (places >= 0).sum())
        results.require_known("image_id", nearest < 0, images)
    return readings


def _hits(found: Objects, score: Array, truth: Annotated) -> Pairs:
    """The best scored detections that lie on an object, whatever its class."""
    rows = np.argpartition(-score, min(SAMPLE, len(score) - 1))[:SAMPLE]
    pairs = overlapping(found, rows, truth)
    is_hit = (pairs.overlap >= 0.5) & ~truth.crowd[pairs.true]
    return Pairs(*(values[is_hit] for values in pairs))


def best_reading(readings: list[Objects], score: Array, truth: Annotated) -> Objects:
    """Numbered files can pass for other images' ids. The detections show which are meant."""
    if len(readings) == 1:
        return readings[0]
    by_id, by_name = (len(_hits(found, score, truth).found) for found in readings)
    return readings[by_name > CLEAR * by_id]


def class_ids(results: Records, categories: Records, offset: int | None) -> list[Any]:
    """Each result's, as the annotations number them. YOLO counts the classes in order, from 0."""
    given, known = results.ids("category_id"), categories.ids("id")
    if offset:
        return (results.numbers("category_id") + offset).tolist()
    if results.are_yolo and offset is None and not any(isinstance(own, str) for own in known):
        ordered = sorted(known)
        return [ordered[place] if place < len(ordered) else None for place in given]
    return given


def check_classes(
    results: Records, categories: Records, found: Objects, score: Array, truth: Annotated
) -> None:
    """Refuse ids that would name the objects under them far better if they were read otherwise."""
    unknown = found.category < 0
    is_text = np.zeros(len(unknown), bool)
    is_text[unknown] = [
        isinstance(results.items[row]["category_id"], str) for row in np.flatnonzero(unknown)
    ]
    results.require_known("category_id", is_text, categories)

    hits, known = _hits(found, score, truth), categories.ids("id")
    given = [results.items[row]["category_id"] for row in hits.found]
    if given and not any(isinstance(own, str) for own in (*given, *known)):
        true = truth.objects.category[hits.true]
        ours, theirs = np.array(given, float), np.array(known, float)[true]
        [(offset, by_offset)] = Counter((theirs - ours).tolist()).most_common(1)
        in_order = np.searchsorted(np.sort(known), theirs)
        by_order = max((in_order + start == ours).sum() for start in (0, 1))
        as_read, best = (found.category[hits.found] == true).sum(), max(by_offset, by_order)
        is_sure = len(given) >= FEWEST_HITS and best > len(given) / 2
        # With gaps in the ids, the first few classes can be right by chance.
        if is_sure and (best > CLEAR * as_read or by_order > as_read + len(given) / 10):
            fault = f"The class ids in {results.source} are not those of {categories.source}"
            if by_offset >= by_order:
                raise InputError(
                    f"{fault}: of {len(given):,} confident detections that lie on an object, "
                    f"{as_read:,} name its class, and {by_offset:,} would with {offset:+g}. "
                    + (f"Pass --class-offset {offset:g}." if offset else NO_OFFSET)
                )
            raise InputError(
                f"{fault}: they count the classes in order, and its ids have gaps. "
                "Write each class's own id, or save the results as YOLO's text files."
            )
    results.require_known("category_id", unknown & unknown.all(), categories)
