"""Temperature scaling (Guo, Pleiss, Sun and Weinberger 2017), alone or with a bias a class."""

from typing import ClassVar

import numpy as np

from calibrant.calibrators.base import Calibrator
from calibrant.calibrators.ends import ABSENT
from calibrant.errors import FitError
from calibrant.numerics.arrays import (
    NOT_OFFERED,
    Array,
    as_probability,
    at_label,
    map_blocks,
    part,
    softmax,
    weighted,
)
from calibrant.numerics.logistic import Fit, logistic, newton
from calibrant.numerics.softmax import fit_scaling

LEAST_INVERSE = 1e-4  # of a temperature, on logits whose typical size is 1


def _centred(logits: Array) -> tuple[Array, float]:
    """Logits with a top of 0 and a typical size of 1, and the size that was divided out."""
    centred = np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float64)
    sample = centred[:: max(1, len(centred) // 500)]
    below = sample[(sample < 0) & (sample > ABSENT / 2)]
    below = below if below.size else sample[(sample < 0) & (sample != NOT_OFFERED)]
    size = float(-np.median(below)) if below.size else float(-centred.min()) or 1.0
    centred *= 1 / size
    return centred, size


def _fit_centred(centred: Array, truth: Array, weight: Array | None) -> Fit:
    if not centred.any():
        return Fit(np.zeros(1), False)
    of_truth = at_label(centred, truth)

    def derivatives(point: Array, stride: int) -> tuple[Array, Array]:
        def sums(block: slice) -> Array:
            rows = slice(block.start * stride, block.stop * stride, stride)
            values = centred[rows]
            terms = values * point[0]
            if point[0] < 0:
                terms -= terms.max(axis=1, keepdims=True)
            total = np.einsum("ij->i", np.exp(terms, out=terms))
            terms *= values
            mean = np.einsum("ij->i", terms) / total
            variance = np.einsum("ij,ij->i", terms, values) / total - mean**2
            return weighted(np.stack([mean - of_truth[rows], variance]), part(weight, rows)).sum(1)

        gradient, hessian = np.sum(map_blocks(sums, *centred[::stride].shape), axis=0)
        return np.array([gradient]), np.array([[hessian]])

    return newton(derivatives, np.ones(1), len(centred) * min(20, centred.shape[1]))


class Temperature(Calibrator):
    """p = sigmoid(logit / T), or softmax(logits / T). It never changes the predicted class."""

    method = "temperature"
    shapes: ClassVar[dict[str, int]] = {"temperature": 0}
    multiclass = treats_classes_alike = True

    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        logits = self._logits(score)
        if score.ndim == 1:
            fit, size = logistic([logits], truth, weight, intercept=False), 1.0
        else:
            centred, size = _centred(logits)
            fit = _fit_centred(centred, truth, weight)
        inverse = float(fit.coefficients[0]) / size
        if inverse * max(logits.max(), -logits.min(where=logits != NOT_OFFERED, initial=0)) < 1e-9:
            raise FitError(
                "No temperature fits: these scores favour the wrong answer as much as the right "
                "one, so the loss keeps falling as the temperature grows."
            )
        if not fit.converged:
            raise FitError(
                "No temperature fits: no prediction here is wrong, so the loss keeps falling as "
                "the temperature nears 0. Use more rows, and none that the model was trained on."
            )
        self.temperature_ = 1 / inverse
        return True

    def _log_odds(self, score: Array) -> Array:
        return self._logits(score) / self.temperature_

    def _map(self, score: Array) -> Array:
        return as_probability(self._log_odds(score), "logit")

    def _consistent(self) -> bool:
        return self.temperature_ > 0


class TemperatureBias(Calibrator):
    """p = softmax(logits / T + bias), which also mends a change in how common each class is.

    The biases are shrunk towards 0 as far as the rows allow, so a class that is absent from the
    labels keeps a finite one.
    """

    method = "temperature-bias"
    shapes: ClassVar[dict[str, int]] = {"temperature": 0, "bias": 1}
    binary = False
    multiclass = True

    def _fit(self, score: Array, truth: Array, weight: Array | None) -> bool:
        centred, size = _centred(self._logits(score))
        plain = _fit_centred(centred, truth, weight)
        # A large bias can hide all that the scores tell, and leave no temperature that fits.
        start = max(float(plain.coefficients[0]), 0.3) if plain.converged else 1.0
        centred *= start
        features = np.where(score == (0 if self.ends_ else NOT_OFFERED), 0, centred)
        fit = fit_scaling(centred, features, truth, weight, "bias")
        inverse = start * (1 + fit.shared)
        if ranks_backwards := inverse < LEAST_INVERSE:  # the best that is left is the base rates
            fit = fit_scaling(centred - features, 0 * features, truth, weight, "bias")
        self.temperature_, self.bias_ = size / max(inverse, LEAST_INVERSE), fit.bias
        return fit.converged and plain.converged and not ranks_backwards

    def _map(self, score: Array) -> Array:
        return softmax(self._logits(score) / self.temperature_ + self.bias_)

    def _consistent(self) -> bool:
        return self.temperature_ > 0 and len(self.bias_) == self.classes_
