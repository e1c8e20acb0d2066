"""One verdict from all the tests: overall, by predicted class, and below the top class."""

from dataclasses import replace
from typing import NamedTuple, cast

from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array
from calibrant.stats.below_top import BelowTop, fault_below_top
from calibrant.stats.cells import ALPHA
from calibrant.stats.figures import rank
from calibrant.stats.verdict import CLASSES, FAULTS, Verdict, Verdicts, judge


class Diagnosis(NamedTuple):
    whole: Verdicts
    by_class: Verdicts | None
    """A verdict for the rows that predict each class, if the predictions are known."""
    below_top: BelowTop | None
    p_value: float
    scores_each_class: bool

    @property
    def verdict(self) -> Verdict:
        in_a_class = self.by_class is not None and self.by_class.faulty.any()
        if not self.whole.faulty[0] and (in_a_class or self.below_top):
            return "miscalibrated"
        return cast(Verdict, self.whole.verdict.item())

    @property
    def mendable(self) -> bool:
        """Whether there is a fault that a calibrator can see. One score does not show its class."""
        return bool(self.whole.faulty[0]) or (self.scores_each_class and self.verdict in FAULTS)

    @property
    def biased(self) -> bool:
        """Whether the overall tests prove some bias, however small."""
        return bool(self.whole.p_value[0] < ALPHA)

    @property
    def basis(self) -> dict[str, float]:
        return {
            "p_value": self.p_value,
            "debiased_error": float(self.whole.error[0]),
            "error_bound": float(self.whole.bound[0]),
            "tolerance": float(self.whole.tolerance[0]),
        }


def diagnose(
    predictions: Predictions,
    tolerance: float | None = None,
    *,
    ranking: tuple[Predictions, Array] | None = None,
    share: float = 1.0,
) -> Diagnosis:
    """`ranking` is `rank(predictions)`, if that is at hand. `share` is of the false alarms."""
    ranked, rows = ranking or rank(predictions)
    whole, by_class, known = judge(ranked, tolerance, fraction=share), None, predictions.classes
    below, p_value = fault_below_top(predictions, float(whole.tolerance[0]), tolerance, share)
    if (apart := by_predicted_class(predictions, ranked, rows)) is not None:
        assert apart.predicted is not None
        classes = known.scores.shape[1] if known else int(apart.predicted.max()) + 1
        by_class = judge(apart, tolerance, apart.predicted, classes, CLASSES * share)
        p_value = min(p_value, float(by_class.p_value.min()))
    p_value = min(p_value, float(whole.p_value[0]))
    return Diagnosis(whole, by_class, below, p_value, predictions.question == "multiclass")


def by_predicted_class(
    predictions: Predictions, ranked: Predictions, rows: Array
) -> Predictions | None:
    """In order of score, with each row's class as `predicted`. The others are from `rank`."""
    if predictions.classes:
        return replace(ranked, predicted=predictions.classes.predicted[rows])
    if (view := predictions.view("classes")) is not None:
        return rank(view)[0]
    return None if ranked.predicted is None else ranked
