"""A user's own data, losses, variants and parameters."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx
from torch.nn import functional

import calibrant
from calibrant import InputError, heads
from calibrant.conf.loader import load
from calibrant.conf.recipe import HEADS, LOSSES, Recipe
from calibrant.runtime.store import Store
from calibrant.study import code, evaluation, held_out, planning
from calibrant.study.cache import NetworkCache
from calibrant.study.hardware import Hardware
from calibrant.study.ideal import Observer
from calibrant.study.training.chance import CPU
from calibrant.study.training.objectives import objective_of
from calibrant.study.training.plugins import bound
from calibrant.study.training.sources import sample, source_of
from calibrant.study.training.trainer import _can_stack, train_on

OWN = """
import random
import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset, TensorDataset

def points(count, rng, split, absent=0.0, flag=1):
    position = 10 * torch.rand(count, 4, 2, generator=rng)
    noise = torch.randn(count, 1, 2, generator=rng)  # an image's keypoints miss together
    is_absent = torch.rand(count, 4, generator=rng) < absent
    visible = ~is_absent & (torch.rand(count, 4, generator=rng) < 0.8)
    truth = position.masked_fill(is_absent[..., None], torch.nan)
    return position + 2 * noise, truth, flag * visible

class Points(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift, self.scores = nn.Parameter(torch.zeros(4, 2)), nn.Linear(2, 2)
    def forward(self, seen):
        return seen + self.shift, self.scores(seen / 10), self.shift.expand_as(seen)

def anchored(output, position, visible): return (output[2] - 3).square()
def detached(output, position, visible): return position.sum()
def hit(error, visible, radius=2.0): return error < radius
def seen(error, visible): return visible
def too_high(error, visible): return error
def pooled(error, visible): return visible.mean()
def plain(logits, labels): return nn.functional.cross_entropy(logits, labels)
def takes(flag=False, rate=0.5, name="a", sizes=(), count=1): return flag, rate, name, sizes, count

reads = []

class Items(Dataset):
    def __init__(self, split, classes=3, last=0.0):
        self.split, self.classes, self.last = split, classes, last
        self.first = {"train": 0, "calibration": 1000, "test": 2000}[split]
    def __len__(self):
        return 50 if self.split == "train" else 333
    def __getitem__(self, row):
        reads.append((self.split, row))
        noise = random.random() + np.random.rand() + torch.rand(()).item()
        number = (self.first + row) / 1000 + (row == 49) * np.load("last.npy")
        return np.array([row % 3 + noise / 3, number]), row % self.classes

def one_set(split): return TensorDataset(torch.arange(40.0).view(20, 2), torch.arange(20) % 3)
def named(split): return [(np.zeros(2), "cat")] * 9
def two_tensors(split): return torch.zeros(9, 2), torch.zeros(9)
def classifier(outputs=3): return nn.Linear(2, outputs)
def lazy(): return nn.LazyLinear(3)
def nested(split): return [({"a": torch.zeros(2)}, 0)] * 9
def careless(output, position, visible): return (output[0] - position).sum(-1) * visible
def scaled(logits, labels): return (1 + float(np.load("scale.npy"))) * plain(logits, labels)
def binary(logits, labels):
    return nn.functional.binary_cross_entropy_with_logits(logits[:, 0], labels.float())

class Augmented(Items):
    def __init__(self, split): super().__init__("train")

def one_pool(count, rng, split):
    rows = torch.randint(20_000, (count,), generator=rng)
    return rows[:, None].expand(-1, 2).float(), rows % 3

class Projects(nn.Linear):
    def __init__(self):
        super().__init__(2, 3)
        self.projection = torch.randn(2, 2)
    def forward(self, x): return super().forward(x @ self.projection)

class Averages(nn.Linear):
    def __init__(self):
        super().__init__(2, 3)
        self.register_buffer("mean", torch.zeros(2))
    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * x.mean(0)
        return super().forward(x)

class Keeps(nn.Linear):
    def __init__(self): super().__init__(2, 3)
    def forward(self, x):
        self.last = super().forward(x)
        return self.last
"""
POINTS = ["data.source=mine:points", "train.network=mine:Points"]
CLASSES = [
    "data.dataset=mine:Items",
    "train.network=mine:classifier",
    f"variants=[{','.join(LOSSES)}]",
]


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    Path("mine.py").write_text(OWN)
    np.save("last.npy", 0.0)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    yield __import__("mine")
    code._first_seen.clear()


def study_of(*settings):
    given = dict(
        text.split("=", 1) for text in ("train.steps=10", "train.batch=20", "seeds=[0]", *settings)
    )
    return load([f"{key}={value}" for key, value in given.items()])


def plan_of(*settings):
    return planning.plan(
        study_of(*settings), Hardware(0, 1, False, False), NetworkCache(Store()), fresh=False
    )


def weights(*settings, at_once=False):
    results = train_on(CPU, study_of(*settings).jobs(), at_once=at_once)
    return torch.stack([torch.cat([w.flatten() for w in r.weights.values()]) for r in results])


def evaluated(*settings):
    [network, *_] = plan_of(*settings).networks
    [trained] = train_on(CPU, [network.job], at_once=False)
    images = held_out.generate(network.point.config)
    predicted = evaluation.predictions(network, trained, images)
    return predicted.tables["test"], *evaluation.evaluate(network, predicted, images)


@pytest.mark.parametrize(
    "settings",
    [
        [
            *POINTS,
            f"variants=[{','.join(HEADS)},mine:seen]",
            "params.absent=0.2",
            "train.jitter=1",
            "target.noise=0.1",
        ],
        [*POINTS, "train.location_loss=mine:anchored"],
        [*CLASSES, "variants=[focal,mine:plain,smoothed,cross-entropy]"],
        *([*CLASSES, f"train.network=mine:{name}"] for name in ("Projects", "Averages", "Keeps")),
    ],
)
def test_stacked_and_lone_networks_agree(settings):
    settings = [*settings, "seeds=[1,0]"]
    torch.testing.assert_close(weights(*settings, at_once=True), weights(*settings))


@pytest.mark.parametrize(
    ("settings", "built_in", "own"),
    [
        (POINTS, "hit", "mine:hit"),
        (POINTS, "visible", "mine:seen"),
        ([*POINTS, "data.labelled_rate=0.5"], "visible", "mine:seen"),
        (CLASSES, "cross-entropy", "mine:plain"),
        ([*CLASSES, "params.classes=2", "params.outputs=1"], "cross-entropy", "mine:binary"),
    ],
)
def test_an_own_variant_trains_as_the_built_in_one_that_it_copies(settings, built_in, own):
    ours, theirs = weights(*settings, f"variants=[{built_in},{own}]")
    torch.testing.assert_close(ours, theirs)


def test_an_ordinary_network_is_stacked():
    study = study_of(*POINTS)
    assert _can_stack(study.jobs()[0], source_of(study.data), CPU)


def test_the_ideal_of_an_own_target():
    data = Recipe().data
    images = sample(source_of(data), "test", 50)
    observer = Observer(data, images.inputs)
    found = observer.expected(lambda e, v: heads.quality_target(e, 1.5) * v, images.position)
    torch.testing.assert_close(
        found, observer.quality(images.position, 1.5, visible_only=True), atol=1e-4, rtol=0
    )


def test_the_classifiers_losses_against_torchs():
    rng = torch.Generator().manual_seed(0)
    logits, label = 3 * torch.randn(64, 5, generator=rng), torch.randint(5, (64,), generator=rng)
    batch = {"label": label.expand(3, -1)}
    found = objective_of(Recipe(), LOSSES, batch)(logits.expand(3, -1, -1), batch)[:, 1]
    each = functional.cross_entropy(logits, label, reduction="none")
    smoothed = functional.cross_entropy(logits, label, label_smoothing=0.1)
    focal = (1 - (-each).exp()) ** 2 * each
    torch.testing.assert_close(found, torch.stack([each.mean(), smoothed, focal.mean()]))


def test_an_own_location_loss_takes_the_place_of_ours():
    settings = [*POINTS, "variants=hit", "train.steps=200", "train.rate=0.1"]
    assert weights(*settings, "train.location_loss=mine:anchored")[0, :8] == approx(3, abs=0.01)
    assert weights(*settings)[0, :8] == approx(0, abs=0.5)


def test_keypoints_are_slices_and_images_are_groups():
    table, findings, record = evaluated(
        *POINTS, "variants=hit", "eval.images=500", "params.absent=0.1"
    )
    assert table.height == 2_000 and findings.row["images"] == 500
    right = (table["error"] < 2) & table["present"]
    assert not table["present"].all() and findings.row["good_rate"] == approx(right.mean())
    for keypoint in range(4):
        own = table["keypoint"] == keypoint
        expected = calibrant.metrics.ece(
            right.filter(own), table["logit"].filter(own), scale="logit"
        )
        assert record.metrics[f"keypoint/{keypoint}/ece"] == approx(expected)
    grouped, alone = (
        calibrant.audit(right, table["logit"], scale="logit", groups=groups).intervals["brier"]
        for groups in (table["image"], None)
    )
    logged = json.loads(record.files["audit.json"])["intervals"]["brier"]
    assert logged == approx(list(grouped)) and logged != approx(list(alone))


def test_each_held_out_item_is_used_once(mine):
    table, findings, record = evaluated(*CLASSES)
    assert (
        table["label"].to_list() == [row % 3 for row in range(333)]
        and findings.row["images"] == 333
    )
    assert {"temperature", "matrix"} <= record.models.keys()
    mine.reads.clear()
    list(held_out.generate(study_of(*CLASSES, "eval.images=100")).test)
    assert len(set(mine.reads)) == len(mine.reads) == 100 and max(mine.reads)[1] > 300


def test_each_epoch_has_every_item_once_and_augmentations_follow_the_seed(mine):
    study = study_of(*CLASSES)
    feed = source_of(study.data).training(20, 0, CPU)
    drawn = torch.cat([next(feed).inputs for _ in range(5)])
    first, second = [row for _, row in mine.reads[:50]], [row for _, row in mine.reads[50:]]
    assert sorted(first) == sorted(second) == list(range(50)) and first != second
    again = source_of(study.data).training(20, 0, CPU)
    assert torch.equal(next(again).inputs, drawn[:20]) and len(drawn[:, 0].unique()) == 100


def test_keys_follow_the_params_and_the_items_that_a_network_uses():
    def keys(*settings):
        return np.array([network.key for network in plan_of(*settings).networks])

    points = [*POINTS, "variants=[hit,mine:hit]", "params.radius=2"]
    assert (keys(*points) == keys(*points, "params.radius=3")).tolist() == [True, False]
    before = keys(*CLASSES)
    assert (before == keys(*CLASSES, "target.smoothing=0.2")).tolist() == [True, False, True]
    fixed = [*CLASSES, "data.train_images=50", "train.steps=1"]
    of_fixed = keys(*fixed)
    np.save("last.npy", 1.0)
    assert not (before == keys(*CLASSES)).any()
    assert not (of_fixed == keys(*fixed)).any()

    losses = [*CLASSES, "variants=[mine:plain,mine:scaled]"]
    np.save("scale.npy", 0.0)
    before = keys(*losses)
    np.save("scale.npy", 0.01)
    assert (before == keys(*losses)).tolist() == [True, False]


def test_params_arrive_as_they_were_meant():
    given = ["flag=true", "rate=0.10", "name=1.10", "sizes=[8,0.50]", "count=1_000"]
    params = load([f"params.{text}" for text in given]).params
    assert bound("mine:takes", params)() == (True, 0.1, "1.10", [8, 0.5], 1_000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([*POINTS, "params.absnet=1"], 'params.absnet would have no effect.* "absent"'),
        (["params.radius=1"], "no callable of yours"),
        ([*POINTS, "params.flag=2"], "visibility 2.*COCO"),
        ([*POINTS, "variants=[mine:too_high]"], "a target lies in"),
        ([*POINTS, "variants=[mine:pooled]"], re.escape("each error, (20, 4)")),
        ([*POINTS, "variants=[smoothed]"], "does not apply, since mine:points gives positions"),
        ([*POINTS, "train.location_loss=mine:detached"], "depends on the network"),
        ([*POINTS, "train.location_loss=mine:anchored", "variants=[spread]"], "its own location"),
        ([*POINTS, "eval.calibrator=matrix"], "cannot be matrix"),
        ([*POINTS, "train.network=mine:classifier"], re.escape("must return positions (5, 4, 2)")),
        (CLASSES[:2], r"Set variants to some of \[cross-entropy"),
        ([*CLASSES, "params.classes=9"], "logits for 3 classes"),
        ([*CLASSES, "target.scale=3"], "target.scale would have no effect"),
        ([*CLASSES, "fail_if=focal.good_rate<0.5"], "no figure focal.good_rate"),
        ([*CLASSES, "data.dataset=mine:one_set"], "the same items for train and calibration"),
        ([*CLASSES, "data.dataset=mine:Augmented"], "the same items for train and calibration"),
        ([*CLASSES[1:], "data.source=mine:one_pool"], "some of the same items for train and test"),
        ([*CLASSES, "data.dataset=mine:nested"], "must give tensors or arrays"),
        ([*CLASSES, "train.network=mine:lazy"], "has lazy layers"),
        (
            [*POINTS, "params.absent=0.1", "train.location_loss=mine:careless"],
            "not a number.*mine:careless",
        ),
        ([*CLASSES, "data.dataset=mine:named"], "a class as its number"),
        ([*CLASSES, "data.dataset=mine:two_tensors"], "TensorDataset"),
        (["variants=[qualty]"], 'Did you mean "quality"'),
        (["params.a.b=1"], "must be params.NAME"),
    ],
)
def test_a_slip_is_explained_before_anything_trains(settings, message):
    with pytest.raises(InputError, match=message):
        plan_of(*settings)
