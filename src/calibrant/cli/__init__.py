"""The command line. Heavy libraries are imported inside each command, so that help is instant."""

import os
import signal
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from calibrant import __version__
from calibrant.cli import judging, mending, services, studies
from calibrant.core.errors import CalibrantError, printable

app = App(
    name="calibrant",
    help="Can this model's confidence be trusted, and if not, what fixes it?",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Your predictions": [
        judging.audit,
        mending.calibrate,
        mending.apply,
        mending.threshold,
        judging.compare,
    ],
    "Studies": [studies.run, studies.sweep, studies.presets, studies.config, studies.networks],
    "Services": [services.ui, services.schedule, services.worker],
}
for _place, _title in enumerate(COMMANDS):
    _group = Group(_title, sort_key=_place)
    for _order, _command in enumerate(COMMANDS[_title]):
        app.command(_command, group=_group, sort_key=_order)


def run(arguments: Sequence[str]) -> int:
    """Exit codes: 0 done, 1 failed while running, 2 bad input or usage, 3 a gate tripped."""
    try:
        app(list(arguments), exit_on_error=False, print_error=False)
    except CycloptsError as error:
        return _fail(
            f"{error}\nSee calibrant {' '.join(error.command_chain or ())} --help.".replace(
                "  ", " "
            ),
            2,
        )
    except CalibrantError as error:
        return _fail(str(error), error.exit_code)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        return _fail(
            f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.", 1
        )
    except MemoryError:
        return _fail("There is not enough memory for this input.", 1)
    return 0


def _fail(message: str, code: int) -> int:
    print(printable(message), file=sys.stderr)
    return code


def main() -> None:
    sys.exit(run(sys.argv[1:]))
