"""The hardware: which device trains what, and in which precision."""

import platform
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Literal

import torch

from calibrant.conf.recipe import Job, Train
from calibrant.errors import CalibrantError, InputError, shorten
from calibrant.runtime import gpus as local
from calibrant.runtime import tuning
from calibrant.study.training.chance import CPU

GPU_STACK = 128  # the most networks in a stack, which bounds what a crash can cost
NO_MEMORY = "OutOfMemory|out of memory|ALLOC_FAILED|can't allocate memory"
CUDNN_FAULT = "CUDNN_STATUS_(INTERNAL_ERROR|NOT_INITIALIZED)|unable to find an engine"
"""How cuDNN may report that it has no memory."""

_turns = threading.Condition()
_busy: set[int] = set()
broken: dict[int, str] = {}
"""The GPUs that an error has stopped, with why. Only a new process can use them again."""


def uses_gpu(train: Train, gpus: int, where: str = "this machine", fault: str = "") -> bool:
    if train.device == "cuda" and not gpus:
        cause = f"on {where}, {fault}" if fault else f"{where} has no CUDA device"
        raise InputError(f"train.device is cuda, but {cause}. Use auto or cpu.")
    return gpus > 0 and train.device != "cpu"


def may_be_memory(error: Exception) -> bool:
    return bool(re.search(f"{NO_MEMORY}|{CUDNN_FAULT}", repr(error)))


def memory_fault(error: Exception, device: torch.device) -> str:
    if re.search(NO_MEMORY, repr(error)):
        return f"it does not fit in the memory of {device}. Lower train.batch."
    cause = shorten(str(error).partition("\n")[0], 200)
    return f"cuDNN failed on {device}, as it may when memory is short. Lower train.batch. ({cause})"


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


def _take_gpu() -> int:
    with _turns:
        while working := [index for index in local.gpus().usable if index not in broken]:
            if free := [index for index in working if index not in _busy]:
                _busy.add(free[0])
                return free[0]
            _turns.wait()
    raise CalibrantError(
        "an earlier network's error stopped the GPU for this process. Mend that, and start again."
    )


@contextmanager
def borrow(train: Train) -> Iterator[torch.device]:
    """A core, or a GPU that no other thread of this process is using."""
    tune_thread()
    found = local.Gpus((), "") if train.device == "cpu" else local.gpus()
    if not uses_gpu(train, len(found.usable), fault=found.fault):
        yield CPU
        return
    index = _take_gpu()
    try:
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # float32 means float32; bfloat16 is the fast path
        with torch.cuda.device(index):
            yield torch.device("cuda", index)
    except Exception:
        if fault := local.fault_of(index):  # as after a device-side assert
            broken[index] = fault
        raise
    finally:
        with _turns:
            _busy.remove(index)
            _turns.notify_all()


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
