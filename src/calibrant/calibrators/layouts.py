"""Applying a calibrator to scores that are not one row for each case: tags, and maps."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from calibrant.data import checks, maps
from calibrant.data.attributes import Attribute, Attributes, taken
from calibrant.data.checks import ARRAYS, Locator
from calibrant.data.classes import tags_of
from calibrant.data.columns import TAG
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array

if TYPE_CHECKING:
    from calibrant.calibrators.base import Calibrator


def predict_tags(
    calibrator: Calibrator, given: Array, attributes: Attributes, where: Locator = ARRAYS
) -> Array:
    """`Calibrator.predict`, for a matrix with a column for each tag."""
    width = calibrator.written.tags
    if given.shape[1:] != (width,):
        raise InputError(
            f"This calibrator is for {width} tags, but the scores have the shape {given.shape}."
        )
    rows, tag = np.divmod(np.arange(given.size), width)
    for name, attribute in attributes.items():
        checks.same_length(score=given, **{f'column "{name}"': attribute.values})
    inputs = taken(attributes, rows) | {
        TAG: Attribute.of(TAG, tags_of(calibrator.columns_, width)).take(tag)
    }
    if place := where.place:
        where = replace(where, place=lambda cell: place(cell // width))
    return calibrator.predict_checked(
        calibrator.written.checked(given.ravel(), where), inputs
    ).reshape(-1, width)


def takes_as_maps(calibrator: Calibrator, shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 or (len(shape) == 2 and calibrator.written.masks)


def predict_maps(calibrator: Calibrator, scores: Any) -> Array:
    """`Calibrator.predict`, for maps of scores. Any axis of classes is found by its length."""
    array = checks.plain_array(scores)
    axis = class_axis(calibrator, array.shape)
    mapped = np.empty(array.shape, np.result_type(array, np.float32))
    source, target = (
        (array, mapped) if axis is None else (np.moveaxis(a, axis, -1) for a in (array, mapped))
    )
    for part in maps.parts(source.shape, has_classes=axis is not None):
        rows = source[part].reshape(-1, *source.shape[-1:] if axis else ())
        target[part] = calibrator.predict(rows).reshape(target[part].shape)
    return mapped


def class_axis(calibrator: Calibrator, shape: tuple[int, ...]) -> int | None:
    """Of maps of scores. None if it takes one score at a time."""
    if calibrator.inputs_ or calibrator.written.multilabel:
        raise InputError(f"This calibrator takes rows, and not an array of the shape {shape}.")
    return (
        maps.axis_of_length(shape, calibrator.classes_, calibrator.written.class_axis)
        if calibrator.classes_
        else None
    )
