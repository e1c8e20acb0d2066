import numpy as np
import pytest
import torch
from pycocotools import mask
from pytest import approx
from support import class_sample

import calibrant
from calibrant import InputError, heads


def test_targets_are_detached_and_right():
    guess = torch.tensor([[3.0, 4.0]], requires_grad=True)
    quality = heads.quality_target(heads.distance(guess, torch.zeros(1, 2)), 5)
    assert quality.item() == approx(np.exp(-0.5)) and not quality.requires_grad

    rng = np.random.default_rng(0)
    a, b = rng.uniform(1, 9, (2, 50, 4))
    corners = [
        torch.tensor(np.c_[box[:, :2], box[:, :2] + box[:, 2:]], requires_grad=True)
        for box in (a, b)
    ]
    assert heads.iou_target(*corners).numpy() == approx(np.diag(mask.iou(a, b, [0] * 50)), abs=1e-6)

    poses, sigmas = torch.tensor([[[2.0, 0], [9, 9]]], requires_grad=True), torch.tensor([0.1, 0.1])
    oks = heads.oks_target(
        poses, torch.zeros(1, 2, 2), torch.tensor([100.0]), sigmas, torch.tensor([[1, 0]])
    )
    assert oks.numpy() == approx([np.exp(-4 / (2 * 100 * 0.2**2))])


def test_unlabelled_points_give_no_gradient_even_with_a_nan_target():
    logit = torch.zeros(2, requires_grad=True)
    loss = heads.confidence_loss(logit, torch.tensor([1, torch.nan]), torch.tensor([True, False]))
    loss.backward()
    assert (loss.item(), logit.grad.tolist()) == (approx(np.log(2)), [-0.5, 0])
    assert heads.confidence_loss(logit, torch.ones(2), torch.zeros(2)).item() == 0
    with pytest.raises(InputError, match="targets"):
        heads.confidence_loss(logit[:, None], torch.ones(2))


def test_quality_focal_loss():
    assert heads.quality_focal_loss(torch.zeros(1), torch.tensor([0.9])).item() == approx(
        0.4**2 * np.log(2)
    )


def test_the_collector_repeats_narrow_columns_and_copies():
    collector, logit = heads.Collector(), torch.ones(2, 2, dtype=torch.bfloat16)
    error = torch.zeros(2, 2)
    collector.add(logit=logit, error=error, image=["a", "b"])
    collector.add(logit=logit[:1], error=error.add_(1)[:1], image=["c"])
    assert collector.table().to_dict(as_series=False) == {
        "logit": [1] * 6,
        "error": [0, 0, 0, 0, 1, 1],
        "image": list("aabbcc"),
    }
    with pytest.raises(InputError, match="same columns"):
        collector.add(logit=logit)


def test_the_collector_keeps_class_logits_together():
    y, z = class_sample(600, 2)
    collector = heads.Collector()
    for rows in np.split(np.arange(600), 300):  # batches as long as there are classes
        collector.add(logit=torch.tensor(z[rows]), label=torch.tensor(y[rows]), image=rows)
    collector.save("rows.parquet")
    found = calibrant.audit(
        calibrant.read("rows.parquet", score="logit", scale="logit", label="label")
    )
    assert found.metrics == calibrant.audit(y, z, scale="logit").metrics

    more = heads.Collector()
    more.add(logit=z, teacher=z, y=y[:, None])
    assert more.table().shape == (600, 3)

    keypoints = heads.Collector()
    keypoints.add(logit=torch.zeros(2, 3), image=[7, 8])
    assert keypoints.table()["image"].to_list() == [7, 7, 7, 8, 8, 8]
