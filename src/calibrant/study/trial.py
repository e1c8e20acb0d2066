"""One training step of a user's code, on the CPU."""

import torch
from torch import Tensor

from calibrant.conf.recipe import Job
from calibrant.study.training.batches import batches
from calibrant.study.training.chance import CPU, OwnRandomness
from calibrant.study.training.networks import build
from calibrant.study.training.plugins import blaming
from calibrant.study.training.sources import Source
from calibrant.study.training.stacks import InTurn

MOST_ITEMS = 32


def try_a_step(job: Job, source: Source) -> Tensor:
    """The two losses and the gradient's norm. They do not depend on the job's seed."""
    recipe = job.recipe
    train = recipe.train.model_copy(update={"batch": min(recipe.train.batch, MOST_ITEMS)})
    data = recipe.data.model_copy(update={"train_images": None})
    job = job._replace(recipe=recipe.model_copy(update={"train": train, "data": data}), seed=0)
    batch = next(batches(job.recipe, source, job.seed, CPU, 1))
    stack = InTurn([job], [build(train, job.seed, recipe.params)], False, batch)
    with blaming(train.network), OwnRandomness(job.seed, CPU):
        [losses] = stack.backward(batch)
    return torch.cat([losses, stack.gradient(0).norm()[None]])
