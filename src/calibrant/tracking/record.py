"""What one MLflow run holds."""

import io
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from calibrant.core.files import to_json, write_text
from calibrant.report.canvas import png
from calibrant.report.html import html
from calibrant.report.page import Page, Plot

PREDICTIONS_VERSION = "1"


@dataclass
class Record:
    name: str
    folder: Path
    """Its files become the run's artifacts."""
    params: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, Any] = field(default_factory=dict)
    curves: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    calibrators: dict[str, Path] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path

    def add_json(self, name: str, document: Any) -> None:
        write_text(self.path(name), to_json(document))

    def add_table(self, name: str, table: pl.DataFrame) -> None:
        write_text(self.path(name), table.write_csv())

    def add_predictions(self, name: str, table: pl.DataFrame) -> None:
        # Through memory, so that a full disk raises an OSError and not one of polars' own.
        table.write_parquet(
            data := io.BytesIO(), metadata={"calibrant.predictions": PREDICTIONS_VERSION}
        )
        self.path(name).write_bytes(data.getbuffer())

    def add_plot(self, plot: Plot) -> Plot:
        """Returns the plot as drawn, so that a page need not draw it again."""
        self.path(f"plots/{plot.name}.png").write_bytes(image := png(plot))
        return Plot(plot.name, plot.caption, image, plot.size)

    def add_page(self, page: Page) -> Page:
        blocks = [
            self.add_plot(block) if isinstance(block, Plot) else block for block in page.blocks
        ]
        drawn = replace(page, blocks=blocks)
        write_text(self.path("report.html"), html(drawn))
        return drawn
