"""Options declared once, for the command line, YAML files and Python."""

import operator
from dataclasses import Field, field, fields
from typing import Any, Literal

from calibrant.errors import InputError
from calibrant.files import MODEL_URI, RUN_URI

Names = Literal["file", "column or file"]
BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


def option[T](default: T, help: str, *, names: Names | None = None, **bounds: float) -> T:
    """A dataclass field with its help.

    `names` says what the value refers to, so that columns are read and paths are resolved with no
    list of them elsewhere. `bounds` (ge, le, gt, lt) are checked for an analysis.
    """
    return field(default=default, metadata={"help": help, "names": names, **bounds})


def option_of(options: Any, name: str, help: str | None = None) -> Any:
    """A field with the default, help and bounds that it has in another dataclass."""
    entry = next(entry for entry in fields(options) if entry.name == name)
    return field(
        default=entry.default, metadata={**entry.metadata, "help": help or entry.metadata["help"]}
    )


def check_bounds(options: Any) -> None:
    for entry in fields(options):
        value = getattr(options, entry.name)
        bounds = {sign: entry.metadata[sign] for sign in BOUNDS if sign in entry.metadata}
        if value is not None and not all(getattr(operator, s)(value, b) for s, b in bounds.items()):
            rule = " and ".join(f"{BOUNDS[sign]} {bound:,}" for sign, bound in bounds.items())
            raise InputError(f"{entry.name} must be {rule}, not {value}.")


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def options_of(options: Any) -> list[Field[Any]]:
    """The fields of a dataclass that users set."""
    return [entry for entry in fields(options) if "help" in entry.metadata]


def given(options: Any) -> dict[str, Any]:
    """The options of a dataclass that differ from their defaults."""
    values = {entry: getattr(options, entry.name) for entry in options_of(options)}
    return {entry.name: value for entry, value in values.items() if value != entry.default}


def is_path(names: Names | None, value: object) -> bool:
    """Whether an option's value is a path. A column can be given as a .npy file instead."""
    if not isinstance(value, str) or value.startswith((MODEL_URI, RUN_URI)):
        return False
    return names == "file" or (names == "column or file" and value.lower().endswith(".npy"))


def paths(options: Any) -> dict[str, str]:
    """The options of a dataclass that name files."""
    values = vars(options)
    kinds = {entry.name: entry.metadata.get("names") for entry in fields(options)}
    return {name: values[name] for name, kind in kinds.items() if is_path(kind, values[name])}


def as_typed(value: Any) -> str:
    """An option's value as the command line has it."""
    several = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    return ",".join(map(str, value)) if several else str(value)
