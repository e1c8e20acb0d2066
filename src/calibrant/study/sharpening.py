"""The sharpening demonstration: a fault that AUROC and accuracy cannot see."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from calibrant.analyses.audit import Audit
from calibrant.analyses.audit.scores import AuditResult, audit
from calibrant.analyses.result import Result
from calibrant.calibrators import Temperature
from calibrant.conf.schema import Sharpening
from calibrant.data import roles
from calibrant.files import plain
from calibrant.numerics.arrays import logit
from calibrant.report import reliability
from calibrant.report.canvas import paint
from calibrant.report.page import Page, Plot, Table
from calibrant.tracking.record import Record


@dataclass(frozen=True)
class Sharpened:
    """The audit at one strength, and the temperature that undoes it."""

    strength: float
    found: AuditResult
    temperature: float

    def row(self) -> dict[str, Any]:
        start = {"strength": self.strength, "verdict": self.found.verdict}
        return start | self.found.metrics | {"temperature": self.temperature}

    def record(self) -> Record:
        metrics = self.found.metrics | {"temperature": self.temperature}
        record = Record({"strength": self.strength}, metrics, {"verdict": self.found.verdict})
        record.add_plot(self.found.page().plots[0])
        return record


def sharpen(config: Sharpening, strength: float) -> Sharpened:
    rng = np.random.default_rng(config.seed)
    truth = rng.beta(2, 2, config.rows)
    outcome = rng.random(config.rows) < truth
    logits = strength * logit(truth)
    found = audit(roles.from_labels(outcome, logits, scale="logit"), Audit(bins=config.bins))
    return Sharpened(strength, found, Temperature("logit").fit(logits, outcome).temperature_)


@dataclass(frozen=True, repr=False)
class SharpeningResult(Result):
    strengths: list[Sharpened]

    def to_frame(self) -> pl.DataFrame:
        return pl.DataFrame([entry.row() for entry in self.strengths])

    def to_dict(self) -> dict[str, Any]:
        variants = {f"{entry.strength:g}": entry.row() for entry in self.strengths}
        return plain({"trained": 0, "reused": 0, "train_seconds": 0.0, "variants": variants})

    def page(self) -> Page:
        table = self.to_frame().select(
            pl.col("strength").cast(pl.Float64).cast(pl.String),
            *("verdict", "gap_low", "gap_high", "brier", "auroc", "accuracy"),
            T=pl.col("temperature").round(2).cast(pl.String),
        )
        tables = {f"strength {entry.strength:g}": entry.found.bins for entry in self.strengths}
        together = partial(reliability.curves, tables=tables, question="positive")
        blocks: list[Table | Plot] = [
            Table("Figures", table),
            Plot("reliability", reliability.S_SHAPE, together),
        ]
        for number, entry in enumerate(self.strengths):
            subject, bins = f"strength {entry.strength:g}", entry.found.bins
            draw = partial(paint, reliability.plot("", "", bins, "positive", subject))
            blocks.append(Plot(f"reliability_{number}", reliability.S_SHAPE, draw, (3.4, 3.6)))
        lead = [
            "AUROC and accuracy are the same at every strength, "
            "which is why the fault goes unseen.",
            "The signed gaps show it: (−, +) is overconfident and (+, −) underconfident. "
            "A fitted temperature undoes it.",
        ]
        title = "Sharpening: calibrated probabilities, with their odds raised to a power"
        return Page(title, lead, blocks)
