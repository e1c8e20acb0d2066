"""YAML as plain values, refusing repeated keys."""

import re
from itertools import count
from typing import Any

import yaml

from calibrant.core.errors import InputError, shorten

MOST_VALUES = 100_000  # aliases can make a short file expand without end
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,30})(\.\d*)?|\.\d+)([eE][-+]?\d+)?")


def parse(text: str | bytes, source: str) -> Any:
    """Only numbers and null are typed here. The schema types the rest, so `no` can be a label."""
    seen = count()

    def value(node: yaml.Node) -> Any:
        where = f"{source}, line {node.start_mark.line + 1}"
        if next(seen) > MOST_VALUES:
            raise InputError(f"{source} holds more than {MOST_VALUES:,} values.")
        if isinstance(node, yaml.SequenceNode):
            return [value(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            mapping = {}
            for key, item in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise InputError(f"{where}: a key must be a plain name.")
                if key.value in mapping:
                    raise InputError(
                        f"{source}, line {key.start_mark.line + 1}: "
                        f'the key "{shorten(key.value)}" is repeated.'
                    )
                mapping[key.value] = value(item)
            return mapping
        if getattr(node, "style", None) is None and _NUMBER.fullmatch(node.value):
            return int(node.value) if node.value.lstrip("+-").isdigit() else float(node.value)
        return None if node.tag.endswith(":null") else node.value

    try:
        root = yaml.compose(text, yaml.SafeLoader)
        return None if root is None else value(root)
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: this is not valid YAML: {error.problem}.") from error
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise InputError(f"{source} is not YAML text in UTF-8 or UTF-16.") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested too deeply.") from error
