"""The variants: what each trains its scores on, and how its confidence is read from them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, smooth_l1_loss

from calibrant import heads
from calibrant.conf.recipe import Recipe, Target, VariantName
from calibrant.study.training.images import Batch

if TYPE_CHECKING:
    from calibrant.study.ideal import Observer

LOCATION_WEIGHT = 0.25


class Step(NamedTuple):
    """One network's answers to one batch."""

    position: Tensor
    scores: Tensor
    batch: Batch
    recipe: Recipe

    def location_loss(self) -> Tensor:
        return LOCATION_WEIGHT * smooth_l1_loss(self.position, self.batch.position)

    def error(self) -> Tensor:
        return heads.distance(self.position, self.batch.position)

    def quality(self) -> Tensor:
        exact = heads.quality_target(self.error(), self.recipe.target.scale)
        return (exact + self.batch.target_noise).clamp(0, 1) if self.recipe.target.noise else exact


def _present(step: Step) -> Tensor:
    return heads.confidence_loss(step.scores[:, 0], heads.present_target(step.scores[:, 0]))


def _visible(step: Step) -> Tensor:
    target = heads.visible_target(step.batch.visible * step.batch.labelled)
    mask = step.batch.labelled if step.recipe.data.mask_unlabelled else None
    return heads.confidence_loss(step.scores[:, 0], target, mask)


def _quality(step: Step) -> Tensor:
    return heads.confidence_loss(step.scores[:, 0], step.quality())


def _hit(step: Step) -> Tensor:
    return heads.confidence_loss(step.scores[:, 0], step.error() < step.recipe.target.within)


def _product(step: Step) -> Tensor:
    # As in Wu et al., the quality branch trains on the positives alone.
    return _visible(step) + heads.confidence_loss(
        step.scores[:, 1], step.quality(), step.batch.visible
    )


def _focal(step: Step) -> Tensor:
    return heads.quality_focal_loss(step.scores[:, 0], step.quality(), beta=step.recipe.target.beta)


def log_width(scores: Tensor) -> Tensor:
    """The log of the `spread` head's standard deviation. It starts wide, as early misses are."""
    return (2 - scores[:, 0]).clamp(-4, 7)


def _gaussian_likelihood(step: Step) -> Tensor:
    width = log_width(step.scores)[:, None]
    return (width + 0.5 * ((step.position - step.batch.position) / width.exp()) ** 2).mean()


def _first_score(scores: Tensor, target: Target, dimensions: int) -> Tensor:
    return scores[:, 0]


def _product_logit(scores: Tensor, target: Target, dimensions: int) -> Tensor:
    a, b = scores[:, 0], scores[:, 1]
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
    confidence_loss: Callable[[Step], Tensor] | None
    ideal: Ideal
    uses: tuple[str, ...] = ()
    """Which of `OPTIONAL` its training reads. Changing any other of them retrains nothing."""
    logit: Callable[[Tensor, Target, int], Tensor] = _first_score
    location_loss: Callable[[Step], Tensor] = Step.location_loss
    scores: int = 1


_OF_LABELS = ("data.labelled_rate", "data.mask_unlabelled")
_OF_QUALITY = ("target.scale", "target.noise")
OPTIONAL = (*_OF_LABELS, *_OF_QUALITY, "target.within", "target.beta")
VARIANTS: dict[VariantName, Variant] = {
    "present": Variant(_present, _ALWAYS),
    "visible": Variant(_visible, _VISIBLE, _OF_LABELS),
    "quality": Variant(_quality, _QUALITY, _OF_QUALITY),
    "hit": Variant(_hit, _HIT, ("target.within",)),
    "product": Variant(_product, _BOTH, _OF_LABELS + _OF_QUALITY, _product_logit, scores=2),
    "focal": Variant(_focal, _QUALITY, (*_OF_QUALITY, "target.beta")),
    "spread": Variant(None, _HIT, (), _mass_logit, _gaussian_likelihood),
}


def losses(
    variant: VariantName, recipe: Recipe, position: Tensor, scores: Tensor, batch: Batch
) -> Tensor:
    """The location loss and the confidence loss."""
    step = Step(position + batch.jitter if recipe.train.jitter else position, scores, batch, recipe)
    head = VARIANTS[variant]
    location = head.location_loss(step)
    confidence = head.confidence_loss(step) if head.confidence_loss else torch.zeros_like(location)
    return torch.stack([location, confidence])
