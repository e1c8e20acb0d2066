"""Where runs are tracked: the store's SQLite file, unless MLFLOW_TRACKING_URI is set."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from calibrant.core.store import Store

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
HOME_TAG = "calibrant.artifacts"


def server() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI", "")


def database(store: Store) -> Path:
    return store.root / "mlflow.db"


def tracking_uri(store: Store) -> str:
    path = str(database(store)).replace("%", "%25").replace("?", "%3F")
    return server() or f"sqlite:///{path}"


def artifacts_uri(store: Store) -> str:
    return store.folder("artifacts").as_uri()


def follow_move(store: Store) -> None:
    """MLflow keeps absolute paths, so a store that was moved or copied must have them rewritten."""
    new = artifacts_uri(store)
    with closing(sqlite3.connect(database(store), timeout=60)) as connection, connection:
        homes = "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?"
        for (old,) in connection.execute(homes, (HOME_TAG, new)).fetchall():
            for table, column in _PATH_COLUMNS:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                    {"new": new, "old": old},
                )
            connection.execute(
                "UPDATE experiment_tags SET value = ? WHERE key = ? AND value = ?",
                (new, HOME_TAG, old),
            )
