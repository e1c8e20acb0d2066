"""The one rule for classes: by name where there are names, and a refusal where names disagree."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import takewhile
from typing import Any

from calibrant.errors import InputError, listing

FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
LETTER_FLAGS = {"t": "1", "y": "1", "f": "0", "n": "0"}
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_WHOLE = re.compile(r"[-+]?\d{1,30}([.,]0+)?")
_SCIENTIFIC = re.compile(r"-?\d(\.\d+)?e[-+]\d\d")  # as numpy.savetxt writes every number
_SEPARATORS = "_ .-:()"


def loosely(name: str) -> str:
    """A name without its letter case, or a number without its spelling."""
    if NUMBER.fullmatch(name):
        return format(Decimal(name.replace(",", ".")).normalize() + 0, "f")
    return FLAGS.get(name.lower(), name.casefold())


def class_names(*columns: Collection[str]) -> dict[str, str]:
    """The class that each spelling in these columns stands for.

    3 and 3.0 are one class, and so are yes and true. Codes such as 1.1 and 1.10 stay apart, and so
    do 7 and 007, or 250.0 and 250.00, if one column holds both.
    """
    names = {}
    for spelling in (spelling for column in columns for spelling in column):
        is_number = _WHOLE.fullmatch(spelling) or _SCIENTIFIC.fullmatch(spelling)
        names[spelling] = loosely(spelling) if is_number or spelling.lower() in FLAGS else spelling
    for column in columns:
        first: dict[str, str] = {}
        for spelling in filter(_WHOLE.fullmatch, column):
            bare = spelling.removesuffix(".0").removesuffix(",0")
            if first.setdefault(names[spelling], bare) != bare:
                return {spelling: spelling for spelling in names}
    return names


def column_names(table: Any) -> list[str]:
    """A frame's or a dict's column names. An array has none, nor has a frame made from one."""
    listed = table if isinstance(table, dict) else getattr(table, "columns", ())
    names = [str(name) for name in listed]
    made_up = [name.removeprefix("column_") == str(i) for i, name in enumerate(names)]
    return [] if all(made_up) else names


def _shared_start(texts: Sequence[str]) -> str:
    pairs = zip(min(texts, default=""), max(texts, default=""), strict=False)
    return "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _readings(columns: Sequence[str]) -> list[list[str]]:
    """The classes that the columns may stand for, likeliest first.

    The first drops all that the names share, so p_cat and p_cow give cat and cow, and p1 and p10
    give 1 and 10. Each of the others drops a word less, down to the whole names.
    """
    prefix = _shared_start([name.lower() for name in columns])
    starts = [0] + [i + 1 for i, mark in enumerate(prefix) if mark in _SEPARATORS]
    ending = _shared_start([name[starts[-1] :][::-1].lower() for name in columns])
    end = max(map(ending.rfind, _SEPARATORS)) + 1
    digits = len(prefix.rstrip("0123456789"))
    if all(name[digits : len(name) - end].isdigit() for name in columns):
        starts.append(digits)
    cuts = dict.fromkeys((start, stop) for start in reversed(starts) for stop in (end, 0))
    return [[name[start : len(name) - stop] for name in columns] for start, stop in cuts]


def classes_of(columns: Sequence[str]) -> list[str]:
    """The class that each score column stands for."""
    parts = _readings(columns)[0]
    names = class_names(parts)
    return [names[part] for part in parts]


def tags_of(columns: Sequence[str], width: int) -> list[str]:
    """The name of each of a row's multi-label scores. In one column of lists, they have numbers."""
    names = classes_of(columns) if len(columns) > 1 else [str(place) for place in range(width)]
    return names if len(set(names)) == width else list(columns)


def find_classes(
    classes: Collection[str], columns: Sequence[str]
) -> tuple[dict[str, int], bool] | None:
    """Each class's place among the score columns, and whether that goes by position, not name.

    Numbers from 0 are positions, unless a column is named by another number than its place.
    """
    positions = [str(place) for place in range(len(columns))]
    readings = _readings(columns)
    parts = [name.lower() for name in readings[0]]
    if sorted(parts) in (["neg", "pos"], ["negative", "positive"]):
        readings.append([str(int(part.startswith("pos"))) for part in parts])
    elif all(part == str(place) for place, part in enumerate(parts) if part.isdigit()):
        readings.append(positions)
    for reading in readings:
        for fold in (str, loosely):
            places = {fold(name): place for place, name in enumerate(reading)}
            found = {name: places[fold(name)] for name in classes if fold(name) in places}
            merges = len({name.casefold() for name in found}) > len(set(found.values()))
            if len(places) == len(columns) and len(found) == len(classes) and not merges:
                return found, reading is positions
    return None


def column_order(reference: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The places of `columns` that put their classes in the order of `reference`."""
    for names in _readings(columns):
        match = find_classes(names, reference)
        if match and len(set(match[0].values())) == len(columns) == len(reference):
            return sorted(range(len(names)), key=lambda place: match[0][names[place]])
    raise InputError(
        f"The columns {listing(columns, 8)} do not name the same classes as "
        f"{listing(reference, 8)}. Classes are matched by name, so rename them to agree."
    )
