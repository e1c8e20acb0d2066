"""Where a study trains: on this machine's cores and GPUs, or on Dask workers."""

import queue
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from prefect.futures import PrefectFuture
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from calibrant import progress
from calibrant.conf.recipe import Job
from calibrant.conf.schema import Study
from calibrant.errors import CalibrantError, InputError
from calibrant.runtime import prefect_server
from calibrant.runtime.cluster import PATIENCE_SECONDS
from calibrant.study.code import code_of
from calibrant.study.hardware import Hardware, hardware_for, this_machine
from calibrant.study.planning import Plan, steps_of
from calibrant.study.training.trainer import Failed
from calibrant.tasks.train import stopping, train


@dataclass(frozen=True)
class Workers:
    hardware: Hardware
    runner: TaskRunner[Any]
    is_remote: bool = False
    needing: Callable[[bool], AbstractContextManager[Any]] = nullcontext
    """Tasks submitted in its block get a worker with a GPU, if it is given True."""
    are_present: Callable[[bool], bool] = lambda with_gpu: True


class Training:
    """A plan's stacks, which start to train at once."""

    def __init__(self, plan: Plan, workers: Workers) -> None:
        self._workers, self._started = workers, plan.made_at
        self._finished = queue.SimpleQueue[PrefectFuture[Any]]()
        self._pending: dict[UUID, dict[str, Job]] = {}
        self.keys = {key for stack in plan.stacks for key in stack}
        """Of the networks that `ended` has yet to give."""
        self.seconds = 0.0
        """Until the latest stack ended."""
        for stack in plan.stacks:
            jobs = list(stack.values())
            code = code_of(name for job in jobs for name in job.callables)
            with workers.needing(_on_gpu(stack)):
                parameters = {"jobs": jobs, "code": code, "on_worker": workers.is_remote}
                future = workers.runner.submit(train, parameters)
            self._pending[future.task_run_id] = stack
            future.add_done_callback(self._finish)

    def _finish(self, future: PrefectFuture[Any]) -> None:
        self.seconds = time.perf_counter() - self._started
        self._finished.put(future)

    def ended(self, *, wait: bool) -> Iterator[tuple[dict[str, Job], Any]]:
        """Each stack that has ended, with its task's future or with why its networks failed.

        It waits for one if asked to, and for more while they leave no core for other work.
        """
        while wait or self._fills_the_cores() or not self._finished.empty():
            future, wait = self._next(), False
            stack = self._pending.pop(future.task_run_id)
            self.keys -= stack.keys()
            if self._workers.is_remote:
                progress.advance(steps_of(stack))
            yield stack, _or_failures(future, len(stack))

    def _fills_the_cores(self) -> bool:
        on_cores = sum(not _on_gpu(stack) for stack in self._pending.values())
        return not self._workers.is_remote and on_cores >= self._workers.hardware.cpus

    def _next(self) -> PrefectFuture[Any]:
        """Dask would wait for ever, and in silence, for a worker that is gone."""
        absent, with_gpu = 0, any(map(_on_gpu, self._pending.values()))
        while absent < PATIENCE_SECONDS:
            try:
                return self._finished.get(timeout=1)
            except queue.Empty:
                absent = 0 if self._workers.are_present(with_gpu) else absent + 1
        kind = "Dask worker with a GPU" if with_gpu else "Dask worker"
        raise CalibrantError(f"No {kind} has been left for {PATIENCE_SECONDS} s.")


def _on_gpu(stack: dict[str, Job]) -> bool:
    return any(job.recipe.train.device == "cuda" for job in stack.values())


def _or_failures(future: PrefectFuture[Any], size: int) -> Any:
    try:
        future.result()
    except CalibrantError as error:  # one stack's fault must not cost the others
        return [Failed(str(error))] * size
    except Exception as error:
        return [Failed(f"{type(error).__name__}: {error}")] * size
    return future


def training_workers(study: Study, scheduler: str | None) -> AbstractContextManager[Workers]:
    stopping.clear()
    return _on_dask(scheduler) if scheduler else _here(hardware_for(study))


@contextmanager
def _here(hardware: Hardware) -> Iterator[Workers]:
    with ThreadPoolTaskRunner[Any](hardware.workers) as runner:
        try:
            yield Workers(hardware, runner)
        except BaseException:
            stopping.set()
            raise


@contextmanager
def _on_dask(address: str) -> Iterator[Workers]:
    from dask.base import annotate
    from prefect_dask.task_runners import DaskTaskRunner

    with DaskTaskRunner(address=address, client_kwargs={"timeout": 10}) as runner:
        cause = "it does not answer"
        try:
            client, cause = runner.client, "it has no workers"
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS / 3)
            cause = "a worker lacks this version of Calibrant. Update and restart it"
            machines: list[Hardware] = list(client.run(this_machine).values())
        except (OSError, ValueError, KeyError, ImportError) as error:
            message = f"Cannot train on the Dask scheduler at {address}: {cause}."
            raise CalibrantError(message) from error

        def known(with_gpu: bool) -> list[dict[str, Any]]:
            everyone = client.scheduler_info(n_workers=-1)["workers"].values()
            return [worker for worker in everyone if worker["resources"].get("GPU") or not with_gpu]

        hosts = [str(urlsplit(f"//{worker['host']}").hostname) for worker in known(False)]
        is_local = all(host.startswith(("127.", "localhost")) for host in hosts)
        if not is_local and not prefect_server.is_shared():
            raise InputError(
                "Workers on other hosts must reach Prefect. Set PREFECT_API_URL to a shared server."
            )
        hardware = Hardware(
            gpus=len(known(True)),
            cpus=sum(worker["nthreads"] for worker in known(False)),
            gpu_bfloat16=all(machine.gpu_bfloat16 for machine in machines),
            cpu_bfloat16=all(machine.cpu_bfloat16 for machine in machines),
            name=f"the scheduler at {address}",
        )
        yield Workers(
            hardware,
            runner,
            is_remote=True,
            needing=lambda gpu: annotate(resources={"GPU": 1}) if gpu else nullcontext(),
            are_present=lambda gpu: bool(known(gpu)),
        )
