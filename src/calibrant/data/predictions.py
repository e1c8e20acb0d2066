"""The NumPy view of a dataset, which metrics and statistics take. It needs no polars."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from calibrant.data import checks
from calibrant.data.checks import ARRAYS, Locator
from calibrant.data.classes import column_names
from calibrant.data.columns import Question
from calibrant.data.labels import class_labels
from calibrant.data.sampling import Sampling, sampling_of
from calibrant.errors import InputError, check_choice
from calibrant.numerics.arrays import (
    NOT_OFFERED,
    Array,
    as_probability,
    at_label,
    dot,
    map_blocks,
    part,
    weighted,
    weighted_sum,
)
from calibrant.numerics.folds import deal, deal_counted
from calibrant.numerics.scales import Scale

DIVISIONS = ("slice", "period")
"""The ways in which an audit divides the rows, to judge each part."""
BUCKET_NOISE = 8  # widens a variance as Student's t would, four standard errors out


@dataclass(frozen=True)
class Classes:
    """The full scores of a multiclass model."""

    scores: Array
    labels: Array
    predicted: Array
    _: KW_ONLY
    columns: tuple[str, ...] = ()
    """The scores' names, if they have any."""
    by_position: bool = True


@dataclass(frozen=True)
class Predictions:
    """One score and one outcome in [0, 1] a row.

    For several classes these are the top class's score and whether that class is right.
    """

    score: Array
    outcome: Array
    scale: Scale = "probability"
    question: Question = "positive"
    weight: Array | None = None
    group: Array | None = None
    classes: Classes | None = None
    objects: int | None = None
    """For a detector, how many objects there were to find. Those that it missed have no row."""
    count: Array | None = None
    """How many like cases each row stands for. Its `weight` is then theirs together."""
    heaviest_by_class: float = 0.0
    """The heaviest case's weight, if the true class among several clearly affects the weights."""
    predicted: Array | None = None
    """With one score a row, the number of the class that it is confidence in, if that is known."""
    buckets: int = 0
    """If each number in `group` is one of so many buckets, which the real groups were hashed to."""
    weight_step: float = 1.0
    """The most that a tallied row's heaviest case can weigh, over its lightest."""
    weights_follow: bool = False
    """Whether sums with finer classes of weight, but no groups, show them following the outcome."""
    tallied: Tallied | None = None
    """If these are all the rows of a tally, its other views of them."""

    @classmethod
    def check(
        cls,
        y_true: Any,
        y_score: Any,
        *,
        scale: Scale = "probability",
        question: Question | None = None,
        weights: Any = None,
        groups: Any = None,
        columns: Sequence[str] = (),
        where: Locator = ARRAYS,
    ) -> Self:
        """`columns` names each class's score, if `y_score` is not a frame that does."""
        score = checks.scores(y_score, scale, where)
        several = score.ndim == 2
        question = question or ("multiclass" if several else "positive")
        check_choice(question, Question, "question")
        if several != (question == "multiclass"):
            need = "one score a row" if several else "a score for each class"
            raise InputError(f'question="{question}" needs {need}; the shape is {score.shape}.')
        if several:
            names = tuple(map(str, columns if len(columns) > 1 else column_names(y_score)))
            names = names if len(names) > 1 else ()
            if names and len(names) != score.shape[1]:
                raise InputError(
                    f"There are {len(names)} classes but {score.shape[1]} scores a row."
                )
            truth, by_position = class_labels(y_true, score.shape[1], names, where)
        else:
            truth = checks.outcomes(y_true, where)
        weight = checks.weights(weights, where)
        group = None
        if groups is not None:  # numbered by their first row, so that their names cannot matter
            codes = checks.categories(groups, "group", where)[0]
            group = in_order_seen(codes)[codes]
        checks.same_length(label=truth, score=score, weight=weight, group=group)
        if not several:
            return cls(score, truth, scale, question, weight, group)
        if scale == "logit" and (bad := at_label(score, truth) == NOT_OFFERED).any():
            where.refuse("label", truth.astype(np.float64), bad, "the row offers no such choice")
        top, predicted = _top_class(score, scale)
        right = predicted == truth if truth.ndim == 1 else at_label(truth, predicted)
        classes = Classes(score, truth, predicted, columns=names, by_position=by_position)
        return cls(top, right.astype(np.float64), scale, question, weight, group, classes)

    def __len__(self) -> int:
        return len(self.score)

    def take(self, rows: Array | slice) -> Self:
        classes = self.classes and Classes(
            self.classes.scores[rows], self.classes.labels[rows], self.classes.predicted[rows]
        )
        return replace(
            self,
            score=self.score[rows],
            outcome=self.outcome[rows],
            weight=part(self.weight, rows),
            group=part(self.group, rows),
            count=part(self.count, rows),
            predicted=part(self.predicted, rows),
            classes=classes,
            tallied=None,
        )

    def rescored(self, score: Array, scale: Scale = "probability") -> Self:
        """The same cases with new scores, such as a calibrator's."""
        if self.classes is None:
            return replace(self, score=score, scale=scale, tallied=None)
        again = self.check(self.truth, score, scale=scale)
        return replace(
            self, score=again.score, outcome=again.outcome, scale=scale, classes=again.classes
        )

    def view(self, name: str) -> Predictions | None:
        """The same cases as a tally has summed them for one purpose. `Tallied` lists the names."""
        found = self.tallied and self.tallied.views.get(name)
        return found.rows if found else None

    @property
    def finest(self) -> Predictions:
        """The rows that give the most exact figures. They may lack the groups."""
        found = self.view("finest")
        return self if found is None or self.group is None else replace(found, tallied=self.tallied)

    @property
    def given(self) -> Array:
        """The scores as the model gave them: one a row, or one a class."""
        return self.classes.scores if self.classes else self.score

    @property
    def truth(self) -> Array:
        """The labels that go with `given`."""
        return self.classes.labels if self.classes else self.outcome

    @cached_property
    def probability(self) -> Array:
        require_probability(self.scale)
        return as_probability(self.score, self.scale)

    @cached_property
    def total(self) -> float:
        return float(len(self) if self.weight is None else self.weight.sum())

    @property
    def weight_or_ones(self) -> Array:
        return np.ones(len(self)) if self.weight is None else self.weight

    def mean(self, values: Array) -> float:
        if self.weight is None:
            return float(values.mean(dtype=np.float64))
        if not self.total:
            return np.nan
        return weighted_sum(values, self.weight) / self.total

    @cached_property
    def cases(self) -> int:
        """How many rows there would be if counted ones were written out."""
        return len(self) if self.count is None else round(float(self.count.sum()))

    @cached_property
    def equal_cases(self) -> bool:
        """Whether every case weighs the same."""
        if self.weight is None:
            return True
        each = self.per_case(self.weight)
        return bool(np.ptp(each) <= 1e-9 * each.max())

    def cases_in(self, mask: Array) -> int:
        return round(float(mask.sum() if self.count is None else dot(mask, self.count)))

    def tally(self, index: Array, size: int) -> Array:
        """How many cases that have any weight are in each of `size` bins."""
        if self.weight is None:
            return np.bincount(index, minlength=size)
        cases = weighted(self.weight > 0, self.count)
        return np.bincount(index, cases, size).round().astype(np.int64)

    def per_case(self, totals: Array) -> Array:
        """Each row's total, shared among its cases."""
        return totals if self.count is None else totals / self.count

    def case_squares(self, totals: Array) -> float:
        """The sum of squares over the cases, given each row's total."""
        return dot(totals, self.per_case(totals))

    def unit_squares(self, totals: Array) -> float:
        """The sum of squares over the independent units, which are the groups or else the cases."""
        if self.group is None:
            return self.case_squares(totals)
        sums = np.bincount(self.group, totals)
        return float(self.unpooled(dot(sums, sums), sums.sum() ** 2))

    def unpooled(self, squares: Any, square_of_sum: Any) -> Any:
        """The real groups' sum of squares, from that of the numbers in `group`.

        Hashing to buckets adds the square of the whole sum over their number, and some noise.
        """
        if not (buckets := self.buckets):
            return squares
        return (squares - square_of_sum / buckets) * (buckets + BUCKET_NOISE) / (buckets - 1)

    @cached_property
    def effective_rows(self) -> float:
        """Kish's count: how many equal rows would be as precise."""
        if self.weight is None:
            return float(len(self))
        return self.total**2 / self.case_squares(self.weight)

    @cached_property
    def _group_weights(self) -> Array | None:
        if self.group is None:
            return None
        return np.bincount(self.group, self.weight).astype(np.float64)

    @cached_property
    def effective_units(self) -> float:
        if (sizes := self._group_weights) is None:
            return self.effective_rows
        units = self.total**2 / max(self.unpooled(dot(sizes, sizes), self.total**2), 1e-300)
        return min(max(units, 1.0), self.effective_rows) if self.buckets else units

    @cached_property
    def size_skew(self) -> float:
        """How much heavier the units that dominate the noise are than Kish's count assumes."""
        if (sizes := self._group_weights) is not None and self.buckets:
            each = np.append(sizes, np.zeros(self.buckets - len(sizes))) - self.total / self.buckets
            skew = dot(each * each, each) * self.effective_units**2 / self.total**3
            return max(1.0, skew - 2 * np.sqrt(6 * self.effective_units) / self.buckets)
        if sizes is not None:
            each = sizes
        elif (sizes := self.weight) is not None:
            each = self.per_case(sizes)
        else:
            return 1.0
        return dot(each * each, sizes) * self.total / dot(each, sizes) ** 2

    @cached_property
    def sampling(self) -> Sampling | None:
        """How the weights follow the outcome, if they clearly do."""
        return sampling_of(self)

    def dealt(self, folds: int, seed: int) -> Deal:
        """Deal the units to folds at random. A counted row's cases may go to several."""
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed must be a whole number from 0 up, not {seed!r}.")
        if self.group is not None:
            used = np.bincount(self.group) > 0
            fold = deal(int(used.sum()), folds, seed)[np.cumsum(used) - 1][self.group]
            return Deal(self, fold, slice(None))
        if self.count is None or self.weight is None:
            return Deal(self, deal(len(self), folds, seed), slice(None))
        source, fold, share = deal_counted(self.count, folds, seed)
        count, weight = self.count[source] * share, self.weight[source] * share
        return Deal(replace(self.take(source), count=count, weight=weight), fold, source)


class View(NamedTuple):
    """Rows of a tally in rising order, and the least and the greatest score in each one's cell."""

    rows: Predictions
    low: Array
    high: Array


@dataclass(frozen=True)
class Tallied:
    """Sums of the same cases, each as fine as its purpose needs and memory allows.

    - "finest" has no groups, and "all" has them, if there are any.
    - "slice", "period" and "classes" have the number of each row's own as `predicted`.
    - With several classes, "brier" and "log_loss" have each case's loss as its score, and "labels"
      has its true class as `predicted`. The rest are the claims of `stats.below_top`.
    """

    views: Mapping[str, View]
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What the numbers in "slice" and "period" stand for."""
    claimed: Array | None = None
    """Each class's mean probability, if there are more than two."""
    heaviest: float = 0.0
    """The heaviest case's weight over the mean, if there are weights."""


class Deal(NamedTuple):
    rows: Predictions
    fold: Array
    source: Array | slice
    """Where each of `rows` was before."""


def in_order_seen(codes: Array) -> Array:
    """For each code, how many others first appear before it."""
    first = np.full(codes.max() + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    is_first = np.zeros(len(codes), dtype=bool)
    is_first[first] = True
    return np.cumsum(is_first)[first] - 1


def require_probability(scale: Scale) -> None:
    if scale == "raw":
        raise InputError(
            "A raw score claims no probability, so it has no calibration error. "
            "Rank it with auroc, or fit a calibrator first."
        )


def _top_class(scores: Array, scale: Scale) -> tuple[Array, Array]:
    """The top class's score and number. Logits give its log-odds, which never saturate."""
    top, predicted = np.empty(len(scores)), np.empty(len(scores), np.intp)

    def find(rows: slice) -> None:
        top[rows] = at_label(scores[rows], scores[rows].argmax(axis=1, out=predicted[rows]))
        if scale == "logit":
            others = scores[rows].astype(np.float64)
            others[np.arange(len(others)), predicted[rows]] = -np.inf
            second = others.max(axis=1)
            others -= second[:, None]
            top[rows] -= second + np.log(np.exp(others, out=others).sum(axis=1))

    map_blocks(find, *scores.shape)
    return top, predicted
