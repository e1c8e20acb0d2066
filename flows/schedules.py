"""Schedules, as Prefect deployments on a work pool. Prefect's database keeps them."""

import asyncio
import hashlib
import os
import socket
import time
from contextlib import suppress
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.filters import (
    DeploymentFilter,
    DeploymentFilterTags,
    FlowRunFilter,
    WorkPoolFilter,
)
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.utilities.callables import parameter_schema
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError

from calibrant.conf.loader import anchored
from calibrant.conf.schema import Config
from calibrant.core import interrupts
from calibrant.core.children import child
from calibrant.core.errors import InputError, listing, suggest
from calibrant.core.store import Store
from calibrant.flows.launch import flow_for
from calibrant.flows.lifecycle import mark_crashed
from calibrant.flows.options import Options
from calibrant.tracking.tracker import Tracker

TAG = "calibrant"


def timetable(
    cron: str | None, every: timedelta | None, timezone: str
) -> CronSchedule | IntervalSchedule:
    try:
        if cron is not None:
            return CronSchedule(cron=cron, timezone=timezone)
        assert every is not None
        return IntervalSchedule(interval=every, timezone=timezone)
    except ValidationError as error:
        raise InputError(
            f"--cron: {error.errors()[0]['msg'].removeprefix('Value error, ')}"
        ) from None


def own_pool(store: Store) -> str:
    """The process pool that `calibrant schedule` serves. On a shared server, each store has one."""
    name = TAG
    if os.environ.get("PREFECT_API_URL"):
        name += (
            "-" + hashlib.sha256(f"{socket.gethostname()} {store.root}".encode()).hexdigest()[:8]
        )
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=name, type="process", base_job_template=template)
        )
    return name


def add(
    name: str, config: Config, options: Options, when: CronSchedule | IntervalSchedule, pool: str
) -> None:
    """A schedule of the same name is replaced."""
    flow, own_code = flow_for(config), config.kind == "study" and config.uses_own_code
    with get_client(sync_client=True) as client:
        try:
            local = client.read_work_pool(pool).type == "process"
        except ObjectNotFound:
            raise InputError(
                f'There is no work pool "{pool}". Create it first: prefect work-pool create'
            ) from None
        for old in _deployments():
            if old.name == name:
                client.delete_deployment(old.id)
        client.create_deployment(
            client.create_flow(flow),
            name,
            description=config.description,
            tags=[TAG],
            entrypoint=f"{flow.fn.__module__}.{flow.fn.__name__}",
            parameters={
                "config": anchored(config).model_dump(mode="json"),
                "options": options.model_dump(mode="json"),
            },
            parameter_openapi_schema=parameter_schema(flow.fn).model_dump_for_openapi(),
            schedules=[DeploymentScheduleCreate(schedule=when)],
            work_pool_name=pool,
            # A worker would start in a temporary folder, where a user's own modules are not.
            job_variables={"working_dir": str(Path.cwd())} if local and own_code else {},
        )


def _deployments() -> list[Any]:
    with get_client(sync_client=True) as client:
        return client.read_deployments(
            deployment_filter=DeploymentFilter(tags=DeploymentFilterTags(all_=[TAG]))
        )


def listed() -> list[dict[str, Any]]:
    def described(when: Any) -> str:
        rule = (
            getattr(when, "cron", None) or getattr(when, "rrule", None) or f"every {when.interval}"
        )
        return f"{rule} ({when.timezone})"

    return [
        {
            "name": deployment.name,
            "kind": deployment.parameters.get("config", {}).get("kind"),
            "when": ", ".join(described(entry.schedule) for entry in deployment.schedules),
            "pool": deployment.work_pool_name,
        }
        for deployment in _deployments()
    ]


def remove(name: str) -> None:
    known = {deployment.name: deployment.id for deployment in _deployments()}
    if name not in known:
        raise InputError(
            f'There is no schedule "{name}".{suggest(name, known)} There are: '
            f"{listing(known) or 'none'}."
        )
    with get_client(sync_client=True) as client:
        client.delete_deployment(known[name])


def serve(store: Store, url: str) -> None:
    """Run the store's own pool until this process is stopped. No other worker may be serving it."""
    pool, tracker = own_pool(store), Tracker(store)

    def close_runs() -> None:
        tracker.close_dead_runs(mark_crashed)
        under_way = FlowRunFilter.model_validate(
            {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
        )
        ours = WorkPoolFilter.model_validate({"name": {"any_": [pool]}})
        with get_client(sync_client=True) as client:
            runs = client.read_flow_runs(flow_run_filter=under_way, work_pool_filter=ours)
        mark_crashed([str(run.id) for run in runs])

    def stop() -> None:
        worker.stop()
        time.sleep(0.5)  # for the system to free the run's lock
        close_runs()

    close_runs()
    env = {
        "PREFECT_API_URL": url,
        "CALIBRANT_STORE": str(store.root),
        "PREFECT_WORKER_QUERY_SECONDS": "3",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
    }
    log = store.folder("logs") / "worker.log"
    with child("Prefect's worker", f"{__name__}:_work", [pool], env=env, log=log) as worker:
        interrupts.last_words["worker"] = partial(copy_context().run, stop)
        worker.process.wait()
        if "worker" not in interrupts.last_words:  # it was stopped, and the server is still needed
            time.sleep(2 * interrupts.GRACE_SECONDS)
        raise worker.failure()


def _work(pool: str) -> None:
    # One run at a time. A limit on the deployment would do that too, but a crash can keep its slot.
    asyncio.run(ProcessWorker(pool, limit=1, create_pool_if_not_found=False).start())
