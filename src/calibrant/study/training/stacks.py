"""Two ways to run several independent networks through one step."""

from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from itertools import groupby
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap

from calibrant.conf.recipe import Job
from calibrant.study.training.images import Batch
from calibrant.study.training.networks import as_outputs
from calibrant.study.training.variants import losses


class Stack(Protocol):
    parameters: list[Tensor]

    def backward(self, batch: Batch) -> Tensor:
        """Fill the gradients and return each network's two losses.

        The batch has a leading entry for each distinct seed, in ascending order.
        """

    def network(self, index: int) -> nn.Module: ...


def seeds_of(jobs: Sequence[Job]) -> list[int]:
    return sorted({job.seed for job in jobs})


def _autocast(device: torch.device, bfloat16: bool) -> torch.autocast:
    # A cast that is cached would be baked into a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False)


class InTurn:
    """One network after another on shared batches: on a CPU, each then stays in the cache.

    A network's arithmetic is the same whatever else is in the stack, down to the last bit.
    """

    def __init__(self, jobs: Sequence[Job], networks: list[nn.Module], bfloat16: bool) -> None:
        self._jobs, self._networks, self._bfloat16 = jobs, networks, bfloat16
        self._seeds = seeds_of(jobs)
        self.parameters: list[Tensor] = [p for network in networks for p in network.parameters()]

    def backward(self, batch: Batch) -> Tensor:
        by_seed = dict(zip(self._seeds, map(Batch._make, zip(*batch, strict=True)), strict=True))
        found = []
        for job, network in zip(self._jobs, self._networks, strict=True):
            own = by_seed[job.seed]
            with _autocast(own.inputs.device, self._bfloat16):
                outputs = as_outputs(network(own.inputs))
            pair = losses(job.variant, job.recipe, *outputs, own)
            pair.sum().backward()
            found.append(pair.detach())
        return torch.stack(found)

    def network(self, index: int) -> nn.Module:
        return self._networks[index]


class AtOnce:
    """All networks in each kernel: on a GPU, launching kernels costs more than running them."""

    def __init__(self, jobs: Sequence[Job], networks: list[nn.Module], bfloat16: bool) -> None:
        self._jobs, self._bfloat16 = jobs, bfloat16
        self._template = networks[0]
        for network in networks:  # under vmap, cuDNN's batch norm cannot take channels last
            for weight in network.parameters():
                weight.data = weight.data.clone(memory_format=torch.contiguous_format)
        weights, buffers = stack_module_state(networks)
        self._state = weights | buffers
        self.parameters: list[Tensor] = list(weights.values())
        seeds = seeds_of(jobs)
        device = self.parameters[0].device
        self._seed_rows = torch.tensor([seeds.index(job.seed) for job in jobs], device=device)

    def _forward(self, state: dict[str, Tensor], inputs: Tensor) -> tuple[Tensor, Tensor]:
        return as_outputs(functional_call(self._template, state, (inputs,)))

    def backward(self, batch: Batch) -> Tensor:
        batch = Batch._make(values[self._seed_rows] for values in batch)
        with _autocast(batch.inputs.device, self._bfloat16):
            position, scores = vmap(self._forward)(self._state, batch.inputs)
        found, start = [], 0
        for variant, members in groupby(self._jobs, lambda job: job.variant):
            rows = slice(start, start := start + len(list(members)))
            own = Batch._make(values[rows] for values in batch)
            loss = vmap(partial(losses, variant, self._jobs[0].recipe))
            found.append(loss(position[rows], scores[rows], own))
        pairs = torch.cat(found)
        pairs.sum().backward()
        return pairs.detach()

    def network(self, index: int) -> nn.Module:
        network = deepcopy(self._template)
        network.load_state_dict({name: t[index] for name, t in self._state.items()}, strict=False)
        return network
