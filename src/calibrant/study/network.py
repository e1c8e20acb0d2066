"""Evaluating one network, and filling its MLflow record."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
from safetensors.torch import save

from calibrant.analysis.audit import Audit, audit
from calibrant.conf.loader import Point, settings_of, spelled
from calibrant.report import plots, study_plots
from calibrant.report.page import Plot
from calibrant.report.pages import BELOW
from calibrant.study import figures
from calibrant.study.images import HeldOut
from calibrant.tracking.record import Record
from calibrant.training.data import Images, training_set
from calibrant.training.fingerprint import code_version
from calibrant.training.predict import predict
from calibrant.training.settings import Job
from calibrant.training.trainer import Trained


@dataclass(frozen=True)
class Evaluated:
    row: dict[str, Any]
    probes: list[dict[str, Any]]
    plots: list[Plot]


def _plots(
    found: Audit, table: pl.DataFrame, images: Images, within: float, subject: str
) -> list[Plot]:
    confidence = found.evidence.predictions.probability
    visible, error = table["visible"].to_numpy(), table["error"].to_numpy()
    size = (3.4, 3.6)
    drawn = [
        Plot(
            "reliability",
            BELOW,
            partial(plots.reliability, bins=found.bins, question="correct", subject=subject),
            (3.4, 3.6),
        ),
        Plot(
            "visibility",
            "A position guessed for a removed target is almost never right.",
            partial(
                study_plots.by_visibility, confidence=confidence, visible=visible, subject=subject
            ),
            size,
        ),
        Plot(
            "error",
            "The first 2,000 test images.",
            partial(
                study_plots.by_error,
                confidence=confidence,
                error=error,
                visible=visible,
                within=within,
                subject=subject,
            ),
            size,
        ),
    ]
    if images.inputs.ndim == 4 and images.position.shape[1] == 2:
        frames = images.inputs[: study_plots.EXAMPLES].float().numpy()
        draw = partial(
            study_plots.examples, images=frames, table=table, confidence=confidence, subject=subject
        )
        drawn.append(Plot("examples", "The first test images.", draw, (10.4, 2.2)))
    return drawn


def evaluate(
    point: Point, job: Job, trained: Trained, images: HeldOut, record: Record
) -> Evaluated:
    settings = point.study.eval
    within, bins = settings.good_within, settings.bins

    def table_of(source: Images) -> pl.DataFrame:
        return pl.DataFrame(predict(job, trained.weights, source))

    test, calibration = table_of(images.test), table_of(images.calibration)
    found = audit(figures.evidence_of(test, within, str(job)), bins=bins)
    rows = found.evidence.predictions
    mended, calibrators, method = figures.calibrated(
        figures.evidence_of(calibration, within, str(job)).predictions, rows, bins
    )
    record.metrics = figures.audited(found, test) | mended
    if images.observer:
        record.metrics |= figures.against_ideal(job, test, images.observer, within) | images.best
    if "std" in test.columns:
        record.metrics |= figures.of_intervals(test)
    if job.recipe.data.train_images:
        seen = figures.evidence_of(
            table_of(training_set(job.recipe.data, job.seed)), within, str(job)
        )
        record.metrics |= figures.of_overfitting(seen.predictions, rows, bins)

    probes = figures.during_training(trained.history, settings)
    for name, losses in zip(("location", "confidence"), trained.history["loss"].T, strict=True):
        record.curves[f"loss/{name}"] = list(
            zip(trained.history["step"].tolist(), losses.tolist(), strict=True)
        )
    for name in ("confidence", "good_rate", "ece") if probes else ():
        record.curves[f"probe/{name}"] = [(int(probe["step"]), probe[name]) for probe in probes]

    identity: dict[str, Any] = {"variant": job.variant, "seed": job.seed}
    words = {
        "verdict": found.verdict,
        "informative": found.informative,
        "behaves_like": found.behaves_like,
        "method": method,
    }
    record.params = identity | {
        k: v for k, v in settings_of(point.study).items() if k not in ("variants", "seeds")
    }
    record.tags = words | {
        "device": trained.device,
        "precision": trained.precision,
        "version.training": code_version()[:16],
    }
    record.add_predictions("predictions.parquet", test)
    record.add_predictions("calibration.parquet", calibration)
    record.add_json("audit.json", found.to_dict())
    record.add_json("config.json", point.study.model_dump())
    record.path("weights.safetensors").write_bytes(save(trained.weights))
    for name, calibrator in calibrators.items():
        record.calibrators[name] = record.path(f"calibrators/{name}.json")
        calibrator.save(record.calibrators[name])

    identity = {"point": point.label} | identity
    axes = {key: spelled(value) for key, value in point.overrides.items() if key not in identity}
    drawn = [
        record.add_plot(plot) for plot in _plots(found, test, images.test, within, job.variant)
    ]
    return Evaluated(
        identity | axes | words | record.metrics, [identity | probe for probe in probes], drawn
    )
