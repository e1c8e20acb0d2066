"""The start and the end that all flows share."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import UUID

import polars as pl
from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from calibrant.conf.loader import settings_of
from calibrant.conf.schema import CHANGE, Config
from calibrant.core import gates, interrupts
from calibrant.core.privacy import without_password
from calibrant.core.store import Store
from calibrant.flows.options import Options, Outcome
from calibrant.report.page import Table
from calibrant.report.text import markdown
from calibrant.tracking import location, owners
from calibrant.tracking.record import Record
from calibrant.tracking.tracker import SCHEDULE_TAG, Tracker

SHOWN_CHANGES = ("ece", "auroc", "brier", "good_rate", "coverage", "factor")


def mark_crashed(flow_runs: Sequence[str]) -> None:
    with get_client(sync_client=True) as client:
        for identity in map(UUID, flow_runs):
            with suppress(ObjectNotFound):  # it was recorded on another Prefect server
                state = client.read_flow_run(identity).state
                if state and not state.is_final():
                    client.set_flow_run_state(
                        identity, Crashed(message="Its process ended."), force=True
                    )


def begin(options: Options) -> Tracker:
    """Claim this flow run for this process, and close the runs of processes that have died."""
    store, identity = Store(options.store), str(flow_run.get_id())
    owners.this_process(store, location.server()).add_flow_run(identity)
    interrupts.last_words["prefect"] = partial(copy_context().run, mark_crashed, [identity])
    tags = {"prefect.flow_run_id": identity, "prefect.flow_run_name": str(flow_run.get_name())}
    if link := flow_run.get_flow_run_ui_url():
        tags["prefect.flow_run_url"] = link = without_password(link)
        tags["mlflow.note.content"] = f"[Prefect flow run]({link})" if options.schedule else ""
    tracker = Tracker(store, {name: value for name, value in tags.items() if value})
    tracker.close_dead_runs(mark_crashed)
    return tracker


def conclude(
    tracker: Tracker,
    run_id: str,
    record: Record,
    config: Config,
    options: Options,
    outcome: Outcome,
    figures: Mapping[str, Mapping[str, Any]],
) -> Outcome:
    """Compare with the schedule's last run, apply the gates, and publish.

    `figures` holds what the gates read, for each point by name, and is logged as metrics.
    """
    previous = tracker.previous(options.schedule) if options.schedule else None
    before = previous.data.metrics if previous else {}
    conditions = [gate for gate in config.gates() if previous or not gate.name.startswith(CHANGE)]
    tripped, lines = [], []
    for point, now in figures.items():
        changes = {}
        for name, value in now.items():
            key = "/".join(filter(None, [point and _metric_name(point), name.replace(".", "/", 1)]))
            if isinstance(value, float):
                record.metrics[key] = value
                if key in before:
                    changes[CHANGE + name] = record.metrics[f"change/{key}"] = value - before[key]
                    if name.rpartition(".")[2] in SHOWN_CHANGES:
                        lines.append(
                            {
                                "figure": f"{point} {name}".strip(),
                                "last run": before[key],
                                "now": value,
                                "change": value - before[key],
                            }
                        )
        tripped += [
            f"{reason} at {point}" if point else reason
            for reason in gates.tripped(conditions, {**now, **changes})
        ]

    shown = replace(
        outcome.page,
        blocks=[*outcome.page.blocks, Table("Since the last run", pl.DataFrame(lines))],
    )
    page = replace(
        shown,
        lead=[*shown.lead, *outcome.failures[:20], *(f"Gate tripped: {r}." for r in tripped[:20])],
    )
    record.tags |= {SCHEDULE_TAG: options.schedule} if options.schedule else {}
    record.tags |= {"calibrant.previous_run": previous.info.run_id} if previous else {}
    record.tags |= {"calibrant.gate": "; ".join(tripped)} if tripped else {}
    record.params = settings_of(config)
    record.add_json("config.json", config.model_dump())
    record.add_json("result.json", outcome.document)
    where = tracker.publish(run_id, record, page)
    create_markdown_artifact(
        f"{markdown(page)}\n\nMLflow run `{run_id}`", key="summary", description="Summary"
    )
    return Outcome(where | outcome.document, shown, outcome.failures, tripped)


def _metric_name(point: str) -> str:
    """MLflow allows few characters in a metric's name."""
    return "".join(c if c.isalnum() or c in "._- " else " " for c in point).strip()[:150]
