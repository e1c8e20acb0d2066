"""Prefect and MLflow report usage over the network unless told not to, before they are imported."""

import os
from urllib.parse import urlsplit

QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def default_environment(values: dict[str, str]) -> None:
    """A user's own value wins."""
    for name, value in values.items():
        os.environ.setdefault(name, value)


def _bypass_proxy_for_loopback() -> None:
    """HTTP clients would send even a request for this machine through a configured proxy."""
    listed = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).split(",")
    if listed != ["*"]:
        hosts = ",".join(dict.fromkeys(filter(None, [*listed, "127.0.0.1", "localhost"])))
        os.environ.update(no_proxy=hosts, NO_PROXY=hosts)


def keep_local() -> None:
    default_environment(QUIET)
    _bypass_proxy_for_loopback()


def without_password(uri: str, text: str | None = None) -> str:
    """`text`, by default the URI itself, with the URI's password hidden."""
    text = uri if text is None else text
    try:
        password = urlsplit(uri).password
    except ValueError:
        return text
    return text.replace(f":{password}@", ":***@") if password else text
