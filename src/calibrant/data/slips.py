"""Signs in the values that the columns were given the wrong roles. None is proof, or an error."""

import numpy as np

from calibrant.data import checks
from calibrant.data.labels import Labels
from calibrant.data.predictions import Predictions

FEWEST_ROWS = 30
TWO_COLUMNS = (
    "With two columns of scores, the question is confidence in the likelier class. "
    "For the probability of one class, give only that column."
)


def likely_slips(rows: Predictions, predicted: Labels | None = None) -> list[str]:
    if checks.look_swapped(rows.truth, rows.given):
        return [f"{checks.SWAPPED} The truth comes first."]
    if len(rows) < FEWEST_ROWS or rows.classes:
        return []
    if rows.scale == "logit" and -0.05 < rows.score.max() <= 0 and np.median(rows.score) > -1:
        return [
            "The scores pile up just under 0, as log-probabilities do. If they are, these figures "
            "are wrong: pass --scale log."
        ]
    if _is_cut_from_the_score(rows):
        return [
            "The label is 1 exactly where the score is above a cutoff, as the model's own "
            "decision would be. If it is that, these figures are wrong: name what really happened."
        ]
    if rows.scale != "probability":
        return []
    if rows.question == "positive" and _is_confidence(rows):
        return [
            "No score is under 0.5, and even the highest are often negative. If the score is "
            "confidence in a predicted class and the label is the true class, these figures are "
            "wrong: name the predicted class's column with --predicted."
        ]
    if predicted is not None and (name := _class_of_score(rows, predicted)):
        return [
            f'The prediction is "{name}" exactly where the score is high, so the score looks like '
            "the probability of that class, and not confidence in the prediction. If so, these "
            f"figures are wrong: pass --positive {name} in place of --predicted."
        ]
    return []


def _is_cut_from_the_score(rows: Predictions) -> bool:
    """A model that is simply good leaves room between the two outcomes, or mixes them."""
    some = rows.take(slice(None, None, 1 + len(rows) // 20_000))
    low, high = some.score[some.outcome == 0], some.score[some.outcome == 1]
    if min(len(low), len(high)) < FEWEST_ROWS or len(low) + len(high) < len(some):
        return False
    return bool(0 < high.min() - low.max() < 0.02 * np.ptp(some.score))


def _is_confidence(rows: Predictions) -> bool:
    if rows.score.min() < 0.5 or np.ptp(rows.score) < 0.2:
        return False
    high = rows.score >= np.median(rows.score)
    return bool(rows.score[high].mean() - rows.outcome[high].mean() > 0.2)


def _class_of_score(rows: Predictions, predicted: Labels) -> str | None:
    """Confidence in the likelier of two classes is never under 0.5, whichever is predicted."""
    if len(predicted.spellings) != 2 or rows.score.min() >= 0.5 or not np.ptp(rows.score):
        return None
    for code, name in enumerate(predicted.spellings):
        own = predicted.codes == code
        if rows.score[own].min(initial=1) >= rows.score[~own].max(initial=0):
            return name
    return None
