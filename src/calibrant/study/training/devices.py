"""The hardware: which device trains what, and in which precision."""

import platform
import queue
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Literal

import torch

from calibrant.conf.recipe import Job, Train
from calibrant.errors import InputError
from calibrant.runtime import tuning
from calibrant.study.training.images import CPU

GPU_STACK = 128  # the most networks in a stack, which bounds what a crash can cost

_FREE_GPUS: queue.Queue[torch.device] = queue.Queue()
for _index in range(torch.cuda.device_count()):
    _FREE_GPUS.put(torch.device("cuda", _index))


def uses_gpu(train: Train, gpus: int, where: str = "this machine") -> bool:
    if train.device == "cuda" and not gpus:
        raise InputError(f"train.device is cuda, but {where} has no CUDA device. Use auto or cpu.")
    return gpus > 0 and train.device != "cpu"


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def precision(train: Train, available: bool) -> Literal["float32", "bfloat16"]:
    """auto gives bfloat16 only to the cnn, which is known to keep its positions precise in it."""
    if train.precision != "auto":
        return train.precision
    return "bfloat16" if available and train.network == "cnn" else "float32"


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"cpu ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"


def tune_thread() -> None:
    """Give the calling thread one core. Small networks run best side by side, not split up."""
    torch.get_num_threads()  # sets this thread up, which would otherwise undo the next line
    torch.set_num_threads(1)
    tuning.keep_freed_memory()


@contextmanager
def restoring_torch() -> Iterator[None]:
    """Put back the settings that training changes for the whole process."""
    cudnn, threads = torch.backends.cudnn, torch.get_num_threads()
    flags = cudnn.deterministic, cudnn.allow_tf32
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        cudnn.deterministic, cudnn.allow_tf32 = flags


@contextmanager
def borrow(train: Train) -> Iterator[torch.device]:
    """A core, or a GPU that no other thread of this process is using."""
    tune_thread()
    if not uses_gpu(train, torch.cuda.device_count()):
        yield CPU
        return
    device = _FREE_GPUS.get()
    try:
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # float32 means float32; bfloat16 is the fast path
        with torch.cuda.device(device):
            yield device
    finally:
        _FREE_GPUS.put(device)


def plan(jobs: Sequence[Job], gpus: int, cpu_workers: int) -> list[list[Job]]:
    """Divide jobs into stacks, each of one recipe, so that every worker stays busy to the end."""
    ordered = sorted(jobs, key=lambda job: (job.recipe.model_dump_json(), job.seed))
    on_gpu: list[list[Job]] = []
    on_cpu: list[list[Job]] = []
    for recipe, group in groupby(ordered, lambda job: job.recipe):
        members = list(group)
        if uses_gpu(recipe.train, gpus):
            on_gpu += [members[i : i + GPU_STACK] for i in range(0, len(members), GPU_STACK)]
        else:  # the variants of a seed share their images
            on_cpu += [list(same) for _, same in groupby(members, lambda job: job.seed)]
    return _level(on_gpu, gpus) + _level(on_cpu, cpu_workers)


def _level(stacks: list[list[Job]], workers: int) -> list[list[Job]]:
    """Split the stacks of the last round among the workers that would sit idle."""
    if not stacks or not (left_over := len(stacks) % workers):
        return stacks
    whole, last = stacks[:-left_over], stacks[-left_over:]
    while len(last) < workers and len(largest := max(last, key=len)) > 1:
        last.remove(largest)
        last += [largest[len(largest) // 2 :], largest[: len(largest) // 2]]
    return whole + last
