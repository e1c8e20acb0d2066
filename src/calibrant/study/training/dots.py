"""The built-in images: noise, with a dot that may be faint or removed."""

import torch
from torch import Tensor

from calibrant.conf.recipe import Data
from calibrant.study.training.items import Images

SIZE = 32
DOT_SIGMA = 1.5


def profile(centre: Tensor) -> Tensor:
    """A dot's brightness along one axis, for each centre."""
    pixels = torch.arange(SIZE, device=centre.device)
    return torch.exp((pixels - centre[..., None]).square_().mul_(-0.5 / DOT_SIGMA**2))


def dots(data: Data, count: int, rng: torch.Generator) -> Images:
    chance = torch.rand(count, 4, generator=rng, device=rng.device)
    position = data.margin + (SIZE - 1 - 2 * data.margin) * chance[:, :2]
    visible = (chance[:, 2] >= data.removed_rate).float()
    peak = visible * (data.faintest + (data.brightest - data.faintest) * chance[:, 3])
    across, down = profile(position).unbind(1)
    frames = torch.empty(count, 1, SIZE, SIZE, device=rng.device).normal_(
        0, data.noise, generator=rng
    )
    frames[:, 0].addcmul_((peak[:, None] * down)[:, :, None], across[:, None, :])
    return Images(frames, position, visible)
