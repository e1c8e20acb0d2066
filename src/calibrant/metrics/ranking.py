"""How well scores order the cases. Logits are ranked as given: a sigmoid rounds them into ties."""

from typing import Any, NamedTuple

import numpy as np

from calibrant.data.columns import Question
from calibrant.data.predictions import Predictions
from calibrant.metrics.scores import right_rows
from calibrant.numerics.arrays import Array, dot
from calibrant.numerics.ranking import Ties, ties
from calibrant.numerics.scales import Scale


def ties_of(predictions: Predictions) -> Ties:
    return ties(predictions.score, predictions.outcome, predictions.weight)


def area_under_roc(tied: Ties) -> float:
    negative = tied.weight - tied.positive
    below = np.cumsum(negative)
    pairs = tied.positive.sum() * below[-1:].sum()  # empty when no row has any weight
    if pairs <= 0:
        return np.nan
    return float((dot(tied.positive, below) - dot(tied.positive, negative) / 2) / pairs)


def auroc(y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None) -> float:
    """The chance that a positive outscores a negative, with ties counting half.

    >>> auroc([0, 0, 1, 1], [40, 41, 42, 43], scale="logit")
    1.0
    """
    return area_under_roc(ties_of(Predictions.check(y_true, y_prob, scale=scale, weights=weights)))


class RiskCoverage(NamedTuple):
    """The error rate (`risk`) among the most confident share (`coverage`) of the predictions."""

    coverage: Array
    risk: Array

    @property
    def area(self) -> float:
        return float(self.coverage[0] * self.risk[0] + dot(np.diff(self.coverage), self.risk[1:]))


def risk_curve(predictions: Predictions) -> RiskCoverage:
    confidence = predictions.score
    if predictions.question == "positive":
        confidence = np.abs(confidence - 0.5 * (predictions.scale == "probability"))
    _, weight, right = ties(confidence, right_rows(predictions), predictions.weight)
    del confidence
    kept, risk = np.cumsum(weight[::-1]), np.cumsum(right[::-1])
    risk /= kept
    kept /= kept[-1]
    return RiskCoverage(kept, np.subtract(1, risk, out=risk))


def risk_coverage(
    y_true: Any,
    y_prob: Any,
    *,
    scale: Scale = "probability",
    weights: Any = None,
    question: Question | None = None,
) -> RiskCoverage:
    """The risk-coverage curve, with a point for each distinct confidence.

    A positive-class score's confidence is its distance from 0.5. Pass `question="correct"` when
    the score is itself confidence and `y_true` says whether the prediction was right.
    """
    rows = Predictions.check(y_true, y_prob, scale=scale, weights=weights, question=question)
    return risk_curve(rows)


def aurc(
    y_true: Any,
    y_prob: Any,
    *,
    scale: Scale = "probability",
    weights: Any = None,
    question: Question | None = None,
) -> float:
    """The area under `risk_coverage`. Lower is better.

    >>> aurc([1, 0], [0.9, 0.6], question="correct")
    0.25
    """
    return risk_coverage(y_true, y_prob, scale=scale, weights=weights, question=question).area
