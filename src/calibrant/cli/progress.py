"""The progress bar of a flow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout


@contextmanager
def progress_bar() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    from calibrant.runtime import interrupts, progress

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
        interrupts.before_exit["terminal"] = bar.stop
        bar.start()
    try:
        with redirect_stdout(sys.stderr):  # a user's own network may print
            yield
    finally:
        progress.listener = None
        if not bar.disable:
            bar.stop()
