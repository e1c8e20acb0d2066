"""Writing that never leaves half a file, and JSON that any parser accepts."""

import json
import math
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calibrant.errors import CalibrantError, InputError

STORES = ("s3", "gs", "abfs", "abfss")
MODEL_URI, RUN_URI = "models:/", "runs:/"  # what is in MLflow, and so has no path

unfinished: set[Path] = set()
"""The scratch files being written, for a signal's handler to remove."""


def is_url(path: str) -> bool:
    """Whether a path is in an object store. A URL that could carry a secret is refused unshown."""
    if not (found := re.match(r"([a-zA-Z][a-zA-Z0-9+]+)://([^/]*)", path)):
        return False
    if (scheme := found[1]) not in STORES:
        raise InputError(
            f"Cannot read {scheme}:// URLs. Download the file, or give an object store's URL: "
            f"{', '.join(f'{known}://' for known in STORES)}."
        )
    if "?" in path or re.search(":.*@" if scheme.startswith("abfs") else ":|@", found[2]):
        raise InputError(
            f"This {scheme}:// URL has a password, a port or a query, and its text would be "
            "printed and logged. Give the keys and the endpoint as environment variables."
        )
    return True


def check_writable(path: Path) -> None:
    if path.parts[:1] in [(f"{scheme}:",) for scheme in STORES]:
        raise InputError("An object store can be read, but not written. Name a local file.")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")


def check_output(
    path: Path, kind: str, suffixes: Sequence[str], is_kind: Callable[[bytes], object]
) -> None:
    """Refuse a suffix that promises something else, or to replace a file of another kind.

    `is_kind` is given the start of the file that is already there.
    """
    check_writable(path)
    if path.suffix.lower() not in ("", *suffixes):
        raise InputError(f"Cannot write {kind} to {path}: its name must end in {suffixes[0]}.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(1 << 16)
        if start and not is_kind(start):
            raise InputError(f"{path} is not {kind}, and would be lost. Name another file.")


def check_not_input(path: Path, inputs: Sequence[str | Path], advice: str) -> None:
    if path.exists() and any(Path(name).exists() and path.samefile(name) for name in inputs):
        raise InputError(f"{path} is an input of this command, and would be lost. {advice}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block succeeds."""
    check_writable(path)
    if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
        yield path
        return
    target = path.resolve()
    scratch = target.with_name(f".{secrets.token_hex(6)}.partial")
    unfinished.add(scratch)
    try:
        if target.exists():
            scratch.touch()
            shutil.copymode(target, scratch)
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise CalibrantError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        scratch.unlink(missing_ok=True)
        unfinished.discard(scratch)


def write_text(path: Path | str, text: str) -> None:
    with replacing(Path(path)) as scratch:
        scratch.write_text(text, encoding="utf-8")


def plain(value: Any) -> Any:
    """`value` in built-in types, with None for each undefined or infinite number."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "to_dicts"):
        return plain(value.to_dicts())
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def to_json(value: Any) -> str:
    return json.dumps(plain(value), indent=2, allow_nan=False)
