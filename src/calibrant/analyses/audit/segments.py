"""The segments that a search proves wrong: their table, their sentences and their plot."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from calibrant.analyses.audit.wording import digits
from calibrant.data.columns import Question
from calibrant.data.predictions import Predictions
from calibrant.errors import count, listing, printable, shorten
from calibrant.report.canvas import BLUE, GREY, ORANGE, label, legend
from calibrant.report.page import Plot, Table
from calibrant.stats.cells import ALPHA
from calibrant.stats.grids import Grid, rule_of
from calibrant.stats.search import MOST_SEGMENTS, Found, search

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCHEMA: dict[str, Any] = {
    "rule": pl.String,
    "columns": pl.List(pl.String),
    "rows": pl.Int64,
    "verdict": pl.String,
    "mean_score": pl.Float64,
    "observed": pl.Float64,
    "p_value": pl.Float64,
    "finding": pl.String,
}


def _says(rows: Predictions) -> str:
    says, happens = rows.mean(rows.probability), rows.mean(rows.outcome)
    n, event = digits(says, happens), "happen" if rows.question == "positive" else "are right"
    return f"say {says:.{n}f} and {event} {happens:.{n}f} of the time"


def _verdict(found: Found, question: Question, middle: float) -> str:
    if found.by_side and (question != "positive" or middle != 0.5):
        return "miscalibrated"
    if found.by_side or question != "positive":
        return "overconfident" if found.sign > 0 else "underconfident"
    return "too_high" if found.sign > 0 else "too_low"


def _line(found: Found, rows: Predictions, grids: Sequence[Grid], middle: float) -> dict[str, Any]:
    own, rule = rows.take(found.rows), rule_of(found.segment, grids)
    low, high = (own.take(np.flatnonzero((own.probability > middle) == s)) for s in (False, True))
    said = f"{count(own.cases, 'row')} {_says(own)}"
    if found.by_side and low.total and high.total:
        said = (
            f"its {count(high.cases, 'row')} above {middle:.15g} {_says(high)}, "
            f"and the other {low.cases:,} {_says(low)}"
        )
    return {
        "rule": rule,
        "columns": [grids[condition.grid].axis.column for condition in found.segment],
        "rows": own.cases,
        "verdict": _verdict(found, rows.question, middle),
        "mean_score": own.mean(own.probability),
        "observed": own.mean(own.outcome),
        "p_value": ALPHA * math.exp(-found.spare),
        "finding": f"{rule}: {said}.",
    }


def segments_of(
    rows: Predictions, grids: Sequence[Grid], tolerance: float | None, share: float
) -> pl.DataFrame:
    """A row for each, worst first. `share` is of the chance of a false alarm."""
    found, middle = search(rows, grids, tolerance, share)
    return pl.DataFrame([_line(each, rows, grids, middle) for each in found], SCHEMA)


def lead(segments: pl.DataFrame, columns: Sequence[str], *, has_fault: bool) -> list[str]:
    """`has_fault` says that the rows have one as a whole."""
    if not segments.height:
        where = listing(columns, 6) + (", alone and in pairs," if columns[1:] else "")
        what = "to differ from the other rows" if has_fault else "wrong"
        fewer = " That rules none out: a search of fewer columns can prove a smaller gap."
        return [f"The search of {where} proves no segment {what}.{fewer if columns[1:] else ''}"]
    opening = f"The search found a fault in {count(segments.height, 'segment')}"
    if segments.height == MOST_SEGMENTS:
        opening += ", and stopped there"
    return [f"{opening}{', worst first' if segments.height > 1 else ''}:", *segments["finding"]]


def _draw(ax: Axes, segments: pl.DataFrame, question: Question) -> None:
    places = np.arange(segments.height)
    says, happens = segments["mean_score"].to_numpy(), segments["observed"].to_numpy()
    ax.hlines(places, says, happens, color=GREY, lw=1)
    ax.plot(says, places, "o", color=BLUE, label="Mean score")
    ax.plot(happens, places, "s", color=ORANGE, label="Observed")
    right = min(1, 1.3 * max(says.max(), happens.max()))
    for place, rule in zip(places, segments["rule"], strict=True):
        ax.text(0.02 * right, place - 0.2, shorten(printable(rule), 60), size=9, parse_math=False)
    ax.set(xlim=(0, 1.02 * right), ylim=(segments.height + 0.1, -0.7), yticks=[])
    label(
        ax,
        "Segments with a fault",
        "Share " + ("positive" if question == "positive" else "right"),
        "",
    )
    legend(ax, "lower right")


def blocks(segments: pl.DataFrame, question: Question) -> list[Table | Plot]:
    if not segments.height:
        return []
    shown = segments.select("rule", "rows", "verdict", score="mean_score", observed="observed")
    caption = "Each is proven, allowing for the whole search, and differs from the other rows."
    draw = partial(_draw, segments=segments, question=question)
    means = "Means over each segment. Its high and low scores may also err in opposite ways."
    return [
        Plot("segments", means, draw, (5.0, 1.9 + 0.55 * segments.height)),
        Table("Segments", shown, caption, brief=False),
    ]
