"""Two models' figures side by side, with an interval on each difference."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from calibrant.analysis.audit import defined
from calibrant.analysis.cells import FEWEST_UNITS, critical_value
from calibrant.analysis.decisions import decisions, explain_nulls
from calibrant.analysis.figures import explain_gaps, explain_intervals, measure
from calibrant.analysis.intervals import TAIL, UNDEFINED, Interval
from calibrant.core import checks
from calibrant.core.arrays import Array
from calibrant.core.binning import check_bins
from calibrant.core.errors import InputError
from calibrant.core.files import plain
from calibrant.core.gates import METRICS
from calibrant.core.predictions import Predictions

BLOCKS = 30
INFLATED = ("ece", "mce", "smooth_ece", "mcb", "dsc")
MANY_UNITS = 150_000  # from here a single block is large enough to measure on its own


@dataclass(frozen=True, repr=False)
class Comparison:
    paired: bool
    finding: str
    a: dict[str, float]
    b: dict[str, float]
    differences: dict[str, float]
    """B − A."""
    intervals: dict[str, Interval]
    decisions: pl.DataFrame
    notes: list[str]
    bins: int
    sides: dict[str, Predictions] = field(compare=False)

    def gated(self) -> dict[str, Any]:
        return self.differences

    def to_dict(self) -> dict[str, Any]:
        shown = {name: value for name, value in vars(self).items() if name != "sides"}
        return plain(shown | {"intervals": defined(self.intervals)})


def _replicates(
    predictions: Predictions, whole: Array, bins: int, seed: int
) -> tuple[Array, Array]:
    """Each block's own estimate of every metric, and the bias that the blocks reveal.

    These are the delete-a-block jackknife's pseudo-values. Large samples measure each block
    alone instead, which costs one pass in all.
    """
    units = len(predictions) if predictions.group is None else len(np.unique(predictions.group))
    count, alone = min(BLOCKS, units), units >= MANY_UNITS
    block = predictions.folds(count, seed)
    found = np.full((count, len(METRICS)), np.nan)
    for k in range(count):
        rows = predictions.take(np.flatnonzero((block == k) == alone))
        if rows.total:
            found[k] = list(measure(rows, bins).metrics.values())
    if alone:
        return found, np.zeros(len(METRICS))
    pseudo = count * whole - (count - 1) * found
    # Noise inflates an absolute gap by an amount that falls as √n, and the jackknife sees half.
    return pseudo, np.where(
        np.isin(METRICS, INFLATED), (2 * (whole - pseudo.mean(0))).clip(0, whole), 0
    )


def compare(
    a: Predictions,
    b: Predictions,
    *,
    paired: bool,
    bins: int = 10,
    cutoffs: Sequence[float] = (),
    seed: int = 0,
) -> Comparison:
    """When `paired`, row i of `a` and row i of `b` are the same case."""
    check_bins(bins)
    for cutoff in cutoffs:
        low, high = (-np.inf, np.inf) if a.scale == "raw" else (0, 1)
        checks.between(cutoff, low, high, "The cutoff")
    if a.question != b.question:
        raise InputError(f"A answers the question {a.question} and B {b.question}.")
    if paired:
        checks.same_length(A=a.score, B=b.score)
        b = replace(b, group=a.group)
    sides = {"a": a, "b": b}
    first, second = (measure(side, bins).metrics for side in (a, b))
    with np.errstate(invalid="ignore"):
        wholes = [np.array(list(metrics.values())) for metrics in (first, second)]
        difference = wholes[1] - wholes[0]
        (ours, our_bias), (theirs, their_bias) = (
            _replicates(side, whole, bins, seed) for side, whole in zip((a, b), wholes, strict=True)
        )
        blocks = min(len(ours), len(theirs))
        intervals = dict.fromkeys(METRICS, UNDEFINED)
        if min(a.effective_units, b.effective_units) >= FEWEST_UNITS:
            parts = [theirs - ours] if paired else [ours, theirs]
            error = np.sqrt(sum(part.var(0, ddof=1) / len(part) for part in parts))
            reach = critical_value(min(blocks, a.effective_units, b.effective_units), TAIL) * error
            # Paired sets are of one size and carry like biases. Others may not, so allow for it.
            other = difference if paired else difference - (their_bias - our_bias)
            low, high = np.minimum(difference, other) - reach, np.maximum(difference, other) + reach
            intervals = dict(
                zip(METRICS, zip(low.tolist(), high.tolist(), strict=True), strict=True)
            )
    differences = dict(zip(METRICS, difference.tolist(), strict=True))
    notes = [f"A: {note}" for note in explain_gaps(a, first)] + [
        f"B: {note}" for note in explain_gaps(b, second)
    ]
    notes += explain_intervals(differences, intervals)
    effects = decisions(sides, cutoffs, paired=paired)
    notes += explain_nulls(effects)
    return Comparison(
        paired,
        _finding(differences, intervals, effects),
        first,
        second,
        differences,
        intervals,
        effects,
        notes,
        bins,
        sides,
    )


def _finding(
    differences: dict[str, float], intervals: dict[str, Interval], effects: pl.DataFrame
) -> str:
    sentences = []
    for name, better, worse, sign in (
        ("ece", "is better calibrated", "is worse calibrated", -1),
        ("auroc", "ranks better", "ranks worse", 1),
        ("brier", "is better overall", "is worse overall", -1),
    ):
        low, high = intervals[name]
        if low > 1e-12 or high < -1e-12:
            verb = better if sign * differences[name] > 0 else worse
            sentences.append(
                f"B {verb} ({name} {differences[name]:+.4f}, from {low:+.4f} to {high:+.4f})."
            )
    sentences = sentences or ["The data cannot tell B from A in ECE, AUROC or Brier score."]
    sentences += [
        f"At {line['rule']}, recall goes from {line['recall_a']:.3f} to {line['recall_b']:.3f}."
        for line in effects.to_dicts()
        if line["recall_a"] is not None and line["recall_b"] is not None
    ]
    return " ".join(sentences)
