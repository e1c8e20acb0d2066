"""What the machines that will train can do, which settles each `auto` of a recipe."""

from typing import NamedTuple

import torch

from calibrant.conf.loader import expand
from calibrant.conf.recipe import Job
from calibrant.conf.schema import Study
from calibrant.numerics.arrays import cores
from calibrant.runtime import gpus
from calibrant.study.training import devices
from calibrant.study.training.chance import CPU


class Hardware(NamedTuple):
    gpus: int
    cpus: int
    gpu_bfloat16: bool
    """Whether every GPU has it."""
    cpu_bfloat16: bool
    name: str = "this machine"
    gpu_fault: str = ""
    """Why a GPU that the driver counts is not among them."""

    @property
    def workers(self) -> int:
        """How many stacks can train at once."""
        return max(self.gpus, self.cpus)

    def resolve(self, job: Job) -> Job:
        """The job with the device and the precision that it will really use."""
        train = job.recipe.train
        on_gpu = devices.uses_gpu(train, self.gpus, self.name, self.gpu_fault)
        precision = devices.precision(train, self.gpu_bfloat16 if on_gpu else self.cpu_bfloat16)
        train = train.model_copy(
            update={"device": "cuda" if on_gpu else "cpu", "precision": precision}
        )
        return job._replace(recipe=job.recipe.model_copy(update={"train": train}))


def this_machine(*, with_gpus: bool = True) -> Hardware:
    """Trying a GPU takes a second, and some of its memory until the process ends."""
    usable, fault = gpus.gpus() if with_gpus else ((), "")
    on_all = all(devices.has_bfloat16(torch.device("cuda", index)) for index in usable)
    return Hardware(len(usable), cores(), on_all, devices.has_bfloat16(CPU), gpu_fault=fault)


def hardware_for(study: Study) -> Hardware:
    """This machine's, less its GPUs if the study would use none."""
    return this_machine(
        with_gpus=any(point.config.train.device != "cpu" for point in expand(study))
    )
