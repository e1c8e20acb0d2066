"""Training on a real GPU. These need only torch, NumPy, pydantic and scikit-learn."""

import subprocess
import sys

import pytest
import torch

from calibrant.conf.recipe import HEADS, LOSSES, Data, Job, Recipe, Target, Train
from calibrant.study.training import graphs, trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DIGITS, CLASSIFIER = "calibrant.examples.digits:", "calibrant.examples.classifier:"
OWN = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(3))
        self.layers(torch.zeros(2, 1, 32, 32))
    def forward(self, images):
        out = self.layers(images)
        return 16 + out[:, :2], out[:, 2]

class Asserts(nn.Module):
    def forward(self, x):
        return x + x[torch.full((1,), 10**6, device=x.device)] if x.is_cuda else x

def normalised(): return Net(nn.Conv2d(1, 4, 5, 4, bias=False), nn.BatchNorm2d(4), nn.ReLU())
def dropout(): return Net(nn.Dropout(0.5))
def asserting(): return Net(Asserts())
def near(error, visible): return (error < 3) * visible
"""
FAULTS = {
    "data": Data(train_images=500, labelled_rate=0.5, mask_unlabelled=True),
    "target": Target(noise=0.1),
}
STUDIES = {
    "default": (HEADS, {}, {}),
    "float32": (HEADS, {}, {"precision": "float32"}),
    "filter": (HEADS, {}, {"network": "filter"}),
    "faults": (HEADS, FAULTS, {"batch_norm": True, "depth": 4, "jitter": 1, "probes": 2}),
    "own target": (["cuda_study:near", "quality"], {}, {}),
    "normalised": (HEADS[:3], {}, {"network": "cuda_study:normalised", "precision": "bfloat16"}),
    "dropout": (HEADS[:3], {}, {"network": "cuda_study:dropout"}),
    "own source": (
        HEADS[:3],
        {"data": Data(source=DIGITS + "images")},
        {"network": DIGITS + "network"},
    ),
    "classifier": (
        LOSSES,
        {"data": Data(dataset=CLASSIFIER + "dataset")},
        {"network": CLASSIFIER + "network", "probes": 2},
    ),
}


@pytest.fixture(autouse=True)
def own(tmp_path, monkeypatch):
    (tmp_path / "cuda_study.py").write_text(OWN)
    monkeypatch.chdir(tmp_path)


def jobs_of(name):
    variants, sections, train = STUDIES[name]
    recipe = Recipe(train=Train(steps=20, device="cuda", **train), **sections)
    return [Job(recipe, variant, seed) for variant in variants for seed in (0, 1)]


def losses(jobs):
    return torch.stack([result.history["loss"] for result in trainer.train(jobs)])


@pytest.mark.parametrize("name", STUDIES)
def test_it_is_repeatable_and_keeps_networks_apart(name, monkeypatch):
    jobs, state = jobs_of(name), torch.cuda.get_rng_state()
    first = losses(jobs)
    assert torch.equal(first, losses(jobs)) and torch.equal(state, torch.cuda.get_rng_state())
    torch.testing.assert_close(first[-1:], losses(jobs[-1:]), atol=0.05, rtol=0.02)
    monkeypatch.setattr(graphs, "can_replay", lambda device: False)
    assert torch.equal(first, losses(jobs))


def test_a_stack_too_large_for_the_memory_is_split():
    recipe = Recipe(train=Train(steps=5, batch=4_096, width=32, device="cuda"))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2e9 / torch.cuda.mem_get_info()[1])
    try:
        results = trainer.train([Job(recipe, "quality", seed) for seed in range(16)])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert all(isinstance(result, trainer.Trained) for result in results)


def test_a_device_side_assert_marks_the_gpu():
    script = """
from calibrant.conf.recipe import Job, Recipe, Train
from calibrant.study.training import devices, trainer
try:
    trainer.train([Job(Recipe(train=Train(network="cuda_study:asserting")), "hit", 0)])
except Exception as error:
    print(error, devices.broken)
"""
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "device-side assert" in said and "GPU 0 cannot run a kernel" in said
