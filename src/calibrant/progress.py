"""Progress of a run. It goes nowhere unless a command puts a display in `listener`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Listener(Protocol):
    def stage(self, name: str, total: int | None) -> None: ...
    def advance(self, amount: int) -> None: ...


listener: Listener | None = None
_is_muted = ContextVar("is_muted", default=False)


def stage(name: str, total: int | None = None) -> None:
    if listener and not _is_muted.get():
        listener.stage(name, total)


def advance(amount: int = 1) -> None:
    if listener and not _is_muted.get():
        listener.advance(amount)


@contextmanager
def muted() -> Iterator[None]:
    """For one thread's small part of some work whose own progress is shown."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)
