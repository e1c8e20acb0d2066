"""What is recorded while a stack trains."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from calibrant.conf.recipe import Job
from calibrant.study.training.answers import answers, logit_and_error
from calibrant.study.training.sources import Source
from calibrant.study.training.stacks import Stack

CURVE_POINTS = 50
PROBE_IMAGES = 2_000


class Watch:
    """Keeps the loss curves and probes, and notices divergence, with few waits for the device."""

    def __init__(self, jobs: Sequence[Job], source: Source, device: torch.device) -> None:
        self._jobs, recipe = jobs, jobs[0].recipe
        self._curve_steps = self._evenly(recipe.train.steps, CURVE_POINTS)
        self._probe_steps = self._evenly(recipe.train.steps, recipe.train.probes)
        if self._probe_steps:
            parts = source.sample("probe", PROBE_IMAGES)
            self._items = [type(part)(*(values.to(device) for values in part)) for part in parts]
        self._sum = torch.zeros(len(jobs), 2, device=device)
        self._last = 0
        self._curve: list[Tensor] = []
        self._probes: list[list[Tensor]] = [[] for _ in jobs]
        self.failures: dict[int, str] = {}

    @staticmethod
    def _evenly(steps: int, count: int) -> list[int]:
        return sorted({math.ceil(steps * (i + 1) / count) for i in range(count)})

    def add(self, step: int, losses: Tensor, stack: Stack) -> int:
        """Record a step. At each point of the curve, return how many steps it covers."""
        if step == 1:
            self._ceiling = 1_000 * (1 + losses.sum(1).abs().cpu())
        self._sum += losses
        if step in self._probe_steps:
            self._probe(stack)
        if step not in self._curve_steps:
            return 0
        covered, self._last = step - self._last, step
        self._curve.append(self._sum.cpu() / covered)
        self._sum.zero_()
        total = self._curve[-1].sum(1)
        for i in (~(total < self._ceiling)).nonzero().flatten().tolist():
            reason = f"its loss diverged to {total[i]:.3g} by step {step:,}. Lower train.rate"
            if total[i].isnan() and (own := self._jobs[i].callables):
                reason += f", or look for a NaN from {' or '.join(own)}"
            self.failures.setdefault(i, f"{reason}.")
        return covered

    def _probe(self, stack: Stack) -> None:
        for i, job in enumerate(self._jobs):
            found = answers(job, stack.network(i), self._items)
            self._probes[i].append(logit_and_error(found).cpu())

    def history(self, index: int) -> dict[str, Tensor]:
        found = {
            "step": torch.tensor(self._curve_steps),
            "loss": torch.stack([point[index] for point in self._curve]),
        }
        if self._probe_steps:
            logit, error = (t.clone() for t in torch.stack(self._probes[index], 1))
            steps = torch.tensor(self._probe_steps)
            found |= {"probe_step": steps, "probe_logit": logit, "probe_error": error}
        return found
