"""A network's key follows what decides its weights, and nothing else."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY

from calibrant.conf.loader import load
from calibrant.runtime.store import Store
from calibrant.study import code, planning
from calibrant.study.cache import NetworkCache
from calibrant.study.hardware import Hardware
from calibrant.study.training.trainer import train_on
from calibrant.study.training.variants import OPTIONAL, VARIANTS

PLAIN_CPU = Hardware(gpus=0, cpus=1, gpu_bfloat16=False, cpu_bfloat16=False)
OWN = """
import importlib, numpy
importlib.import_module('key_helper')
from calibrant.examples import digits
network = digits.network
def images(count, rng, split):
    inputs, *rest = digits.images(count, rng, split)
    return inputs + numpy.load('offset.npy').item(), *rest
"""


def key(*arguments, hardware=PLAIN_CPU):
    """As a new process would find it."""
    code._first_seen.clear()
    code.trainer_version.cache_clear()
    plan = planning.plan(load(arguments), hardware, NetworkCache(Store()), fresh=False)
    return plan.networks[0].key


@pytest.fixture(autouse=True)
def forget_the_edits():
    yield
    code._first_seen.clear()
    code.trainer_version.cache_clear()


def test_the_device_and_precision_that_auto_comes_to():
    bfloat16, gpu = PLAIN_CPU._replace(cpu_bfloat16=True), PLAIN_CPU._replace(gpus=1)
    assert len({key(hardware=hardware) for hardware in (PLAIN_CPU, bfloat16, gpu)}) == 3
    assert key() == key("train.device=cpu", "train.precision=float32", hardware=gpu)
    assert key(hardware=bfloat16) == key("train.precision=bfloat16")


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_setting_changes_the_key_exactly_when_it_changes_the_weights(variant):
    def trained(*settings):
        arguments = ["quick", "train.steps=40", "seeds=[0]", f"variants={variant}", *settings]
        [network] = train_on(torch.device("cpu"), load(arguments).jobs(), at_once=False)
        return key(*arguments), torch.cat([w.flatten() for w in network.weights.values()]).tolist()

    start = {"data.labelled_rate": 0.8}
    base_key, base_weights = trained("data.labelled_rate=0.8")
    for name in set(OPTIONAL) - {"target.smoothing"}:  # which the dots refuse
        settings = start | {name: "true" if name.endswith("mask_unlabelled") else 0.5}
        new_key, weights = trained(*(f"{k}={v}" for k, v in settings.items()))
        assert (new_key == base_key) == (weights == base_weights), name


def test_a_comment_in_the_trainer_retrains_nothing_but_its_code_does(tmp_path, monkeypatch):
    source = next(p for p in code.TRAINING_CODE if p.name == "variants.py").read_text()
    monkeypatch.setattr(code, "TRAINING_CODE", [copy := tmp_path / "variants.py"])
    keys = []
    for text in (
        source,
        source.replace('"""The variants', '# A comment.\n"""All of the variants') + "\nimport os\n",
        source.replace("LOCATION_WEIGHT = 0.25", "LOCATION_WEIGHT = 0.5"),
    ):
        copy.write_text(text)
        keys.append(key("quick"))
    assert keys[0] == keys[1] != keys[2]


def test_your_own_code_and_data(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in {"key_study": OWN, "key_helper": "SCALE = 1", "key_other": "X = 1"}.items():
        Path(f"{name}.py").write_text(text)
    np.save("offset.npy", 0.0)
    study = ["digits", "data.source=key_study:images", "train.network=key_study:network", *TINY]
    keys = [key(*study)]

    __import__("key_other")
    Path("key_helper.py").write_text("from pprint import pprint\nSCALE = 1  # as before")
    assert "key_other" in sys.modules and key(*study) == keys[0]

    np.save("offset.npy", 0.5)
    keys.append(key(*study))
    Path("key_helper.py").write_text("SCALE = 2")
    assert len({*keys, key(*study)}) == 3
