import pytest
import torch
from plain_loop import plain_network
from pytest import approx
from torch import nn

import calibrant
from calibrant import InputError
from calibrant.conf.recipe import HEADS, Data, Job, Recipe, Target, Train
from calibrant.conf.schema import Study
from calibrant.heads import distance
from calibrant.study import contracts
from calibrant.study.ideal import Observer
from calibrant.study.predict import predict
from calibrant.study.training import devices, networks, variants
from calibrant.study.training.chance import CPU
from calibrant.study.training.networks import Filter, build
from calibrant.study.training.optimiser import Adam, learning_rate
from calibrant.study.training.sources import sample, source_of
from calibrant.study.training.trainer import train_on

VARIANTS = HEADS


def held_out(data, count, split):
    return sample(source_of(data), split, count)


def recipe(**train):
    return Recipe(
        train=Train(
            **{"steps": 6, "batch": 16, "rate": 2e-3, "device": "cpu", "precision": "float32"}
            | train
        )
    )


def answers(job, trained):
    columns = predict(job, trained.weights, [held_out(job.recipe.data, 64, "test")])
    return torch.stack([torch.tensor(columns[name]) for name in ("logit", "x", "y")])


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"network": "filter"},
        {"batch_norm": True, "depth": 4, "weight_decay": 0.1, "jitter": 1, "probes": 2},
    ],
)
def test_a_network_in_a_stack_matches_the_same_one_alone(settings, at_once):
    jobs = [Job(recipe(**settings), variant, seed) for seed in (1, 0) for variant in VARIANTS]
    for job, stacked in list(zip(jobs, train_on(CPU, jobs, at_once=at_once), strict=True))[::2]:
        [alone] = train_on(CPU, [job], at_once=False)
        # The bias before a batch norm has a gradient of pure rounding, which Adam magnifies.
        slack = (2e-2 if settings.get("batch_norm") else 1e-3) * at_once
        torch.testing.assert_close(answers(job, stacked), answers(job, alone), atol=slack, rtol=0)
        torch.testing.assert_close(
            stacked.history["loss"], alone.history["loss"], atol=slack, rtol=0
        )


def test_bfloat16_follows_float32():
    low, full = (
        train_on(CPU, [Job(recipe(precision=p), "quality", 0)], at_once=False)[0]
        for p in ("bfloat16", "float32")
    )
    assert low.precision == "bfloat16" and not torch.equal(
        low.history["loss"], full.history["loss"]
    )
    torch.testing.assert_close(low.history["loss"], full.history["loss"], atol=0.02, rtol=0)


def test_the_optimiser_is_adamw_on_torchs_one_cycle():
    ours, theirs = (torch.ones(3, requires_grad=True) for _ in range(2))
    adam, oracle = Adam([ours], 0.1), torch.optim.AdamW([theirs], weight_decay=0.1)
    cycle = torch.optim.lr_scheduler.OneCycleLR(
        oracle, 0.1, total_steps=50, pct_start=0.1, cycle_momentum=False
    )
    for step in range(50):
        adam.rate.fill_(learning_rate(Train(rate=0.1, steps=50), step))
        oracle.zero_grad()
        ((ours - torch.arange(3)) ** 2 + (theirs - torch.arange(3)) ** 2).sum().backward()
        for part in (adam, oracle, cycle):
            part.step()
    torch.testing.assert_close(ours, theirs)


def test_the_benchmarks_plain_network_is_the_studys():
    ours, plain = (
        [p.shape for p in network.parameters()]
        for network in (build(Train(), 0), plain_network(Train().width))
    )
    assert ours[:-2] == plain[:-2] and (ours[-1], plain[-1]) == ((4,), (3,))


def test_the_filter_is_a_convolution():
    network, images = Filter(), held_out(Data(), 8, "test").inputs
    chance = (
        nn.functional.conv2d(images, network.kernel[None, None])
        .flatten(1)
        .softmax(1)
        .view(8, 26, 26)
    )
    axis = torch.arange(26.0) + 3
    torch.testing.assert_close(
        network(images)[0], torch.stack([chance.sum(1) @ axis, chance.sum(2) @ axis], 1)
    )


def test_the_filters_gradients():
    images, kernel = torch.randn(2, 9, 9).double(), torch.randn(3, 3).double()
    given = images.requires_grad_(), kernel.requires_grad_()
    assert torch.autograd.gradcheck(networks._Correlation.apply, given)


def test_streams_are_separate_and_follow_the_recipe():
    sets = [held_out(Data(), 4_000, split) for split in ("train", "calibration", "test", "probe")]
    assert len({images.inputs[0].sum().item() for images in sets}) == 4
    inputs, position, visible = sets[2]
    assert (visible.mean().item(), inputs[visible == 0].std().item()) == (
        approx(0.6, abs=0.03),
        approx(0.23, abs=0.001),
    )
    assert (position.min().item(), position.max().item()) == (
        approx(3, abs=0.05),
        approx(28, abs=0.05),
    )


def test_divergence_fails_only_that_network(monkeypatch):
    assert (
        "Lower train.rate"
        in train_on(CPU, [Job(recipe(rate=1e4), "quality", 0)], at_once=False)[0].reason
    )
    jobs = [Job(recipe(), variant, 0) for variant in ("present", "visible")]
    broken = variants.Variant(lambda step: step.error * torch.nan, None)
    monkeypatch.setitem(variants.VARIANTS, "present", broken)
    for at_once in (False, True):
        broken, sound = train_on(CPU, jobs, at_once=at_once)
        assert "diverged" in broken.reason and answers(jobs[1], sound).isfinite().all()


OWN = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, drop=0.0, branch=False):
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Dropout(drop), nn.Linear(1024, 3))
        self.branch = branch
    def forward(self, images):
        out = self.layers(images)
        if self.branch and out.sum() > 1e9:
            out = out / 2
        return out[:, :2], out[:, 2]

def dropout(): return Net(drop=0.5)
def branching(): return Net(branch=True)
def broken(): return 1 / 0
"""


@pytest.mark.parametrize("name", ["dropout", "branching"])
def test_a_network_that_cannot_be_stacked_trains_alone_and_repeatably(tmp_path, name):
    (tmp_path / "own_networks.py").write_text(OWN)
    jobs = [
        Job(recipe(network=f"own_networks:{name}"), variant, 0)
        for variant in ("visible", "quality")
    ]
    assert torch.equal(
        answers(jobs[1], train_on(CPU, jobs, at_once=True)[1]),
        answers(jobs[1], train_on(CPU, jobs[1:], at_once=False)[0]),
    )


@pytest.mark.parametrize(
    ("name", "variant", "message"),
    [
        ("own_networks:broken", "hit", r"own_networks.py, line 18\): ZeroDivision"),
        ("own_networks:dropuot", "hit", 'Did you mean "dropout"'),
        ("nowhere:net", "hit", "No module"),
        ("own_networks:dropout", "product", r"logits \(5, 2\)"),
    ],
)
def test_a_broken_contract_is_explained(tmp_path, name, variant, message):
    (tmp_path / "own_networks.py").write_text(OWN)
    with pytest.raises(InputError, match=message):
        contracts.check(Study(train={"network": name}, variants=[variant]))


@pytest.mark.parametrize(
    ("gpus", "cpus", "sizes"),
    [(0, 1, [3, 3, 3]), (0, 2, [3, 3, 2, 1]), (0, 64, [1] * 9), (1, 2, [9]), (2, 2, [5, 4])],
)
def test_every_worker_gets_work(gpus, cpus, sizes):
    jobs = [Job(Recipe(), variant, seed) for variant in VARIANTS[:3] for seed in range(3)]
    stacks = devices.plan(jobs, gpus, cpus)
    assert [len(stack) for stack in stacks] == sizes and {
        job for stack in stacks for job in stack
    } == set(jobs)


@pytest.fixture(scope="module")
def observed():
    images = held_out(settings := Data(noise=0.25), 16_000, "test")
    return images, Observer(settings, images.inputs)


def test_the_ideal_visibility(observed):
    images, observer = observed
    shown = images.visible > 0
    assert (
        observer.visible[shown].mean().item(),
        observer.visible[~shown].mean().item(),
    ) == approx((0.83, 0.26), abs=0.012)


def test_each_ideal_expectation_is_calibrated_and_no_head_beats_it(observed):
    images, observer = observed
    settings = Recipe(
        data=Data(noise=0.25), train=Train(network="filter", steps=150, rate=0.2, device="cpu")
    )
    jobs = [Job(settings, variant, 0) for variant in VARIANTS]
    for job, trained in zip(jobs, train_on(CPU, jobs, at_once=False), strict=True):
        columns = {
            name: torch.tensor(values)
            for name, values in predict(job, trained.weights, [images]).items()
        }
        position = torch.stack([columns["x"], columns["y"]], 1)
        perfect = variants.VARIANTS[job.variant].ideal
        ideal = perfect.expectation(observer, position, Target())
        target = perfect.target(columns["error"], images.visible, Target())
        # A certain event leaves the default tolerance at 0, which no sample can meet.
        tolerance = 0.02 if job.variant == "present" else None
        assert calibrant.audit(target, ideal, tolerance=tolerance).verdict == "calibrated", job
        excess = (columns["logit"].sigmoid() - target) ** 2 - (ideal - target) ** 2
        assert excess.mean() >= -2 * excess.std() / len(excess) ** 0.5, job
    best = distance(observer.best_position(2), images.position)
    assert (best < 2).float().mean() > (columns["error"] < 2).float().mean()
