"""What a study needs before it starts."""

from collections.abc import Sequence

import torch

from calibrant.conf.loader import Point, expand
from calibrant.conf.schema import Study
from calibrant.study.kept import Kept
from calibrant.training import devices, trainer
from calibrant.training.data import held_out
from calibrant.training.fingerprint import fingerprints
from calibrant.training.settings import Job


def check(study: Study, *, local: bool) -> None:
    """Refuse a missing device, or a user's network or source that breaks the contract."""
    jobs = [job for point in expand(study) for job in point.study.jobs()]
    for job in {(job.recipe, job.variant): job for job in jobs}.values():
        if local:
            devices.uses_gpu(job.recipe.train, torch.cuda.device_count())
        if job.recipe.uses_own_code:
            trainer.check(job)
            held_out(job.recipe.data, 4, "test")


def plan(
    points: Sequence[Point], kept: Kept, *, fresh: bool
) -> tuple[dict[Job, str], dict[Job, str]]:
    """The key of each distinct network, and of those that need training."""
    keys = fingerprints(list(dict.fromkeys(job for point in points for job in point.study.jobs())))
    return keys, {job: key for job, key in keys.items() if fresh or kept.get(key) is None}
