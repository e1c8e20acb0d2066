"""What the machines that will train can do, which settles each `auto` of a recipe."""

from typing import NamedTuple

import torch

from calibrant.conf.recipe import Job
from calibrant.numerics.arrays import cores
from calibrant.study.training import devices
from calibrant.study.training.images import CPU


class Hardware(NamedTuple):
    gpus: int
    cpus: int
    gpu_bfloat16: bool
    """Whether every GPU has it."""
    cpu_bfloat16: bool
    name: str = "this machine"

    def resolve(self, job: Job) -> Job:
        """The job with the device and the precision that it will really use."""
        train = job.recipe.train
        on_gpu = devices.uses_gpu(train, self.gpus, self.name)
        precision = devices.precision(train, self.gpu_bfloat16 if on_gpu else self.cpu_bfloat16)
        train = train.model_copy(
            update={"device": "cuda" if on_gpu else "cpu", "precision": precision}
        )
        return job._replace(recipe=job.recipe.model_copy(update={"train": train}))


def this_machine() -> Hardware:
    gpus = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
    on_all = all(map(devices.has_bfloat16, gpus))
    return Hardware(len(gpus), cores(), on_all, devices.has_bfloat16(CPU))
