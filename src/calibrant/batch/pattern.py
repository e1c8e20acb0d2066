"""Patterns with fields, such as preds/{model}/{seed}/{split}.parquet, and what they match."""

import glob
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from calibrant import limits
from calibrant.batch import MODEL, SEED
from calibrant.errors import InputError, count, listing, shorten
from calibrant.formats.locations import matching

FIELD = re.compile(r"\{([A-Za-z_]\w{0,39})\}")
WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Match(NamedTuple):
    source: str
    """A file or a folder, or a pattern for the parts of one table."""
    fields: dict[str, str]


def fields_of(pattern: str) -> list[str]:
    if re.search("[{}]", FIELD.sub("", pattern)):
        raise InputError(
            f'In "{shorten(pattern, 120)}", braces must hold a name, as in {{model}} or {{split}}.'
        )
    if "}{" in pattern:
        raise InputError("Two fields need something between them, as in {model}_{seed}.")
    return list(dict.fromkeys(FIELD.findall(pattern)))


def filled(pattern: str, fields: Mapping[str, str]) -> str:
    return FIELD.sub(lambda found: fields.get(found[1], found[0]), pattern)


def _regex(pattern: str, value: str, seed: str) -> re.Pattern[str]:
    parts, seen = [], set()
    for token in re.findall(r"\{\w+\}|\*\*/?|\[[^/\]]+\]|.", pattern, re.DOTALL):
        if field := FIELD.fullmatch(token):
            name, own = field[1], seed if field[1] == SEED else value
            parts.append(f"(?P={name})" if name in seen else f"(?P<{name}>{own})")
            seen.add(name)
        elif len(token) > 2 and token[0] == "[":  # the listing has already chosen among these
            parts.append(f"(?:{re.escape(token)}|[^/])")
        else:
            parts.append(WILDCARDS.get(token) or re.escape(token))
    return re.compile("".join(parts), re.DOTALL)


def _tidy(pattern: str) -> str:
    """As a listing would spell it."""
    return re.sub(r"(?<!:)/{2,}", "/", pattern).rstrip("/")


def find(pattern: str) -> tuple[list[Match], list[str]]:
    """What the pattern matches, in the order of the names, and notes on that."""
    names, pattern = fields_of(pattern), _tidy(pattern)
    found = matching(FIELD.sub("*", pattern))
    limits.at_most(len(found), limits.BATCH_FILES, "files")
    if not names:
        return _each_a_model(found, pattern), []
    # An earlier field takes all that it can, so resnet_50_1 is seed 1 of resnet_50.
    readings = [
        [_regex(pattern, value, seed) for value in ("[^/]+", "[^/]+?")]
        for seed in (r"\d+", "[^/]+?")
    ]
    sources, unclear = dict[tuple[tuple[str, str], ...], list[str]](), []
    for name in found:
        for greedy, lazy in readings:
            if (first := greedy.fullmatch(name)) and (other := lazy.fullmatch(name)):
                sources.setdefault(tuple(first.groupdict().items()), []).append(name)
                unclear += [first] if first.groupdict() != other.groupdict() else []
                break
    if not sources:
        raise _no_match(pattern)
    matches, notes = [], []
    for fields, paths in sources.items():
        parts = filled(pattern, {name: glob.escape(value) for name, value in fields})
        matches.append(Match(paths[0] if len(paths) == 1 else parts, dict(fields)))
    if several := next((paths for paths in sources.values() if len(paths) > 1), None):
        notes.append(
            f"Files with the same fields were read as one table, as were {listing(several, 2)}. "
            "To tell them apart, put a field in place of the wildcard."
        )
    if unclear:
        read = ", ".join(f"{name}={value}" for name, value in unclear[0].groupdict().items())
        notes.append(
            f"{count(len(unclear), 'name')} could be split in more than one way. "
            f"{unclear[0][0]} was read as {read}."
        )
    return matches, notes


def _refuse_a_tree(folder: str) -> None:
    """Its models' files would be read as one table. A table's own folders are key=value."""
    inner = next((p for p in Path(folder).glob("*/**/*.*") if p.is_file()), None)
    steps = inner.relative_to(folder).parts[:-1] if inner else ()
    if inner and steps and "=" not in steps[0] and not steps[0].startswith((".", "_")):
        like = "/".join([folder, "{model}", *["{seed}"] * len(steps[1:2]), *["*"] * len(steps[2:])])
        raise InputError(
            f"{folder} would be read as one table of one model. Say what its folders and files "
            f"stand for, as in '{like}/{{split}}{inner.suffix}' for {inner}."
        )


def _each_a_model(paths: list[str], pattern: str) -> list[Match]:
    """A model's name is its path, less the folders and the ending that all of them have."""
    if not paths:
        raise _no_match(pattern)
    if len(paths) == 1:
        _refuse_a_tree(paths[0])
    steps = [PurePosixPath(path).parts for path in paths]
    shared = next((i for i, step in enumerate(zip(*steps, strict=False)) if len(set(step)) > 1), -1)
    names = [PurePosixPath(*own[shared:]) for own in steps]
    if len({name.suffix for name in names}) == 1 and names[0].suffix[1:2].isalpha():
        names = [name.with_suffix("") for name in names]
    return [Match(path, {MODEL: str(name)}) for path, name in zip(paths, names, strict=True)]


def _no_match(pattern: str) -> InputError:
    steps = FIELD.sub("*", pattern).split("/")
    for end in range(len(steps) - 1, 0, -1):
        if ":" not in steps[end - 1] and (near := matching("/".join([*steps[:end], "*"]))):
            return InputError(f"Nothing matches {pattern}. There are: {listing(near, 3)}.")
    return InputError(f"Nothing matches {pattern}.")
