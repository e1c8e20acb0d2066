"""Fused AdamW on a one-cycle schedule."""

import math

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from calibrant.conf.recipe import Train


def learning_rate(train: Train, step: int) -> float:
    """One cycle: up from a 25th of the peak over a tenth of the steps, then down, by cosines."""
    turn, start = 0.1 * train.steps - 1, train.rate / 25
    if step < turn:
        floor, phase = start, 1 - step / turn
    else:
        floor, phase = start / 1e4, (step - turn) / max(1, train.steps - 1 - turn)
    return floor + (train.rate - floor) * (1 + math.cos(math.pi * phase)) / 2


class Adam:
    """Over torch's functional form: its class imports the compiler, which takes seconds.

    Adam treats each weight on its own, so one optimiser for a stack keeps its networks apart.
    """

    def __init__(self, parameters: list[Tensor], weight_decay: float) -> None:
        device, self._decay = parameters[0].device, weight_decay
        self.rate = torch.zeros((), device=device)  # a tensor, so that a CUDA graph sees it change
        self._state = [
            (p, torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=device))
            for p in parameters
        ]

    @torch.no_grad()
    def step(self) -> None:
        """Use the gradients up."""
        used = [state for state in self._state if state[0].grad is not None]
        weights, means, squares, steps = map(list, zip(*used, strict=True))
        gradients = [p.grad for p in weights]
        adamw(
            weights, gradients, means, squares, [], steps,
            fused=True, capturable=self.rate.is_cuda, amsgrad=False, maximize=False,
            lr=self.rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=self._decay,
        )  # fmt: skip
        for weight in weights:
            weight.grad = None
