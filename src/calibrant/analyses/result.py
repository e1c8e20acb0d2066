"""What every result can do: print, plot, serialise, meet gates and be logged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from calibrant.analyses import gates
from calibrant.analyses.base import Analysis
from calibrant.data.dataset import Dataset
from calibrant.data.options import given
from calibrant.errors import InputError, listing
from calibrant.files import plain
from calibrant.report.canvas import paint
from calibrant.report.page import Page
from calibrant.stats.figures import NO_GAP
from calibrant.stats.intervals import Interval
from calibrant.tracking.record import Record, is_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Figure = float | int | str | bool | None
PINNED = ("since", "until", "calibrator")


def hidden() -> Any:
    """A field that `to_dict` leaves out."""
    return field(compare=False, metadata={"hidden": True})


class Result:
    """It prints as the terminal summary, and shows as the report in a notebook."""

    FIGURES: ClassVar[tuple[str, ...]] = ()
    """The names that gates may use. Each is a key of `main_figures`, an attribute, or a dotted
    path such as before.ece."""
    SOMETIMES: ClassVar[tuple[str, ...]] = ()
    """Those of them that only some inputs have."""

    def page(self) -> Page:
        """What the terminal and the report show."""
        raise NotImplementedError

    @property
    def failures(self) -> list[str]:
        """Why each part of the work failed, if others went on without it."""
        return []

    @property
    def main_figures(self) -> Mapping[str, float]:
        return {}

    def settings(self) -> dict[str, Any]:
        """The options that gave this result."""
        return {}

    def pinned(self) -> dict[str, Any]:
        """The column options that depend on when it was run, as they then came out."""
        return {}

    def figures(self) -> dict[str, Figure]:
        """Every figure that a gate can read, by name."""
        found: dict[str, Figure] = {}
        for name in self.FIGURES:
            table, _, key = name.rpartition(".")
            if key in self.SOMETIMES and key not in self.main_figures:
                continue
            if table:
                found[name] = getattr(self, table).get(key, math.nan)
            else:
                main = self.main_figures
                found[name] = main[name] if name in main else getattr(self, name)
        return found

    def figures_by_point(self) -> dict[str, dict[str, Figure]]:
        """A sweep has figures at each of its points. Anything else has one point, with no name."""
        return {"": self.figures()}

    def has(self, figure: str, figures: Mapping[str, Figure]) -> bool:
        """Whether a point with these figures is one that a gate on `figure` is about."""
        return True

    def tripped(self, conditions: Sequence[gates.Gate]) -> list[str]:
        """Why each of these gates trips, wherever it does."""
        points = self.figures_by_point().items()
        return [
            why for point, figures in points for why in gates.tripped(conditions, figures, point)
        ]

    def metric_name(self, figure: str, point: str = "") -> str:
        """A figure's name in MLflow, which allows few characters."""
        place = "".join(c if c.isalnum() or c in "._- " else " " for c in point).strip()[:150]
        return "/".join(filter(None, [place, figure.replace(".", "/", 1)]))

    def interval(self, figure: str) -> Interval | None:
        """A figure's 95% interval, if it has one."""
        ends: Interval | None = getattr(self, "intervals", {}).get(figure)
        return ends if ends and all(map(math.isfinite, ends)) else None

    def to_frame(self) -> pl.DataFrame:
        """A row for each number: `figure`, `value`, and its 95% interval as `low` and `high`."""
        rows = [
            (name, value, *(self.interval(name) or (None, None)))
            for name, value in self.figures().items()
            if is_number(value)
        ]
        schema = {"figure": pl.String, "value": pl.Float64, "low": pl.Float64, "high": pl.Float64}
        return pl.DataFrame(rows, schema, orient="row").fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints. An undefined or infinite figure is None."""
        shown = (e.name for e in fields(self) if not e.metadata.get("hidden"))  # type: ignore[arg-type]
        document = plain({name: getattr(self, name) for name in shown})
        for name, ends in document.get("intervals", {}).items():
            document["intervals"][name] = None if None in ends else ends
        return document

    def check(self, *conditions: str) -> None:
        """Raise `GateError` if any condition holds, as `--fail-if` does.

        A condition reads like "ece>0.05" or "verdict!=calibrated". `figures()` has the names.
        """
        if not all(isinstance(condition, str) for condition in conditions):
            raise InputError(
                'Give each condition as text of its own: check("ece>0.1", "auroc<0.7").'
            )
        gates.enforce(self.tripped(gates.parse(conditions, self.gate_names())))

    def gate_names(self) -> list[str]:
        return list(
            {name: None for figures in self.figures_by_point().values() for name in figures}
        )

    def plot(self, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
        """Draw one of the report's plots, by default the first, and return its axes."""
        known = {plot.name: plot for plot in self.page().plots}
        if (plot := known.get(kind or next(iter(known), ""))) is None:
            raise InputError(f"There is no such plot. This result has: {listing(known) or 'none'}.")
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=plot.size, layout="constrained")[1]
        paint(plot, ax)
        return ax

    def report(self, path: Path | str) -> None:
        """Write one self-contained HTML page."""
        from calibrant.report.html import write_report

        write_report(self.page(), Path(path))

    def save_table(self, path: Path | str) -> None:
        """Write the main table as Markdown (.md), LaTeX (.tex) or CSV.

        For another of the report's tables, name the file after its title, as in bins.csv.
        """
        from calibrant.report.export import write_table

        write_table(self.page(), Path(path))

    def save_plot(self, path: Path | str) -> None:
        """Write the first plot as SVG, PDF or PNG. For another, name it, as in corp.pdf."""
        from calibrant.report.export import write_plot

        write_plot(self.page(), Path(path))

    def record(self, page: Page | None = None) -> Record:
        """What MLflow keeps of this result. `page` stands in for its own, if given."""
        record = Record(params=self.settings())
        for point, figures in self.figures_by_point().items():
            for name, value in figures.items():
                if is_number(value):
                    record.add_figure(self.metric_name(name, point), value)
                elif not point:
                    record.add_figure(name, value)
        record.add_json("result.json", self.to_dict())
        record.add_page(page or self.page())
        return record

    def log(self, *, prefix: str = "", step: int = 0, register: str | None = None) -> str:
        """Log the figures, plots and report to MLflow, and return the run's id.

        They go into your active run, which stays open, and nothing of yours in it is replaced:
        files go under `calibrant/`, as does a metric whose name is already in use. With no active
        run they go into a new one, at the tracking URI that you set, or else in Calibrant's store.

        Args:
            prefix: Put before each name, as in "val" for val/ece.
            step: The metrics' step, such as the epoch.
            register: Register a fitted calibrator under this name.
        """
        from calibrant.analyses.calibrate import check_model_name
        from calibrant.tracking.active import log

        record = self.record()
        if register is not None:
            check_model_name(register)
            if not record.models:
                raise InputError("Only the result of calibrate has a calibrator to register.")
            record.register = register
        return log(record, name=str(record.params.get("kind", "result")), prefix=prefix, step=step)

    def _repr_html_(self) -> str:
        from calibrant.report.html import html

        return html(self.page(), whole=False)

    def __repr__(self) -> str:
        from calibrant.report.text import as_text

        return as_text(self.page())


@dataclass(frozen=True, repr=False, kw_only=True)
class AnalysisResult(Result):
    """The result of an analysis, which knows its options and the first dataset that it read."""

    options: Analysis = hidden()
    dataset: Dataset = hidden()
    tally: dict[str, Any] | None = field(default=None, metadata={"hidden": True})
    """If the rows were tallied: the number of `cells`, and the most `error` that this can give."""

    def to_dict(self) -> dict[str, Any]:
        more = {"unmatched": self.dataset.unmatched, "tally": self.tally}
        return super().to_dict() | {name: plain(value) for name, value in more.items() if value}

    def pinned(self) -> dict[str, Any]:
        return {name: getattr(self.dataset.origin.columns, name) for name in PINNED}

    def footnotes(self, notes: Sequence[str]) -> list[str]:
        """The notes for the foot of a page, whose lead has the dataset's cautions.

        A page leaves out a gap that is undefined, and so needs no reason for it.
        """
        return [note for note in notes if note not in self.dataset.cautions and NO_GAP not in note]

    def settings(self) -> dict[str, Any]:
        origin = self.dataset.origin
        own = {name: value for name, value in vars(self.options).items() if not is_dataclass(value)}
        read = {f"columns.{name}": value for name, value in given(origin.columns).items()}
        settings = {"kind": self.options.kind, "file": origin.path, **own, **read}
        return {name: value for name, value in settings.items() if value is not None}
