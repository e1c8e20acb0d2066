"""How a function becomes a task. None uses Prefect's cache, which is pickled and goes stale.

Prefect draws its graph from the addresses of each result and of its fields. It cannot tell when a
plain tuple, list or dict is freed, and takes the next object at that address for the same one. So a
result that is freed during a flow must not be one of those, nor a dataclass that holds one.
"""

from collections.abc import Callable
from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

from calibrant.errors import TrackingError

RETRY_SECONDS = [1.0, 4.0]
LASTING = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError)


def step[**P, R](function: Callable[P, R]) -> Task[P, R]:
    return task(cache_policy=NO_CACHE, persist_result=False)(function)


def io_step[**P, R](function: Callable[P, R]) -> Task[P, R]:
    """A task that is tried again if a disk, a network or the tracking server fails."""
    return step(function).with_options(
        retries=len(RETRY_SECONDS), retry_delay_seconds=RETRY_SECONDS, retry_condition_fn=_may_pass
    )


def _may_pass(task: Any, task_run: Any, state: Any) -> bool:
    error = state.result(raise_on_failure=False)
    cause = error if isinstance(error, OSError) else error.__cause__
    # An OSError with no number is a library's word for a damaged file.
    is_passing = isinstance(cause, OSError) and cause.errno and not isinstance(cause, LASTING)
    return bool(is_passing) or isinstance(error, TrackingError)
