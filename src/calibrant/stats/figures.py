"""Every metric of one set of predictions, sharing the sort, the bins and the logits."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from calibrant.data.predictions import Predictions
from calibrant.errors import count
from calibrant.metrics import smooth_ece
from calibrant.metrics.binned import FEWEST_ROWS, Bins, bins_of
from calibrant.metrics.fitted import Corp, fit_line, fit_shift, split_brier
from calibrant.metrics.ranking import area_under_roc, risk_curve, ties_of
from calibrant.metrics.scores import right_rows
from calibrant.numerics.arrays import Array, as_logit
from calibrant.numerics.isotonic import Steps, isotonic
from calibrant.numerics.losses import log_losses, squared_errors
from calibrant.numerics.ranking import order
from calibrant.numerics.scales import Binning, Scale
from calibrant.stats.intervals import (
    UNDEFINED,
    Interval,
    auroc_interval,
    logistic_interval,
    mean_and_interval,
)
from calibrant.stats.reliability import reliability

NO_GAP = f"undefined: no bin on that side of 0.5 has over {FEWEST_ROWS} rows"


def rank(predictions: Predictions) -> tuple[Predictions, Array]:
    """The rows in order of score, and that order. Each class's own scores are left behind."""
    rows = order(predictions.score)
    return replace(predictions, classes=None).take(rows), rows


Estimate = float | tuple[float, Interval]
"""A figure, with its interval if one was asked for."""


@dataclass
class Work:
    """One set of predictions, and the steps that its metrics share. Each is done once."""

    rows: Predictions
    ranked: Predictions
    """The same rows, in order of score."""
    bins: int
    binning: Binning
    with_intervals: bool

    @cached_property
    def ranking(self) -> tuple[float, Steps]:
        """The AUROC and the isotonic fit."""
        tied = ties_of(self.ranked)
        return area_under_roc(tied), isotonic(tied)

    @cached_property
    def corp(self) -> Corp:
        return split_brier(self.ranked, self.ranking[1])

    @cached_property
    def reliability(self) -> tuple[pl.DataFrame, Bins, Interval]:
        if self.with_intervals:
            return reliability(self.ranked, self.bins, self.binning)
        return pl.DataFrame(), bins_of(self.ranked, self.bins, self.binning), UNDEFINED

    @cached_property
    def logit(self) -> Array:
        return as_logit(self.ranked.score, self.ranked.scale)

    def mean(self, rows: Predictions, values: Array, top: float | None) -> Estimate:
        """The mean of a value for each row, which lies from 0 to `top`."""
        return mean_and_interval(rows, values, top) if self.with_intervals else rows.mean(values)

    def loss(
        self, name: str, losses: Callable[[Array, Array, Scale], Array], top: float | None
    ) -> Estimate:
        if (summed := self.rows.view(name)) is not None:
            return self.mean(summed, summed.score, top)
        rows = self.rows if self.rows.classes else self.ranked
        return self.mean(rows, losses(rows.truth, rows.given, rows.scale), top)


def _auroc(work: Work) -> Estimate:
    auroc = work.ranking[0]
    return (auroc, auroc_interval(work.ranked, auroc)) if work.with_intervals else auroc


def _line(work: Work, *, of_slope: bool) -> Estimate:
    if of_slope:
        slope, intercept = map(float, fit_line(work.ranked, work.logit))
    else:
        slope, intercept = 1.0, fit_shift(work.ranked, work.logit)
    value = slope if of_slope else intercept
    if not work.with_intervals:
        return value
    return value, logistic_interval(work.ranked, work.logit, slope, intercept, of_slope=of_slope)


def _smooth_ece(work: Work) -> Estimate:
    return smooth_ece(work.ranked.outcome, work.ranked.probability, weights=work.ranked.weight)


class Metric(NamedTuple):
    meaning: str
    estimate: Callable[[Work], Estimate]
    headline: bool = False
    """Whether the terminal shows it."""
    needs: Literal["probability", "decision", "ranking"] = "probability"
    """A raw score gives a ranking. It gives a decision only if it is confidence in one."""
    inflated: bool = False
    """Whether noise can only make it larger, as it does any mean of absolute gaps."""
    title: str = ""
    """Its name on a page, if its key will not do."""


METRICS = {
    "ece": Metric(
        "mean gap between score and observed rate",
        lambda w: (w.reliability[1].ece, w.reliability[2]),
        headline=True,
        inflated=True,
        title="ECE",
    ),
    "mce": Metric(
        "largest gap in any bin", lambda w: w.reliability[1].mce, inflated=True, title="Largest gap"
    ),
    "smooth_ece": Metric("the ECE without bins", _smooth_ece, inflated=True, title="Smooth ECE"),
    "brier": Metric(
        "mean squared error; lower is better",
        lambda w: w.loss("brier", squared_errors, 2 if w.rows.question == "multiclass" else 1),
        headline=True,
        title="Brier score",
    ),
    "log_loss": Metric(
        "mean surprise; lower is better",
        lambda w: w.loss("log_loss", log_losses, None),
        headline=True,
        title="Log loss",
    ),
    "auroc": Metric(
        "ranking: 0.5 is chance, 1 is perfect",
        _auroc,
        headline=True,
        needs="ranking",
        title="AUROC",
    ),
    "accuracy": Metric(
        "share of predictions that are right",
        lambda w: w.mean(w.ranked, right_rows(w.ranked), 1),
        headline=True,
        needs="decision",
        title="Accuracy",
    ),
    "aurc": Metric(
        "area under the risk-coverage curve",
        lambda w: risk_curve(w.ranked).area,
        needs="decision",
        title="AURC",
    ),
    "mcb": Metric(
        "Brier score lost to miscalibration",
        lambda w: w.corp.mcb,
        inflated=True,
        title="Miscalibration",
    ),
    "dsc": Metric(
        "Brier score gained by discrimination",
        lambda w: w.corp.dsc,
        needs="ranking",
        inflated=True,
        title="Discrimination",
    ),
    "unc": Metric(
        "Brier score of the base rate", lambda w: w.corp.unc, needs="ranking", title="Uncertainty"
    ),
    "slope": Metric(
        "1 is ideal; under 1 is too extreme",
        partial(_line, of_slope=True),
        headline=True,
        title="Slope",
    ),
    "intercept": Metric(
        "0 is ideal; under 0 is too high",
        partial(_line, of_slope=False),
        headline=True,
        title="Intercept",
    ),
    "gap_low": Metric(
        "score minus rate, in bins below 0.5",
        lambda w: w.reliability[1].gap(high=False),
        title="Gap, low scores",
    ),
    "gap_high": Metric(
        "score minus rate, in bins from 0.5",
        lambda w: w.reliability[1].gap(high=True),
        title="Gap, high scores",
    ),
}
"""Every analysis, page, gate and study takes its list of metrics from here."""


class Measured(NamedTuple):
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    bins: pl.DataFrame
    steps: Steps


def measure(
    predictions: Predictions,
    bins: int = 10,
    binning: Binning = "width",
    *,
    ranked: Predictions | None = None,
    intervals: bool = False,
    only: Iterable[str] = METRICS,
) -> Measured:
    """Every metric, or `only` those named. One that these scores cannot have is NaN."""
    if (finest := predictions.finest) is not predictions:
        exact = measure(finest, bins, binning, only=only)
        return _with_groups(exact, predictions, bins, binning) if intervals else exact
    return _measure(predictions, ranked, bins, binning, intervals, only)


def _with_groups(exact: Measured, grouped: Predictions, bins: int, binning: Binning) -> Measured:
    """A tally's groups have coarser cells, so their intervals are moved to the exact figures."""
    rough, intervals = _measure(grouped, None, bins, binning, True, exact.metrics), {}
    for name, ends in rough.intervals.items():
        moved = np.add(ends, exact.metrics[name] - rough.metrics[name])
        if name not in ("slope", "intercept"):
            moved = moved.clip(0, 1 if ends[1] <= 1 else np.inf)
        intervals[name] = float(moved[0]), float(moved[1])
    return Measured(exact.metrics, intervals, rough.bins, exact.steps)


def _measure(
    predictions: Predictions,
    ranked: Predictions | None,
    bins: int,
    binning: Binning,
    intervals: bool,
    only: Iterable[str],
) -> Measured:
    ranked = rank(predictions)[0] if ranked is None else ranked
    work, raw = Work(predictions, ranked, bins, binning, intervals), ranked.scale == "raw"
    gives = {"ranking": True, "decision": not raw or ranked.question != "positive"}
    values, ranges = {}, {}
    for name in only:
        metric = METRICS[name]
        found = metric.estimate(work) if gives.get(metric.needs, not raw) else np.nan
        if isinstance(found, tuple):
            values[name], ranges[name] = found
        else:
            values[name] = found
    table = pl.DataFrame() if raw else work.reliability[0]
    return Measured(values, ranges if intervals else {}, table, work.ranking[1])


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
            if (rows := predictions.view("log_loss")) is not None:
                losses = rows.score
            else:
                rows = predictions.finest
                losses = log_losses(rows.truth, rows.given, rows.scale)
            wrong = count(rows.cases_in(np.isinf(losses)), "wrong row")
            if predictions.tallied and np.any(np.mod(rows.count, 1)):  # type: ignore[arg-type]
                wrong = "a wrong row"  # a tally keeps no count of soft labels
            reason = f"infinite: {wrong} scored exactly 0 or 1"
            if predictions.question != "multiclass" and np.isfinite(metrics["slope"]):
                reason += ", which also pulls slope towards 0"
        elif name.startswith("gap"):
            reason = NO_GAP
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
    if not lacking:
        return []
    return [f"No interval for {', '.join(lacking)}: the independent cases are too few."]
