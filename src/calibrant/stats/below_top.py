"""Faults in the probabilities below the top class, which its confidence says nothing of."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple, cast

import numpy as np

from calibrant.data.predictions import Classes, Predictions, Tallied
from calibrant.numerics.arrays import Array, as_probability, at_label, map_blocks, ratio
from calibrant.numerics.binning import width_edges, width_index
from calibrant.stats.cells import summarise
from calibrant.stats.ranges import LARGE_GAP, Place, scan
from calibrant.stats.verdict import BELOW_TOP_SHARE, default_tolerance

SMALL = (0.05, 0.002)
"""Probabilities up to each of these are judged by their sum in a row, and larger ones singly."""
MOST_SUSPECTS = 10
SEARCHES = 3 + len(SMALL)


class BelowTop(NamedTuple):
    place: Place
    kind: Literal["small", "large", "large of a class", "all of a class"]
    """Which probabilities it is about. For a class, `place.slice` is its number."""


class Gathered(NamedTuple):
    """Each large probability below the top, each row's sums of small ones, and each class's."""

    row: Array
    kind: Array
    chance: Array
    happened: Array
    small: Array
    """(rows, limits, 2): the sum of the probabilities, and of the outcomes."""
    claimed: Array
    """Each class's weighted sum of probabilities, in each block of rows."""
    shift: Array
    """For logits, what to subtract from a row's to get its log-probabilities."""


def gather(rows: Predictions, known: Classes) -> Gathered:
    weight = rows.weight_or_ones

    def of(block: slice) -> tuple[Array, ...]:
        chance, truth = as_probability(known.scores[block], rows.scale), known.labels[block]
        top = np.arange(len(chance)), known.predicted[block]
        below = np.ones(chance.shape, dtype=bool)
        below[top] = False
        row, kind = np.divmod(np.flatnonzero(below & (chance > SMALL[0])), chance.shape[1])
        happened = truth[row] == kind if truth.ndim == 1 else truth[row, kind]
        small = np.empty((len(chance), len(SMALL), 2))
        for i, most in enumerate(SMALL):
            below &= chance <= most
            small[:, i, 0] = np.einsum("ij,ij->i", chance, below)
            small[:, i, 1] = at_label(below, truth)
        claimed = np.einsum("i,ij->j", weight[block], chance)[None]
        shift = known.scores[block][top] - np.log(chance[top])
        return row + block.start, kind, chance[row, kind], happened, small, claimed, shift

    return Gathered(*map(np.concatenate, zip(*map_blocks(of, *known.scores.shape), strict=True)))


class _Claims(NamedTuple):
    """Each is a question of yes or no, with its own scores and outcomes."""

    small: list[Predictions]
    large: Predictions | None
    """Its `predicted` is the class that each probability is of."""
    claimed: Array
    observed: Array
    """Each class's share of the probability, and of the labels."""
    of_class: Callable[[int], Predictions]


def _asking(rows: Predictions, score: Array, outcome: Array) -> Predictions:
    score, outcome = score.astype(float).clip(0, 1), outcome.astype(float)
    return replace(
        rows, score=score, outcome=outcome, classes=None, scale="probability", question="positive"
    )


def _of_rows(rows: Predictions, known: Classes) -> _Claims:
    found, labels, weight = gather(rows, known), known.labels, rows.weight_or_ones
    claimed = found.claimed.sum(0)
    observed = np.bincount(labels, weight, len(claimed)) if labels.ndim == 1 else weight @ labels
    large = replace(replace(rows, classes=None).take(found.row), predicted=found.kind)

    def of_class(kind: int) -> Predictions:
        score = known.scores[:, kind]
        chance = score if rows.scale == "probability" else np.exp(score - found.shift)
        return _asking(rows, chance, labels == kind if labels.ndim == 1 else labels[:, kind])

    return _Claims(
        [_asking(rows, *found.small[:, i].T) for i in range(len(SMALL))],
        _asking(large, found.chance, found.happened),
        claimed / rows.total,
        observed / rows.total,
        of_class,
    )


def _of_tally(tallied: Tallied, claimed: Array) -> _Claims:
    """A class's probability is known only by its mean, which overstates its noise."""
    views = {name: view.rows for name, view in tallied.views.items()}
    labels = views["labels"]
    true = cast(Array, labels.predicted)
    return _Claims(
        [views[f"small {most}"] for most in SMALL],
        views.get("large"),
        claimed,
        np.bincount(true, labels.weight, len(claimed)) / labels.total,
        lambda k: _asking(labels, np.full(len(labels), claimed[k]), true == k),
    )


def _suspects(claimed: Array, observed: Array) -> Array:
    """The few classes whose totals are furthest off. Leaving the rest untested is safe."""
    gap = np.abs(claimed - observed)
    large = gap > np.minimum(np.minimum(claimed, observed), LARGE_GAP)
    clarity = ratio(gap, np.sqrt(np.maximum(claimed, observed)), 0) * large
    return np.argsort(-clarity)[: min(MOST_SUSPECTS, np.count_nonzero(clarity))]


def fault_below_top(
    rows: Predictions, overall: float, asked: float | None, fraction: float = 1.0
) -> tuple[BelowTop | None, float]:
    """The clearest fault if there is one, and the least p-value of the search.

    `overall` is the top class's tolerance, and `asked` the user's own, if any.
    """
    if rows.tallied and rows.tallied.claimed is not None:
        claims = _of_tally(rows.tallied, rows.tallied.claimed)
    elif rows.classes and rows.classes.scores.shape[1] > 2:
        claims = _of_rows(rows, rows.classes)
    else:
        return None, 1.0
    classes = len(claims.claimed)

    def search(
        of: Predictions,
        *,
        bins: int = 1,
        by: Array | None = None,
        tolerance: float = overall,
        among: int = 1,
    ) -> Place | None:
        edges, count = width_edges(bins), 1 if by is None else classes
        cells = summarise(of, width_index(of.score, edges), bins, by, count)
        share = BELOW_TOP_SHARE * fraction / SEARCHES / among
        ranges = scan(cells, edges[1:-1], np.full(count, tolerance), share)
        p_values.append(float(ranges.p_value.min()))
        return ranges.clearest(ranges.faulty) if ranges.faulty.any() else None

    p_values: list[float] = []
    faults = []
    for small, most in zip(claims.small, SMALL, strict=True):
        if place := search(small):
            faults.append(BelowTop(place._replace(up_to=most), "small"))
    # A row's classes exclude each other, so to treat them as independent errs on the safe side.
    if (large := claims.large) is not None and large.total:
        if place := search(large, bins=20):
            faults.append(BelowTop(place._replace(above=place.above or SMALL[0]), "large"))
        if place := search(large, by=large.predicted, among=classes):
            faults.append(BelowTop(place._replace(above=SMALL[0]), "large of a class"))
    for kind in _suspects(claims.claimed, claims.observed).tolist():
        tolerance = asked or float(default_tolerance(claims.claimed[kind]))
        if place := search(claims.of_class(kind), tolerance=tolerance, among=classes):
            faults.append(BelowTop(place._replace(slice=kind), "all of a class"))
    return max(faults, key=lambda fault: fault.place.clarity, default=None), min(p_values)
