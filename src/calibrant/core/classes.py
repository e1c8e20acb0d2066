"""The class that each score column stands for."""

from collections.abc import Sequence
from os.path import commonprefix


def distinct_parts(columns: Sequence[str]) -> list[str]:
    """Each name less what all share: p_cat and p_cow give cat and cow, and p1 and p10, 1 and 10."""
    prefix = commonprefix(list(columns))
    start = len(prefix.rstrip("0123456789"))
    if not all(name[start:].isdigit() for name in columns):
        start = max(prefix.rfind(mark) for mark in "_ .-:(") + 1
    ending = commonprefix([name[start:][::-1] for name in columns])
    end = max(ending.rfind(mark) for mark in "_ .-:)") + 1
    return [name[start : len(name) - end] for name in columns]


def in_order_of(fitted: Sequence[str], columns: Sequence[str]) -> list[str]:
    """`columns` in the order of `fitted`, if both name the same classes. Otherwise as they are."""
    if len(fitted) != len(columns) or len(fitted) < 2:
        return list(columns)
    by_class = dict(zip(distinct_parts(columns), columns, strict=True))
    wanted = distinct_parts(fitted)
    if sorted(by_class) != sorted(wanted):
        return list(columns)
    return [by_class[name] for name in wanted]
