"""MLflow's own UI, opened on a runs table that already shows what matters."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

from calibrant.runtime.children import LOOPBACK, Child, child, listen
from calibrant.tracking import database
from calibrant.tracking.tracker import Tracker
from calibrant.tracking.view import view_of

VIEW = "calibrant"
EXPERIMENT, STORE = "CALIBRANT_UI_EXPERIMENT", "MLFLOW_BACKEND_STORE_URI"


def _runs_link(tracker: Tracker, base: str) -> str:
    page = f"experiments/{tracker.experiment}/runs?workflowType=machine_learning"
    return f"{base.rstrip('/')}/#/{page}"


def shared_link(tracker: Tracker) -> str:
    """For a server that is not ours. The view is saved on it, and comes with the link."""
    with tracker.client.explained():
        view = view_of(tracker.client.mlflow, tracker.experiment)
        # A shared view cannot unfold children, but any order other than the start time's does.
        view |= {"runsExpanded": {}, "orderByKey": "attributes.end_time", "orderByAsc": False}
        saved = {"name": "Calibrant", "createdAt": time.time() * 1000, "state": json.dumps(view)}
        tracker.client.mlflow.set_experiment_tag(
            tracker.experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(saved)
        )
    return f"{_runs_link(tracker, tracker.location.address.shown)}&viewStateShareKey={VIEW}"


@contextmanager
def serving(tracker: Tracker, port: int) -> Iterator[tuple[Child, str]]:
    """The server, once it answers, and the link to open."""
    with listen(port) as probe:
        port = probe.getsockname()[1]
    # Its background jobs and extra workers would take gigabytes, and serve no purpose here.
    env = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        STORE: tracker.location.address.for_client,
        EXPERIMENT: tracker.experiment,
    }
    arguments = ["server", "--host", LOOPBACK, "--port", port, "--workers", 1]
    arguments += [
        *("--app-name", "calibrant"),
        "--no-serve-artifacts",
        "--default-artifact-root",
        database.artifacts_uri(tracker.location.home or tracker.store),
    ]
    log = tracker.store.folder("logs") / "mlflow.log"
    with child("MLflow's server", f"{__name__}:_main", arguments, env=env, log=log) as server:
        server.wait_until_serving(port, "/health")
        yield server, _runs_link(tracker, f"http://{LOOPBACK}:{port}")


def _main(*arguments: str) -> None:
    from mlflow.cli import cli

    cli(list(arguments))
