"""Years of nightly audits: how often a healthy one has an alarm, and how soon a drift trips one.

python benchmarks/monitoring.py [YEARS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl
from timing import heading, row

import calibrant

START = date(2027, 1, 1)
WEEK = {"score": "p", "label": "y", "time": "day", "every": "1d", "last": "7d"}
HEALTHY = {
    "A 10% event, 4,000 rows a day": (0.1, 4_000),
    "A 10% event, 300 rows a day": (0.1, 300),
    "A 1% event, 1,000 rows a day": (0.01, 1_000),
    "A 50% event, 1,000 rows a day": (0.5, 1_000),
}


def log(rng: np.random.Generator, rate: float, rows: int, factors: np.ndarray) -> pl.DataFrame:
    """A day for each of `factors`, by which the event is more common than the scores say."""
    score, day = rng.beta(2, 2 / rate - 2, (len(factors), rows)), np.arange(len(factors))
    label = rng.random(score.shape) < score * factors[:, None]
    days = np.datetime64(START) + day.repeat(rows).astype("timedelta64[D]")
    return pl.DataFrame({"day": days, "p": score.ravel(), "y": label.ravel()})


def alarms(frame: pl.DataFrame, rows: int, *, by_week: bool) -> list[bool]:
    """Whether `--fail-if fault` trips on the night after each day."""
    found = []
    for day in range(frame.height // rows):
        if by_week:
            recent = frame[max(0, day - 7) * rows : (day + 2) * rows]
            result = calibrant.audit(
                calibrant.read(recent, until=START + timedelta(day + 1), **WEEK)
            )
        else:  # as a schedule audits last night's file
            last = frame.slice(day * rows, rows)
            result = calibrant.audit(last["y"], last["p"], repeats=365)
        found.append(result.fault is not False)
    return found


def healthy_year(rate: float, rows: int, by_week: bool, run: int) -> bool:
    frame = log(np.random.default_rng(run), rate, rows, np.ones(365))
    return any(alarms(frame, rows, by_week=by_week))


def drift(by_week: bool, run: int) -> tuple[bool, bool, bool, bool]:
    """A 10% event is 15% for 14 days. Is it caught in one day, and two? Does it stay red? Clear?"""
    factors = np.array([1] * 7 + [1.5] * 14 + [1] * 7)
    red = alarms(log(np.random.default_rng(run), 0.1, 4_000, factors), 4_000, by_week=by_week)
    return red[7], any(red[7:9]), all(red[8:21]), not red[-1]


if __name__ == "__main__":
    years, ways = int(sys.argv[1]) if sys.argv[1:] else 100, {"Each day": False, "A week": True}
    with ProcessPoolExecutor() as pool:
        heading(["Healthy years with an alarm", *ways])
        for name, world in HEALTHY.items():
            runs = (pool.map(partial(healthy_year, *world, w), range(years)) for w in ways.values())
            row(name, *(f"{sum(found)} of {years}" for found in runs))
        heading(["Drift", "Caught in a day", "In two", "Stays red", "Clears"])
        for name, by_week in ways.items():
            found = np.mean(list(pool.map(partial(drift, by_week), range(3 * years))), 0)
            row(name, *(f"{share:.1%}" for share in found))
