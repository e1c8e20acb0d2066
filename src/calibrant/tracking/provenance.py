"""Which code and libraries made a result."""

import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

from calibrant import __version__

LIBRARIES = ("torch", "numpy", "scipy", "polars", "scikit-learn", "mlflow", "prefect")


def _commit() -> dict[str, str]:
    checkout = Path(__file__).resolve().parents[3]
    if not (checkout / "src/calibrant").is_dir():  # installed, perhaps inside another repository
        return {}
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        described = subprocess.run(
            command, cwd=checkout, capture_output=True, text=True, check=True
        )
    except OSError, subprocess.CalledProcessError:
        return {}
    return {"mlflow.source.git.commit": described.stdout.strip()}


@cache
def provenance() -> dict[str, str]:
    versions = {"calibrant": __version__, "python": platform.python_version()}
    versions |= {name: version(name) for name in LIBRARIES}
    return {f"version.{name}": value for name, value in versions.items()} | _commit()
