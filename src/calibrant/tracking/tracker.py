"""A store's runs in MLflow: starting them, ending them, and closing those whose process died."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, NamedTuple

from calibrant.errors import CalibrantError
from calibrant.files import replacing
from calibrant.runtime import interrupts
from calibrant.runtime.store import Store
from calibrant.tracking import database, owners, runs
from calibrant.tracking.client import settings_for
from calibrant.tracking.location import Location, locate
from calibrant.tracking.opening import set_up
from calibrant.tracking.provenance import provenance
from calibrant.tracking.record import Record
from calibrant.tracking.tags import (
    FAILURE_TAG,
    FIELDS_TAG,
    GATE_TAG,
    NUMBER_TAG,
    PARENT_TAG,
    SCHEDULE_OWNER_TAG,
    SCHEDULE_TAG,
    SERIES_TAG,
)

PROCESS_TAG = "calibrant.owner"
MOST_FIELDS = 8


class Schedule(NamedTuple):
    name: str
    owner: str
    continues_unowned: bool
    """Whether runs that name no owner, as the first release's do not, are this schedule's."""

    @property
    def tags(self) -> dict[str, str]:
        return {SCHEDULE_TAG: self.name, SCHEDULE_OWNER_TAG: self.owner}


@contextmanager
def connect(
    store: Store,
    tags: Mapping[str, str] | None = None,
    *,
    flow_run: str | None = None,
    uri: str | None = None,
    experiment: str | None = None,
) -> Iterator[Tracker]:
    """A tracker for as long as the block lasts. `tags` go on every run.

    `uri` and the `experiment`'s id stand in for those that the environment gives.
    """
    location = locate(store, uri)
    if flow_run:  # noted first, so that it is closed even if this process dies while connecting
        owners.this_process(store, location.name_for(store)).add_flow_run(flow_run)
    with settings_for(location):
        yield Tracker(store, location, tags or {}, experiment)


class Tracker:
    def __init__(
        self, store: Store, location: Location, tags: Mapping[str, str], experiment_id: str | None
    ) -> None:
        self.store, self.location = store, location
        self._open: set[str] = set()
        self._starting = threading.Lock()
        with set_up(store, location) as self.client:
            if experiment_id:
                experiment = self.client.mlflow.get_experiment(experiment_id)
            else:
                experiment = self._experiment(runs.experiment_name())
        self.experiment: str = experiment.experiment_id
        self._created = experiment.creation_time
        self.client.check_storage(experiment.artifact_location)
        self._server = location.name_for(store)
        self.is_own = not self._server
        self.owner = owners.this_process(store, self._server)
        self.client.scratch = self.owner.folder
        self._tags = {**provenance(), **tags, PROCESS_TAG: self.owner.token}
        interrupts.before_exit["mlflow"] = self._abandon

    @property
    def place(self) -> str:
        """Names the experiment that runs go to, and no other that had its number."""
        return f"{self._server} {self.experiment} {self._created}"

    def _experiment(self, name: str) -> Any:
        mlflow = self.client.mlflow
        if (found := mlflow.get_experiment_by_name(name)) is None:
            tags, folder = {"mlflow.experimentKind": "custom_model_development"}, None
            if self.location.is_database:  # MLflow would put the files in the current folder
                folder = database.artifacts_uri(self.location.home or self.store)
                tags[database.HOME_TAG] = folder
            return mlflow.get_experiment(mlflow.create_experiment(name, folder, tags))
        if found.lifecycle_stage == "deleted":
            # Restoring it would bring back the runs that someone meant to be rid of.
            return self._experiment(f"{name}+")
        return found

    @contextmanager
    def run(
        self,
        name: str,
        parent: str | None = None,
        *,
        failure: str = "",
        tags: Mapping[str, str] | None = None,
    ) -> Iterator[str]:
        """A run's id. With a `failure`, the run records something that has already failed.

        MLflow takes `tags` several times faster now than once the run is made.
        """
        tags = self._tags | dict(tags or {}) | ({PARENT_TAG: parent} if parent else {})
        with self.client.explained(), self._starting:
            run = self.client.mlflow.create_run(self.experiment, tags=tags, run_name=name[:250])
            self._open.add(run_id := run.info.run_id)
        try:
            yield run_id
        except BaseException as error:
            status = "FAILED" if isinstance(error, Exception) else "KILLED"
            with suppress(CalibrantError):  # the first error says more than a second would
                self._end(run_id, status, str(error))
            raise
        self._end(run_id, "FAILED" if failure else "FINISHED", failure)

    def numbered_run(self, name: str, detail: str = "") -> AbstractContextManager[str]:
        """As `run`, with #2, #3 and so on after a name that has been used, and then `detail`."""
        series = hashlib.sha256(name.encode()).hexdigest()[:16]
        condition = f"tags.`{SERIES_TAG}` = '{series}'"
        last = next(runs.search(self.client, condition, experiment=self.experiment, page=1), None)
        number = int(last.data.tags.get(NUMBER_TAG, 0)) + 1 if last else 1
        words = name, f"#{number}" if last else "", detail
        tags = {SERIES_TAG: series, NUMBER_TAG: str(number)}
        return self.run(" ".join(filter(None, words)), tags=tags)

    def _end(self, run_id: str, status: str, reason: str = "") -> None:
        with self.client.explained():
            self.client.mlflow.set_terminated(run_id, status)
            if reason:
                self.client.mlflow.set_tag(run_id, FAILURE_TAG, reason[:2_000])
        self._open.discard(run_id)

    def _abandon(self) -> None:
        """End this tracker's open runs, and start no more: the process is about to exit."""
        self._starting.acquire(timeout=1)
        for run_id in list(self._open):
            self._end(run_id, "KILLED", "Interrupted.")

    def close_dead_runs(self, close_flow_runs: Callable[[list[str]], None] | None = None) -> None:
        """A dead process is remembered until someone has closed its flow runs too."""
        mlflow = self.client.mlflow
        for owner in owners.ended(self.store, self._server):
            running = f"tags.`{PROCESS_TAG}` = '{owner.token}' AND attributes.status = 'RUNNING'"
            with self.client.explained():
                experiments = [entry.experiment_id for entry in mlflow.search_experiments()]
                for run in mlflow.search_runs(experiments, running):
                    self._end(run.info.run_id, "KILLED", "Its process died.")
            if close_flow_runs:
                close_flow_runs(owner.flow_runs)
            if close_flow_runs or not owner.flow_runs:
                owner.forget()

    def previous(self, schedule: Schedule, *, only_passed: bool) -> Any:
        """The schedule's latest finished run, or the latest that tripped no gate. Else None."""
        finished = f"tags.`{SCHEDULE_TAG}` = \"{schedule.name}\" AND attributes.status = 'FINISHED'"
        for run in runs.search(self.client, finished, experiment=self.experiment, page=20):
            owner = run.data.tags.get(SCHEDULE_OWNER_TAG)
            is_ours = owner == schedule.owner or (owner is None and schedule.continues_unowned)
            if is_ours and not (only_passed and GATE_TAG in run.data.tags):
                return run
        return None

    def add_fields(self, names: Sequence[str]) -> None:
        """Make these parameters columns of the runs table that `calibrant ui` opens."""
        with self.client.explained():
            old = self.client.mlflow.get_experiment(self.experiment).tags.get(FIELDS_TAG, "")
            known = list(filter(None, dict.fromkeys([*names, *old.split(",")])))[:MOST_FIELDS]
            if (new := ",".join(known)) != old:
                self.client.mlflow.set_experiment_tag(self.experiment, FIELDS_TAG, new)

    def publish(self, run_id: str, record: Record, *, step: int = 0) -> dict[str, str]:
        """Write a run, keep a copy of its report in the store, and say where to find them."""
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{run_id[:8]}.html"
        with replacing(report := self.store.folder("reports") / name) as scratch:
            scratch.write_bytes(record.files["report.html"])
        where = {"run_id": run_id, "tracking_uri": self.location.address.shown}
        return where | {"report": str(report)} | self.client.write(run_id, record, step=step)
