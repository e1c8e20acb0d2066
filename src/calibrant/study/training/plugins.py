"""Users' own networks and data sources, named as module:callable."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from traceback import extract_tb
from typing import Any

from calibrant.errors import CalibrantError, InputError, suggest


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report a fault in a user's code by its own file and line."""
    try:
        yield
    except CalibrantError:
        raise
    except Exception as error:
        frames = [f for f in extract_tb(error.__traceback__) if is_users_file(f.filename)]
        where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise InputError(f"{name} failed{where}: {type(error).__name__}: {error}") from error


def is_users_file(path: str) -> bool:
    ours = (sys.prefix, sys.base_prefix, str(Path(__file__).parents[2]), "<")
    return not path.startswith(ours) and "site-packages" not in path


def resolve(name: str) -> Callable[..., Any]:
    module_name, attribute = name.split(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # as `python -m` does; an installed command does not
    with blaming(f"Importing {module_name}"):
        module = import_module(module_name)
    if not callable(found := getattr(module, attribute, None)):
        hint = suggest(attribute, dir(module))
        raise InputError(f'{module_name} has no callable "{attribute}".{hint}')
    return found
