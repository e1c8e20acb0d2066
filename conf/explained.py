"""A configuration as YAML in which each setting says what it does."""

import io
import textwrap
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from calibrant.conf.documents import dump
from calibrant.conf.schema import KINDS, Config
from calibrant.errors import listing

WIDTH = 100


def _meanings(section: Any) -> Iterator[tuple[str, str, Any]]:
    """Each setting's name, meaning and type."""
    if isinstance(section, BaseModel):
        for name, entry in type(section).model_fields.items():
            yield name, entry.description or "", entry.annotation
    else:
        for own in fields(section):
            yield own.name, own.metadata["help"], own.type


def _lines(section: Any, values: dict[str, Any], indent: str = "") -> Iterator[str]:
    def is_section(name: str) -> bool:
        part = getattr(section, name)
        return isinstance(part, BaseModel) or is_dataclass(part)

    for name, meaning, kind in sorted(_meanings(section), key=lambda entry: is_section(entry[0])):
        if is_section(name):
            yield from ("", f"{name}:", *_lines(getattr(section, name), values[name], "  "), "")
            continue
        if name == "kind":
            meaning = f"What is run: {listing(KINDS)}."
        elif get_origin(kind) is Literal:
            meaning += f" One of {listing(get_args(kind))}."
        start = f"{indent}# "
        yield from textwrap.wrap(
            " ".join(meaning.split()), WIDTH, initial_indent=start, subsequent_indent=start
        )
        dump({name: values[name]}, text := io.StringIO())
        yield textwrap.indent(text.getvalue(), indent).removesuffix("\n")


def explained(config: Config) -> str:
    """It can be saved, edited and run."""
    return (
        "\n".join(_lines(config, config.model_dump(mode="json"))).replace("\n\n\n", "\n\n").strip()
    )
