"""The store: the one folder that holds all state. docs/reference.md gives its layout."""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from calibrant.errors import CalibrantError, InputError
from calibrant.files import write_text

VERSION = 1
MANIFEST = "calibrant.json"
IDENTITY = "identity"
SEEDED = ("alembic_version", "workspaces", "configuration", "work_pool", "work_queue")
"""The tables that MLflow and Prefect fill while they make a database."""


class Store:
    def __init__(self, root: Path | str | None = None) -> None:
        self.root = (
            Path(root or os.environ.get("CALIBRANT_STORE") or "mlruns").expanduser().resolve()
        )
        self._manifest = self.root / MANIFEST
        try:
            version = json.loads(self._manifest.read_bytes())["version"]
        except FileNotFoundError, NotADirectoryError:
            return
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"Cannot read {self._manifest}: {error}. Deleting it loses nothing."
            ) from error
        if version != VERSION:
            raise InputError(
                f"The store {self.root} has format version {version!r}, and this release reads "
                f"version {VERSION}. If it is newer, upgrade Calibrant."
            )

    def folder(self, name: str) -> Path:
        try:
            (self.root / name).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CalibrantError(
                f"Cannot use {self.root} as the store: {error.strerror}."
            ) from error
        if not self._manifest.exists():
            write_text(
                self._manifest, json.dumps({"format": "calibrant.store", "version": VERSION})
            )
        return self.root / name

    def lock(self, name: str) -> FileLock:
        return FileLock(self.folder("locks") / name)

    @staticmethod
    def is_at(folder: Path) -> bool:
        return (folder / MANIFEST).is_file()

    @cached_property
    def identity(self) -> str:
        """Tells this store from others on a server. It survives a move, and a copy gets its own."""
        path = self.root / IDENTITY
        with self.lock(IDENTITY):
            known, _, home = path.read_text().partition(" ") if path.is_file() else ("", "", "")
            if home != str(self.root):
                is_copy = bool(home) and Path(home, IDENTITY).is_file()
                known = secrets.token_hex(4) if is_copy or not known else known
                write_text(path, f"{known} {self.root}")
        return known

    @contextmanager
    def setting_up(self, database: Path) -> Iterator[None]:
        """Sole use of a SQLite file while it is set up. One left half-made and empty is redone."""
        unfinished = database.with_suffix(".unfinished")
        with self.lock(database.name):
            if unfinished.exists() and database.exists() and _is_empty(database):
                for ending in ("", "-journal", "-wal", "-shm"):
                    Path(f"{database}{ending}").unlink(missing_ok=True)
            if not database.exists():
                unfinished.touch()
            yield
            unfinished.unlink(missing_ok=True)


def _is_empty(database: Path) -> bool:
    """Whether it is certain that nobody has put anything in it."""
    try:
        with closing(sqlite3.connect(database, timeout=60)) as connection:
            listed = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            tables = {
                name for (name,) in listed if name.removeprefix("_alembic_tmp_") not in SEEDED
            }
            return not any(connection.execute(f'SELECT 1 FROM "{t}"').fetchone() for t in tables)
    except sqlite3.Error:
        return False
