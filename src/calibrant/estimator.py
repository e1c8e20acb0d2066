"""A scikit-learn classifier that wraps another, and calibrates it on held-out folds."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter

from calibrant.analyses.calibrate.fitting import fitted_on
from calibrant.data import checks, roles
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array
from calibrant.numerics.scales import Scale


class CalibratedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose probabilities are calibrated on predictions for rows that it had not seen.

    Each fold is predicted by a copy that was fitted on the others, and one calibrator is chosen on
    those predictions, as `calibrant.calibrate` does. The classifier is then fitted on all the rows.

    >>> from sklearn.datasets import load_digits
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> X, y = load_digits(return_X_y=True)
    >>> CalibratedClassifier(MultinomialNB()).fit(X, y).predict_proba(X).shape
    (1797, 10)

    Args:
        estimator: A classifier with `predict_proba` or `decision_function`. By default, logistic
            regression. Wrap a fitted one in `FrozenEstimator`, and give `fit` rows new to it.
        method: A key of `calibrant.calibrators.METHODS`, or "auto".
        cv: The number of folds, which are stratified, shuffled and keep any `groups` whole. Or any
            of scikit-learn's splitters that tests each row once.
        n_jobs: How many folds to fit at a time.
        random_state: Seeds the folds.

    Attributes:
        estimator_: The classifier, fitted on all the rows.
        calibrator_: The map from its scores, with `method` and `save`.
        classes_: The class of each column of `predict_proba`.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        method: str = "auto",
        cv: Any = 5,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _wrapped(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _splitter(self, y: Array, groups: Any) -> Any:
        if not isinstance(self.cv, Integral):
            return self.cv
        rarest = int(np.unique(y, return_counts=True)[1].min())
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        return kind(min(self.cv, max(rarest, 2)), shuffle=True, random_state=self.random_state)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Rows with the same value in `groups` are not independent, and stay in one fold.

        As elsewhere in scikit-learn, a weight that is a whole number stands for so many copies.
        """
        if y is None:
            raise InputError("It requires y to be passed, but the target y is None.")
        X, y = indexable(X, column_or_1d(y, warn=True))
        check_classification_targets(y)
        checks.same_length(
            label=y,
            weight=None if sample_weight is None else checks.vector(sample_weight, "weight"),
        )
        model, params = clone(self._wrapped()), {}
        is_frozen = isinstance(model, FrozenEstimator)
        if sample_weight is not None and not is_frozen:
            params = {_weight_parameter(model): sample_weight}
        self.estimator_ = clone(model).fit(X, y, **params)
        self.classes_ = np.asarray(self.estimator_.classes_)
        used = y if sample_weight is None else y[checks.unscaled_weights(sample_weight)[0] > 0]
        if (classes := len(np.unique(used))) < 2:
            raise InputError(f"y has {classes} class, and a calibrator needs two or more.")
        if len(strangers := np.setdiff1d(y, self.classes_)):
            raise InputError(f"y has the class {strangers[0]}, which the classifier does not know.")
        method = self._response
        if method == "decision_function" and classes > 2:
            _check_decisions(model, y, is_frozen)
        if is_frozen:
            scores = getattr(self.estimator_, method)(X)
        else:
            split = {"cv": self._splitter(y, groups), "groups": groups, "n_jobs": self.n_jobs}
            scores = cross_val_predict(model, X, y, method=method, params=params, **split)
        rising = np.argsort(self.classes_)
        labels = rising[np.searchsorted(self.classes_, y, sorter=rising)]
        rows = _dataset(labels, *self._as_given(scores), sample_weight, groups)
        seed = self.random_state if isinstance(self.random_state, int) else 0
        self.calibrator_ = fitted_on(rows, self.method, seed)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(self.estimator_, name):
                setattr(self, name, getattr(self.estimator_, name))
        return self

    @property
    def _response(self) -> str:
        return "predict_proba" if hasattr(self.estimator_, "predict_proba") else "decision_function"

    def _as_given(self, scores: Array) -> tuple[Array, Scale]:
        """Two classes have one score a row."""
        if self._response == "decision_function":
            return scores, "raw" if scores.ndim == 1 else "logit"
        return (scores[:, 1] if scores.shape[1] == 2 else scores).clip(0, 1), "probability"

    def predict_proba(self, X: Any) -> Array:
        """Calibrated probabilities, with a column for each of `classes_`."""
        check_is_fitted(self, "calibrator_")
        scores = self._as_given(getattr(self.estimator_, self._response)(X))[0]
        chance = self.calibrator_.predict(scores)
        return np.column_stack([1 - chance, chance]) if chance.ndim == 1 else chance

    def predict(self, X: Any) -> Array:
        """The class that is likeliest after calibration."""
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._wrapped()).input_tags
        return tags


def _weight_parameter(model: Any) -> str:
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return f"{name}__{_weight_parameter(last)}"
    if not has_fit_parameter(model, "sample_weight"):
        raise InputError(f"{type(model).__name__}.fit takes no sample_weight.")
    return "sample_weight"


def _check_decisions(model: Any, y: Array, is_frozen: bool) -> None:
    """Refuse a decision function that would not give every fold a score for each class."""
    settings = (model.estimator if is_frozen else model).get_params()
    if any(n.endswith("decision_function_shape") and v == "ovo" for n, v in settings.items()):
        raise InputError(
            'decision_function_shape="ovo" scores pairs of classes, and not classes. Use "ovr".'
        )
    names, sizes = np.unique(y, return_counts=True)
    if sizes.min() < 2 and not is_frozen:
        raise InputError(
            f"The class {names[sizes.argmin()]} has one row, so the fold that tests it cannot "
            "learn it. Add rows of it, or leave it out."
        )


def _dataset(labels: Array, scores: Array, scale: Scale, weights: Any, groups: Any) -> Dataset:
    """Like rows become one with a count, so that neither their order nor their copies matter."""
    weight = np.ones(len(labels)) if weights is None else checks.unscaled_weights(weights)[0]
    if groups is not None or (weight != weight.round()).any():
        return roles.from_labels(labels, scores, scale=scale, weights=weights, groups=groups)
    rows = np.column_stack([labels, scores]).astype(np.float64)[weight > 0]
    # A model's last digits vary from copy to copy of a row.
    mantissa, exponent = np.frexp(rows)
    alike = np.ldexp((mantissa * 2**40).round(), exponent - 40)
    _, first, place = np.unique(alike, axis=0, return_index=True, return_inverse=True)
    distinct, counts = rows[first], np.bincount(place, weight[weight > 0])
    dataset = roles.from_labels(distinct[:, 0], distinct[:, 1:], scale=scale)
    return dataset.counted(counts) if counts.max() > 1 else dataset
