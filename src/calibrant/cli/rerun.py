"""calibrant rerun"""

from typing import Annotated

from cyclopts import Parameter

from calibrant.cli.output import TERMINAL, Output
from calibrant.cli.run import Fresh, Scheduler, launch


def rerun(
    run: Annotated[str, Parameter(help="The run's id, or its start, as calibrant runs shows it.")],
    /,
    *overrides: Annotated[str, Parameter(help="Settings to change, as in bins=20.")],
    fresh: Fresh = False,
    scheduler: Scheduler = None,
    output: Output = TERMINAL,
) -> None:
    """Repeat a run with its settings, seeds and window, and show how its figures moved.

    It saves and registers no calibrator, unless you set out= or register= again.
    """
    from calibrant.conf.logged import config_of
    from calibrant.flows.options import Options

    options = Options(fresh=fresh, scheduler=scheduler, overrides=overrides)
    launch(config_of(run, overrides), options, output)
