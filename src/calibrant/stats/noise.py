"""The noise that the test rows put in a figure, in a form that any two sets of rows can share.

The cases are dealt to blocks, and a case goes to the same block whichever model scored it. The
blocks' parts in a figure's error then show its variance, and its covariance with another model's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calibrant.data.identity import Identity
from calibrant.data.predictions import Deal, Predictions
from calibrant.metrics.scores import right_rows
from calibrant.numerics.arrays import Array, ratio, weighted
from calibrant.numerics.binning import bin_edges, bin_index
from calibrant.numerics.losses import log_losses, squared_errors
from calibrant.numerics.scales import Binning, Scale
from calibrant.stats.cells import summarise
from calibrant.stats.figures import rank
from calibrant.stats.intervals import auroc_influence

BLOCKS = 64


class Noise(NamedTuple):
    parts: Array
    """Each block's part in the figure's error. Their squares add up to its variance."""
    units: float
    """The effective number of independent cases."""
    inflation: float = 0.0
    """How much too high noise may have made the figure."""


def _dealt(rows: Predictions, identity: Identity) -> Deal:
    if (hashes := identity.hashes) is None:
        return rows.dealt(BLOCKS, identity.seed)
    if rows.group is not None:  # a group goes where one of its cases does, however it is numbered
        lowest = np.full(rows.group.max() + 1, hashes.max())
        np.minimum.at(lowest, rows.group, hashes)
        hashes = lowest[rows.group]
    return Deal(rows, (hashes % BLOCKS).astype(np.intp), slice(None))


def _noise(deal: Deal, influence: Array, inflation: float = 0.0) -> Noise:
    rows, block = deal.rows, deal.fold
    with np.errstate(invalid="ignore"):  # an infinite loss has no variance
        centred = weighted(influence - rows.mean(influence), rows.weight)
    blocks = int(np.count_nonzero(np.bincount(block)))
    parts = np.bincount(block, centred, BLOCKS) / rows.total * np.sqrt(blocks / max(blocks - 1, 1))
    return Noise(parts, rows.effective_units, inflation)


def _of_ece(deal: Deal, whole: Predictions, bins: int, binning: Binning) -> Noise:
    edges = bin_edges(whole.finest.probability, whole.finest.weight, bins, binning)[1:-1]
    rows, index = deal.rows, bin_index(deal.rows.probability, edges)
    cells = summarise(rows, index, len(edges) + 1)
    gap, variance = cells.gap[0], cells.cell_variance[0]
    # A gap that noise alone could have made is inflated by it, and a clear one is not.
    doubt = np.exp(-0.25 * ratio(gap**2, variance, 0))
    inflation = float(np.minimum(np.sqrt(4 / np.pi * variance) * doubt, np.abs(gap)).sum())
    return _noise(deal, np.sign(gap)[index] * (rows.probability - rows.outcome), inflation)


def _of_loss(
    deal: Deal,
    summed: Predictions | None,
    losses: Callable[[Array, Array, Scale], Array],
    seed: int,
) -> Noise:
    if summed is None:
        return _noise(deal, losses(deal.rows.truth, deal.rows.given, deal.rows.scale))
    deal = summed.dealt(BLOCKS, seed)  # a tally has all classes' losses apart
    return _noise(deal, deal.rows.score)


def noise_of(
    rows: Predictions, figures: dict[str, float], identity: Identity, bins: int, binning: Binning
) -> dict[str, Noise]:
    """For each figure that models can be ranked by, if these rows have it."""
    deal, found = _dealt(rows, identity), {}
    if np.isfinite(figures["auroc"]):
        ranked, rising = rank(deal.rows)
        influence = auroc_influence(ranked, figures["auroc"])
        found["auroc"] = _noise(Deal(ranked, deal.fold[rising], slice(None)), influence)
    if np.isfinite(figures["accuracy"]):
        found["accuracy"] = _noise(deal, right_rows(deal.rows))
    if rows.scale != "raw":
        found["ece"] = _of_ece(deal, rows, bins, binning)
        found["brier"] = _of_loss(deal, rows.view("brier"), squared_errors, identity.seed)
        found["log_loss"] = _of_loss(deal, rows.view("log_loss"), log_losses, identity.seed)
    return found
