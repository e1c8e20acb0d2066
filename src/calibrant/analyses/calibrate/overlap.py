"""Noticing that the test rows are the fitting rows again."""

import numpy as np

from calibrant.data.predictions import Predictions
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array, at_label


def _marks(predictions: Predictions) -> Array:
    """A number that identifies each row by its score and label, even after a trip through text."""
    given = predictions.given
    mark = predictions.score.astype(np.float32).astype(np.float64) + 1j * predictions.outcome
    return (
        mark
        if given.ndim == 1
        else mark + 2j * at_label(given, predictions.truth).astype(np.float32)
    )


def _tally(predictions: Predictions) -> tuple[Array, Array]:
    """The distinct marks, and how many cases have each."""
    marks, place = np.unique(_marks(predictions), return_inverse=True)
    return marks, np.bincount(place, predictions.count)


def refuse_overlap(fitting: Predictions, test: Predictions, advice: str) -> None:
    if fitting.given.shape[1:] != test.given.shape[1:]:
        raise InputError("The fitting rows and the test rows have different numbers of classes.")
    ours, theirs = _tally(fitting), _tally(test)
    same = all(map(np.array_equal, ours, theirs, strict=False))
    # Coarse scores coincide by chance, about as often as one set's rows coincide with each other.
    # Rows that occur once on each side, far more often than that, were copied.
    shared = 0
    (small, small_counts), (large, large_counts) = sorted((ours, theirs), key=lambda u: u[1].sum())
    once = small[small_counts == 1]
    by_chance = 1 - (large_counts == 1).sum() / large_counts.sum()
    if len(once) >= 20:
        shared = int(np.isin(once, large[large_counts == 1]).sum())
    if same or shared > 10 + len(once) * (0.1 + 2 * by_chance):
        rows = "The test rows are" if same else f"At least {shared:,} test rows are among"
        raise InputError(f"{rows} the fitting rows, which would flatter the calibrator. {advice}")
