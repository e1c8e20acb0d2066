"""Targets and losses for a confidence head, for any torch training loop.

A head trained with cross-entropy against a target t converges to E[t | x], so the target decides
what the confidence means. Every target here is detached: with a gradient through it, the network
could lower its loss by making its predictions worse.
"""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
lazy import polars as pl  # a bare GPU image has none

from calibrant.errors import InputError
from calibrant.files import check_output, replacing

_IDS, _LABELS = "image|group|frame|(.*_)?id", "labels?|targets?|y|y_true"
_SCORES, _OUTCOMES = "logit|prob|score", "err|dist|visib|present|correct|right|label|target"


def present_target(logit: Tensor) -> Tensor:
    """Always 1. The head learns "a label was here", and says nothing about being right."""
    return torch.ones_like(logit)


def visible_target(visible: Tensor) -> Tensor:
    """The visibility flag. For COCO keypoints pass `v == 2`; `v > 0` only means labelled."""
    return visible.detach().float()


def distance(predicted: Tensor, true: Tensor) -> Tensor:
    """The miss distance over the last dimension, detached."""
    return torch.linalg.vector_norm(predicted.detach().float() - true.detach(), dim=-1)


def quality_target(error: Tensor, scale: float | Tensor = 1.5) -> Tensor:
    """exp(−error² / 2 scale²): 1 for a perfect prediction, falling to 0 as it misses."""
    return torch.exp(-0.5 * (error.detach().float() / scale) ** 2).detach()


def iou_target(predicted: Tensor, true: Tensor) -> Tensor:
    """The IoU of each predicted box with its own true box, both as (x1, y1, x2, y2)."""
    a, b = predicted.detach().float(), true.detach().float()

    def area(low: Tensor, high: Tensor) -> Tensor:
        return (high - low).clamp(min=0).prod(-1)

    shared = area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    union = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return shared / union.clamp(min=1e-12)


def oks_target(
    predicted: Tensor, true: Tensor, area: Tensor, sigmas: Tensor, mask: Tensor | None = None
) -> Tensor:
    """COCO's keypoint similarity of poses shaped (..., keypoints, 2), over the labelled ones."""
    each = quality_target(distance(predicted, true), 2 * sigmas * area[..., None].sqrt())
    labelled = torch.ones_like(each, dtype=torch.bool) if mask is None else mask.bool()
    return torch.where(labelled, each, 0).sum(-1) / labelled.sum(-1).clamp(min=1)


def stacked_loss(
    logit: Tensor, target: Tensor, mask: Tensor | None = None, *, beta: float = 0
) -> Tensor:
    """The loss of each of several networks, which run along the first axis.

    It is their `confidence_loss`, or with a `beta`, their `quality_focal_loss`.
    """
    logit, target = logit.float(), target.detach().float()
    if mask is not None:
        mask = mask.bool().expand_as(logit)
        target = torch.where(mask, target, 0)  # an unlabelled point's target may be NaN
    loss = functional.binary_cross_entropy_with_logits(logit, target, reduction="none")
    if beta:
        loss = loss * (target - logit.sigmoid()).abs().clamp(min=1e-12) ** beta
    return mean_of_each(loss, mask)


def mean_of_each(values: Tensor, mask: Tensor | None = None) -> Tensor:
    """Over all axes but the first, and only where `mask` is true."""
    values = values.reshape(len(values), -1)
    if mask is None:
        return values.mean(1)
    mask = mask.reshape(values.shape)
    return (values * mask).sum(1) / mask.sum(1).clamp(min=1)


def _cross_entropy(logit: Tensor, target: Tensor, mask: Tensor | None, beta: float) -> Tensor:
    if target.shape != logit.shape:
        raise InputError(
            f"The logits are {tuple(logit.shape)} but the targets {tuple(target.shape)}."
        )
    return stacked_loss(logit[None], target[None], mask, beta=beta)[0]


def confidence_loss(logit: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
    """Mean cross-entropy over the points where `mask` is true. The rest give no gradient."""
    return _cross_entropy(logit, target, mask, 0)


def quality_focal_loss(
    logit: Tensor, target: Tensor, mask: Tensor | None = None, *, beta: float = 2.0
) -> Tensor:
    """|t − c|^β × cross-entropy (Li et al. 2020). It is not a proper score: audit the result."""
    return _cross_entropy(logit, target, mask, beta)


class Collector:
    """Gathers batches into a predictions table, for `calibrant.read` or `calibrant audit`.

    - A classifier: `add(logit=[n, classes], label=[n])` gives n rows, each with a list of logits.
    - Keypoints: `add(logit=[n, k], error=[n, k], image=[n])` gives n × k rows, and narrower
      columns repeat, so that each keypoint has its image.

    A last axis is taken for classes when the scores have it and the label does not. So give labels
    as class numbers: with one-hot labels, each class becomes a yes-or-no row of its own.
    """

    def __init__(self) -> None:
        self._batches: list[dict[str, Any]] = []

    def add(self, **columns: Any) -> None:
        """Add a batch of tensors, from any device, or arrays or lists."""
        if self._batches and columns.keys() != self._batches[0].keys():
            raise InputError(f"Every batch needs the same columns: {', '.join(self._batches[0])}.")
        arrays = {name: _on_host(values) for name, values in columns.items()}
        arrays = {n: a[:, 0] if a.shape[1:] == (1,) else a for n, a in arrays.items()}
        by_class = _class_scores(arrays)
        plain = {n: a[..., 0] if n in by_class else a for n, a in arrays.items()}
        depth = max(array.ndim for array in plain.values())
        shapes = {n: a.shape + (1,) * (depth - a.ndim) for n, a in plain.items()}
        try:
            shape = np.broadcast_shapes(*shapes.values())
        except ValueError as error:
            found = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
            raise InputError(f"These columns do not line up: {found}.") from error
        batch = {}
        for name, array in arrays.items():
            classes = array.shape[-1:] if name in by_class else ()
            spread = np.broadcast_to(array.reshape(shapes[name] + classes), shape + classes)
            batch[name] = spread.reshape(-1, *classes).copy()  # the loop may reuse its buffers
        self._batches.append(batch)

    def table(self) -> pl.DataFrame:
        """All batches so far, as a polars frame."""
        if not self._batches:
            raise InputError("Nothing has been collected yet: call add first.")
        names = self._batches[0]
        return pl.DataFrame({n: np.concatenate([b[n] for b in self._batches]) for n in names})

    def save(self, path: Path | str) -> None:
        """Write the table as Parquet, ready for `calibrant audit`."""
        check_output(Path(path), "Parquet", [".parquet", ".pq"], lambda start: start[:4] == b"PAR1")
        with replacing(Path(path)) as scratch:
            self.table().write_parquet(scratch)


def _class_scores(arrays: dict[str, Any]) -> set[str]:
    """The columns whose last axis runs over classes."""
    depth = max(array.ndim for array in arrays.values())
    widest = {name for name, array in arrays.items() if array.ndim == depth > 1}
    others = {name for name in arrays.keys() - widest if not re.fullmatch(_IDS, name)}
    only_scores = len(widest) == 1 or all(re.search(_SCORES, name) for name in widest)
    has_label = any(re.fullmatch(_LABELS, name) for name in others)
    has_outcomes = any(re.search(_OUTCOMES, name) for name in widest)
    return widest if (only_scores and others) or (has_label and not has_outcomes) else set()


def _on_host(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return np.asarray(values)
    narrow = values.is_floating_point() and values.element_size() < 4
    return (values.float() if narrow else values).numpy(force=True)
