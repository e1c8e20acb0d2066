"""Schedules, as Prefect deployments on a work pool. Prefect's database keeps them."""

import asyncio
import hashlib
import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from httpx import HTTPError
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

from calibrant.conf.loader import anchored, expand
from calibrant.conf.schema import Config, Study
from calibrant.errors import InputError, listing, suggest
from calibrant.flows.launch import flow_for
from calibrant.flows.lifecycle import mark_crashed
from calibrant.flows.options import Options
from calibrant.flows.outcomes import ended_runs, next_run, outcome_of
from calibrant.runtime import interrupts
from calibrant.runtime.children import child
from calibrant.runtime.prefect_server import is_shared
from calibrant.runtime.store import Store
from calibrant.tracking.location import VARIABLE, locate
from calibrant.tracking.tracker import Tracker, connect

TAG = "calibrant"
POLL_SECONDS, RECENT = 1.5, 10
Tell = Callable[[str, dict[str, str]], None]
"""It is given a schedule's name, and how one of its runs ended."""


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


def _pool_name(store: Store) -> str:
    place = hashlib.sha256(f"{socket.gethostname()} {store.root}".encode()).hexdigest()[:8]
    return f"{TAG}-{place}" if is_shared() else TAG


def own_pool(store: Store) -> str:
    """The process pool that `calibrant schedule` serves. On a shared server, each store has one."""
    name = _pool_name(store)
    template = ProcessWorker.get_default_base_job_template()
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=name, type="process", base_job_template=template)
        )
    return name


def add(
    store: Store, config: Config, options: Options, when: CronSchedule | IntervalSchedule, pool: str
) -> None:
    """The store's schedule of the same name is replaced. Another store's is left alone."""
    flow, name, job = flow_for(config), str(options.schedule), dict[str, Any]()
    if isinstance(config, Study) and any(point.config.callables for point in expand(config)):
        job["working_dir"] = str(Path.cwd())  # a worker starts where the user's modules are not
    uri = locate(store).environment.get(VARIABLE, "")
    if options.store and uri.startswith("sqlite"):
        job["env"] = {VARIABLE: uri}  # a pool's worker would resolve a relative path anew
    with get_client(sync_client=True) as client:
        try:
            is_process = client.read_work_pool(pool).type == "process"
        except ObjectNotFound:
            raise InputError(
                f'There is no work pool "{pool}". Create it first: prefect work-pool create'
            ) from None
        owner = store.identity
        if old := _deployments(store, pool).get(name):
            client.delete_deployment(old.id)
            if options.store:  # its history goes on, whichever machine replaces it
                owner = old.parameters.get("options", {}).get("owner") or owner
        with suppress(ObjectNotFound):
            client.read_deployment_by_name(f"{flow.name}/{name}")
            name += (
                f"-{store.identity}"  # the name is taken, and creating it again would replace it
            )
        client.create_deployment(
            client.create_flow(flow),
            name,
            description=config.description,
            tags=[TAG],
            entrypoint=f"{flow.fn.__module__}.{flow.fn.__name__}",
            parameters={
                "config": anchored(config).model_dump(mode="json"),
                "options": options.model_dump(mode="json") | {"owner": owner},
            },
            parameter_openapi_schema=parameter_schema(flow.fn).model_dump_for_openapi(),
            schedules=[DeploymentScheduleCreate(schedule=when)],
            work_pool_name=pool,
            job_variables=job if is_process else {},
        )


def _deployments(store: Store, pool: str | None = None) -> dict[str, Any]:
    """The store's own, by the schedule's name.

    A pool's workers find a store by its path, so there the path is the store, whoever deployed it.
    """
    tagged, found = DeploymentFilter(tags=DeploymentFilterTags(all_=[TAG])), list[Any]()
    with get_client(sync_client=True) as client:
        while more := client.read_deployments(deployment_filter=tagged, offset=len(found)):
            found += more
    ours = {}
    for deployment in found:
        options = deployment.parameters.get("options") or {}
        is_pooled = options.get("store") == str(store.root) and pool in (
            None,
            deployment.work_pool_name,
        )
        is_first_version = not options.get("owner") and deployment.work_pool_name == _pool_name(
            store
        )
        if (
            options.get("owner") == store.identity
            or is_pooled
            or is_first_version
            or not is_shared()
        ):
            ours[options.get("schedule") or deployment.name] = deployment
    return ours


def listed(store: Store) -> list[dict[str, Any]]:
    def described(when: Any) -> str:
        rule = (
            getattr(when, "cron", None) or getattr(when, "rrule", None) or f"every {when.interval}"
        )
        return f"{rule} ({when.timezone})"

    def last(deployment: Any) -> dict[str, str] | None:
        own = DeploymentFilter.model_validate({"id": {"any_": [deployment.id]}})
        return next(map(outcome_of, ended_runs(1, deployment_filter=own)), None)

    return [
        {
            "name": name,
            "kind": deployment.parameters.get("config", {}).get("kind"),
            "when": ", ".join(described(entry.schedule) for entry in deployment.schedules),
            "pool": deployment.work_pool_name,
            "last": last(deployment),
            "next": next_run(deployment),
        }
        for name, deployment in _deployments(store).items()
    ]


def remove(store: Store, name: str) -> None:
    known = _deployments(store)
    if name not in known:
        raise InputError(
            f'There is no schedule "{name}".{suggest(name, known)} There are: '
            f"{listing(known) or 'none'}."
        )
    with get_client(sync_client=True) as client:
        client.delete_deployment(known[name].id)


def serve(store: Store, url: str, tell: Tell) -> None:
    """Run the store's own pool until this process is stopped. No other worker may be serving it."""
    with connect(store) as tracker:  # the worker inherits the tracking URI, as resolved here
        _serve(store, url, tracker, tell)


def _serve(store: Store, url: str, tracker: Tracker, tell: Tell) -> None:
    pool = own_pool(store)
    ours = WorkPoolFilter.model_validate({"name": {"any_": [pool]}})

    def close_runs() -> None:
        tracker.close_dead_runs(mark_crashed)
        under_way = FlowRunFilter.model_validate(
            {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
        )
        with get_client(sync_client=True) as client:
            runs = client.read_flow_runs(flow_run_filter=under_way, work_pool_filter=ours)
        mark_crashed([str(run.id) for run in runs])

    def stop() -> None:
        worker.stop()
        time.sleep(0.5)  # for the system to free the run's lock
        close_runs()

    def tell_of_new_runs() -> None:
        for run in reversed(ended_runs(RECENT, work_pool_filter=ours)):
            if run.id not in told:
                tell(run.parameters.get("options", {}).get("schedule") or run.name, outcome_of(run))
                told.append(run.id)

    close_runs()
    told = deque(
        (run.id for run in reversed(ended_runs(RECENT, work_pool_filter=ours))), 10 * RECENT
    )
    env = {
        "PREFECT_API_URL": url,
        "CALIBRANT_STORE": str(store.root),
        "PREFECT_WORKER_QUERY_SECONDS": "3",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "INFO",
    }
    log = store.folder("logs") / "worker.log"
    with child("Prefect's worker", f"{__name__}:_work", [pool], env=env, log=log) as worker:
        interrupts.before_exit["worker"] = partial(copy_context().run, stop)
        while worker.process.poll() is None:
            with suppress(HTTPError):  # the server may be away for a while
                tell_of_new_runs()
            time.sleep(POLL_SECONDS)
        if "worker" not in interrupts.before_exit:  # it was stopped, and the server is still needed
            time.sleep(2 * interrupts.GRACE_SECONDS)
        raise worker.failure()


def _work(pool: str) -> None:
    # One run at a time. A limit on the deployment would do that too, but a crash can keep its slot.
    asyncio.run(ProcessWorker(pool, limit=1, create_pool_if_not_found=False).start())
