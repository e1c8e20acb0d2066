"""Each analysis from Python, from the command line and as a flow, on files like users' own.

python benchmarks/interfaces.py

Python's time is from the path to the result, in a process that has made its imports. The others
are whole processes, and a flow's is with `--track` on a store that exists. Each is the best of two.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from peers import class_scores
from scipy.special import expit
from timing import best_time, command, heading, row

import calibrant


def rare_events(rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(rows)
    logit, patient = rng.normal(-4, 1.5, rows), rng.integers(rows // 4, size=rows)
    label = np.where(rng.random(rows) < expit(logit), "fraud", "fine")
    return pl.DataFrame({"p": expit(1.3 * logit), "y": label, "who": patient}).with_columns(
        who=pl.format("customer-{}", "who")
    )


def inputs(folder: Path) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    for rows in (5_000, 2_000_000):
        rare_events(rows).write_csv(path := folder / f"{rows}.csv")
        columns = {"score": "p", "label": "y", "positive": "fraud", "group": "who"}
        yield f"{rows:,} rows of CSV, in groups", path, columns
    data = class_scores(200_000, 50)
    frame = pl.DataFrame(data.z.astype(np.float32), [f"z{k}" for k in range(50)])
    frame.with_columns(y=data.y).write_parquet(path := folder / "classes.parquet")
    yield "200,000 × 50 logits in Parquet", path, {"score": "z*", "label": "y", "scale": "logit"}


def measure(path: Path, columns: dict[str, Any]) -> Iterator[list[str]]:
    flags = [word for name, value in columns.items() for word in (f"--{name}", value)]
    fitted, out = path.with_suffix(".json"), path.with_stem(f"{path.stem}-out")

    def rows() -> Any:
        return calibrant.read(path, **columns)

    calibrator = calibrant.calibrate(rows()).calibrator
    calibrator.save(fitted)
    jobs: dict[str, Any] = {
        "audit": (lambda: calibrant.audit(rows()), [path, *flags]),
        "calibrate": (lambda: calibrant.calibrate(rows()), [path, *flags]),
        "threshold": (
            lambda: calibrant.threshold(rows(), recall=0.8),
            [path, *flags, "--recall", 0.8],
        ),
        "compare": (lambda: calibrant.compare(rows(), rows()), [path, path, *flags]),
        "apply": (lambda: calibrant.apply(calibrator, path), [fitted, path, "--out", out]),
    }
    for job, (call, arguments) in jobs.items():
        cells = [f"`{job}`", f"{best_time(call)[0]:.2f} s"]
        for more in ([], ["--track"])[: 1 if job == "apply" else 2]:
            store = str(path.with_name("store"))
            run = min(command(job, *arguments, *more, CALIBRANT_STORE=store) for _ in range(2))
            cells.append(f"{run.seconds:.1f} s")
        yield [*cells, "–"][:4]


if __name__ == "__main__":
    heading(["Input", "Job", "Python", "Command", "Flow"])
    with tempfile.TemporaryDirectory() as scratch:
        for name, path, columns in inputs(Path(scratch)):
            for place, cells in enumerate(measure(path, columns)):
                row("" if place else name, *cells)
