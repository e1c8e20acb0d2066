"""Training a study while its servers start. The flow's tasks then take the stacks over."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

from calibrant import progress
from calibrant.conf.schema import Study
from calibrant.runtime.store import Store
from calibrant.study import planning
from calibrant.study.cache import NetworkCache
from calibrant.study.hardware import Hardware, hardware_for
from calibrant.study.training import trainer
from calibrant.study.training.devices import restoring_torch
from calibrant.tasks import train


class _Begun:
    """Its progress is held back until the flow has a run, since tracking may yet be refused."""

    def __init__(self, plan: planning.Plan) -> None:
        self.plan, self._lock = plan, Lock()
        self._is_shown, self._held = False, 0

    def report(self, steps: int) -> None:
        with self._lock:
            self._held += steps
            train.report(steps if self._is_shown else 0)

    def announce(self) -> None:
        with self._lock:
            self.plan.announce()
            progress.advance(self._held)
            self._is_shown = True


_begun = ContextVar[_Begun | None]("begun", default=None)


def plan_for(study: Study, hardware: Hardware, store: Store, *, fresh: bool) -> planning.Plan:
    """The plan that has begun, or else a new one."""
    if begun := _begun.get():
        return begun.plan
    return planning.plan(study, hardware, NetworkCache(store), fresh=fresh)


def announce(plan: planning.Plan) -> None:
    """Show that training is under way, and how far it has come."""
    (_begun.get() or plan).announce()


@contextmanager
def head_start(study: Study, store: Store, *, fresh: bool) -> Iterator[None]:
    """The flow must run within the block. Each core or GPU begins one stack."""
    hardware = hardware_for(study)
    with restoring_torch(), ThreadPoolExecutor(hardware.workers) as pool:
        begun = _Begun(plan_for(study, hardware, store, fresh=fresh))
        train.stopping.clear()
        for stack in begun.plan.stacks[: hardware.workers]:
            jobs = tuple(stack.values())
            train.begun[jobs] = pool.submit(trainer.train, jobs, begun.report)
        token = _begun.set(begun)
        try:
            yield
        finally:
            _begun.reset(token)
            train.stopping.set()
            train.begun.clear()
