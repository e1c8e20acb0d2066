"""Using the time that a new store's Prefect server takes to start."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace

from calibrant.batch.cache import EvaluationCache
from calibrant.batch.evaluation import evaluate
from calibrant.batch.plan import Plan
from calibrant.errors import CalibrantError
from calibrant.runtime.store import Store


@contextmanager
def head_start(plan: Plan, store: Store) -> Iterator[None]:
    """Evaluate files while the block waits. The flow finds them in the cache, and logs them."""
    cache, is_over = EvaluationCache(store), threading.Event()

    def work() -> None:
        for item in (item for stage in plan.stages for item in stage if not item.fitted_on):
            if is_over.is_set():
                return
            key = cache.key(item, "")
            with suppress(CalibrantError):  # the flow will meet it again, and say so
                cache.put(replace(evaluate((item, None)), key=key))

    with ThreadPoolExecutor(1) as pool:
        if cache.is_empty:  # otherwise most files may be reused
            pool.submit(work)
        try:
            yield
        finally:
            is_over.set()
