"""The one trainer, for CPU and CUDA."""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from calibrant.conf.recipe import Job
from calibrant.errors import InputError
from calibrant.study.training import devices
from calibrant.study.training.images import CPU, Batch, batches, held_out
from calibrant.study.training.networks import as_outputs, build, global_generator
from calibrant.study.training.optimiser import Adam, learning_rate
from calibrant.study.training.plugins import blaming
from calibrant.study.training.stacks import AtOnce, InTurn, Stack, seeds_of
from calibrant.study.training.variants import VARIANTS
from calibrant.study.training.watch import Watch

GPU_IMAGES_AHEAD = 8_192  # drawn in one go for each seed, so that drawing takes few launches

_CAPTURE = threading.Lock()


@dataclass(frozen=True)
class Trained:
    weights: dict[str, Tensor]
    history: dict[str, Tensor]
    """`step` and `loss` (location, confidence), and the `probe_` arrays if any were asked for."""
    device: str
    precision: str


@dataclass(frozen=True)
class Failed:
    reason: str


Progress = Callable[[int], None]
"""Takes the number of network-steps just done."""


def check(job: Job) -> bool:
    """Run a few images through the network, and say whether it draws random numbers (dropout)."""
    train = job.recipe.train
    images = held_out(job.recipe.data, 4, "probe")
    with global_generator(job.seed), blaming(train.network), torch.no_grad():
        network, state = build(train, job.seed), torch.get_rng_state()
        position, scores = as_outputs(network(images.inputs))
        random = not torch.equal(state, torch.get_rng_state())
    if position.shape != images.position.shape or scores.shape[1] < VARIANTS[job.variant].scores:
        raise InputError(
            f"For 4 images, {train.network} must return positions {tuple(images.position.shape)} "
            f"and, for {job.variant}, {VARIANTS[job.variant].scores} score(s) an image. "
            f"It gave {tuple(position.shape)} and {tuple(scores.shape)}."
        )
    return random


def train(jobs: Sequence[Job], progress: Progress = lambda steps: None) -> list[Trained | Failed]:
    """Train networks of one recipe together. Call it from a thread for each core or GPU."""
    with devices.borrow(jobs[0].recipe.train) as device:
        return train_on(device, jobs, at_once=device.type == "cuda", progress=progress)


def train_on(
    device: torch.device,
    jobs: Sequence[Job],
    *,
    at_once: bool,
    progress: Progress = lambda steps: None,
) -> list[Trained | Failed]:
    def in_parts(parts: Sequence[Sequence[Job]], at_once: bool) -> list[Trained | Failed]:
        return [r for p in parts for r in train_on(device, p, at_once=at_once, progress=progress)]

    random = check(jobs[0])
    if random or (at_once and not _can_stack(jobs[0], device)):
        if len(jobs) > 1:
            return in_parts([[job] for job in jobs], at_once=False)
        at_once = False
    ordered = sorted(jobs, key=lambda job: job.variant)
    try:
        with global_generator(jobs[0].seed) if random else nullcontext():
            results = dict(zip(ordered, _train(ordered, device, at_once, progress), strict=True))
        return [results[job] for job in jobs]
    except RuntimeError as error:  # retried outside the handler, whose traceback holds the memory
        if not re.search("OutOfMemory|out of memory|ALLOC_FAILED", repr(error)):
            raise
    torch.cuda.empty_cache()
    if len(jobs) == 1:
        return [Failed(f"it does not fit in the memory of {device}. Lower train.batch.")]
    return in_parts([jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]], at_once)


def _can_stack(job: Job, device: torch.device) -> bool:
    if not job.recipe.train.is_own:
        return True
    stack = AtOnce([job], [build(job.recipe.train, job.seed).to(device)], bfloat16=False)
    try:
        stack.backward(next(batches(job.recipe, job.seed, device, 1)))
    except RuntimeError:  # vmap refuses, say, a branch on a tensor's value
        return False
    return True


def _train(
    jobs: Sequence[Job], device: torch.device, at_once: bool, progress: Progress
) -> list[Trained | Failed]:
    recipe = jobs[0].recipe
    train, seeds, on_gpu = recipe.train, seeds_of(jobs), device.type == "cuda"
    precision = devices.precision(train, devices.has_bfloat16(device))
    networks = [build(train, job.seed).to(device) for job in jobs]
    stack: Stack = (AtOnce if at_once else InTurn)(jobs, networks, precision == "bfloat16")
    adam = Adam(stack.parameters, train.weight_decay)

    def update(batch: Batch) -> Tensor:
        found = stack.backward(batch)
        adam.step()
        return found

    # Only the built-in networks are known never to wait for the host, which a graph forbids.
    step_once = _replayed(update) if on_gpu and not train.is_own else update
    ahead = 1
    if on_gpu and not recipe.data.source:
        # A fixed length keeps a seed's images the same whatever else is in the stack.
        ahead = max(1, GPU_IMAGES_AHEAD // train.batch)
    feeds = [batches(recipe, seed, device, ahead) for seed in seeds]
    watch = Watch(jobs, device)
    for step in range(train.steps):
        if step % ahead == 0:
            drawn = [torch.stack(same, 1) for same in zip(*map(next, feeds), strict=True)]
        adam.rate.fill_(learning_rate(train, step))
        done = watch.add(step + 1, step_once(Batch._make(t[step % ahead] for t in drawn)), stack)
        if done:
            progress(done * len(jobs))
            if len(watch.failures) == len(jobs):
                break
    return [
        Failed(watch.failures[i])
        if i in watch.failures
        else Trained(
            _weights(stack.network(i)), watch.history(i), devices.describe(device), precision
        )
        for i in range(len(jobs))
    ]


def _weights(network: Module) -> dict[str, Tensor]:
    flat = torch.contiguous_format
    return {
        name: t.to(CPU, memory_format=flat, copy=True) for name, t in network.state_dict().items()
    }


def _replayed(update: Callable[[Batch], Tensor]) -> Callable[[Batch], Tensor]:
    """`update` as a CUDA graph: after a few ordinary steps, a whole step is one launch."""
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    captured: dict[str, Any] = {}
    warm_ups = iter(range(3))

    def step(batch: Batch) -> Tensor:
        if next(warm_ups, None) is not None:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                found = update(batch)
            side.synchronize()
            return found
        if not captured:
            captured["batch"] = Batch._make(values.clone() for values in batch)
            with _CAPTURE, torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                captured["losses"] = update(captured["batch"])
        for slot, values in zip(captured["batch"], batch, strict=True):
            slot.copy_(values)
        graph.replay()
        return captured["losses"]

    return step
