"""A training step as a CUDA graph, so that the whole step is one launch."""

import threading
from collections.abc import Callable

import torch
from torch import Tensor

from calibrant.study.training.batches import Batch

WARM_UPS = 3  # ordinary steps, in which libraries choose their kernels and take their memory

_CAPTURE = threading.Lock()


def can_replay(device: torch.device) -> bool:
    return device.type == "cuda"


class Replayed:
    """`update` must never wait for the device, draw random numbers or change what it runs."""

    def __init__(self, update: Callable[[Batch], Tensor]) -> None:
        self._update, self._steps = update, 0
        self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()

    def _warm_up(self, batch: Batch) -> Tensor:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            losses = self._update(batch)
        self._stream.synchronize()
        return losses

    def _capture(self, batch: Batch) -> None:
        self._slots = {name: values.clone() for name, values in batch.items()}
        capture = torch.cuda.graph(
            self._graph, stream=self._stream, capture_error_mode="thread_local"
        )
        with _CAPTURE, capture:
            self._losses = self._update(self._slots)

    def __call__(self, batch: Batch) -> Tensor:
        """The losses, which the next call overwrites."""
        self._steps += 1
        if self._steps <= WARM_UPS:
            return self._warm_up(batch)
        if self._steps == WARM_UPS + 1:
            self._capture(batch)
        for name, values in batch.items():
            self._slots[name].copy_(values)
        self._graph.replay()
        return self._losses
