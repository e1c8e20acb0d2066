"""Training, which may run on another machine, and keeping what it gives."""

import os
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass

from calibrant import progress
from calibrant.conf.recipe import Job
from calibrant.errors import CalibrantError
from calibrant.runtime import tuning
from calibrant.study.cache import NetworkCache
from calibrant.study.code import code_of
from calibrant.study.training import devices, trainer
from calibrant.study.training.trainer import Failed, Trained
from calibrant.tasks.steps import io_step, step

stopping = threading.Event()
"""Set while a flow is failing, so that this process's other stacks give up too."""
begun: dict[tuple[Job, ...], Future[list[Trained | Failed]]] = {}
"""The stacks that started to train before their flow did."""


def report(steps: int) -> None:
    if stopping.is_set():
        raise CalibrantError("Stopped.")
    progress.advance(steps)


class Stack(list[Trained | Failed]):
    """No plain list, for the reason in `tasks.steps`."""


def _restart_if_broken() -> None:
    """After an error has stopped its GPU, only a new process can use it. Dask starts one.

    That waits for the next stack, which Dask then hands on, so that the error itself is reported.
    """
    if devices.broken:
        time.sleep(1)  # the report may still be on its way
        os._exit(1)


def _trained(jobs: list[Job]) -> list[Trained | Failed]:
    early = begun.pop(tuple(jobs), None)
    return early.result() if early else trainer.train(jobs, report)


@step
def train(jobs: list[Job], code: dict[str, str], on_worker: bool = False) -> Stack:
    """`code` is what the networks' keys stand for. A long-lived worker may have loaded other."""
    if on_worker:
        tuning.take_over_process()
        _restart_if_broken()
    for name, version in code_of(name for job in jobs for name in job.callables).items():
        if code.get(name, version) != version:
            raise CalibrantError(f"a worker has another version of {name}. Update and restart it.")
    return Stack(_trained(jobs))


@dataclass(frozen=True)
class Kept:
    """A stack whose networks are in the cache."""

    failures: dict[str, str]
    """Why each of the others is not, by key."""


@io_step
def keep(cache: NetworkCache, stack: dict[str, Job], results: list[Trained | Failed]) -> Kept:
    failures = {}
    for (key, job), result in zip(stack.items(), results, strict=True):
        if isinstance(result, Failed):
            failures[key] = result.reason
        else:
            cache.put(key, job, result)
    return Kept(failures)
