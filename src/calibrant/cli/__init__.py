"""The command line. Heavy libraries are imported inside each command, so that help is instant."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Group, Parameter

from calibrant import __version__
from calibrant.analyses import ANALYSES
from calibrant.batch import Evaluate
from calibrant.cli import (
    apply,
    config,
    example,
    networks,
    presets,
    rerun,
    runs,
    schedule,
    sweep,
    ui,
    usage,
    worker,
)
from calibrant.cli.analyses import command_for
from calibrant.cli.run import run as run_config
from calibrant.cli.suggestion import with_command
from calibrant.errors import CalibrantError, UnnamedColumns, printable
from calibrant.runtime.interrupts import interruptible

app = App(
    name="calibrant",
    help="Can this model's confidence be trusted, and if not, what fixes it?",
    version=__version__,
    help_format="plaintext",
    help_flags=["--help", "-h", usage.ALL],
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
COMMANDS: dict[str, list[Any]] = {
    "Your predictions": [*map(command_for, (*ANALYSES, Evaluate)), apply.apply, example.example],
    "Studies": [run_config, sweep.sweep, presets.presets, config.config, networks.networks],
    "Past runs": [runs.runs, rerun.rerun],
    "Services": [ui.ui, schedule.schedule, worker.worker],
}
for _place, _title in enumerate(COMMANDS):
    _group = Group(_title, sort_key=_place)
    for _order, _command in enumerate(COMMANDS[_title]):
        app.command(_command, group=_group, sort_key=_order)


def _run(arguments: list[str]) -> None:
    with usage.for_arguments(arguments):
        app(arguments, exit_on_error=False, print_error=False)


def run(arguments: Sequence[str]) -> int:
    """Exit codes: 0 done, 1 failed while running, 2 bad input or usage, 3 a gate tripped."""
    try:
        interruptible(lambda: _run(list(arguments)))
    except CycloptsError as error:
        asked = " ".join(["calibrant", *(error.command_chain or ())])
        has_surplus = str(error).startswith("Unused Tokens")
        hint = " If a pattern gave these, put it in quotes." if has_surplus else ""
        return _fail(f"{error}{hint}\nSee {asked} --help.", 2)
    except UnnamedColumns as error:
        return _fail(with_command(error, arguments), 2)
    except CalibrantError as error:
        return _fail(str(error), error.exit_code)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        place = f": {error.filename}" if error.filename else ""
        return _fail(f"{error.strerror or error}{place}.", 1)
    except MemoryError:
        return _fail("There is not enough memory for this input.", 1)
    return 0


def _fail(message: str, code: int) -> int:
    print(printable(message), file=sys.stderr)
    return code


def main() -> None:
    # Imports and JSON make many objects that all last, so collecting often only costs time.
    gc.set_threshold(100_000)
    code = run(sys.argv[1:])
    gc.freeze()  # or the interpreter visits every object once more as it ends
    sys.exit(code)
