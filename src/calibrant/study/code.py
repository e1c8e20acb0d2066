"""The version of the code that trains a network: what it does, not how it is written down."""

import ast
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import torch

from calibrant.study.training.plugins import is_users_file, resolve

_HERE = Path(__file__).parent
TRAINING_CODE = [_HERE.parent / "heads.py", *sorted(_HERE.glob("training/*.py"))]

_first_seen: dict[Path, str] = {}


def _tree(path: Path) -> ast.AST:
    return _parsed(path.read_bytes())


@cache
def _parsed(source: bytes) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError, ValueError:  # compiled, or being edited
        return ast.Constant(source)


def _meaning(node: Any, used: set[str]) -> Any:
    """The syntax tree, less what does nothing, in a form that every version of Python shares."""
    if isinstance(node, list):
        return [_meaning(item, used) for item in node if not _is_idle(item, used)]
    if not isinstance(node, ast.AST):
        return node
    parts = {name: _meaning(value, used) for name, value in ast.iter_fields(node)}
    return type(node).__name__, {k: v for k, v in parts.items() if v is not None and v != []}


def _is_idle(node: Any, used: set[str]) -> bool:
    """A docstring, or an import that names nothing `used` and that no other module could want."""
    if isinstance(node, ast.Import):
        return not any(alias.asname in used for alias in node.names)
    if isinstance(node, ast.ImportFrom):
        top = (node.module or "").partition(".")[0]
        passes_on = node.level or top == "torch" or _users_file(top)
        return not passes_on and not any((a.asname or a.name) in used for a in node.names)
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _version(path: Path) -> str:
    """A file edited since it was loaded gets a version of its own: either code may be running."""
    tree = _tree(path)
    used = {"*", *(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))}
    now = hashlib.sha256(repr(_meaning(tree, used)).encode()).hexdigest()
    first = _first_seen.setdefault(path, now)
    return now if now == first else f"{first} {now}"


@cache
def trainer_version() -> str:
    return hashlib.sha256(" ".join(map(_version, TRAINING_CODE)).encode()).hexdigest()


def _file_of(name: str) -> Path | None:
    """A module's file, found without running it."""
    if module := sys.modules.get(name):
        file = vars(module).get("__file__")
    else:
        parent = name.rpartition(".")[0]
        folders = getattr(sys.modules.get(parent), "__path__", []) if parent else None
        file = getattr(PathFinder.find_spec(name, folders), "origin", None)
    return Path(file) if file and Path(file).is_file() else None


def _users_file(name: str) -> Path | None:
    file = None if name.partition(".")[0] == "calibrant" else _file_of(name)
    return file if file and is_users_file(str(file)) else None


def _imports(name: str, file: Path) -> Iterator[str]:
    """Every name that may be a module which this one imports, and the packages above it."""
    parent = name.rpartition(".")[0]
    package = name if file.stem == "__init__" else parent
    yield from filter(None, [parent])
    for node in ast.walk(_tree(file)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
            yield from (str(a.value) for a in node.args[:1] if isinstance(a, ast.Constant))
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import that leads nowhere
                yield (module := resolve_name("." * node.level + (node.module or ""), package))
                yield from (f"{module}.{alias.name}" for alias in node.names)


def modules_of(callables: Iterable[str]) -> dict[str, Path]:
    """The files of a user's callables, and of the modules of theirs that those import, by name."""
    named = set()
    for name in callables:
        resolve(name)
        named.add(name.partition(":")[0])
    found, waiting, seen = {}, set(named), set(named)
    while waiting:
        name = waiting.pop()
        if file := _file_of(name) if name in named else _users_file(name):
            found[name] = file
            waiting |= set(_imports(name, file)) - seen
            seen |= waiting
    return found


def code_of(callables: Iterable[str]) -> dict[str, str]:
    """The version of all code that this process would train with, by name."""
    own = {f"the module {name}": _version(file) for name, file in modules_of(callables).items()}
    return {"Calibrant": trainer_version(), "torch": torch.__version__.partition("+")[0]} | own


trainer_version()  # notes the files as they are now, when they are loaded
