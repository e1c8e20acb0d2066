"""The audit, of scores or of a regression's intervals."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from calibrant.analyses.base import Analysis, bins_option, column_option, seed_option
from calibrant.data.columns import Columns, IntervalColumns, ScoreColumns
from calibrant.data.options import flag_of, given, option
from calibrant.errors import InputError
from calibrant.numerics.scales import Binning

if TYPE_CHECKING:
    from calibrant.analyses.audit.coverage import CoverageResult
    from calibrant.analyses.audit.scores import AuditResult
    from calibrant.data.dataset import Dataset

NIGHTS = 365


@dataclass(frozen=True, kw_only=True)
class Audit(Analysis):
    """Say whether the scores can be trusted, what is wrong with them, and what to do."""

    kind = "audit"
    common = ("by", "search")

    intervals: IntervalColumns = field(
        default=IntervalColumns(), metadata={"help": "Regression intervals"}
    )
    by: str | None = column_option("by")
    bands: int | None = column_option("bands")
    search: str | None = column_option("search")
    every: str | None = column_option("every")
    bins: int = bins_option()
    binning: Binning = option("width", "Bins of equal width, or of equal mass.")
    tolerance: float | None = option(
        None,
        "The mean error that still counts as calibrated. By default 0.02, or less for rare events.",
        gt=0,
        lt=1,
    )
    repeats: int | None = option(
        None,
        "How many such audits share the 5% chance of a false alarm. "
        f"By default 1, or {NIGHTS} with --last or on a schedule.",
        ge=1,
        le=10**6,
    )
    seed: int = seed_option()

    def columns(self, shared: ScoreColumns) -> Columns:
        return replace(super().columns(shared), **vars(self.intervals))

    def gate_names(self) -> list[str]:
        from calibrant.analyses.audit.trend import FIGURES

        absent = [*(() if self.every else FIGURES), *(() if self.search else ["faulty_segments"])]
        return [name for name in super().gate_names() if name not in absent]

    def on_schedule(self) -> Audit:
        return replace(self, repeats=self.repeats or NIGHTS)

    def share(self, dataset: Dataset) -> float:
        """This audit's share of the chance of a false alarm."""
        return 1 / (self.repeats or (NIGHTS if dataset.origin.columns.last else 1))

    def result_type(self) -> type[AuditResult | CoverageResult]:
        from calibrant.analyses.audit import coverage, scores

        return coverage.CoverageResult if given(self.intervals) else scores.AuditResult

    def run(self, *datasets: Dataset) -> AuditResult | CoverageResult:
        from calibrant.analyses.audit import coverage, scores
        from calibrant.tallies.streams import tallied
        from calibrant.tallies.views import Plan

        [dataset] = datasets
        if dataset.level is not None:
            self._refuse(("bins", "binning"), "intervals, which have no bins")
            return coverage.audit(dataset, self)
        if dataset.scale == "raw":
            self._refuse(("bins", "binning", "tolerance"), "a raw score, which has no ECE")
            if dataset.attribute_names("search"):
                raise InputError(
                    "A raw score claims no probability, so no segment of it can be wrong. "
                    "calibrate --search makes it one in each segment."
                )
        searched, sample = (
            tuple(dataset.attribute_names("search")),
            dataset.question != "multiclass",
        )
        plan = Plan(self.bins, sample=sample, seed=self.seed, attributes=searched)
        return scores.audit(tallied(dataset, plan), self)

    def _refuse(self, names: tuple[str, ...], subject: str) -> None:
        if stray := [name for name in given(self) if name in names]:
            raise InputError(f"{flag_of(stray[0])} does not apply to {subject}.")
