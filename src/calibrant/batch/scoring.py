"""What a batch, and so a study, finds out about one set of predictions."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import polars as pl

from calibrant.analyses.audit import Audit
from calibrant.analyses.audit.scores import AuditResult
from calibrant.batch import CALIBRATED
from calibrant.calibrators import Calibrator
from calibrant.data.columns import Question
from calibrant.data.dataset import Dataset
from calibrant.data.identity import Identity, identity_of
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError
from calibrant.formats.calibrated import check_classes
from calibrant.formats.stream import Stream
from calibrant.report.reliability import to_show
from calibrant.report.tables import HEADLINE
from calibrant.stats import selection
from calibrant.stats.diagnosis import diagnose
from calibrant.stats.figures import measure, rank
from calibrant.stats.noise import Noise, noise_of
from calibrant.stats.reliability import reliability
from calibrant.stats.verdict import FAULTS
from calibrant.tallies.streams import tallied
from calibrant.tallies.views import Plan

FINDINGS = ("verdict", "fault", "informative", "faulty_slices", "rows", "dropped")


@dataclass
class Scores:
    """It is small, so that those of a whole batch can be held."""

    figures: dict[str, Any] = field(default_factory=dict)
    """The audit's, and under calibrated/ those after a calibrator."""
    noise: dict[str, Noise] = field(default_factory=dict)
    cases: str = ""
    """Equal for the same cases, and empty if the rows do not show which they are."""
    has_ids: bool = False
    question: Question = "positive"


class Scored(NamedTuple):
    audit: AuditResult
    scores: Scores
    identity: Identity
    mended: pl.DataFrame | None = None
    """The bins to plot after the calibrator, if there is one."""


def _after(calibrator: Calibrator, dataset: Dataset, options: Audit) -> Predictions:
    if (dataset.scale, dataset.question) != (calibrator.scale, calibrator.question_):
        raise InputError("Its scores are not of the kind that the calibrator was fitted on.")
    if isinstance(dataset, Stream):
        return tallied(dataset.after(calibrator), Plan(options.bins, sample=False)).predictions
    check_classes(dataset, calibrator)
    return selection.applied(
        calibrator, dataset.in_class_order(tuple(calibrator.columns_)).predictions
    )


def score(dataset: Dataset, options: Audit, calibrator: Calibrator | None = None) -> Scored:
    """The audit, and its figures with their noise, before and after any calibrator."""
    found, binned = cast(AuditResult, options.run(dataset)), (options.bins, options.binning)
    identity = identity_of(found.dataset)
    figures = {name: getattr(found, name) for name in FINDINGS} | found.metrics
    noise = noise_of(found.dataset.predictions, found.metrics, identity, *binned)
    scores = Scores(
        figures, noise, dataset.origin.cases or identity.digest, identity.has_ids, found.question
    )
    if calibrator is None:
        return Scored(found, scores, identity)
    rows = _after(calibrator, dataset, options)
    ranking = rank(rows)
    after: dict[str, Any] = measure(rows, *binned, ranked=ranking[0], only=HEADLINE).metrics
    verdict = diagnose(
        rows, options.tolerance, ranking=ranking, share=options.share(dataset)
    ).verdict
    after |= {"verdict": verdict, "fault": verdict in FAULTS, "method": calibrator.method}
    figures |= {CALIBRATED + name: value for name, value in after.items()}
    noise |= {CALIBRATED + n: v for n, v in noise_of(rows, after, identity, *binned).items()}
    return Scored(
        found,
        scores,
        identity,
        to_show(ranking[0], reliability(ranking[0], *binned)[0], options.binning),
    )
