"""Which code and libraries made a result."""

import platform
import re
import subprocess
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from calibrant import __version__

LIBRARIES = ("torch", "numpy", "scipy", "polars", "scikit-learn", "mlflow", "prefect")
COMMIT_TAG, DIRTY_TAG = "mlflow.source.git.commit", "mlflow.source.git.dirty"


def _git(folder: Path, *arguments: str | Path) -> str | None:
    """None if it fails. It leaves the index as it is, and starts no file system monitor."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        return subprocess.run(
            command, cwd=folder, capture_output=True, check=True, errors="replace", timeout=10
        ).stdout
    except OSError, subprocess.SubprocessError:
        return None


def _own_commit() -> dict[str, str]:
    checkout = Path(__file__).resolve().parents[3]
    if not (checkout / "src/calibrant").is_dir():  # installed, perhaps inside another repository
        return {}
    described = _git(checkout, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")
    return {"version.calibrant_commit": described.strip()} if described else {}


@cache
def _versions() -> dict[str, str]:
    versions = {"calibrant": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in LIBRARIES}
    return {f"version.{name}": value for name, value in versions.items()} | _own_commit()


def users_commit(modules: Sequence[Path] = ()) -> dict[str, str]:
    """Of the repository that holds a user's modules, or else the current folder.

    It is dirty if a tracked file has changed, or one of the modules is not tracked.
    """
    for folder in (*(module.parent for module in modules[:1]), Path()):
        status = _git(folder, "status", "--porcelain=v2", "--branch", "--untracked-files=no")
        if commit := re.match(r"# branch.oid (\w+)", status or ""):
            has_changes = re.search("^[^#]", status or "", re.MULTILINE)
            is_missing = modules and _git(folder, "ls-files", "--error-unmatch", *modules) is None
            return {COMMIT_TAG: commit[1], DIRTY_TAG: str(bool(has_changes or is_missing)).lower()}
    return {}


def provenance() -> dict[str, str]:
    return _versions() | users_commit()
