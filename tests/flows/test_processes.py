"""Commands as real processes: signals, shared stores, schedules and Dask workers."""

import json
import re
import signal
import socket
import sys
import time
from contextlib import ExitStack
from uuid import UUID

import httpx
import psutil
import pytest
from support import TINY, alive, background, mlflow_runs, until

from calibrant.runtime.dask_workers import pinning

pytestmark = pytest.mark.servers
ENDLESS = ["sweep", "quick", "train.steps=30,1000000", *TINY[1:]]


def statuses(store):
    return sorted(run.info.status for run in mlflow_runs(store))


def studies(store):
    """Without their networks' runs, each of which is logged as soon as it has trained."""
    found = [run for run in mlflow_runs(store) if "mlflow.parentRunId" not in run.data.tags]
    return sorted(found, key=lambda run: run.info.status)


def test_signals_leave_nothing_behind_and_live_runs_alone(cli, store, tmp_path, prefect):
    """Two commands start together on a new store, each with a Prefect server of its own."""
    logs, own = [tmp_path / "a.log", tmp_path / "b.log"], {"PREFECT_API_URL": ""}
    with (
        background(*ENDLESS, log=logs[0], env=own) as first,
        background(*ENDLESS, log=logs[1], env=own) as second,
    ):
        until(
            lambda: (
                all("Training" in log.read_text() for log in logs)
                and list(store.glob("networks/*.safetensors"))
            )
        )
        families = [
            psutil.Process(process.pid).children(recursive=True) for process in (first, second)
        ]
        assert all(families) and [run.info.status for run in studies(store)] == ["RUNNING"] * 2

        first.kill()
        until(lambda: not alive(families[0]), 10)
        assert cli("run", "quick", *TINY, "--json").json["reused"] == 1
        assert [run.info.status for run in studies(store)] == ["FINISHED", "KILLED", "RUNNING"]

        second.send_signal(signal.SIGINT)
        assert second.wait(5) == 130
        until(lambda: not alive(families[1]), 10)
    assert "RUNNING" not in statuses(store) and "Traceback" not in logs[1].read_text()


def test_sigterm_marks_the_flow_run(store, tmp_path, prefect):
    with background(*ENDLESS, log=tmp_path / "log") as process:
        until(lambda: "Training" in (tmp_path / "log").read_text())
        process.terminate()
        assert process.wait(5) == 143
    [run] = studies(store)
    assert run.info.status == "KILLED" and "RUNNING" not in statuses(store)
    assert prefect.read_flow_run(UUID(run.data.tags["prefect.flow_run_id"])).state.is_crashed()


def test_a_schedule_fires_survives_a_restart_and_trips_on_a_worse_file(
    shell, preds, store, tmp_path
):
    preds(rows=5_000)
    (tmp_path / "nightly.yaml").write_text(
        "file: preds.csv\ncolumns: {score: p, label: y}\nfail_if: [change.ece>0.02]"
    )
    log = tmp_path / "log"

    def finished():
        return [run for run in mlflow_runs(store) if run.info.status == "FINISHED"]

    with background("schedule", "nightly.yaml", "--every", "5s", "--port", 0, log=log) as process:
        until(finished, 200)
        family = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        until(lambda: not alive(family), 10)
    preds(rows=5_000, strength=3)
    with background("schedule", "--port", 0, log=log):
        [tripped] = until(
            lambda: [run for run in finished() if "calibrant.gate" in run.data.tags], 200
        )
        assert tripped.data.metrics["change/ece"] > 0.1
        assert tripped.data.tags["calibrant.previous_run"] in [
            run.info.run_id for run in finished()
        ]
        server = re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0]
        address = f"{server}/api/flow_runs/{tripped.data.tags['prefect.flow_run_id']}"
        until(lambda: httpx.get(address).json()["state_type"] == "FAILED")
        assert "change.ece>0.02" in httpx.get(address).json()["state"]["message"]
        assert httpx.get(server).status_code == 200
        joined = shell("schedule", "nightly.yaml", "--name", "weekly", "--every", "7d", "--json")
        assert [entry["name"] for entry in joined.json["schedules"]] == ["nightly", "weekly"]
    assert len(shell("schedule", "--remove", "nightly", "--json").json["schedules"]) == 1


def test_stopping_a_schedule_ends_its_run(store, tmp_path, prefect):
    with background(
        "schedule",
        "quick",
        "train.steps=1000000",
        *TINY[1:],
        "--name",
        "endless",
        "--every",
        "3s",
        log=tmp_path / "log",
    ) as process:
        [run] = until(lambda: mlflow_runs(store), 200)
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert process.wait(5) == 143
        until(lambda: not alive(family), 10)
    prefect.delete_deployment(prefect.read_deployment_by_name("calibrant-study/endless").id)
    assert statuses(store) == ["KILLED"]
    assert prefect.read_flow_run(UUID(run.data.tags["prefect.flow_run_id"])).state.is_crashed()


def test_schedules_are_checked_listed_and_replaced(cli, prefect, store):
    from calibrant.flows.schedules import own_pool
    from calibrant.runtime.store import Store

    add = ["schedule", "quick", "--name", "checked", "--pool", own_pool(Store(store)), "--json"]
    for wrong in (
        ["--cron", "61 * * * *"],
        ["--every", "soon"],
        [],
        ["--every", "1h", "--timezone", "Mars/Base"],
    ):
        assert cli(*add, *wrong).code == 2
    cli(*add, "--every", "1h")
    listed = cli(*add, "--cron", "0 3 * * *", "--timezone", "Europe/Paris").json["schedules"]
    assert [entry["when"] for entry in listed if entry["name"] == "checked"] == [
        "0 3 * * * (Europe/Paris)"
    ]
    deployment = prefect.read_deployment_by_name("calibrant-study/checked")
    assert deployment.parameters["options"]["new_seeds"] is True
    # So Prefect's UI shows a form.
    assert "removed_rate" in str(deployment.parameter_openapi_schema)
    assert (
        cli("schedule", "--remove", "checked").code == 0
        and cli("schedule", "--remove", "checked").code == 2
    )


def test_a_scheduled_study_draws_new_seeds_and_is_compared_with_the_last(prefect, store):
    from calibrant.conf.loader import load
    from calibrant.flows.launch import run
    from calibrant.flows.options import Options

    config, options = (
        load(["quick", *TINY, "fail_if=change.quality.ece>5"]),
        Options(new_seeds=True, schedule="nightly"),
    )
    first, second = (run(config, options).document for _ in range(2))
    assert first["trained"] == second["trained"] == 1
    [logged] = [r for r in mlflow_runs(store) if r.info.run_id == second["run_id"]]
    assert (
        logged.data.metrics["change/quality/ece"]
        == second["variants"]["quality"]["ece"] - first["variants"]["quality"]["ece"]
    )


def test_workers_are_pinned_one_to_a_gpu():
    assert pinning(["2", "5"], 16) == [
        ({"CUDA_VISIBLE_DEVICES": name}, {"GPU": 1}) for name in "25"
    ]
    assert pinning([], 2) == [({"CUDA_VISIBLE_DEVICES": ""}, {})] * 2


def test_a_sweep_on_dask_and_an_mlflow_server_matches_the_local_one(
    cli, prefect, tmp_path, monkeypatch
):
    from distributed import Client

    sweep = [
        "sweep",
        "quick",
        "data.noise=0.2,0.3",
        "seeds=[0,1]",
        "train.steps=400",
        "eval.images=400",
        "variants=[quality]",
        "--json",
    ]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as stack:

        def start(name, *arguments, **options):
            (folder := tmp_path / name).mkdir()
            process = stack.enter_context(
                background(*arguments, log=folder / "log", cwd=folder, **options)
            )
            return process, lambda pattern: until(
                lambda: re.search(pattern, (folder / "log").read_text())
            )[0]

        server = [
            "server",
            "--host",
            "127.0.0.1",
            "--port",
            port,
            "--workers",
            1,
            "--backend-store-uri",
            "sqlite:///server.db",
        ]
        _, mlflow_says = start(
            "mlflow",
            *server,
            command=[sys.executable, "-m", "mlflow"],
            env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        )
        one, one_says = start("one", "worker", "--port", 0, "--cpus", 1)
        local = cli(*sweep).json
        address = one_says(r"(?<=--scheduler )\S+")
        two, two_says = start("two", "worker", address, "--cpus", 1)
        two_says("ready")
        mlflow_says("Uvicorn running")
        assert "no CUDA device" in cli(*sweep, "train.device=cuda", "--scheduler", address).err

        uri = f"http://127.0.0.1:{port}"
        env = {"MLFLOW_TRACKING_URI": uri, "CALIBRANT_STORE": "own"}
        remote, _ = start(
            "client", *sweep, "--scheduler", address, "--report", "done.html", env=env
        )
        with Client(address) as dask:
            until(lambda: all(dask.processing().values()), every=0.05)
            time.sleep(1)
            assert all(dask.processing().values())
        family = psutil.Process(two.pid).children(recursive=True)
        two.kill()
        until(lambda: not alive(family), 10)

        assert remote.wait(200) == 0, (tmp_path / "client/log").read_text()
        printed = (tmp_path / "client/log").read_text()
        assert json.loads(printed[printed.index("{\n") :])["points"] == local["points"]
        assert [run.info.status for run in mlflow_runs(None, uri)] == ["FINISHED"] * 5
        assert len(list((tmp_path / "mlflow").rglob("reliability.png"))) == 4
        assert [path.name for path in (tmp_path / "one").iterdir()] == [
            "log"
        ] and one.poll() is None
