"""How often a search is right, in simulation, and how long its commands take.

python benchmarks/segments.py [RUNS | speed]
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from customers import THIRTIETHS, columns, customers
from numpy.random import Generator
from populations import SHAPES
from scipy.special import expit, logit, ndtr
from timing import command, heading, row

import calibrant

DESIGNS: dict[str, dict[str, Any]] = {
    "independent rows": {},
    "a 10% event": {"beta": (1, 9)},
    "a 0.5% event": {"beta": (1, 199)},
    "overconfident everywhere": {"strength": 2},
    "groups of 10 that share their columns": {"size": 10, "shared_columns": True},
    "groups of 10 that share 30% of their luck": {"size": 10, "shared_luck": 0.3},
    "groups of 10 that share both": {"size": 10, "shared_columns": True, "shared_luck": 0.3},
    "groups of 20 that err as one": {"size": 20, "shared_columns": True, "shared_luck": 1},
    "40 groups that share both": {"size": 500, "shared_columns": True, "shared_luck": 0.3},
}


def _sample(
    rng: Generator,
    rows: int,
    planted: tuple[str, ...] = (),
    *,
    beta: tuple[float, float] = (2, 2),
    strength: float = 1,
    size: int = 1,
    shared_columns: bool = False,
    shared_luck: float = 0,
) -> tuple[tuple[Any, Any], dict[str, Any]]:
    group, known = np.arange(rows) // size, columns(rng, rows)
    if shared_columns:
        known = {name: values[group] for name, values in known.items()}
    odds = logit(rng.beta(*beta, rows).clip(1e-9))
    own, common = rng.normal(size=(2, rows))
    luck = ndtr(shared_luck**0.5 * common[group] + (1 - shared_luck) ** 0.5 * own)
    label = luck < expit(odds + (THIRTIETHS[planted](known) if planted else 0))
    options = {"search": pl.DataFrame(known), "groups": group if size > 1 else None}
    return (label, expit(strength * odds)), options


def false_alarms(runs: int, design: str, rows: int = 20_000) -> float:
    rng = np.random.default_rng(len(design))
    samples = (_sample(rng, rows, **DESIGNS[design]) for _ in range(runs))
    return float(np.mean([calibrant.audit(*a, **k).segments.height > 0 for a, k in samples]))


def named(runs: int, design: str) -> float:
    """How often a shift of 1 on a thirtieth of 20,000 rows is the first segment, by its columns."""
    rng, found = np.random.default_rng(len(design)), 0
    for run in range(runs):
        planted = list(THIRTIETHS)[run % len(THIRTIETHS)]
        arrays, options = _sample(rng, 20_000, planted, **DESIGNS[design])
        segments = calibrant.audit(*arrays, **options).segments
        found += segments["columns"].head(1).to_list() == [list(planted)]
    return found / runs


def left_alone(runs: int, design: str, rows: int = 20_000) -> float:
    """How often a calibrator reads none of the columns, when they tell nothing."""
    rng = np.random.default_rng(len(design))
    samples = (_sample(rng, rows, **DESIGNS[design]) for _ in range(runs))
    return float(np.mean([not calibrant.calibrate(*a, **k).inputs for a, k in samples]))


def in_population(runs: int, shape: str) -> tuple[float, float]:
    """False alarms, and calibrators that read a column, on one of the named samples."""
    rng, found = np.random.default_rng(len(shape)), []
    for _ in range(runs):
        sample = SHAPES[shape](rng)
        known = pl.DataFrame(columns(rng, len(sample.label)))
        options = sample.options | {
            "search": known if sample.group is None else known[sample.group]
        }
        alarm = calibrant.audit(sample.label, sample.chance, **options).segments.height > 0
        found.append(
            (alarm, bool(calibrant.calibrate(sample.label, sample.chance, **options).inputs))
        )
    alarms, read = np.mean(found, 0)
    return alarms, read


def speed() -> None:
    heading(["1,000,000 rows", "`audit`", "with `--search`", "Ratio", "`calibrate --search`"])
    with tempfile.TemporaryDirectory() as folder:
        for fault in ("none", "three rules", "bumps in four columns"):
            people = customers(fault, 1_000_000)
            frame = pl.DataFrame(people.columns | {"p": people.score, "y": people.label})
            for suffix in ("parquet", "csv"):
                getattr(frame, f"write_{suffix}")(path := Path(folder) / f"rows.{suffix}")
                given = path, "--score", "p", "--label", "y"
                plain, searched = (
                    min(command("audit", *given, *more).seconds for _ in range(3))
                    for more in ((), ("--search", "*"))
                )
                fitted = command("calibrate", *given, "--search", "*").seconds
                times = f"{plain:.2f} s", f"{searched:.2f} s", f"{searched / plain:.1f}×"
                row(f"{fault}, {suffix}", *times, f"{fitted:.1f} s")


def main(runs: int) -> None:
    heading(["Sample", "False alarm", "Shift named", "Calibrator reads no column"])
    for design in DESIGNS:
        shares = (each(runs, design) for each in (false_alarms, named, left_alone))
        row(design, *(f"{share:.1%}" for share in shares))
    heading(["Sample", "False alarm", "Calibrator reads a column"])
    for shape in SHAPES:
        row(shape, *(f"{share:.1%}" for share in in_population(runs, shape)))


if __name__ == "__main__":
    speed() if sys.argv[1:] == ["speed"] else main(int(sys.argv[1]) if sys.argv[1:] else 210)
