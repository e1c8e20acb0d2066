"""Training batches: a source's items, with the random draws that the recipe's faults need."""

from collections.abc import Iterator

import torch
from torch import Tensor

from calibrant.conf.recipe import Recipe
from calibrant.study.training.chance import generator
from calibrant.study.training.items import Images, Items
from calibrant.study.training.sources import Source, sample

Batch = dict[str, Tensor]
"""The fields of its items, and where the recipe uses them, labelled, target_noise and jitter."""


def batches(
    recipe: Recipe, source: Source, seed: int, device: torch.device, steps: int
) -> Iterator[Batch]:
    """Endless runs of `steps` batches. Each tensor is shaped (steps, batch, ...)."""
    data, shape = recipe.data, (steps, recipe.train.batch)
    chance = generator("chance", seed, device)

    def on_device(items: Items) -> Batch:
        batch = {name: values.to(device) for name, values in items._asdict().items()}
        if isinstance(items, Images):
            draws = torch.rand(items.visible.shape, generator=chance, device=device)
            if data.labelled_rate < 1:
                batch["labelled"] = draws < data.labelled_rate
        return batch

    fixed = on_device(sample(source, "train", data.train_images, seed)) if data.train_images else {}
    fresh = source.training(shape[0] * shape[1], seed, device)
    while True:
        if fixed:
            rows = torch.randint(len(fixed["inputs"]), shape, generator=chance, device=device)
            batch = {name: values[rows] for name, values in fixed.items()}
        else:
            batch = {name: v.unflatten(0, shape) for name, v in on_device(next(fresh)).items()}
        if "position" in batch:
            # Drawn even if unused, so that one fault leaves the other draws as they were.
            noise = torch.randn(batch["visible"].shape, generator=chance, device=device)
            of_points = batch["position"].shape[2:]
            jitter = torch.randn(steps, 1, *of_points, generator=chance, device=device)
            if recipe.target.noise:
                batch["target_noise"] = noise * recipe.target.noise
            if recipe.train.jitter:
                batch["jitter"] = jitter * recipe.train.jitter
        yield batch
