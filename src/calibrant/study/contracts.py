"""Trying a user's code on a few items, so that a broken contract is found before any training."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from calibrant.calibrators import METHODS
from calibrant.conf.loader import flatten
from calibrant.conf.recipe import HEADS, LOSSES, Job, is_own
from calibrant.conf.schema import STUDY_FIGURES, Study
from calibrant.errors import InputError, listing, suggest
from calibrant.study.training.chance import CPU, OwnRandomness, generator
from calibrant.study.training.items import Images, Items, Labelled, Split
from calibrant.study.training.networks import build
from calibrant.study.training.plugins import blaming, parameters_of
from calibrant.study.training.sources import Drawn, Finite, Source, sample, source_of
from calibrant.study.training.variants import variant_of
from calibrant.study.trial import try_a_step

FEW = 5
POOL = 1_000  # two such draws from a set of 100,000 share about ten items
OF_POINTS = (
    *("data.labelled_rate", "data.mask_unlabelled", "target.scale", "target.within"),
    *("target.noise", "train.jitter", "train.location_loss", "eval.good_within"),
)
"""The settings that mean nothing to a classifier."""


def check_params(studies: Sequence[Study]) -> None:
    """Each must be taken by some callable, at some point of the sweep."""
    given = {name for study in studies for name in study.params}
    callables = {name for study in studies for name in study.callables} if given else set()
    taken = {parameter for name in callables for parameter in parameters_of(name)}
    if unused := sorted(given - taken):
        takers = f"none of {listing(sorted(callables))}" if callables else "no callable of yours"
        raise InputError(
            f"params.{unused[0]} would have no effect: {takers} has a parameter of that name."
            + suggest(unused[0], taken)
        )


def check(study: Study, gated: Sequence[str] = ()) -> None:
    """One point of a sweep. `gated` names the figures that the whole has gates on."""
    source = source_of(study.data, study.params)
    items = _few_items(study, source)
    _check_settings(study, isinstance(items, Labelled), gated)
    for job in {job.variant: job for job in study.jobs()}.values():
        if job.callables:
            _check_network(job, items)
            _check_step(job, source)


def _few_items(study: Study, source: Source) -> Items:
    """Of the training split, once the others are seen to be like it."""
    name, train = study.data.own, sample(source, "train", FEW)
    for split in ("calibration", "test") if name else ():
        items = sample(source, split, FEW)
        if [t.shape[1:] for t in items[1:]] != [t.shape[1:] for t in train[1:]]:
            raise InputError(f"{name} gives its {split} items in other shapes than those of train.")
    if isinstance(source, Finite):
        _refuse_one_set(str(name), source)
    elif name:
        _refuse_one_pool(name, source)
    return train


def _each_of(items: Items) -> frozenset[int]:
    """A hash of each distinct item."""
    rows = zip(*(values.detach().numpy() for values in items), strict=True)
    return frozenset(hash(tuple(values.tobytes() for values in row)) for row in rows)


def _refuse_one_pool(name: str, source: Drawn) -> None:
    """A source may ignore its split only if it makes new items, rather than picking from a set."""

    def drawn(count: int, split: Split, seed: int) -> frozenset[int]:
        return _each_of(source.draw(count, generator("train", seed), split))

    if drawn(FEW, "train", 0) != drawn(FEW, "test", 0):
        return
    if len(drawn(POOL, "train", 0) & drawn(POOL, "test", 1)) >= FEW:
        raise InputError(
            f"{name} gives some of the same items for train and test, so the figures would flatter "
            "the networks. Give each split its own items, and draw them with rng."
        )


def _refuse_one_set(name: str, source: Finite) -> None:
    """A callable that ignores its split would have the networks judged on what they trained on."""
    first: dict[tuple[int, frozenset[int]], str] = {}
    for split in ("train", "calibration", "test"):
        size = source.size(split)
        [items] = source.read(split, [[0, size // 2, size - 1]], generator("train", 0))
        if (other := first.setdefault((size, _each_of(items)), split)) != split:
            raise InputError(
                f"{name} gives the same items for {other} and {split}, so the figures would "
                "flatter the networks. Give each split its own items."
            )


def _check_settings(study: Study, classifies: bool, gated: Sequence[str]) -> None:
    what = f"{study.data.own} gives" if study.data.own else "the dots have"
    what += " labels" if classifies else " positions"
    known = LOSSES if classifies else HEADS
    if stray := [name for name in study.variants if name not in known and not is_own(name)]:
        raise InputError(
            f"The variant {stray[0]} does not apply, since {what}. "
            f"Set variants to some of [{', '.join(known)}], or to your own."
        )
    now, usual = (flatten(config.model_dump()) for config in (study, Study()))
    for name in OF_POINTS if classifies else ("target.smoothing",):
        if now[name] != usual[name]:
            raise InputError(f"{name} would have no effect, since {what}.")
    if classifies and not study.train.is_own:
        raise InputError(f"Set train.network to your own module:callable, since {what}.")
    if study.train.location_loss and "spread" in study.variants:
        raise InputError("spread has its own location loss, so it cannot take train.location_loss.")
    method = METHODS.get(study.eval.calibrator)
    if method and not (method.multiclass if classifies else method.binary):
        raise InputError(f"eval.calibrator cannot be {method.method}, since {what}.")
    for name in gated if classifies else ():
        if name.rpartition(".")[2] in STUDY_FIGURES:
            raise InputError(f"There is no figure {name}, since {what}.")


def _shapes(output: Any) -> str:
    if isinstance(output, tuple | list):
        return " and ".join(map(_shapes, output))
    return str(tuple(output.shape)) if isinstance(output, Tensor) else f"a {type(output).__name__}"


def _fits_points(output: Any, items: Images, fewest_scores: int) -> bool:
    if not isinstance(output, tuple | list) or len(output) < 2:
        return False
    position, scores = output[:2]
    if not (isinstance(position, Tensor) and isinstance(scores, Tensor)):
        return False
    points = items.visible.shape
    has_scores = scores.shape[: len(points)] == points and scores.ndim <= len(points) + 1
    enough = scores.numel() >= fewest_scores * items.visible.numel()
    return position.shape == items.position.shape and has_scores and enough


def _check_network(job: Job, items: Items) -> None:
    name, count = job.recipe.train.network, len(items.inputs)
    network = build(job.recipe.train, job.seed, job.recipe.params).eval()
    with blaming(name), torch.no_grad(), OwnRandomness(job.seed, CPU):
        output = network(items.inputs)
    if isinstance(items, Labelled):
        fits = isinstance(output, Tensor) and output.ndim in (1, 2) and len(output) == count
        wanted = f"logits ({count}, classes)"
    else:
        scores, points = variant_of(job.variant, job.recipe).scores, tuple(items.visible.shape)
        fits = _fits_points(output, items, scores)
        logits = points if scores == 1 else (*points, scores)
        wanted = f"positions {tuple(items.position.shape)} and, for {job.variant}, logits {logits}"
    if not fits:
        raise InputError(
            f"For {count} items, {name} must return {wanted}. It gave {_shapes(output)}."
        )


def _check_step(job: Job, source: Source) -> None:
    if not try_a_step(job, source).isfinite().all():
        raise InputError(
            f"The first step's loss or gradient is not a number. Look in {listing(job.callables)}. "
            "An absent point's position is NaN, which multiplying by 0 does not remove."
        )
