"""The yardstick: the study as anyone would first write it. One network at a time, in float32."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from calibrant.conf.recipe import Job
from calibrant.study.training.chance import generator
from calibrant.study.training.dots import dots


def plain_network(width: int) -> nn.Module:
    layers: list[nn.Module] = []
    wide = 2 * width
    for source, channels, kernel in ((1, width, 5), (width, wide, 3), (wide, wide, 3)):
        layers += [nn.Conv2d(source, channels, kernel, stride=2, padding=kernel // 2), nn.ReLU()]
    dense = nn.Linear(16 * wide, 8 * width)
    return nn.Sequential(*layers, nn.Flatten(), dense, nn.ReLU(), nn.Linear(8 * width, 3))


def train_plainly(job: Job, device: torch.device) -> Tensor:
    """Returns the last loss, on the host."""
    settings = job.recipe.train
    network, rng = plain_network(settings.width).to(device), generator("train", job.seed, device)
    optimiser = torch.optim.Adam(network.parameters())
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.rate, settings.steps, pct_start=0.1, cycle_momentum=False
    )
    for _ in range(settings.steps):
        images, truth, visible = dots(job.recipe.data, settings.batch, rng)
        offset, logit = network(images).split([2, 1], dim=1)
        position = 15.5 + 8 * offset
        target = visible if job.variant == "visible" else torch.ones_like(visible)
        if job.variant == "quality":
            target = (position.detach() - truth).square().sum(1).div(-2 * 1.5**2).exp()
        loss = smooth_l1_loss(position, truth) / 4 + binary_cross_entropy_with_logits(
            logit[:, 0], target
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        cycle.step()
    return loss.detach().cpu()
