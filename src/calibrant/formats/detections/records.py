"""Results and annotations as COCO has them, checked so that each fault is named with its place."""

import gc
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple
lazy from pydantic_core import from_json

from calibrant.errors import InputError, listing, shorten
from calibrant.formats.locations import one_file
from calibrant.formats.source import Source
from calibrant.numerics.arrays import Array

Record = dict[str, Any]


class _Sides(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """Unlike a tuple, it gives the garbage collector no work."""

    x: float
    y: float
    width: float
    height: float


class Box(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """The usual result, which is parsed three times as fast as a dictionary, and reads as one."""

    image_id: int | str
    category_id: int | str
    score: float
    bbox: _Sides
    file_name: str = ""  # Ultralytics adds it

    def __contains__(self, key: str) -> bool:
        return key in ("image_id", "category_id", "score", "bbox")

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)


@dataclass(frozen=True)
class Records:
    """A JSON list of objects."""

    source: str
    unit: str
    items: list[Any]
    """Each is a `Record`, or each a `Box`."""
    lines: Callable[[int], str] | None = None
    """Names an item's file and line, if they are from YOLO's text files."""

    def __post_init__(self) -> None:
        is_list = isinstance(self.items, list)
        if not (is_list and (self._are_boxes or set(map(type, self.items)) <= {dict})):
            raise InputError(f"{self.source} must hold a list of {self.unit}s, as COCO does.")

    @property
    def _are_boxes(self) -> bool:
        return bool(self.items) and isinstance(self.items[0], Box)

    @property
    def are_yolo(self) -> bool:
        """If so, boxes are shares of their image's width and height, and not pixels."""
        return self.lines is not None

    def place(self, row: int) -> str:
        return self.lines(row) if self.lines else f"{self.source}, {self.unit} {row + 1:,}"

    def refuse(self, row: int, fault: str) -> InputError:
        return InputError(f"{self.place(row)}: {fault}.")

    def have(self, key: str) -> bool:
        """Going by the first."""
        return bool(self.items) and key in self.items[0]

    def field(self, key: str) -> list[Any]:
        getter = attrgetter if self._are_boxes and self.have(key) else itemgetter
        try:
            return list(map(getter(key), self.items))
        except KeyError:
            row = next(i for i, item in enumerate(self.items) if key not in item)
            raise self.refuse(row, f'it has no "{key}"') from None

    def numbers(self, key: str, *shape: int) -> Array:
        def finite(values: Any, shape: tuple[int, ...]) -> Array | None:
            try:
                array = np.asarray(values, dtype=np.float64).reshape(shape)
            except ValueError, TypeError, OverflowError:
                return None
            return array if (np.abs(array) < 1e100).all() else None

        values = self.field(key)
        flat: Any = values
        if self._are_boxes and key == "bbox":
            flat = np.fromiter(
                chain.from_iterable(map(astuple, values)), np.float64, 4 * len(values)
            )
        elif shape and set(map(type, values)) == {list} and len(set(map(len, values))) == 1:
            flat = list(chain.from_iterable(values))  # NumPy reads that three times as fast
        if (array := finite(flat, (len(values), *shape))) is not None:
            return array
        values = msgspec.to_builtins(values)
        row = next((i for i, value in enumerate(values) if finite(value, shape) is None), 0)
        expected = f"{np.prod(shape)} finite numbers" if shape else "a finite number"
        raise self.refuse(row, f'"{key}" is {shorten(values[row])}, but it must be {expected}')

    def ids(self, key: str) -> list[Any]:
        values = self.field(key)
        if not (self._are_boxes or set(map(type, values)) <= {int, str, float}):
            row = next(i for i, value in enumerate(values) if type(value) not in (int, str, float))
            raise self.refuse(
                row, f'"{key}" is {shorten(values[row])}, but it must be a number or text'
            )
        return values

    @staticmethod
    def among(values: list[Any], known: dict[Any, int]) -> Array:
        """The place that `known` gives each item's value, or −1."""
        return np.fromiter(map(known.get, values, repeat(-1), strict=False), np.intp, len(values))

    def places(self, key: str, known: Records) -> Array:
        """Each item's position among the images or categories that its id refers to."""
        found = self.among(self.ids(key), known.numbered("id"))
        self.require_known(key, found < 0, known)
        return found

    def numbered(self, key: str) -> dict[Any, int]:
        return {value: place for place, value in enumerate(self.ids(key))}

    def require_known(self, key: str, unknown: Array, known: Records) -> None:
        if len(rows := np.flatnonzero(unknown)):
            values = listing(dict.fromkeys(repr(self.items[row][key]) for row in rows), 8)
            raise self.refuse(
                int(rows[0]),
                f"{known.source} has no {key} {values} ({len(rows):,} such {self.unit}s)",
            )


class Truth(NamedTuple):
    images: Records
    categories: Records
    annotations: Records

    @property
    def is_lvis(self) -> bool:
        """Whether only some classes were looked for in each image."""
        return self.images.have("neg_category_ids")


def _read_json(source: Source, *, try_boxes: bool = False) -> Any:
    was_collecting = gc.isenabled()
    gc.disable()  # or it would visit a million new objects again and again
    try:
        with source.reading():
            text = source.text()
            if try_boxes:
                with suppress(msgspec.DecodeError):
                    return msgspec.json.decode(text, type=list[Box])
            return from_json(text)
    finally:
        if was_collecting:
            gc.enable()


def read_results(path: str, *, as_written: bool = False) -> Records:
    """`as_written` gives dictionaries, with each key in its place."""
    source = one_file(path)
    return Records(source.name, "result", _read_json(source, try_boxes=not as_written))


def read_truth(path: str) -> Truth:
    document = _read_json(one_file(path))
    units = {"images": "image", "categories": "category", "annotations": "annotation"}
    if not isinstance(document, dict) or not units.keys() <= document.keys():
        raise InputError(f"{path} is not a COCO annotations file, which has {listing(units)}.")
    return Truth(*(Records(path, unit, document[key]) for key, unit in units.items()))


def keypoint_count(results: Records) -> int:
    first = results.field("keypoints")[0]
    size = np.size(np.array(first, dtype=object))
    if not size or size % 3:
        raise results.refuse(0, '"keypoints" must hold x, y and a confidence for each keypoint')
    return size // 3
