"""The table behind a reliability plot."""

from dataclasses import replace
from itertools import takewhile

import numpy as np
import polars as pl
from scipy.special import betainc

from calibrant.data.predictions import Predictions
from calibrant.metrics.binned import Bins
from calibrant.metrics.scores import right_rows
from calibrant.numerics.arrays import Array, logit, ratio, sigmoid
from calibrant.numerics.binning import bin_edges, bin_index, quantiles
from calibrant.numerics.scales import Binning
from calibrant.stats.cells import summarise
from calibrant.stats.intervals import TAIL, Interval

PILED = 0.8  # of the weight, within 0.1 of an end
NEAREST = 1e-6  # to 0 or 1, that a plot tells apart
FEWEST_CASES = 30  # beyond an outer edge


def _binomial_quantile(level: float, trials: Array, chance: Array) -> Array:
    low, high = np.full(len(trials), -1.0), trials.copy()
    while (unsettled := high - low > 1).any():
        middle = np.maximum(0, np.floor((low + high) / 2))
        enough = betainc(np.maximum(trials - middle, 1), middle + 1, 1 - chance) >= level
        low, high = (
            np.where(unsettled & ~enough, middle, low),
            np.where(unsettled & enough, middle, high),
        )
    return high / trials


def reliability(
    predictions: Predictions, bins: int = 10, binning: Binning = "width"
) -> tuple[pl.DataFrame, Bins, Interval]:
    """A row for each bin, the bins' sums, and the interval of their ECE.

    A calibrated model's observed rate would lie in a bin's band 95% of the time.
    """
    edges = bin_edges(predictions.probability, predictions.weight, bins, binning)
    return _in_bins(predictions, edges)


def is_piled(bins: pl.DataFrame) -> bool:
    """Whether nearly all the scores are so near 0 or 1 that even axes would not show them."""
    if bins.is_empty():
        return False
    off = np.abs(bins["mean_score"].to_numpy() - 0.5)
    return bool(bins["share"].to_numpy()[off > 0.4].sum() >= PILED and (off < 0.5).any())


def by_odds(predictions: Predictions, bins: int) -> pl.DataFrame:
    """As the table of `reliability`, with bins of equal width in log-odds."""
    probability = predictions.probability
    some = quantiles(probability, predictions.weight, 200)
    some = some[some > 0]
    low, high = logit(some[[0, -1]], NEAREST) if len(some) else np.zeros(2)
    # A fault may lie in a few rows far from the rest, so those get bins of their own.
    beyond = np.arange(0, 30, 1.5)
    below, above = sigmoid(low - beyond), sigmoid(high + beyond)
    outer = [
        *takewhile(lambda edge: predictions.cases_in(probability <= edge) >= FEWEST_CASES, below),
        *takewhile(lambda edge: predictions.cases_in(probability > edge) >= FEWEST_CASES, above),
    ]
    inner = np.union1d(sigmoid(np.linspace(low, high, bins + 1)[1:-1]), outer)
    inner = inner[(inner > NEAREST) & (inner < 1 - NEAREST)]
    return _in_bins(predictions, np.concatenate([[0.0], inner, [1.0]]))[0]


def _in_bins(predictions: Predictions, edges: Array) -> tuple[pl.DataFrame, Bins, Interval]:
    index, size = bin_index(predictions.probability, edges[1:-1]), len(edges) - 1
    cells = summarise(predictions, index, size)
    rows = cells.cases[0]
    sums = Bins(rows, cells.mass[0], cells.claimed[0], cells.observed[0])
    chance = ratio(sums.claimed, sums.mass, 0).clip(0, 1)
    trials = ratio(chance * (1 - chance) * sums.mass**2, cells.cell_null_variance[0], 1)
    trials = trials.round().clip(1, 1e12)
    used = np.where(sums.mass > 0, 1, np.nan)
    table = pl.DataFrame(
        {
            "low": edges[:-1],
            "high": edges[1:],
            "rows": rows,
            "share": sums.mass,
            "mean_score": chance * used,
            "observed": ratio(sums.observed, sums.mass),
            "band_low": _binomial_quantile(TAIL, trials, chance) * used,
            "band_high": _binomial_quantile(1 - TAIL, trials, chance) * used,
        }
    )
    low, high = cells.error_interval(TAIL)
    return table.fill_nan(None), sums, (float(low[0]), float(high[0]))


def as_confidence(predictions: Predictions) -> Predictions:
    """A positive-class probability, read as confidence in the class that it predicts."""
    confidence = np.maximum(predictions.probability, 1 - predictions.probability)
    confidence = confidence.clip(np.nextafter(0.5, 1))  # or exactly 0.5 would get a bin of its own
    return replace(
        predictions.rescored(confidence), outcome=right_rows(predictions), question="correct"
    )
