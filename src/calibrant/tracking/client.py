"""Writing a record into an MLflow run."""

import io
import math
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from PIL import Image

from calibrant.errors import CalibrantError, TrackingError, shorten
from calibrant.runtime.environment import local_only, unset, variables
from calibrant.tracking.library import mlflow
from calibrant.tracking.location import Location, locate
from calibrant.tracking.models import Models
from calibrant.tracking.record import Record

REGISTRY = "MLFLOW_REGISTRY_URI"
SETTINGS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # the default waits minutes for a dead server
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
STORAGE_LIBRARIES = {
    "s3": "boto3",
    "gs": "google.cloud.storage",
    "wasbs": "azure.storage.blob",
    "abfss": "azure.storage.filedatalake",
}


@contextmanager
def settings_for(location: Location) -> Iterator[None]:
    """A client is used inside this block."""
    values = unset(SETTINGS) | location.environment
    if (registry := os.environ.get(REGISTRY, "")).startswith("sqlite"):
        values[REGISTRY] = locate(None, registry).address.uri
    with local_only(), variables(values):
        yield


def _will_last(error: Exception) -> bool:
    """Whether trying again is pointless, as after a refusal."""
    status = getattr(getattr(error, "response", None), "status_code", 500)
    if isinstance(error, mlflow.MlflowException):
        status = error.get_http_status_code()
    return isinstance(error, ImportError) or (400 <= status < 500 and status != 429)


def _metrics(record: Record, step: int, links: dict[str, dict[str, str]]) -> list[Any]:
    """`links` tie some of them to a model."""
    now = int(time.time() * 1000)
    points = {name: [(step, value)] for name, value in record.metrics.items()} | record.curves
    return [
        # MLflow would store infinity as a large number, which reads as a result.
        mlflow.entities.Metric(
            name, float(value) if math.isfinite(value) else math.nan, now, at, **links.get(name, {})
        )
        for name, curve in points.items()
        for at, value in curve
    ]


class Client:
    def __init__(self, location: Location, registry: str | None = None) -> None:
        self.location = location
        self.scratch: Path | None = None
        registry = registry or os.environ.get(REGISTRY)
        self._registry = locate(None, registry).address if registry else location.address
        uri = location.address.for_client
        with self.explained():
            if location.is_database and (location.home or not uri.startswith("sqlite")):
                from sqlalchemy import NullPool, create_engine

                # MLflow would go on trying for minutes, with a warning each time.
                create_engine(uri, poolclass=NullPool).connect().close()
            # MLflow has one place for credentials, so a registry's own must stay in its URI.
            self.mlflow = mlflow.MlflowClient(uri, self._registry.uri if registry else uri)
        self._models = Models(self.mlflow)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """One line for any failure. The cause is dropped, since its text may hold a password."""
        try:
            yield
        except CalibrantError:
            raise
        except Exception as error:  # each database driver and storage library has its own kinds
            cause = str(getattr(error, "orig", error)).strip().split("\n")[0]
            if isinstance(error, ModuleNotFoundError):
                cause = f'it needs the Python module "{error.name}", which is not installed'
            elif "Max retries exceeded" in cause:
                cause = "the server cannot be reached, or keeps failing"
            cause = shorten(self._registry.scrub(self.location.address.scrub(cause)), 400)
            shown = self.location.address.shown
            kind = CalibrantError if _will_last(error) else TrackingError
            raise kind(f"Cannot track to {shown}: {cause.rstrip('.')}.") from None

    def check_storage(self, artifact_uri: str) -> None:
        """Find a missing library before the work, and not when its results are uploaded."""
        if library := STORAGE_LIBRARIES.get(artifact_uri.partition(":")[0]):
            with self.explained():
                import_module(library)

    def write(
        self, run_id: str, record: Record, *, folder: str | None = None, step: int = 0
    ) -> dict[str, str]:
        """Its files go in `folder`. Returns its first model's `model_uri`, and `registered`."""
        entities = mlflow.entities
        params = [entities.Param(name, str(value)[:6_000]) for name, value in record.params.items()]
        tags = [entities.RunTag(name, str(value)[:8_000]) for name, value in record.tags.items()]
        with self.explained(), tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            for name, content in record.files.items():
                (path := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            models = self._models.log(run_id, record, Path(scratch), is_our_run=not folder)
            metrics = _metrics(record, step, self._models.links(run_id, record))
            self.mlflow.log_batch(run_id, metrics, params, tags, synchronous=True)
            self.mlflow.log_artifacts(run_id, scratch, folder)
            if record.image and not folder:
                image = Image.open(io.BytesIO(record.image))
                self.mlflow.log_image(run_id, image, key="reliability", step=0, synchronous=True)
            where = {"model_uri": f"models:/{models[0]}"} if models else {}
            if record.register:
                where["registered"] = self._models.register(run_id, record, models[0])
            return where
