"""The command to run, when the one that was typed names no columns."""

import json
import shlex
from collections.abc import Sequence

from calibrant.analyses import ANALYSES
from calibrant.batch import Evaluate
from calibrant.cli.output import command
from calibrant.errors import UnnamedColumns


def with_command(error: UnnamedColumns, typed: Sequence[str]) -> str:
    if not error.guess:
        return str(error)
    added = []
    for name, value in error.guess.items():
        if typed[0] not in [Evaluate.kind, *(analysis.kind for analysis in ANALYSES)]:
            added.append(f"columns.{name}={value if value.isidentifier() else json.dumps(value)}")
        elif value.startswith("-"):
            added.append(f"--{name}={value}")
        else:
            added += [f"--{name}", value]
    end = typed.index("--") if "--" in typed else len(typed)
    words = shlex.join([*typed[:end], *added, *typed[end:]])
    return f"{error}\n{error.advice}\n  {command()} {words}"
