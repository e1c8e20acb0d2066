"""What commands print, and the options that govern it."""

import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.errors import printable
from calibrant.files import to_json

if TYPE_CHECKING:
    from rich.console import Console

    from calibrant.analyses.outcome import Outcome
    from calibrant.report.page import Page

File = Annotated[
    str,
    Parameter(
        allow_leading_hyphen=True,
        help="CSV, TSV, Parquet, Arrow, JSON Lines, xlsx, npy or npz. Also a folder, a quoted "
        "pattern, an object store's URL, an MLflow run's id, or - for standard input.",
    ),
]
Json = Annotated[
    bool, Parameter(name="--json", help="Print one JSON document instead.", show_default=False)
]


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    json: Json = False
    report: Path | None = None
    """Write a self-contained HTML page."""
    table: Annotated[tuple[Path, ...], Parameter(show_default=False)] = ()
    """Write the main table as .md, .tex or .csv. Name the file after another to get that one."""
    plot: Annotated[tuple[Path, ...], Parameter(show_default=False)] = ()
    """Write the first plot as .svg, .pdf or .png. Name the file after another to get that one."""

    def check(self) -> None:
        if self.table or self.plot:
            from calibrant.report import export

            for path in self.table:
                export.check_table_path(path)
            for path in self.plot:
                export.check_plot_path(path)
        if self.report:
            from calibrant.report.html import check_path

            check_path(self.report)

    def write(self, page: Page) -> list[str]:
        """Returns a line for each table and plot."""
        from calibrant.report import export

        if self.report:
            from calibrant.report.html import write_report

            write_report(page, self.report)
        tables = [f"Table: {path} ({export.write_table(page, path)})" for path in self.table]
        plots = [f"Plot: {path} ({export.write_plot(page, path)})" for path in self.plot]
        return list(map(printable, tables + plots))

    def show(self, outcome: Outcome) -> None:
        lines = self.write(outcome.page()) if self.report or self.table or self.plot else []
        if self.json:
            print(to_json(outcome.document))
            return
        from calibrant.report.text import show

        show(outcome.page(with_reasons=False), console())  # they follow, as the error
        if report := self.report or outcome.where.get("report"):
            lines.append(f"Report: {report}")
        if run := outcome.where.get("run_id"):
            lines.append(f"MLflow: {command()} ui (run {run[:8]})")
        if lines:
            print("", *lines, sep="\n")


TERMINAL = Output()


def command() -> str:
    """How to call this program again, as it was called this time."""
    path = Path(sys.argv[0])
    return (
        "calibrant"
        if path.name != "calibrant" or str(path.parent) in os.get_exec_path()
        else shlex.quote(sys.argv[0])
    )


def console() -> Console:
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else 120, highlight=False)
