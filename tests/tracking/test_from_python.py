"""Logging from a user's own program, and serving what was logged."""

import json
import socket
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.special import softmax
from support import background, class_sample, mlflow_runs, sample, until

import calibrant

SCRIPT = """
import json, os, sys
import mlflow, numpy as np
import calibrant

result = calibrant.audit([1, 0, 1, 1] * 50, [0.9, 0.8, 0.7, 0.6] * 50)
mlflow.set_tracking_uri("sqlite:///mine.db")
mlflow.set_experiment("mine")
before = dict(os.environ)
with mlflow.start_run() as run:
    mlflow.log_metric("accuracy", 0.123)
    mlflow.log_param("seed", 42)
    mlflow.log_text("my own", "report.html")
    assert [result.log(), result.log(step=1), result.log(prefix="val")] == [run.info.run_id] * 3
    calibrant.calibrate([1, 0, 1, 1] * 50, [0.9, 0.8, 0.7, 0.6] * 50).log()
    assert mlflow.active_run().info.run_id == run.info.run_id
assert result.log() != run.info.run_id and mlflow.active_run() is None
assert dict(os.environ) == before
"""


def test_a_result_goes_into_the_users_run_and_replaces_nothing(shell, tmp_path):
    ran = shell(SCRIPT, command=[sys.executable, "-c"])
    assert ran.code == 0, ran.err
    new, own = mlflow_runs(None, f"sqlite:///{tmp_path}/mine.db")
    assert new.info.experiment_id == own.info.experiment_id and new.info.status == "FINISHED"
    metrics = own.data.metrics
    assert metrics["ece"] == metrics["val/ece"] == new.data.metrics["ece"] == approx(0.4)
    assert (metrics["accuracy"], metrics["calibrant/audit/accuracy"]) == (0.123, 0.75)
    assert own.data.params == {"seed": "42"}
    folder = Path(own.info.artifact_uri.removeprefix("file://"))
    assert (folder / "report.html").read_text() == "my own"
    assert {p.parent.name for p in folder.glob("calibrant/*/report.html")} == {
        "audit",
        "audit-2",
        "val",
        "calibrate",
    }


def test_with_no_run_open_a_result_goes_into_the_store(store):
    result = calibrant.threshold(*sample(), precision=0.7)
    identity = result.log()
    [run] = mlflow_runs(store)
    assert (run.info.run_id, run.data.metrics["threshold"]) == (identity, result.threshold)
    assert run.data.params["precision"] == "0.7"


@pytest.fixture
def without_calibrant(tmp_path):
    """An environment with this one's libraries, less Calibrant and polars."""
    venv.create(folder := tmp_path / "serving", symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(word in entry.name for word in ("calibrant", "polars", "torch", "prefect")):
            (site / entry.name).symlink_to(entry)
    (program := folder / "bin/uvicorn").write_text('#!/bin/sh\nexec python -m uvicorn "$@"\n')
    program.chmod(0o755)
    return folder / "bin"


@pytest.mark.servers
def test_a_registered_calibrator_is_served_where_calibrant_is_not_installed(
    without_calibrant, shell, store, tmp_path
):
    for private in ("pyproject.toml", "uv.lock"):
        Path(private).write_text("private")
    y, p = sample(strength=2)
    fitted = calibrant.calibrate(y, pl.DataFrame({"p": p}))
    fitted.log(register="mended")
    [model] = {path.parent for path in store.glob("artifacts/models/**/MLmodel")}
    assert not [path for path in model.iterdir() if path.read_bytes() == b"private"]
    assert [line.split("==")[0] for line in (model / "requirements.txt").open()] == [
        "mlflow",
        "numpy",
    ]

    python = [without_calibrant / "python"]
    env = {"MLFLOW_TRACKING_URI": f"sqlite:///{store}/mlflow.db", "PYTHONPATH": ""}
    env["PATH"] = f"{without_calibrant}:/usr/bin:/bin"
    assert "No module" in shell("-c", "import calibrant", command=python, env=env).err
    untouched = (
        "import os, mlflow.pyfunc as f; before = dict(os.environ); "
        "model = f.load_model('models:/mended/1'); model.predict([0.5]); "
        "assert dict(os.environ) == before and model.metadata.signature"
    )
    assert shell("-c", untouched, command=python, env=env).code == 0

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = ["-m", "mlflow", "models", "serve", "-m", "models:/mended/1", "--env-manager", "local"]
    scores, log = [0.1, 0.5, 1], tmp_path / "log"
    with background(
        *serve, "--host", "127.0.0.1", "--port", port, log=log, command=python, env=env
    ):
        until(lambda: "Uvicorn running" in log.read_text())
        for request in (
            {"inputs": scores},
            {"inputs": {"id": ["a", "b", "c"], "p": scores}},
            {"inputs": [{"p": score} for score in scores]},
            {"instances": [{"p": score} for score in scores]},
            {"dataframe_split": {"columns": ["id", "p"], "data": list(enumerate(scores))}},
        ):
            answer = httpx.post(f"http://127.0.0.1:{port}/invocations", json=request).json()
            assert answer.get("predictions") == fitted.calibrator.predict(scores).tolist(), answer
        refused = httpx.post(f"http://127.0.0.1:{port}/invocations", json={"inputs": [1.5]})
        assert refused.status_code == 400 and "lies in [0, 1]" in json.dumps(refused.json())


def test_a_logged_model_matches_classes_by_name(store, monkeypatch):
    import mlflow

    y, z = class_sample(600, 3)
    frame = pl.DataFrame(softmax(z + np.array([2, 0, 0]), 1), ["p_a", "p_b", "p_c"])
    fitted = calibrant.calibrate(y, frame, method="temperature-bias")
    identity = fitted.log()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{store}/mlflow.db")
    model = mlflow.pyfunc.load_model(f"runs:/{identity}/calibrator")
    for given in (
        frame.to_numpy(),
        frame[:, ::-1].to_pandas(),
        frame[:, ::-1].to_dict(as_series=False),
    ):
        assert model.predict(given) == approx(fitted.calibrator.predict(frame))


def test_a_calibrator_logged_in_the_users_run_loads_by_its_name(tmp_path, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/own.db")
    fitted = calibrant.calibrate(*sample(600, 2))
    with mlflow.start_run() as run:
        fitted.log()
    model = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/calibrator")
    assert model.predict(np.array([0.9])) == fitted.calibrator.predict([0.9])
