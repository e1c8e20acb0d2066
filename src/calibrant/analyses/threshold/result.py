"""A cutoff for all the rows, and one for each slice. docs/methods.md explains the guarantees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from calibrant.analyses.result import AnalysisResult, Figure, hidden
from calibrant.analyses.threshold import Threshold, wording
from calibrant.analyses.threshold.goals import choose, costs
from calibrant.analyses.threshold.kept import NONE_MISSED, Kept, Sets, figures
from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError, count
from calibrant.files import plain
from calibrant.numerics.arrays import Array
from calibrant.report import plots
from calibrant.report.page import Page, Plot, Table
from calibrant.report.tables import slices_title
from calibrant.stats.decisions import cut_on
from calibrant.stats.figures import rank
from calibrant.tallies import error

SOMETIMES = ("cost", "set_size", "slices_without")


@dataclass(frozen=True, repr=False, kw_only=True)
class ThresholdResult(AnalysisResult):
    """A cutoff whose precision or recall is certified, or the cheapest one.

    Attributes:
        threshold: Keep the predictions whose score is at least this. None if none is certified, or
            if keeping nothing is cheapest. For a recall among several classes, keep each class
            whose probability is at least this.
        kept: The share of predictions that it keeps.
        precision, recall: On these rows, pooled over any groups. A detector's recall counts the
            objects that it missed.
        target, confidence: What was asked.
        cost: With costs, the mean for a prediction.
        set_size: For a recall among several classes, how many a row keeps on average.
        largest_unit: The most that the promise assumes one group or row to hold, in rows of the
            mean weight.
        finding: The conclusion in words, or why there is no cutoff.
        slices: With `by`, a row for each slice with its own `threshold`. Their promises hold
            together. The figures above are still those of one cutoff for all rows.
        by_slice: With `by`, the figures of all the rows, each under its slice's cutoff.
        slices_without: With `by`, how many slices have no cutoff.
        curve: A row for each of some cutoffs.
    """

    FIGURES = ("threshold", "kept", "precision", "recall", *SOMETIMES, "rows", "dropped")

    threshold: float | None
    kept: float
    precision: float
    recall: float
    target: float | None
    confidence: float | None
    largest_unit: float | None
    rows: int
    dropped: int
    finding: str
    notes: list[str]
    cost: float | None = hidden()
    set_size: float | None = hidden()
    slices: pl.DataFrame = hidden()
    by_slice: dict[str, Any] = hidden()
    curve: pl.DataFrame = hidden()
    options: Threshold = hidden()

    @property
    def slices_without(self) -> int | None:
        return self.slices["threshold"].null_count() if self.slices.height else None

    def figures(self) -> dict[str, Figure]:
        return {n: v for n, v in super().figures().items() if n not in SOMETIMES or v is not None}

    def to_dict(self) -> dict[str, Any]:
        more: dict[str, Any] = {n: v for n, v in self.figures().items() if n in SOMETIMES}
        if self.slices.height:
            more |= {"slices": self.slices, "by_slice": self.by_slice}
        return super().to_dict() | plain(more)

    def page(self) -> Page:
        origin, goal = self.dataset.origin, self.options.goal
        which = "one cutoff for all rows" if self.slices.height else "the cutoff"
        caption = f"The shading is what {which} keeps."
        if goal != "cost":
            caption += " It ends on the safe side of the crossing, to allow for noise."
        across = "kept" if self.set_size is None else "set_size"
        reached = self.kept if self.set_size is None else self.set_size
        draw = partial(
            plots.cutoffs,
            curve=self.curve,
            axes=(across, goal),
            target=self.target,
            reached=reached,
        )
        lead, tables = [self.finding], []
        if self.slices.height:
            lead = [self.by_slice["finding"], f"With one cutoff for all rows: {self.finding}"]
            cutoff = pl.col("threshold").cast(pl.String)  # a rounded one would keep other rows
            shown = self.slices.drop("largest_unit", "note")
            tables = [Table(slices_title(origin.columns), shown.with_columns(cutoff), values=shown)]
        return Page(
            f"{origin.name or 'Threshold'}: {count(self.rows, 'row')}",
            [*lead, *self.dataset.cautions],
            [
                *tables,
                Plot(goal, caption, draw),
            ],
            [note for note in self.footnotes(self.notes) if self.finding not in note],
        )


def _falling(rows: Predictions, *, as_sets: bool) -> tuple[Predictions, Array]:
    """Those that have any weight, in falling order of what a cutoff is compared with."""
    if rows.question == "multiclass" and not as_sets:  # nobody cuts on the top class's log-odds
        rows = replace(rows, score=cut_on(rows), scale="raw", classes=None)
    places = np.arange(len(rows)) if as_sets else rank(rows)[1][::-1]
    places = places if rows.weight is None else places[rows.weight[places] > 0]
    return rows.take(places), places


def _missed(dataset: Dataset, name: str | None = None) -> Array:
    """The group of each object that a detector missed, in all or in the class of this name."""
    if (missed := dataset.missed) is None:
        return NONE_MISSED
    return (missed if name is None else missed.filter(pl.col("class") == name))["group"].to_numpy()


def _rows(dataset: Dataset, view: str) -> Predictions:
    if not dataset.tallied:
        return dataset.predictions
    rows, low, _ = dataset.tallied.views[view]
    return replace(rows, score=low)  # a cell's least score keeps it whole, and none of the next


def _slices(dataset: Dataset, kind: type[Kept]) -> Iterator[tuple[str, Kept]]:
    rows = _rows(dataset, "slice")
    codes, names = dataset.divided("slice") or (
        rows.predicted,
        dataset.tallied and dataset.tallied.names["slice"],
    )
    assert codes is not None and names
    mean_weight = rows.total / rows.cases
    rows, places = _falling(rows, as_sets=kind is Sets)
    ends = np.cumsum(np.bincount(codes[places], minlength=len(names)))[:-1]
    by_class = dataset.attribute_names("by") == ["class"]
    for name, own in zip(
        names, np.split(np.argsort(codes[places], kind="stable"), ends), strict=True
    ):
        if len(own):
            taken = rows.take(own)
            if taken.group is not None and dataset.missed is None:  # or each costs all the groups
                taken = replace(taken, group=np.unique(taken.group, return_inverse=True)[1])
            yield (
                name,
                kind(taken, _missed(dataset, name) if by_class else NONE_MISSED, mean_weight),
            )


def _as_written(cutoff: float | None, dataset: Dataset) -> float | None:
    """To be compared with the source's own column. Among classes it is a probability."""
    if cutoff is None or dataset.written is None or dataset.question == "multiclass":
        return cutoff
    return dataset.written.cutoff_for(float(cutoff))


def _figures(
    sums: tuple[Array, Array], totals: tuple[float, float], dataset: Dataset, options: Threshold
) -> pl.DataFrame:
    table = figures(sums, totals)
    if options.cost:
        return table.with_columns(cost=costs(sums, totals, options))
    if options.recall and dataset.question == "multiclass":
        return table.with_columns(set_size=sums[0] / totals[1])
    return table


def _by_slice(
    dataset: Dataset, kind: type[Kept], options: Threshold, totals: tuple[float, float]
) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Each slice's cutoff, and the figures of all of them together."""
    slices, lines, pooled = list(_slices(dataset, kind)), [], np.zeros((2, 1))
    for name, kept in slices:
        chosen = choose(kept, dataset, options, (1 - options.confidence) / len(slices))
        otherwise = -np.inf if options.recall else np.inf
        sums = kept.sums(np.array([otherwise if chosen.cutoff is None else chosen.cutoff]))
        pooled += sums
        lines.append(
            {
                "slice": name,
                "rows": kept.rows.cases,
                "threshold": _as_written(chosen.cutoff, dataset),
            }
            | _figures(sums, kept.totals, dataset, options).row(0, named=True)
            | {"largest_unit": chosen.largest, "note": chosen.why_not}
        )
    numbers = {"threshold": pl.Float64, "largest_unit": pl.Float64}
    table = pl.DataFrame(lines, schema_overrides=numbers).fill_nan(None)
    if dataset.missed is not None and dataset.attribute_names("by") != ["class"]:
        table = table.drop("recall", "cost", strict=False)  # a missed object is in no such slice
    together = _figures((pooled[0], pooled[1]), totals, dataset, options).row(0, named=True)
    return table, together | {"finding": wording.of_slices(table, together, dataset, options)}


def _check_detections(dataset: Dataset, options: Threshold) -> None:
    columns = dataset.origin.columns
    if dataset.missed is None or not options.recall:
        return
    if columns.soft or columns.group not in (None, "image"):
        flag = "--soft" if columns.soft else "--group"
        raise InputError(f"A detector's recall counts objects by image, so leave out {flag}.")
    if dataset.attribute_names("by") not in ([], ["class"]):
        raise InputError(
            "A detector's recall can be promised by class, but by nothing else: "
            "an object that was missed has no detection to put it in a slice."
        )


def threshold(dataset: Dataset, options: Threshold) -> ThresholdResult:
    _check_detections(dataset, options)
    cases, tally, notes = dataset.predictions.cases, error.describe(dataset), list[str]()
    kind = Sets if options.recall and dataset.question == "multiclass" else Kept
    if kind is Sets and dataset.tallied:
        dataset, notes = error.sample_of(dataset, "The cutoff is from")
        tally = {"sample": len(dataset)}
    rows = _rows(dataset, "all")
    kept = kind(_falling(rows, as_sets=kind is Sets)[0], _missed(dataset), rows.total / rows.cases)
    chosen, cutoffs = choose(kept, dataset, options, 1 - options.confidence), kept.cutoffs
    points = np.append(cutoffs, np.inf if chosen.cutoff is None else chosen.cutoff)
    table = _figures(kept.sums(points), kept.totals, dataset, options)
    curve, at = (
        table[:-1].insert_column(
            0, pl.Series("cutoff", [_as_written(cutoff, dataset) for cutoff in cutoffs])
        ),
        table.row(-1, named=True),
    )
    if chosen.certified is not None:
        curve = curve.with_columns(certified=chosen.certified)
    if isinstance(kept, Sets) and chosen.cutoff is not None:
        at["empty"] = kept.rows.mean(kept.sizes(chosen.cutoff) == 0)
    slices, by_slice = pl.DataFrame(), dict[str, Any]()
    if dataset.has("slice") or dataset.predictions.view("slice") is not None:
        slices, by_slice = _by_slice(dataset, kind, options, kept.totals)

    notes = [*dataset.cautions, *dataset.notes, *notes, *error.note_on_cutoffs(dataset)]
    if rows.buckets and dataset.origin.source is not None and not options.cost:
        notes.append(
            f"The groups were hashed into {rows.buckets:,} buckets, and the bound is on a whole "
            f"bucket. With --exact, a {'higher' if options.recall else 'lower'} cutoff may be "
            "certified."
        )
    chosen = chosen._replace(cutoff=_as_written(chosen.cutoff, dataset))
    finding = wording.finding(chosen, at, dataset, options)
    if dataset.written and dataset.question == "multiclass":
        notes.append("The cutoff is on each row's scores as probabilities that add up to 1.")
    if chosen.cutoff is None:
        notes.append(f"threshold and precision are undefined. {finding}")
    return ThresholdResult(
        threshold=chosen.cutoff,
        kept=at["kept"],
        precision=at["precision"],
        recall=at["recall"],
        target=options.target,
        confidence=None if options.cost else options.confidence,
        largest_unit=chosen.largest,
        rows=cases,
        dropped=dataset.dropped,
        finding=finding,
        notes=notes,
        cost=at.get("cost"),
        set_size=at.get("set_size"),
        slices=slices,
        by_slice=by_slice,
        curve=curve,
        dataset=dataset,
        tally=tally,
        options=options,
    )
