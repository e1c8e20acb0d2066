"""Every metric of one set of predictions, sharing the sort, the bins and the logits."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from calibrant.analysis.intervals import (
    Interval,
    auroc_interval,
    logistic_interval,
    mean_and_interval,
)
from calibrant.analysis.reliability import reliability
from calibrant.core.arrays import Array, as_logit
from calibrant.core.binning import Binning
from calibrant.core.errors import count
from calibrant.core.gates import METRICS
from calibrant.core.isotonic import Steps, isotonic
from calibrant.core.losses import squared_error, surprise
from calibrant.core.predictions import Predictions
from calibrant.core.ranking import order
from calibrant.metrics import smooth_ece
from calibrant.metrics.binned import FEWEST_ROWS, bins_of
from calibrant.metrics.fitted import fit_line, fit_shift, split_brier
from calibrant.metrics.ranking import area_under_roc, risk_curve, ties_of
from calibrant.metrics.scores import right_rows


@dataclass(frozen=True)
class Figures:
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    bins: pl.DataFrame
    steps: Steps


def rank(predictions: Predictions) -> tuple[Predictions, Array]:
    """The rows in order of score, and that order. Each class's own scores are left behind."""
    rows = order(predictions.score)
    return replace(predictions, classes=None).take(rows), rows


def measure(
    predictions: Predictions,
    bins: int = 10,
    binning: Binning = "width",
    *,
    ranked: Predictions | None = None,
    intervals: bool = False,
) -> Figures:
    ranked = rank(predictions)[0] if ranked is None else ranked
    metrics = dict.fromkeys(METRICS, np.nan)
    ranges: dict[str, Interval] = {}
    table = pl.DataFrame()

    def add_mean(name: str, rows: Predictions, values: Array, top: float | None) -> None:
        if intervals:
            metrics[name], ranges[name] = mean_and_interval(rows, values, top)
        else:
            metrics[name] = rows.mean(values)

    tied = ties_of(ranked)
    metrics["auroc"], steps = area_under_roc(tied), isotonic(tied)
    del tied
    metrics |= split_brier(ranked, steps)._asdict()
    if intervals:
        ranges["auroc"] = auroc_interval(ranked, metrics["auroc"])
    if ranked.scale != "raw" or ranked.question != "positive":
        add_mean("accuracy", ranked, right_rows(ranked), 1)
        metrics["aurc"] = risk_curve(ranked).area
    if ranked.scale == "raw":
        return Figures(metrics, ranges, table, steps)

    given = predictions.truth, predictions.given, predictions.scale
    add_mean("brier", predictions, squared_error(*given), 2 if predictions.classes else 1)
    add_mean("log_loss", predictions, surprise(*given), None)
    if intervals:
        table, sums, ranges["ece"] = reliability(ranked, bins, binning)
    else:
        sums = bins_of(ranked, bins, binning)
    metrics["ece"], metrics["mce"] = sums.ece, sums.mce
    metrics["gap_low"], metrics["gap_high"] = sums.gap(high=False), sums.gap(high=True)
    metrics["smooth_ece"] = smooth_ece(ranked.outcome, ranked.probability, weights=ranked.weight)

    logit = as_logit(ranked.score, ranked.scale)
    slope, offset = map(float, fit_line(ranked, logit))
    metrics["slope"], metrics["intercept"] = slope, (shift := fit_shift(ranked, logit))
    if intervals:
        ranges["slope"] = logistic_interval(ranked, logit, slope, offset, of_slope=True)
        ranges["intercept"] = logistic_interval(ranked, logit, 1, shift, of_slope=False)
    return Figures(
        metrics, {name: ranges[name] for name in METRICS if name in ranges}, table, steps
    )


def explain_gaps(predictions: Predictions, metrics: dict[str, float]) -> list[str]:
    """A reason for each figure that is undefined or infinite."""
    one_class = np.isnan(metrics["auroc"])
    reasons: dict[str, list[str]] = {}
    for name in (name for name, value in metrics.items() if not np.isfinite(value)):
        if one_class and name in ("auroc", "slope", "intercept"):
            reason = "undefined: every row has the same outcome"
        elif predictions.scale == "raw":
            reason = "undefined: a raw score claims no probability"
        elif name == "log_loss":
            losses = surprise(predictions.truth, predictions.given, predictions.scale)
            wrong = count(int(np.isinf(losses).sum()), "wrong row")
            reason = f"infinite: {wrong} scored exactly 0 or 1"
        elif name.startswith("gap"):
            reason = f"undefined: no bin on that side of 0.5 has over {FEWEST_ROWS} rows"
        else:
            reason = "undefined: the score is constant, or separates the outcomes completely"
        reasons.setdefault(reason, []).append(name)
    return [
        f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} {reason}."
        for reason, names in reasons.items()
    ]


def explain_intervals(values: dict[str, float], intervals: dict[str, Interval]) -> list[str]:
    lacking = [
        n for n, ends in intervals.items() if np.isfinite(values[n]) and np.isnan(ends).any()
    ]
    return [f"No interval for {', '.join(lacking)}: the independent cases are too few."] * bool(
        lacking
    )
