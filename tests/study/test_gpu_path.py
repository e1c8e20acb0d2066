"""What training does on a GPU, tested on the CPU. test_cuda.py runs it on a real one."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import fake_cuda
import pytest
import torch
from support import TINY

from calibrant import CalibrantError
from calibrant.conf.recipe import HEADS, Data, Job, Recipe, Target, Train
from calibrant.runtime import dask_workers, gpus
from calibrant.study.training import devices
from calibrant.study.training.batches import batches
from calibrant.study.training.chance import CPU
from calibrant.study.training.networks import build
from calibrant.study.training.objectives import place_in_stack
from calibrant.study.training.optimiser import Adam
from calibrant.study.training.sources import source_of
from calibrant.study.training.stacks import AtOnce
from calibrant.study.training.trainer import train_on

DEFAULT = HEADS[:3]
FAULTS = {
    "data": Data(train_images=100, labelled_rate=0.5, mask_unlabelled=True),
    "target": Target(noise=0.1),
}
OWN = """
import threading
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

meeting = threading.Barrier(2, timeout=20)

class Meets(nn.Module):
    def forward(self, images):
        if len(images) == 16 and threading.current_thread() is not threading.main_thread():
            meeting.wait()
        return images

def normalised(): return Net(nn.Conv2d(1, 4, 5, 4, bias=False), nn.BatchNorm2d(4), nn.ReLU())
def meeting_dropout(): return Net(nn.Dropout(0.5), Meets())

calls = 0
def annealed(error, visible):
    global calls
    calls += 1
    return visible / calls
"""


def jobs_of(variants=DEFAULT, seeds=(0, 1), faults=None, **train):
    settings = {"steps": 8, "batch": 16, "device": "cpu", "precision": "float32"} | train
    recipe = Recipe(train=Train(**settings), **faults or {})
    return [Job(recipe, variant, seed) for variant in variants for seed in seeds]


def weights(results):
    return torch.cat([t.flatten() for result in results for t in result.weights.values()])


@pytest.fixture
def own(tmp_path, monkeypatch):
    Path("gpu_study.py").write_text(OWN)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "gpu_study", raising=False)


@pytest.mark.parametrize(
    "settings",
    [
        {"precision": "bfloat16"},
        {"network": "filter"},
        {"batch_norm": True, "weight_decay": 0.1, "jitter": 1, "probes": 2, "faults": FAULTS},
    ],
)
def test_a_replayed_graph_gives_the_weights_of_ordinary_steps(settings, monkeypatch):
    jobs = jobs_of(HEADS, **settings)
    ordinary = train_on(CPU, jobs, at_once=True)
    fake_cuda.replay_on_the_cpu(monkeypatch)
    replayed = train_on(CPU, jobs, at_once=True)
    assert fake_cuda.Graph.replays == 5 and torch.equal(weights(replayed), weights(ordinary))
    assert torch.equal(replayed[-1].history["loss"], ordinary[-1].history["loss"])


def test_the_stand_in_refuses_a_step_that_waits_for_the_device(monkeypatch):
    fake_cuda.replay_on_the_cpu(monkeypatch)
    monkeypatch.setattr(Adam, "step", lambda adam: adam.rate.item())
    with pytest.raises(RuntimeError, match="while capturing"):
        train_on(CPU, jobs_of(), at_once=True)


def test_a_users_python_is_never_frozen_into_a_graph(own, monkeypatch):
    fake_cuda.replay_on_the_cpu(monkeypatch)
    train_on(CPU, jobs_of(["visible", "gpu_study:annealed"], [0]), at_once=True)
    assert fake_cuda.Graph.replays == 0 and sys.modules["gpu_study"].calls >= 8


def stacked_step(jobs, device=CPU):
    jobs, recipe = sorted(jobs, key=lambda job: place_in_stack(job.variant)), jobs[0].recipe
    drawn = next(batches(recipe, source_of(recipe.data), 0, CPU, 3))
    batch = {name: values.to(device) for name, values in drawn.items()}
    networks = [build(recipe.train, job.seed).to(device) for job in jobs]
    return AtOnce(jobs, networks, True, batch), batch


def operations(variants):
    stack, batch = stacked_step(jobs_of(variants, range(3), batch=64))
    adam = Adam(stack.parameters, 0)
    with fake_cuda.Counter() as counter:
        stack.backward(batch)
        adam.step()
    return len(counter.operations)


def test_a_stacked_step_has_few_operations():
    usual = operations(DEFAULT)
    assert usual <= 120 and operations([*DEFAULT, "hit"]) - usual <= 10
    for variant in DEFAULT:
        assert usual - operations([other for other in DEFAULT if other != variant]) <= 10


def test_a_stacked_step_mixes_no_devices(monkeypatch):
    stack, batch = stacked_step(jobs_of(HEADS, jitter=1, faults=FAULTS), torch.device("meta"))
    monkeypatch.setattr(torch, "autocast", lambda *given, **options: nullcontext())  # none on meta
    assert stack.backward(batch).shape == (14, 2)
    assert all(weight.grad.is_meta for weight in stack.parameters)


@pytest.mark.parametrize("settings", [{}, {"batch_norm": True}])
def test_a_stack_in_bfloat16_follows_lone_networks_in_float32(settings):
    stacked = train_on(CPU, jobs_of(HEADS, precision="bfloat16", **settings), at_once=True)
    for low, full in zip(
        stacked, train_on(CPU, jobs_of(HEADS, **settings), at_once=False), strict=True
    ):
        assert not torch.equal(low.history["loss"], full.history["loss"])
        torch.testing.assert_close(low.history["loss"], full.history["loss"], atol=0.05, rtol=0.02)


def test_a_network_that_stacks_only_in_float32_still_trains_in_bfloat16(own):
    jobs = jobs_of(network="gpu_study:normalised", precision="bfloat16")
    stacked, alone = (train_on(CPU, jobs, at_once=at_once) for at_once in (True, False))
    torch.testing.assert_close(weights(stacked), weights(alone), atol=0.02, rtol=0)


def test_networks_with_dropout_train_side_by_side_and_reseed_nothing(own, monkeypatch):
    jobs = jobs_of(["visible"], network="gpu_study:meeting_dropout")
    alone = train_on(CPU, jobs, at_once=False)
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: pytest.fail("reseeded"))
    before = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:  # each step waits until the other network is in one too
        together = list(pool.map(lambda job: train_on(CPU, [job], at_once=False)[0], jobs))
    torch.testing.assert_close(weights(together), weights(alone), atol=1e-6, rtol=0)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (torch.OutOfMemoryError(), "does not fit in the memory"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"), "STATUS_INTERNAL_ERROR"),
        (RuntimeError("GET was unable to find an engine to execute this"), "memory is short"),
    ],
)
def test_a_stack_that_runs_out_of_memory_is_split(error, reason, monkeypatch):
    real, room, jobs = AtOnce.backward, 2, jobs_of(["quality"], range(5))
    expected = train_on(CPU, jobs, at_once=False)

    def backward(stack, batch):
        if len(stack.parameters[0]) > room:
            raise error
        return real(stack, batch)

    monkeypatch.setattr(AtOnce, "backward", backward)
    found = train_on(CPU, jobs, at_once=True)
    torch.testing.assert_close(weights(found), weights(expected), atol=5e-3, rtol=0)
    room = 0
    assert all(reason in result.reason for result in train_on(CPU, jobs, at_once=True))


@pytest.fixture
def counted_gpu(monkeypatch):
    """The driver counts one more GPU than can be used."""
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    gpus.gpus.cache_clear()
    yield
    gpus.gpus.cache_clear()


def test_a_gpu_that_cannot_run_a_kernel_is_not_used(counted_gpu, cli, prefect):
    ran = cli("run", "quick", *TINY, "--json")
    assert ran.json["trained"] == 1 and "GPU 0 cannot run a kernel (" in " ".join(ran.json["notes"])
    refused = cli("run", "quick", "train.device=cuda")
    assert refused.code == 2 and "cannot run a kernel" in " ".join(refused.err.split())
    assert dask_workers.gpu_names() == []


def test_a_gpu_that_an_error_stopped_is_lent_no_more(monkeypatch):
    monkeypatch.setattr(gpus, "gpus", lambda: gpus.Gpus((0, 1), ""))
    monkeypatch.setattr(gpus, "fault_of", lambda index: "GPU cannot run a kernel")
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(devices, "broken", {})
    with devices.restoring_torch():
        for index in (0, 1):
            with pytest.raises(RuntimeError), devices.borrow(Train()) as device:
                assert device.index == index
                raise RuntimeError("CUDA error: device-side assert triggered")
        with pytest.raises(CalibrantError, match="stopped the GPU"), devices.borrow(Train()):
            pass
        assert devices.broken.keys() == {0, 1}
