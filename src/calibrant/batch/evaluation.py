"""One file of a batch: from its path to its figures and its MLflow record."""

import filecmp
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from calibrant import progress
from calibrant.analyses.calibrate.fitting import fitted_on
from calibrant.analyses.calibrate.overlap import refuse_overlap
from calibrant.analyses.logged import add_predictions
from calibrant.batch import CALIBRATED
from calibrant.batch.plan import Item
from calibrant.batch.scoring import Scores, score
from calibrant.batch.wording import spelled
from calibrant.calibrators import Calibrator
from calibrant.data.dataset import Dataset
from calibrant.errors import CalibrantError, InputError, shorten
from calibrant.formats.stream import Stream
from calibrant.report import reliability
from calibrant.report.canvas import png, stamped
from calibrant.tracking.record import Judged, Record, metrics_after
from calibrant.tracking.tags import FILES_TAG

CURVE = ("mean_score", "observed", "share")


@dataclass
class Evaluated:
    scores: Scores | None = None
    """None if the file could not be audited."""
    problem: str = ""
    """Why not, or why it has no calibrator."""
    curves: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """The bins of its reliability curve, and under calibrated/ those after its calibrator."""
    cautions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    calibrator: Calibrator | None = None
    """The one that was fitted on it."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Its run's artifacts. They are let go once they are logged."""
    key: str = ""
    run_id: str = ""
    reused_from: str = ""
    """The run that first logged it, if that was an earlier batch's."""

    @property
    def _figures(self) -> Record:
        record = Record()
        for name, value in (self.scores.figures if self.scores else {}).items():
            record.add_figure(name, value)
        return record

    @property
    def tags(self) -> dict[str, str]:
        more = {
            FILES_TAG: self.reused_from,
            "calibrator": self.calibrator and self.calibrator.method,
        }
        return {
            name: str(value)
            for name, value in (self._figures.tags | more).items()
            if value not in (None, "")
        }

    def record(self, item: Item, settings: dict[str, str], fitting_run: str = "") -> Record:
        """All but its `tags`. `fitting_run` has the calibrator that it was scored with."""
        params = {**settings, "file": item.source, **item.fields}
        record = Record(params, self._figures.metrics, files=dict(self.files))
        if self.calibrator:
            record.add_calibrator("calibrator", self.calibrator)
        if fitting_run:
            after = metrics_after(CALIBRATED)
            record.judged = Judged(fitting_run, "calibrator", after, spelled(item.condition))
        return record


def _refuse_the_fitting_rows(item: Item, dataset: Dataset) -> None:
    assert item.fitted_on
    if isinstance(dataset, Stream):  # its rows are too many to look for one by one
        paths = Path(item.source), Path(item.fitted_on.source)
        if all(map(Path.is_file, paths)) and filecmp.cmp(*paths, shallow=False):
            raise InputError(f"It is a copy of {paths[1]}, which would flatter the calibrator.")
        return
    fitting = item.fitted_on.read()
    if not isinstance(fitting, Stream):
        ours = dataset.in_class_order(fitting.score_columns).predictions
        refuse_overlap(
            fitting.predictions, ours, f"Keep the rows of {item.fitted_on.source} apart."
        )


def _evaluate(item: Item, calibrator: Calibrator | None) -> Evaluated:
    options, problem = item.options, item.problem
    dataset = item.read()
    if item.fitted_on and calibrator is None:
        problem = f"It has no calibrator, since {item.fitted_on.source} gave none."
    try:
        if calibrator:
            _refuse_the_fitting_rows(item, dataset)
    except InputError as error:
        calibrator, problem = None, str(error)
    audit, scores, identity, mended = score(dataset, options.audit, calibrator)
    found = Evaluated(scores, problem)
    found.cautions, found.notes = list(audit.dataset.cautions), audit.footnotes(audit.notes)
    try:
        if item.fits:
            found.calibrator = fitted_on(dataset, options.method, options.seed)
    except InputError as error:
        found.problem = f"No calibrator can be fitted on it. {error}"

    record = Record()
    record.add_json("audit.json", audit.to_dict())
    add_predictions(record, audit.dataset, identity)
    before = reliability.to_show(
        audit.dataset.predictions.finest, audit.bins, options.audit.binning
    )
    for start, name, bins in (("", "reliability", before), (CALIBRATED, "calibrated", mended)):
        if bins is not None and bins.height:
            subject, square = "calibrated" if start else "", reliability.Square.around([bins])
            drawn = reliability.plot(name, "", bins, audit.question, subject, square=square)
            record.files[f"{name}.png"] = png(stamped(drawn, item.name))
            found.curves[start] = bins.drop_nulls("observed").select(CURVE).to_dict(as_series=False)
    found.files = record.files
    return found


def evaluate(work: tuple[Item, Calibrator | None]) -> Evaluated:
    """The file, with the calibrator to score on it. Nothing that is wrong with it is raised."""
    try:
        with progress.muted():
            return _evaluate(*work)
    except CalibrantError as error:
        return Evaluated(problem=str(error))
    except MemoryError:
        return Evaluated(problem="There is not enough memory for it.")
    except (Exception, pl.exceptions.PanicException) as error:  # it must not cost the other files
        return Evaluated(problem=f"{type(error).__name__}: {shorten(error, 300)}")
