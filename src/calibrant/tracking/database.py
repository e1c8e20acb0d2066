"""A store's own MLflow database: following a move, and migrating it for a newer MLflow.

This is the one place that knows MLflow's tables.
"""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from calibrant.errors import CalibrantError
from calibrant.runtime.addresses import sqlite_uri
from calibrant.runtime.store import Store
from calibrant.tracking.location import DATABASE

HOME_TAG = "calibrant.artifacts"
"""On an experiment: the folder that its files were in when the store was last used."""
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


def artifacts_uri(store: Store) -> str:
    return store.folder("artifacts").as_uri()


def follow_move(store: Store) -> None:
    """MLflow keeps absolute paths, so a store that was moved or copied must have them rewritten."""
    new = artifacts_uri(store)

    def exists(uri: str) -> bool:
        return Path(unquote(uri.removeprefix("file://"))).exists()

    def moved(uri: str | None, old: str) -> str | None:
        if not uri or not f"{uri}/".startswith(f"{old}/"):
            return uri
        here = new + uri.removeprefix(old)
        return uri if exists(uri) and not exists(here) else here  # those files were never here

    with closing(sqlite3.connect(store.root / DATABASE, timeout=60)) as connection, connection:
        connection.create_function("moved", 2, moved)
        homes = "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?"
        for (old,) in connection.execute(homes, (HOME_TAG, new)).fetchall():
            for table, column in PATH_COLUMNS:
                connection.execute(f"UPDATE {table} SET {column} = moved({column}, ?)", (old,))
            connection.execute(
                "UPDATE experiment_tags SET value = ? WHERE key = ? AND value = ?",
                (new, HOME_TAG, old),
            )


def _is_out_of_date(database: Path) -> bool:
    from mlflow.store.db.utils import _get_latest_schema_revision

    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            found = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    except sqlite3.Error:  # it is new or damaged, and MLflow will make it or say so
        return False
    return found is not None and found[0] != _get_latest_schema_revision()


def migrate(store: Store) -> None:
    """If need be, a copy is migrated and written back in one step, so that nothing can be lost."""
    database, copy = store.root / DATABASE, store.root / f"{DATABASE}.migrating"
    if not (database.is_file() and _is_out_of_date(database)):
        return
    try:
        _copy(database, copy)
        command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", sqlite_uri(copy)]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            cause = done.stderr.strip().rpartition("\n")[2][:200]
            raise CalibrantError(
                f"This MLflow cannot migrate {database}, which is unchanged ({cause}). "
                "If a newer MLflow has used it, upgrade MLflow."
            )
        _copy(database, store.folder("backups") / f"mlflow-{time.strftime('%Y%m%d-%H%M%S')}.db")
        _copy(copy, database)
    except sqlite3.Error as error:
        raise CalibrantError(f"Cannot migrate {database}, which is unchanged: {error}.") from error
    finally:
        copy.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    with (
        closing(sqlite3.connect(source)) as old,
        closing(sqlite3.connect(target, timeout=60)) as new,
    ):
        old.backup(new)
