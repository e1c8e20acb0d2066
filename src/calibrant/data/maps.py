"""Arrays of three or more axes, such as segmentation maps: items, then positions and classes."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from calibrant import limits
from calibrant.data import checks
from calibrant.data.classes import column_names
from calibrant.errors import InputError, listing

Shape = tuple[int, ...]
Part = tuple[Any, ...]
ROOMIER = 3  # how many times larger than a table's a block may be, since nothing is parsed


def without_ones(shape: Shape) -> Shape:
    """A channel axis of length 1 says nothing."""
    return (*shape[:1], *(length for length in shape[1:] if length != 1))


def _only(axes: list[int], shape: Shape, usual: int | None) -> int:
    """`usual` is where the classes were in other arrays from the same model."""
    if usual is not None and usual % len(shape) in axes:
        return usual % len(shape)
    if len(axes) > 1:
        raise InputError(
            f"The scores have the shape {shape}, and any of the axes {listing(axes)} could be the "
            "classes'. Move that axis last, and flatten to (items, positions, classes), with a "
            "number of positions unlike that of the classes."
        )
    return axes[0]


def are_masks(scores: Any, labels: Any) -> bool:
    """Whether two matrices are plainly a label for each score, and not each row's one class."""
    shape = tuple(getattr(scores, "shape", ()))
    if len(shape) != 2 or shape[1] < 2 or tuple(getattr(labels, "shape", ())) != shape:
        return False
    if column_names(scores) or column_names(labels) or not shape[0]:
        return False
    step = 1 + math.prod(shape) // 1_000_000
    some = np.asarray(checks.plain_array(labels[::step]))
    are_whole = some.dtype.kind in "biuf" and bool((some == some.astype(float).round()).all())
    return are_whole and bool(((some == 1).sum(1) == 1).mean() < 0.5)


def class_axis(scores: Shape, labels: Shape, usual: int | None = None) -> int | None:
    """The axis that the labels lack. None if each score has a label of its own."""
    wanted = without_ones(labels)
    if without_ones(scores) == wanted:
        return None
    rest = {k: without_ones(scores[:k] + scores[k + 1 :]) for k in range(1, len(scores))}
    if not (axes := [axis for axis, shape in rest.items() if shape == wanted]):
        raise InputError(
            f"The scores have the shape {scores}, and the labels {labels}. The labels need the "
            "scores' shape, less any axis of classes."
        )
    return _only(axes, scores, usual)


def as_usual(axis: int | None, shape: Shape) -> int | None:
    """So that the last stays the last in an array with more axes."""
    return -1 if axis == len(shape) - 1 else axis


def refuse_one_hot(name: str, labels: Any) -> None:
    """Taken one by one, the scores of classes would answer another question."""
    first = labels[: max(1, 100_000 // labels[0].size)]
    for axis in range(1, labels.ndim) if labels.ndim > 2 and first.dtype.kind in "biuf" else ():
        ones = (first == 1).sum(axis)
        if labels.shape[axis] > 1 and ones.max() == 1 and ones.mean() > 0.5:
            raise InputError(
                f'"{name}" is one-hot along axis {axis}. Give each position\'s class instead, as '
                f"argmax({axis}) does, with a label to ignore where it has none."
            )


def axis_of_length(shape: Shape, classes: int, usual: int | None) -> int:
    if not (axes := [axis for axis in range(1, len(shape)) if shape[axis] == classes]):
        raise InputError(
            f"This calibrator is for {classes} classes, but the scores have the shape {shape}."
        )
    return _only(axes, shape, usual)


def parts(shape: Shape, *, has_classes: bool) -> Iterator[Part]:
    """Indices that cover an array in order, a block at a time. Any classes are on its last axis."""
    positions, width = (shape[:-1], shape[-1]) if has_classes else (shape, 1)
    most = limits.block_rows(width // ROOMIER)
    axis = next(k for k in range(len(positions)) if math.prod(positions[k + 1 :]) <= most)
    pieces = math.ceil(positions[axis] / (most // math.prod(positions[axis + 1 :])))
    step = math.ceil(positions[axis] / pieces)
    for outer in np.ndindex(positions[:axis]):
        for start in range(0, positions[axis], step):
            yield *(slice(k, k + 1) for k in outer), slice(start, start + step)
