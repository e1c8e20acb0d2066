"""How time and memory grow, and what whole commands cost.

python benchmarks/scale.py
"""

import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from peers import class_scores, scores
from timing import best_time, command, heading, row

import calibrant


def cost(work: Callable[[], Any]) -> np.ndarray:
    seconds = best_time(work, 1)[0]
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def audit(rows: int, groups: int = 0, slices: int = 0, classes: int = 0) -> np.ndarray:
    data, rng = (
        class_scores(rows, classes) if classes else scores("smooth", rows),
        np.random.default_rng(0),
    )
    options = {
        name: rng.integers(n, size=rows) for name, n in (("groups", groups), ("by", slices)) if n
    }
    return cost(lambda: calibrant.audit(data.y, data.p, **options))


def growth() -> None:
    heading(["An audit with", "Against", "Time", "Memory"])
    million = audit(10**6)
    for larger, smaller, ratio in (
        ("1,000,000 rows", "100,000", lambda: million / audit(10**5)),
        ("10,000,000 rows", "1,000,000", lambda: audit(10**7) / million),
        ("100,000 groups", "10,000", lambda: audit(10**6, 10**5) / audit(10**6, 10**4)),
        ("1,000 classes", "100", lambda: audit(20_000, classes=1_000) / audit(20_000, classes=100)),
        ("1,000 slices", "none", lambda: audit(10**6, slices=1_000) / million),
        (
            "1,000 slices, in groups",
            "none",
            lambda: audit(10**6, 10**4, 1_000) / audit(10**6, 10**4),
        ),
    ):
        row(larger, smaller, *(f"{value:.1f}×" for value in ratio()))


def commands(folder: Path) -> None:
    def show(name: str, *arguments: object, repeats: int = 1, **options: Any) -> None:
        run = min(command(*arguments, **options) for _ in range(repeats))
        row(name, f"{run.seconds:.2f} s", f"{run.gigabytes:.2f} GB")

    heading(["Command", "Time", "Peak memory"])
    show("`import calibrant`", "import calibrant", program=[sys.executable, "-c"], repeats=3)
    show("`--help`", "--help", repeats=3)
    show("`config`", "config", repeats=3)
    columns = ["--score", "p", "--label", "y"]
    for rows, kind in [(50_000, "csv"), (10**6, "csv"), (5 * 10**6, "parquet")]:
        data, path = scores("smooth", rows), folder / f"rows.{kind}"
        getattr(pl.DataFrame({"p": data.p, "y": data.y}), f"write_{kind}")(path)
        del data
        show(
            f"`audit`, {rows:,} rows of {kind}",
            "audit",
            path,
            *columns,
            repeats=3 if rows < 10**6 else 1,
        )


if __name__ == "__main__":
    growth()
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch))
