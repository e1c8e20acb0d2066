"""What one MLflow run holds, as a plain value."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.errors import printable
from calibrant.files import to_json
from calibrant.report.canvas import png
from calibrant.report.page import Page, Plot
from calibrant.tracking.tags import FINDING_TAG

PREDICTIONS_KEY, PREDICTIONS_VERSION = "calibrant.predictions", "1"


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def metrics_after(start: str) -> list[str]:
    return [start + figure for figure in ("ece", "brier", "log_loss", "auroc")]


class Promotion(NamedTuple):
    """An alias to move to a new version."""

    alias: str
    replaces: str | None
    """The version that it must still name, as models:/NAME/VERSION."""
    reason: str
    tags: dict[str, str]


class Model(NamedTuple):
    calibrator: Calibrator
    metrics: Sequence[str] = ()
    """Those of its run's metrics that are of the scores after it."""


class Judged(NamedTuple):
    """Another run's model, the metrics of this run that are after it, and the data's name."""

    run_id: str
    name: str
    metrics: Sequence[str]
    data: str


@dataclass(repr=False)
class Record:
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    """The run's artifacts, by path. MLflow's Compare lists only those that are in no folder."""
    image: bytes | None = None
    """The reliability plot, for MLflow's chart view."""
    models: dict[str, Model] = field(default_factory=dict)
    judged: Judged | None = None
    register: str | None = None
    """The name to register its one model under."""
    promotion: Promotion | None = None

    def add_figure(self, name: str, value: Any) -> None:
        """A number is a metric, and a word or a flag is a tag."""
        if is_number(value):
            self.metrics[name] = float(value)
        elif value is not None:
            self.tags[name] = value

    def add_json(self, name: str, document: Any) -> None:
        self.files[name] = to_json(document).encode()

    def add_predictions(
        self, name: str, table: pl.DataFrame, about: dict[str, str] | None = None
    ) -> None:
        data, metadata = io.BytesIO(), {f"calibrant.{k}": v for k, v in (about or {}).items()}
        table.write_parquet(data, metadata={PREDICTIONS_KEY: PREDICTIONS_VERSION} | metadata)
        self.files[name] = data.getvalue()

    def add_calibrator(
        self, name: str, calibrator: Calibrator, folder: str = "", *, after: str | None = None
    ) -> None:
        """As a JSON file, and as a model. The metrics of its scores are named `after` + figure."""
        self.add_json(f"{folder}{name}.json", calibrator.to_dict())
        self.models[name] = Model(calibrator, [] if after is None else metrics_after(after))

    def add_plot(self, plot: Plot) -> Plot:
        """Returns the plot as drawn, so that a page need not draw it again."""
        image = self.files[f"{plot.name}.png"] = png(plot)
        if plot.name == "reliability":
            self.image = image
        return replace(plot, draw=image, backdrop=None)

    def add_page(self, page: Page) -> None:
        from calibrant.report.html import html

        self.tags[FINDING_TAG] = printable(page.lead[0])
        blocks = [self.add_plot(b) if isinstance(b, Plot) else b for b in page.blocks]
        self.files["report.html"] = html(replace(page, blocks=blocks)).encode()
