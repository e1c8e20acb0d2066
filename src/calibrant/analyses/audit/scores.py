"""The audit of scores: figures, intervals, a verdict, and what to do."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, cast

import polars as pl

from calibrant.analyses import detectors
from calibrant.analyses.audit import Audit, trend, wording
from calibrant.analyses.audit.segments import segments_of
from calibrant.analyses.logged import add_predictions
from calibrant.analyses.result import AnalysisResult, Figure, hidden
from calibrant.data.columns import Question
from calibrant.data.dataset import Dataset
from calibrant.data.identity import identity_of
from calibrant.data.predictions import DIVISIONS, Predictions
from calibrant.files import plain
from calibrant.numerics.arrays import Array
from calibrant.numerics.binning import bin_edges, check_bins
from calibrant.numerics.isotonic import Steps
from calibrant.report.page import Page
from calibrant.stats.diagnosis import by_predicted_class, diagnose
from calibrant.stats.figures import METRICS, explain_gaps, explain_intervals, measure, rank
from calibrant.stats.grids import grids_of
from calibrant.stats.informative import is_informative
from calibrant.stats.intervals import Interval
from calibrant.stats.questions import Questions, which_question
from calibrant.stats.slices import any_fault, count_faulty, slice_table
from calibrant.stats.verdict import SEGMENTS, SLICES, Verdict, judge
from calibrant.tallies import error
from calibrant.tracking.record import Record


@dataclass(frozen=True, repr=False)
class AuditResult(AnalysisResult):
    """Whether a model's scores can be trusted, as `calibrant.audit` finds it.

    Attributes:
        verdict: "calibrated", "inconclusive", or a fault: "overconfident", "underconfident",
            "too_high", "too_low" or "miscalibrated". None for a raw score.
        fault: Whether any fault is proven: overall, or in a range of scores, a class, a slice, a
            segment or a period. None if the score is raw, or no slice can be judged.
        finding, next_step: The conclusion and what to do about it, in words.
        informative: Whether higher scores go with more positives, beyond noise.
        metrics: Each figure by name, such as "ece", "brier" and "auroc". NaN if undefined.
            A detector also has "precision", "ap", "laece" and "d_ece".
        intervals: The 95% interval of each figure that has one.
        basis: What the verdict rests on: p_value, debiased_error, error_bound and tolerance.
        bins, slices, classes: Frames with a row for each bin, slice and predicted class.
        segments: With `search`, a row for each segment that is proven wrong, worst first.
        periods: With `time` and `every`, a row for each period, in order.
        questions: With errors or COCO files, the score against each question it may answer.
        rows, dropped: How many rows were audited, and how many were left out as missing.
        notes: What was left out, and why any figure is undefined.
        tally: None, or for a large source, its `cells` and the most `error` that they can give.

    Its plots are "reliability", "confidence", "corp" and "risk". With periods there are also
    "trend" and "trend_ece", with segments "segments", and with errors "tolerances".
    """

    FIGURES = (
        *METRICS,
        *detectors.MEANINGS,
        "verdict",
        "fault",
        "informative",
        "behaves_like",
        "faulty_slices",
        "faulty_segments",
        "rows",
        "dropped",
        *trend.FIGURES,
    )
    SOMETIMES = tuple(detectors.MEANINGS)

    rows: int
    dropped: int
    question: Question
    verdict: Verdict | None
    fault: bool | None
    informative: bool
    finding: str
    next_step: str
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    basis: dict[str, float]
    bins: pl.DataFrame
    slices: pl.DataFrame
    classes: pl.DataFrame
    notes: list[str]
    periods: pl.DataFrame = hidden()
    segments: pl.DataFrame = hidden()
    searched: list[str] = hidden()
    questions: Questions | None = hidden()
    steps: Steps = hidden()
    mendable: bool = hidden()

    @property
    def behaves_like(self) -> str | None:
        """The question that the score answers: "present", "visible", "right" or "overlap"."""
        return self.questions.behaves_like if self.questions else None

    @property
    def needs_calibrator(self) -> bool:
        ranks = self.informative or self.intervals["auroc"][0] > 0.5
        if self.faulty_periods:
            return ranks and trend.faulty_since(self.periods) is not None
        in_a_tag = self.dataset.origin.columns.multilabel and count_faulty(self.classes)
        return bool(ranks and (self.mendable or in_a_tag)) or bool(self.mend_by)

    @property
    def mend_by(self) -> dict[str, str]:
        """The options with which a calibrator reads the columns that have a fault."""
        return wording.mend_by(self.dataset, self.slices, self.classes, self.segments)

    @property
    def faulty_segments(self) -> int | None:
        """How many segments the search reports. None if there was no search."""
        return self.segments.height if self.segments.width else None

    @property
    def faulty_periods(self) -> int | None:
        """How many periods have a fault. None if there are none, or none can be judged."""
        return count_faulty(self.periods)

    @property
    def latest(self) -> dict[str, Any]:
        """The last period's figures. They are undefined if a recent window ends with no rows."""
        return trend.latest(self.periods, self.dataset.origin.columns)

    def figures(self) -> dict[str, Figure]:
        found = super().figures()
        if not self.segments.width:
            del found["faulty_segments"]
        return {n: v for n, v in found.items() if self.periods.height or n not in trend.FIGURES}

    @property
    def faulty_slices(self) -> int | None:
        """How many slices have a fault. None if there are none, or none can be judged."""
        return count_faulty(self.slices)

    @property
    def main_figures(self) -> Mapping[str, float]:
        return self.metrics

    def page(self) -> Page:
        from calibrant.analyses.audit.page import page

        return page(self)

    def to_dict(self) -> dict[str, Any]:
        more: dict[str, Any] = {}
        if "verdict" in self.slices:
            more["faulty_slices"] = self.faulty_slices
        if self.segments.width:
            more |= {"segments": self.segments, "faulty_segments": self.faulty_segments}
        if self.periods.height:
            more |= {"periods": self.periods, "faulty_periods": self.faulty_periods}
        if asked := self.questions:
            more |= {
                "behaves_like": asked.behaves_like,
                "questions": asked.table,
                "known_wrong": asked.known_wrong,
                "tolerances": asked.tolerances,
                "best_within": asked.best_within,
            }
        return super().to_dict() | plain(more)

    def record(self, page: Page | None = None) -> Record:
        record = super().record(page)
        record.curves |= trend.curves(self.periods)
        add_predictions(record, self.dataset, identity_of(self.dataset))
        return record


def _share_of_each(dataset: Dataset, options: Audit) -> float:
    """Slices, periods and a search divide one share of the chance of a false alarm."""
    known = dataset.tallied.names if dataset.tallied else list(filter(dataset.has, DIVISIONS))
    return options.share(dataset) / (len(known) + bool(dataset.attribute_names("search")))


def _segments(dataset: Dataset, options: Audit) -> tuple[pl.DataFrame, list[str], list[str]]:
    """And the columns that could be searched, and notes."""
    if not dataset.attribute_names("search"):
        return pl.DataFrame(), [], []
    share = SEGMENTS * _share_of_each(dataset, options)
    rows, sampled = error.sample_of(dataset, "The segments, and their numbers of rows, are from")
    grids, notes = grids_of(rows.attributes("search").values(), rows.predictions.count)
    found = segments_of(rows.predictions, grids, options.tolerance, share)
    return found, [grid.axis.column for grid in grids], [*notes, *sampled]


def _parts(
    role: str,
    dataset: Dataset,
    ranking: tuple[Predictions, Array],
    edges: Array | None,
    options: Audit,
) -> pl.DataFrame:
    """A row for each "slice" or "period"."""
    if divided := dataset.divided(role):
        ranked, codes, names = ranking[0], divided[0][ranking[1]], divided[1]
    elif dataset.tallied and (view := dataset.predictions.view(role)) is not None:
        ranked, names = rank(view)[0], dataset.tallied.names[role]
        codes = cast(Array, ranked.predicted)
    else:
        return pl.DataFrame()
    share = SLICES * _share_of_each(dataset, options)
    judged = None if edges is None else judge(ranked, options.tolerance, codes, len(names), share)
    return slice_table(ranked, codes, names, edges, judged)


def _questions(
    dataset: Dataset, ranking: tuple[Predictions, Array], bins: int
) -> tuple[Questions | None, list[str]]:
    """And a note, if they rest on a sample."""
    if not dataset.other_questions:
        return None, []
    dataset, notes = error.sample_of(dataset, "Which question the score answers was judged on")
    ranked, rows = rank(dataset.predictions) if notes else ranking
    roles = [*dataset.other_questions, *(["error"] if dataset.within else [])]
    others = {role: dataset.column(role)[rows] for role in roles}
    return which_question(ranked, others, dataset.within, bins), notes


def audit(dataset: Dataset, options: Audit) -> AuditResult:
    check_bins(options.bins, options.binning)
    if dataset.average_precision is None:
        return _audit(dataset, options)
    with ThreadPoolExecutor(1) as pool:  # AP takes nearly as long as all the rest
        given = dataset, dataset.predictions, options.bins, dataset.origin.calibrator
        own, found = pool.submit(detectors.figures, *given), _audit(dataset, options)
    intervals = found.intervals | detectors.intervals(dataset, found.intervals)
    return replace(found, metrics=found.metrics | own.result(), intervals=intervals)


def _audit(dataset: Dataset, options: Audit) -> AuditResult:
    bins, binning, tolerance = options.bins, options.binning, options.tolerance
    predictions = dataset.predictions
    ranked, rows = rank(predictions)
    raw, share = ranked.scale == "raw", options.share(dataset)

    finest = ranked if predictions.finest is predictions else predictions.finest
    edges = None if raw else bin_edges(finest.probability, finest.weight, bins, binning)
    found = None if raw else diagnose(predictions, tolerance, ranking=(ranked, rows), share=share)
    slices, periods = (_parts(role, dataset, (ranked, rows), edges, options) for role in DIVISIONS)
    periods, classes = trend.in_order(periods), pl.DataFrame()
    if (apart := by_predicted_class(predictions, ranked, rows)) is not None:
        predicted, names = apart.predicted, dataset.class_names
        assert predicted is not None and names
        names = names if predictions.classes else names[: predicted.max() + 1]
        classes = slice_table(apart, predicted, names, edges, found and found.by_class)
        classes = classes.rename({"slice": "class"})
    questions, sampled = _questions(dataset, (ranked, rows), bins)
    del rows, apart
    segments, searched, of_search = _segments(dataset, options)

    figures = measure(predictions, bins, binning, ranked=ranked, intervals=True)
    informative = is_informative(ranked, options.seed)
    verdict = found and found.verdict
    auroc = figures.metrics["auroc"], figures.intervals["auroc"]
    mend_by = wording.mend_by(dataset, slices, classes, segments)
    parts = "segment" if segments.height else "slice" if count_faulty(slices) else ""
    step = wording.next_step(found, dataset, informative, *auroc, parts, bool(mend_by))
    step = trend.next_step(periods) or step
    if dataset.slip:
        step = f"If the columns are as you meant them: {step}"
    stopped = list(filter(None, [trend.stopped(periods, dataset.origin.columns)]))
    notes = [
        *stopped,
        *dataset.cautions,
        *dataset.notes,
        *explain_gaps(predictions, figures.metrics),
    ]
    notes += [*explain_intervals(figures.metrics, figures.intervals), *of_search]
    notes += [*error.note(dataset, bins, binning), *sampled, *wording.shared_alarms(share)]
    return AuditResult(
        rows=predictions.cases,
        dropped=dataset.dropped,
        question=predictions.question,
        verdict=verdict,
        fault=None if raw else bool(segments.height) or any_fault(verdict, slices, periods),
        informative=informative,
        finding=wording.finding(found, dataset),
        next_step=step,
        metrics=figures.metrics,
        intervals=figures.intervals,
        basis=found.basis if found else {},
        bins=figures.bins,
        slices=slices,
        classes=classes,
        periods=periods,
        segments=segments,
        searched=searched,
        notes=notes,
        questions=questions,
        steps=figures.steps,
        mendable=found is None or found.mendable,
        dataset=dataset,
        tally=error.describe(dataset, bins, binning),
        options=options,
    )
