"""How scheduled runs ended, and when the next are due, as Prefect has it."""

import asyncio
import re
from datetime import UTC, datetime
from typing import Any

from prefect import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort

from calibrant.errors import shorten
from calibrant.tasks.log import SUMMARY

ENDED = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]


def _spelled(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%F %T UTC")


def ended_runs(limit: int, **filters: Any) -> list[Any]:
    """The latest first."""
    ended = {"state": {"type": {"any_": ENDED}}, "end_time": {"is_null_": False}}
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(ended),
            sort=FlowRunSort.END_TIME_DESC,
            limit=limit,
            **filters,
        )


def outcome_of(run: Any) -> dict[str, str]:
    """Its `result` is passed, tripped, failed, crashed or cancelled."""
    ours = {"flow_run_id": {"any_": [run.id]}, "key": {"any_": [SUMMARY]}}
    with get_client(sync_client=True) as client:
        summaries = client.read_artifacts(artifact_filter=ArtifactFilter.model_validate(ours))
    result, said = run.state.type.value.lower(), run.state.message or ""
    said = re.sub(r"^Flow run encountered an exception: \w+: ", "", said).split("\n")[0]
    finding = "".join(summary.description or "" for summary in summaries[:1])
    if result == "completed":
        result, said = "passed", ""
    elif said.startswith("Gate tripped: "):
        result, said = "tripped", said.removeprefix("Gate tripped: ")
    said = " ".join(filter(None, [shorten(said, 400), finding]))
    return {"ended": _spelled(run.end_time), "result": result, "finding": said}


def next_run(deployment: Any) -> str | None:
    from prefect.server.schemas import schedules  # the client's own do not give their dates

    async def first(when: Any) -> list[datetime]:
        timetable = getattr(schedules, type(when).__name__)(**when.model_dump(exclude_none=True))
        return await timetable.get_dates(n=1, start=datetime.now(UTC))

    active = [
        entry.schedule for entry in deployment.schedules if entry.active and not deployment.paused
    ]
    due = [date for when in active for date in asyncio.run(first(when))]
    return _spelled(min(due)) if due else None
