"""Finding columns by the names that a user gave."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from calibrant.errors import InputError, listing, suggest

HEADER_ROWS = 200  # how far down a header is looked for


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def matches(header: Sequence[str], wanted: str, *, paths: bool = True) -> list[int]:
    """The places of the columns that a name, a pattern with * or a comma-separated list means.

    With `paths`, a.b may also mean the column a, which then has to hold b.
    """
    if exact := [i for i, name in enumerate(header) if name == wanted]:
        return exact
    folded, key = [fold(name) for name in header], fold(wanted)
    if alike := [i for i, name in enumerate(folded) if name == key]:
        return alike
    if "," in wanted:
        parts = [matches(header, part, paths=paths) for part in wanted.split(",")]
        return [i for part in parts for i in part] if all(parts) else []
    pattern = key.replace("[", "[[]")
    found = [i for i, name in enumerate(folded) if "*" in key and fnmatchcase(name, pattern)]
    if found or not paths:
        return found
    return [i for i, name in enumerate(folded) if name and key.startswith(f"{name}.")][:1]


def find(header: Sequence[str], wanted: str, source: str, *, paths: bool = True) -> list[int]:
    places = matches(header, wanted, paths=paths)
    if not places:
        lacking = next(
            (part for part in wanted.split(",") if not matches(header, part, paths=paths)), wanted
        )
        raise InputError(
            f'{source} has no column "{lacking}".{suggest(lacking, header)} '
            f"Its columns are: {listing(header)}."
        )
    named_once = "*" not in wanted and len(matches(header, wanted.split(",")[0])) != 1
    repeated = [
        name
        for name, n in Counter(header[i] for i in (set(places) if paths else places)).items()
        if n > 1
    ]
    if repeated or (len(places) > 1 and named_once):
        raise InputError(f'{source} has more than one column named "{(repeated or [wanted])[0]}".')
    return places


def best_header[Key](
    candidates: Iterable[tuple[Key, list[str]]], wanted: Sequence[str]
) -> tuple[Key, list[str]] | None:
    """The first candidate with every wanted column, else the likeliest, for the error to list."""
    best, best_score = None, (-1, -1, -1)
    for key, cells in candidates:
        if not any(cells):
            continue
        found = sum(bool(matches(cells, name, paths=False)) for name in wanted)
        words = sum(any(c.isalpha() for c in cell) for cell in cells)
        if found == len(wanted):
            return key, cells
        # A name that is a number is as likely to be found among the data.
        named = sum(bool(matches(cells, name)) for name in wanted if any(map(str.isalpha, name)))
        if (score := (named, words > 1, words > 0)) > best_score:
            best, best_score = (key, cells), score
    return best


def unique(header: Sequence[str]) -> list[str]:
    taken: dict[str, None] = {}
    for place, name in enumerate(header):
        while name in taken:
            name = f"{name}.{place}"
        taken[name] = None
    return list(taken)
