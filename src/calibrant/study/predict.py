"""A trained network's predictions on a set of images, as the columns of a predictions table."""

from torch import Tensor

from calibrant.conf.recipe import Job
from calibrant.heads import distance
from calibrant.numerics.arrays import Array
from calibrant.study.training.images import Images
from calibrant.study.training.networks import build, infer
from calibrant.study.training.plugins import blaming
from calibrant.study.training.variants import VARIANTS, log_width


def predict(job: Job, weights: dict[str, Tensor], images: Images) -> dict[str, Array]:
    """Raw logits and raw errors, so that a new tolerance or bin count never needs the network."""
    network = build(job.recipe.train, job.seed)
    with blaming(job.recipe.train.network):
        network.load_state_dict(weights)
        position, scores = infer(network, images.inputs)
    columns = {
        "logit": VARIANTS[job.variant].logit(scores, job.recipe.target, position.shape[1]),
        "error": distance(position, images.position),
        "visible": images.visible > 0,
    }
    for axis, guess, true in zip("xyz", position.T, images.position.T, strict=False):
        columns |= {axis: guess, f"true_{axis}": true}
    if job.variant == "spread":
        columns["std"] = log_width(scores).exp()
    return {name: values.contiguous().numpy() for name, values in columns.items()}
