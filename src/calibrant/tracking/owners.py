"""Telling a live run from one whose process died.

Each process holds a file lock for as long as it lives, which the system frees however it ends.
Only this store's own processes have such a file, so nobody else's runs are ever touched.
"""

import atexit
import hashlib
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from calibrant.runtime.store import Store


@dataclass(frozen=True)
class Owner:
    folder: Path
    """Holds the lock, a mark for each of the process's flow runs, and its scratch files."""
    lock: FileLock

    @property
    def token(self) -> str:
        return self.folder.name

    def add_flow_run(self, flow_run: str) -> None:
        (self.folder / f"{flow_run}.flow").touch()

    def forget(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def flow_runs(self) -> list[str]:
        return [path.stem for path in self.folder.glob("*.flow")]


_OURS: dict[tuple[Path, str], Owner] = {}


def _at(folder: Path) -> Owner:
    return Owner(folder, FileLock(folder / "lock", thread_local=False, blocking=False))


def _prefix(server: str) -> str:
    return hashlib.sha256(server.encode()).hexdigest()[:8]


def this_process(store: Store, server: str) -> Owner:
    """`server` names the tracking server, and is empty for the store's own database."""
    with store.lock("owners"):
        known = _OURS.get((store.root, server))
        if known is None or not known.folder.exists():
            known = _OURS[store.root, server] = _at(
                store.folder(f"live/{_prefix(server)}-{secrets.token_hex(8)}")
            )
            known.lock.acquire()
            atexit.register(known.lock.release)
        return known


def ended(store: Store, server: str) -> Iterator[Owner]:
    """Each process that has ended."""
    with store.lock("owners"):
        for folder in store.folder("live").glob(f"{_prefix(server)}-*"):
            with suppress(Timeout), (owner := _at(folder)).lock:
                yield owner
