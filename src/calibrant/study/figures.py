"""One network's figures. Its predictions go down the same road as a user's file."""

from typing import Any

import numpy as np
import polars as pl
import torch

from calibrant import formats, metrics
from calibrant.analyses.audit import Audit
from calibrant.analyses.audit.scores import AuditResult
from calibrant.calibrators import METHODS, Calibrator
from calibrant.conf.recipe import Job
from calibrant.conf.schema import Eval
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import FitError
from calibrant.numerics.arrays import Array, sigmoid
from calibrant.stats import selection
from calibrant.stats.intervals import standard_error
from calibrant.study.ideal import Observer
from calibrant.study.training.variants import variant_of

Figures = dict[str, float]
CALIBRATORS = [name for name in METHODS if name != "none"]
SCORES = ("ece", "brier", "log_loss", "auroc")
CLIP = 0.05


def scored(prefix: str, rows: Predictions | None, bins: int) -> Figures:
    if rows is None:
        return {f"{prefix}/{name}": np.nan for name in SCORES}
    given = rows.truth, rows.given
    options = {"ece": {"bins": bins}}
    return {
        f"{prefix}/{n}": getattr(metrics, n)(*given, scale=rows.scale, **options.get(n, {}))
        for n in SCORES
    }


def audited(found: AuditResult, table: pl.DataFrame) -> Figures:
    rows, visible = found.dataset.predictions, table["visible"].to_numpy()
    error = table["error"].to_numpy().astype(np.float64)

    def mean(values: Array) -> float:
        return float(values.mean()) if len(values) else np.nan

    some = visible.any()
    figures = {
        "good_rate": mean(rows.outcome),
        "median_error_visible": float(np.median(error[visible])) if some else np.nan,
        "mean_error_removed": mean(error[~visible & np.isfinite(error)]),
        "confidence_visible": mean(rows.probability[visible]),
        "confidence_removed": mean(rows.probability[~visible]),
        "auroc_visible": metrics.auroc(rows.outcome[visible], rows.score[visible], scale="logit")
        if some
        else np.nan,
    }
    assert found.questions
    others = {line["question"]: line for line in found.questions.table.to_dicts()}
    return figures | {
        "best_within": found.questions.best_within or np.nan,
        "present/ece": others["present"]["ece"],
        "visible/ece": others["visible"]["ece"],
        "visible/auroc": others["visible"]["auroc"] or np.nan,
    }


def of_each_method(
    fitting: Dataset, test: Predictions, bins: int
) -> tuple[Figures, dict[str, Calibrator]]:
    """Each calibrator's figures on the test set, and the calibrators."""
    figures, fitted = Figures(), {}
    for method in (m for m in selection.methods_for(fitting.predictions) if m in CALIBRATORS):
        try:
            fitted[method] = selection.fit(method, fitting.predictions)
        except FitError:  # a saturated head may have no temperature
            figures |= scored(method, None, bins)
            continue
        fitted[method].columns_ = list(fitting.score_columns)
        figures |= scored(method, selection.applied(fitted[method], test), bins)
    return figures, fitted


def of_keypoints(found: AuditResult) -> list[dict[str, Any]]:
    """Each keypoint's verdict and figures, in their own order."""
    rows = found.slices.select(
        pl.col("slice").cast(pl.Int64).alias("keypoint"),
        "verdict",
        "ece",
        "auroc",
        confidence="mean_score",
        good_rate="observed",
    )
    return rows.sort("keypoint").to_dicts()


def against_ideal(job: Job, table: pl.DataFrame, observer: Observer, within: float) -> Figures:
    seen = table.head(len(observer.visible))
    position = torch.tensor(seen.select("x", "y").to_numpy())
    error, visible = (
        torch.tensor(seen["error"].to_numpy()),
        torch.tensor(seen["visible"].to_numpy()).float(),
    )
    perfect = variant_of(job.variant, job.recipe).ideal
    ideal = perfect.expectation(observer, position, job.recipe.target).double().numpy()
    target = perfect.target(error, visible, job.recipe.target).double().numpy()
    head = sigmoid(seen["logit"].to_numpy())
    excess = (head - target) ** 2 - (ideal - target) ** 2
    return {
        "ideal/distance": float(np.abs(head - ideal).mean()),
        "ideal/excess_brier": float(excess.mean()),
        "ideal/excess_brier_error": standard_error(
            Predictions(head, target), excess - excess.mean()
        ),
        "ideal/auroc": metrics.auroc(error < within, observer.hit(position, within)),
    }


def of_intervals(table: pl.DataFrame) -> Figures:
    """The `spread` head's 90% intervals along x."""
    table = table.filter(pl.col("true_x").is_not_nan())
    found = Audit().run(formats.read(table, Columns(label="true_x", mean="x", std="std"))).metrics
    return {f"interval/{name}": found[name] for name in ("coverage", "factor")}


def of_overfitting(training: Predictions, test: Predictions, bins: int) -> Figures:
    """Two tempting fixes that do not work: fitting on the training images, and clipping."""
    figures = {
        "train/good_rate": training.mean(training.outcome),
        "train/confidence": training.mean(training.probability),
    }
    if training.classes:
        return figures
    return (
        figures
        | scored("fitted_on_train", selection.applied(selection.fit("platt", training), test), bins)
        | scored("clipped", test.rescored(test.probability.clip(CLIP, 1 - CLIP)), bins)
    )


def during_training(history: dict[str, torch.Tensor], settings: Eval) -> list[dict[str, float]]:
    if "probe_step" not in history:
        return []
    probes = zip(
        history["probe_step"].tolist(),
        history["probe_logit"],
        history["probe_error"] < settings.good_within,
        strict=True,
    )
    return [
        {
            "step": step,
            "confidence": float(logit.sigmoid().mean()),
            "good_rate": float(good.float().mean()),
            "ece": metrics.ece(good, logit, scale="logit", bins=settings.bins),
        }
        for step, logit, good in probes
    ]
