"""What some networks of one recipe minimise, from their outputs and a batch.

The networks run along the first axis of each tensor, in the order of their variants' names.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from calibrant import heads
from calibrant.conf.recipe import Recipe, Target, is_own
from calibrant.errors import InputError
from calibrant.study.training.batches import Batch
from calibrant.study.training.networks import Located, check_labels, class_logits
from calibrant.study.training.plugins import blaming, bound
from calibrant.study.training.variants import VARIANTS, Step, variant_of

Objective = Callable[[Any, Batch], Tensor]
"""Gives each network's two losses: that of its location, and that of its confidence."""


def _cross_entropy(of_label: Tensor, of_all: Tensor, target: Target) -> Tensor:
    return -of_label


def _smoothed(of_label: Tensor, of_all: Tensor, target: Target) -> Tensor:
    return -torch.lerp(of_label, of_all.mean(-1), target.smoothing)


def _focal(of_label: Tensor, of_all: Tensor, target: Target) -> Tensor:
    return -of_label * (-of_label.expm1()).clamp(min=1e-12) ** target.beta


CLASS_LOSSES = {"cross-entropy": _cross_entropy, "smoothed": _smoothed, "focal": _focal}
"""Each item's loss, from the log-probability of its label and those of all the classes."""


def settings_used(variant: str) -> tuple[str, ...]:
    """Which of `variants.OPTIONAL` decide its weights."""
    if variant in VARIANTS:
        return VARIANTS[variant].uses
    if is_own(variant):
        return ("data.labelled_rate",)
    return ("target.smoothing",) if variant == "smoothed" else ()


def place_in_stack(variant: str) -> tuple[int, str]:
    return list(VARIANTS).index(variant) if variant in VARIANTS else -1, variant


def _own_loss(name: str, recipe: Recipe) -> Callable[..., Tensor]:
    """A user's loss sees one network at a time, so that it cannot mix them."""
    own = bound(name, recipe.params)

    def of_one(index: int, arguments: tuple[Any, ...]) -> Tensor:
        with blaming(name):
            loss = own(*tree_map_only(Tensor, lambda values: values[index], arguments))
        if not isinstance(loss, Tensor) or not loss.requires_grad:
            raise InputError(f"{name} must return a loss: a tensor that depends on the network.")
        return loss.float().mean()

    return lambda *given: torch.stack([of_one(i, given) for i in range(len(given[-1]))])


def _classifying(recipe: Recipe, names: Sequence[str]) -> Objective:
    runs = {name: len(list(run)) for name, run in groupby(names)}
    own = {name: _own_loss(name, recipe) for name in runs if is_own(name)}

    def of_variant(name: str, output: Tensor, logits: Tensor, label: Tensor) -> Tensor:
        if name in own:
            return own[name](output.float(), label)
        of_all = logits.log_softmax(-1)
        of_label = of_all.gather(-1, label[..., None]).squeeze(-1)
        return CLASS_LOSSES[name](of_label, of_all, recipe.target).mean(1)

    def objective(output: Tensor, batch: Batch) -> Tensor:
        logits, sizes = class_logits(output, batch["label"]), list(runs.values())
        check_labels(logits, batch["label"])
        parts = (values.split(sizes) for values in (output, logits, batch["label"]))
        losses = list(map(of_variant, runs, *parts, strict=True))
        return torch.nn.functional.pad(torch.cat(losses)[:, None], (1, 0))

    return objective


def _locating(recipe: Recipe, names: Sequence[str]) -> Objective:
    distinct = {name: variant_of(name, recipe) for name in names}
    variants = [distinct[name] for name in names]
    own = _own_loss(name, recipe) if (name := recipe.train.location_loss) else None

    def objective(output: Any, batch: Batch) -> Tensor:
        guess, scores = Located.of(output)
        guess = guess + batch["jitter"] if recipe.train.jitter else guess
        truth = batch["position"]
        found = {"guess": guess, "scores": scores, "error": heads.distance(guess, truth)}
        if recipe.data.own:  # only a user's points can be absent
            known = found["known"] = ~truth[..., 0].isnan()
            found["error"] = found["error"].where(known, torch.inf)
            found["position"] = truth.nan_to_num()
        step = Step(variants, recipe, batch | found)
        location = own(output, truth, step.visible) if own else step.by_variant("location_loss")
        return torch.stack([location, step.by_variant("confidence_loss")], 1)

    return objective


def objective_of(recipe: Recipe, variants: Sequence[str], batch: Batch) -> Objective:
    """For batches like this one."""
    return (_classifying if "label" in batch else _locating)(recipe, variants)
