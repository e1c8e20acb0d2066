"""Summing figures up over seeds. Every mean over seeds, in any output, comes from here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Summary:
    """Frames with the same rows: the keys, then each figure. A figure may be null."""

    figures: list[str]
    mean: pl.DataFrame
    """It also has the words, such as the verdict, that most seeds agree on."""
    spread: pl.DataFrame
    """The standard deviation."""
    low: pl.DataFrame
    high: pl.DataFrame
    seeds: pl.DataFrame
    """How many seeds have the figure."""
    all_seeds: list[int]
    """How many seeds each row has."""

    def shown(self) -> pl.DataFrame:
        """`mean`, with each figure as text: its mean ± its standard deviation."""

        def texts(name: str) -> pl.Series:
            own = self.mean[name], self.spread[name], self.seeds[name], self.all_seeds
            return pl.Series(name, list(map(_text, *own, strict=True)), pl.String)

        return self.mean.with_columns(map(texts, self.figures))


def summarise(frame: pl.DataFrame, keys: Sequence[str], words: Sequence[str] = ()) -> Summary:
    """`frame` has a row for each seed of each value of `keys`. Its floats are the figures."""
    figures = [column.name for column in frame if column.dtype.is_float()]
    tables: dict[str, list[dict[str, Any]]] = {
        name: [] for name in ("mean", "spread", "low", "high", "seeds")
    }
    parts = frame.fill_nan(None).partition_by(keys) if frame.height else []
    for part in parts:
        found = {name: _statistics(part[name].drop_nulls().to_numpy()) for name in figures}
        start = {key: part[key][0] for key in keys} | {w: _majority(part[w]) for w in words}
        for place, rows in enumerate(tables.values()):
            rows.append(start | {name: values[place] for name, values in found.items()})
    mean, spread, low, high, seeds = (
        pl.DataFrame(rows, infer_schema_length=None).fill_nan(None) for rows in tables.values()
    )
    return Summary(figures, mean, spread, low, high, seeds, [part.height for part in parts])


def _statistics(values: Any) -> tuple[float, float, float, float, int]:
    """In NumPy, which sums in one fixed order, so that a rerun gives the same last digits."""
    if not len(values):
        return np.nan, np.nan, np.nan, np.nan, 0
    spread = values.std(ddof=1) if len(values) > 1 and np.isfinite(values).all() else np.nan
    return values.mean(), spread, values.min(), values.max(), len(values)


def _majority(words: pl.Series) -> str | None:
    if (words := words.drop_nulls()).is_empty():
        return None
    word, votes = Counter(words).most_common(1)[0]
    return word if 2 * votes > len(words) else "inconclusive"


def _text(mean: float | None, spread: float | None, seeds: int, all_seeds: int) -> str:
    if mean is None:
        return "–"
    text = f"{mean:.3f}" if spread is None else f"{mean:.3f} ± {spread:.3f}"
    return text if seeds == all_seeds else f"{text} ({seeds} of {all_seeds} seeds)"
