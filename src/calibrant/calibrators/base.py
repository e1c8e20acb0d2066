"""What all calibrators share: input checks, estimator conventions and the saved format."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from calibrant.calibrators import ends, layouts
from calibrant.calibrators.ends import BinaryEnds, ClassEnds
from calibrant.data import checks
from calibrant.data.attributes import Attribute, Attributes, columns_of, with_fields
from calibrant.data.classes import classes_of, column_names, column_order
from calibrant.data.columns import TAG, Question
from calibrant.data.labels import class_labels
from calibrant.data.predictions import require_probability
from calibrant.data.written import Written, maybe_ragged
from calibrant.errors import FitError, InputError, check_choice, listing
from calibrant.files import check_output, plain, to_json, write_text
from calibrant.numerics.arrays import (
    NOT_OFFERED,
    Array,
    as_logit,
    as_probability,
    dot,
    fill,
    logit,
    weighted,
)
from calibrant.numerics.scales import Scale

FORMAT = "calibrant.calibrator"
VERSION = 3


def check_path(path: Path) -> None:
    """Refuse a path that a calibrator must not be saved to."""
    check_output(path, "a calibrator", [".json"], lambda start: FORMAT.encode() in start)


class Calibrator(ABC):
    """A map from scores on a `scale` ("probability", "logit" or "raw") to probabilities.

    `fit` sets `converged_`, `columns_` (the scores' names, if they had any) and each parameter, as
    attributes that end in an underscore. `parameters` has the parameters by name.
    """

    method: ClassVar[str]
    shapes: ClassVar[dict[str, int]]  # each parameter's number of dimensions
    version: ClassVar[int] = 2
    """The oldest format that holds it, so that a release which knows the method can load it."""
    binary: ClassVar[bool] = True
    multiclass: ClassVar[bool] = False
    treats_classes_alike: ClassVar[bool] = False
    on_logits: ClassVar[bool] = True
    """Whether it fits the scores' logits, which probabilities of exactly 0 and 1 do not have."""

    converged_: bool
    question_: Question
    classes_: int | None
    columns_: list[str]
    format_: str  # the format of the file that it was fitted on, if any
    categories_: Sequence[dict[str, Any]] = ()  # the names of a COCO file's classes and keypoints
    written_: Written | None = None  # if the scale does not say it all
    has_choices_: bool = False  # whether rows had their own numbers of classes
    unused_: Sequence[str] = ()  # columns that the fit was offered, and that hold no score
    ends_: BinaryEnds | ClassEnds | None  # for exact zeros and ones, if the fit saw any

    def __init__(self, scale: Scale = "probability") -> None:
        self.scale = scale

    @abstractmethod
    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        """Set the parameters, and say whether the fit converged. Weights are in cases."""

    @abstractmethod
    def _map(self, score: Array) -> Array: ...

    @classmethod
    def is_tried(cls, classes: int) -> bool:
        """Whether `auto` tries it on so many scores a row, if it takes them."""
        return True

    def _consistent(self) -> bool:
        """Whether loaded parameters are ones that a fit could have given."""
        return True

    def fit(
        self, scores: Any, y_true: Any, sample_weight: Any = None, *, counts: Any = None
    ) -> Self:
        """Fit on held-out rows: one score a row, or one for each class. Returns this calibrator.

        With a frame of scores, labels find their class by the columns' names. `sample_weight` is
        relative. With `counts`, a row stands for that many cases and its label is their rate.
        """
        score, names = checks.scores(scores, self.scale), column_names(scores)
        several = score.ndim == 2
        if not (self.multiclass if several else self.binary):
            takes = "one score a row" if several else "a score for each class"
            raise InputError(f"The {self.method} calibrator takes {takes}. Try temperature.")
        truth = (
            class_labels(y_true, score.shape[1], names)[0] if several else checks.outcomes(y_true)
        )
        weight = checks.weights(sample_weight)
        cases = None if counts is None else checks.counts(counts)
        checks.same_length(score=score, label=truth, weight=weight, count=cases)
        if weight is None:
            weight = cases
        else:  # Kish's count says how many cases the weights are worth
            totals = weighted(weight, cases)
            weight = totals * (totals.sum() / dot(totals, weight))
        if checks.look_swapped(truth, score):
            warnings.warn(f"{checks.SWAPPED} It is fit(scores, y_true).", stacklevel=2)
        self.fit_checked(score, truth, weight).columns_ = names
        return self

    def fit_checked(self, score: Array, truth: Array, weight: Array | None) -> Self:
        """`fit`, for checked arrays whose weights are in cases."""
        if not self._fit_without_ends(score, truth, weight):
            self.ends_ = None
            self.converged_ = self._fit(score, truth, weight)
        self.question_ = "multiclass" if score.ndim == 2 else "positive"
        self.classes_ = score.shape[1] if score.ndim == 2 else None
        self.columns_, self.format_ = [], ""
        self.has_choices_ = (
            score.ndim == 2 and self.scale == "logit" and bool((score == NOT_OFFERED).any())
        )
        return self

    def _fit_without_ends(self, score: Array, truth: Array, weight: Array | None) -> bool:
        """Fit exact zeros and ones apart, if there are any and the other rows can fit the map."""
        if not (self.on_logits and self.scale == "probability" and ends.has_ends(score)):
            return False
        weight = np.ones(len(score)) if weight is None else weight
        if (inner := ends.inner_rows(score, truth, weight)) is None:
            return False
        self.ends_ = ClassEnds() if score.ndim == 2 else None  # so that the map leaves zeros out
        try:
            self.converged_ = self._fit(*inner)
        except FitError:
            return False
        if score.ndim == 1:
            extremes = self._map(np.array([inner[0].min(), inner[0].max()]))
            self.ends_ = BinaryEnds.fitted(score, truth, weight, *extremes.tolist())
        else:
            self.ends_ = ClassEnds.fitted(score, truth, weight, self._map(score))
        return True

    def _logits(self, score: Array) -> Array:
        logits = as_logit(score, self.scale)
        if self.ends_ and score.ndim == 2:
            logits[score == 0] = ends.ABSENT
        return logits

    @property
    def inputs_(self) -> list[str]:
        """The columns that it needs beside the scores."""
        return []

    @property
    def columns_read(self) -> list[str]:
        """Those of `inputs_` that a table must have. A multi-label score's tag is in its name."""
        return [name for name in self.inputs_ if not (self.written.multilabel and name == TAG)]

    def predict(self, scores: Any, by: Any = None) -> Array:
        """Calibrated probabilities, in the shape of `scores`.

        A table's columns are matched by name, and the result is in the order of `columns_`. Any
        `inputs_` are columns of that table too, or else of `by`: a frame, a dict or one array.
        """
        self._require_fit()
        if layouts.takes_as_maps(self, getattr(scores, "shape", ())):
            return layouts.predict_maps(self, scores)
        beside = with_fields(columns_of(scores), [*self.columns_, *self.columns_read])
        attributes = self._attributes(beside, by)
        if names := [name for name in beside if name not in (*attributes, *self.unused_)]:
            chosen = {name: beside[name] for name in self.arrange(names)}
            scores = chosen if len(chosen) > 1 else chosen.popitem()[1]
        elif beside:
            raise InputError(f"There is no score among the columns {listing(beside)}.")
        if self.written.multilabel:
            return layouts.predict_tags(self, checks.numbers(scores, "score"), attributes)
        return self.predict_checked(self.written.checked(maybe_ragged(scores)), attributes)

    @property
    def written(self) -> Written:
        """How the scores that it takes are written."""
        return self.written_ or Written(self.scale)

    def predict_checked(self, score: Array, attributes: Attributes) -> Array:
        """`predict`, for scores that `written` has read."""
        for name, attribute in attributes.items():
            checks.same_length(score=score, **{f'column "{name}"': attribute.values})
        width = score.shape[1] if score.ndim == 2 else None
        if width and self.classes_ and self.has_choices_:
            if width < self.classes_:
                more = [(0, 0), (0, self.classes_ - width)]
                score = np.pad(score.astype(np.float64), more, constant_values=NOT_OFFERED)
            if width <= self.classes_ or self.treats_classes_alike:
                return self._predicted(score, attributes)[:, :width]
        if width != self.classes_:
            raise InputError(
                f"This calibrator was fitted on {self.classes_ or 1} score(s) a row, "
                f"but these have the shape {score.shape}."
            )
        return self._predicted(score, attributes)

    def _attributes(self, beside: dict[str, Any], by: Any) -> Attributes:
        if not (needed := self.columns_read):
            return {}
        if len(needed) == 1 and by is not None and not columns_of(by):
            by = {needed[0]: by}
        known = beside | ({} if by is None else columns_of(by))
        if lacking := [name for name in needed if name not in known]:
            raise InputError(
                f"This calibrator also needs {listing(lacking)}. Give a frame or a dict that has "
                "the scores and those columns, or pass them as by=."
            )
        return {name: Attribute.of(name, known[name]) for name in needed}

    def unseen(self, attributes: Attributes) -> dict[str, str]:
        """A note on each of its `inputs_` in which some rows have a value that is new to it."""
        return {}

    def _predicted(self, score: Array, attributes: Attributes) -> Array:
        return self._map_all(score)

    def rescored(self, score: Array, attributes: Attributes) -> tuple[Array, Scale]:
        """Checked scores after it: as logits where it gives them, since large ones round to 1."""
        if self.on_logits and score.ndim == 1:
            return self.log_odds(score), "logit"
        return self._map_all(score), "probability"

    def arrange(self, names: Sequence[str]) -> list[str]:
        """Which of a table's columns hold the scores, in the order that the fit had them."""
        fitted = self.columns_
        for fold in (str, str.casefold):
            known = {fold(name): name for name in names}
            if fitted and len(known) == len(names) and all(fold(n) in known for n in fitted):
                return [known[fold(name)] for name in fitted]
        has_tags = self.written.multilabel and len(fitted) > 1
        if len(names) == 1 or not (self.classes_ or has_tags):
            return list(names)
        if (
            self.classes_ and len(fitted) < 2
        ):  # its classes have only numbers, which the names may give
            fitted = [str(number) for number in range(self.classes_)]
            if sorted(classes_of(names)) != sorted(fitted):
                return list(names)
        return [names[place] for place in column_order(fitted, names)]

    def _log_odds(self, score: Array) -> Array:
        return logit(self._map(score))

    def log_odds(self, score: Array) -> Array:
        """One score a row, calibrated, as a logit. Above 37 its probability would round to 1."""
        return logit(self._map_all(score)) if self.ends_ else self._log_odds(score)

    def _map_all(self, score: Array) -> Array:
        def mapped(rows: slice) -> Array:
            block = score[rows].astype(np.float64, copy=False)
            return self.ends_.applied(block, self._map(block)) if self.ends_ else self._map(block)

        return fill(score.shape, mapped)

    @property
    def parameters(self) -> dict[str, Any]:
        self._require_fit()
        return {name: plain(getattr(self, f"{name}_")) for name in self.shapes}

    def to_dict(self) -> dict[str, Any]:
        parameters, more = self.parameters, dict[str, Any]()
        if self.written_ or self.has_choices_:
            more = {"version": VERSION, "written": vars(self.written), "choices": self.has_choices_}
        return (
            {
                "format": FORMAT,
                "version": self.version,
                "method": self.method,
                "question": self.question_,
                "scale": self.scale,
                "columns": self.columns_,
                "coco": self.format_ == "coco",
                "classes": self.classes_,
                "converged": self.converged_,
                "parameters": parameters,
                "ends": self.ends_ and self.ends_._asdict(),
            }
            | ({"unused": list(self.unused_)} if self.unused_ else {})
            | more
        )

    def save(self, path: Path | str) -> None:
        """Write the calibrator as JSON, for `calibrators.load` and `calibrant apply`."""
        check_path(Path(path))
        write_text(path, to_json(self.to_dict()) + "\n")

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        check_choice(document["scale"], Scale, "scale")
        check_choice(document["question"], Question, "question")
        self = cls(document["scale"])
        self.question_, self.converged_ = document["question"], bool(document["converged"])
        self.classes_ = None if document["classes"] is None else int(document["classes"])
        self.columns_ = list(map(str, document["columns"]))
        if "written" in document:
            self.written_, self.has_choices_ = (
                Written(**document["written"]),
                bool(document["choices"]),
            )
            if self.written_.scale_of(several=bool(self.classes_)) != self.scale:
                raise ValueError('its "written" is not valid')
        self.unused_ = list(map(str, document.get("unused", ())))
        self.format_ = "coco" if document["coco"] else ""
        for name, dimensions in cls.shapes.items():
            value = np.array(document["parameters"][name], dtype=np.float64)
            if value.ndim != dimensions or not value.size or not np.isfinite(value).all():
                raise ValueError(f'the parameter "{name}" is not valid')
            setattr(self, f"{name}_", value if dimensions else float(value))
        kind = ClassEnds if self.classes_ else BinaryEnds
        self.ends_ = None if document["ends"] is None else kind(**document["ends"])
        if self.ends_ and not (self.scale == "probability" and self.ends_.is_valid()):
            raise ValueError('its "ends" are not valid')
        if not (self._consistent() and (cls.multiclass if self.classes_ else cls.binary)):
            raise ValueError(f"no {cls.method} fit gives these parameters")
        return self

    def _require_fit(self) -> None:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"Call fit on this {type(self).__name__} first.")

    # scikit-learn's conventions, without its base class, which takes over a second to import.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"scale": self.scale}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - {"scale"}:
            raise InputError(f"A calibrator's one parameter is scale, not {', '.join(unknown)}.")
        self.scale = params.get("scale", self.scale)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "converged_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=True))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(scale={self.scale!r})"


class Identity(Calibrator):
    """The scores' own probabilities: what to deploy when no method helps."""

    method = "none"
    shapes: ClassVar[dict[str, int]] = {}
    multiclass = treats_classes_alike = True
    on_logits = False

    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        require_probability(self.scale)
        return True

    def _map(self, score: Array) -> Array:
        return as_probability(score, self.scale)

    def _consistent(self) -> bool:
        return self.scale != "raw"
