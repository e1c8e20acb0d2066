"""Flows on a real Prefect server and a real MLflow store."""

import json
import socket
from pathlib import Path
from uuid import UUID

import numpy as np
import pytest
import torch
from pytest import approx
from support import TINY, mlflow_runs

from calibrant import CalibrantError
from calibrant.calibrators import load
from calibrant.conf.loader import expand
from calibrant.conf.loader import load as load_config

pytestmark = pytest.mark.usefixtures("prefect")


def test_a_sweep_shares_networks_and_a_rerun_trains_none(cli, store):
    sweep = [
        "sweep",
        "quick",
        "data.removed_rate=0,0.2,0.4",
        "eval.good_within=1,2,4",
        *TINY,
        "--json",
    ]
    assert cli(*sweep, "--dry-run").json["to_train"] == 3 and not store.exists()
    first, again = cli(*sweep).json, cli(*sweep).json
    assert [(run["trained"], run["reused"]) for run in (first, again)] == [(3, 0), (0, 3)]
    assert first["points"] == again["points"] and first["points"][5]["overrides"] == {
        "data.removed_rate": 0.2,
        "eval.good_within": 4,
    }
    assert (
        np.diff([point["variants"]["quality"]["good_rate"] for point in first["points"][:3]]).min()
        > 0
    )
    assert (
        sum(
            run.data.tags.get("mlflow.parentRunId") == first["run_id"] for run in mlflow_runs(store)
        )
        == 9
    )
    assert list(store.glob(f"artifacts/{first['run_id']}/artifacts/ece_quality.png"))


def test_a_failed_point_is_named_and_the_others_finish(cli, store):
    ran = cli(
        "sweep",
        "default",
        "train.rate=1e4,0.002",
        "eval.ideal_images=0",
        "train.batch=8",
        *TINY,
        "--json",
    )
    assert (
        ran.code == 1 and "At train.rate=10000, quality seed 0 failed: its loss diverged" in ran.err
    )
    assert [list(point["variants"]) for point in ran.json["points"]] == [[], ["quality"]]
    assert sorted(run.info.status for run in mlflow_runs(store)) == ["FAILED", "FAILED", "FINISHED"]


def test_a_damaged_or_deleted_network_is_trained_again(cli, store):
    run = ["run", "quick", *TINY[:2], "seeds=[0]", "--json"]
    first = cli(*run).json
    flipped, deleted, _ = sorted(store.glob("networks/*"))
    flipped.write_bytes(flipped.read_bytes()[:-1] + b"\x01")
    deleted.unlink()
    again = cli(*run).json
    assert (again["trained"], again["reused"], again["variants"]) == (2, 1, first["variants"])
    assert cli(*run, "--fresh").json["trained"] == 3
    assert len(cli("networks", "--prune", 1, "--json").json["networks"]) == 3
    assert cli("networks", "--prune", 0, "--json").json == {"removed": 3, "networks": []}


def test_a_worker_with_other_code_refuses_the_work():
    from calibrant.tasks.train import train

    with pytest.raises(CalibrantError, match="another version of the module calibrant"):
        train.fn(
            load_config(["digits", *TINY]).jobs(), {"the module calibrant.examples.digits": "old"}
        )


@pytest.mark.parametrize(
    "name",
    [
        "tolerance",
        "unseen-hidden",
        "noisy-quality",
        "unstable-location",
        "missing-labels",
        "shift",
        "overfit",
        "targets",
        "digits",
    ],
)
def test_each_preset_in_a_reduced_form(cli, name):
    preset = load_config([name])
    assert len(preset.seeds) >= 3
    reduced = [
        "train.steps=20",
        "eval.images=300",
        "seeds=[0]",
        f"train.probes={min(2, preset.train.probes)}",
    ]
    ends = [
        f"{key}={json.dumps(values[0])},{json.dumps(values[-1])}"
        for key, values in preset.sweep.items()
    ]
    ran = cli("sweep", name, *reduced, *ends, "--json")
    assert ran.code == 0, ran.err
    assert len(ran.json["points"]) == len(expand(load_config([name, *ends], axes=True)))
    extra = {"targets": "ideal/distance", "overfit": "fitted_on_train/ece"}.get(
        name, "calibrated/ece"
    )
    for point in ran.json["points"]:
        assert all(0 <= point["variants"][variant][extra] <= 1 for variant in preset.variants)


def test_sharpening_as_a_preset(cli):
    out = cli("run", "sharpening").out
    assert all(
        figure in out
        for figure in (
            "-0.0012",
            "0.0007",
            "0.2004",
            "-0.0964",
            "0.0945",
            "0.2130",
            "0.1092",
            "-0.1069",
            "0.2092",
        )
    )


def test_a_tracked_audit_is_a_flow_with_a_summary(cli, reference, store, prefect):
    columns = ["--score", "confidence", "--label", "true_label", "--predicted", "pred_label"]
    found = cli(
        "audit", reference / "birds_resnet50.csv", *columns, "--bins", 15, "--track", "--json"
    ).json
    [run] = mlflow_runs(store)
    assert run.data.metrics["ece"] == found["metrics"]["ece"] == approx(0.023535, abs=5e-7)
    assert (store / f"artifacts/{found['run_id']}/artifacts/reliability.png").is_file()
    flow_run = prefect.read_flow_run(UUID(run.data.tags["prefect.flow_run_id"]))
    assert (
        flow_run.state.is_completed() and str(flow_run.id) in run.data.tags["prefect.flow_run_url"]
    )
    assert any(
        "0.0235" in artifact.data
        for artifact in prefect.read_artifacts()
        if artifact.flow_run_id == flow_run.id
    )


def test_tracking_keeps_the_exit_codes(cli, preds, store):
    audit = ["audit", preds(strength=2), "--label", "y", "--track", "--json"]
    assert cli(*audit, "--score", "q").code == 2
    ran = cli(*audit, "--score", "p", "--fail-if", "ece>0.01")
    assert (ran.code, ran.json["verdict"]) == (3, "overconfident")
    assert [run.info.status for run in mlflow_runs(store)] == ["FINISHED"]


def test_a_registered_calibrator_gives_the_same_numbers(cli, preds, store, monkeypatch):
    import mlflow

    columns = ["--score", "p", "--label", "y", "--json"]
    found = cli(
        "calibrate",
        path := preds(strength=2),
        *columns,
        "--out",
        "cal.json",
        "--register",
        "mended",
    ).json
    assert cli("compare", path, path, *columns, "--track").json["run_id"] in [
        run.info.run_id for run in mlflow_runs(store)
    ]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", found["tracking_uri"])
    scores = np.linspace(0, 1, 11)
    assert (
        mlflow.pyfunc.load_model("models:/mended/1").predict(scores)
        == load("cal.json").predict(scores)
    ).all()


def test_a_deleted_experiment_stays_deleted(cli, preds, store):
    audit = ["audit", preds(), "--score", "p", "--label", "y", "--track", "--json"]
    from mlflow import MlflowClient

    MlflowClient(cli(*audit).json["tracking_uri"]).delete_experiment(
        mlflow_runs(store)[0].info.experiment_id
    )
    assert [cli(*audit).json["run_id"]] == [run.info.run_id for run in mlflow_runs(store)]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_cuda_where_there_is_none(cli):
    ran = cli("run", "quick", "train.device=cuda")
    assert ran.code == 2 and "no CUDA device" in ran.err


def test_an_unreachable_tracking_server(cli, monkeypatch):
    with socket.socket() as ours:  # bound and not listening, so connections are refused
        ours.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{ours.getsockname()[1]}"
        )
        ran = cli("run", "quick", *TINY)
    assert ran.code == 1 and "cannot be reached" in ran.err and "secret" not in ran.err


def test_a_full_disk_while_logging_keeps_the_networks(cli, store, monkeypatch):
    real = Path.write_bytes

    def write_bytes(path, data):
        return real(Path("/dev/full") if path.suffix == ".parquet" else path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_bytes)
        ran = cli("run", "quick", *TINY)
    assert ran.code == 1 and "No space left" in ran.err
    assert cli("run", "quick", *TINY, "--json").json["reused"] == 1
