"""Logging to MLflow. A run is started outside its task, so that a retry makes no second one."""

from dataclasses import replace

from prefect.artifacts import create_markdown_artifact

from calibrant.analyses.outcome import Outcome
from calibrant.analyses.result import Result
from calibrant.conf.loader import settings_of
from calibrant.conf.schema import Config
from calibrant.report.text import markdown
from calibrant.tasks.steps import io_step
from calibrant.tracking.record import Record
from calibrant.tracking.tracker import Schedule, Tracker


@io_step
def log(tracker: Tracker, run_id: str, record: Record) -> None:
    tracker.client.write(run_id, record)


@io_step
def log_result(
    tracker: Tracker, run_id: str, config: Config, result: Result, schedule: Schedule | None
) -> Outcome:
    """Compare with the schedule's last run, apply the gates, and publish."""
    last = tracker.previous(schedule) if schedule else None
    outcome = Outcome.of(result, config.gates(), last.data.metrics if last else None)
    record = outcome.record()
    record.params = settings_of(config)
    record.add_json("config.json", config.model_dump())
    if schedule:
        record.tags |= schedule.tags
    if last:
        record.tags["calibrant.previous_run"] = last.info.run_id
    outcome = replace(outcome, where=tracker.publish(run_id, record))
    summary = f"{markdown(outcome.page())}\n\nMLflow run `{run_id}`"
    create_markdown_artifact(summary, key="summary", description="Summary")
    return outcome
