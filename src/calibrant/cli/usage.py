"""An analysis's --help: its common options, and then only the names of the rest, by topic."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from cyclopts import Group

from calibrant.analyses import Analysis
from calibrant.data.columns import INTERVAL_OPTIONS, WINDOW

ALL = "--help-all"
COMMON = ("score", "label", "predicted", "scale", "group")
TOPICS = {
    "Scores": ("out_of", "normalise", "ignore", "multilabel", "calibrator"),
    "Labels": ("positive", "correct", "truth", "id", "drop_missing"),
    "Rows": ("weight", "count", "sheet", "exact"),
    "Time": ("time", "every", *WINDOW),
    "Keypoints": ("error", "within", "visible", "present", "predicted_xy", "true_xy"),
    "Detections": ("match", "overlap", "soft", "sigmas", "max_detections", "class_offset"),
    "Intervals": INTERVAL_OPTIONS,
}
_shows_all = ContextVar("shows_all", default=False)


@contextmanager
def for_arguments(arguments: list[str]) -> Iterator[None]:
    token = _shows_all.set(ALL in arguments)
    try:
        yield
    finally:
        _shows_all.reset(token)


def _print(console: Any, rows: list[tuple[str, str]], width: int) -> None:
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="cyan", min_width=width)
    for row in rows:
        grid.add_row(*map(Text, row))
    console.print(grid)


def _described(entry: Any) -> tuple[str, str]:
    text = str(getattr(entry.description, "primary_renderable", entry.description)).strip()
    if not _shows_all.get():
        text = re.split(r"(?<=[a-z)]\.) (?=[A-Z])", text)[0]
    if entry.choices:
        text += f" One of {', '.join(entry.choices)}."
    if entry.default not in (None, "False", "[]", "()") and _shows_all.get():
        text += f" By default {entry.default}."
    return "  " + " ".join(entry.display_labels_with_metavar), text


def _in_full(console: Any, options: object, panel: Any) -> None:
    console.print(panel.title, style="bold")
    _print(console, list(map(_described, panel.entries)), 20)


def _by_name(console: Any, options: object, panel: Any) -> None:
    if _shows_all.get():
        return _in_full(console, options, panel)
    _print(console, [(f"  {panel.title}", " ".join(e.names[0] for e in panel.entries))], 13)


def _first_by_name(console: Any, options: object, panel: Any) -> None:
    if not _shows_all.get():
        console.print(f"More options, which {ALL} explains", style="bold", highlight=False)
    _by_name(console, options, panel)


INPUT = Group("Input", sort_key=0, help_formatter=_in_full)
USUAL = Group("Common options", sort_key=1, help_formatter=_in_full)
OWN = Group("Settings", sort_key=2, help_formatter=_first_by_name)
OUTPUT = Group("Output", sort_key=3, help_formatter=_by_name)
_GROUPS = {
    title: Group(title, sort_key=place, help_formatter=_by_name)
    for place, title in enumerate(TOPICS, 4)
}


def group_of(option: str, analysis: type[Analysis]) -> Group:
    if option in (*COMMON, *analysis.common):
        return USUAL
    return next((_GROUPS[title] for title, names in TOPICS.items() if option in names), OWN)
