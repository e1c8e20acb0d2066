"""Vector and matrix scaling, shrunk towards a temperature.

The structure follows Berta, Holzmüller, Jordan and Bach (2026). The priors' widths are fitted.
"""

from typing import ClassVar

import numpy as np

from calibrant import limits
from calibrant.calibrators.temperature import TemperatureBias
from calibrant.numerics.arrays import Array, fill, softmax
from calibrant.numerics.softmax import Structure, fit_scaling

MOST_IN_AUTO = 128  # classes, for a matrix
_START = TemperatureBias.shapes | {"floor": 0, "offset": 1}


class Vector(TemperatureBias):
    """`TemperatureBias`, and then a slope for each class, where the classes err differently.

    p = softmax(u + slopes × max(u, floor) + offset), where u is the first map's logarithm.
    """

    method = "vector"
    version = 3
    shapes: ClassVar[dict[str, int]] = _START | {"slopes": 1}
    structure: ClassVar[Structure] = "vector"

    @classmethod
    def is_tried(cls, classes: int) -> bool:
        return classes > MOST_IN_AUTO  # with fewer, a matrix does all that it does

    def _start(self, score: Array) -> Array:
        logits = self._logits(score) / self.temperature_ + self.bias_
        logits -= logits.max(1, keepdims=True)
        logits -= np.log(np.exp(logits).sum(1, keepdims=True))
        return logits

    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        converged = super()._fit(score, truth, weight)
        # So many cases say nothing about smaller probabilities, which must not steer the others.
        cases = len(score) if weight is None else weight.sum()
        self.floor_ = -float(np.log(10 * (cases + 1) * score.shape[1]))
        start = fill(score.shape, lambda rows: self._start(score[rows]))
        features = np.maximum(start, self.floor_)
        start -= self.bias_
        fit = fit_scaling(start, features, truth, weight, self.structure, self.bias_)
        self.slopes_, self.offset_ = fit.slopes, fit.bias - self.bias_
        return converged and fit.converged

    def _map(self, score: Array) -> Array:
        start = self._start(score)
        features = np.maximum(start, self.floor_)
        added = features @ self.slopes_.T if self.slopes_.ndim == 2 else features * self.slopes_
        return softmax(start + added + self.offset_)

    def _consistent(self) -> bool:
        return super()._consistent() and {*self.slopes_.shape, len(self.offset_)} == {self.classes_}


class Matrix(Vector):
    """As `Vector`, but each class's probability also draws on the other classes' scores.

    `slopes` is a matrix with a row for each class. It mends classes that are taken for each other.
    """

    method = "matrix"
    shapes: ClassVar[dict[str, int]] = _START | {"slopes": 2}
    structure = "matrix"

    @classmethod
    def is_tried(cls, classes: int) -> bool:
        return classes <= MOST_IN_AUTO

    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        advice = "For more, use the method vector."
        limits.at_most(score.shape[1], limits.MATRIX_CLASSES, "classes in a matrix", advice)
        return super()._fit(score, truth, weight)
