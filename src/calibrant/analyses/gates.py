"""`fail_if` conditions, such as `fault`, `ece>0.05` and `verdict!=calibrated`."""

import math
import operator
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from calibrant.calibrators import METHODS, Segments
from calibrant.errors import GateError, InputError, listing, shorten, suggest
from calibrant.stats.questions import MEANINGS
from calibrant.stats.verdict import Verdict

MOST_REASONS = 20
CHANGE = "change."
"""Before a figure's name, its change since the baseline."""

WORDS = {
    "verdict": get_args(Verdict),
    "fault": ("true", "false"),
    "promoted": ("true", "false"),
    "informative": ("true", "false"),
    "behaves_like": (*MEANINGS, "inconclusive"),
    "method": (*METHODS, Segments.method),
}
"""The figures that are not numbers, and the values that each can have."""

NEEDS = {
    "calibrated.": "evaluate with --fit",
    "latest.": "an audit with --every",
    "faulty_segments": "an audit with --search",
}

SIGNS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}


class Gate(NamedTuple):
    name: str
    sign: str
    limit: float | str

    def reason(self, figures: Mapping[str, Any]) -> str | None:
        """Why this gate trips, if it does. An undefined or infinite figure always trips it."""
        value, text = figures.get(self.name), f"{self.name}{self.sign}{self.limit}"
        if self.name.endswith("fault") and self[1:] == ("==", "true"):
            text = self.name
        if value is None or (isinstance(value, float) and not math.isfinite(value)):
            return f"{text} ({self.name} is undefined or infinite)"
        shown = str(value).lower() if isinstance(self.limit, str) else f"{value:.6g}"
        holds = SIGNS[self.sign](shown if isinstance(self.limit, str) else value, self.limit)
        found = "one is proven" if text == self.name else f"{self.name} is {shown}"
        return f"{text} ({found})" if holds else None


def parse(conditions: Iterable[str], names: Collection[str]) -> list[Gate]:
    return [_parse(text, names) for text in conditions]


def changes_of(names: Collection[str]) -> list[str]:
    return [CHANGE + name for name in names if name.rpartition(".")[2] not in WORDS]


def _parse(text: str, names: Collection[str]) -> Gate:
    quoted = f'The condition "{shorten(text)}"'
    text = text.replace("/", ".")  # as MLflow spells calibrated/ece
    if re.fullmatch(r"(\w+\.)?fault", text.strip().lower()):
        text += "==true"
    if not (match := re.fullmatch(rf"([\w.:-]+)\s*({'|'.join(SIGNS)})\s*(\S+)", text.strip())):
        raise InputError(
            f"{quoted} should read like fault, 'ece>0.05' or 'verdict!=calibrated', in quotes."
        )
    name, sign, limit = match[1].lower(), match[2], match[3].lower()
    name = next((known for known in names if known.lower() == name), name)
    if name not in names:
        for start, needs in NEEDS.items():
            if name.removeprefix(CHANGE).startswith(start) and not any(
                n.startswith(start) for n in names
            ):
                raise InputError(f"{quoted} names no figure. Only {needs} has that one.")
        raise InputError(
            f"{quoted} names no figure.{suggest(name, names) or ' Use ' + listing(names)}"
        )
    if words := WORDS.get(name.rpartition(".")[2]):
        if limit not in words or sign not in ("=", "==", "!="):
            raise InputError(f"{quoted} needs == or != and one of {listing(words)}.")
        return Gate(name, sign, limit)
    try:
        if math.isfinite(number := float(limit)):
            return Gate(name, sign, number)
    except ValueError:
        pass
    raise InputError(f"{quoted} must compare {name} with a number.")


def tripped(gates: Iterable[Gate], figures: Mapping[str, Any], place: str = "") -> list[str]:
    reasons = [reason for gate in gates if (reason := gate.reason(figures))]
    return [f"{reason} at {place}" for reason in reasons] if place else reasons


def enforce(reasons: Sequence[str]) -> None:
    if reasons:
        more = f"; and {len(reasons) - MOST_REASONS:,} more" if len(reasons) > MOST_REASONS else ""
        raise GateError(f"Gate tripped: {'; '.join(reasons[:MOST_REASONS])}{more}.")
