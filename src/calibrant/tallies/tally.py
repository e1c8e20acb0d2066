"""`calibrant.Tally`: predictions gathered batch by batch, in flat memory."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self
from zlib import crc32

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.data import checks, maps, roles
from calibrant.data.checks import ARRAYS
from calibrant.data.classes import column_names
from calibrant.data.columns import Question
from calibrant.data.dataset import Dataset, Origin
from calibrant.data.keys import as_keys, hashed
from calibrant.data.left_out import LeftOut
from calibrant.errors import InputError, check_choice, count
from calibrant.numerics.arrays import Array
from calibrant.numerics.scales import Scale
from calibrant.tallies.summary import Summary, Total, kind_of, rows_as_read, width_of
from calibrant.tallies.views import Plan

TALLY = "tally"
"""The format of a tally's dataset."""


class _Batch(checks.Locator):
    def option(self, name: str, value: str = "") -> str:
        if name == "multilabel":
            return "them one at a time, with its name as by="
        if name == "positive":
            return f"y_true == {value} as the labels"
        return super().option(name, value)


_BATCH = _Batch()


def _is_single(value: Any) -> bool:
    return isinstance(value, str | int | float) or getattr(value, "ndim", None) == 0


def _as_one_row(value: Any) -> Any:
    return checks.to_numpy(value[None] if hasattr(value, "detach") else [value], "batch")


def _kept(values: Any, kept: Array) -> Any:
    if values is None or _is_single(values):
        return values
    array = checks.to_numpy(values, "batch")
    checks.same_length(label=kept, batch=array)
    names = column_names(values)
    return dict(zip(names, array[kept].T, strict=True)) if len(names) > 1 else array[kept]


class Tally:
    """Gathers predictions batch by batch, for `audit`, `calibrate`, `threshold` or `compare`.

    >>> tally = Tally()
    >>> tally.update([1, 0, 1], [0.9, 0.2, 0.6])
    >>> (tally + tally).rows
    6

    Up to 5 million rows, or 100 million scores, it keeps every row, and results are exact. Beyond
    that it keeps sums by cells of like score, so its memory stops growing.

    Tallies add with + and sum(). With torch.distributed, `all_ranks` gives every rank's sum.

    Args:
        scale: "probability", "logit", or "raw" for any other number.
        question: "correct" if the score is confidence in a prediction, and `y_true` says whether
            that was right.
        classes: With a score for each class, the class of each column. Labels may then be these.
        ignore: Leave out the rows with this label, such as -100 or 255.
    """

    def __init__(
        self,
        *,
        scale: Scale = "probability",
        question: Question | None = None,
        classes: Sequence[object] | None = None,
        ignore: float | None = None,
    ) -> None:
        check_choice(scale, Scale, "scale")
        if question is not None:
            check_choice(question, Question, "question")
        self._meaning: dict[str, Any] = {"scale": scale, "question": question}
        self._meaning["columns"] = () if classes is None else tuple(map(str, classes))
        self._ignore = ignore
        self._class_axis: int | None = None
        self.rows = 0
        """How many rows it has been given."""
        self._like: Dataset | None = None
        self._held: list[pl.DataFrame] = []
        self._held_rows = 0
        self._summaries: Total | None = None

    def update(
        self, y_true: Any, y_prob: Any, *, groups: Any = None, weights: Any = None, by: Any = None
    ) -> None:
        """Add a batch of lists, arrays or tensors, which may be on any device.

        The arguments are those of `calibrant.audit`. Every batch needs the same ones. A group's
        name must mean one group in every batch and rank, as an image's id does. A single value of
        `groups`, `weights` or `by` holds for the whole batch.

        Arrays of three or more axes, such as (images, classes, height, width), have a row for each
        position. Each item is then a group, and the other arguments have a value for each item.

        Raises:
            InputError: A value is missing or out of range. The tally is then left as it was.
        """
        if _is_single(y_true):  # as squeeze() leaves a batch of one
            y_true, y_prob = _as_one_row(y_true), _as_one_row(y_prob)
        if all(hasattr(values, "__len__") and not len(values) for values in (y_true, y_prob)):
            return
        given = {"groups": groups, "weights": weights, "by": by}
        if len(getattr(y_prob, "shape", ())) > 2:
            grown = self._copy()  # or a fault in a later block would leave the first ones in
            grown._add_maps(
                np.asarray(checks.plain_array(y_true)), checks.plain_array(y_prob), given
            )
            vars(self).update(vars(grown))
        else:
            self._add(y_true, y_prob, **given)

    def _add_maps(self, labels: Array, scores: Array, given: dict[str, Any]) -> None:
        axis = maps.class_axis(scores.shape, labels.shape, self._class_axis)
        self._class_axis = maps.as_usual(axis, scores.shape)
        if axis is None:
            maps.refuse_one_hot("y_true", labels)
        labels = labels.reshape(maps.without_ones(labels.shape))
        scores = np.moveaxis(scores, axis, -1) if axis else scores
        scores = scores.reshape(*labels.shape, *scores.shape[-1:] if axis else ())
        if given["groups"] is None:  # named by their content too, since ranks count alike
            marks = (crc32(item.flat[:1_000].tobytes()) for item in scores)
            given["groups"] = [f"{self.rows} {place} {mark}" for place, mark in enumerate(marks)]
        each = {n: v for n, v in given.items() if v is not None and not _is_single(v)}
        each = {name: checks.to_numpy(values, name) for name, values in each.items()}
        checks.same_length(item=labels, **each)
        for part in maps.parts(scores.shape, has_classes=axis is not None):
            own = labels[part]
            spread = {n: np.repeat(values[part[0]], own[0].size) for n, values in each.items()}
            self._add(own.ravel(), scores[part].reshape(own.size, -1), **given | spread)

    def _add(self, y_true: Any, y_prob: Any, groups: Any, weights: Any, by: Any) -> None:
        if self._ignore is not None:
            kept = checks.to_numpy(y_true, "label") != self._ignore
            if kept.ndim == 1 and not kept.all():
                if not kept.any():
                    return
                given = y_true, y_prob, groups, weights, by
                y_true, y_prob, groups, weights, by = (_kept(values, kept) for values in given)
        rows = roles.from_labels(y_true, y_prob, where=_BATCH, **self._meaning)
        groups, weights, by = (
            np.repeat(_as_one_row(v), len(rows)) if _is_single(v) else v
            for v in (groups, weights, by)
        )
        group = None
        if groups is not None:
            codes, names = checks.categories(groups, "group")
            group = hashed([as_keys(pl.Series(names.tolist()))])[codes]
        rows = rows.in_block(weights, group, ARRAYS)
        if by is not None:
            codes, names = checks.categories(by, "slice", missing="")
            rows = rows.sliced(codes, pl.Series(names.tolist()))
            rows = rows.with_columns(rows.to_frame()["slice"].cast(pl.String))
        if self._like is not None:
            rows = rows.in_class_order(self._like.score_columns)
        self._require_like(rows)
        # A copy, since the loop may use its buffers again.
        self._hold(rows.to_frame()[np.arange(len(rows))])
        self.rows += len(rows)

    def _require_like(self, rows: Dataset) -> None:
        if self._like is None:
            self._like = replace(
                rows, frame=rows.to_frame().clear().lazy(), origin=Origin(format=TALLY)
            )
        ours, theirs = kind_of(self._like), kind_of(rows)
        if ours != theirs:
            raise InputError(f"This tally has {ours}, and cannot take {theirs}.")

    def _hold(self, frame: pl.DataFrame) -> None:
        self._held.append(frame)
        self._held_rows += frame.height
        width = width_of(frame)
        if self._summaries:
            is_full = self._held_rows >= limits.block_rows(width)
        else:
            is_full = limits.is_large(self._held_rows, self._held_rows * width)
        if is_full:
            self._sum_up()
        elif len(self._held) > 256 and self._held[-256].height < 4_096:  # many small batches
            self._held[-256:] = [pl.concat(self._held[-256:], how="vertical_relaxed", rechunk=True)]

    def _sum_up(self) -> None:
        self._summaries = self._summaries or Total()
        if not self._held:
            return
        frame = pl.concat(self._held, how="vertical_relaxed", rechunk=False)
        for rows in frame.iter_slices(limits.block_rows(width_of(frame))):
            seed = [self._summaries.count, int(hashed([rows["score"].head(1).cast(pl.String)])[0])]
            block = self._dataset_of(rows.rechunk())
            self._summaries.add(
                Summary.of(block, LeftOut(len(block)), Plan(), seed, self._summaries.guides())
            )
        self._held, self._held_rows = [], 0

    def _dataset_of(self, frame: pl.DataFrame) -> Dataset:
        assert self._like is not None
        if "slice" in frame:
            names = frame["slice"].unique(maintain_order=True)
            limits.at_most(len(names), limits.SLICES, "slices")
            frame = frame.with_columns(frame["slice"].cast(pl.Enum(names)))
        return replace(self._like, frame=frame.lazy())

    def dataset(self) -> Dataset:
        """What it holds, as a dataset. Any analysis also takes the tally itself."""
        if not self.rows:
            raise InputError("The tally is empty: call update first.")
        if not self._summaries:
            frame = pl.concat(self._held, how="vertical_relaxed", rechunk=True)
            return roles.with_cautions(self._dataset_of(rows_as_read(frame)))
        whole = self._copy()
        whole._sum_up()
        assert whole._summaries
        return whole._summaries.sum.dataset()

    def _copy(self) -> Self:
        twin = copy(self)
        twin._held, twin._summaries = list(self._held), copy(self._summaries)
        return twin

    def __add__(self, other: Tally) -> Tally:
        if not isinstance(other, Tally):
            return NotImplemented
        if other._like is None or self._like is None:
            return (self if other._like is None else other)._copy()
        both = self._copy()
        both._require_like(other._like)
        if self._like.score_columns != other._like.score_columns:
            raise InputError("These tallies name or order their classes differently.")
        if other._summaries:
            both._sum_up()
            assert both._summaries
            both._summaries.add(copy(other._summaries).sum)
        for frame in other._held:
            both._hold(frame)
        both.rows += other.rows
        return both

    def __radd__(self, other: int) -> Tally:
        """So that sum() can start from 0."""
        return self._copy() if other == 0 else NotImplemented

    def all_ranks(self, group: Any = None) -> Tally:
        """The sum of every rank's tally. Each rank of the torch.distributed `group` must call it.

        Outside a distributed run it is a copy of this one.
        """
        from torch import distributed

        if not (distributed.is_available() and distributed.is_initialized()):
            return self._copy()
        tallies: list[Any] = [None] * distributed.get_world_size(group)
        distributed.all_gather_object(tallies, self.rows, group)
        own, width = self._copy(), width_of(self._like.to_frame()) if self._like is not None else 1
        if limits.is_large(sum(tallies), sum(tallies) * width):  # so that only sums travel
            own._sum_up()
        distributed.all_gather_object(tallies, own, group)
        return sum(tallies[1:], tallies[0])

    def __repr__(self) -> str:
        return f"Tally of {count(self.rows, 'row')}"
