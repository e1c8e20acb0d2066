"""The one audit: figures, intervals, a verdict, and what to do."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from calibrant.analysis import wording
from calibrant.analysis.figures import explain_gaps, explain_intervals, measure, rank
from calibrant.analysis.informative import is_informative
from calibrant.analysis.intervals import Interval
from calibrant.analysis.questions import Questions, ask
from calibrant.analysis.slices import slice_table
from calibrant.analysis.verdict import judge, verdict_cells
from calibrant.core import checks
from calibrant.core.binning import Binning, bin_edges, check_bins
from calibrant.core.columns import Question
from calibrant.core.evidence import Evidence
from calibrant.core.files import plain
from calibrant.core.gates import AUDIT_NAMES, FAULTS
from calibrant.core.isotonic import Steps
from calibrant.core.predictions import Predictions


@dataclass(frozen=True, repr=False)
class Audit:
    rows: int
    dropped: int
    question: Question
    verdict: str | None
    """None for a raw score, which claims no probability."""
    informative: bool
    finding: str
    next_step: str
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    basis: dict[str, float]
    """What the verdict rests on: `p_value`, `debiased_error`, `error_bound` and `tolerance`."""
    bins: pl.DataFrame
    slices: pl.DataFrame
    classes: pl.DataFrame
    """For several classes, a slice for each predicted class."""
    questions: Questions | None
    notes: list[str]
    steps: Steps = field(compare=False)
    evidence: Evidence = field(compare=False)

    @property
    def behaves_like(self) -> str | None:
        return self.questions.behaves_like if self.questions else None

    @property
    def needs_calibrator(self) -> bool:
        return self.informative and (self.verdict is None or self.verdict in FAULTS)

    @property
    def faulty_slices(self) -> int | None:
        """None when no slices were judged, so that a gate on it cannot pass by default."""
        return _faulty(self.slices)

    def gated(self) -> dict[str, Any]:
        """What a `fail_if` condition can read."""
        return {n: self.metrics[n] if n in self.metrics else getattr(self, n) for n in AUDIT_NAMES}

    def to_dict(self) -> dict[str, Any]:
        hidden = ("questions", "steps", "evidence")
        document = {name: value for name, value in vars(self).items() if name not in hidden}
        document["intervals"] = defined(self.intervals)
        if self.faulty_slices is not None:
            document["faulty_slices"] = self.faulty_slices
        if asked := self.questions:
            document |= {
                "behaves_like": asked.behaves_like,
                "questions": asked.table,
                "known_wrong": asked.known_wrong,
                "tolerances": asked.tolerances,
                "best_within": asked.best_within,
            }
        return plain(document)


def _faulty(slices: pl.DataFrame) -> int | None:
    return int(slices["verdict"].is_in(FAULTS).sum()) if "verdict" in slices else None


def defined(intervals: dict[str, Interval]) -> dict[str, Interval | None]:
    return {name: ends if np.isfinite(ends).all() else None for name, ends in intervals.items()}


def audit(
    evidence: Evidence,
    *,
    bins: int = 10,
    binning: Binning = "width",
    tolerance: float | None = None,
    seed: int = 0,
) -> Audit:
    check_bins(bins, binning)
    predictions = evidence.predictions
    ranked, rows = rank(predictions)
    raw = ranked.scale == "raw"

    edges = None if raw else bin_edges(ranked.probability, ranked.weight, bins, binning)
    slices = classes = pl.DataFrame()
    if evidence.slices:
        codes, names = evidence.slices
        checks.same_length(score=ranked.score, slice=codes)
        slices = slice_table(ranked, codes[rows], names, edges, tolerance)
    if known := predictions.classes:
        names = np.array(known.names or range(known.scores.shape[1]))
        classes = slice_table(ranked, known.predicted[rows], names, edges, tolerance).rename(
            {"slice": "class"}
        )
    questions = None
    if evidence.others:
        misses = evidence.misses and evidence.misses._replace(error=evidence.misses.error[rows])
        questions = ask(ranked, {k: v[rows] for k, v in evidence.others.items()}, misses, bins)
    del rows

    figures = measure(predictions, bins, binning, ranked=ranked, intervals=True)
    informative = is_informative(ranked, seed)
    verdict, basis, finding = _conclude(ranked, tolerance)
    auroc = figures.metrics["auroc"], figures.intervals["auroc"]
    step = wording.next_step(verdict, informative, *auroc, faulty_slices=bool(_faulty(slices)))
    notes = [*evidence.notes, *explain_gaps(predictions, figures.metrics)]
    notes += explain_intervals(figures.metrics, figures.intervals)
    if checks.look_swapped(predictions.truth, predictions.given):
        notes.append(f"{checks.SWAPPED} The truth comes first.")
    return Audit(
        rows=len(predictions),
        dropped=evidence.dropped,
        question=predictions.question,
        verdict=verdict,
        informative=informative,
        finding=finding,
        next_step=step,
        metrics=figures.metrics,
        intervals=figures.intervals,
        basis=basis,
        bins=figures.bins,
        slices=slices,
        classes=classes,
        questions=questions,
        notes=notes,
        steps=figures.steps,
        evidence=evidence,
    )


def _conclude(
    ranked: Predictions, tolerance: float | None
) -> tuple[str | None, dict[str, float], str]:
    if ranked.scale == "raw":
        return None, {}, "No verdict: a raw score claims no probability."
    cells = verdict_cells(ranked)
    found = judge(cells, ranked.question, tolerance)
    basis = {
        "p_value": float(found.p_value[0]),
        "debiased_error": float(found.error[0]),
        "error_bound": float(found.bound[0]),
        "tolerance": float(found.tolerance[0]),
    }
    return str(found.verdict[0]), basis, wording.finding(cells, found, ranked.question)
