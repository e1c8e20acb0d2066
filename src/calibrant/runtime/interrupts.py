"""Ending a command promptly on Ctrl-C or SIGTERM, whatever it is doing."""

import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from types import FrameType

from calibrant import files

GRACE_SECONDS = 2.5

before_exit: dict[str, Callable[[], object]] = {}
"""What to try before exiting, by purpose. Whatever does not finish is mended at the next start."""


def _quietly(function: Callable[[], object]) -> None:
    with suppress(Exception):
        function()


def _leave(number: int, frame: FrameType | None) -> None:
    threads = [
        threading.Thread(target=_quietly, args=(f,), daemon=True)
        for f in list(before_exit.values())
    ]
    before_exit.clear()  # so a second signal exits at once
    deadline = time.monotonic() + GRACE_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    with suppress(OSError):  # Ctrl-C may have ended the reader of this pipe first
        os.write(2, b"\nStopped.\n")
    for scratch in list(files.unfinished):
        _quietly(scratch.unlink)
    os._exit(128 + number)  # files are written atomically, and children end with their owner


def interruptible[T](work: Callable[[], T]) -> T:
    """Run `work` in a thread, which leaves the main one free for signals and holding no lock."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _leave)
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    (thread := threading.Thread(target=run, daemon=True)).start()
    while thread.is_alive():
        thread.join(0.2)  # a signal that lands on another thread does not wake this one
    return result.result()
