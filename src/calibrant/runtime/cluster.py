"""Using the workers of a Dask scheduler, which would otherwise wait in silence if none is left."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from calibrant.errors import CalibrantError
from calibrant.runtime.versions import code_version

PATIENCE_SECONDS = 60  # for a worker to join, or to come back


def _versions() -> tuple[str, str]:
    import polars

    return code_version(), polars.__version__


def in_order_on[T, R](
    address: str,
    work: Callable[[T], R],
    items: Iterable[T],
    if_fatal: Callable[[], R] | None = None,
) -> Iterator[R]:
    """`map`, on the workers. Dask does a dead worker's items again on another.

    `if_fatal` gives the result of an item on which they all died.
    """
    from distributed import Client, KilledWorker

    refusal = f"Cannot use the Dask scheduler at {address}"
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CalibrantError(f"{refusal}: it does not answer.") from error
    with client:
        cause = "it has no workers"
        try:
            client.wait_for_workers(1, timeout=PATIENCE_SECONDS / 3)
            cause = "a worker lacks this version of Calibrant or of polars. Update and restart it"
            if set(client.run(_versions).values()) != {_versions()}:  # they hash text alike
                raise ImportError
        except (OSError, ValueError, KeyError, ImportError, AttributeError) as error:
            raise CalibrantError(f"{refusal}: {cause}.") from error

        def result(future: Any) -> R:
            absent = 0
            while absent < PATIENCE_SECONDS:
                try:
                    return future.result(timeout=1)
                except TimeoutError:
                    absent = 0 if client.nthreads() else absent + 1
                except KilledWorker as error:
                    if if_fatal:
                        return if_fatal()
                    raise CalibrantError("Each worker that took one file died.") from error
            raise CalibrantError(f"No Dask worker has been left for {PATIENCE_SECONDS} s.")

        ahead, pending = 4 * sum(client.nthreads().values()), deque[Any]()
        for item in items:
            pending.append(client.submit(work, item, pure=False))
            if len(pending) > ahead:
                yield result(pending.popleft())
        while pending:
            yield result(pending.popleft())
