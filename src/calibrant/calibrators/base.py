"""What all calibrators share: input checks, estimator conventions and the saved format."""

import warnings
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from calibrant.core import checks
from calibrant.core.arrays import Array, as_probability, fill
from calibrant.core.classes import in_order_of
from calibrant.core.columns import Question, Scale
from calibrant.core.errors import InputError
from calibrant.core.files import plain, to_json, write_text
from calibrant.core.predictions import require_probability

FORMAT = "calibrant.calibrator"
VERSION = 1


def _column_names(table: Any) -> list[str]:
    names = list(getattr(table, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else []


class Calibrator(ABC):
    """After `fit`, `converged_` and each parameter are attributes that end in an underscore."""

    method: ClassVar[str]
    shapes: ClassVar[dict[str, int]]  # each parameter's number of dimensions
    binary: ClassVar[bool] = True
    multiclass: ClassVar[bool] = False

    converged_: bool
    question_: Question
    classes_: int | None
    columns_: list[str]
    coco_: bool  # whether `columns_` names a field of COCO results

    def __init__(self, scale: Scale = "probability") -> None:
        self.scale = scale

    @abstractmethod
    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        """Set the parameters, and say whether the fit converged."""

    @abstractmethod
    def _map(self, score: Array) -> Array: ...

    def _consistent(self) -> bool:
        """Whether loaded parameters are ones that a fit could have given."""
        return True

    def fit(self, scores: Any, y_true: Any, sample_weight: Any = None) -> Self:
        score = checks.scores(scores, self.scale)
        several = score.ndim == 2
        if not (self.multiclass if several else self.binary):
            takes = "one score a row" if several else "a score for each class"
            raise InputError(f"The {self.method} calibrator takes {takes}. Try temperature.")
        truth = checks.class_labels(y_true, score.shape[1]) if several else checks.outcomes(y_true)
        weight = checks.weights(sample_weight)
        checks.same_length(score=score, label=truth, weight=weight)
        if checks.look_swapped(truth, score):
            warnings.warn(f"{checks.SWAPPED} It is fit(scores, y_true).", stacklevel=2)
        self.converged_ = self._fit(score, truth, weight)
        self.question_ = "multiclass" if several else "positive"
        self.classes_ = score.shape[1] if several else None
        self.columns_, self.coco_ = _column_names(scores), False
        return self

    def predict(self, scores: Any) -> Array:
        """Calibrated probabilities, in the shape of `scores`.

        A table's columns are matched by name, and the result is in the order of `columns_`.
        """
        self._require_fit()
        if (names := _column_names(scores)) and self.columns_:
            has_all = set(self.columns_) <= set(names)
            scores = scores[self.columns_ if has_all else in_order_of(self.columns_, names)]
        score = checks.scores(scores, self.scale)
        if (score.shape[1] if score.ndim == 2 else None) != self.classes_:
            raise InputError(
                f"This calibrator was fitted on {self.classes_ or 1} score(s) a row, "
                f"but these have the shape {score.shape}."
            )
        return self._map_all(score)

    def _map_all(self, score: Array) -> Array:
        return fill(score.shape, lambda rows: self._map(score[rows].astype(np.float64, copy=False)))

    @property
    def parameters(self) -> dict[str, Any]:
        self._require_fit()
        return {name: plain(getattr(self, f"{name}_")) for name in self.shapes}

    def to_dict(self) -> dict[str, Any]:
        parameters = self.parameters
        return {
            "format": FORMAT,
            "version": VERSION,
            "method": self.method,
            "question": self.question_,
            "scale": self.scale,
            "columns": self.columns_,
            "coco": self.coco_,
            "classes": self.classes_,
            "converged": self.converged_,
            "parameters": parameters,
        }

    def save(self, path: Path | str) -> None:
        write_text(path, to_json(self.to_dict()) + "\n")

    @classmethod
    def from_dict(cls, document: dict[str, Any]) -> Self:
        checks.one_of(document["scale"], Scale, "scale")
        checks.one_of(document["question"], Question, "question")
        self = cls(document["scale"])
        self.question_, self.converged_ = document["question"], bool(document["converged"])
        self.classes_ = None if document["classes"] is None else int(document["classes"])
        self.columns_, self.coco_ = list(map(str, document["columns"])), bool(document["coco"])
        for name, dimensions in cls.shapes.items():
            value = np.array(document["parameters"][name], dtype=np.float64)
            if value.ndim != dimensions or not value.size or not np.isfinite(value).all():
                raise ValueError(f'the parameter "{name}" is not valid')
            setattr(self, f"{name}_", value if dimensions else float(value))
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
    multiclass = True

    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        require_probability(self.scale)
        return True

    def _map(self, score: Array) -> Array:
        return as_probability(score, self.scale)

    def _consistent(self) -> bool:
        return self.scale != "raw"
