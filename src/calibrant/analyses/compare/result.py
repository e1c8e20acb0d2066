"""Two models' figures side by side, with an interval on each difference."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from calibrant.analyses import detectors
from calibrant.analyses.compare import Compare
from calibrant.analyses.compare.cases import by_image, cases_of
from calibrant.analyses.result import AnalysisResult, hidden
from calibrant.data.columns import Question
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError, check_between, count
from calibrant.files import RUN_URI
from calibrant.numerics.binning import check_bins
from calibrant.report import reliability
from calibrant.report.page import Page, Plot, Table
from calibrant.report.tables import HEADLINE, OTHERS, decisions_table, figures_frame
from calibrant.stats.decisions import decisions, explain_nulls
from calibrant.stats.differences import Spread, spread_of
from calibrant.stats.figures import METRICS, explain_gaps, explain_intervals, measure
from calibrant.stats.intervals import TAIL, Interval
from calibrant.tallies import error

CLAIMS = (
    ("ece", "is better calibrated", "is worse calibrated", -1),
    ("auroc", "ranks better", "ranks worse", 1),
    ("brier", "is better overall", "is worse overall", -1),
)


@dataclass(frozen=True, repr=False)
class CompareResult(AnalysisResult):
    """Two models' figures, and an interval on each difference.

    Attributes:
        finding: The conclusion, in words.
        a, b: Each model's metrics, by name.
        differences: B − A for each metric. `intervals` has their 95% intervals, but not for mce,
            smooth_ece, mcb and dsc, which noise inflates.
        paired: Whether both scored the same cases, which makes the intervals much narrower.
        decisions: A row for each cutoff, with what it keeps of each model's predictions.

    Gates read a metric's name as the difference, and also a.NAME and b.NAME.
    """

    FIGURES = (*METRICS, *(f"{side}.{name}" for side in "ab" for name in METRICS))

    paired: bool
    finding: str
    a: dict[str, float]
    b: dict[str, float]
    differences: dict[str, float]
    intervals: dict[str, Interval]
    decisions: pl.DataFrame
    notes: list[str]
    bins: int
    sides: dict[str, Predictions] = hidden()
    other: Dataset = hidden()

    @property
    def main_figures(self) -> Mapping[str, float]:
        return self.differences

    def metric_name(self, figure: str, point: str = "") -> str:
        return super().metric_name(figure if "." in figure else f"difference.{figure}", point)

    def page(self) -> Page:
        a, b = (
            origin.name if origin.format == RUN_URI else origin.path or unnamed
            for origin, unnamed in ((self.dataset.origin, "first"), (self.other.origin, "second"))
        )
        columns = {"A": self.a, "B": self.b, "B − A": self.differences}
        shown = [n for n in detectors.headline(self.dataset, HEADLINE) if n in self.differences]
        blocks: list[Table | Plot] = [
            Table("Figures", figures_frame(shown, columns, self.intervals)),
            decisions_table(self.decisions, ["A", "B"], is_tally=bool(self.tally)),
            Table("More figures", figures_frame(OTHERS, columns, self.intervals), brief=False),
        ]
        if self.sides["a"].scale != "raw":
            sides = {f"A: {a[-40:]}": self.sides["a"], f"B: {b[-40:]}": self.sides["b"]}
            draw = partial(reliability.overlay, sides=sides, bins=self.bins)
            blocks.insert(
                0, Plot("reliability", "A disc's area shows its share of the rows.", draw)
            )
        unit = (
            "image"
            if self.dataset.origin.columns.is_coco and not self.dataset.has("id")
            else "case"
        )
        title = f"A is {a} and B is {b}, {f'paired by {unit}' if self.paired else 'not paired'}"
        return Page(
            title, [self.finding, *self.dataset.cautions], blocks, self.footnotes(self.notes)
        )


def compare(one: Dataset, other: Dataset, options: Compare) -> CompareResult:
    bins, cutoffs, seed = options.bins, options.cutoff, options.seed
    check_bins(bins)
    for cutoff in cutoffs:
        low, high = (-np.inf, np.inf) if one.scale == "raw" else (0, 1)
        check_between(cutoff, low, high, "The cutoff")
    if one.question != other.question:
        raise InputError(f"A answers the question {one.question} and B {other.question}.")
    one, other, a, b, paired, unmatched, changed = cases = cases_of(one, other, options)
    images = by_image(cases)
    notes = list(dict.fromkeys(one.cautions + other.cautions))
    for name, side in (("A", one), ("B", other)):
        notes += [f"{name}: {note}" for note in (*side.notes, *error.note(side, bins))]
    if unmatched:
        notes.append(f"{count(unmatched, 'row')} with no partner in the other file left out.")
    sides = {"a": a, "b": b}
    first, second = (measure(side, bins).metrics for side in (a, b))
    differences = {name: second[name] - first[name] for name in METRICS}
    spread = spread_of(*images or (a, b), differences, paired or bool(images), bins, seed)
    intervals = spread.intervals(TAIL)
    notes += [f"A: {note}" for note in explain_gaps(a, first)]
    notes += [f"B: {note}" for note in explain_gaps(b, second)]
    notes += explain_intervals(differences, intervals)
    finest = {name: side.finest for name, side in sides.items()}
    effects = decisions(finest, cutoffs, paired=paired and changed is None)
    if changed:
        effects = effects.with_columns(
            changed=pl.Series(list(dict(zip(cutoffs, changed, strict=True)).values()))
        )
    tallies = {"a": error.describe(one, bins), "b": error.describe(other, bins)}
    notes += explain_nulls(effects)
    if one.average_precision and other.average_precision:
        first |= detectors.figures(one, one.predictions, bins, one.origin.calibrator)
        second |= detectors.figures(other, other.predictions, bins, other.origin.calibrator)
        differences |= {name: second[name] - first[name] for name in detectors.MEANINGS}
        intervals |= detectors.intervals(one, intervals)
    return CompareResult(
        paired=paired or bool(images),
        finding=_finding(spread, effects, a.question),
        a=first,
        b=second,
        differences=differences,
        intervals=intervals,
        decisions=effects,
        notes=notes,
        bins=bins,
        sides=sides,
        dataset=one,
        other=other,
        tally=tallies if any(tallies.values()) else None,
        options=options,
    )


def _excludes_zero(interval: Interval) -> bool:
    return interval[0] > 1e-12 or interval[1] < -1e-12


def _finding(spread: Spread, effects: pl.DataFrame, question: Question) -> str:
    """The three claims share 5%, so one that its own interval only just shows is put as a maybe."""
    sentences, alone, together = [], spread.intervals(TAIL), spread.intervals(TAIL / len(CLAIMS))
    for name, better, worse, sign in CLAIMS:
        if name == "brier" and question == "correct":  # a model that is surely wrong scores well
            better, worse = (f"knows {how} when it is right" for how in ("better", "less well"))
        (low, high), value = alone[name], spread.value[name]
        if _excludes_zero(alone[name]):
            claim = f"{better if sign * (low + high) > 0 else worse} "
            claim += f"({name} {value:+.4f}, from {low:+.4f} to {high:+.4f})"
            sentences.append(
                f"B {claim}."
                if _excludes_zero(together[name])
                else f"Perhaps B {claim}, but with three figures tested that could be chance."
            )
    if not sentences:
        sentences = ["The data cannot tell B from A in ECE, AUROC or Brier score."]
    sentences += [
        f"At {line['rule']}, recall goes from {line['recall_a']:.3f} to {line['recall_b']:.3f}."
        for line in effects.to_dicts()
        if line["recall_a"] is not None and line["recall_b"] is not None
    ]
    return " ".join(sentences)
