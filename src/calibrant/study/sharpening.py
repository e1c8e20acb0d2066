"""The sharpening demonstration: a fault that AUROC and accuracy cannot see."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from calibrant.analysis.audit import Audit, audit
from calibrant.calibrators import Temperature
from calibrant.conf.schema import Sharpening
from calibrant.core.arrays import logit
from calibrant.core.evidence import Evidence
from calibrant.core.predictions import Predictions
from calibrant.report import plots
from calibrant.report.page import Page, Plot, Table
from calibrant.report.pages import S_SHAPE


def sharpen(config: Sharpening, strength: float) -> tuple[Audit, dict[str, Any]]:
    rng = np.random.default_rng(config.seed)
    truth = rng.beta(2, 2, config.rows)
    outcome = rng.random(config.rows) < truth
    logits = strength * logit(truth)
    found = audit(Evidence(Predictions.check(outcome, logits, scale="logit")), bins=config.bins)
    temperature = Temperature("logit").fit(logits, outcome).temperature_
    return found, {
        "strength": strength,
        "verdict": found.verdict,
        **found.metrics,
        "temperature": temperature,
    }


def sharpening_page(results: list[tuple[Audit, dict[str, Any]]]) -> Page:
    shown = (
        "strength",
        "verdict",
        "gap_low",
        "gap_high",
        "brier",
        "auroc",
        "accuracy",
        "temperature",
    )
    table = pl.DataFrame([row for _, row in results]).select(shown)
    table = table.with_columns(
        pl.col("strength").cast(pl.Float64).cast(pl.String),
        pl.col("temperature").round(2).cast(pl.String),
    )
    return Page(
        "Sharpening: calibrated probabilities, with their odds raised to a power",
        [
            "AUROC and accuracy are the same at every strength, "
            "which is why the fault goes unseen.",
            "The signed gaps show it: (−, +) is overconfident and (+, −) underconfident. "
            "A fitted temperature undoes it.",
        ],
        [
            Table("Figures", table.rename({"temperature": "T"})),
            *(
                Plot(
                    f"reliability_{i}",
                    S_SHAPE,
                    partial(
                        plots.reliability,
                        bins=found.bins,
                        question="positive",
                        subject=f"strength {row['strength']:g}",
                    ),
                    (3.4, 3.6),
                )
                for i, (found, row) in enumerate(results)
            ),
        ],
    )
