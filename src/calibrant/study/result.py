"""The result of a study or a sweep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from calibrant.analyses.result import Figure, Result
from calibrant.batch import blocks
from calibrant.batch.leaderboard import Entrant, Leaderboard
from calibrant.batch.summary import Summary, summarise
from calibrant.batch.wording import findings
from calibrant.conf.loader import Point, expand, settings_of, spelled
from calibrant.conf.schema import Study
from calibrant.files import plain
from calibrant.report.page import Page, Plot
from calibrant.study import wording
from calibrant.study.evaluation import Findings
from calibrant.study.pages import study_page, sweep_page
from calibrant.tracking.record import Record

WORDS = ("verdict", "behaves_like")
UNDEFINED = (
    "A figure is null where it does not apply or is undefined: no image of that kind, no full bin "
    "on that side of 0.5, or a calibrator with no best fit. Each run's audit.json gives reasons."
)


@dataclass(frozen=True, repr=False)
class StudyResult(Result):
    """`to_frame()` has a row for each network, and `summary` their means over seeds."""

    study: Study
    points: list[Point[Study]]
    networks: pl.DataFrame
    summary: Summary
    boards: dict[str, Leaderboard]
    """By the figure that they rank on: the ECE, and `eval.rank`."""
    probes: Summary
    """Figures during training, by step."""
    pictures: dict[str, list[Plot]]
    reasons: dict[str, list[str]]
    """Why networks failed, by point."""
    work: Mapping[str, float]
    """`trained`, `reused` and `train_seconds`."""

    @classmethod
    def of(cls, study: Study, found: Sequence[Findings], work: Mapping[str, float]) -> StudyResult:
        points, reasons, pictures = expand(study), dict[str, list[str]](), {}
        entrants = []
        for entry in found:
            point, job, _ = entry.network
            if entry.failure:
                reasons.setdefault(point.label, []).append(f"{job} failed: {entry.failure}")
            else:
                condition = tuple((key, spelled(value)) for key, value in point.overrides.items())
                entrants.append(Entrant(job.variant, condition, entry.scores))
            if entry.plots:
                named = [replace(plot, name=f"{job.variant}_{plot.name}") for plot in entry.plots]
                pictures[f"{job.variant}, seed {job.seed}"] = named
        networks = pl.DataFrame([e.row for e in found if e.row], infer_schema_length=None)
        probes = pl.DataFrame([probe for entry in found for probe in entry.probes])
        return cls(
            study,
            points,
            networks.fill_nan(None),
            summarise(networks, ["point", "variant", *study.axes], WORDS),
            {f: Leaderboard.of(entrants, f, with_seeds=True) for f in ("ece", study.eval.rank)},
            summarise(probes, ["point", "variant", "step"]),
            pictures,
            reasons,
            work,
        )

    @property
    def failures(self) -> list[str]:
        return [
            f"At {label}, {reason}" if self.study.is_sweep else reason
            for label, reasons in self.reasons.items()
            for reason in reasons
        ]

    @property
    def cautions(self) -> list[str]:
        if self.networks.is_empty():
            return []
        return wording.cautions(self.networks, min(p.config.eval.images for p in self.points))

    @property
    def board(self) -> Leaderboard:
        return self.boards[self.study.eval.rank]

    @property
    def leaderboard(self) -> pl.DataFrame:
        """As a batch's, with each variant as a model and each point of a sweep as a condition."""
        return self.board.to_frame()

    def to_frame(self) -> pl.DataFrame:
        return self.networks

    def _variants(self) -> dict[str, dict[str, Any]]:
        """For each point and variant: the verdict, the means, and their SDs under `spread`."""
        found: dict[str, dict[str, Any]] = {point.label: {} for point in self.points}
        names = self.summary.figures
        for mean, spread in zip(
            self.summary.mean.to_dicts(), self.summary.spread.to_dicts(), strict=True
        ):
            entry = {name: mean[name] for name in (*WORDS, *names)}
            found[mean["point"]][mean["variant"]] = entry | {
                "spread": {n: spread[n] for n in names}
            }
        return found

    def to_dict(self) -> dict[str, Any]:
        variants = self._variants()
        points = [
            {
                "overrides": point.overrides,
                "variants": variants[point.label],
                "failures": self.reasons.get(point.label, []),
            }
            for point in self.points
        ]
        notes = self.failures + self.cautions
        if any(column.has_nulls() for column in self.networks):
            notes.append(UNDEFINED)
        single = {} if self.study.is_sweep else {"variants": points[0]["variants"]}
        board: dict[str, Any] = {"rank": self.board.figure, "leaderboard": self.board.rows}
        board["comparisons"] = self.board.comparisons()
        return plain({**self.work, **single, "points": points, **board, "notes": notes})

    def figures_by_point(self) -> dict[str, dict[str, Figure]]:
        names = {name.partition(".")[2] for name in self.study.gate_names()}
        return {
            label if self.study.is_sweep else "": {
                f"{variant}.{name}": math.nan if value is None else value
                for variant, entry in variants.items()
                for name, value in entry.items()
                if name in names
            }
            for label, variants in self._variants().items()
        }

    def figures(self) -> dict[str, Figure]:
        """A sweep has none of its own: see `figures_by_point`."""
        return self.figures_by_point().get("", {})

    def settings(self) -> dict[str, Any]:
        return settings_of(self.study)

    def record(self, page: Page | None = None) -> Record:
        record = super().record(page)
        record.metrics |= self.work
        record.files["networks.csv"] = self.networks.write_csv().encode()
        return record

    def page(self) -> Page:
        study = self.study
        if self.networks.is_empty():
            return Page(f"Study {study.name}", ["No network finished."])
        shared = study.name, self.networks, self.summary, self.probes
        if study.is_sweep:
            page = sweep_page(*shared, study.axes, self.cautions)
        else:
            lead = wording.conclusion(self.networks, self.boards["ece"], study.eval.good_within)
            lead += findings(self.board) if lead and study.eval.rank != "ece" else []
            page = study_page(*shared, self.pictures, [*lead, *self.cautions])
        if all(len(contest.models) == 1 for contest in self.board.contests):
            return page
        ranked = blocks.leaderboard(self.board, model="variant", brief=not study.is_sweep)
        first, *rest = page.blocks
        return replace(page, blocks=[first, ranked, blocks.comparisons(self.board), *rest])
