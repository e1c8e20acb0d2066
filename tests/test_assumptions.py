"""What Calibrant assumes of its libraries' inner parts. docs/development.md lists the others."""

import sqlite3
from contextlib import closing

from calibrant.runtime.prefect_server import prefect_api
from calibrant.runtime.store import SEEDED, Store


def filled_tables(database):
    with closing(sqlite3.connect(database)) as connection:
        tables = connection.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall()
        return {t for (t,) in tables if connection.execute(f'SELECT 1 FROM "{t}"').fetchone()}


def test_prefects_server_starts_in_process_and_has_every_log_when_the_block_ends(store):
    from prefect import flow, get_run_logger, task

    @flow
    def speak():
        task(lambda: None, name="step")()
        get_run_logger().info("last words")

    with prefect_api(Store(store)) as ready:
        ready()
        # A new database holds nothing that would stop a half-made one from being redone.
        assert filled_tables(store / "prefect/prefect.db") <= set(SEEDED)
        speak()
    with closing(sqlite3.connect(store / "prefect/prefect.db")) as connection:
        assert ("last words",) in connection.execute("SELECT message FROM log").fetchall()


def test_mlflow_makes_its_default_experiment_only_once_its_schema_is_whole(tmp_path):
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import NullPool, create_engine

    _initialize_tables(create_engine(f"sqlite:///{tmp_path}/new.db", poolclass=NullPool))
    assert filled_tables(tmp_path / "new.db") <= set(SEEDED)
