"""The examples of docs/own-study.md, from an empty folder, here and on a Dask worker."""

import os
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
import torch
from pytest import approx
from sklearn.metrics import log_loss
from support import ROOT, TINY, background, mlflow_runs, until

import calibrant
from calibrant.study import code

pytestmark = [pytest.mark.servers, pytest.mark.xdist_group("own")]
PAGE = (ROOT / "docs/own-study.md").read_text()
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
SMALL = ["seeds=[0]", "train.steps=60", "eval.images=400", "--json"]


@pytest.fixture(scope="module")
def worker(tmp_path_factory, prefect_url):
    folder = tmp_path_factory.mktemp("worker")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    log = folder / "log"
    with background("worker", "--port", 0, "--cpus", 1, log=log, cwd=folder):
        yield until(lambda: re.search(r"(?<=--scheduler )\S+", log.read_text()))[0]


@pytest.fixture(autouse=True)
def examples(prefect, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
        monkeypatch.delitem(sys.modules, Path(name).stem, raising=False)
    yield
    code._first_seen.clear()


def here_and_on_dask(cli, worker, *arguments):
    there = cli("run", *arguments, *SMALL, "--scheduler", worker).json
    here = cli("run", *arguments, *SMALL, "--fresh").json
    assert here["trained"] == there["trained"] > 0 and here["variants"] == there["variants"]
    return here


def child(store, variant):
    return next(run for run in mlflow_runs(store) if run.data.params.get("variant") == variant)


def test_an_own_target(cli, worker, store):
    found = here_and_on_dask(cli, worker, "targets.yaml", "eval.ideal_images=200")
    assert found["variants"]["targets:soft_hit"]["ideal/distance"] < 0.15
    assert child(store, "targets:soft_hit").data.params["params.sharpness"] == "4"
    swept = cli(
        "sweep", "targets.yaml", "params.sharpness=4,1", "fail_if=targets:soft_hit.ece>0", *SMALL
    )
    assert (swept.json["trained"], swept.json["reused"], swept.code) == (1, 2, 3)
    assert cli("rerun", child(store, "targets:soft_hit").info.run_id, "--json").json["reused"] == 1


def test_keypoints(cli, worker, store):
    found = here_and_on_dask(cli, worker, "points.yaml")["variants"]["hit"]
    assert [own["keypoint"] for own in found["keypoints"]] == [0, 1, 2] and found["good_rate"] > 0.5
    again = cli("audit", child(store, "hit").info.run_id, "--json").json
    assert again["metrics"]["ece"] == found["ece"] and len(again["slices"]) == 3


def test_a_classifier(cli, worker, store):
    gate = "fail_if=cross-entropy.accuracy<0.8"
    found = here_and_on_dask(cli, worker, "digit_study.yaml", "params.width=32", gate)
    assert len(found["leaderboard"]) == 3
    run = child(store, "smoothed")
    folder = Path(run.info.artifact_uri.removeprefix("file://"))
    table = pl.read_parquet(folder / "predictions.parquet")
    logits = table.drop("label")
    scaled = calibrant.calibrators.load(folder / "calibrators/temperature.json").predict(logits)
    assert run.data.metrics["calibrated/log_loss"] == approx(log_loss(table["label"], scaled))
    plain = torch.tensor(logits.to_numpy()).double().softmax(1)
    assert run.data.metrics["log_loss"] == approx(log_loss(table["label"], plain))
    assert calibrant.load_network(run.info.run_id)[0].out_features == 32
    again = cli("audit", run.info.run_id, "--json").json
    assert again["metrics"]["brier"] == run.data.metrics["brier"]


def test_a_worker_whose_gpu_stopped_is_restarted(cli, worker):
    from distributed import Client

    def stop_the_gpu():
        from calibrant.study.training import devices

        devices.broken[0] = "GPU 0 cannot run a kernel"

    with Client(worker) as dask:
        dask.run(stop_the_gpu)
        [before] = dask.run(os.getpid).values()
        assert cli("run", "quick", *TINY, "--scheduler", worker, "--json").json["trained"] == 1
        assert before not in dask.run(os.getpid).values()


def test_runs_record_the_users_commit(cli, store):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], text=True).strip()

    def recorded():
        run_id = cli("run", "targets.yaml", *SMALL).json["run_id"]
        [tags] = (run.data.tags for run in mlflow_runs(store) if run.info.run_id == run_id)
        return tags["mlflow.source.git.commit"], tags["mlflow.source.git.dirty"]

    git("init", "--quiet"), git("add", "targets.yaml"), git("commit", "-m", "Settings")
    assert recorded() == (git("rev-parse", "HEAD"), "true")  # the module is not tracked
    git("add", "targets.py"), git("commit", "-m", "Target")
    assert recorded() == (git("rev-parse", "HEAD"), "false")
    Path("targets.yaml").write_text(FILES["targets.yaml"] + "description: changed\n")
    assert recorded()[1] == "true"
