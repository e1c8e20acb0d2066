"""The result of a study or a sweep."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from calibrant.analyses.result import Figure, Result
from calibrant.batch import CALIBRATED, blocks
from calibrant.batch.leaderboard import Entrant, Leaderboard
from calibrant.batch.summary import Summary, summarise
from calibrant.batch.wording import findings
from calibrant.conf.loader import Point, expand, settings_of, spelled
from calibrant.conf.schema import Study
from calibrant.files import plain
from calibrant.report.page import Page, Plot
from calibrant.study import wording
from calibrant.study.evaluation import Findings
from calibrant.study.pages import plot_name, study_page, sweep_page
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
    """By the figure that they rank on: `eval.rank`, and those that the conclusion rests on."""
    probes: Summary
    """Figures during training, by step."""
    keypoints: Summary
    """Each keypoint's verdict and figures, if an image has several."""
    curves: dict[str, pl.DataFrame]
    """Each variant's bins, at the first seed."""
    pictures: dict[str, list[Plot]]
    reasons: dict[str, list[str]]
    """Why networks failed, by point."""
    work: Mapping[str, float]
    """`trained`, `reused` and `train_seconds`."""
    gpu_fault: str = ""
    """Why a GPU went unused."""

    @classmethod
    def of(
        cls, study: Study, found: Sequence[Findings], work: Mapping[str, float], gpu_fault: str = ""
    ) -> StudyResult:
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
                named = [
                    replace(plot, name=plot_name(job.variant, plot.name)) for plot in entry.plots
                ]
                pictures[f"Plots of {job.variant}, seed {job.seed}"] = named
        networks = pl.DataFrame([e.row for e in found if e.row], infer_schema_length=None)
        probes = pl.DataFrame([probe for entry in found for probe in entry.probes])
        keypoints = pl.DataFrame(
            [line for entry in found for line in entry.keypoints], infer_schema_length=None
        )
        ranked = {"ece", study.eval.rank}
        if "good_rate" not in networks:
            ranked |= {stage + name for stage in ("", CALIBRATED) for name in wording.COMPARED}
        return cls(
            study,
            points,
            networks.fill_nan(None),
            summarise(networks, ["point", "variant", *study.axes], WORDS),
            {f: Leaderboard.of(entrants, f, with_seeds=True) for f in ranked},
            summarise(probes, ["point", "variant", "step"]),
            summarise(keypoints, ["point", "variant", "keypoint"], ["verdict"]),
            {e.network.job.variant: e.bins for e in found if e.bins is not None},
            pictures,
            reasons,
            work,
            gpu_fault,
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
        smallest = min((point.config for point in self.points), key=lambda own: own.eval.images)
        unused = [f"{self.gpu_fault}, so training did not use it."] if self.gpu_fault else []
        return wording.cautions(self.networks, smallest) + unused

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
        for line in self.keypoints.mean.to_dicts():
            found[line.pop("point")][line.pop("variant")].setdefault("keypoints", []).append(line)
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
        names = {name.rpartition(".")[2] for name in self.study.gate_names()}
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

    def metric_name(self, figure: str, point: str = "") -> str:
        variant, _, name = figure.rpartition(".")
        return f"{super().metric_name('', point)}/{variant}/{name}".removeprefix("/")

    def settings(self) -> dict[str, Any]:
        return settings_of(self.study)

    def record(self, page: Page | None = None) -> Record:
        record = super().record(page)
        record.metrics |= self.work
        record.files["networks.csv"] = self.networks.write_csv().encode()
        return record

    def _conclusion(self) -> list[str]:
        settings = self.study.eval
        if "good_rate" in self.networks:
            lead = wording.conclusion(self.networks, self.boards["ece"], settings.good_within)
        else:
            lead = wording.of_losses(self.networks, self.boards, settings.calibrator)
        lead += findings(self.board) if lead and settings.rank != "ece" else []
        return lead + wording.faulty_keypoints(self.summary.mean, self.keypoints.mean)

    def page(self) -> Page:
        study = self.study
        if self.networks.is_empty():
            return Page(f"Study {study.name}", ["No network finished."])
        shared = study.name, self.networks, self.summary, self.probes
        if study.is_sweep:
            page = sweep_page(*shared, study.axes, self.cautions)
        else:
            lead = [*self._conclusion(), *self.cautions]
            lead += wording.next_step(self.networks, self.summary.mean)
            page = study_page(*shared, self.keypoints, self.curves, self.pictures, lead)
        if all(len(contest.models) == 1 for contest in self.board.contests):
            return page
        ranked = blocks.leaderboard(self.board, model="variant", brief=not study.is_sweep)
        first, *rest = page.blocks
        return replace(page, blocks=[first, ranked, blocks.comparisons(self.board), *rest])
