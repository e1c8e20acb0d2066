"""One network's predictions, and then its figures, plots and MLflow record."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
from safetensors.torch import save

from calibrant.analyses.audit import Audit
from calibrant.analyses.calibrate.fitting import chosen_for
from calibrant.analyses.logged import of_network
from calibrant.batch.scoring import Scores, score
from calibrant.conf.loader import settings_of, spelled
from calibrant.errors import shorten
from calibrant.report.canvas import stamped
from calibrant.report.page import Plot
from calibrant.study import figures
from calibrant.study.code import trainer_version
from calibrant.study.held_out import HeldOut
from calibrant.study.logged import WEIGHTS
from calibrant.study.network_plots import plots_of
from calibrant.study.planning import Network
from calibrant.study.predict import predict
from calibrant.study.training.sources import source_of
from calibrant.study.training.trainer import Trained
from calibrant.tracking.record import Record


class Predicted:
    """No dataclass, for the reason in `tasks.steps`."""

    def __init__(self, trained: Trained, tables: dict[str, pl.DataFrame]) -> None:
        self.trained = trained
        self.tables = tables
        """For the test and calibration images, and for a fixed training set if there is one."""


@dataclass(frozen=True)
class Findings:
    """What the study's summary needs of one network. It is small, so that all can be kept."""

    network: Network
    failure: str = ""
    row: dict[str, Any] = field(default_factory=dict)
    probes: list[dict[str, Any]] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    scores: Scores = field(default_factory=Scores)
    keypoints: list[dict[str, Any]] = field(default_factory=list)
    bins: pl.DataFrame | None = None
    """Those of its reliability plot, if the report shows its `plots`."""


def predictions(network: Network, trained: Trained, images: HeldOut) -> Predicted:
    job, splits = network.job, {"test": images.test, "calibration": images.calibration}
    if count := job.recipe.data.train_images:
        splits["train"] = source_of(job.recipe.data, job.recipe.params).sample(
            "train", count, job.seed
        )
    tables = {name: pl.DataFrame(predict(job, trained.weights, of)) for name, of in splits.items()}
    return Predicted(trained, tables)


def evaluate(network: Network, predicted: Predicted, images: HeldOut) -> tuple[Findings, Record]:
    (point, job, _), trained, test = network, predicted.trained, predicted.tables["test"]
    study, record = point.config, Record()
    within, bins = study.eval.good_within, study.eval.bins
    datasets = {name: of_network(t, within) for name, t in predicted.tables.items()}

    chosen = chosen_for(datasets["calibration"], study.eval.calibrator)
    found, scores, *_ = score(datasets["test"], Audit(bins=bins), chosen)
    rows = datasets["test"].predictions
    mended, calibrators = figures.of_each_method(datasets["calibration"], rows, bins)
    record.metrics = {name: v for name, v in scores.figures.items() if isinstance(v, float)}
    classifies, keypoints = (
        "label" in test,
        figures.of_keypoints(found) if "keypoint" in test else [],
    )
    record.metrics |= ({} if classifies else figures.audited(found, test)) | mended
    if images.observer:
        record.metrics |= figures.against_ideal(job, test, images.observer, within) | images.best
    if "std" in test.columns:
        record.metrics |= figures.of_intervals(test)
    if "train" in datasets:
        record.metrics |= figures.of_overfitting(datasets["train"].predictions, rows, bins)

    probes, steps = figures.during_training(trained.history, study.eval), trained.history["step"]
    for name, losses in zip(("location", "confidence"), trained.history["loss"].T, strict=True):
        if name == "confidence" or not classifies:
            record.curves[f"loss/{name}"] = list(zip(steps.tolist(), losses.tolist(), strict=True))
    for name in ("confidence", "good_rate", "ece") if probes else ():
        record.curves[f"probe/{name}"] = [(int(probe["step"]), probe[name]) for probe in probes]

    identity: dict[str, Any] = {"variant": job.variant, "seed": job.seed}
    words = {name: getattr(found, name) for name in ("verdict", "informative", "behaves_like")}
    words["method"] = chosen.method
    settings = settings_of(study, without=("variants", "seeds"))
    record.params = identity | settings
    record.tags = words | {"device": trained.device, "precision": trained.precision}
    record.tags["version.training"] = trainer_version()[:16]
    record.add_predictions("predictions.parquet", test)
    record.add_predictions("calibration.parquet", predicted.tables["calibration"])
    record.add_json("audit.json", found.to_dict())
    record.add_json("config.json", study.model_dump())
    record.files[WEIGHTS] = save(trained.weights)
    for name, calibrator in calibrators.items():
        record.add_calibrator(name, calibrator, "calibrators/", after=f"{name}/")
    first, subject = next(iter(images.test)), shorten(job.variant.rpartition(":")[2], 16)
    drawn = [
        record.add_plot(stamped(plot, network.name))
        for plot in plots_of(found, test, first, within, subject)
    ]

    identity = {"point": point.label} | identity
    axes = {key: spelled(value) for key, value in point.overrides.items() if key not in identity}
    on_page = not point.overrides and job.seed == study.seeds[0]
    items = test["image"].n_unique() if keypoints else found.rows
    row = identity | axes | words | {"images": items} | record.metrics
    record.metrics |= {f"keypoint/{own['keypoint']}/ece": own["ece"] for own in keypoints}
    probes, keypoints = ([identity | line for line in lines] for lines in (probes, keypoints))
    findings = Findings(network, "", row, probes, scores=scores, keypoints=keypoints)
    return replace(findings, plots=drawn, bins=found.bins) if on_page else findings, record
