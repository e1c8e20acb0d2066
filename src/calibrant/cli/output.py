"""What commands print, and the options that govern it."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from calibrant.core.errors import CalibrantError, InputError
from calibrant.core.files import check_writable, to_json, write_text

if TYPE_CHECKING:
    from rich.console import Console

    from calibrant.flows.options import Outcome
    from calibrant.report.page import Page

Json = Annotated[
    bool, Parameter(name="--json", help="Print one JSON document instead.", show_default=False)
]


@Parameter(name="*", group="Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    json: Json = False
    report: Path | None = None
    """Write a self-contained HTML page."""

    def check(self, *inputs: str | Path | None) -> None:
        if self.report:
            check_new(self.report, inputs, "Name another file for --report.")

    def give(self, document: dict[str, Any], page: "Page") -> None:
        if self.report:
            from calibrant.report.html import html

            write_text(self.report, html(page))
        if self.json:
            print(to_json(document))
            return
        from calibrant.report.text import show

        show(page, console())
        lines = []
        if report := self.report or document.get("report"):
            lines.append(f"Report: {report}")
        if "run_id" in document:
            lines.append(f"MLflow: {command()} ui")
        if lines:
            print("", *lines, sep="\n")


def check_new(target: Path, inputs: tuple[str | Path | None, ...], advice: str) -> None:
    check_writable(target)
    if target.exists() and any(p and os.path.exists(p) and target.samefile(p) for p in inputs):  # noqa: PTH110
        raise InputError(f"{target} is an input of this command, and would be lost. {advice}")


def command() -> str:
    """How to call this program again, as it was called this time."""
    path = Path(sys.argv[0])
    return (
        "calibrant"
        if path.name != "calibrant" or str(path.parent) in os.get_exec_path()
        else shlex.quote(sys.argv[0])
    )


def console() -> "Console":
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else 120, highlight=False)


@contextmanager
def _progress() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    from calibrant.core import interrupts, progress

    errors = Console(stderr=True)
    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(
        *columns,
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
        refresh_per_second=4,
    )

    class Display:
        def stage(self, name: str, total: int | None) -> None:
            for old in bar.task_ids:
                bar.remove_task(old)
            self.task = bar.add_task(name, total=total)
            if bar.disable:
                print(f"{name}...", file=sys.stderr, flush=True)

        def advance(self, amount: int) -> None:
            bar.advance(self.task, amount)

    progress.listener = Display()
    if not bar.disable:
        interrupts.last_words["terminal"] = bar.stop
        bar.start()
    try:
        with redirect_stdout(sys.stderr):  # a user's own network may print
            yield
    finally:
        progress.listener = None
        if not bar.disable:
            bar.stop()


def quiet_prefect() -> None:
    """Its logs go to its server. In the terminal, they would bury the result under tracebacks."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def give_flow(work: "Callable[[], Outcome]", output: Output) -> None:
    """Run a flow under a progress bar, and show what it found even if it then failed."""
    from calibrant.core.interrupts import interruptible

    quiet_prefect()
    # A flow's threads already fill the cores. Plotting holds the interpreter for long spells, and
    # by default each small tensor operation beside it would wait 5 ms for its turn.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.setswitchinterval(2e-4)
    try:
        with _progress():
            outcome = interruptible(work)
    except CalibrantError as error:
        if found := getattr(error, "outcome", None):
            output.give(found.document, found.page)
        raise
    output.give(outcome.document, outcome.page)
