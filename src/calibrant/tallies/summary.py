"""All that is kept of some rows once they are tallied. Summaries add, and become a dataset."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Self

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.data import checks
from calibrant.data.advice import OWN_CHOICES
from calibrant.data.dataset import ATTRIBUTE, Dataset
from calibrant.data.keys import numbered
from calibrant.data.labels import Labels
from calibrant.data.left_out import LeftOut
from calibrant.data.predictions import DIVISIONS, Predictions, Tallied, View, in_order_seen
from calibrant.data.roles import cautions_on
from calibrant.data.sampling import heaviest_if_by_class
from calibrant.errors import InputError, listing
from calibrant.numerics.arrays import Array
from calibrant.tallies.sample import Sample, size_for
from calibrant.tallies.sums import Guide, Sums
from calibrant.tallies.views import ENTRIES, Plan, sums_of

SOME_SCORES = 4_096  # are always kept, to show where a crowded cell should be cut


@dataclass(frozen=True)
class Summary:
    left_out: LeftOut = field(default_factory=LeftOut)
    like: Dataset | None = None
    """What the rows mean, with none of them. None if there were none."""
    sums: dict[str, Sums] = field(default_factory=dict)
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    claimed: Array | None = None
    heaviest: float = 0.0
    sample: Sample | None = None

    @classmethod
    def of(
        cls,
        block: Dataset | None,
        left_out: LeftOut,
        plan: Plan,
        seed: Sequence[int],
        guides: Mapping[str, Guide] = MappingProxyType({}),
    ) -> Self:
        """`guides` are from other rows, which these will be added to."""
        if block is None or not len(block):
            return cls(left_out)
        unused = {
            ATTRIBUTE + name for name in block.attribute_names() if name not in plan.attributes
        }
        frame = block.to_frame()
        frame = pl.DataFrame([c for c in frame if c.name not in {"id", *DIVISIONS, *unused}])
        if plan.attributes or (plan.sample and (block.has("scores") or block.other_questions)):
            rows = frame.hstack([block.to_frame()["slice"]] if block.has("slice") else [])
            # Each block numbers its words in its own way.
            rows = pl.DataFrame([c.cast(pl.String) if c.dtype == pl.Enum else c for c in rows])
            sample = Sample.of(
                rows, size_for(width_of(frame) + len(plan.attributes)), [plan.seed, *seed]
            )
        else:
            sample = Sample.of(frame.select("score"), SOME_SCORES, seed)
        sums, claimed = sums_of(block, plan, guides)
        names = block.class_names or ()
        like = replace(block, frame=frame.clear().lazy(), predicted_classes=tuple(names))
        return cls(
            left_out,
            replace(like, origin=replace(like.origin, place=None)),
            sums,
            {role: block.names_of(role) for role in DIVISIONS if role in sums},
            claimed,
            float(block.column("weight").max()) if block.has("weight") else 0.0,
            sample,
        )

    def guides(self, group_growth: int = 1) -> dict[str, Guide]:
        return {name: sums.guide(group_growth) for name, sums in self.sums.items()}

    @property
    def size(self) -> int:
        """About how many entries' worth of memory it takes."""
        sampled = self.sample.frame.estimated_size() // 64 if self.sample else 0
        return int(sum(map(len, self.sums.values())) + sampled)

    @classmethod
    def added(cls, parts: Sequence[Self]) -> Self:
        left_out = sum((part.left_out for part in parts), LeftOut())
        if len(parts := [part for part in parts if part.like is not None]) < 2:
            return replace(parts[0], left_out=left_out) if parts else cls(left_out)
        like, names = _what_all_are_like(parts), dict[str, dict[str, int]]()
        views: dict[str, list[Sums]] = {}
        for part in parts:
            for view, sums in part.sums.items():
                if view in DIVISIONS:
                    known = names.setdefault(view, {})
                    numbers = [known.setdefault(name, len(known)) for name in part.names[view]]
                    sums = sums.with_keys(np.array(numbers))
                views.setdefault(view, []).append(sums)
        for role, known in names.items():
            limits.at_most_parts(len(known), role)
        claimed = [part.claimed for part in parts if part.claimed is not None]
        return cls(
            left_out,
            like,
            {view: Sums.added(sums) for view, sums in views.items()},
            {role: list(known) for role, known in names.items()},
            np.sum(claimed, axis=0) if claimed else None,
            max(part.heaviest for part in parts),
            Sample.added([part.sample for part in parts if part.sample]),
        )

    def as_coarse_as(self, other: Self) -> Self:
        """With no more buckets in any view than the other has, so that they can be paired."""
        sums = {
            name: own.in_buckets(other.sums[name].buckets) if name in other.sums else own
            for name, own in self.sums.items()
        }
        return replace(self, sums=sums)

    def dataset(self) -> Dataset:
        """Its rows are the cells, with counts."""
        like, finest = self.like, self.sums.get("finest")
        if like is None or finest is None:
            raise InputError("Every count is 0.")
        limits.at_most(int(cases := finest.totals["count"].sum()), limits.CASES, "cases")
        if not (total := finest.totals.get("weight", finest.totals["count"]).sum()):
            raise InputError("Every weight is 0.")
        views = {name: sums.view(like.question) for name, sums in self.sums.items()}
        if (labels := views.get("labels")) and heaviest_if_by_class(
            labels.rows, labels.rows.predicted
        ):
            for name, view in views.items():
                rows = view.rows
                heaviest = self.heaviest * rows.total / self.sums[name].totals["weight"].sum()
                views[name] = view._replace(rows=replace(rows, heaviest_by_class=heaviest))
        if like.has("group") and views["finest"].rows.sampling:
            views = {
                n: v._replace(rows=replace(v.rows, weights_follow=True)) for n, v in views.items()
            }
        views.setdefault("all", views["finest"])
        rows = views["all"].rows
        assert rows.count is not None and rows.weight is not None
        columns = {"score": rows.score, "outcome": rows.outcome, "count": rows.count}
        columns |= {"weight": rows.weight / rows.count} if like.has("weight") else {}
        columns |= {"group": rows.group} if rows.group is not None else {}
        tallied = Tallied(
            views,
            self.names,
            None if self.claimed is None else self.claimed / total,
            self.heaviest * cases / total,
        )
        frame = pl.DataFrame(columns).lazy()
        like = _with_own_cautions(like, views.get("classes", views["finest"]))
        return replace(like, frame=frame, tallied=tallied, sample=self._sampled(), source_rows=None)

    def _sampled(self) -> Dataset | None:
        if self.like is None or not self.sample or self.sample.frame.width == 1:
            return None
        frame = self.sample.frame
        if "count" in frame:  # its cases were drawn together, so they are one witness
            weight = pl.col("count") * (pl.col("weight") if "weight" in frame else 1)
            frame = frame.with_columns(weight=weight).drop("count", "row")
        rows = replace(self.like, frame=rows_as_read(frame).lazy(), source_rows=None)
        return rows.sliced(*numbered(frame["slice"])) if "slice" in frame else rows


def width_of(frame: pl.DataFrame) -> int:
    return getattr(frame.schema.get("scores"), "size", 1)


def kind_of(rows: Dataset) -> str:
    """In words, all that two batches or blocks must share."""
    frame = rows.to_frame()
    scores = f"{width_of(frame):,} scores" if "scores" in frame else "one score"
    roles = {"group": "groups", "weight": "weights", "slice": "slices"}
    more = [name for role, name in roles.items() if role in frame]
    more += ["soft labels"] if "label" in frame and frame["label"].dtype.is_nested() else []
    text = f'{scores} a row (scale="{rows.scale}", question="{rows.question}")'
    return f"{text} with {listing(more)}" if more else text


def _what_all_are_like(parts: Sequence[Summary]) -> Dataset:
    first, *others = (part.like for part in parts if part.like is not None)
    for other in others:
        if kind_of(other) != kind_of(first):
            raise InputError(
                f"{other.origin.name} has rows with {kind_of(other)}, "
                f"but {first.origin.name} has some with {kind_of(first)}."
                + (
                    f" {OWN_CHOICES}"
                    if first.scale == "logit" and len(first.score_columns) == 1
                    else ""
                )
            )
    return first


def _with_own_cautions(dataset: Dataset, view: View) -> Dataset:
    """Sorted rows can hide a slip from every block, so it is judged on rows spread over all."""
    if dataset.question == "multiclass" or dataset.within is not None:
        return dataset
    rows, reached = view.rows, np.cumsum(view.rows.count)  # type: ignore[arg-type]
    some = np.searchsorted(reached, np.linspace(0, reached[-1], int(min(reached[-1], SOME_SCORES))))
    spread = Predictions(view.low[some], rows.outcome[some], rows.scale, rows.question)
    names = list(dataset.predicted_classes)
    predicted = None if rows.predicted is None else Labels(rows.predicted[some], names)
    return replace(dataset, **cautions_on(spread, predicted))


def rows_as_read(frame: pl.DataFrame) -> pl.DataFrame:
    """Blocks' rows with their groups numbered and their weights scaled, as a dataset has them."""
    if "group" in frame:
        codes = np.unique(frame["group"], return_inverse=True)[1]
        frame = frame.with_columns(group=in_order_seen(codes)[codes])
    if "weight" in frame:
        frame = frame.with_columns(weight=checks.weights(frame["weight"]))
    return frame


class Total:
    """A running sum. It adds several at a time, as an addition costs what its result is large."""

    def __init__(self) -> None:
        self._held: tuple[Summary, ...] = ()
        self.count = 0

    def add(self, summary: Summary) -> None:
        held = self._held = (*self._held, summary)
        self.count += 1
        if len(held) > 16 or sum(part.size for part in held[1:]) > max(ENTRIES, held[0].size):
            self._held = (Summary.added(held),)

    def guides(self) -> dict[str, Guide]:
        return self._held[0].guides() if self._held else {}

    @property
    def sum(self) -> Summary:
        self._held = (Summary.added(self._held),)
        return self._held[0]


def total(summaries: Iterable[Summary]) -> Summary:
    running = Total()
    for summary in summaries:
        running.add(summary)
    return running.sum
