"""Everything that an audit may know about a set of predictions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from calibrant.core import checks
from calibrant.core.arrays import Array
from calibrant.core.checks import ARRAYS, Origin
from calibrant.core.predictions import Predictions


class Misses(NamedTuple):
    """How far each prediction missed, and the distance under which it is right."""

    error: Array
    within: float


@dataclass(frozen=True)
class Evidence:
    """Predictions, with whatever else is known about their rows."""

    predictions: Predictions
    slices: tuple[Array, Array] | None = None
    """Each row's slice as a number, and the slices' names."""
    others: Mapping[str, Array] = field(default_factory=dict)
    """Outcomes of other questions that the score may really answer."""
    misses: Misses | None = None
    dropped: int = 0
    notes: tuple[str, ...] = ()

    @classmethod
    def from_errors(
        cls,
        error: Any,
        score: Any,
        within: float,
        visible: Any = None,
        present: Any = None,
        *,
        origin: Origin = ARRAYS,
        **options: Any,
    ) -> Self:
        """A target that is not present needs no error: no prediction of it is right."""
        checks.between(within, 0, np.inf, "within")
        error = checks.vector(error, "error")
        there = np.ones(len(error)) if present is None else _flags(present, origin, "present")
        others = {"present": there}
        if visible is not None:
            others["visible"] = _flags(visible, origin, "visible")
        checks.same_length(error=error, **others)
        error = np.where(there > 0, error, np.inf)
        checks.in_range(error, 0, np.inf, "error", origin, "a distance is not negative")
        right = Predictions.check(
            error < within, score, question="correct", origin=origin, **options
        )
        return cls(right, others=others, misses=Misses(error, within))


def _flags(values: Any, origin: Origin, role: str) -> Array:
    advice = "For COCO's flag v, visible means v == 2 and present means v > 0."
    flags = checks.vector(values, role)
    return checks.in_range(flags, 0, 1, role, origin, "it must be 0 or 1", advice)
