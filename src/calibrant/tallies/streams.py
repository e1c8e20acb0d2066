"""Tallying a source that is too large to hold."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.calibrators import Calibrator
from calibrant.data.attributes import Attribute
from calibrant.data.axes import Axis
from calibrant.data.bands import band_axis, may_be_banded, require_numbers
from calibrant.data.classes import class_names, find_classes
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.data.left_out import LeftOut
from calibrant.errors import only_some_rows
from calibrant.formats.attributes import attribute_in
from calibrant.formats.calibrated import calibrated
from calibrant.formats.interpret import (
    Found,
    find_columns,
    interpret_block,
    known_classes,
    label_columns,
    to_ignore,
)
from calibrant.formats.stream import Stream
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array, as_probability
from calibrant.tallies.error import unranked
from calibrant.tallies.passes import one_pass
from calibrant.tallies.summary import SOME_SCORES, Summary, total
from calibrant.tallies.sums import Guide
from calibrant.tallies.views import Plan

CROWDED = 4e-5  # the share of all pairs whose order one cell may hide
Spellings = dict[str, Counter[str]]
"""For each column of labels, how many rows have each spelling."""


@dataclass(frozen=True)
class Reading:
    """How to read any block of a stream as the whole would be read."""

    columns: Columns
    class_order: tuple[str, ...]
    calibrator: Calibrator | None
    vocabulary: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    free_text: bool = False
    """Whether the labels are too many to be classes."""
    bands: Mapping[str, Axis] = field(default_factory=dict)

    def block(self, table: Table) -> tuple[Dataset | None, LeftOut]:
        table = replace(table, vocabulary=self.vocabulary, bands=self.bands)
        rows, left_out = interpret_block(table, self.columns)
        if rows is None:
            return None, left_out
        if self.free_text and not rows.has("scores"):
            frame = rows.frame.drop("predicted", strict=False)
            rows = replace(rows, frame=frame, predicted_classes=(), notes=())
        return calibrated(rows, self.calibrator).in_class_order(self.class_order), left_out


def reading_of(stream: Stream, *, with_ids: bool = False) -> Reading:
    """Labels that name classes take a pass of their own, since no one block shows them all."""
    columns = stream.meaning if with_ids else replace(stream.meaning, id=None)
    first = stream.tables.first
    found = find_columns(first, columns)
    bands = _bands(stream, found.get("by", []))
    reading = Reading(columns, stream.class_order, stream.origin.calibrator, bands=bands)
    names = [n for n in label_columns(found, columns) if not first.get(n).dtype.is_nested()]
    if not names:
        return reading
    needed = found["score"] if columns.drop_missing else []
    work, doing = partial(_spellings, names, needed, found, columns), "Listing the labels of"
    seen = one_pass(stream.tables, work, _all_spellings, doing, stream.origin.scheduler)
    if any(len(spellings) > limits.CLASSES for spellings in seen.values()):
        return replace(reading, free_text=True)

    # A missing or unknown label is left out here, to be dropped or refused where it stands.
    table = replace(first, vocabulary=seen)
    known, vocabulary = known_classes(table, found, columns) or [], {}
    for name, spellings in seen.items():
        odd = table.labels(name).markers(known)
        if len(scores := found["score"]) > 1:
            named = class_names(spellings)
            if not find_classes({named[s] for s in spellings.keys() - odd}, scores):
                odd |= {s for s in spellings if not find_classes([named[s]], scores)}
        vocabulary[name] = {s: rows for s, rows in spellings.items() if s not in odd}
    return replace(reading, vocabulary=vocabulary)


def _bands(stream: Stream, names: list[str]) -> dict[str, Axis]:
    """A column that is cut into ranges takes a pass too, since the rows may be sorted by it."""
    attributes = [attribute_in(stream.tables.first, name) for name in names]
    if bands := stream.meaning.bands:
        require_numbers(attributes)
    attributes = [
        each for each in attributes if may_be_banded(each, bands) or _has_points(stream, each)
    ]
    if not (names := [each.name for each in attributes]):
        return {}
    work = partial(_some_numbers, names, 1 + stream.tables.size.rows // 1_000_000)
    some = one_pass(stream.tables, work, _stacked, "Finding the ranges of", stream.origin.scheduler)
    axes = (
        band_axis(Attribute(each.name, values, are_days=each.kind == "time"), bands)
        for each, values in zip(attributes, some, strict=True)
    )
    return {axis.column: axis for axis in axes if axis}


def _has_points(stream: Stream, attribute: Attribute) -> bool:
    """Whole numbers with decimal points may give way to fractions in later blocks."""
    written = stream.tables.first.single(attribute.name).head(1_000).cast(pl.String)
    return attribute.kind == "number" and bool(written.str.contains("[.,]").any())


def _some_numbers(names: list[str], step: int, table: Table, numbers: object) -> Array:
    if not table.frame.height:
        return np.zeros((len(names), 0))
    return np.stack([attribute_in(table, name).numbers()[::step] for name in names])


def _stacked(parts: Iterable[Array]) -> Array:
    return np.hstack(list(parts))


def _spellings(
    names: list[str],
    needed: list[str],
    roles: Found,
    columns: Columns,
    table: Table,
    numbers: object,
) -> Spellings:
    """Of the rows that are not ignored, and have a value in each `needed` column."""
    if columns.ignore is not None and table.frame.height:
        table = table.keep(~to_ignore(table, roles, columns))
    if needed and table.frame.height:
        table = table.keep(~np.any([table.missing(name) for name in needed], axis=0))
    found = {name: table.labels(name) for name in names if table.frame.height}
    return {
        name: Counter(dict(zip(labels.spellings, np.bincount(labels.codes).tolist(), strict=True)))
        for name, labels in found.items()
    }


def _all_spellings(parts: Iterable[Spellings]) -> Spellings:
    found: Spellings = {}
    for part in parts:
        for name, spellings in part.items():
            if len(known := found.setdefault(name, Counter())) <= limits.CLASSES:
                known.update(spellings)
    return found


def _summary(
    reading: Reading,
    plan: Plan,
    guides: Mapping[str, Guide],
    table: Table,
    numbers: tuple[int, int],
) -> Summary:
    return Summary.of(*reading.block(table), plan, numbers, guides)


def tallied(dataset: Dataset, plan: Plan) -> Dataset:
    """A stream's tally. Any other dataset is returned as it is."""
    if not isinstance(dataset, Stream):
        return dataset
    reading, tables = reading_of(dataset), dataset.tables

    def summed(plan: Plan) -> Summary:
        with only_some_rows():
            guides = _summary(reading, plan, {}, tables.first, (0, 0)).guides(tables.group_growth)
        work = partial(_summary, reading, plan, guides)
        return one_pass(tables, work, total, "Tallying", dataset.origin.scheduler)

    summary = summed(plan)
    if cuts := _cuts_in_crowded_cells(summary):
        summary = summed(replace(plan, cuts=(*plan.cuts, *cuts)))
    return finished(summary, dataset)


def finished(summary: Summary, stream: Stream) -> Dataset:
    """The tally's dataset, with what is to be said of its source."""
    summary.left_out.require_rows(stream.tables.name, stream.meaning.truth)
    rows = summary.left_out.noted_in(summary.dataset(), stream.meaning)
    return replace(rows, notes=(*stream.notes, *rows.notes), origin=stream.origin)


def _cuts_in_crowded_cells(summary: Summary) -> list[float]:
    """On each side of the sampled scores in any cell that hides too much of the ranking."""
    if not (summary.sample and summary.like is not None):
        return []
    view = summary.sums["finest"].view(summary.like.question)
    lows, cell = np.unique(view.low, return_inverse=True)
    scores = summary.sample.frame["score"].head(SOME_SCORES).to_numpy()
    is_crowded = np.bincount(cell, unranked(view)) > CROWDED
    scores = np.unique(scores[is_crowded[np.searchsorted(lows, scores, side="right") - 1]])
    cuts = np.concatenate([scores, np.nextafter(scores, -np.inf)])
    return (as_probability(cuts, "logit") if view.rows.scale == "logit" else cuts).tolist()
