"""A network's answers to held-out items, beside the truth. Nothing here needs the network again."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from calibrant.conf.recipe import Job
from calibrant.heads import distance
from calibrant.study.training.items import Items, Labelled
from calibrant.study.training.networks import Located, check_labels, class_logits
from calibrant.study.training.sources import PART
from calibrant.study.training.variants import log_width, variant_of


def _of_classes(logits: Tensor, label: Tensor) -> dict[str, Tensor]:
    check_labels(logits, label)
    return {"logits": logits, "label": label}


def _of_points(
    job: Job, guess: Tensor, scores: Tensor, position: Tensor, visible: Tensor
) -> dict[str, Tensor]:
    logit = variant_of(job.variant, job.recipe).logit
    found = {
        "logit": logit(scores, job.recipe.target, guess.shape[-1]),
        "error": distance(guess, position).masked_fill(position[..., 0].isnan(), torch.inf),
        "visible": visible > 0,
        "guess": guess,
        "position": position,
    }
    return found | ({"std": log_width(scores).exp()} if job.variant == "spread" else {})


def _outputs(network: nn.Module, items: Items) -> tuple[Tensor, ...]:
    """What is needed of the network's output, and then the truth."""
    output = network(items.inputs)
    found = (
        [class_logits(output, items.label)] if isinstance(items, Labelled) else Located.of(output)
    )
    return *found, *items[1:]


@torch.no_grad()
def answers(job: Job, network: nn.Module, parts: Iterable[Items]) -> dict[str, Tensor]:
    """A classifier's `logits` and `label`, or each point's `logit`, `error` and more."""
    was_training = network.training
    network.eval()
    pieces = [
        _outputs(network, type(items)(*piece))
        for items in parts
        for piece in zip(*(values.split(PART) for values in items), strict=True)
    ]
    network.train(was_training)
    found = [torch.cat(same) for same in zip(*pieces, strict=True)]
    return _of_classes(*found) if len(found) == 2 else _of_points(job, *found)


def logit_and_error(found: dict[str, Tensor]) -> Tensor:
    """Of each prediction. A classifier's is its top class, whose error is 0 or infinite."""
    if "label" not in found:
        return torch.stack([found["logit"].flatten(), found["error"].flatten()])
    top, predicted = found["logits"].max(1)
    others = found["logits"].scatter(1, predicted[:, None], -torch.inf).logsumexp(1)
    return torch.stack([top - others, torch.where(predicted == found["label"], 0, torch.inf)])
