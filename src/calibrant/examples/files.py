"""Simulated predictions to try each job on. The manual's examples use them."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from calibrant.numerics.arrays import sigmoid

type Files = Iterator[tuple[str, pl.DataFrame]]
MODELS = {"small": (1, 1.5), "large": (2, 0.3), "smoothed": (0.9, 0.3)}
"""How much each sharpens the true log-odds, and how much noise it adds."""


def _overconfident(rows: int) -> pl.DataFrame:
    """From a classifier that squares the true odds."""
    rng = np.random.default_rng(0)
    truth = rng.beta(2, 2, rows)
    label = (rng.random(rows) < truth).astype(int)
    prob = truth**2 / (truth**2 + (1 - truth) ** 2)
    more = {"patient": np.arange(rows) // 3, "site": rng.choice(["north", "south"], rows)}
    return pl.DataFrame({"id": range(rows), "prob": prob, "label": label, **more})


def audit() -> Files:
    yield "preds.csv", _overconfident(6_000)


def calibrate() -> Files:
    rows = _overconfident(8_000).select("id", "prob", "label")
    yield "validation.csv", rows[:4_000]
    yield "today.csv", rows[4_000:]


def evaluate() -> Files:
    rng = np.random.default_rng(0)
    for split in ("val", "test"):
        logit = rng.normal(0, 2, 3_000)
        label = rng.random(3_000) < sigmoid(logit)
        for model, (strength, blur) in MODELS.items():
            for seed in range(3):
                prob = sigmoid(strength * (logit + rng.normal(0, blur, 3_000)))
                rows = pl.DataFrame({"prob": prob, "label": label})
                yield f"preds/{model}/{seed}/{split}.parquet", rows


def monitor() -> Files:
    """The event became more common nine days ago, and labels take two days to arrive."""
    rng, today = np.random.default_rng(0), datetime.now(UTC).date()
    for age in range(20):
        day, case = today - timedelta(age), np.arange(4_000) + 4_000 * age
        prob = rng.beta(2, 18, 4_000)
        label = rng.random(4_000) < prob * (1.5 if age <= 9 else 1)
        yield f"log/day={day}/part.parquet", pl.DataFrame({"id": case, "prob": prob})
        if age >= 2:
            yield f"labels/{day}.parquet", pl.DataFrame({"id": case, "label": label})
