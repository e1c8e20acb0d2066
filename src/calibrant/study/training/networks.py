"""The networks. A built-in one maps images to a position (n, 2) and scores (n, 2)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from calibrant.conf.recipe import Train
from calibrant.errors import InputError
from calibrant.study.training.chance import seeded_globals, stream_seed
from calibrant.study.training.dots import SIZE
from calibrant.study.training.plugins import NO_PARAMS, Params, blaming, bound

CENTRE = (SIZE - 1) / 2
SCORES = 2
"""`product` reads both. All variants have both, so that they start from the same weights."""


class Cnn(nn.Module):
    """Three strided convolutions and two dense layers."""

    def __init__(self, width: int, depth: int, batch_norm: bool) -> None:
        super().__init__()
        wide = 2 * width
        shapes = [(1, width, 5, 2), (width, wide, 3, 2), (wide, wide, 3, 2)]
        layers: list[nn.Module] = []
        for source, channels, kernel, stride in shapes + [(wide, wide, 3, 1)] * (depth - 3):
            layers.append(nn.Conv2d(source, channels, kernel, stride, kernel // 2))
            if batch_norm:
                layers.append(nn.BatchNorm2d(channels))
            layers.append(nn.ReLU(inplace=True))
        dense = nn.Linear(wide * (SIZE // 8) ** 2, 8 * width)
        self.trunk = nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU(inplace=True))
        self.head = nn.Linear(8 * width, 2 + SCORES)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.trunk(images)
        with torch.autocast(images.device.type, enabled=False):  # bfloat16 is too coarse here
            out = self.head(features.float())
        offset, scores = out.split([2, SCORES], 1)
        return CENTRE + 8 * offset, scores


def _each_with_its_own(images: Tensor, kernels: Tensor) -> Tensor:
    """Each image (n, h, w) correlated with its kernel. As channels, they are ten times faster."""
    return nn.functional.conv2d(images[None], kernels[:, None], groups=len(images))[0]


class _Correlation(torch.autograd.Function):
    """With one kernel. Its gradient is one too, and torch's own takes ten times as long."""

    generate_vmap_rule = True

    @staticmethod
    def forward(images: Tensor, kernel: Tensor) -> Tensor:
        return _each_with_its_own(images, kernel.expand(len(images), -1, -1))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        context.save_for_backward(*inputs)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor]:
        (images, kernel), of_images = context.saved_tensors, None
        if context.needs_input_grad[0]:
            of_images = nn.functional.conv_transpose2d(gradient[:, None], kernel[None, None])[:, 0]
        return of_images, _each_with_its_own(images, gradient).sum(0)


class Filter(nn.Module):
    """One learned filter, a softmax over its response, and a tiny MLP on that response's shape."""

    KERNEL = 7
    SIDE = SIZE - KERNEL + 1
    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.kernel = nn.Parameter(0.05 * torch.randn(self.KERNEL, self.KERNEL))
        self.head = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, SCORES))
        axis = torch.arange(self.SIDE) + self.KERNEL // 2 - CENTRE
        y, x = torch.cartesian_prod(axis, axis).unbind(1)
        self.register_buffer(
            "moments", torch.stack([x**0, x, y, x * x + y * y], 1), persistent=False
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(images.device.type, enabled=False):
            response = _Correlation.apply(images[:, 0], self.kernel).flatten(1)
            peak = response.max(1, keepdim=True).values
            # The floor keeps far cells from becoming denormal numbers, which are very slow.
            mass = nn.functional.threshold(response - peak.detach(), -40, -40).exp()
            total, sums = (mass @ self.moments).split([1, 3], 1)
            offset, square = (sums / total).split([2, 1], 1)
            spread = (square - offset.square().sum(1, keepdim=True)).clamp(min=1e-2).sqrt()
            shape = torch.cat([peak, peak.detach() + total.log(), 2 * spread], 1)
            return CENTRE + offset, self.head(shape / 8 - 1)


def build(train: Train, seed: int, params: Params = NO_PARAMS) -> nn.Module:
    with seeded_globals(stream_seed("weights", seed)):
        if train.network == "filter":
            return Filter()
        if train.network == "cnn":
            network = Cnn(train.width, train.depth, train.batch_norm)
            return network.to(memory_format=torch.channels_last)
        with blaming(train.network):
            own = bound(train.network, params)()
    if not isinstance(own, nn.Module):
        raise InputError(
            f"{train.network} must return a torch.nn.Module, not {type(own).__name__}."
        )
    if any(map(nn.parameter.is_lazy, own.parameters())):
        raise InputError(
            f"{train.network} has lazy layers, whose weights would not follow the seed. "
            "Give their sizes, or call the network once before you return it."
        )
    return own


class Located(NamedTuple):
    """Positions (..., d) and their scores (..., 1 or 2), from what a network returned."""

    position: Tensor
    scores: Tensor

    @classmethod
    def of(cls, output: Any) -> Located:
        position, scores = output[:2]
        return cls(position.float(), scores.float().reshape(*position.shape[:-1], -1))


def class_logits(output: Tensor, label: Tensor) -> Tensor:
    """One for each class. A network that gives a single logit has two classes."""
    logits = output.float().reshape(*label.shape, -1)
    return nn.functional.pad(logits, (1, 0)) if logits.shape[-1] == 1 else logits


def check_labels(logits: Tensor, label: Tensor) -> None:
    """On a GPU, a label that has no logit would stop the device for the whole process."""
    if (highest := int(label.max())) >= logits.shape[-1]:
        raise InputError(
            f"A label is {highest}, but the network gives logits for {logits.shape[-1]} classes, "
            f"numbered 0 to {logits.shape[-1] - 1}."
        )
