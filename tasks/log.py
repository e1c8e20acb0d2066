"""Logging to MLflow. A run is started outside its task, so that a retry makes no second one."""

from dataclasses import replace
from typing import NamedTuple

from prefect.artifacts import create_markdown_artifact

from calibrant.analyses.changes import Baseline
from calibrant.analyses.outcome import Outcome
from calibrant.analyses.result import Result
from calibrant.conf.loader import anchored, settings_of
from calibrant.conf.schema import AnalysisJob, Config
from calibrant.report.text import markdown
from calibrant.tasks.steps import io_step
from calibrant.tracking.record import Record
from calibrant.tracking.runs import SHORT
from calibrant.tracking.tracker import Schedule, Tracker

SUMMARY = "summary"


@io_step
def log(tracker: Tracker, run_id: str, record: Record) -> None:
    tracker.client.write(run_id, record)


class History(NamedTuple):
    schedule: Schedule | None
    baseline: Baseline | None


def _as_run(config: Config, result: Result) -> Config:
    """With the time and the calibrator's version that were used, so that it can be repeated."""
    if not (isinstance(config, AnalysisJob) and config.ANALYSIS.repeatable):
        return config
    pinned = result.pinned()
    if "{" in (config.columns.calibrator or ""):  # each model has its own
        pinned = {name: value for name, value in pinned.items() if name == "until"}
    return config.model_copy(update={"columns": replace(config.columns, **pinned)})


@io_step
def log_result(
    tracker: Tracker, run_id: str, config: Config, result: Result, history: History
) -> Outcome:
    """Compare with the baseline, apply the gates, and publish."""
    outcome = Outcome.of(result, config.gates(), history.baseline)
    record, config = outcome.record(), _as_run(config, result)
    record.params = settings_of(config)
    record.add_json("config.json", anchored(config).model_dump())
    if history.schedule:
        record.tags |= history.schedule.tags
    outcome = replace(outcome, where={**tracker.publish(run_id, record), **outcome.where})
    page = outcome.page()
    summary = f"{markdown(page)}\n\nMLflow run `{run_id}`"
    create_markdown_artifact(
        summary, key=SUMMARY, description=f"{page.lead[0]} (run {run_id[:SHORT]})"
    )
    return outcome
