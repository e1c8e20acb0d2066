"""calibrant run"""

import os
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from calibrant.cli.output import TERMINAL, Output
from calibrant.cli.progress import progress_bar
from calibrant.errors import CalibrantError

if TYPE_CHECKING:
    from calibrant.conf.schema import Config
    from calibrant.flows.options import Options

Arguments = Annotated[
    str,
    Parameter(
        name="CONFIG", help="A preset or a YAML file, then overrides: train.steps=500 seeds=[0,1]."
    ),
]
Fresh = Annotated[bool, Parameter(help="Train, or evaluate, again what is already kept.")]
Scheduler = Annotated[
    str | None, Parameter(help="Share the work among this Dask scheduler's workers.")
]


def run(
    *arguments: Arguments,
    fresh: Fresh = False,
    scheduler: Scheduler = None,
    output: Output = TERMINAL,
) -> None:
    """Run a study, or an analysis written in YAML, and log it to MLflow."""
    from calibrant.conf.loader import load, source_and_overrides
    from calibrant.flows.options import Options

    overrides = source_and_overrides(arguments)[1]
    launch(load(arguments), Options(fresh=fresh, scheduler=scheduler, overrides=overrides), output)


def quiet_prefect() -> None:
    """Its logs go to its server. In the terminal, they would bury the result under tracebacks."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def launch(config: Config, options: Options, output: Output) -> None:
    """Run a flow under a progress bar, and show what it found even if it then failed."""
    from calibrant.flows import launch
    from calibrant.runtime.tuning import take_over_process

    quiet_prefect()
    take_over_process()
    output.check()
    try:
        with progress_bar():
            outcome = launch.run(config, options)
    except CalibrantError as error:
        if error.outcome:
            output.show(error.outcome)
        raise
    output.show(outcome)
