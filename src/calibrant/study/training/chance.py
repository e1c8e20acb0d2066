"""Random numbers. Each use has its own stream, and threads never share one."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

STREAMS = ("weights", "train", "calibration", "test", "probe", "chance", "order")
CPU = torch.device("cpu")

_GLOBAL_GENERATORS = threading.RLock()


def stream_seed(stream: str, seed: int) -> int:
    return int(np.random.SeedSequence([STREAMS.index(stream), seed]).generate_state(1)[0])


def generator(stream: str, seed: int, device: torch.device = CPU) -> torch.Generator:
    return torch.Generator(device).manual_seed(stream_seed(stream, seed))


@contextmanager
def _standing_in(own: torch.Generator, default: torch.Generator) -> Iterator[None]:
    """What the block draws from `default` comes from `own`."""
    before = default.get_state()
    default.set_state(own.get_state())
    try:
        yield
    finally:
        own.set_state(default.get_state())
        default.set_state(before)


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Sole use of the CPU's global generators, which layers and augmentations draw from."""
    with _GLOBAL_GENERATORS:
        of_python, of_numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            with _standing_in(torch.Generator().manual_seed(seed), torch.default_generator):
                yield
        finally:
            random.setstate(of_python)
            np.random.set_state(of_numpy)  # noqa: NPY002


class OwnRandomness(TorchDispatchMode):
    """In its block, this thread's dropout draws from the seed, whatever other threads do.

    A global generator is held for one random operation at a time, so threads train side by side.
    """

    def __init__(self, seed: int, device: torch.device) -> None:
        super().__init__()
        self._on_cpu = generator("weights", seed)
        self._on_gpu = generator("weights", seed, device) if device.type == "cuda" else None
        self.was_used = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping would import the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **(kwargs or {}))
        self.was_used = True
        with _GLOBAL_GENERATORS, _standing_in(self._on_cpu, torch.default_generator):
            if self._on_gpu is None:
                return func(*args, **(kwargs or {}))
            index = torch.cuda.current_device()
            with _standing_in(self._on_gpu, torch.cuda.default_generators[index]):
                return func(*args, **(kwargs or {}))
