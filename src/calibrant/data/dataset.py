"""The dataset: what every source is read into, and what every analysis takes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.data import checks
from calibrant.data.attributes import Attribute
from calibrant.data.classes import classes_of, column_order
from calibrant.data.columns import Columns, Question
from calibrant.data.keys import NO_SLICE, as_keys, attribute_of
from calibrant.data.predictions import Classes, Predictions, Tallied, in_order_seen
from calibrant.data.sampling import heaviest_if_by_class
from calibrant.data.written import Written
from calibrant.errors import count
from calibrant.numerics.arrays import NOT_OFFERED, Array, as_logit, weighted
from calibrant.numerics.scales import Scale

ATTRIBUTE = "column:"


@dataclass(frozen=True)
class Origin:
    """Where a dataset came from."""

    name: str = ""
    source: Any = None
    """The path or the frame that was read. Arrays have none."""
    columns: Columns = field(default_factory=Columns)
    """The options that it was read with."""
    format: str = ""
    place: Callable[[int], str] | None = None
    """Names a row's file and line."""
    scheduler: str | None = None
    """The Dask scheduler whose workers tally it, if it is large."""
    calibrator: Any = None
    """What the source's scores have been through, if anything."""
    cases: str = ""
    """For a run's logged predictions, a digest that is equal for runs on the same cases."""
    categories: Sequence[dict[str, Any]] = ()
    """From COCO's annotations: each class's `id`, `name` and any `keypoints`."""

    @property
    def path(self) -> str | None:
        return self.source if isinstance(self.source, str) else None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Dataset:
    """Checked predictions, as `calibrant.read` returns them. Pass it to any analysis.

    `frame` is a lazy polars frame, and `to_frame()` collects it. Its columns are named by role:

    - `score` and `outcome`, always. With several classes, they are about the top class.
    - `weight`, `group` (numbered from 0), `slice`, `period` and `id`, if they were given.
    - With counts: `count`, and the source's `row`. One whose label is a rate becomes a row for each
      outcome.
    - With several classes: `scores`, `label` and `predicted`, the last two as places in `scores`.
    - With one score and a predicted class: `predicted`, as a place in `predicted_classes`.
    - With errors: `error`, and the other questions' outcomes `present`, `visible` or `overlap`.
    - With regression intervals: `width`, and the factor on it that was `needed` to hold the truth.
      A Gaussian also has the truth's `deviation` from the mean, in standard deviations.
      An interval is a confidence, equal to its level, that the truth is inside.
    - The columns of `by` and `search`, as they were, each named `column:` and its name.
    - From COCO files, also the matched table: `result`, `image`, `class`, `size` and so on.
    """

    frame: pl.LazyFrame
    scale: Scale
    question: Question
    written: Written | None = None
    """How the source has its scores, if `scale` does not say it all."""
    score_columns: tuple[str, ...] = ()
    """The scores' names in the source. With several classes, they name the classes."""
    by_position: bool = True
    """Whether labels found their score by its position, and not by its name."""
    predicted_classes: tuple[str, ...] = ()
    """With one score a row, the classes that it may be confidence in."""
    other_questions: tuple[str, ...] = ()
    """The columns with the outcomes of questions that the score may really answer."""
    within: float | None = None
    """The error under which a prediction is right."""
    level: float | None = None
    """The coverage that regression intervals claim."""
    gaussian: bool = False
    objects: int | None = None
    """For a detector, how many objects there were to find. Those that it missed have no row."""
    missed: pl.DataFrame | None = None
    """The `group` and the `class` of each of those."""
    average_precision: Callable[[Any], float] | None = None
    """Gives a detector's AP, after a calibrator or None. It needs rows that are left out here."""
    attribute_roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The source's columns under "by", "search" and a calibrator's "inputs"."""
    dropped: int = 0
    unmatched: dict[str, int] | None = None
    """After a join, how many "predictions" and "labels" found no partner."""
    notes: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()
    """Notes that a page puts beside its conclusion."""
    slip: bool = False
    """Whether one of them says that the columns may have the wrong roles."""
    whole_weights: bool = False
    """Whether the weights were whole numbers, and so may really be counts."""
    source_rows: int | None = None
    """With counts, how many rows the source had."""
    tallied: Tallied | None = None
    """If its rows are the cells of a tally, what else that holds."""
    sample: Dataset | None = None
    """Of the rows that were tallied, for what needs them one by one."""
    origin: Origin = field(default_factory=Origin)

    @classmethod
    def of(cls, rows: Predictions, more: dict[str, Array] | None = None, **details: Any) -> Self:
        """The dataset of these checked rows and `more` columns. No array is copied."""
        columns = {name: getattr(rows, name) for name in ("score", "outcome", "weight", "group")}
        if known := rows.classes:
            columns |= {"scores": known.scores, "label": known.labels, "predicted": known.predicted}
            details = {"score_columns": known.columns, "by_position": known.by_position} | details
        frame = pl.DataFrame({n: v for n, v in (columns | (more or {})).items() if v is not None})
        return cls(frame=frame.lazy(), scale=rows.scale, question=rows.question, **details)

    @cached_property
    def _collected(self) -> pl.DataFrame:
        return self.frame.collect(engine="in-memory")  # streaming would cut it up, and so copy it

    def to_frame(self) -> pl.DataFrame:
        """The rows, as a polars frame."""
        return self._collected.clone()

    def __len__(self) -> int:
        return self._collected.height

    def __repr__(self) -> str:
        return f"Dataset of {count(len(self), 'row')}, {self.scale} scale\n{self._collected}"

    def has(self, role: str) -> bool:
        return role in self._collected

    def column(self, role: str) -> Array:
        return self._collected[role].to_numpy()

    @cached_property
    def predictions(self) -> Predictions:
        """The NumPy view that the statistics take."""
        if self.tallied:
            return replace(self.tallied.views["all"].rows, tallied=self.tallied)
        classes = None
        if self.has("scores"):
            arrays = map(self.column, ("scores", "label", "predicted"))
            classes = Classes(*arrays, columns=self.score_columns, by_position=self.by_position)
        score, outcome = self.column("score"), self.column("outcome")
        weight, group, cases = (
            self.column(role) if self.has(role) else None for role in ("weight", "group", "count")
        )
        if cases is not None:
            weight = checks.weights(weighted(cases, weight))
        rows = Predictions(
            score, outcome, self.scale, self.question, weight, group, classes, self.objects, cases
        )
        heaviest = heaviest_if_by_class(rows, classes.labels if classes else None)
        predicted = self.column("predicted") if self.predicted_classes else None
        return replace(rows, heaviest_by_class=heaviest, predicted=predicted)

    @property
    def class_names(self) -> list[str] | None:
        """The name of each class that has a score or is predicted, if there are several."""
        if not self.has("scores"):
            return list(self.predicted_classes) or None
        named = len(self.score_columns) > 1
        numbers = range(self.column("scores").shape[1])
        return classes_of(self.score_columns) if named else [str(number) for number in numbers]

    def divided(self, role: str) -> tuple[Array, Sequence[str]] | None:
        """Each row's "slice" or "period" as a number, and the names of those."""
        if not self.has(role):
            return None
        return self._collected[role].to_physical().to_numpy().astype(np.intp), self.names_of(role)

    def names_of(self, role: str) -> Sequence[str]:
        kind = self._collected.schema.get(role)
        return kind.categories.to_list() if isinstance(kind, pl.Enum) else ()

    def taken(self, rows: Array) -> Self:
        return replace(self, frame=self._collected[rows].lazy())

    def with_columns(self, *columns: pl.Series) -> Self:
        if not columns:
            return self
        return replace(self, frame=self._collected.with_columns(columns).lazy())

    def sliced(self, codes: Array, names: pl.Series) -> Self:
        """With each row in the slice `names[code]`. Slices are listed as they first appear."""
        checks.same_length(score=np.empty(self.source_rows or len(self)), slice=codes)
        limits.at_most_parts(len(names), "slice")
        names = as_keys(names).cast(pl.String).fill_null(NO_SLICE)
        listed = names.gather(_as_first_seen(codes, len(names))).unique(maintain_order=True)
        codes = codes if self.source_rows is None else codes[self.column("row")]
        return self.with_columns(names.cast(pl.Enum(listed)).gather(codes).alias("slice"))

    def with_attributes(
        self, columns: Mapping[str, pl.Series], roles: Mapping[str, tuple[str, ...]]
    ) -> Self:
        """The columns have a value for each row of the source."""
        if self.source_rows is not None:
            columns = {name: values.gather(self.column("row")) for name, values in columns.items()}
        named = (values.alias(ATTRIBUTE + name) for name, values in columns.items())
        return replace(self.with_columns(*named), attribute_roles=roles)

    def attribute_names(self, *roles: str) -> list[str]:
        """By default, all that a calibrator may be fitted on."""
        known = self.attribute_roles
        return list(
            {n: None for r in roles or ("by", "search", "inputs") for n in known.get(r, ())}
        )

    def attributes(self, *roles: str) -> dict[str, Attribute]:
        place = self.origin.place if self.source_rows is None and not self.sample else None
        return {
            name: attribute_of(name, self._collected.get_column(ATTRIBUTE + name), place)
            for name in self.attribute_names(*roles)
        }

    def predicting(self, codes: Array, names: Sequence[str]) -> Self:
        """With each row's one score being confidence in the class `names[code]`."""
        distinct, places = np.unique(np.array(names, dtype=object), return_inverse=True)
        if not 1 < len(distinct) <= limits.CLASSES:
            return self  # one class, or free text
        rows = self.with_columns(pl.Series("predicted", places[codes]))
        return replace(rows, predicted_classes=tuple(distinct))

    def in_block(self, weights: Any, groups: Array | None, where: checks.Locator) -> Self:
        """As one of many blocks, whose weights keep their scale and whose groups are hashes."""
        columns = {"group": groups}
        if weights is not None:
            rule = f"a weight is from 0 to {checks.HUGE:g}"
            weights = checks.vector(weights, "weight")
            columns["weight"] = checks.in_range(weights, 0, checks.HUGE, "weight", where, rule)
        checks.same_length(score=self.column("score"), **columns)
        return self.with_columns(*(pl.Series(n, v) for n, v in columns.items() if v is not None))

    def counted(
        self, counts: Any, where: checks.Locator = checks.ARRAYS, *, is_block: bool = False
    ) -> Self:
        """With each row standing for that many cases, whose rate is its label."""
        if counts is None:
            return self
        several, counts = self.has("scores"), checks.counts(counts, where, is_block=is_block)
        truth = self.column("label" if several else "outcome")
        checks.same_length(label=truth, count=counts)
        if truth.ndim == 1:
            truth = np.ones((len(truth), 1)) if several else np.column_stack([1 - truth, truth])
        cases = counts[:, None] * truth
        cases = np.where(np.abs(cases - cases.round()) < 1e-6, cases.round(), cases)
        row, kind = np.nonzero(cases)
        columns = {"count": cases[row, kind], "row": row}
        if not several:
            columns["outcome"] = kind.astype(np.float64)
        elif truth.shape[1] > 1:
            right = kind == self.column("predicted")[row]
            columns |= {"label": kind, "outcome": right.astype(np.float64)}
        frame = self._collected[row].with_columns(pl.DataFrame(columns))
        return replace(self, frame=frame.lazy(), source_rows=len(counts))

    @property
    def has_choices(self) -> bool:
        """Whether its rows have their own numbers of classes."""
        is_logits = self.scale == "logit" and self.has("scores")
        return is_logits and bool((self.column("scores") == NOT_OFFERED).any())

    def as_choices(self, width: int) -> Self:
        """As logits, with room in each row for so many classes."""
        logits = as_logit(self.column("scores"), self.scale).astype(np.float64)
        logits = np.pad(logits, [(0, 0), (0, width - logits.shape[1])], constant_values=NOT_OFFERED)
        rows = Predictions.check(self.column("label"), logits, scale="logit")
        written = self.written or Written(self.scale)
        written = replace(written, choices=written.scale == "probability")
        return replace(
            self.with_columns(*Dataset.of(rows).to_frame()), scale="logit", written=written
        )

    def in_class_order(self, columns: tuple[str, ...]) -> Self:
        """With the classes in the order of another dataset's score columns."""
        if len(columns) < 2 or len(self.score_columns) < 2 or self.question != "multiclass":
            return self
        order = column_order(columns, self.score_columns)
        if self.tallied or order == sorted(order):
            return self
        labels = self.column("label")
        if not self.by_position:
            labels = np.argsort(order)[labels] if labels.ndim == 1 else labels[:, order]
        rows = Predictions.check(labels, self.column("scores")[:, order], scale=self.scale)
        arranged = self.with_columns(*Dataset.of(rows).to_frame())
        return replace(arranged, score_columns=tuple(self.score_columns[i] for i in order))


def _as_first_seen(codes: Array, size: int) -> Array:
    """The codes below `size` in the order of their first rows, which are often all near the top."""
    top = codes[: 50 * size]
    return np.argsort(in_order_seen(top if len(np.unique(top)) == size else codes))
