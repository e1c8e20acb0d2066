"""Wherever the tracking URI points, nothing is lost, mixed or leaked."""

import base64
import json
import shutil
import sqlite3
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from uuid import UUID, uuid4

import pytest
from support import TINY, mlflow_runs

from calibrant.runtime.store import Store
from calibrant.tracking import database
from calibrant.tracking.tracker import connect

pytestmark = pytest.mark.usefixtures("prefect")


@pytest.fixture
def audit(cli, preds):
    path = preds(rows=200)
    return lambda: cli("audit", path, "--score", "p", "--label", "y", "--track", "--json")


def files_under(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_a_stale_marker_removes_no_database_that_holds_anything(audit, store):
    from mlflow import MlflowClient

    Store(store).folder("locks")
    (store / "mlflow.unfinished").touch()  # as an interrupted first command leaves it
    client = MlflowClient(uri := f"sqlite:///{store}/mlflow.db", uri)
    client.create_registered_model("precious")
    assert audit().code == 0
    with closing(sqlite3.connect(store / "mlflow.db")) as connection:
        assert connection.execute("SELECT name FROM registered_models").fetchall() == [
            ("precious",)
        ]


def test_a_copy_that_the_uri_names_stands_alone(audit, store, tmp_path, monkeypatch):
    audit()
    shutil.copytree(store, copy := tmp_path / "copy")
    before = files_under(store)
    monkeypatch.setenv("CALIBRANT_STORE", str(tmp_path / "third"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///copy/mlflow.db")
    assert audit().code == 0 and files_under(store) == before
    folders = [Path(run.info.artifact_uri.removeprefix("file://")) for run in mlflow_runs(copy)]
    assert len(folders) == 2
    assert all(f.is_relative_to(copy) and (f / "report.html").is_file() for f in folders)


def test_a_newer_mlflow_migrates_the_stores_database_after_a_backup(shell, preds, store):
    import mlflow.store.db_migrations
    from alembic import command
    from alembic.config import Config

    def count(path):
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("SELECT count(*) FROM runs").fetchone()[0]

    audit = ["audit", preds(rows=200), "--score", "p", "--label", "y", "--track"]
    assert shell(*audit).code == 0
    folder = Path(mlflow.store.db_migrations.__file__).parent
    (config := Config(folder / "alembic.ini")).set_main_option("script_location", str(folder))
    config.set_main_option("sqlalchemy.url", f"sqlite:///{store}/mlflow.db")
    command.downgrade(config, "-1")
    ran = shell(*audit)
    assert ran.code == 0, ran.err
    [backup] = store.glob("backups/*.db")
    assert (count(backup), count(store / "mlflow.db")) == (1, 2)


def test_mlflow_keeps_absolute_paths_only_in_the_columns_that_a_move_rewrites(cli, preds, store):
    cli("calibrate", preds(strength=2), "--score", "p", "--label", "y", "--register", "mended")
    with closing(sqlite3.connect(store / "mlflow.db")) as connection:
        columns = "SELECT m.name, p.name FROM sqlite_master m, pragma_table_info(m.name) p"
        holding = {
            (table, column)
            for table, column in connection.execute(columns).fetchall()
            if connection.execute(
                f'SELECT 1 FROM "{table}" WHERE instr("{column}", ?)', (f"{store}/artifacts",)
            ).fetchone()
        }
    assert holding == {*database.PATH_COLUMNS, ("experiment_tags", "value")}


@pytest.mark.parametrize(
    ("setting", "module"),
    [("postgresql+psycopg://me:hunter2@127.0.0.1:1/db", "psycopg"), ("s3", "boto3")],
)
def test_a_missing_library_is_one_line_and_no_network_is_kept(
    cli, store, monkeypatch, setting, module
):
    monkeypatch.setitem(sys.modules, module, None)
    if setting == "s3":
        with connect(Store(store)) as tracker:
            tracker.client.mlflow.create_experiment("remote", "s3://bucket/folder")
        monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "remote")
    else:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", setting)
    ran = cli("run", "quick", *TINY)
    assert ran.code == 1 and "hunter2" not in ran.err and not list(store.glob("networks/*"))
    assert ran.err.splitlines()[1:] == [ran.err.splitlines()[-1]] and f'"{module}"' in ran.err


@contextmanager
def refusing_server(refuse):
    """Answers as MLflow does, but with 403 to the method `refuse`. Yields its port and requests."""
    seen = []
    run = {"info": {"run_id": uuid4().hex, "artifact_uri": "mlflow-artifacts:/1/a"}}
    answer = {"experiment": {"experiment_id": "1", "name": "calibrant"}, "run": run}

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append((self.headers.get("Authorization"), body))
            self.send_response(403 if self.command == refuse else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            refusal = {"error_code": "PERMISSION_DENIED"}
            self.wfile.write(json.dumps(refusal if self.command == refuse else answer).encode())

        do_GET = do_POST = do_PUT = reply

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port, seen
        server.shutdown()


def test_a_password_is_sent_and_appears_nowhere_after_a_refused_upload(
    audit, prefect, store, monkeypatch
):
    with refusing_server("PUT") as (port, seen):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hun^t@er%2f2x@127.0.0.1:{port}")
        ran = audit()
    assert ran.code == 1 and "403" in ran.err
    assert {header for header, _ in seen} == {
        "Basic " + base64.b64encode(b"me:hun^t@er/2x").decode()
    }
    bodies = b"".join(body for _, body in seen).decode(errors="replace")
    assert "calibrant.failure" in bodies
    flow_run = prefect.read_flow_run(UUID(next(store.glob("live/*/*.flow")).stem))
    logs = [entry.message for entry in prefect.read_logs(sort="TIMESTAMP_DESC", limit=100)]
    assert any("403" in message for message in logs)
    everything = [ran.out, ran.err, bodies, flow_run.state.message, *logs]
    assert not [text for text in everything if "hun" + "^" in text or "2x@" in text]


def test_a_token_is_sent_and_not_printed(audit, monkeypatch):
    with refusing_server(None) as (port, seen):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://t0ken@127.0.0.1:{port}")
        ran = audit()
    assert ran.json["tracking_uri"] == f"http://127.0.0.1:{port}" and "t0ken" not in ran.out
    assert {header for header, _ in seen} == {"Bearer t0ken"}


def test_a_registry_gets_its_own_password_and_a_refusal_is_not_retried(
    cli, preds, store, monkeypatch
):
    with refusing_server("POST") as (port, seen):
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"http://me:hun@ter2@127.0.0.1:{port}")
        ran = cli("calibrate", preds(), "--score", "p", "--label", "y", "--register", "mended")
    assert ran.code == 1 and "ter2" not in ran.err
    assert [header for header, _ in seen] == ["Basic " + base64.b64encode(b"me:hun@ter2").decode()]
    assert len(list(store.glob("artifacts/models/**/MLmodel"))) == 1
