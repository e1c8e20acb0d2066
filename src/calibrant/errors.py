"""The errors that users see. Each carries the exit code of the command that it ends."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from types import MappingProxyType
from typing import Any, get_args


class CalibrantError(Exception):
    """Something failed while running."""

    exit_code = 1
    outcome: Any = None
    """What a flow found before it failed, if it got that far."""


class TrackingError(CalibrantError):
    """MLflow could not be used, which may pass."""


class InputError(CalibrantError, ValueError):
    """The input or the usage is wrong."""

    exit_code = 2


class FitError(InputError):
    """The calibrator has no best fit on these rows."""


class UnnamedColumns(InputError):
    """The options do not name the score, or what happened."""

    guess: Mapping[str, str] = MappingProxyType({})
    """The options that the source's columns suggest."""
    advice = ""
    """The line that leads to them."""


class GateError(CalibrantError):
    """A `fail_if` condition holds."""

    exit_code = 3


@contextmanager
def only_some_rows() -> Iterator[None]:
    """An error raised within has counted its bad rows in one block of a source, not in all."""
    try:
        yield
    except InputError as error:
        text = re.sub(r"\(([\d,]+ such \w+\))", r"(at least \1", str(error))
        error.args = (re.sub(r"^([\d,]+) (slices is past)", r"\1 or more \2", text),)
        raise


def check_choice(value: object, choices: Any, name: str) -> None:
    """`choices` is a `Literal`."""
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {listing(get_args(choices))}, not {value!r}.")


def check_between(value: float, low: float, high: float, name: str) -> None:
    if not low < value < high:
        raise InputError(f"{name} must lie strictly between {low:g} and {high:g}, not {value}.")


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest of `known`, or nothing when none is near."""
    folded = {other.casefold(): other for other in known}
    near = get_close_matches(name.casefold()[:200], folded, n=1, cutoff=0.55)
    return f' Did you mean "{folded[near[0]]}"?' if near else ""


def shorten(text: object, most: int = 60) -> str:
    text = str(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def listing(names: Iterable[object], most: int = 25) -> str:
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shorten(name) for name in names[:most]) + more


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Control characters, which a terminal would obey, spelled out."""
    unsafe = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(unsafe, lambda found: ascii(found[0])[1:-1], text)
