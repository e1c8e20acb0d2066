"""The result of a batch."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import polars as pl

from calibrant.analyses import gates
from calibrant.analyses.result import PINNED, Figure, Result
from calibrant.batch import CALIBRATED, SEED, blocks, wording
from calibrant.batch.evaluation import Evaluated
from calibrant.batch.leaderboard import Entrant, Leaderboard
from calibrant.batch.plan import Item, Plan
from calibrant.batch.scoring import FINDINGS
from calibrant.errors import count, shorten
from calibrant.files import plain
from calibrant.report import reliability
from calibrant.report.canvas import COLOURS
from calibrant.report.export import as_csv
from calibrant.report.page import Page, Plot, Table
from calibrant.report.tables import HEADLINE
from calibrant.stats.figures import METRICS
from calibrant.stats.verdict import FAULTS
from calibrant.tracking.record import Record

MOST_NOTES = 10


@dataclass(frozen=True, repr=False)
class BatchResult(Result):
    """Many files' figures, and their models ranked, as `calibrant.evaluate` gives them.

    Attributes:
        leaderboard: A frame with a row for each model in each condition, best first: its fields,
            `seeds`, `best`, each figure's mean, and its standard deviation as spread/NAME.
        comparisons: A row for each pair of models in each condition: the `difference` B − A in the
            ranking figure, its interval from `low` to `high`, and whether `a_is_better`.
        files: A row for each file: its fields, figures, `run_id`, and any `error`.
        evaluated, reused: How many files were audited now, and how many were unchanged.
        run_id: The MLflow run that has them all as its children.
        failures: What was wrong with each file that failed.

    Gates are checked on each file. Those on a change read the leaderboard's means.
    """

    FIGURES = (
        *METRICS,
        *FINDINGS,
        *(f"calibrated.{name}" for name in (*HEADLINE, "verdict", "fault", "method")),
    )

    name: str
    run_id: str
    plan: Plan
    found: Mapping[Item, Evaluated]
    board: Leaderboard

    @classmethod
    def of(cls, name: str, run_id: str, plan: Plan, found: Mapping[Item, Evaluated]) -> Self:
        found = {item: found[item] for item in plan.items}
        entrants = [  # the files that fit calibrators are of the least interest
            Entrant(item.model, item.condition, scores)
            for item in sorted(found, key=lambda item: item.fits)
            if (scores := found[item].scores)
        ]
        rank, with_seeds = plan.items[0].options.rank, SEED in plan.fields
        return cls(name, run_id, plan, found, Leaderboard.of(entrants, rank, with_seeds=with_seeds))

    @property
    def reused(self) -> int:
        return sum(bool(found.reused_from) for found in self.found.values())

    @property
    def evaluated(self) -> int:
        return sum(found.scores is not None for found in self.found.values()) - self.reused

    @property
    def failures(self) -> list[str]:
        return [
            found.problem if item.source in found.problem else f"{item.source}: {found.problem}"
            for item, found in self.found.items()
            if found.problem
        ]

    @property
    def leaderboard(self) -> pl.DataFrame:
        return self.board.to_frame()

    @property
    def comparisons(self) -> pl.DataFrame:
        return self.board.comparisons()

    @cached_property
    def files(self) -> pl.DataFrame:
        rows = [
            {**item.fields, "file": item.source, "run_id": found.run_id}
            | {"reused": bool(found.reused_from), "error": found.problem or None}
            | (found.scores.figures if found.scores else {})
            for item, found in self.found.items()
        ]
        return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)

    def to_frame(self) -> pl.DataFrame:
        """The leaderboard."""
        return self.leaderboard

    def _gathered(self, kind: str) -> list[str]:
        """The files' own "notes" or "cautions", each said once."""
        said: dict[str, list[str]] = {}
        for item, found in self.found.items():
            for text in getattr(found, kind):
                said.setdefault(text, []).append(item.source)
        audited, gathered = self.evaluated + self.reused, []
        for text, files in list(said.items())[:MOST_NOTES]:
            more = f" and {count(len(files) - 1, 'other')}" if len(files) > 1 else ""
            gathered.append(text if len(files) == audited else f"{files[0]}{more}: {text}")
        if len(said) > MOST_NOTES:
            gathered.append(f"There are {len(said) - MOST_NOTES:,} more, in each run's audit.json.")
        return gathered

    @property
    def cautions(self) -> list[str]:
        return [*wording.cautions(self.board), *self.plan.notes, *self._gathered("cautions")]

    def to_dict(self) -> dict[str, Any]:
        return plain(
            {
                "evaluated": self.evaluated,
                "reused": self.reused,
                "failures": self.failures,
                "rank": self.board.figure,
                "finding": " ".join(wording.findings(self.board)),
                "leaderboard": self.board.rows,
                "comparisons": self.comparisons,
                "files": self.files,
                "notes": [*self.cautions, *self._gathered("notes")],
            }
        )

    def gate_names(self) -> list[str]:
        return self.plan.items[0].options.gate_names()

    def has(self, figure: str, figures: Mapping[str, Figure]) -> bool:
        """A file that fits a calibrator has no figures after it."""
        return figure in figures or not figure.startswith("calibrated.")

    def tripped(self, conditions: Sequence[gates.Gate]) -> list[str]:
        reasons = []
        for item, found in self.found.items():
            if found.scores:
                figures = {n.replace("/", "."): v for n, v in found.scores.figures.items()}
                applying = [gate for gate in conditions if self.has(gate.name, figures)]
                reasons += gates.tripped(applying, figures, item.name)
        return reasons

    def figures(self) -> dict[str, Figure]:
        """A batch has none of its own: see `figures_by_point`."""
        return {}

    def figures_by_point(self) -> dict[str, dict[str, Figure]]:
        """For each row of the leaderboard, the means of its headline figures."""
        found, names = {}, [*HEADLINE, *(CALIBRATED + name for name in HEADLINE)]
        for row in self.board.rows:
            label = ", ".join(
                [row["model"], *(f"{name}={row[name]}" for name in self.board.fields)]
            )
            is_mended = row.get(f"{CALIBRATED}brier") is not None
            found[label] = {
                name.replace("/", "."): math.nan if row[name] is None else row[name]
                for name in names
                if name in HEADLINE or is_mended
            }
        return found

    def metric_name(self, figure: str, point: str = "") -> str:
        """Two models must not get one name when the characters that MLflow refuses are left out."""
        plain_text = point.replace(", ", "_").replace("=", "-")
        safe = "".join(c if c.isalnum() or c in "._-" else "_" for c in plain_text).strip(".")[:120]
        mark = "" if safe == plain_text else f" {hashlib.sha256(point.encode()).hexdigest()[:6]}"
        return super().metric_name(figure, safe + mark)

    def settings(self) -> dict[str, Any]:
        return {"kind": "evaluate"}

    def pinned(self) -> dict[str, Any]:
        """Those that all files share."""
        used = {n: {getattr(item.settled.columns, n) for item in self.plan.items} for n in PINNED}
        return {name: values.pop() for name, values in used.items() if len(values) == 1}

    def record(self, page: Page | None = None) -> Record:
        record = super().record(page)
        record.metrics |= {"evaluated": self.evaluated, "reused": self.reused}
        for name, frame in (("leaderboard", self.leaderboard), ("files", self.files)):
            record.files[f"{name}.csv"] = as_csv(frame).encode()
        return record

    def _faults(self) -> list[str]:
        def tally(start: str) -> str:
            verdicts = [
                f.scores.figures.get(f"{start}verdict") for f in self.found.values() if f.scores
            ]
            counted = Counter(filter(None, verdicts)).most_common()
            said = ", ".join(f"{n:,} {verdict.replace('_', ' ')}" for verdict, n in counted)
            return said.replace("inconclusive", "inconclusive (no fault is shown)")

        before, after = tally(""), tally(CALIBRATED)
        said = [f"The files' verdicts: {before}."] if before else []
        if after:
            said.append(
                f"With the calibrators fitted on {self.plan.items[0].options.fit}: {after}."
            )
        return [" ".join(said)] if said else []

    def _next_step(self) -> list[str]:
        if fit := self.plan.items[0].options.fit:
            return [f"Each calibrator is in MLflow, in the run of its file with {fit}."]
        if not any(f.scores and f.scores.figures["verdict"] in FAULTS for f in self.found.values()):
            return []
        return [
            "To see what a calibrator would mend, give each model a file of other held-out rows, "
            "and name those files with --fit, as in --fit split=val."
        ]

    def _curves(self) -> list[Plot]:
        start, drawn = CALIBRATED if self.board.figure.startswith(CALIBRATED) else "", []
        first = {
            (item.model, item.condition): found
            for item, found in reversed(list(self.found.items()))
            if start in found.curves
        }
        for place, contest in enumerate(self.board.contests[: wording.MOST_CONDITIONS]):
            leading = [m for m in contest.models if (m, contest.condition) in first][: len(COLOURS)]
            own = {model: first[model, contest.condition] for model in leading}
            if own:
                tables = {
                    shorten(m, 200): pl.DataFrame(found.curves[start]) for m, found in own.items()
                }
                subject = shorten(wording.spelled(contest.condition), 36)
                question = next(found.scores.question for found in own.values() if found.scores)
                draw = partial(
                    reliability.curves, tables=tables, question=question, subject=subject
                )
                caption = f"The leading models{', calibrated' if start else ''}"
                caption += ", each at its first seed." if self.board.with_seeds else "."
                drawn.append(Plot(blocks.plot_name("reliability", place), caption, draw))
        return drawn

    def page(self) -> Page:
        work = f"{self.evaluated:,} evaluated, {self.reused:,} reused"
        if failed := len(self.failures):
            work += f", {failed:,} with an error"
        title = f"{self.name}: {count(len(self.found), 'file')} ({work})"
        if not self.board.rows:
            return Page(title, ["No file could be evaluated."])
        figures = ["rows", "verdict", "ece", "brier", "auroc"]
        figures += [CALIBRATED + name for name in ("method", "verdict", "ece", "brier")]
        files = self.files.select(*self.plan.fields, *(n for n in figures if n in self.files))
        return Page(
            title,
            [*wording.findings(self.board), *self._faults(), *self.cautions, *self._next_step()],
            [
                blocks.leaderboard(self.board),
                *blocks.plots(self.board),
                *self._curves(),
                blocks.comparisons(self.board),
                Table(
                    "Files", files, brief=False, values=self.files, users_columns=self.board.fields
                ),
            ],
            self._gathered("notes"),
        )
