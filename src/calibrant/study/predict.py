"""A trained network's predictions on some items, as the columns of a predictions table."""

from collections.abc import Iterable

import torch
from torch import Tensor

from calibrant.conf.recipe import Job
from calibrant.numerics.arrays import Array
from calibrant.study.training.answers import answers
from calibrant.study.training.items import Items
from calibrant.study.training.networks import build
from calibrant.study.training.plugins import blaming


def _of_points(found: dict[str, Tensor]) -> dict[str, Tensor]:
    """A row for each image, or for each keypoint of each."""
    guess, position = found.pop("guess"), found.pop("position")
    for axis, guessed, true in zip("xyz", guess.unbind(-1), position.unbind(-1), strict=False):
        found |= {axis: guessed, f"true_{axis}": true}
    if (absent := position[..., 0].isnan()).any():
        found["present"] = ~absent
    if position.ndim == 3:
        image, keypoint = torch.meshgrid(*map(torch.arange, absent.shape), indexing="ij")
        found = {"image": image, "keypoint": keypoint} | found
    return found


def predict(job: Job, weights: dict[str, Tensor], parts: Iterable[Items]) -> dict[str, Array]:
    """Raw logits and raw errors, so that a new tolerance or bin count never needs the network."""
    network = build(job.recipe.train, job.seed, job.recipe.params)
    with blaming(job.recipe.train.network):
        network.load_state_dict(weights)
        found = answers(job, network, parts)
    if "label" in found:
        columns = {f"logit_{number}": of for number, of in enumerate(found["logits"].T)}
        columns["label"] = found["label"]
    else:
        columns = _of_points(found)
    return {name: values.flatten().contiguous().numpy() for name, values in columns.items()}
