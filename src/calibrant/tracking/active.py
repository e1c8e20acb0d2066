"""Logging from a user's own program, into their run if they have one open."""

import os
from dataclasses import replace
from itertools import count

from calibrant.runtime.store import Store
from calibrant.tracking import database
from calibrant.tracking.client import Client, settings_for
from calibrant.tracking.library import mlflow
from calibrant.tracking.location import locate
from calibrant.tracking.record import Record
from calibrant.tracking.tracker import connect

OURS = "calibrant"
METRICS_TAG = f"{OURS}.metrics"
"""Lists the metrics that one kind of result logged, which tells them from anyone else's."""


def log(record: Record, *, name: str, prefix: str, step: int) -> str:
    start = f"{prefix.rstrip('/')}/" if prefix else ""
    record = replace(record, metrics={start + key: value for key, value in record.metrics.items()})
    if run := mlflow.active_run():
        return _into(run.info.run_id, record, (start or name).strip("/"), step)
    experiment = os.environ.get("MLFLOW_EXPERIMENT_ID")  # as mlflow.set_experiment leaves it
    uri = mlflow.get_tracking_uri() if experiment or mlflow.is_tracking_uri_set() else None
    with (
        connect(Store(), uri=uri, experiment=experiment) as tracker,
        tracker.numbered_run(name) as run_id,
    ):
        tracker.publish(run_id, record, step=step)
    return run_id


def _into(run_id: str, record: Record, label: str, step: int) -> str:
    """A parameter can be set only once in a run, so the settings go in a file."""
    location = locate(None, mlflow.get_tracking_uri())
    is_apart = mlflow.get_registry_uri() != mlflow.get_tracking_uri()
    with settings_for(location):
        client = Client(location, mlflow.get_registry_uri() if is_apart else None)
        with client.explained():
            if location.home:
                database.follow_move(location.home)
            run = client.mlflow.get_run(run_id)
            client.check_storage(run.info.artifact_uri)
            taken = {entry.path for entry in client.mlflow.list_artifacts(run_id, OURS)}
        ours = set(run.data.tags.get(f"{METRICS_TAG}.{label}", "").split(","))
        theirs = run.data.metrics.keys() - ours
        metrics = {
            f"{OURS}/{label}/{k}" if k in theirs else k: v for k, v in record.metrics.items()
        }
        tags = {f"{OURS}.{label}/{key}": value for key, value in record.tags.items()}
        tags[f"{METRICS_TAG}.{label}"] = ",".join(sorted((ours | metrics.keys()) - {""}))
        stem = f"{OURS}/{label.replace('/', '-')}"
        folders = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        record.add_json("settings.json", record.params)
        record = replace(record, params={}, metrics=metrics, tags=tags)
        client.write(run_id, record, folder=next(f for f in folders if f not in taken), step=step)
    return run_id
