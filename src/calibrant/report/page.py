"""A page: the conclusion first, then tables and plots. It holds plain text, never markup."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl

from calibrant.errors import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Table:
    title: str
    frame: pl.DataFrame
    caption: str = ""
    brief: bool = True
    """Whether the terminal shows it too."""
    from_end: bool = False
    """Whether its last rows are the ones to show, if not all fit."""
    values: pl.DataFrame | None = None
    """The same with its numbers as numbers, if `frame` has them as text."""
    meanings: Mapping[str, str] = field(default_factory=dict)
    """For a table with a row for each figure, what those mean that `report.terms` lacks."""
    users_columns: Sequence[str] = ()
    """The columns that the user named. They are never taken for figures."""

    def head(self) -> list[str]:
        return [printable(name) for name in self.frame.columns]

    def rows(self, most: int) -> list[list[str]]:
        shown = self.frame.tail(most) if self.from_end else self.frame.head(most)
        return [[cell(value) for value in row] for row in shown.rows()]

    def more(self, most: int) -> str:
        rest = self.frame.height - most
        which = "earlier" if self.from_end else "more"
        return f"{rest:,} {which} rows are in the --json output." if rest > 0 else ""


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    draw: Callable[[Axes], object] | bytes
    """What to draw, or a PNG that is already drawn."""
    size: tuple[float, float] = (5.0, 4.6)
    backdrop: Callable[[Axes], object] | None = None
    """What many plots have under them, down to the axes' limits. Equal ones are drawn only once."""


@dataclass(frozen=True)
class Page:
    title: str
    lead: Sequence[str]
    blocks: Sequence[Table | Plot | str] = ()
    """A string is a heading, for the plots that follow it. HTML puts the first plot beside the
    lead, and folds away the other plots and the tables that are not `brief`."""
    notes: Sequence[str] = ()
    verdict: str | None = None
    command: str = ""
    """What to run next."""

    @property
    def plots(self) -> list[Plot]:
        return [block for block in self.blocks if isinstance(block, Plot)]

    @property
    def brief_tables(self) -> list[Table]:
        return [b for b in self.blocks if isinstance(b, Table) and b.brief and b.frame.height]


def cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        if 100 <= abs(value) < 1e9:
            return f"{value:,.1f}"
        return f"{value:.4f}" if abs(value) < 1e-12 or 5e-4 <= abs(value) < 100 else f"{value:.2g}"
    return printable(str(value))[:200]


def span(ends: tuple[float, float] | None) -> str:
    return "" if ends is None or math.isnan(ends[0]) else f"{cell(ends[0])} to {cell(ends[1])}"
