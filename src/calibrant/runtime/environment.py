"""Environment variables that hold only while Calibrant is working, and are then put back."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

QUIET_PREFECT = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}
QUIET = QUIET_PREFECT | {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
"""Prefect and MLflow report usage over the network unless these are set before they load."""


def unset(values: Mapping[str, str]) -> dict[str, str]:
    """Those that the user has not set, since a user's own value wins."""
    return {name: value for name, value in values.items() if name not in os.environ}


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def local_only() -> Iterator[None]:
    """No usage reports, and no proxy for this machine, which HTTP clients would otherwise use."""
    listed = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).split(",")
    hosts = ",".join(dict.fromkeys(filter(None, [*listed, "127.0.0.1", "localhost"])))
    direct = {} if listed == ["*"] else {"no_proxy": hosts, "NO_PROXY": hosts}
    with variables(unset(QUIET) | direct):
        yield
