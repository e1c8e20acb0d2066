"""The ideal observer: the exact posterior over a dot's visibility, position and brightness.

With c the image's correlation with a unit dot at some position and E that dot's energy, the
likelihood ratio against an empty image is exp((b c − b² E / 2) / noise²) at brightness b. That is
averaged over brightness and kept on a grid of positions. A removed dot is anywhere on the grid.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from calibrant.conf.recipe import Data
from calibrant.study.training.dots import SIZE, profile

CELLS = 75  # a side: a third of a pixel at the default margin
_CHUNK = 100


def _log_mass(low: Tensor, high: Tensor) -> Tensor:
    """ln P(low < Z < high), taken in the nearer tail, where it keeps its digits."""
    flip = low + high > 0
    far = torch.special.log_ndtr(torch.where(flip, -high, low))
    near = torch.special.log_ndtr(torch.where(flip, -low, high))
    return near + torch.log(-torch.expm1(far - near))


class Observer:
    def __init__(self, data: Data, inputs: Tensor) -> None:
        self._cell = (SIZE - 1 - 2 * data.margin) / CELLS
        self._grid = data.margin + self._cell * (torch.arange(CELLS) + 0.5)
        dots = profile(self._grid)
        norms = dots.norm(dim=1)
        # In these units the matched filter's response is N(b × gain, 1) at the true position.
        gain = (norms[:, None] * norms / data.noise).double()
        dots = dots / norms[:, None]
        faint, bright = data.faintest * gain, max(data.brightest, data.faintest + 1e-5) * gain
        prior = torch.tensor([data.removed_rate, 1 - data.removed_rate], dtype=torch.float64).log()
        self.visible = torch.empty(len(inputs))
        """P(visible | image)."""
        self._given_visible = torch.empty(len(inputs), CELLS, CELLS)
        for start in range(0, len(inputs), _CHUNK):
            rows = slice(start, start + _CHUNK)
            response = (dots @ inputs[rows, 0] @ dots.T).double() / data.noise
            ratio = response**2 / 2 + _log_mass(faint - response, bright - response)
            ratio += math.log(2 * math.pi) / 2 - (bright - faint).log() - 2 * math.log(CELLS)
            evidence = ratio.logsumexp((1, 2))
            self.visible[rows] = (evidence + prior[1] - prior[0]).sigmoid().float()
            self._given_visible[rows] = (
                (ratio - evidence[:, None, None]).clamp(min=-60).exp().float()
            )

    def _inside(self, squared_distance: Tensor, within: float) -> Tensor:
        """The share of a grid cell that lies within the radius."""
        return ((within - squared_distance.sqrt()) / self._cell + 0.5).clamp_(0, 1)

    def _posterior(self, rows: slice) -> Tensor:
        visible = self.visible[rows, None, None]
        return visible * self._given_visible[rows] + (1 - visible) / CELLS**2

    def hit(self, position: Tensor, within: float) -> Tensor:
        """P(the error is under `within` | image) for a given answer."""
        found = []
        for start in range(0, len(position), _CHUNK):
            rows = slice(start, start + _CHUNK)
            across, down = ((self._grid - position[rows, :, None]) ** 2).unbind(1)
            inside = self._inside(down[:, :, None] + across[:, None, :], within)
            found.append((inside * self._posterior(rows)).sum((1, 2)))
        return torch.cat(found).clamp(0, 1)

    def quality(self, position: Tensor, scale: float, *, visible_only: bool = False) -> Tensor:
        """E[exp(−e² / 2 scale²) | image], or that target times the visibility."""
        across, down = torch.exp(-0.5 * ((self._grid - position[:, :, None]) / scale) ** 2).unbind(
            1
        )
        shown = (down[:, None, :] @ self._given_visible @ across[:, :, None]).flatten()
        removed = 0 if visible_only else across.mean(1) * down.mean(1)
        return (self.visible * shown + (1 - self.visible) * removed).clamp(0, 1)

    def expected(self, target: Callable[[Tensor, Tensor], Tensor], position: Tensor) -> Tensor:
        """E[target(error, visible) | image] for a given answer."""
        found = []
        for start in range(0, len(position), _CHUNK):
            rows = slice(start, start + _CHUNK)
            across, down = ((self._grid - position[rows, :, None]) ** 2).unbind(1)
            error = (down[:, :, None] + across[:, None, :]).sqrt()
            removed, shown = (
                target(error.flatten(), torch.full((error.numel(),), flag)).view_as(error)
                for flag in (0.0, 1.0)
            )
            if_shown = (shown * self._given_visible[rows]).sum((1, 2))
            found.append(torch.lerp(removed.mean((1, 2)), if_shown, self.visible[rows]))
        return torch.cat(found).clamp(0, 1)

    def best_position(self, within: float) -> Tensor:
        """The answer most likely to be within the radius."""
        reach = min(CELLS, math.ceil(within / self._cell + 1))
        size = (CELLS + reach,) * 2  # padded, so that the disc does not wrap around
        offset = (torch.fft.fftfreq(size[0]) * size[0] * self._cell) ** 2
        disc = torch.fft.rfft2(self._inside(offset[:, None] + offset, within))
        best = []
        for start in range(0, len(self.visible), _CHUNK):
            spectrum = torch.fft.rfft2(self._posterior(slice(start, start + _CHUNK)), size)
            best.append(
                torch.fft.irfft2(spectrum * disc, size)[:, :CELLS, :CELLS].flatten(1).argmax(1)
            )
        cell = torch.cat(best)
        return torch.stack([self._grid[cell % CELLS], self._grid[cell // CELLS]], 1)
