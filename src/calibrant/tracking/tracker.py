"""Runs in MLflow."""

import io
import math
import os
import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import LoggedModelOutput, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from PIL import Image
from sqlalchemy.exc import SQLAlchemyError

from calibrant.core import interrupts
from calibrant.core.errors import CalibrantError, shorten
from calibrant.core.privacy import without_password
from calibrant.core.store import Store
from calibrant.report.page import Page
from calibrant.tracking import location, owners
from calibrant.tracking.provenance import provenance
from calibrant.tracking.record import Record

OWNER_TAG = "calibrant.owner"
SCHEDULE_TAG = "calibrant.schedule"


class _Recorded(Exception):
    """A failure that has already happened, and only needs its run."""


class Tracker:
    def __init__(self, store: Store, tags: Mapping[str, str] | None = None) -> None:
        """`tags` go on every run."""
        self.store, self._uri = store, location.tracking_uri(store)
        self.uri = without_password(self._uri)
        self._open: set[str] = set()
        self._starting = threading.Lock()
        with (
            self._explained(),
            store.migrating(location.database(store))
            if not location.server()
            else store.lock("server"),
        ):
            registry = os.environ.get("MLFLOW_REGISTRY_URI", self._uri)
            self.client = mlflow.MlflowClient(self._uri, registry)
            self.experiment = self._experiment(
                os.environ.get("MLFLOW_EXPERIMENT_NAME", "calibrant")
            )
            if not location.server():
                location.follow_move(store)
        self.owner = owners.this_process(store, location.server())
        self._tags = {**provenance(), **(tags or {}), OWNER_TAG: self.owner.token}
        interrupts.last_words["mlflow"] = self._abandon

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = without_password(
                self._uri, str(getattr(error, "orig", error)).strip().split("\n")[0]
            )
            if "Max retries exceeded" in cause:
                cause = "the server cannot be reached, or keeps failing"
            raise CalibrantError(
                f"Cannot track to {self.uri}: {shorten(cause, 400).rstrip('.')}."
            ) from error

    def _experiment(self, name: str) -> str:
        if (found := self.client.get_experiment_by_name(name)) is None:
            home = location.artifacts_uri(self.store) if self._uri.startswith("sqlite") else None
            tags = {"mlflow.experimentKind": "custom_model_development"} | (
                {location.HOME_TAG: home} if home else {}
            )
            return self.client.create_experiment(name, home, tags)
        if found.lifecycle_stage == "deleted":
            # Restoring it would bring back the runs that someone meant to be rid of.
            return self._experiment(f"{name}+")
        return found.experiment_id

    @contextmanager
    def record(self, name: str) -> Iterator[Record]:
        """A record whose scratch folder lasts as long as the block."""
        with tempfile.TemporaryDirectory(dir=self.owner.folder) as folder:
            yield Record(name, Path(folder))

    @contextmanager
    def run(self, name: str, parent: str | None = None) -> Iterator[str]:
        tags = self._tags | ({"mlflow.parentRunId": parent} if parent else {})
        with self._explained(), self._starting:
            run_id = self.client.create_run(
                self.experiment, tags=tags, run_name=name[:250]
            ).info.run_id
            self._open.add(run_id)
        try:
            yield run_id
        except BaseException as error:
            with suppress(CalibrantError):  # the first error says more than a second would
                self._end(
                    run_id, "FAILED" if isinstance(error, Exception) else "KILLED", str(error)
                )
            raise
        self._end(run_id, "FINISHED")

    def failed(self, name: str, parent: str, reason: str) -> None:
        with suppress(_Recorded), self.run(name, parent):
            raise _Recorded(reason)

    def _end(self, run_id: str, status: str, reason: str = "") -> None:
        with self._explained():
            self.client.set_terminated(run_id, status)
            if reason:
                self.client.set_tag(run_id, "calibrant.failure", reason[:2_000])
        self._open.discard(run_id)

    def _abandon(self) -> None:
        """End this tracker's open runs, and start no more: the process is about to exit."""
        self._starting.acquire(timeout=1)
        for run_id in list(self._open):
            self._end(run_id, "KILLED", "Interrupted.")

    def close_dead_runs(self, close_flow_runs: Callable[[list[str]], None] | None = None) -> None:
        """A dead process is remembered until someone has closed its flow runs too."""
        for owner in owners.ended(self.store, location.server()):
            self._close_runs_of(owner)
            if close_flow_runs:
                close_flow_runs(owner.flow_runs)
            if close_flow_runs or not owner.flow_runs:
                owner.forget()

    def _close_runs_of(self, owner: owners.Owner) -> None:
        with self._explained():
            experiments = [
                experiment.experiment_id for experiment in self.client.search_experiments()
            ]
            running = f"tags.`{OWNER_TAG}` = '{owner.token}' AND attributes.status = 'RUNNING'"
            for run in self.client.search_runs(experiments, running):
                self._end(run.info.run_id, "KILLED", "Its process died.")

    def write(self, run_id: str, record: Record) -> dict[str, str]:
        """Returns each calibrator's model URI."""
        now = int(time.time() * 1000)
        points = {name: [(0, value)] for name, value in record.metrics.items()} | record.curves
        metrics = [
            # MLflow would store infinity as a large number, which reads as a result.
            Metric(name, float(value) if math.isfinite(value) else math.nan, now, step)
            for name, curve in points.items()
            for step, value in curve
        ]
        params = [Param(name, str(value)[:6_000]) for name, value in record.params.items()]
        tags = [RunTag(name, str(value)[:8_000]) for name, value in record.tags.items()]
        with self._explained():
            self.client.log_batch(run_id, metrics, params, tags)
            self.client.log_artifacts(run_id, str(record.folder))
            if (plot := record.folder / "plots/reliability.png").exists():  # for the chart view
                image = Image.open(io.BytesIO(plot.read_bytes()))
                self.client.log_image(run_id, image, key="reliability", step=0, synchronous=True)
            models = {
                name: self._log_model(run_id, name, path)
                for name, path in record.calibrators.items()
            }
            if models:
                self.client.log_outputs(
                    run_id, [LoggedModelOutput(model, 0) for model in models.values()]
                )
        return {name: f"models:/{model}" for name, model in models.items()}

    def _log_model(self, run_id: str, name: str, calibrator: Path) -> str:
        model_id = self.client.create_logged_model(self.experiment, name, run_id).model_id
        with tempfile.TemporaryDirectory(dir=self.owner.folder) as folder:
            mlflow.pyfunc.save_model(
                folder,
                loader_module="calibrant.tracking.model",
                data_path=str(calibrator),
                mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id),
                # Calibrant is not on PyPI, so naming it here could install a stranger's package.
                pip_requirements=[f"mlflow=={mlflow.__version__}", "numpy"],
            )
            self.client.log_model_artifacts(model_id, folder)
        self.client.finalize_logged_model(model_id, "READY")
        return model_id

    def register(self, name: str, model_uri: str, run_id: str) -> str:
        with self._explained():
            try:
                self.client.create_registered_model(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
            # Given the model's URI, the registry would look for it under the global tracking URI.
            model = self.client.get_logged_model(model_uri.removeprefix("models:/"))
            version = self.client.create_model_version(
                name, model.artifact_location, run_id, model_id=model.model_id
            )
        return f"models:/{name}/{version.version}"

    def previous(self, schedule: str) -> Run | None:
        """The schedule's latest run that has figures."""
        finished = f"tags.`{SCHEDULE_TAG}` = \"{schedule}\" AND attributes.status = 'FINISHED'"
        with self._explained():
            runs = self.client.search_runs(
                [self.experiment], finished, max_results=1, order_by=["attributes.start_time DESC"]
            )
        return runs[0] if runs else None

    def publish(self, run_id: str, record: Record, page: Page) -> dict[str, Any]:
        """Write a run with its report, and say where to find them."""
        record.add_page(page)
        models = self.write(run_id, record)
        report = (
            self.store.folder("reports") / f"{time.strftime('%Y%m%d-%H%M%S')}-{run_id[:8]}.html"
        )
        with self._explained():
            shutil.copyfile(record.path("report.html"), report)
        return {"run_id": run_id, "tracking_uri": self.uri, "report": str(report)} | (
            {"models": models} if models else {}
        )
