"""The store: the one folder that holds all state. docs/reference.md gives its layout."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from calibrant.core.errors import CalibrantError, InputError
from calibrant.core.files import write_text

VERSION = 1


class Store:
    def __init__(self, root: Path | str | None = None) -> None:
        self.root = (
            Path(root or os.environ.get("CALIBRANT_STORE") or "mlruns").expanduser().resolve()
        )
        self._manifest = self.root / "calibrant.json"
        try:
            version = json.loads(self._manifest.read_bytes())["version"]
        except (FileNotFoundError, NotADirectoryError):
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

    @contextmanager
    def migrating(self, database: Path) -> Iterator[None]:
        """Sole use of a SQLite file while it is set up. One left half-made is redone."""
        unfinished = database.with_suffix(".unfinished")
        with self.lock(database.name):
            if unfinished.exists():
                for ending in ("", "-journal", "-wal", "-shm"):
                    Path(f"{database}{ending}").unlink(missing_ok=True)
            if not database.exists():
                unfinished.touch()
            yield
            unfinished.unlink(missing_ok=True)
