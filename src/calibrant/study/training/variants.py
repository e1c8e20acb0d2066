"""The variants of a head: what each trains its scores on, and how its confidence is read."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, smooth_l1_loss

from calibrant import heads
from calibrant.conf.recipe import Recipe, Target, is_own
from calibrant.errors import InputError
from calibrant.study.training.batches import Batch
from calibrant.study.training.plugins import Params, blaming, bound

if TYPE_CHECKING:
    from calibrant.study.ideal import Observer

LOCATION_WEIGHT = 0.25


class Step(NamedTuple):
    """Some networks' answers to a batch. The networks run along each tensor's first axis."""

    variants: list[Variant]
    recipe: Recipe
    tensors: Batch
    """The batch, and `guess`, `scores` and `error`. With absent points, `known` marks the rest."""

    def __getattr__(self, name: str) -> Tensor:
        return self.tensors[name]

    def by_variant(self, part: str) -> Tensor:
        """That part of each network's variant. Neighbours that share it compute it together."""
        runs = [(f, list(run)) for f, run in groupby(self.variants, lambda v: getattr(v, part))]
        if len(runs) == 1:
            return runs[0][0](self)
        sizes = [len(run) for _, run in runs]
        parts = zip(*(values.split(sizes) for values in self.tensors.values()), strict=True)
        return torch.cat(
            [
                function(Step(run, self.recipe, dict(zip(self.tensors, own, strict=True))))
                for (function, run), own in zip(runs, parts, strict=True)
            ]
        )


def _present(step: Step) -> Tensor:
    known = step.tensors.get("known")
    return heads.present_target(step.error) if known is None else known.float()


def _visible(step: Step) -> Tensor:
    labelled = step.tensors.get("labelled")
    return heads.visible_target(step.visible if labelled is None else step.visible * labelled)


def _quality(step: Step) -> Tensor:
    exact = heads.quality_target(step.error, step.recipe.target.scale)
    return (exact + step.target_noise).clamp(0, 1) if step.recipe.target.noise else exact


def _hit(step: Step) -> Tensor:
    return (step.error < step.recipe.target.within).float()


def _cross_entropy(step: Step) -> Tensor:
    return heads.stacked_loss(step.scores[..., 0], step.by_variant("target"))


def _masked(step: Step) -> Tensor:
    return heads.stacked_loss(step.scores[..., 0], _visible(step), step.labelled)


def _product(step: Step) -> Tensor:
    # As in Wu et al., the quality branch trains on the positives alone.
    visibility, quality = step.scores[..., :2].unbind(-1)
    mask = step.tensors.get("labelled") if step.recipe.data.mask_unlabelled else None
    return heads.stacked_loss(visibility, _visible(step), mask) + heads.stacked_loss(
        quality, _quality(step), step.visible
    )


def _focal(step: Step) -> Tensor:
    return heads.stacked_loss(step.scores[..., 0], _quality(step), beta=step.recipe.target.beta)


def _no_loss(step: Step) -> Tensor:
    return step.error.new_zeros(len(step.variants))


def _mean_over_points(step: Step, losses: Tensor) -> Tensor:
    known = step.tensors.get("known")
    return heads.mean_of_each(losses, None if known is None else known[..., None].expand_as(losses))


def _smooth_l1(step: Step) -> Tensor:
    losses = smooth_l1_loss(step.guess, step.position, reduction="none")
    return LOCATION_WEIGHT * _mean_over_points(step, losses)


def log_width(scores: Tensor) -> Tensor:
    """The log of the `spread` head's standard deviation. It starts wide, as early misses are."""
    return (2 - scores[..., 0]).clamp(-4, 7)


def _gaussian_likelihood(step: Step) -> Tensor:
    width = log_width(step.scores)[..., None]
    return _mean_over_points(step, width + 0.5 * ((step.guess - step.position) / width.exp()) ** 2)


def _first_score(scores: Tensor, target: Target, dimensions: int) -> Tensor:
    return scores[..., 0]


def _product_logit(scores: Tensor, target: Target, dimensions: int) -> Tensor:
    a, b = scores[..., 0], scores[..., 1]
    return (
        logsigmoid(a)
        + logsigmoid(b)
        - torch.logaddexp(logsigmoid(-a), logsigmoid(a) + logsigmoid(-b))
    )


def _mass_logit(scores: Tensor, target: Target, dimensions: int) -> Tensor:
    reach = (0.5 * (target.within / log_width(scores).double().exp()) ** 2).clamp(max=600)
    shape = torch.full_like(reach, dimensions / 2)
    inside, outside = torch.special.gammainc(shape, reach), torch.special.gammaincc(shape, reach)
    return (inside.clamp(min=1e-300).log() - outside.log()).float()


class Ideal(NamedTuple):
    """What a perfect head of a variant would say."""

    target: Callable[[Tensor, Tensor, Target], Tensor]
    """The clean target, from each prediction's error and visibility."""
    expectation: Callable[[Observer, Tensor, Target], Tensor]
    """E[target | image], given the network's own predicted position."""


_ALWAYS = Ideal(lambda e, v, t: torch.ones_like(v), lambda o, p, t: torch.ones_like(o.visible))
_VISIBLE = Ideal(lambda e, v, t: v, lambda o, p, t: o.visible)
_HIT = Ideal(lambda e, v, t: (e < t.within).float(), lambda o, p, t: o.hit(p, t.within))
_QUALITY = Ideal(
    lambda e, v, t: heads.quality_target(e, t.scale), lambda o, p, t: o.quality(p, t.scale)
)
_BOTH = Ideal(
    lambda e, v, t: heads.quality_target(e, t.scale) * v,
    lambda o, p, t: o.quality(p, t.scale, visible_only=True),
)


class Variant(NamedTuple):
    target: Callable[[Step], Tensor]
    ideal: Ideal
    uses: tuple[str, ...] = ()
    """Which of `OPTIONAL` its training reads. Changing any other of them retrains nothing."""
    confidence_loss: Callable[[Step], Tensor] = _cross_entropy
    location_loss: Callable[[Step], Tensor] = _smooth_l1
    logit: Callable[[Tensor, Target, int], Tensor] = _first_score
    scores: int = 1


_OF_LABELS = ("data.labelled_rate", "data.mask_unlabelled")
_OF_QUALITY = ("target.scale", "target.noise")
OPTIONAL = (*_OF_LABELS, *_OF_QUALITY, "target.within", "target.beta", "target.smoothing")
VARIANTS: dict[str, Variant] = {
    "present": Variant(_present, _ALWAYS),
    "visible": Variant(_visible, _VISIBLE, _OF_LABELS),
    "quality": Variant(_quality, _QUALITY, _OF_QUALITY),
    "hit": Variant(_hit, _HIT, ("target.within",)),
    "product": Variant(
        _quality, _BOTH, _OF_LABELS + _OF_QUALITY, _product, logit=_product_logit, scores=2
    ),
    "focal": Variant(_quality, _QUALITY, (*_OF_QUALITY, "target.beta"), _focal),
    "spread": Variant(_hit, _HIT, (), _no_loss, _gaussian_likelihood, _mass_logit),
}
"""Those that differ only in their targets come first, so that a stack takes them as one loss."""


def _checked_target(name: str, own: Callable[..., Any], error: Tensor, visible: Tensor) -> Tensor:
    with blaming(name):
        target = torch.as_tensor(own(error.clone(), visible.clone()), device=error.device).float()
    if target.shape != error.shape:
        raise InputError(
            f"{name} must return a target for each error, {tuple(error.shape)}. "
            f"It gave {tuple(target.shape)}."
        )
    if (wrong := ~((target >= 0) & (target <= 1) | error.isnan())).any():
        raise InputError(
            f"{name} gave {target[wrong][0]:g} for an error of {error[wrong][0]:g}, "
            "but a target lies in [0, 1]."
        )
    return target


def _own_variant(name: str, params: Params) -> Variant:
    target = partial(_checked_target, name, bound(name, params))
    return Variant(
        lambda step: torch.stack(list(map(target, step.error, _visible(step), strict=True))),
        Ideal(lambda e, v, t: target(e, v), lambda o, p, t: o.expected(target, p)),
    )


def variant_of(name: str, recipe: Recipe) -> Variant:
    if is_own(name):
        return _own_variant(name, recipe.params)
    if name == "visible" and recipe.data.mask_unlabelled and recipe.data.labelled_rate < 1:
        return VARIANTS[name]._replace(confidence_loss=_masked)
    return VARIANTS[name]
