"""The audit's main figures for each slice of the rows, worst first."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array, ratio, weighted
from calibrant.numerics.binning import bin_index
from calibrant.numerics.ranking import run_starts
from calibrant.stats.verdict import FAULTS, Verdicts


def slice_table(
    ranked: Predictions,
    codes: Array,
    names: Sequence[str],
    edges: Array | None,
    found: Verdicts | None,
) -> pl.DataFrame:
    """The rows must be in order of score. Raw scores have no verdicts, and no `edges` of bins."""
    count, weight = len(names), ranked.weight
    mass = np.bincount(codes, weight, count)

    def mean(values: Array) -> Array:
        return ratio(np.bincount(codes, weighted(values, weight), count), mass)

    rows = np.bincount(codes, ranked.count, count).round().astype(np.int64)
    columns = {"slice": names, "rows": rows}
    observed, auroc = mean(ranked.outcome), _aurocs(ranked, codes, count)
    if edges is None or found is None:
        table = pl.DataFrame(columns | {"observed": observed, "auroc": auroc})
        return (
            table.fill_nan(None)
            .filter(pl.col("rows") > 0)
            .sort("auroc", nulls_last=True, maintain_order=True)
        )

    gap, size = ranked.probability - ranked.outcome, len(edges) - 1
    key = codes * size + bin_index(ranked.probability, edges[1:-1])
    gaps = np.bincount(key, weighted(gap, weight), count * size).reshape(count, size)
    table = pl.DataFrame(
        columns
        | {
            "verdict": found.verdict,
            "ece": ratio(np.abs(gaps).sum(1), mass),
            "debiased_error": found.error,
            "mean_score": mean(ranked.probability),
            "observed": observed,
            "brier": mean(np.square(gap, out=gap)),
            "auroc": auroc,
            "too_few": found.cells.too_few & ~found.faulty,
        }
    )
    worst_first = [pl.col("verdict").is_in(FAULTS), pl.col("debiased_error")]
    table = table.fill_nan(None).filter(pl.col("rows") > 0)
    return table.sort(worst_first, descending=True, maintain_order=True)


def count_faulty(slices: pl.DataFrame) -> int | None:
    """None when no slice could be judged, so that a gate on it cannot pass by default."""
    if "verdict" not in slices or slices["too_few"].all():
        return None
    return int(slices["verdict"].is_in(FAULTS).sum())


def any_fault(verdict: str | None, *tables: pl.DataFrame) -> bool | None:
    """None if there is none, but slices or periods were asked for and none could be judged."""
    faulty = [count_faulty(table) for table in tables if table.height]
    if verdict in FAULTS or any(faulty):
        return True
    return None if None in faulty else False


def _aurocs(ranked: Predictions, codes: Array, count: int) -> Array:
    """Every slice's AUROC in one pass over the rows, ordered by slice and then by score."""
    rows = np.argsort(codes.astype(np.uint16), kind="stable")  # a radix sort
    home = np.repeat(np.arange(count), np.bincount(codes, minlength=count))
    first = run_starts(ranked.score[rows]) | run_starts(home)
    positive = weighted(ranked.outcome, ranked.weight)[rows]
    negative = (1 if ranked.weight is None else ranked.weight[rows]) - positive
    if not first.all():
        starts = np.flatnonzero(first)
        home = home[starts]
        positive, negative = np.add.reduceat(positive, starts), np.add.reduceat(negative, starts)
    positives, negatives = np.bincount(home, positive, count), np.bincount(home, negative, count)
    wins = np.bincount(home, positive * (np.cumsum(negative) - negative / 2), count)
    wins -= positives * (np.cumsum(negatives) - negatives)  # earlier slices' negatives
    return ratio(wins, positives * negatives).clip(0, 1)
