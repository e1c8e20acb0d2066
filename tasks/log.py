"""Logging to MLflow."""

from calibrant.tasks.common import step
from calibrant.tracking.record import Record
from calibrant.tracking.tracker import Tracker


@step
def log_child(tracker: Tracker, parent: str, record: Record) -> None:
    with tracker.run(record.name, parent) as run_id:
        tracker.write(run_id, record)
