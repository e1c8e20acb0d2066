"""Work on a long sequence, shared among threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from calibrant.numerics.arrays import SHARING, cores

MOST_THREADS = 4  # each holds a block of rows, so more would cost memory


def in_order[T, R](work: Callable[[T], R], items: Iterable[T], threads: int = 0) -> Iterator[R]:
    """`map`, which takes only a few items ahead of the results that have been used."""
    threads, pending = threads or min(cores(), MOST_THREADS), deque[Future[R]]()
    pool = ThreadPoolExecutor(threads, SHARING)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        with suppress(RuntimeError):  # the garbage collector may get here in one of its threads
            pool.shutdown(cancel_futures=True)
