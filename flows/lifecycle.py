"""The start that all flows share."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import copy_context
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from uuid import UUID

from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment, flow_run
from prefect.states import Crashed

from calibrant.analyses.changes import Baseline
from calibrant.conf.schema import AnalysisJob, Config
from calibrant.errors import InputError
from calibrant.flows.options import Options
from calibrant.runtime import addresses, interrupts, tuning
from calibrant.runtime.store import Store
from calibrant.tasks.log import History
from calibrant.tracking import runs
from calibrant.tracking.provenance import users_commit
from calibrant.tracking.tracker import Schedule, Tracker, connect

UNSHOWN = ("name", "description", "variants", "seeds", "fail_if")
"""The settings that need no column of their own in the runs table."""


def mark_crashed(flow_runs: Sequence[str]) -> None:
    with get_client(sync_client=True) as client:
        for identity in map(UUID, flow_runs):
            with suppress(ObjectNotFound):  # it was recorded on another Prefect server
                state = client.read_flow_run(identity).state
                if state and not state.is_final():
                    client.set_flow_run_state(
                        identity, Crashed(message="Its process ended."), force=True
                    )


@contextmanager
def tracking(options: Options, modules: Sequence[Path] = ()) -> Iterator[Tracker]:
    """Claim this flow run for this process, and close the runs of processes that have died.

    `modules` are the user's own, whose commit the runs record.
    """
    if deployment.get_id():  # a worker started this process for this run alone
        tuning.take_over_process()
    identity = str(flow_run.get_id())
    interrupts.before_exit["prefect"] = partial(copy_context().run, mark_crashed, [identity])
    tags = {"prefect.flow_run_id": identity, "prefect.flow_run_name": str(flow_run.get_name())}
    tags |= users_commit(modules) if modules else {}
    if link := flow_run.get_flow_run_ui_url():
        tags["prefect.flow_run_url"] = link = addresses.parse(link, "PREFECT_UI_URL").shown
        if options.schedule:
            tags["mlflow.note.content"] = f"[Prefect flow run]({link})"
    with connect(Store(options.store), tags, flow_run=identity) as tracker:
        tracker.close_dead_runs(mark_crashed)
        yield tracker


def main_run(
    tracker: Tracker, config: Config, options: Options, fields: Sequence[str] = ()
) -> AbstractContextManager[str]:
    """The flow's own run. `fields` are the parameters in which its children differ."""
    keys = [text.partition("=")[0] for text in options.overrides]
    tracker.add_fields([*fields, *(key for key in keys if key not in UNSHOWN)])
    if options.schedule:
        return tracker.run(f"{options.schedule} {datetime.now(UTC):%F %T} UTC")
    detail = "" if "name" in keys else " ".join(options.overrides)
    return tracker.numbered_run(config.name, detail)


def history_of(config: Config, options: Options, tracker: Tracker) -> History:
    """It is found before the work, so that a wrong baseline costs none."""
    schedule = last = None
    if options.schedule:
        owner = options.owner or tracker.store.identity  # format version 1 names none
        schedule = Schedule(options.schedule, owner, tracker.is_own or not options.owner)
    if config.baseline not in (None, "last"):
        last = runs.find(tracker.client, str(config.baseline))
        if (kind := last.data.params.get("kind", config.kind)) != config.kind:
            raise InputError(
                f"The baseline {runs.describe(last)} is a run of {kind}, not {config.kind}."
            )
    elif schedule:
        last = tracker.previous(schedule, only_passed=config.baseline is None)
    return History(schedule, last and Baseline(last.info.run_id, last.data.metrics))


def on_schedule[Job: AnalysisJob](job: Job, options: Options) -> Job:
    return job.model_copy(update=vars(job.analysis.on_schedule())) if options.schedule else job
