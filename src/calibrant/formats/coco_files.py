"""COCO results and annotations, checked so that each fault is named with its place."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant.errors import InputError, listing, shorten
from calibrant.formats.locations import one_file
from calibrant.formats.source import Source
from calibrant.numerics.arrays import Array

Record = dict[str, Any]


@dataclass(frozen=True)
class Records:
    """A JSON list of objects."""

    source: str
    unit: str
    items: list[Record]

    def __post_init__(self) -> None:
        if not isinstance(self.items, list) or not all(isinstance(i, dict) for i in self.items):
            raise InputError(f"{self.source} must hold a list of {self.unit}s, as COCO does.")

    def refuse(self, row: int, fault: str) -> InputError:
        return InputError(f"{self.source}, {self.unit} {row + 1:,}: {fault}.")

    def field(self, key: str) -> list[Any]:
        try:
            return [item[key] for item in self.items]
        except KeyError:
            row = next(i for i, item in enumerate(self.items) if key not in item)
            raise self.refuse(row, f'it has no "{key}"') from None

    def numbers(self, key: str, *shape: int) -> Array:
        def finite(values: Any, shape: tuple[int, ...]) -> Array | None:
            try:
                array = np.array(values, dtype=np.float64).reshape(shape)
            except ValueError, TypeError, OverflowError:
                return None
            return array if (np.abs(array) < 1e100).all() else None

        values = self.field(key)
        if (array := finite(values, (len(values), *shape))) is not None:
            return array
        row = next((i for i, value in enumerate(values) if finite(value, shape) is None), 0)
        expected = f"{np.prod(shape)} finite numbers" if shape else "a finite number"
        raise self.refuse(row, f'"{key}" is {shorten(values[row])}, but it must be {expected}')

    def ids(self, key: str) -> list[Any]:
        values = self.field(key)
        if not set(map(type, values)) <= {int, str, float}:
            row = next(i for i, value in enumerate(values) if type(value) not in (int, str, float))
            raise self.refuse(
                row, f'"{key}" is {shorten(values[row])}, but it must be a number or text'
            )
        return values

    def places(self, key: str, known: Records) -> Array:
        """Each item's position among the images or categories that its id refers to."""
        place = {value: i for i, value in enumerate(known.ids("id"))}
        values = self.ids(key)
        found = np.array([place.get(value, -1) for value in values], dtype=np.intp)
        if len(rows := np.flatnonzero(found < 0)):
            unknown = listing(dict.fromkeys(repr(values[row]) for row in rows), 8)
            raise self.refuse(
                int(rows[0]),
                f"{known.source} has no {key} {unknown} ({len(rows):,} such {self.unit}s)",
            )
        return found


def _read_json(source: Source) -> Any:
    with source.reading():
        return json.loads(source.text())


def read_results(source: Source) -> Records:
    results = Records(source.name, "result", _read_json(source))
    if not results.items:
        raise InputError(f"{source.name} has no results.")
    return results


def read_truth(path: str) -> tuple[Records, Records, Records]:
    """The images, the categories and the annotations."""
    document = _read_json(one_file(path))
    units = {"images": "image", "categories": "category", "annotations": "annotation"}
    if not isinstance(document, dict) or not units.keys() <= document.keys():
        raise InputError(f"{path} is not a COCO annotations file, which has {listing(units)}.")
    images, categories, annotations = (
        Records(path, unit, document[key]) for key, unit in units.items()
    )
    return images, categories, annotations


def keypoint_count(results: Records) -> int:
    first = results.field("keypoints")[0]
    size = np.size(np.array(first, dtype=object))
    if not size or size % 3:
        raise results.refuse(0, '"keypoints" must hold x, y and a confidence for each keypoint')
    return size // 3
