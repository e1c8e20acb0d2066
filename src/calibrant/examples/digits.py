"""Find a handwritten digit on a cluttered canvas. Run it with `calibrant run digits`.

The digits are the UCI optical digits (Alpaydin and Kaynak) that ship with scikit-learn.
"""

from functools import cache

import torch
from torch import Tensor, nn

CANVAS, DIGIT = 24, 8


@cache
def _digits(split: str) -> Tensor:
    """No digit is in two splits."""
    from sklearn.datasets import load_digits

    everything = torch.tensor(load_digits().images, dtype=torch.float32) / 16
    return everything[
        {"train": slice(1200), "calibration": slice(1200, 1500), "test": slice(1500, None)}[split]
    ]


def images(count: int, rng: torch.Generator, split: str) -> tuple[Tensor, Tensor, Tensor]:
    """The images, each digit's centre as (x, y), and whether the digit can be seen."""
    digits = _digits(split)
    ink = digits[torch.randint(len(digits), (count,), generator=rng)]
    ink = ink * (0.15 + 0.85 * torch.rand(count, 1, 1, generator=rng))
    corner = torch.randint(CANVAS - DIGIT + 1, (count, 2), generator=rng)
    covered = torch.randint(-8, 14, (count, 1, 1), generator=rng)  # rows hidden, from the top
    ink = ink * (torch.arange(DIGIT)[:, None] >= covered)

    canvas = 0.25 * torch.randn(count, CANVAS, CANVAS, generator=rng)
    x, y = (corner[:, :, None] + torch.arange(DIGIT)).unbind(1)
    canvas[torch.arange(count)[:, None, None], y[:, :, None], x[:, None, :]] += ink
    return canvas[:, None], corner + (DIGIT - 1) / 2, covered.flatten() < DIGIT


class Finder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 8, 5, 2, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2, 1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(16 * 6 * 6, 64), nn.ReLU(), nn.Linear(64, 3)),
        )

    def forward(self, canvas: Tensor) -> tuple[Tensor, Tensor]:
        out = self.layers(canvas)
        return (CANVAS - 1) / 2 + 5 * out[:, :2], out[:, 2]


def network() -> nn.Module:
    """A module that maps images to positions and a confidence logit."""
    return Finder()
