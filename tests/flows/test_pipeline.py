"""The shape of the flows: their graph, their retries, their schedules, and their host."""

import errno
import sys
from pathlib import Path
from uuid import UUID

import pytest
from prefect.client.schemas.filters import FlowRunFilter
from prefect.context import FlowRunContext
from support import TINY, background, mlflow_runs, until

from calibrant.conf.loader import load
from calibrant.flows.launch import run
from calibrant.flows.options import Options
from calibrant.flows.schedules import own_pool
from calibrant.runtime.store import Store
from calibrant.study.result import StudyResult

pytestmark = pytest.mark.usefixtures("prefect")
NEVER = ["--cron", "0 3 29 2 *"]
COLUMNS = "columns: {score: p, label: y}"


def test_prefects_graph_shows_each_step_feeding_the_next(prefect, store, monkeypatch):
    known_by_address_alone, of = [], StudyResult.of

    def spy(*arguments):
        known = FlowRunContext.get().run_results.values()
        known_by_address_alone.extend(s.state_details.task_run_id for s, _, r in known if r is None)
        return of(*arguments)

    monkeypatch.setattr(StudyResult, "of", spy)
    run(load(["quick", *TINY]))
    identity = UUID(mlflow_runs(store)[0].data.tags["prefect.flow_run_id"])

    def finished():
        tasks = prefect.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [identity]}))
        return len(tasks) == 8 and tasks

    tasks = until(finished, 30)
    names = {task.id: task.name.partition("-")[0] for task in tasks}
    # Any other would add an arrow whenever its address was used again. This one is never freed.
    assert {names[task] for task in known_by_address_alone} == {"keep"}
    feeds = {
        names[task.id]: {names[i.id] for inputs in task.task_inputs.values() for i in inputs}
        for task in tasks
    }
    assert feeds == {
        "generate": set(),
        "train": set(),
        "keep": {"train"},
        "predict": {"keep", "generate"},
        "evaluate": {"predict", "generate"},
        "log": {"evaluate"},
        "summarise": {"evaluate"},
        "log_result": {"summarise"},
    }


def test_a_passing_fault_is_retried_into_the_same_run_and_bad_input_is_not(
    cli, preds, store, monkeypatch
):
    from mlflow import MlflowClient

    from calibrant.formats.source import Source

    def failing_once(owner, name):
        real, calls = getattr(owner, name), []

        def call(*arguments, **options):
            calls.append(name)
            if len(calls) == 1:
                raise OSError(errno.EIO, "Input/output error")
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, call)
        return calls

    reads, uploads = failing_once(Source, "text"), failing_once(MlflowClient, "log_artifacts")
    audit = ["audit", preds(), "--label", "y", "--track", "--score"]
    assert cli(*audit, "p").code == 0 and (len(reads), len(uploads)) == (2, 2)
    assert [run.info.status for run in mlflow_runs(store)] == ["FINISHED"]
    assert cli(*audit, "q").code == 2 and len(reads) == 3


@pytest.mark.parametrize(
    ("kind", "settings", "gate", "metric"),
    [
        (
            "calibrate",
            "file: preds.csv\nout: cal.json\nregister: nightly",
            "before.ece>0.01",
            "ece",
        ),
        ("threshold", "file: preds.csv\nprecision: 0.7", "kept<0.99", "kept"),
        ("compare", "a: preds.csv\nb: b.csv\nid: id\ncutoff: 0.5", "brier<0", "difference/brier"),
    ],
)
def test_every_analysis_is_written_in_yaml_gated_and_scheduled(
    cli, preds, prefect, store, tmp_path, monkeypatch, kind, settings, gate, metric
):
    from prefect.flows import load_flow_from_entrypoint

    preds(strength=2), preds("b.csv")
    Path(name := f"{kind}.yaml").write_text(f"kind: {kind}\n{settings}\n{COLUMNS}")
    ran = cli("run", name, f"fail_if={gate}", "--json", "--report", "page.html")
    assert ran.code == 3 and gate in ran.err and "Gate tripped" in Path("page.html").read_text()

    unchanged = f"fail_if=change.{gate.split('>')[0].split('<')[0]}!=0"
    assert cli("schedule", name, unchanged, *NEVER, "--pool", own_pool(Store(store))).code == 0
    deployment = prefect.read_deployment_by_name(f"calibrant-{kind}/{kind}")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    for _ in range(2):
        load_flow_from_entrypoint(deployment.entrypoint)(**deployment.parameters)
    assert mlflow_runs(store)[0].data.metrics[f"change/{metric}"] == 0
    assert not list(elsewhere.iterdir()) and cli("schedule", "--remove", kind).code == 0


@pytest.mark.servers
def test_two_stores_share_a_name_on_one_prefect_and_one_mlflow(
    cli, preds, prefect, tmp_path, monkeypatch
):
    from calibrant.flows.audit import audit

    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/team.db")
    pool = own_pool(Store(tmp_path / "ours"))

    def schedule(who, *arguments):
        monkeypatch.setenv("CALIBRANT_STORE", str(tmp_path / who))
        return cli("schedule", *arguments, "--json").json["schedules"]

    for who, strength in (("ours", 1), ("theirs", 3), ("theirs", 3)):
        Path("shared.yaml").write_text(f"file: {preds(f'{who}.csv', strength=strength)}\n{COLUMNS}")
        listed = schedule(who, "shared.yaml", *NEVER, "--pool", pool)
        assert [entry["name"] for entry in listed] == ["shared"]
    both = [d for d in prefect.read_deployments() if d.name.startswith("shared")]
    assert len(both) == 2
    for deployment in both * 2:
        audit(**deployment.parameters)
    changes = [run.data.metrics.get("change/ece") for run in mlflow_runs(None, uri)]
    assert changes == [0, 0, None, None]
    assert schedule("theirs", "--remove", "shared") == [] and len(schedule("ours", "--list")) == 1
    schedule("ours", "--remove", "shared")


@pytest.mark.servers
def test_a_relative_tracking_uri_holds_for_scheduled_runs(preds, tmp_path, prefect):
    preds(rows=200)
    Path("relative.yaml").write_text(f"file: preds.csv\n{COLUMNS}")
    env, log = {"MLFLOW_TRACKING_URI": "sqlite:///runs/own.db"}, tmp_path / "log"
    with background("schedule", "relative.yaml", *NEVER, log=log, env=env):
        until(lambda: "Serving" in log.read_text())
        deployment = prefect.read_deployment_by_name("calibrant-audit/relative")
        started = prefect.create_flow_run_from_deployment(deployment.id)
        until(lambda: prefect.read_flow_run(started.id).state.is_completed())
    prefect.delete_deployment(deployment.id)
    [logged] = mlflow_runs(None, f"sqlite:///{tmp_path}/runs/own.db")
    assert Path(logged.info.artifact_uri.removeprefix("file://"), "report.html").is_file()


HOST = f"""
import gc, os, sys, threading, torch
import calibrant.conf.loader, calibrant.flows.launch

def settings():
    in_new_thread = []
    thread = threading.Thread(target=lambda: in_new_thread.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    cudnn = torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32
    ours = {{k: v for k, v in os.environ.items() if k.startswith(("MLFLOW", "PREFECT", "NO_"))}}
    collector = gc.isenabled(), gc.get_freeze_count()
    return collector, sys.getswitchinterval(), torch.get_num_threads(), in_new_thread, cudnn, ours

torch.set_num_threads(2)
before = settings()
calibrant.flows.launch.run(calibrant.conf.loader.load(["quick", *{TINY}]))
assert settings() == before, (before, settings())
"""


def test_a_library_call_leaves_its_host_as_it_was(shell):
    ran = shell(HOST, command=[sys.executable, "-c"])
    assert ran.code == 0, ran.err


def test_training_options_are_refused_where_nothing_trains():
    with pytest.raises(ValueError, match="has none"):
        run(load(["sharpening"]), Options(fresh=True))
