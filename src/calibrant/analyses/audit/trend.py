"""An audit's periods: their order, what they show, and their plots."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from calibrant.analyses.audit.wording import digits
from calibrant.data.columns import Columns, Question
from calibrant.errors import count
from calibrant.formats.times import as_times, in_time_order, period_length, spelled
from calibrant.formats.window import window_of
from calibrant.report.canvas import BLUE, ORANGE, label, legend
from calibrant.report.page import Plot, Table
from calibrant.report.tables import slices_table
from calibrant.stats.cells import FEWEST_UNITS
from calibrant.stats.slices import count_faulty
from calibrant.stats.verdict import FAULTS

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NUMBERS = ("ece", "brier", "auroc", "mean_score", "observed", "rows")
FIGURES = ("faulty_periods", *(f"latest.{name}" for name in ("fault", "verdict", *NUMBERS)))
"""What gates can read of an audit that has periods."""
SIZE = (5.6, 3.6)


def in_order(table: pl.DataFrame) -> pl.DataFrame:
    """`table` has the periods as if they were slices."""
    if table.is_empty():
        return table
    order = pl.Enum(in_time_order(table["slice"].to_list()))
    return table.sort(pl.col("slice").cast(order)).rename({"slice": "period"})


def stopped(periods: pl.DataFrame, columns: Columns) -> str:
    """A sentence, if the window has room for more periods after the last one that has rows."""
    window = window_of(columns)
    if periods.is_empty() or not (columns.last and window and window.end):
        return ""
    step = str(period_length(str(columns.every)))
    if (following := as_times(periods["period"].tail(1)).dt.offset_by(step)[0]) >= window.end:
        return ""
    return (
        f"No row from {spelled(following)} on has both a score and a label, though the window "
        f"runs until {spelled(window.end)}. Check that they are still arriving."
    )


def latest(periods: pl.DataFrame, columns: Columns) -> dict[str, Any]:
    if periods.is_empty() or stopped(periods, columns):
        return {"fault": None, "verdict": None}
    last = {"verdict": None} | periods.row(-1, named=True)
    return last | {"fault": None if last.get("too_few", True) else last["verdict"] in FAULTS}


def faulty_since(periods: pl.DataFrame) -> str | None:
    """Where the run of faulty periods that lasts to the end begins."""
    since = None
    for period, verdict in reversed(_judged(periods)):
        if verdict not in FAULTS:
            break
        since = period
    return since


def _judged(periods: pl.DataFrame) -> list[tuple[str, str]]:
    if "verdict" not in periods:
        return []
    return periods.filter(~pl.col("too_few")).select("period", "verdict").rows()


def _size(period: dict[str, Any], question: Question) -> str:
    says, seen = period["mean_score"], period["observed"]
    if abs(says - seen) < period["ece"] / 2:  # its errors offset each other
        return f"its ECE is {period['ece']:.2g}"
    event, n = "the event happens" if question == "positive" else "it is right", digits(says, seen)
    return f"it says {says:.{n}f} on average, and {event} {seen:.{n}f} of the time"


def finding(periods: pl.DataFrame, question: Question) -> str:
    if "verdict" not in periods:
        return ""
    total, faulty = count(periods.height, "period"), periods.filter(pl.col("verdict").is_in(FAULTS))
    few = int(periods["too_few"].sum())
    unjudged = f"{few:,} cannot be judged, with under {FEWEST_UNITS} independent cases each."
    if few == periods.height:
        return f"Of {total}, {unjudged} Give --every a longer time."
    said = f"Taken one by one, {total} {'shows' if periods.height == 1 else 'show'} no fault."
    if faulty.height:
        last, shows = faulty.row(-1, named=True), "shows" if faulty.height == 1 else "show"
        first = f", the first being {faulty['period'][0]}" if faulty.height > 1 else ""
        said = (
            f"{faulty.height:,} of {total} {shows} a fault{first}. In the period {last['period']} "
            f"the model is {fault_in(last, question)}."
        )
    return f"{said} {unjudged}" if few else said


def fault_in(part: dict[str, Any], question: Question) -> str:
    """The verdict of a period or a slice, and its size."""
    return f"{part['verdict'].replace('_', ' ')}: {_size(part, question)}"


def next_step(periods: pl.DataFrame) -> str:
    """Empty unless the periods differ, so that advice about all of the rows would mislead."""
    judged, since = _judged(periods), faulty_since(periods)
    if not count_faulty(periods) or since == judged[0][0]:
        return ""
    if since is None:
        return (
            f"No fault is proven in {judged[-1][0]}. Before you fit a calibrator on these rows, "
            "find out whether the fault has passed."
        )
    return (
        f"The fault has lasted since {since}. Look for what changed, in the labels too. If the "
        "change is real and will last, fit a calibrator on the rows since then."
    )


def curves(periods: pl.DataFrame) -> dict[str, list[tuple[int, float]]]:
    """For MLflow, where step i is the period in row i."""
    return {
        f"period/{name}": list(enumerate(periods[name].cast(pl.Float64).fill_null(np.nan)))
        for name in NUMBERS
        if name in periods
    }


def blocks(periods: pl.DataFrame, question: Question) -> list[Plot | Table]:
    if periods.is_empty():
        return []
    caption = "Each is named by its start. The verdicts allow for the number tested."
    rate = "Share positive" if question == "positive" else "Share right"
    said = {"mean_score": "Mean score", "observed": rate}
    figure = "ece" if "ece" in periods else "auroc"
    lines = partial(_lines, periods=periods)
    return [
        Plot("trend", "A shaded period has a proven fault.", partial(lines, figures=said), SIZE),
        Plot(
            f"trend_{figure}",
            "Noise moves this more in a period with fewer rows.",
            partial(lines, figures={figure: figure.upper()}),
            SIZE,
        ),
        replace(slices_table("Periods", periods), caption=caption, from_end=True),
    ]


def _lines(ax: Axes, periods: pl.DataFrame, figures: dict[str, str]) -> None:
    plain = periods["period"].cast(pl.Int64, strict=False)
    x = (as_times(periods["period"]) if plain.has_nulls() else plain).cast(pl.Float64).to_numpy()
    figures = {name: text for name, text in figures.items() if name in periods}
    for (name, text), colour in zip(figures.items(), (BLUE, ORANGE), strict=False):
        values = periods[name].cast(pl.Float64).to_numpy()
        ax.plot(
            x, values, marker="o" if len(x) <= 60 else "", ms=3, lw=1.4, color=colour, label=text
        )
    if count_faulty(periods) and len(x) > 1:
        step = np.diff(x).min()
        spans = [
            (start - step / 2, step) for start in x[periods["verdict"].is_in(FAULTS).to_numpy()]
        ]
        low, high = ax.get_ylim()
        ax.broken_barh(spans, (low, high - low), color="#fde0cf", lw=0, zorder=0, label="Fault")
        ax.set_ylim(low, high)
    named = np.unique(
        np.searchsorted(x, x[0] + (x[-1] - x[0]) * np.linspace(0, 1, 4)).clip(0, len(x) - 1)
    )
    ax.set_xticks(x[named], periods["period"].gather(named).to_list(), fontsize=9)
    label(
        ax, " and ".join(figures.values()).replace("and Share", "and share") + " by period", "", ""
    )
    legend(ax, "best")
