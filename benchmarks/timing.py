"""Timing that the benchmarks share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

CALIBRANT = [sys.executable, "-m", "calibrant"]


def best_time(work: Callable[[], Any], budget: float = 0.4) -> tuple[float, Any]:
    """The fastest of as many runs as fit in the budget, and the result."""
    times: list[float] = []
    while sum(times) < budget or (len(times) < 2 and times[0] < 4):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def let_probmetrics_load() -> None:
    """Its optimiser is decorated with `torch.jit.script`, which torch no longer has."""
    import torch

    torch.jit.script = getattr(torch.jit, "script", lambda function: function)


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak over time of all its processes together."""
    out: str
    memory: list[float]


def command(*arguments: object, program: list[str] = CALIBRANT, **env: str) -> Run:
    import contextlib
    import tempfile

    import psutil

    memory = [0.0]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = psutil.Popen(
            [*program, *map(str, arguments)], stdout=out, stderr=errors, env=os.environ | env
        )
        while True:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                memory.append(sum(member.memory_info().rss for member in family) / 1e9)
            with contextlib.suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                code = process.wait(0.01 if len(memory) < 50 else 0.25)
                break
        seconds = time.perf_counter() - start
        out.seek(0), errors.seek(0)
        assert code == 0, errors.read()
        return Run(seconds, max(memory), out.read(), memory)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def heading(cells: Iterable[object]) -> None:
    names = list(cells)
    print()
    row(*names)
    print("|" + "---|" * len(names))
