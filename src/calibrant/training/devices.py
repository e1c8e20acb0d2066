"""The hardware: which device trains what, and in which precision."""

import ctypes
import platform
import queue
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import torch

from calibrant.core.errors import InputError
from calibrant.training.data import CPU
from calibrant.training.settings import Job, Train

GPU_STACK = 128  # the most networks in a stack, which bounds what a crash can cost

_FREE_GPUS: queue.Queue[torch.device] = queue.Queue()
for _index in range(torch.cuda.device_count()):
    _FREE_GPUS.put(torch.device("cuda", _index))


def uses_gpu(train: Train, gpus: int, where: str = "this machine") -> bool:
    if train.device == "cuda" and not gpus:
        raise InputError(f"train.device is cuda, but {where} has no CUDA device. Use auto or cpu.")
    return gpus > 0 and train.device != "cpu"


def uses_bfloat16(train: Train, device: torch.device) -> bool:
    if train.precision != "auto":
        return train.precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"cpu ({platform.machine()}, {torch.backends.cpu.get_cpu_capability()})"


def tune_thread() -> None:
    """Give the calling thread one core. Small networks run best side by side, not split up."""
    torch.get_num_threads()  # sets this thread up, which would otherwise undo the next line
    torch.set_num_threads(1)
    if platform.libc_ver()[0] == "glibc":
        # glibc returns each large tensor's memory at once, and the next step faults it back in.
        mallopt, trim_threshold, top_pad, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -2, -3
        mallopt(trim_threshold, 128 << 20)
        mallopt(top_pad, 64 << 20)
        mallopt(mmap_threshold, 32 << 20)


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
