"""What the first release stored opens whole, and its schedules run. See stored/README.md."""

import json
import re
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from support import ROOT, background, mlflow_runs, until

import calibrant
from calibrant.calibrators import load

STUDY = ["quick", "train.steps=30", "eval.images=200", "seeds=[0]", "variants=[visible,quality]"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/stored/v1/project.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(folder := tmp_path / "project")
    monkeypatch.setenv("CALIBRANT_STORE", str(folder / "mlruns"))
    return folder


def test_its_runs_models_and_networks_open_and_are_reused(project, cli, prefect, monkeypatch):
    import mlflow

    store, before = project / "mlruns", json.loads(Path("study.json").read_text())
    old = {run.info.run_id: run for run in mlflow_runs(store)}
    assert len(old) == 5 and len(cli("networks", "--json").json["networks"]) == 2

    again = cli("run", *STUDY, "--json").json
    assert (again["trained"], again["reused"]) == (0, 2), (
        "If the trainer changed but gives the same weights, update TRAINS_AS_THE_FIRST in keys.py."
    )
    for variant, figures in before["variants"].items():
        assert again["variants"][variant]["ece"] == pytest.approx(figures["ece"], abs=1e-4)

    now = {run.info.run_id: run for run in mlflow_runs(store)}
    monkeypatch.setenv("MLFLOW_TRACKING_URI", again["tracking_uri"])
    for identity, run in old.items():
        assert now[identity].data.params == run.data.params
        assert now[identity].data.metrics == pytest.approx(run.data.metrics, nan_ok=True)
        folder = Path(now[identity].info.artifact_uri.removeprefix("file://"))
        assert folder.is_relative_to(store) and list(folder.glob("plots/*.png"))
        if "variant" in run.data.params:
            columns = {"score": "logit", "scale": "logit", "error": "error", "within": 2}
            rows = calibrant.read(folder / "predictions.parquet", **columns)
            assert calibrant.audit(rows).metrics["ece"] == pytest.approx(run.data.metrics["ece"])
            logit = rows.column("score")
            assert mlflow.pyfunc.load_model(f"runs:/{identity}/platt").predict(logit) == (
                pytest.approx(load(folder / "calibrators/platt.json").predict(logit))
            )
    scores = np.linspace(0, 1, 11)
    served = mlflow.pyfunc.load_model("models:/mended/1").predict(scores)
    assert (served == load("cal.json").predict(scores)).all()


def test_its_runs_are_listed_compared_and_repeated(project, cli, prefect):
    runs = {run.info.run_name: run for run in mlflow_runs(project / "mlruns")}
    visible, quality = (runs[f"{variant} seed 0"].info.run_id for variant in ("visible", "quality"))
    assert len(cli("runs", "--json").json["runs"]) == 3
    assert cli("compare", visible, quality, "--json").json["paired"]
    assert not calibrant.load_network(quality).training
    for name in ("nightly", "quality seed 0"):
        again = cli("audit", runs[name].info.run_id, "--json").json
        assert again["metrics"]["ece"] == pytest.approx(runs[name].data.metrics["ece"])
        assert again["question"] == ("positive" if name == "nightly" else "correct")
    assert cli("rerun", runs["quick"].info.run_id, "--json").json["reused"] == 2
    by_file, by_name = (
        cli("audit", "preds.csv", "--label", "y", "--calibrator", name, "--json").json["metrics"]
        for name in ("cal.json", "models:/mended/1")
    )
    assert by_file == by_name


def test_the_trainer_still_gives_the_weights_that_it_reuses(project):
    from calibrant.conf.loader import load as load_config
    from calibrant.study.keys import keys_of
    from calibrant.study.training.trainer import train_on

    jobs = load_config(STUDY).jobs()
    for job, trained in zip(jobs, train_on(torch.device("cpu"), jobs, at_once=False), strict=True):
        kept = load_file(project / f"mlruns/networks/{keys_of([job], [job])[0][-1]}.safetensors")
        for name, weights in trained.weights.items():
            torch.testing.assert_close(weights, kept[f"weights/{name}"], atol=0.02, rtol=0)


def test_its_schedules_run_and_continue_their_history(project):
    store, log = project / "mlruns", project / "log"
    with closing(sqlite3.connect(store / "prefect/prefect.db")) as database, database:
        # A schedule names its file by its absolute path, and this copy is not where it was made.
        moved = "UPDATE deployment SET parameters = replace(parameters, '/tmp/project', ?)"
        database.execute(moved, (str(project),))
    [last] = [run for run in mlflow_runs(store) if "calibrant.schedule" in run.data.tags]
    pl.read_csv("preds.csv").with_columns(p=pl.col("p") ** 4).write_csv("preds.csv")

    with background("schedule", "--port", 0, log=log):
        api = until(lambda: re.search(r"http://127\.0\.0\.1:\d+", log.read_text()))[0] + "/api"
        started = {}
        for name in ("audit/nightly", "study/weekly", "sharpening/sharpening"):
            deployment = httpx.get(f"{api}/deployments/name/calibrant-{name}").json()["id"]
            created = httpx.post(f"{api}/deployments/{deployment}/create_flow_run", json={})
            started[name] = created.json()["id"]

        def ended(identity):
            state = httpx.get(f"{api}/flow_runs/{identity}").json()["state"]
            return state["type"] in ("COMPLETED", "FAILED", "CRASHED") and state

        nightly, *others = (until(lambda i=i: ended(i), 200) for i in started.values())
    assert [state["type"] for state in others] == ["COMPLETED"] * 2
    assert "change.ece>0.02" in nightly["message"]
    [tripped] = [run for run in mlflow_runs(store) if "calibrant.gate" in run.data.tags]
    assert tripped.data.tags["calibrant.previous_run"] == last.info.run_id
