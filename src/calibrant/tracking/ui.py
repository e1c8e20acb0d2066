"""MLflow's own UI, opened on a runs table that already shows what matters."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from calibrant.runtime.children import LOOPBACK, Child, child, listen
from calibrant.tracking import database
from calibrant.tracking.tracker import Tracker

VIEW = "calibrant"
FIGURES = ["metrics.`ece`", "metrics.`brier`", "metrics.`auroc`", "tags.`verdict`"]


def runs_link(tracker: Tracker, base: str) -> str:
    """The table hides metrics and children by default, so a saved view comes with the link."""
    # MLflow does not document this format, so a browser test guards it. Any order but the start
    # time's unfolds the children.
    fields = dict.fromkeys([*tracker.fields, "variant", "seed"])
    columns = [*(f"params.`{name}`" for name in fields), *FIGURES]
    view = {"selectedColumns": columns, "orderByKey": "attributes.end_time", "orderByAsc": False}
    with tracker.client.explained():
        tracker.client.mlflow.set_experiment_tag(
            tracker.experiment, f"mlflow.sharedViewState.{VIEW}", json.dumps(view)
        )
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    return f"{base.rstrip('/')}/#/experiments/{tracker.experiment}/runs?{query}"


@contextmanager
def serving(tracker: Tracker, port: int) -> Iterator[tuple[Child, str]]:
    """The server, once it answers, and the link to open."""
    with listen(port) as probe:
        port = probe.getsockname()[1]
    # Its background jobs and extra workers would take gigabytes, and serve no purpose here.
    env = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_BACKEND_STORE_URI": tracker.location.address.for_client,
    }
    arguments = ["server", "--host", LOOPBACK, "--port", port, "--workers", 1]
    arguments += [
        "--no-serve-artifacts",
        "--default-artifact-root",
        database.artifacts_uri(tracker.location.home or tracker.store),
    ]
    log = tracker.store.folder("logs") / "mlflow.log"
    with child("MLflow's server", f"{__name__}:_main", arguments, env=env, log=log) as server:
        server.wait_until_serving(port, "/health")
        yield server, runs_link(tracker, f"http://{LOOPBACK}:{port}")


def _main(*arguments: str) -> None:
    from mlflow.cli import cli

    cli(list(arguments))
