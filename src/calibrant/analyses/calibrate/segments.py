"""Making a calibrator read other columns, and checking the parts of the rows afterwards."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant.analyses.audit.segments import segments_of
from calibrant.calibrators import Calibrator, Segments
from calibrant.calibrators.segments import Start
from calibrant.data.attributes import Attributes, taken
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError, listing, shorten
from calibrant.formats import maps, unknown_later
from calibrant.numerics.arrays import Array
from calibrant.numerics.binning import width_edges
from calibrant.stats import selection
from calibrant.stats.figures import rank
from calibrant.stats.grids import grids_of
from calibrant.stats.mending import Mender
from calibrant.stats.slices import slice_table
from calibrant.stats.verdict import SEGMENTS, SLICES, judge


def check_columns(dataset: Dataset, *test: Dataset) -> None:
    """Refuse a column that will not be known when the calibrator is used."""
    if unknown := unknown_later(dataset):
        if dataset.origin.format == maps.NAME:
            raise InputError("A calibrator of maps reads the scores alone, so leave out --by.")
        raise InputError(
            f'A calibrator cannot go by "{shorten(unknown[0])}". It needs columns, other than '
            "the score, that are known when a prediction is made."
        )
    for rows in test:
        if lacking := [n for n in dataset.attribute_names() if n not in rows.attribute_names()]:
            raise InputError(
                f"The test rows lack {listing(lacking)}. Read them with the same by and search."
            )


class Mended(NamedTuple):
    calibrator: Calibrator
    """The overall one, if the columns add nothing."""
    held_out: Predictions | None
    """The rows, each scored by a fit on the other folds, if that was asked for."""
    notes: list[str]


def _start(rows: Predictions, mapped: Predictions) -> Start:
    return Start.of(rows.given, rows.scale, mapped.given, mapped.scale)


def mend(overall: Calibrator, dataset: Dataset, seed: int, held_out: Predictions | None) -> Mended:
    """`held_out` are the overall map's own scores in `selection.choose`, with this seed."""
    rows, folds, source = dataset.predictions.dealt(selection.FOLDS, seed)
    mapped, offered = selection.applied(overall, rows), taken(dataset.attributes(), source)
    start = _start(rows, mapped)
    grids, notes = grids_of(offered.values(), rows.count)
    if start.classes is not None and np.ptp(start.classes.argmax(1)):
        grids += grids_of(start.with_class({}).values(), rows.count)[0]
    mender, plain = Mender(grids), replace(rows, outcome=mapped.outcome, classes=None)
    calibrator = mender.fit(overall, plain, start)
    if isinstance(calibrator, Segments):
        calibrator.categories_ = dataset.origin.categories
        if rows.classes:
            calibrator.keeps_order_ = _is_better_in_order(calibrator, rows, offered)
        if held_out is not None:
            change = mender.held_out(plain, start, folds) - start.log_odds
            own = _start(rows, held_out)
            if own.classes is not None and start.classes is not None:
                change *= own.classes.argmax(1) == start.classes.argmax(1)
            moved = rows.rescored(*own.moved_to(own.log_odds + change, calibrator.keeps_order_))
            if rows.mean(selection.losses(moved) - selection.losses(held_out)) < 0:
                held_out = moved
            else:
                calibrator = overall
    calibrator.unused_ = [name for name in offered if name not in calibrator.inputs_]
    return Mended(calibrator, held_out, notes)


def _is_better_in_order(calibrator: Segments, rows: Predictions, attributes: Attributes) -> bool:
    losses = []
    for keeps_order in (False, True):
        calibrator.keeps_order_ = keeps_order
        losses.append(rows.mean(selection.losses(selection.applied(calibrator, rows, attributes))))
    return losses[1] <= losses[0] + 1e-6


def terms_table(calibrator: Calibrator) -> pl.DataFrame:
    if not isinstance(calibrator, Segments):
        return pl.DataFrame()
    return pl.DataFrame(
        {
            "term": term.about,
            "changes": "slope" if term.is_slope else "level",
            "least": float(term.table.min()),
            "most": float(term.table.max()),
        }
        for term in calibrator.terms_
    )


def _slices(
    dataset: Dataset, source: Array | slice, sides: dict[str, Predictions], bins: int, share: float
) -> pl.DataFrame:
    """Each slice's ECE before and after, and its verdict after. The sides are its `source` rows."""
    if not (divided := dataset.divided("slice")):
        return pl.DataFrame()
    names, tables = divided[1], {}
    for side, rows in sides.items():
        if rows.scale != "raw":
            ranked, order = rank(rows)
            codes = divided[0][source][order]
            found = judge(ranked, None, codes, len(names), SLICES * share)
            tables[side] = slice_table(ranked, codes, names, width_edges(bins), found)
    table = tables["after"].select("slice", "rows", "verdict", "too_few", ece_after="ece")
    if "before" in tables:
        before = tables["before"].select("slice", ece_before="ece")
        table = table.join(before, on="slice", maintain_order="left")
    return table.select(pl.exclude("ece_after"), "ece_after")


def left_wrong(
    dataset: Dataset,
    source: Array | slice,
    attributes: Attributes,
    sides: dict[str, Predictions],
    bins: int,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The slices, and the segments that a search still proves wrong.

    The sides and the attributes are of the dataset's `source` rows.
    """
    if not dataset.attribute_names():
        return pl.DataFrame(), pl.DataFrame()
    after, segments = sides["after"], pl.DataFrame()
    searched = dataset.attribute_names("search", "inputs")
    share = 1 / 2 if searched and dataset.has("slice") else 1
    with suppress(InputError):  # no column divides these rows
        grids = grids_of([attributes[name] for name in searched], after.count)[0]
        segments = segments_of(after, grids, None, SEGMENTS * share)
    return _slices(dataset, source, sides, bins, share), segments
