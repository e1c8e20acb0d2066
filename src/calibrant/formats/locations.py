"""The files that a folder, a pattern or an object store's URL stands for."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from calibrant.errors import InputError, count, listing
from calibrant.files import is_url
from calibrant.formats.source import Source

KINDS = {
    "Parquet": (".parquet", ".pq", ".parq"),
    "Arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "CSV": (".csv", ".tsv", ".txt"),
    "JSON": (".jsonl", ".ndjson", ".json"),
}
"""The files that a folder's table can be made of. So can those whose names have no ending."""
TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata": "Iceberg"}
NO_NAME = re.compile(r"\.|_(_|SUCCESS|temporary|metadata|common_metadata|started_|committed_)")
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Files(NamedTuple):
    path: str
    sources: list[Source]
    notes: list[str]

    @property
    def single(self) -> Source | None:
        """The file, if the path is that of one."""
        return self.sources[0] if self.path in ("-", self.sources[0].name) else None

    def would_include(self, file: Path) -> bool:
        """Whether a new local file would be among these, were they listed again."""
        if is_url(self.path) or _is_hidden(file.name):
            return False
        pattern, target = Path(self.path).resolve(), file.resolve()
        places = (target, *target.parents)
        flat = str(pattern).replace("/**/", "/*")
        return pattern in places or any(
            fnmatchcase(str(place), flat)
            and ("**" in self.path or len(place.parts) == len(pattern.parts))
            for place in places
        )


def one_file(path: str) -> Source:
    if not (source := list_files(path).single):
        raise InputError(f"{path} must be one file, not a folder or a pattern.")
    return source


def _is_pattern(text: str) -> bool:
    return bool(re.search(r"[*?]|\[.+\]", text))


def _is_hidden(name: str) -> bool:
    """As Spark marks what is no data: _SUCCESS, _temporary and checksums."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def folder_values(path: str) -> dict[str, str | None]:
    """The columns that a file's `key=value` folders give."""
    pairs = (folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder[1:])
    return {unquote(key): None if text in ("", NO_VALUE) else unquote(text) for key, text in pairs}


def list_files(path: str) -> Files:
    """In the order of their names, with numbers in a name taken by their value."""
    is_plain = os.path.lexists(path) or not _is_pattern(path)  # a name may look like a pattern
    if is_plain and not is_url(path) and not Path(path).is_dir():
        return Files(path, [Source(path)], [])
    from pyarrow import fs

    with Source(path).reading():
        store, matches = _listing(path)
        found, others = dict[str, Any](), list[str]()
        for name, entry in matches:
            if entry.is_file:
                found[name] = entry
            elif entry.type == fs.FileType.Directory:
                tables, left_out = _tables_in(store, entry.path, name.rstrip("/"))
                found, others = found | tables, others + left_out
        for root in {root for entry in found.values() for root in _table_roots(entry.path)}:
            with suppress(OSError):  # the user may have no right to look there
                logs = store.get_file_info([f"{root}/{log}" for log in TABLE_LOGS])
                _refuse_logged_table(store, [log for log in logs if log.type], path)
    _refuse_twins(found, path)
    sources = [
        Source(entry.path, name, store if is_url(path) else None, entry.size)
        for name, entry in sorted(found.items(), key=lambda item: _by_number(item[0]))
        if entry.size or _kind(name) in ("Parquet", "Arrow")  # an empty one of those is damaged
    ]
    left_out = [f"{count(len(others), 'file')} of another kind left out: {listing(others, 3)}."]
    if not sources:
        hint = f" {left_out[0]}" if others else ""
        raise InputError(f"Cannot read {path}: there is no such file, or no table in it.{hint}")
    return Files(path, sources, left_out if others else [])


def _listing(
    path: str, is_hidden: Callable[[str], object] = _is_hidden
) -> tuple[Any, Iterator[tuple[str, Any]]]:
    """The path's file store, and the name and entry of each thing that it matches there."""
    from pyarrow import fs

    if is_url(path):
        root = "/".join(path.split("/")[:3])
        store, start = fs.FileSystem.from_uri(root + "/")
        inside, shown = path[len(root) :], root + "/"
    else:
        start = "/" if Path(path).is_absolute() else str(Path.cwd())
        store, inside, shown = fs.LocalFileSystem(), path, "/" if start == "/" else ""
    return store, _matches(store, start, shown, list(filter(None, inside.split("/"))), is_hidden)


def matching(pattern: str) -> list[str]:
    """The files and folders themselves, in the order of their names. One may start with _."""
    with Source(pattern).reading():
        return sorted(
            {name for name, entry in _listing(pattern, NO_NAME.match)[1] if entry.type},
            key=_by_number,
        )


def _table_roots(file: str) -> set[str]:
    """Where a table's log would be: above a file's partitions, or Iceberg's folder of them."""
    root = re.sub(r"(/[^/]+=[^/]*)*/[^/]+$", "", file)
    return {root, root.removesuffix("/data")}


def _refuse_twins(names: Iterable[str], path: str) -> None:
    seen: dict[str, str] = {}
    for name in filter(_kind, sorted(names)):
        if (twin := seen.setdefault(name.removesuffix(".gz").rpartition(".")[0], name)) != name:
            raise InputError(
                f"{path} has both {twin} and {name}, which may be the same rows twice. "
                "Name the files that you mean with a pattern, or rename one."
            )


def _by_number(name: str) -> list[Any]:
    return [int(word) if i % 2 else word for i, word in enumerate(re.split(r"([0-9]+)", name))]


def _matches(
    store: Any, place: str, shown: str, steps: list[str], is_hidden: Callable[[str], object]
) -> Iterator[tuple[str, Any]]:
    """What the `steps` of a pattern lead to from `place`, and how to name each."""
    from pyarrow.fs import FileSelector

    if not steps:
        yield shown, store.get_file_info(place)
        return
    step, rest = steps[0], steps[1:]
    place, shown = place.rstrip("/") + "/", shown and shown.rstrip("/") + "/"
    if not _is_pattern(step) or ("[" in step and store.get_file_info(place + step).type):
        yield from _matches(store, place + step, shown + step, rest, is_hidden)
        return
    if step == "**":
        yield from _matches(store, place, shown, rest, is_hidden)
        if not rest:
            return
    entries = store.get_file_info(FileSelector(place, allow_not_found=True))
    _refuse_logged_table(store, entries, shown)
    for entry in entries:
        name = entry.base_name
        if (is_hidden(name) and name[0] != step[0]) or not fnmatchcase(name, step):
            continue
        if not rest:
            yield shown + name, entry
        elif not entry.is_file:
            yield from _matches(
                store, entry.path, shown + name, steps if step == "**" else rest, is_hidden
            )


def _kind(name: str) -> str | None:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    return next((kind for kind, suffixes in KINDS.items() if suffix in suffixes), suffix and None)


def _tables_in(store: Any, folder: str, shown: str) -> tuple[dict[str, Any], list[str]]:
    """The files of a folder's table by name, and the names of those that are no tables."""
    from pyarrow.fs import FileSelector

    entries = store.get_file_info(FileSelector(folder, recursive=True))
    _refuse_logged_table(store, entries, shown)
    tables, others = {}, []
    for entry in entries:
        steps = entry.path[len(folder) :].strip("/").split("/")
        if entry.is_file and not any(map(_is_hidden, steps)):
            name = "/".join([shown, *steps])
            if _kind(name) is None:
                others.append(name)
            else:
                tables[name] = entry
    if any(_kind(name) in ("Parquet", "Arrow") for name in tables):  # beside those, these are notes
        others += [name for name in tables if name.lower().endswith((".txt", ".json"))]
        tables = {name: tables[name] for name in tables.keys() - others}
    if len(kinds := {_kind(name): name for name in sorted(tables) if _kind(name)}) > 1:
        raise InputError(
            f"{shown} holds files of several kinds, such as {' and '.join(kinds.values())}. "
            f"Name the ones that you mean with a pattern, as in '{shown}/**/*.parquet'."
        )
    return tables, sorted(others)


def _refuse_logged_table(store: Any, entries: list[Any], shown: str) -> None:
    """Such a table keeps the files of its earlier versions, which would count rows twice."""
    from pyarrow.fs import FileSelector

    for entry in entries:
        if entry.is_file or not (kind := TABLE_LOGS.get(entry.base_name)):
            continue
        inside = store.get_file_info(FileSelector(entry.path)) if kind == "Iceberg" else []
        if kind != "Iceberg" or any(file.path.endswith(".metadata.json") for file in inside):
            raise InputError(
                f"{shown or 'This folder'} has files of {kind}, which include rows that "
                "were since replaced or deleted. Export it, or pass calibrant.read a polars scan."
            )
