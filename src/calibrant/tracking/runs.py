"""Finding runs, and what they hold."""

import os
import re
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from calibrant.errors import InputError, shorten
from calibrant.files import RUN_URI
from calibrant.tracking.client import Client
from calibrant.tracking.library import mlflow
from calibrant.tracking.tags import PARENT_TAG

SHORT = 8  # characters of an id
TOP_LEVEL = f"tags.`{PARENT_TAG}` IS NULL"
NEWEST_FIRST = "attributes.start_time DESC"


def experiment_name() -> str:
    return os.environ.get("MLFLOW_EXPERIMENT_NAME", "calibrant")


def _all(call: Any, *arguments: Any, **options: Any) -> Iterator[Any]:
    token = None
    while True:
        page = call(*arguments, page_token=token, **options)
        yield from page
        if not (token := page.token):
            return


def search(
    client: Client,
    condition: str = "",
    *,
    experiment: str | None = None,
    order: str = NEWEST_FIRST,
    page: int = 500,
) -> Iterator[Any]:
    """Runs are fetched a `page` at a time. By default they are those of Calibrant's experiment."""
    with client.explained():
        if experiment := experiment or os.environ.get("MLFLOW_EXPERIMENT_ID"):
            ids = [experiment]
        else:
            name, known = experiment_name().rstrip("+"), _all(client.mlflow.search_experiments)
            ids = [entry.experiment_id for entry in known if entry.name.rstrip("+") == name]
        if ids:
            options = {"max_results": page, "order_by": [order]}
            yield from _all(client.mlflow.search_runs, ids, condition, **options)


def children(client: Client, run: Any, **options: Any) -> Iterator[Any]:
    condition = f"tags.`{PARENT_TAG}` = '{run.info.run_id}'"
    return search(client, condition, experiment=run.info.experiment_id, **options)


def find(client: Client, name: str) -> Any:
    """`name` is a run's id or the start of one, with or without runs:/ before it."""
    start = name.removeprefix(RUN_URI).rstrip("/").lower()
    if not re.fullmatch(r"[0-9a-f]{4,32}", start):
        raise InputError(f'"{shorten(name)}" is not the id of a run. See calibrant runs.')
    if len(start) < 32:
        found = list(islice(search(client, f"attributes.run_id LIKE '{start}%'"), 2))
    else:
        with client.explained():
            try:
                found = [client.mlflow.get_run(start)]
            except mlflow.MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                found = []
    if len(found) > 1:
        raise InputError(f"The ids of several runs start with {start}. Give more of it.")
    if not found:
        shown = client.location.address.shown
        raise InputError(f"There is no run {start} in {shown}. See calibrant runs.")
    return found[0]


def describe(run: Any) -> str:
    return f"{shorten(run.info.run_name)} (run {run.info.run_id[:SHORT]})"


def artifact(client: Client, run: Any, name: str) -> bytes | None:
    """The content of one of the run's top-level files, if it has that one."""
    with client.explained(), tempfile.TemporaryDirectory() as folder:
        if name not in [file.path for file in client.mlflow.list_artifacts(run.info.run_id)]:
            return None
        return Path(client.mlflow.download_artifacts(run.info.run_id, name, folder)).read_bytes()
