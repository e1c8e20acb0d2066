"""Against a real `mlflow server` on Postgres: a batch, and a deployed model's whole life."""

import os
import re
import shutil
import sys
import tempfile
from contextlib import ExitStack, suppress
from datetime import date, timedelta
from pathlib import Path
from subprocess import Popen, run

import httpx
import numpy as np
import polars as pl
import pytest
from prefect.client.orchestration import SyncPrefectClient
from support import background, mlflow_runs, sample, until

from calibrant.runtime.children import listen

pytestmark = pytest.mark.servers


def free_port():
    with listen(0) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not shutil.which("initdb"):
        assert not os.environ.get("CI"), "CI must have PostgreSQL"
        pytest.skip("PostgreSQL is not installed")
    folder, port, database = tmp_path_factory.mktemp("mlflow"), free_port(), free_port()
    with ExitStack() as stack:
        data = stack.enter_context(tempfile.TemporaryDirectory())
        who = {"cwd": data}
        if os.geteuid() == 0:  # Postgres refuses to be root
            shutil.chown(data, "nobody")
            who["user"] = "nobody"
        run(
            ["initdb", "-N", "-A", "trust", "-U", "test", "db"],
            check=True,
            capture_output=True,
            **who,
        )
        start = ["postgres", "-D", "db", "-F", "-h", "127.0.0.1", "-p", str(database), "-k", data]
        log = stack.enter_context((folder / "postgres.log").open("w"))
        postgres = stack.enter_context(Popen(start, stderr=log, **who))
        stack.callback(postgres.terminate)
        until(lambda: "ready to accept" in Path(log.name).read_text())
        stack.enter_context(
            background(
                *("server", "--host", "127.0.0.1", "--port", port, "--workers", 1),
                *(
                    "--backend-store-uri",
                    f"postgresql+psycopg2://test@127.0.0.1:{database}/postgres",
                ),
                *("--artifacts-destination", folder / "files"),
                command=[sys.executable, "-m", "mlflow"],
                env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
                log=folder / "mlflow.log",
            )
        )

        def is_up():
            with suppress(httpx.HTTPError):
                return httpx.get(f"http://127.0.0.1:{port}/health").is_success

        until(is_up)
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def tracked(server, monkeypatch, request):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return server


def test_a_batch(tracked, cli, prefect, store):
    for number, split in enumerate(("val", "test")):
        for model, strength in (("honest", 1), ("loud", 3)):
            for seed in range(3):
                y, p = sample(3_000, strength + seed / 50, number)
                path = f"preds/{model}/{seed}/{split}.parquet"
                pl.DataFrame({"p": p, "y": y}).write_parquet(path, mkdir=True)
    command = ["evaluate", "preds/{model}/{seed}/{split}.parquet", "--fit", "split=val", "--json"]
    first, again = (cli(*command, "--score", "p", "--label", "y").json for _ in range(2))
    assert (first["evaluated"], again["reused"]) == (12, 12)
    assert [row["model"] for row in first["leaderboard"] if row["best"]] == ["honest"] * 2

    runs = [
        r
        for r in mlflow_runs(None, tracked)
        if r.data.tags.get("mlflow.parentRunId") == first["run_id"]
    ]
    assert len(runs) == 12 and {r.info.status for r in runs} == {"FINISHED"}
    assert not (store / "mlflow.db").exists() and not (store / "artifacts").exists()
    ranked = cli("runs", again["run_id"][:8], "--rank", "calibrated/brier", "--json").json["runs"]
    assert len(ranked) == 6 and len(cli("runs", "--json").json["runs"]) == 2
    assert cli("compare", ranked[0]["run_id"], ranked[-1]["run_id"], "--json").json["paired"]
    assert cli("rerun", first["run_id"], "--json").json["leaderboard"] == first["leaderboard"]


COLUMNS = """
file: log
columns:
  {score: p, truth: labels, id: id, label: y, time: day, last: 6d, delay: 2d,
   calibrator: 'models:/churn@live'}
"""


class World:
    """Positives are known on the day, and negatives two days later."""

    def __init__(self):
        self.today, self.rng, self.waiting = date(2027, 1, 1), np.random.default_rng(0), []

    def live(self, days, factor):
        for _ in range(days):
            p = self.rng.beta(2, 18, 4_000)
            rows = pl.DataFrame({"p": p, "y": self.rng.random(4_000) < factor * p})
            rows = rows.with_columns(id=f"{self.today}/" + pl.row_index().cast(pl.String))
            rows.drop("y").write_parquet(f"log/day={self.today}/part.parquet", mkdir=True)
            self.waiting.append(rows.filter(~pl.col("y")))
            known = [rows.filter("y"), *self.waiting[-3:-2]]
            pl.concat(known).drop("p").write_parquet(f"labels/{self.today}.parquet", mkdir=True)
            self.today += timedelta(1)


def test_drift_trips_the_gate_and_a_promoted_calibrator_clears_it(tracked, shell, tmp_path):
    from mlflow import MlflowClient

    Path("watch.yaml").write_text(f"kind: audit\nevery: 1d\nfail_if: [fault]{COLUMNS}")
    Path("mend.yaml").write_text(f"kind: recalibrate{COLUMNS}")
    world, log, never = World(), tmp_path / "printed", ["--cron", "0 3 29 2 *"]
    with background("schedule", "watch.yaml", *never, "--port", 0, log=log):
        api = until(lambda: re.search(r"are at (http://\S+)\. ", log.read_text()))[1] + "/api"
        prefect = SyncPrefectClient(api)
        assert shell("schedule", "mend.yaml", *never).code == 0

        def printed():
            return re.findall(r"UTC  (\w+ \w+)\. (.*)", log.read_text())

        def tonight(name):
            """Runs the deployment as at 3 this morning, and gives what the serving command says."""
            deployment, before = prefect.read_deployment_by_name(f"calibrant-{name}"), printed()
            deployment.parameters["config"]["columns"]["until"] = f"{world.today} 03:00"
            prefect.create_flow_run_from_deployment(deployment.id, parameters=deployment.parameters)
            [line] = until(lambda: printed()[len(before) :])
            return line

        world.live(8, 1)
        assert tonight("recalibrate/mend")[1].startswith("Promoted. models:/churn@live named no")
        world.live(2, 1.5)  # their labels are not complete, and so far all positive
        assert tonight("audit/watch")[0] == "watch passed"
        world.live(1, 1.5)
        result, why = tonight("audit/watch")
        assert result == "watch tripped" and "period 2027-01-09 the model is too low" in why
        world.live(5, 1.5)
        assert tonight("audit/watch")[0] == "watch tripped"
        assert "beats models:/churn/1" in tonight("recalibrate/mend")[1]
        world.live(1, 1.5)
        assert tonight("audit/watch")[0] == "watch passed"

        listed = {s["name"]: s for s in shell("schedule", "--list", "--json").json["schedules"]}
    assert listed["watch"]["last"]["result"] == "passed"
    assert re.fullmatch(r"\d{4}-02-29 03:00:00 UTC", listed["mend"]["next"])

    client = MlflowClient(tracked)
    live = client.get_model_version_by_alias("churn", "live")
    assert live.tags["calibrant.replaces"] == "models:/churn/1" and "beats" in live.description
    assert client.get_model_version("churn", "1").status == "READY"
    last, tripped = [
        r for r in mlflow_runs(None, tracked) if r.info.run_name.startswith("watch 20")
    ][:2]
    assert last.data.params["columns.calibrator"] == "models:/churn/2"
    steps = client.get_metric_history(tripped.info.run_id, "period/observed")
    assert sorted(step.step for step in steps) == list(range(6))
