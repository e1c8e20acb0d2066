"""The public face. Each function takes lists, or NumPy, polars, pandas or torch arrays."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibrant.analysis import audit as auditing
from calibrant.analysis import compare as comparing
from calibrant.analysis import coverage, repair
from calibrant.analysis import threshold as thresholding
from calibrant.core import checks
from calibrant.core.binning import Binning
from calibrant.core.columns import Question, Scale
from calibrant.core.errors import InputError, listing
from calibrant.core.evidence import Evidence
from calibrant.core.files import write_text
from calibrant.core.predictions import Predictions
from calibrant.core.ranges import Ranges
from calibrant.report import pages
from calibrant.report.page import Page

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result:
    """Prints as the terminal summary, and shows as the report in a notebook."""

    def page(self) -> Page:
        raise NotImplementedError

    def plot(self, kind: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw one of the report's plots, by default the first, and return its axes."""
        known = {plot.name: plot for plot in self.page().plots}
        if (plot := known.get(kind or next(iter(known), ""))) is None:
            raise InputError(f"There is no such plot. This result has: {listing(known) or 'none'}.")
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=plot.size, layout="constrained")[1]
        assert callable(plot.draw)
        plot.draw(ax)
        return ax

    def report(self, path: Path | str) -> None:
        """Write one self-contained HTML page."""
        from calibrant.report.html import html

        write_text(path, html(self.page()))

    def _repr_html_(self) -> str:
        from calibrant.report.html import html

        return html(self.page(), whole=False)

    def __repr__(self) -> str:
        from rich.console import Console

        from calibrant.report.text import show

        show(self.page(), Console(file=(out := io.StringIO()), width=100, force_jupyter=False))
        return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


class AuditResult(Result, auditing.Audit):
    def page(self) -> Page:
        return pages.audit_page(self)


class CoverageResult(Result, coverage.Coverage):
    def page(self) -> Page:
        return pages.coverage_page(self)


class RepairResult(Result, repair.Repair):
    def page(self) -> Page:
        return pages.repair_page(self)


class ThresholdResult(Result, thresholding.Threshold):
    def page(self) -> Page:
        return pages.threshold_page(self)


class ComparisonResult(Result, comparing.Comparison):
    def page(self) -> Page:
        return pages.comparison_page(self)


def _audited(evidence: Evidence, by: Any, **options: Any) -> AuditResult:
    sliced = replace(evidence, slices=None if by is None else checks.categories(by, "slice"))
    return AuditResult(**vars(auditing.audit(sliced, **options)))


def audit(
    y_true: Any,
    y_prob: Any,
    *,
    question: Question | None = None,
    scale: Scale = "probability",
    groups: Any = None,
    weights: Any = None,
    by: Any = None,
    bins: int = 10,
    binning: Binning = "width",
    tolerance: float | None = None,
    seed: int = 0,
) -> AuditResult:
    """Can these scores be trusted, and if not, what is wrong with them?

    One score a row is P(y_true = 1). With `question="correct"` it is confidence in a prediction,
    and `y_true` says whether that was right. A 2-D score has a column for each class.
    `groups` names rows that are not independent, and `by` names slices to audit one by one.
    `tolerance` is the mean error that still counts as calibrated.
    """
    rows = Predictions.check(
        y_true, y_prob, scale=scale, question=question, weights=weights, groups=groups
    )
    return _audited(Evidence(rows), by, bins=bins, binning=binning, tolerance=tolerance, seed=seed)


def audit_errors(
    error: Any,
    y_prob: Any,
    *,
    within: float,
    visible: Any = None,
    present: Any = None,
    scale: Scale = "probability",
    groups: Any = None,
    weights: Any = None,
    by: Any = None,
    **options: Any,
) -> AuditResult:
    """Audit confidence that `error < within`, and say what the score `behaves_like`.

    The other options are those of `audit`.
    """
    evidence = Evidence.from_errors(
        error, y_prob, within, visible, present, scale=scale, groups=groups, weights=weights
    )
    return _audited(evidence, by, **options)


def audit_intervals(
    y_true: Any,
    *,
    mean: Any = None,
    std: Any = None,
    lower: Any = None,
    upper: Any = None,
    level: float | None = None,
    groups: Any = None,
    weights: Any = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> CoverageResult:
    """Do a regression's intervals hold the truth as often as they claim?

    Give a Gaussian's `mean` and `std`, or `lower` and `upper` bounds with their `level`.
    """
    bounds = {"mean": mean, "std": std, "lower": lower, "upper": upper}
    ranges = Ranges.check(y_true, bounds, level, groups=groups, weights=weights)
    return CoverageResult(**vars(coverage.audit_ranges(ranges, tolerance=tolerance, seed=seed)))


def calibrate(
    y_true: Any,
    y_prob: Any,
    *,
    method: str = "auto",
    test: tuple[Any, Any] | None = None,
    question: Question | None = None,
    scale: Scale = "probability",
    groups: Any = None,
    weights: Any = None,
    bins: int = 10,
    cutoffs: Sequence[float] = (0.5, 0.8),
    top: float = 0.05,
    seed: int = 0,
) -> RepairResult:
    """Choose and fit a calibrator (`.calibrator`), and score it on rows that did not fit it.

    Those are `test=(y_true, y_prob)` if given, and otherwise come from cross-validation.
    """
    rows = Predictions.check(
        y_true, y_prob, scale=scale, question=question, weights=weights, groups=groups
    )
    held_out = None if test is None else Predictions.check(*test, scale=scale, question=question)
    found = repair.calibrate(
        rows, held_out, method=method, bins=bins, cutoffs=cutoffs, top=top, seed=seed
    )
    return RepairResult(**vars(found))


def threshold(
    y_true: Any,
    y_prob: Any,
    *,
    precision: float,
    confidence: float = 0.95,
    scale: Scale = "probability",
    groups: Any = None,
    weights: Any = None,
) -> ThresholdResult:
    """The lowest cutoff whose precision is at least `precision`, with the given confidence."""
    rows = Predictions.check(y_true, y_prob, scale=scale, weights=weights, groups=groups)
    return ThresholdResult(**vars(thresholding.threshold(rows, precision, confidence=confidence)))


def compare(
    y_true: Any,
    a: Any,
    b: Any,
    *,
    y_true_b: Any = None,
    question: Question | None = None,
    scale: Scale = "probability",
    groups: Any = None,
    weights: Any = None,
    bins: int = 10,
    cutoffs: Sequence[float] = (),
    seed: int = 0,
) -> ComparisonResult:
    """Two models' scores on the same cases: each figure's difference, B − A, with its interval.

    Pass `y_true_b` when the outcome depends on the model, as being right does.
    """
    first, second = (
        Predictions.check(
            truth, score, scale=scale, question=question, weights=weights, groups=groups
        )
        for truth, score in ((y_true, a), (y_true if y_true_b is None else y_true_b, b))
    )
    found = comparing.compare(first, second, paired=True, bins=bins, cutoffs=cutoffs, seed=seed)
    return ComparisonResult(**vars(found))
