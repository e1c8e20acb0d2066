"""Training a study while its servers start. The flow's tasks then take the stacks over."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from calibrant.conf.schema import Study
from calibrant.runtime.store import Store
from calibrant.study import planning
from calibrant.study.cache import NetworkCache
from calibrant.study.hardware import Hardware, hardware_for
from calibrant.study.training import trainer
from calibrant.study.training.devices import restoring_torch
from calibrant.tasks import train

_begun = ContextVar[planning.Plan | None]("begun", default=None)


def plan_for(study: Study, hardware: Hardware, store: Store, *, fresh: bool) -> planning.Plan:
    """The plan that has begun, or else a new one."""
    if (plan := _begun.get()) is None:
        plan = planning.plan(study, hardware, NetworkCache(store), fresh=fresh)
        plan.announce()
    return plan


@contextmanager
def head_start(study: Study, store: Store, *, fresh: bool) -> Iterator[None]:
    """The flow must run within the block. Each core or GPU begins one stack."""
    hardware = hardware_for(study)
    with restoring_torch(), ThreadPoolExecutor(hardware.workers) as pool:
        plan = plan_for(study, hardware, store, fresh=fresh)
        train.stopping.clear()
        for stack in plan.stacks[: hardware.workers]:
            jobs = tuple(stack.values())
            train.begun[jobs] = pool.submit(trainer.train, jobs, train.report)
        token = _begun.set(plan)
        try:
            yield
        finally:
            _begun.reset(token)
            train.stopping.set()
            train.begun.clear()
