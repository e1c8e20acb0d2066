"""A regression's checked intervals."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from calibrant.core import checks
from calibrant.core.arrays import Array, ratio
from calibrant.core.checks import ARRAYS, Origin
from calibrant.core.errors import InputError
from calibrant.core.predictions import Predictions


@dataclass(frozen=True)
class Ranges:
    claims: Predictions
    """An interval is a confidence, equal to its level, that the truth is inside."""
    needed: Array
    """The factor on each width that would just reach the truth."""
    width: Array
    level: float
    gaussian: bool
    dropped: int = 0
    notes: tuple[str, ...] = ()

    @classmethod
    def check(
        cls,
        y_true: Any,
        bounds: dict[str, Any],
        level: float | None,
        origin: Origin = ARRAYS,
        **options: Any,
    ) -> Self:
        """`bounds` holds `mean` and `std`, or `lower` and `upper`."""
        given = {k: checks.finite(v, k, origin) for k, v in bounds.items() if v is not None}
        gaussian = given.keys() == {"mean", "std"}
        if not gaussian and (given.keys() != {"lower", "upper"} or level is None):
            raise InputError(
                "Give a mean and a std, or a lower and an upper bound with their level."
            )
        level = 0.9 if level is None else level
        checks.between(level, 0, 1, "level")
        truth = checks.finite(y_true, "label", origin)
        checks.same_length(label=truth, **given)
        if gaussian:
            std = checks.in_range(given["std"], 0, np.inf, "std", origin, "it cannot be negative")
            half = NormalDist().inv_cdf((1 + level) / 2) * std
            lower, upper = given["mean"] - half, given["mean"] + half
        else:
            lower, upper = given["lower"], given["upper"]
            if (bad := upper < lower).any():
                origin.refuse("upper", upper, bad, "it cannot be below the lower bound")
        inside = (lower <= truth) & (truth <= upper)
        needed = ratio(np.abs(2 * truth - lower - upper), upper - lower, np.inf)
        needed[inside] = np.minimum(needed[inside], 1)
        claims = Predictions.check(
            inside, np.full(len(truth), level), question="correct", origin=origin, **options
        )
        return cls(claims, needed, upper - lower, level, gaussian)
