"""Scores as a model wrote them, and the probabilities or logits that they stand for."""

import math
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from calibrant.data import checks
from calibrant.data.advice import each_its_own
from calibrant.data.checks import ARRAYS, HAIR, Locator
from calibrant.data.classes import NUMBER, loosely
from calibrant.errors import InputError, check_choice
from calibrant.numerics.arrays import CLIP, Array
from calibrant.numerics.scales import Scale, WrittenScale


class Ragged(NamedTuple):
    """Rows that each have their own number of choices, filled up on the right."""

    values: Array
    lengths: Array

    @classmethod
    def of(cls, flat: Array, lengths: Array) -> Self:
        values = np.zeros((len(lengths), lengths.max()))
        values[np.arange(values.shape[1]) < lengths[:, None]] = flat
        return cls(values, lengths)

    @property
    def offered(self) -> Array:
        return np.arange(self.values.shape[1]) < self.lengths[:, None]


def maybe_ragged(values: Any) -> Any:
    """A list, or a column, of lists as `Ragged`, if they differ in length."""
    is_column = isinstance(values, list | tuple) or len(getattr(values, "shape", ())) == 1
    if isinstance(values, Ragged) or not is_column or not np.ndim(next(iter(values), 0)):
        return values
    lengths = np.array([np.size(row) for row in values])
    if lengths.min() == lengths.max():
        return values
    return Ragged.of(checks.numbers(np.hstack(list(values)), "score"), lengths)


def values_to_ignore(option: str | None) -> list[str]:
    return [] if option is None else [word.strip() for word in option.split(",")]


class Scores(NamedTuple):
    values: Any
    scale: Scale
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Written:
    """The options that say how scores are written. A calibrator keeps those of its fit."""

    scale: WrittenScale = "probability"
    out_of: float | None = None
    normalise: bool = False
    ignore: str | None = None
    choices: bool = False
    """Whether probabilities came in rows of different lengths, and so are taken as logarithms."""
    multilabel: bool = False
    """Whether a row's scores are each a yes-or-no question. `read` takes them one by one."""
    masks: bool = False
    """Whether they came in arrays with a label for each score, which may so have any shape."""
    class_axis: int | None = None
    """Which axis of such arrays ran over the classes, if one did. The last is −1."""
    tags: int = 0
    """How many scores a row has, if they are `multilabel`."""

    def __post_init__(self) -> None:
        check_choice(self.scale, WrittenScale, "scale")
        if self.out_of is not None and not 0 < self.out_of < checks.HUGE:
            raise InputError(f"out_of must be above 0, not {self.out_of}.")
        if self.scale != "probability" and (self.out_of or self.normalise):
            flag = "--out-of" if self.out_of else "--normalise"
            raise InputError(f"{flag} does not go with --scale {self.scale}.")

    @property
    def is_plain(self) -> bool:
        """Whether its scale says it all."""
        return self.scale != "log" and self == Written(self.scale)

    def scale_of(self, *, several: bool) -> Scale:
        """That of the scores which `read` gives."""
        if self.scale == "log":
            return "logit" if several else "probability"
        return "logit" if self.choices else self.scale

    def read(self, given: Any, where: Locator = ARRAYS) -> Scores:
        """They are still to be checked. If `given` is `Ragged`, probabilities need `choices`."""
        values = given.values if isinstance(given, Ragged) else checks.numbers(given, "score")
        scale = self.scale_of(several=values.ndim == 2)
        if self.out_of or self.scale == "log":
            values = values.astype(np.float64, copy=False)
        notes: tuple[str, ...] = ()
        if self.scale == "log" and values.ndim == 2 and values.min() >= 0 and values.max() <= 1:
            raise InputError(
                f"{where.subject('score')} lies in [0, 1], as probabilities do and their "
                "logarithms cannot."
            )
        if self.scale == "log" and values.ndim == 1:
            rule = "a log-probability is at most 0"
            values = np.exp(checks.in_range(values, -np.inf, HAIR, "score", where, rule))
        if self.out_of:
            rule, most = f"it runs from 0 to {self.out_of:g}", self.out_of * (1 + HAIR)
            values = checks.in_range(values, -HAIR * self.out_of, most, "score", where, rule)
            if self.out_of >= 5 and len(values) >= 30 and 0 < values.max() <= 1:
                notes = (f"No score is above 1, though they are taken as out of {self.out_of:g}.",)
            values = values / self.out_of
        if self.normalise:
            values = _normalised(values, where)
        if (scale == "probability" or self.choices) and (values.min() < 0 or values.max() > 1):
            notes += ("Some scores were a hair outside [0, 1], and were moved to its ends.",)
        if self.choices:
            values = checks.scores(values, "probability", where)
            values = np.log(np.maximum(values, CLIP, dtype=np.float64))
        if isinstance(given, Ragged):
            if scale != "logit":
                lengths, rule = given.lengths, f"it must be {given.lengths[0]}"
                where.refuse("length of the score", lengths, lengths != lengths[0], rule)
            values = np.where(given.offered, values, -np.inf)
            notes += (f"A row has from {given.lengths.min()} to {given.lengths.max()} choices.",)
        return Scores(values, scale, notes)

    def cutoff_for(self, probability: float) -> float:
        """The written score from which one score a row is at least this probability."""
        if self.scale == "log":
            exact = math.log(probability) if probability else -sys.float_info.max
            short = float(f"{exact:.12g}")
            return (
                short
                if np.exp(short) == probability
                else max(exact - 4e-16 * (1 - exact), -sys.float_info.max)
            )
        if not self.out_of:
            return probability
        short = float(f"{probability * self.out_of:.12g}")
        return (
            short if short / self.out_of == probability else probability * self.out_of * (1 - 4e-16)
        )

    def ignored_scores(self) -> list[str]:
        """The values to ignore that cannot be a real score. The others are meant for labels."""

        def may_be_real(word: str) -> bool:
            if not NUMBER.fullmatch(word):
                return False
            number = float(loosely(word))
            if self.scale == "probability":
                return 0 <= number <= (self.out_of or 1)
            return number > -99 and (number <= 0 if self.scale == "log" else number < 99)

        return [word for word in values_to_ignore(self.ignore) if not may_be_real(word)]

    def checked(self, given: Any, where: Locator = ARRAYS) -> Array:
        """The values that `read` gives, checked."""
        return checks.scores(*self.read(given, where)[:2], where)


def _normalised(values: Array, where: Locator) -> Array:
    if values.ndim == 1:
        raise InputError("--normalise needs a score for each class.")
    checks.in_range(values, -HAIR, 1 + HAIR, "score", where, "a probability lies in [0, 1]")
    values = values.clip(0).astype(np.float64)
    total = values.sum(1)
    if (bad := (total == 0) | (total > 1 + checks.sum_slack(values.shape[1]))).any():
        rule = "--normalise scales up a sum that is above 0 and at most 1"
        advice = each_its_own(where)
        where.refuse("sum of the scores", total, bad, rule, advice if total.max() > 1 else "")
    return values / total[:, None]
