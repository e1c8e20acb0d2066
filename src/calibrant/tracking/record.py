"""What one MLflow run holds, as a plain value."""

import io
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.files import to_json
from calibrant.report.canvas import png
from calibrant.report.page import Page, Plot

PREDICTIONS_KEY, PREDICTIONS_VERSION = "calibrant.predictions", "1"


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


class Promotion(NamedTuple):
    """An alias to move to a new version."""

    alias: str
    replaces: str | None
    """The version that it must still name, as models:/NAME/VERSION."""
    reason: str
    tags: dict[str, str]


@dataclass(repr=False)
class Record:
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    """The run's artifacts, by path."""
    models: dict[str, Calibrator] = field(default_factory=dict)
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

    def add_calibrator(self, name: str, calibrator: Calibrator, folder: str = "") -> None:
        """As a JSON file, and as a model."""
        self.add_json(f"{folder}{name}.json", calibrator.to_dict())
        self.models[name] = calibrator

    def add_plot(self, plot: Plot) -> Plot:
        """Returns the plot as drawn, so that a page need not draw it again."""
        image = self.files[f"plots/{plot.name}.png"] = png(plot)
        return replace(plot, draw=image, backdrop=None)

    def add_page(self, page: Page) -> None:
        from calibrant.report.html import html

        blocks = [self.add_plot(b) if isinstance(b, Plot) else b for b in page.blocks]
        self.files["report.html"] = html(replace(page, blocks=blocks)).encode()
