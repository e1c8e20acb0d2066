"""Joining two files' predictions case by case."""

import numpy as np
import polars as pl

from calibrant.core.predictions import Predictions
from calibrant.readers.roles import Loaded


def pair(
    a: Loaded, b: Loaded, id_column: str, *, drop_unmatched: bool
) -> tuple[Predictions, Predictions, int]:
    """Both files' predictions in the same order of cases, and how many rows had no partner."""
    ids = []
    for table in (a.table, b.table):
        keys = table.keys(name := table.column(id_column)).cast(pl.String)
        if keys.has_nulls():
            table.refuse(name, keys.is_null(), advice="Every row needs an id.")
        if (repeat := ~keys.is_first_distinct()).any():
            table.refuse(name, repeat, "an earlier row has the same id")
        ids.append(keys.to_frame("id").with_row_index())
    joined = ids[0].join(ids[1], on="id", maintain_order="left")
    rows = joined["index"].to_numpy(), joined["index_right"].to_numpy()
    for table, kept, other in ((a.table, rows[0], b.table), (b.table, rows[1], a.table)):
        alone = np.bincount(kept, minlength=table.frame.height) == 0
        if alone.all() or (alone.any() and not drop_unmatched):
            advice = "Pass --drop-missing to compare only the cases in both files."
            table.refuse(table.column(id_column), alone, f"{other.name} has no such id", advice)
    first, second = a.evidence.predictions.take(rows[0]), b.evidence.predictions.take(rows[1])
    if first.question != "correct" and first.truth.shape == second.truth.shape:
        differs = np.zeros(a.table.frame.height, dtype=bool)
        differs[rows[0]] = ~np.isclose(first.truth, second.truth).reshape(len(first), -1).all(1)
        if differs.any():
            a.table.refuse(
                a.table.column(id_column), differs, f"{b.table.name} labels that case differently"
            )
    return first, second, len(ids[0]) + len(ids[1]) - 2 * len(joined)
