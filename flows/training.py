"""The training stage: stacks spread over this machine's cores and GPUs, or over Dask workers."""

import os
import queue
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import torch
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner

from calibrant.core import progress
from calibrant.core.arrays import cores
from calibrant.core.errors import CalibrantError, InputError, count
from calibrant.study.kept import Kept
from calibrant.tasks.train import stopping, train_stack
from calibrant.training import devices
from calibrant.training.fingerprint import code_of
from calibrant.training.settings import Job
from calibrant.training.trainer import Failed

PATIENCE_SECONDS = 60  # for a worker to join, or to come back


class Workers(NamedTuple):
    gpus: int
    cpus: int
    submit: Callable[[dict[str, Any], bool], PrefectFuture[Any]]
    """Takes the task's parameters, and whether it needs a GPU."""
    present: Callable[[bool], bool] = lambda gpu: True
    remote: bool = False


@contextmanager
def _local() -> Iterator[Workers]:
    gpus, cpus = torch.cuda.device_count(), cores()
    with ThreadPoolTaskRunner[Any](max(gpus, cpus)) as runner:
        try:
            yield Workers(
                gpus, cpus, lambda parameters, gpu: runner.submit(train_stack, parameters)
            )
        except BaseException:
            stopping.set()
            raise


@contextmanager
def _dask(address: str) -> Iterator[Workers]:
    from dask.base import annotate
    from prefect_dask.task_runners import DaskTaskRunner

    with ExitStack() as stack:
        runner = stack.enter_context(DaskTaskRunner(address=address, client_kwargs={"timeout": 10}))
        try:
            runner.client.wait_for_workers(1, timeout=PATIENCE_SECONDS / 3)
        except (OSError, ValueError, KeyError) as error:
            cause = "it has no workers" if runner._client else "it does not answer"
            raise CalibrantError(
                f"Cannot train on the Dask scheduler at {address}: {cause}."
            ) from error

        def known(gpu: bool) -> list[dict[str, Any]]:
            everyone = runner.client.scheduler_info(n_workers=-1)["workers"].values()
            return [worker for worker in everyone if worker["resources"].get("GPU") or not gpu]

        def submit(parameters: dict[str, Any], gpu: bool) -> PrefectFuture[Any]:
            with annotate(**({"resources": {"GPU": 1}} if gpu else {})):
                return runner.submit(train_stack, parameters)

        elsewhere = any(
            not str(urlsplit(f"//{w['host']}").hostname).startswith(("127.", "localhost"))
            for w in known(False)
        )
        if elsewhere and not os.environ.get("PREFECT_API_URL"):
            raise InputError(
                "Workers on other hosts must reach Prefect. Set PREFECT_API_URL to a shared server."
            )
        yield Workers(
            len(known(True)),
            sum(w["nthreads"] for w in known(False)),
            submit,
            lambda gpu: bool(known(gpu)),
            remote=True,
        )


def train_and_keep(keys: Mapping[Job, str], kept: Kept, scheduler: str | None) -> dict[Job, str]:
    """Each network is kept as soon as its stack ends. Returns why each of the others failed."""
    failures: dict[Job, str] = {}
    if not keys:
        return failures
    stopping.clear()
    with _dask(scheduler) if scheduler else _local() as workers:
        where = f"the scheduler at {scheduler}" if scheduler else "this machine"
        on_gpu = {job: devices.uses_gpu(job.recipe.train, workers.gpus, where) for job in keys}
        progress.stage(
            f"Training {count(len(keys), 'network')}", sum(job.recipe.train.steps for job in keys)
        )
        finished = queue.SimpleQueue[PrefectFuture[Any]]()
        pending = {}
        for stack in devices.plan(list(keys), workers.gpus, workers.cpus):
            future = workers.submit(
                {"jobs": stack, "code": code_of(stack[0].recipe)}, on_gpu[stack[0]]
            )
            pending[future.task_run_id] = stack
            future.add_done_callback(finished.put)
        while pending:
            future = _next_finished(
                finished, workers, any(on_gpu[stack[0]] for stack in pending.values())
            )
            stack = pending.pop(future.task_run_id)
            for job, result in zip(stack, _results(future, len(stack)), strict=True):
                if isinstance(result, Failed):
                    failures[job] = result.reason
                else:
                    kept.put(keys[job], job, result)
                progress.advance(job.recipe.train.steps * workers.remote)
    return failures


def _next_finished(
    finished: "queue.SimpleQueue[PrefectFuture[Any]]", workers: Workers, gpu: bool
) -> PrefectFuture[Any]:
    """Dask would wait for ever, and in silence, for a worker that is gone."""
    absent = 0
    while absent < PATIENCE_SECONDS:
        try:
            return finished.get(timeout=1)
        except queue.Empty:
            absent = 0 if workers.present(gpu) else absent + 1
    raise CalibrantError(
        f"No Dask worker{' with a GPU' * gpu} has been left for {PATIENCE_SECONDS} s."
    )


def _results(future: PrefectFuture[Any], size: int) -> list[Any]:
    try:
        return future.result()
    except Exception as error:  # one stack's fault must not cost the others
        return [
            Failed(
                str(error)
                if isinstance(error, CalibrantError)
                else f"{type(error).__name__}: {error}"
            )
        ] * size
