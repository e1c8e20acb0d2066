"""A network's answers to held-out items, beside the truth. Nothing here needs the network again."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from calibrant.conf.recipe import Job
from calibrant.heads import distance
from calibrant.study.training.items import Images, Items, Labelled
from calibrant.study.training.networks import Located, check_labels, class_logits
from calibrant.study.training.sources import PART
from calibrant.study.training.variants import log_width, variant_of


def _of_points(job: Job, found: Located, truth: Images) -> dict[str, Tensor]:
    logit = variant_of(job.variant, job.recipe).logit
    absent = truth.position[..., 0].isnan()
    answers = {
        "logit": logit(found.scores, job.recipe.target, found.position.shape[-1]),
        "error": distance(found.position, truth.position).masked_fill(absent, torch.inf),
        "visible": truth.visible > 0,
        "guess": found.position,
        "position": truth.position,
    }
    return answers | ({"std": log_width(found.scores).exp()} if job.variant == "spread" else {})


def _of_part(job: Job, network: nn.Module, items: Items) -> dict[str, Tensor]:
    output = network(items.inputs)
    if isinstance(items, Labelled):
        check_labels(logits := class_logits(output, items.label), items.label)
        return {"logits": logits, "label": items.label}
    return _of_points(job, Located.of(output), items)


@torch.no_grad()
def answers(job: Job, network: nn.Module, parts: Iterable[Items]) -> dict[str, Tensor]:
    """A classifier's `logits` and `label`, or each point's `logit`, `error` and more."""
    was_training = network.training
    network.eval()
    found = [
        _of_part(job, network, type(items)(*piece))
        for items in parts
        for piece in zip(*(values.split(PART) for values in items), strict=True)
    ]
    network.train(was_training)
    return {name: torch.cat([part[name] for part in found]) for name in found[0]}


def logit_and_error(found: dict[str, Tensor]) -> Tensor:
    """Of each prediction. A classifier's is its top class, whose error is 0 or infinite."""
    if "label" not in found:
        return torch.stack([found["logit"].flatten(), found["error"].flatten()])
    top, predicted = found["logits"].max(1)
    others = found["logits"].scatter(1, predicted[:, None], -torch.inf).logsumexp(1)
    return torch.stack([top - others, torch.where(predicted == found["label"], 0, torch.inf)])
