"""Users' own data, networks, losses and variants, named as module:callable."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from traceback import extract_tb
from types import MappingProxyType
from typing import Any

import torch

from calibrant.errors import CalibrantError, InputError, suggest

Params = Mapping[str, Any]
NO_PARAMS: Params = MappingProxyType({})


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report a fault in a user's code by its own file and line."""
    try:
        yield
    except CalibrantError, torch.OutOfMemoryError:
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


def parameters_of(name: str) -> Mapping[str, inspect.Parameter]:
    """Those that the callable takes by keyword."""
    function = resolve(name)
    with suppress(ValueError):  # a compiled function may have no signature
        return {
            key: parameter
            for key, parameter in inspect.signature(function).parameters.items()
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        }
    return {}


def _typed(value: Any, parameter: inspect.Parameter) -> Any:
    """A configuration keeps true and 0.10 as they were written, since either may be a name."""
    if isinstance(value, list):
        return [_typed(item, parameter) for item in value]
    wants_text = isinstance(parameter.default, str) or "str" in str(parameter.annotation)
    if wants_text or not isinstance(value, str):
        return value
    if re.fullmatch(r"[-+]?(\d+\.\d*|\.\d+)", value):
        return float(value)
    if re.fullmatch(r"[-+]?[1-9]\d*(_\d{3})*", value):
        return int(value)
    return {"true": True, "false": False}.get(value.lower(), value)


def bound(name: str, params: Params) -> Callable[..., Any]:
    """The callable, with those of the params that it names."""
    named = parameters_of(name) if params else {}
    return partial(
        resolve(name), **{k: _typed(v, named[k]) for k, v in params.items() if k in named}
    )
