"""A cutoff whose precision or recall is certified, or the cheapest one."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from calibrant.analyses.base import Analysis, column_option
from calibrant.data.options import flag_of, given, option
from calibrant.errors import InputError, shorten

if TYPE_CHECKING:
    from calibrant.analyses.threshold.result import ThresholdResult
    from calibrant.data.dataset import Dataset

GOALS = ("precision", "recall", "cost")


@dataclass(frozen=True, kw_only=True)
class Threshold(Analysis):
    """Find a cutoff for a precision, a recall or a pair of costs. It keeps score >= cutoff."""

    kind = "threshold"
    common = ("precision", "recall", "cost")
    for_each_tag = True

    precision: float | None = option(
        None, "The share of the kept predictions that must be right.", gt=0, lt=1
    )
    recall: float | None = option(
        None,
        "The share of the positives that must be kept. With several classes, how often the set of "
        "classes that a row keeps must hold the truth.",
        gt=0,
        lt=1,
    )
    cost: str | None = option(
        None, "FP,FN: the cost of keeping a negative, and of not keeping a positive, as in 1,20."
    )
    confidence: float = option(0.95, "How sure to be of the precision or the recall.", gt=0.5, lt=1)
    by: str | None = column_option(
        "by", "A cutoff for each value of this column, or of A,B. Their promises hold together."
    )
    bands: int | None = column_option("bands")

    def __post_init__(self) -> None:
        super().__post_init__()
        asked = [flag_of(name) for name in given(self) if name in GOALS]
        if not asked:
            raise InputError(
                "Say what the cutoff is for: --precision P, --recall R or --cost FP,FN."
            )
        if asked[1:]:
            raise InputError(f"Pass only one of {' and '.join(asked)}.")
        if self.cost is not None and self.costs and "confidence" in given(self):
            raise InputError("--confidence does not apply to --cost, which promises nothing.")

    @property
    def goal(self) -> str:
        return next(name for name in GOALS if getattr(self, name) is not None)

    @property
    def target(self) -> float | None:
        return self.precision or self.recall

    @property
    def costs(self) -> tuple[float, float]:
        """Of a false positive, and of a false negative."""
        try:
            first, second = map(float, (self.cost or "").split(","))
        except ValueError:
            first = second = math.nan
        if not (0 < first < 1e100 and 0 < second < 1e100):
            raise InputError(
                f'cost is "{shorten(self.cost)}", but it must be two numbers above 0, as in 1,20: '
                "the cost of a false positive, and then of a false negative."
            )
        return first, second

    def gate_names(self) -> list[str]:
        present = {"cost": self.cost, "set_size": self.recall}
        return [name for name in super().gate_names() if present.get(name, True)]

    def result_type(self) -> type[ThresholdResult]:
        from calibrant.analyses.threshold.result import ThresholdResult

        return ThresholdResult

    def run(self, *datasets: Dataset) -> ThresholdResult:
        from calibrant.analyses.reading import by_tag
        from calibrant.analyses.threshold.result import threshold
        from calibrant.tallies.streams import tallied
        from calibrant.tallies.views import Plan

        self.require_scores(*datasets)
        as_sets = bool(self.recall) and datasets[0].question == "multiclass"
        plan = Plan(with_classes=False, sample=as_sets)
        return threshold(tallied(by_tag(datasets[0]), plan), self)
