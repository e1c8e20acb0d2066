"""The one trainer, for CPU and CUDA."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor
from torch.nn import Module

from calibrant.conf.recipe import Job
from calibrant.study.training import devices, graphs
from calibrant.study.training.batches import Batch, batches
from calibrant.study.training.chance import CPU, OwnRandomness
from calibrant.study.training.networks import build
from calibrant.study.training.objectives import place_in_stack
from calibrant.study.training.optimiser import Adam, learning_rate
from calibrant.study.training.plugins import blaming
from calibrant.study.training.sources import Source, source_of
from calibrant.study.training.stacks import AtOnce, InTurn, Stack, seeds_of
from calibrant.study.training.watch import Watch

GPU_IMAGES_AHEAD = 8_192  # drawn in one go for each seed, so that drawing takes few launches
ROUNDING = 0.05  # as a share of a tensor's norm; it allows for bfloat16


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
    """`at_once` asks for one stacked step, which networks that allow it will get."""

    def in_parts(parts: Sequence[Sequence[Job]], at_once: bool) -> list[Trained | Failed]:
        return [r for p in parts for r in train_on(device, p, at_once=at_once, progress=progress)]

    first, ordered = jobs[0], sorted(jobs, key=lambda job: place_in_stack(job.variant))
    source = source_of(first.recipe.data, first.recipe.params)
    try:
        is_random = _draws_random_numbers(ordered, source, device)
        if is_random and len(jobs) > 1:
            return in_parts([[job] for job in jobs], at_once=False)
        if at_once and (is_random or not _can_stack(first, source, device)):
            return in_parts([[job] for job in jobs], at_once=False)
        with OwnRandomness(first.seed, device) if is_random else nullcontext():
            results = _train(ordered, source, device, at_once, progress)
        return [results[ordered.index(job)] for job in jobs]
    except Exception as error:  # retried outside the handler, whose traceback holds the memory
        if not devices.may_be_memory(error):
            raise
        reason = devices.memory_fault(error, device)
    torch.cuda.empty_cache()
    if len(jobs) == 1:
        return [Failed(reason)]
    return in_parts([jobs[: len(jobs) // 2], jobs[len(jobs) // 2 :]], at_once)


def _stack_of(jobs: Sequence[Job], device: torch.device, at_once: bool, like: Batch) -> Stack:
    train, params = jobs[0].recipe.train, jobs[0].recipe.params
    networks = [build(train, job.seed, params).to(device) for job in jobs]
    is_low = devices.precision(train, devices.has_bfloat16(device)) == "bfloat16"
    return (AtOnce if at_once else InTurn)(jobs, networks, is_low, like)


def _draws_random_numbers(jobs: Sequence[Job], source: Source, device: torch.device) -> bool:
    """As dropout does. It is found by trying a step of each variant that a user's code is in."""
    trials = {tuple(job.callables): job for job in jobs if job.callables}
    randomness = OwnRandomness(0, device)
    for job in trials.values():
        batch = next(batches(job.recipe, source, job.seed, device, 1))
        stack = _stack_of([job], device, False, batch)
        with blaming(job.recipe.train.network), randomness:
            stack.backward(batch)
    return randomness.was_used


def _can_stack(job: Job, source: Source, device: torch.device) -> bool:
    """Whether a step of two networks comes out the same stacked as apart.

    It does not if, say, `forward` branches on a tensor's value, assigns a buffer, or reads a
    random tensor that is no buffer.
    """
    if not job.recipe.train.is_own:
        return True
    jobs = [job._replace(seed=seed) for seed in (0, 1)]
    batch = next(_steps(jobs, source, device))
    apart = _stack_of(jobs, device, False, batch)
    apart.backward(batch)
    try:
        stacked = _stack_of(jobs, device, True, batch)
        stacked.backward(batch)
        pairs = [(stacked.gradient(1), apart.gradient(1))]
        ours, theirs = (stack.network(1).state_dict() for stack in (stacked, apart))
    except RuntimeError, ValueError:
        return False
    pairs += [(ours[name].double(), values.double()) for name, values in theirs.items()]
    return all((a - b).norm() <= ROUNDING * b.norm() for a, b in pairs)


def _steps(jobs: Sequence[Job], source: Source, device: torch.device) -> Iterator[Batch]:
    """Each step's batches, with a leading entry for each seed."""
    recipe, ahead = jobs[0].recipe, 1
    if device.type == "cuda" and not recipe.data.own:
        # A fixed length keeps a seed's images the same whatever else is in the stack.
        ahead = max(1, GPU_IMAGES_AHEAD // recipe.train.batch)
    feeds = [batches(recipe, source, seed, device, ahead) for seed in seeds_of(jobs)]
    for runs in zip(*feeds, strict=True):
        drawn = {name: torch.stack([run[name] for run in runs], 1) for name in runs[0]}
        for step in range(ahead):
            yield {name: values[step] for name, values in drawn.items()}


def _train(
    jobs: Sequence[Job], source: Source, device: torch.device, at_once: bool, progress: Progress
) -> list[Trained | Failed]:
    train, steps = jobs[0].recipe.train, _steps(jobs, source, device)
    first = next(steps)
    stack = _stack_of(jobs, device, at_once, first)
    adam, watch = Adam(stack.parameters, train.weight_decay), Watch(jobs, source, device)

    def update(batch: Batch) -> Tensor:
        found = stack.backward(batch)
        adam.step()
        return found

    # A graph replays kernels, not Python, so it would freeze whatever a user's code decides.
    is_ours = not any(job.steps_in_own_code for job in jobs)
    step_once = graphs.Replayed(update) if is_ours and graphs.can_replay(device) else update
    for step, batch in zip(range(train.steps), chain([first], steps), strict=False):
        adam.rate.fill_(learning_rate(train, step))
        if done := watch.add(step + 1, step_once(batch), stack):
            progress(done * len(jobs))
            if len(watch.failures) == len(jobs):
                break
    used = devices.describe(device), devices.precision(train, devices.has_bfloat16(device))
    return [
        Failed(watch.failures[i])
        if i in watch.failures
        else Trained(_weights(stack.network(i)), watch.history(i), *used)
        for i in range(len(jobs))
    ]


def _weights(network: Module) -> dict[str, Tensor]:
    flat = torch.contiguous_format
    return {
        name: t.to(CPU, memory_format=flat, copy=True) for name, t in network.state_dict().items()
    }
