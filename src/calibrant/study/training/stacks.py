"""Two ways to run several independent networks through one step."""

from collections.abc import Sequence
from copy import deepcopy
from math import gcd
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state, vmap
from torch.utils._pytree import tree_map_only

from calibrant.conf.recipe import Job
from calibrant.study.training.batches import Batch
from calibrant.study.training.networks import Cnn
from calibrant.study.training.objectives import objective_of


class Stack(Protocol):
    parameters: list[Tensor]

    def backward(self, batch: Batch) -> Tensor:
        """Fill the gradients and return each network's two losses.

        The batch has a leading entry for each distinct seed, in ascending order.
        """

    def network(self, index: int) -> nn.Module: ...

    def gradient(self, index: int) -> Tensor:
        """Of one network, as a vector."""


def seeds_of(jobs: Sequence[Job]) -> list[int]:
    return sorted({job.seed for job in jobs})


def _autocast(device: torch.device, bfloat16: bool) -> torch.autocast:
    # A cast that is cached would be baked into a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False)


def _gradient_of(weight: Tensor) -> Tensor:
    return torch.zeros_like(weight) if weight.grad is None else weight.grad.to_dense()


class InTurn:
    """One network after another on shared batches: on a CPU, each then stays in the cache.

    A network's arithmetic is the same whatever else is in the stack, down to the last bit.
    """

    def __init__(
        self, jobs: Sequence[Job], networks: list[nn.Module], bfloat16: bool, like: Batch
    ) -> None:
        self._networks, self._bfloat16 = networks, bfloat16
        self._objectives = [objective_of(job.recipe, [job.variant], like) for job in jobs]
        self._rows = [seeds_of(jobs).index(job.seed) for job in jobs]
        self.parameters: list[Tensor] = [p for network in networks for p in network.parameters()]

    def backward(self, batch: Batch) -> Tensor:
        found = []
        for row, network, objective in zip(
            self._rows, self._networks, self._objectives, strict=True
        ):
            own = {name: values[row : row + 1] for name, values in batch.items()}
            with _autocast(own["inputs"].device, self._bfloat16):
                output = network(own["inputs"][0])
            pair = objective(tree_map_only(Tensor, lambda values: values[None], output), own)
            pair.sum().backward()
            found.append(pair.detach())
        return torch.cat(found)

    def network(self, index: int) -> nn.Module:
        return self._networks[index]

    def gradient(self, index: int) -> Tensor:
        return torch.cat([_gradient_of(p).flatten() for p in self._networks[index].parameters()])


class _ByPatches(nn.Module):
    """A convolution of one channel, as a matrix product.

    Stacked, it would be a depthwise convolution, which takes a GPU three times as long.
    """

    PARTS = 32  # the weights' gradient sums over all patches, and each part gets its own processor

    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias
        self._size, self._stride = convolution.kernel_size[0], convolution.stride[0]

    def forward(self, images: Tensor) -> Tensor:
        size, stride, parts = self._size, self._stride, gcd(len(images), self.PARTS)
        padded = nn.functional.pad(images[:, 0].to(self.weight.dtype), (size // 2,) * 4)
        patches = padded.unfold(1, size, stride).unfold(2, size, stride)
        weights = self.weight.flatten(1).T.expand(parts, -1, -1)
        found = torch.bmm(patches.reshape(parts, -1, size * size), weights) + self.bias
        return found.view(*patches.shape[:3], -1).permute(0, 3, 1, 2)


class AtOnce:
    """All networks in each kernel: on a GPU, launching kernels costs more than running them."""

    def __init__(
        self, jobs: Sequence[Job], networks: list[nn.Module], bfloat16: bool, like: Batch
    ) -> None:
        self._template, self._bfloat16 = networks[0], bfloat16
        self._objective = objective_of(jobs[0].recipe, [job.variant for job in jobs], like)
        for network in networks:  # under vmap, cuDNN's batch norm cannot take channels last
            for weight in network.parameters():
                weight.data = weight.data.clone(memory_format=torch.contiguous_format)
        weights, buffers = stack_module_state(networks)
        self._state = weights | buffers
        self.parameters: list[Tensor] = list(weights.values())
        seeds, device = seeds_of(jobs), self.parameters[0].device
        self._rows = torch.tensor([seeds.index(job.seed) for job in jobs], device=device)
        self._rounded: list[str] = []
        if isinstance(self._template, Cnn):
            self._template.trunk[0] = _ByPatches(self._template.trunk[0])
            # Under vmap, autocast adds biases in float32. Only batch norm needs them so.
            if bfloat16 and not jobs[0].recipe.train.batch_norm:
                self._rounded = [name for name in weights if name.startswith("trunk")]

    def _forward(self, state: dict[str, Tensor], inputs: Tensor) -> Any:
        return functional_call(self._template, state, (inputs,))

    def backward(self, batch: Batch) -> Tensor:
        batch = {name: values.index_select(0, self._rows) for name, values in batch.items()}
        state = self._state | {name: self._state[name].bfloat16() for name in self._rounded}
        with _autocast(batch["inputs"].device, self._bfloat16):
            output = vmap(self._forward)(state, batch["inputs"])
        pairs = self._objective(output, batch)
        pairs.sum().backward()
        return pairs.detach()

    def network(self, index: int) -> nn.Module:
        network = deepcopy(self._template)
        network.load_state_dict({name: t[index] for name, t in self._state.items()}, strict=False)
        return network

    def gradient(self, index: int) -> Tensor:
        return torch.cat([_gradient_of(p)[index].flatten() for p in self.parameters])
