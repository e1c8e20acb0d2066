"""YAML 1.2, in which `no` and `on` are words and 1e-3 is a number."""

import json
from itertools import islice
from typing import IO, Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import YAMLError

from calibrant.errors import InputError, shorten

MOST_PARTS = 400_000  # aliases can make a short file expand without end


class _KeepsText(SafeConstructor):
    """A value stays as it was written, unless it is plainly a number. The schema types the rest.

    007, 1.10, 1_2, true and 2027-01-02 may each be the name of a class, a column or a sheet.
    """

    def number(self, node: Any) -> Any:
        is_float = node.tag.endswith("float")
        value = self.construct_yaml_float(node) if is_float else self.construct_yaml_int(node)
        has_exponent = is_float and "e" in node.value.lower()
        return value if str(value) == node.value or has_exponent else node.value


for _tag in ("int", "float"):
    _KeepsText.add_constructor(f"tag:yaml.org,2002:{_tag}", _KeepsText.number)
for _tag in ("bool", "timestamp", "value"):
    _KeepsText.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.default_flow_style, yaml.width = _KeepsText, False, 4_096
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def parse(text: str | bytes, source: str) -> Any:
    """The document, in the types that JSON has."""
    try:
        parts = list(islice(json.JSONEncoder().iterencode(_yaml().load(text)), MOST_PARTS))
    except YAMLError as error:
        if not (mark := getattr(error, "problem_mark", None)):
            raise InputError(f"{source} is not YAML text in UTF-8 or UTF-16.") from error
        problem = shorten(getattr(error, "problem", ""), 150)
        fault = f"this is not valid YAML: {problem}"
        if isinstance(error, DuplicateKeyError):
            fault = f"the key {problem.split(' with value')[0].partition('key ')[2]} is repeated"
        raise InputError(f"{source}, line {mark.line + 1}: {fault}.") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested too deeply.") from error
    except (ValueError, TypeError, LookupError, OverflowError, AssertionError) as error:
        raise InputError(f"{source} does not hold plain values: {shorten(error)}.") from error
    if len(parts) == MOST_PARTS:
        raise InputError(f"{source} holds too many values.")
    return json.loads("".join(parts))


def dump(document: Any, file: IO[str]) -> None:
    _yaml().dump(document, file)
