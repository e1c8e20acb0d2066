"""A calibrator that also reads other columns, to mend what one map of the score cannot."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.ends import ABSENT
from calibrant.data.attributes import Attribute, Attributes
from calibrant.data.axes import Axis
from calibrant.errors import InputError, shorten
from calibrant.files import plain
from calibrant.numerics.arrays import Array, as_logit, as_probability, fill, logit, sigmoid, softmax
from calibrant.numerics.scales import Scale

PREDICTED = "(predicted class)"
"""With a score for each class, the top one's number is an attribute too."""


def entries(starts: Sequence[Array], cells: Sequence[Array], axes: Sequence[Axis]) -> Array:
    """Each row's place in a flattened table, whose entries begin at these cells of each axis."""
    found: Any = 0
    for own, cell, axis in zip(starts, cells, axes, strict=True):
        entry = np.searchsorted(own, np.arange(axis.size), side="right") - 1
        found = found * len(own) + entry[cell]
    return found


@dataclass(frozen=True)
class Term:
    """A table of changes to the log-odds, over the cells of one to three axes."""

    axes: tuple[int, ...]
    starts: tuple[Array, ...]
    """For each axis, the cell at which each of the table's entries begins."""
    table: Array
    is_slope: bool
    """Whether the change is multiplied by the score's `Start.tilt`."""
    about: str
    """Its rule, or its columns, in words."""

    @classmethod
    def from_dict(cls, document: dict[str, Any], axes: Sequence[Axis]) -> Self:
        own = tuple(range(len(axes)).index(axis) for axis in document["axes"])
        starts = tuple(np.array(cells, np.intp) for cells in document["starts"])
        table = np.array(document["table"], np.float64)
        rise = all(
            cells.ndim == 1 and cells[:1] == 0 and all(np.diff(cells) > 0) for cells in starts
        )
        fits = table.shape == tuple(map(len, starts)) and len(own) == len(starts) > 0
        if not (rise and fits and np.isfinite(table).all()):
            raise ValueError("a term is not valid")
        return cls(own, starts, table, bool(document["is_slope"]), str(document["about"]))


class Start(NamedTuple):
    """Rows after the overall map."""

    log_odds: Array
    own: Array
    """The score's own log-odds. With several classes both are the top one's, after the map."""
    classes: Array | None = None
    """Each class's probability."""

    @classmethod
    def of(cls, score: Array, scale: Scale, mapped: Array, mapped_scale: Scale) -> Self:
        """From the scores before and after the overall map."""
        if score.ndim == 1:
            return cls(as_logit(mapped, mapped_scale), as_logit(score, scale))
        classes = as_probability(mapped, mapped_scale).astype(np.float64, copy=False)
        top = logit(classes.max(1))
        return cls(top, top, classes)

    def take(self, rows: Array) -> Self:
        return type(self)(self.log_odds[rows], self.own[rows])

    def tilt(self, centre: float, spread: float, low: float, high: float) -> Array:
        return (self.own.clip(low, high) - centre) / spread

    def with_class(self, attributes: Attributes) -> Attributes:
        if self.classes is None:
            return attributes
        words = [f"class {number}" for number in range(self.classes.shape[1])]
        return {**attributes, PREDICTED: Attribute(PREDICTED, self.classes.argmax(1), words)}

    def moved_to(self, log_odds: Array, keeps_order: bool = False) -> tuple[Array, Scale]:
        """The other classes keep their proportions, or all keep their order."""
        if self.classes is None:
            return log_odds, "logit"
        classes = self.classes

        def moved(rows: slice) -> Array:
            logits, top = np.log(classes[rows].clip(1e-300)), classes[rows].argmax(1)
            logits -= logits.max(1, keepdims=True)
            logits[classes[rows] == 0] = ABSENT
            is_top = np.arange(logits.shape[1]) == top[:, None]
            if keeps_order:
                return softmax(logits * _power(logits, is_top, log_odds[rows]))
            others = softmax(np.where(is_top, -np.inf, logits)) * sigmoid(-log_odds[rows, None])
            return np.where(is_top, sigmoid(log_odds[rows, None]), others)

        is_same = ((log_odds == self.log_odds) | (np.count_nonzero(classes, axis=1) < 2))[:, None]
        return np.where(is_same, classes, fill(classes.shape, moved)), "probability"


def _power(logits: Array, is_top: Array, log_odds: Array) -> Array:
    """Each row's factor on its logits, whose top one is 0, that gives the top class these odds."""
    power = np.ones((len(logits), 1))
    for _ in range(8):  # Newton's steps
        scaled = np.where(is_top, -np.inf, logits * power)
        second = scaled.max(1, keepdims=True)
        others = np.exp(scaled - second)
        total = others.sum(1, keepdims=True)
        slope = -(others * logits).sum(1, keepdims=True) / total
        short = log_odds[:, None] + second + np.log(total)
        power = (power + short / (slope + 1e-9)).clip(0.02, 20)
    return power


def changed(
    start: Start,
    cells: Sequence[Array],
    axes: Sequence[Axis],
    terms: Sequence[Term],
    line: Array,
    scaling: Array,
) -> Array:
    """The log-odds of rows that are in these cells of each axis."""
    tilt = start.tilt(*scaling)
    log_odds = line[0] + line[1] * tilt + line[2] * start.log_odds
    is_known = np.zeros(len(tilt), dtype=bool)
    for term in terms:
        own = [cells[axis] for axis in term.axes]
        knows = np.all([cell >= 0 for cell in own], axis=0)
        places = entries(term.starts, own, [axes[axis] for axis in term.axes])
        change = term.table.ravel()[places] * knows
        log_odds += change * tilt if term.is_slope else change
        is_known |= knows
    return np.where(is_known, log_odds, start.log_odds)


class Segments(Calibrator):
    """An `overall` calibrator, and changes to its log-odds that depend on other columns.

    `calibrant.calibrate` fits one when it is given `by` or `search`. `inputs_` names the columns,
    and `predict` needs them beside the scores. A value that the fit never saw changes nothing, and
    a row that has only such values gets the overall map.
    """

    method = "segments"
    version = 3
    shapes: ClassVar[dict[str, int]] = {"line": 1, "tilt": 1}
    multiclass = True

    overall_: Calibrator
    axes_: list[Axis]
    terms_: list[Term]
    line_: Array
    """The factors on 1, the tilt and the overall log-odds, in every row that a term knows."""
    tilt_: Array
    """The arguments of `Start.tilt`."""
    keeps_order_: bool = False
    """With several classes, whether a row's temperature changes, or its top class alone."""

    @classmethod
    def over(
        cls, overall: Calibrator, axes: list[Axis], terms: list[Term], line: Array, tilt: Array
    ) -> Self:
        self = cls(overall.scale)
        self.overall_, self.axes_, self.terms_ = overall, axes, terms
        self.line_, self.tilt_, self.converged_, self.ends_ = line, tilt, overall.converged_, None
        for name in ("question_", "classes_", "columns_", "format_", "written_", "has_choices_"):
            setattr(self, name, getattr(overall, name))
        return self

    @property
    def inputs_(self) -> list[str]:
        return [axis.column for axis in self.axes_ if axis.column != PREDICTED]

    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        raise InputError("To fit one, pass by= or search= to calibrant.calibrate.")

    def _map(self, score: Array) -> Array:
        return self.overall_.predict_checked(score, {})

    def rescored(self, score: Array, attributes: Attributes) -> tuple[Array, Scale]:
        start = Start.of(score, self.scale, *self.overall_.rescored(score, {}))
        attributes = start.with_class(attributes)
        cells = [axis.cells(attributes[axis.column]) for axis in self.axes_]
        return start.moved_to(
            changed(start, cells, self.axes_, self.terms_, self.line_, self.tilt_),
            self.keeps_order_,
        )

    def unseen(self, attributes: Attributes) -> dict[str, str]:
        notes = {}
        for axis in (axis for axis in self.axes_ if axis.column in attributes):
            if (is_new := axis.cells(attributes[axis.column]) < 0).any():
                codes, words = attributes[axis.column].take(np.flatnonzero(is_new)[:1]).as_words()
                example = f'"{shorten(words[codes[0]])}"' if words[codes[0]] else "a missing one"
                notes[axis.column] = (
                    f"{'Most' if is_new.mean() > 0.5 else 'Some'} rows have a value of "
                    f'"{shorten(axis.column)}" that the calibrator never saw, such as {example}. '
                    "It does without that column there."
                )
        return notes

    def _predicted(self, score: Array, attributes: Attributes) -> Array:
        mapped, scale = self.rescored(score, attributes)
        return sigmoid(mapped) if scale == "logit" else mapped

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "overall": self.overall_.to_dict(),
            "categories": self.categories_,
            "keeps_order": self.keeps_order_,
            "axes": plain([axis.to_dict() for axis in self.axes_]),
            "terms": plain([vars(term) for term in self.terms_]),
        }

    @classmethod
    def restored(cls, document: dict[str, Any], restore: Callable[[Any], Calibrator]) -> Self:
        """`restore` reads the overall calibrator."""
        self = cls.from_dict(document)
        self.overall_ = restore(document["overall"])
        self.categories_ = [dict(category) for category in document["categories"]]
        self.keeps_order_ = bool(document["keeps_order"])
        self.axes_ = list(map(Axis.from_dict, document["axes"]))
        self.terms_ = [Term.from_dict(term, self.axes_) for term in document["terms"]]
        alike = (self.overall_.scale, self.overall_.classes_) == (self.scale, self.classes_)
        has_class = any(axis.column == PREDICTED for axis in self.axes_)
        if self.overall_.inputs_ or not alike or (has_class and not self.classes_):
            raise ValueError('its "overall" calibrator takes other scores')
        return self

    def _consistent(self) -> bool:
        return (len(self.line_), len(self.tilt_)) == (3, 4) and self.tilt_[1] > 0
