"""The tables that several pages share."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from calibrant.data.columns import TAG, Columns
from calibrant.errors import count
from calibrant.report.page import Table, cell, span
from calibrant.stats.cells import FEWEST_UNITS
from calibrant.stats.figures import METRICS
from calibrant.stats.intervals import Interval
from calibrant.stats.slices import count_faulty

HEADLINE = [name for name, metric in METRICS.items() if metric.headline]
OTHERS = [name for name, metric in METRICS.items() if not metric.headline]
MEANINGS = {name: metric.meaning for name, metric in METRICS.items()}


def figures_frame(
    names: Sequence[str],
    columns: Mapping[str, Mapping[str, float]],
    intervals: Mapping[str, Interval] | None = None,
    meanings: Mapping[str, str] = MEANINGS,
) -> pl.DataFrame:
    """A row for each figure that is defined. A single column comes with each figure's meaning."""
    names = [n for n in names if not all(np.isnan(values[n]) for values in columns.values())]
    table: dict[str, list[object]] = {"figure": list(names)}
    table |= {title: [float(values[n]) for n in names] for title, values in columns.items()}
    if intervals is not None:
        table["95% interval"] = [span(intervals.get(name)) for name in names]
    if len(columns) == 1:
        table["meaning"] = [meanings[name] for name in names]
    return pl.DataFrame(table)


def slices_title(columns: Columns) -> str:
    by = ",".join(filter(None, [TAG if columns.by_tag else None, columns.by]))
    return f"Slices by {by}" if by else "Slices"


def slices_lead(slices: pl.DataFrame) -> list[str]:
    """Sentences for the top of a page, if any slice has a fault or cannot be judged."""
    if "verdict" not in slices:
        return []
    lead, total = [], count(slices.height, "slice")
    if faulty := count_faulty(slices):
        lead.append(f"{faulty:,} of {total} {'shows' if faulty == 1 else 'show'} a fault.")
    if few := int(slices["too_few"].sum()):
        lead.append(
            f"{few:,} of {total} cannot be judged, with under {FEWEST_UNITS} independent cases "
            "each: a fault of any size could hide there. A group counts as one case."
        )
    return lead


def slices_table(title: str, slices: pl.DataFrame) -> Table:
    shown = slices.drop("debiased_error", "brier", "too_few", strict=False)
    caption = "Worst first. The verdicts allow for the number tested."
    return Table(title, shown.rename({"mean_score": "score"}, strict=False), caption)


def decisions_table(effects: pl.DataFrame, sides: Sequence[str], *, is_tally: bool) -> Table:
    lines = [
        {
            "rule": line["rule"] if first else "",
            "changed": cell(line["changed"]) if first else "",
            "": side,
        }
        | {
            n: line[f"{n}_{side.lower()}"]
            for n in ("kept", "predicted", "realised", "precision", "recall", "tied")
        }
        for line in effects.to_dicts()
        for side, first in zip(sides, (True, False), strict=True)
    ]
    frame = pl.DataFrame(lines, infer_schema_length=None)
    if lines:
        frame = frame.with_columns(
            pl.col("predicted", "realised").cast(pl.Float64).round().cast(pl.Int64)
        )
    caption = (
        "Changed counts the cases that cross the cutoff. Predicted and realised count the "
        "positives among the cases kept. "
    ) + (
        "Tied cases share the boundary's cell."
        if is_tally
        else "Tied cases sit exactly on the boundary."
    )
    return Table("What it does to decisions", frame, caption)
