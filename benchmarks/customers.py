"""Customers with ten columns, and scores that are wrong for some of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, logit

Array = NDArray[Any]
Columns = dict[str, Array]
WORDS = ["region", "channel", "device", "plan", "shop"]
NUMBERS = ["age", "income", "x", "u", "v"]


def columns(rng: Generator, rows: int) -> Columns:
    return {
        "region": rng.choice(["north", "south", "east", "west", "centre", "isles"], rows),
        "channel": rng.choice(["app", "web", "shop", "phone", "post"], rows),
        "device": rng.choice(["a", "b", "c"], rows, p=[0.7, 0.2, 0.1]),
        "plan": rng.choice([f"plan {number}" for number in range(12)], rows),
        "shop": rng.integers(1, 31, rows),
        "age": rng.integers(18, 90, rows),
        "income": np.where(rng.random(rows) < 0.05, np.nan, rng.lognormal(10, 1, rows)),
        "x": rng.normal(size=rows),
        "u": rng.random(rows),
        "v": rng.normal(size=rows),
    }


THIRTIETHS: dict[tuple[str, ...], Callable[[Columns], Array]] = {
    ("region", "channel"): lambda c: (c["region"] == "south") & (c["channel"] == "app"),
    ("region", "u"): lambda c: (c["region"] == "south") & (c["u"] > 0.8),
    ("age", "v"): lambda c: (c["age"] >= 77) & (c["v"] < -0.9),
    ("device", "income"): lambda c: (c["device"] == "a") & np.isnan(c["income"]),
    ("shop",): lambda c: c["shop"] == 17,
    ("x",): lambda c: c["x"] > 1.834,
    ("u",): lambda c: (c["u"] > 0.41) & (c["u"] < 0.4433),
}
"""Segments that each hold a thirtieth of the rows, by their columns."""


def _wealth(c: Columns) -> Array:
    return np.log(np.nan_to_num(c["income"], nan=22_000)) - 10


FAULTS: dict[str, Callable[[Columns, Array], Array]] = {
    "none": lambda c, z: z,
    "one rule": lambda c, z: z + THIRTIETHS["region", "channel"](c),
    "three rules": lambda c, z: (
        z
        + THIRTIETHS["region", "channel"](c)
        - 0.8 * ((c["age"] > 65) & (c["device"] == "b"))
        + 0.7 * (c["x"] > 1.2)
    ),
    "rules of three columns": lambda c, z: (
        z
        + 1.2 * ((c["u"] > 0.5) & (c["x"] < 0) & (c["region"] == "east"))
        - 0.8 * ((c["v"] > 0) & (c["age"] < 40) & (c["device"] == "a"))
    ),
    "each shop its own": lambda c, z: z + 0.55 * np.sin(c["shop"] ** 2.0),
    "two trends": lambda c, z: z + 0.3 * c["x"] + 0.6 * (c["u"] - 0.5),
    "a wave and a product": lambda c, z: (
        z + 0.4 * np.sin(2 * c["x"]) + c["v"] * (c["u"] - 0.5) + 0.2 * _wealth(c)
    ),
    "a slope that varies": lambda c, z: (
        z * np.exp(0.4 * np.tanh(c["x"])) * np.where(c["device"] == "b", 0.5, 1)
    ),
    "bumps in four columns": lambda c, z: (
        0.7 * z
        + 0.8 * np.exp(-((c["x"] - 0.5) ** 2) - (c["v"] + 0.3) ** 2)
        + 0.3 * np.sin(c["x"] + c["v"] + 3 * c["u"])
        + 0.2 * c["x"] * c["v"] * _wealth(c)
    ),
}
"""The true log-odds, given the columns and the score's."""


class Customers(NamedTuple):
    columns: Columns
    score: Array
    chance: Array
    label: Array

    def excess_loss(self, said: Array) -> float:
        """The expected log loss, over that of the true chances."""
        true = self.chance
        return float(
            np.mean(true * np.log(true / said) + (1 - true) * np.log((1 - true) / (1 - said)))
        )


def customers(fault: str, rows: int, seed: int = 0) -> Customers:
    rng = np.random.default_rng(seed)
    known, score = columns(rng, rows), rng.beta(2, 3, rows)
    chance = expit(FAULTS[fault](known, logit(score)))
    return Customers(known, score, chance, (rng.random(rows) < chance).astype(int))
