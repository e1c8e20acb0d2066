"""The lowest cutoff whose precision is certified. docs/methods.md explains the guarantee."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import bdtrc, rel_entr

from calibrant.analyses.result import AnalysisResult, hidden
from calibrant.analyses.threshold import Threshold
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import count
from calibrant.numerics.arrays import Array, is_hard, weighted
from calibrant.numerics.ranking import order, run_starts
from calibrant.report import plots
from calibrant.report.page import Page, Plot
from calibrant.stats.decisions import cut_on
from calibrant.stats.figures import rank

MOST_STARTS = 6


@dataclass(frozen=True, repr=False)
class ThresholdResult(AnalysisResult):
    """The lowest cutoff whose precision is certified.

    Attributes:
        threshold: Keep the predictions whose score is at least this. None if none is certified.
        kept: The share of predictions that it keeps.
        precision: Their precision on these rows. `target` and `confidence` are what was asked.
        finding: The conclusion in words, or why there is no cutoff.
        curve: A row for each cutoff that was tried.
    """

    FIGURES = ("threshold", "kept", "precision", "rows", "dropped")

    threshold: float | None
    kept: float
    precision: float
    target: float
    confidence: float
    rows: int
    dropped: int
    finding: str
    notes: list[str]
    curve: pl.DataFrame = hidden()

    def page(self) -> Page:
        caption = "The certified cutoff stops short of the crossing, to leave room for noise."
        draw = partial(plots.precision, curve=self.curve, target=self.target, kept=self.kept)
        return Page(
            f"{self.dataset.origin.name or 'Threshold'}: {count(self.rows, 'row')}",
            [self.finding],
            [Plot("precision", caption, draw)],
            [note for note in self.notes if self.finding not in note],
        )


class _Running(NamedTuple):
    """For each candidate cutoff: the independent cases kept, and their precision."""

    cases: Array
    precision: Array


def _by_row(rows: Predictions, ends: Array) -> _Running:
    right = np.cumsum(weighted(rows.outcome, rows.weight))[ends]
    if rows.weight is None:
        return _Running(ends + 1.0, right / (ends + 1))
    total = np.cumsum(rows.weight)[ends]
    return _Running(total / np.maximum.accumulate(rows.weight)[ends], right / total)


def _by_group(rows: Predictions, group: Array, ends: Array) -> _Running:
    """Each row changes only its own group's precision, so running sums give every cutoff."""
    place = order(group * float(len(rows)) + np.arange(len(rows)))
    first = run_starts(group[place])
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight[place]
    # A plain running sum would lose a light group's digits to the heavy groups before it.
    frame = pl.DataFrame(
        {"group": group[place], "right": rows.outcome[place] * weight, "all": weight}
    )
    running = (pl.col("right").cum_sum() / pl.col("all").cum_sum()).over("group")
    precision = frame.select(running).to_series().to_numpy()
    change, joins = np.empty(len(rows)), np.empty(len(rows))
    change[place], joins[place] = np.where(first, precision, np.diff(precision, prepend=0)), first
    cases = np.cumsum(joins)[ends]
    return _Running(cases, (np.cumsum(change)[ends] / cases).clip(0, 1))


def _certified(p_values: Array, cases: Array, kept: Array, target: float, alpha: float) -> Array:
    """Walk down the cutoffs. Each success hands its share of `alpha` on, and a failure loses it.

    The shares start at several depths, fixed by the scores alone, so that one early mistake does
    not end the search.
    """
    needed = math.log(alpha) / math.log(target)
    starts = int(np.clip(1 + math.log2(cases.max() / needed), 1, MOST_STARTS))
    enough = np.flatnonzero(cases >= math.log(alpha / starts) / math.log(target))
    shares = np.zeros(len(kept))
    if len(enough):
        depths = np.geomspace(kept[enough[0]], kept[-1], starts)
        np.add.at(shares, np.searchsorted(kept, depths * (1 - 1e-9)), alpha / starts)
    passed, level = np.zeros(len(kept), dtype=bool), 0.0
    for i, (p_value, share) in enumerate(zip(p_values, shares, strict=True)):
        level += share
        passed[i] = level > 0 and p_value <= level
        level *= passed[i]
    return passed


def threshold(dataset: Dataset, options: Threshold) -> ThresholdResult:
    predictions, precision, confidence = dataset.predictions, options.precision, options.confidence
    if predictions.classes:  # a cutoff on the top class's log-odds would be of no use to anyone
        predictions = replace(predictions, score=cut_on(predictions), scale="raw")
    rows = rank(predictions)[0].take(slice(None, None, -1))
    if rows.weight is not None:
        rows = rows.take(np.flatnonzero(rows.weight))
    last_of_tie = np.flatnonzero(run_starts(rows.score[::-1])[::-1])
    grid = np.union1d(np.geomspace(1, len(rows), 100), np.linspace(1, len(rows), 400)).round() - 1
    ends = np.unique(last_of_tie[np.searchsorted(last_of_tie, grid)])

    cases, seen = _by_row(rows, ends) if rows.group is None else _by_group(rows, rows.group, ends)
    if rows.group is None and rows.weight is None and is_hard(rows.outcome):
        p_values = bdtrc(np.round(cases * seen) - 1, ends + 1, precision)
    else:  # Hoeffding's bound holds for any independent values in [0, 1]
        distance = rel_entr(seen, precision) + rel_entr((1 - seen).clip(0), 1 - precision)
        p_values = np.where(seen > precision, np.exp(-cases * distance), 1)
    passed = _certified(p_values, cases, ends + 1.0, precision, 1 - confidence)
    kept = (
        (ends + 1) / len(rows) if rows.weight is None else np.cumsum(rows.weight)[ends] / rows.total
    )
    curve = pl.DataFrame(
        {"cutoff": rows.score[ends], "kept": kept, "precision": seen, "certified": passed}
    )

    notes = list(dataset.notes)
    if rows.group is not None:
        notes.append("Precision weights equally each group that has a prediction above the cutoff.")
    cutoff, share, observed = None, 0.0, math.nan
    if passed.any():
        cutoff, share, observed, _ = curve.filter("certified").row(-1)
        finding = (
            f"Keep score >= {cutoff!r}. That keeps {share:.1%} of the predictions, and with "
            f"{100 * confidence:g}% confidence their precision is at least {precision:g} "
            f"({observed:.4f} here)."
        )
    else:
        unit = "rows" if rows.group is None else "groups"
        finding = (
            f"No cutoff can be certified: {_why_not(cases, seen, precision, 1 - confidence, unit)}."
        )
        notes.append(f"threshold and precision are undefined. {finding}")
    return ThresholdResult(
        threshold=cutoff,
        kept=share,
        precision=observed,
        target=precision,
        confidence=confidence,
        rows=len(predictions),
        dropped=dataset.dropped,
        finding=finding,
        notes=notes,
        curve=curve,
        dataset=dataset,
        options=options,
    )


def _why_not(cases: Array, seen: Array, target: float, alpha: float, unit: str) -> str:
    needed = math.ceil(math.log(alpha) / math.log(target))
    if cases.max() < needed:
        return (
            f"{cases.max():,.0f} {unit} are too few; "
            f"even faultless ones prove {target:g} only from {needed:,} up"
        )
    best = seen[cases >= needed].max()
    if best <= target:
        return (
            f"precision is at most {best:.3f} wherever {needed:,} or more {unit} are kept, "
            f"which is not above {target:g}"
        )
    return (
        f"precision reaches {best:.3f}, "
        f"but on too few {unit} to show that it is at least {target:g}. More {unit} may settle it"
    )
