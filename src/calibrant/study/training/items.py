"""What a study learns from, and the checks on what a user's code gives as such."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from calibrant.errors import InputError

Split = Literal["train", "calibration", "test", "probe"]
SHAPES = (
    "inputs (n, ...), positions (n, d) and visibility (n,); for K keypoints, positions (n, K, d) "
    "and visibility (n, K); or for a classifier, inputs and labels (n,)"
)


class Images(NamedTuple):
    """Inputs with one position each, or one for each keypoint. An absent point's is NaN."""

    inputs: Tensor
    position: Tensor
    visible: Tensor


class Labelled(NamedTuple):
    """Inputs with the number of each one's class."""

    inputs: Tensor
    label: Tensor


Items = Images | Labelled


def joined(parts: Sequence[Items]) -> Items:
    return (
        parts[0] if len(parts) == 1 else type(parts[0])(*map(torch.cat, zip(*parts, strict=True)))
    )


def checked(given: Any, name: str) -> Items:
    """What the user's callable `name` gave."""
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        found = f"{len(given)} values" if isinstance(given, tuple | list) else type(given).__name__
        raise InputError(f"{name} must give a tuple of {SHAPES}. It gave {found}.")
    try:
        inputs, *truth = (torch.as_tensor(values).cpu() for values in given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} must give tensors or arrays of numbers, with a class as its number from 0."
        ) from error
    inputs, last = inputs.float() if inputs.is_floating_point() else inputs, truth[-1]
    is_sound = inputs.shape[:1] == last.shape[:1] and (
        last.ndim == 1
        if len(truth) == 1
        else last.ndim in (1, 2) and truth[0].shape[:-1] == last.shape
    )
    if not is_sound:
        shapes = ", ".join(str(tuple(values.shape)) for values in (inputs, *truth))
        raise InputError(f"{name} must give {SHAPES}. It gave {shapes}.")
    if len(truth) == 1:
        return Labelled(inputs, _labels(last, name))
    return Images(inputs, *_points(truth[0].float(), last.float(), name))


def _labels(label: Tensor, name: str) -> Tensor:
    if (wrong := (label < 0) | (label != label.long())).any():
        raise InputError(
            f"{name} gave the label {label[wrong][0].item():g}, but a label is its class's number, "
            "from 0."
        )
    return label.long()


def _points(position: Tensor, visible: Tensor, name: str) -> tuple[Tensor, Tensor]:
    if (wrong := ~((visible >= 0) & (visible <= 1))).any():
        raise InputError(
            f"{name} gave the visibility {visible[wrong][0].item():g}, but it must be 0 or 1. "
            "For COCO's flags give v == 2, and NaN as the position where v == 0."
        )
    absent = ~position.isfinite().all(-1)
    if (absent & (visible > 0)).any():
        raise InputError(
            f"{name} gave a point that is visible, but whose position is not a number."
        )
    return position.masked_fill(absent[..., None], torch.nan), visible
