"""Softmax regression whose priors are as wide as the rows show that they should be.

Arrays here are (classes, rows), in blocks that stay in the cache. docs/methods.md has the model.
"""

from typing import Literal, NamedTuple

import numpy as np

from calibrant.numerics.arrays import Array, blocks, part, ratio, weighted
from calibrant.numerics.shrinkage import prior_variance

Structure = Literal["bias", "vector", "matrix"]
Moments = tuple[Array, Array, Array]
PRIOR_STEPS = 2  # the priors' widths are estimated before each of the first steps, and then held
LONGEST_STEP = 50.0
CLOSE_ENOUGH = 1e-4  # of the loss, that the last step may gain; it leaves far less


class Scaling(NamedTuple):
    """What is added to the logits: `slopes` times the features, and `bias`."""

    shared: float
    """The part of each class's own slope that all have. `slopes` includes it."""
    slopes: Array
    """One for each class, or a matrix with a row for each."""
    bias: Array
    converged: bool


class _Block(NamedTuple):
    logits: Array
    features: Array
    truth: Array
    weight: Array | None


class _Problem:
    """A point holds the shared slope, each class's bias, and then any other slopes."""

    def __init__(self, parts: list[_Block], structure: Structure) -> None:
        self.parts, self.structure = parts, structure
        self.classes = classes = len(parts[0].logits)
        self.shape = (classes, classes) if structure == "matrix" else (classes,)
        self.own = np.eye(classes) if structure == "matrix" else np.ones(classes)
        # Each class's features are centred where it is in doubt, so that its slopes leave its
        # level alone.
        self.centre = np.zeros(self.shape)

    def split(self, point: Array) -> tuple[Array, Array]:
        """The slopes and the bias on features that are not centred."""
        slopes = point[0] * self.own
        if self.structure != "bias":
            slopes += point[self.classes + 1 :].reshape(self.shape)
        shift = (slopes * self.centre).reshape(self.classes, -1).sum(1)
        return slopes, point[1 : self.classes + 1] - shift

    def _added(self, slopes: Array, bias: Array, block: _Block) -> Array:
        slopes = slopes.astype(np.float32)
        added = slopes @ block.features if slopes.ndim == 2 else slopes[:, None] * block.features
        added += bias.astype(np.float32)[:, None]
        return added

    def _products(self, values: Array, features: Array) -> Array:
        if self.structure == "matrix":
            return (values @ features.T).astype(np.float64)
        return np.vecdot(values, features).astype(np.float64)

    def _joined(self, shared: float, of_bias: Array, of_slopes: Array) -> Array:
        rest = np.zeros(0) if self.structure == "bias" else of_slopes.ravel()
        return np.concatenate([[shared], of_bias, rest])

    def _by_class(self, values: Array) -> Array:
        return values[:, None] if self.structure == "matrix" else values

    def _gradient(self, sums: Array, products: Array) -> Array:
        products = products - self._by_class(sums) * self.centre
        return self._joined((products * self.own).sum(), sums, products)

    def at(self, point: Array) -> tuple[float, Array, list[Array]]:
        """The loss, its gradient, and each block's probabilities."""
        scaling, loss, fitted = self.split(point), 0.0, []
        sums, products = np.zeros(self.classes), np.zeros(self.shape)
        for block in self.parts:
            logits = self._added(*scaling, block)
            logits += block.logits
            logits -= logits.max(0)
            chance = np.exp(logits.clip(-40))  # smaller numbers would slow the products down
            total = chance.sum(0)
            chance /= total
            losses = np.log(total) - np.einsum("ij,ij->j", logits, block.truth)
            loss += weighted(losses, block.weight).sum(dtype=np.float64)
            residual = weighted(chance - block.truth, block.weight)
            sums += residual.sum(1)
            products += self._products(residual, block.features)
            fitted.append(chance)
        return loss, self._gradient(sums, products), fitted

    def moments(self, fitted: list[Array]) -> Moments:
        """Each class's variance, summed alone, with the features, and with their squares."""
        sums, first, second = np.zeros(self.classes), np.zeros(self.shape), np.zeros(self.shape)
        for block, chance in zip(self.parts, fitted, strict=True):
            variance = weighted(chance * (1 - chance), block.weight)
            sums += variance.sum(1)
            first += self._products(variance, block.features)
            second += self._products(variance, np.square(block.features))
        return sums, first, second

    def centred(self, moments: Moments, gradient: Array) -> Array:
        """Set the centres, while there are no slopes yet, and give the gradient as it then is."""
        sums, first, _ = moments
        self.centre = ratio(first, self._by_class(sums), 0)
        of_bias, of_slopes = np.split(gradient[1:], [self.classes])
        return self._gradient(of_bias, of_slopes.reshape(self.shape))

    def curvature(self, moments: Moments) -> Array:
        """About the Hessian's diagonal."""
        sums, first, second = moments
        spread = (second - self.centre * (2 * first - self.centre * self._by_class(sums))).clip(0)
        return self._joined((spread * self.own).sum(), sums, spread)

    def hessian_times(self, fitted: list[Array], direction: Array) -> Array:
        scaling = self.split(direction)
        sums, products = np.zeros(self.classes), np.zeros(self.shape)
        for block, chance in zip(self.parts, fitted, strict=True):
            change = self._added(*scaling, block)
            change -= np.einsum("ij,ij->j", change, chance)
            change *= weighted(chance, block.weight)
            sums += change.sum(1)
            products += self._products(change, block.features)
        return self._gradient(sums, products)

    def families(self) -> list[tuple[Array, float]]:
        """The places of the parameters that share a prior, and its usual standard deviation."""
        count, own = self.classes, self.own.ravel() > 0
        found = [(np.arange(1, count + 1), 1.5 / count**0.5)]
        if self.structure != "bias":
            found.append((count + 1 + np.flatnonzero(own), 0.7 / count**0.5))
        if self.structure == "matrix":
            found.append((count + 1 + np.flatnonzero(~own), 0.7 / count))
        return found


def _blocks(logits: Array, features: Array, truth: Array, weight: Array | None) -> list[_Block]:
    def turned(values: Array) -> Array:
        return np.ascontiguousarray(values.T.clip(-1e9), np.float32)

    classes, found = np.arange(logits.shape[1]), []
    for rows in blocks(*logits.shape):
        labels = truth[rows] if truth.ndim == 2 else (classes[:, None] == truth[rows]).T
        share = part(weight, rows)
        share = None if share is None else share.astype(np.float32)
        labels = np.ascontiguousarray(labels.T, np.float32)
        found.append(_Block(turned(logits[rows]), turned(features[rows]), labels, share))
    return found


def _newton_step(
    problem: _Problem, fitted: list[Array], gradient: Array, diagonal: Array, precision: Array
) -> Array:
    """By conjugate gradients, until little more would be gained."""
    step, residual = np.zeros_like(gradient), -gradient
    direction = residual / diagonal
    size, gained = float(residual @ direction), 0.0
    for _ in range(25):
        if size <= 1e-12:
            break
        pushed = problem.hessian_times(fitted, direction) + precision * direction
        length = size / max(float(direction @ pushed), 1e-9 * size)
        step, residual = step + length * direction, residual - length * pushed
        gained += (gain := length * size / 2)
        if gain < 0.03 * gained:
            break
        scaled = residual / diagonal
        size, before = float(residual @ scaled), size
        direction = scaled + size / before * direction
    return step


def fit_scaling(
    logits: Array,
    features: Array,
    truth: Array,
    weight: Array | None,
    structure: Structure,
    bias: Array | None = None,
) -> Scaling:
    """Both arrays are (rows, classes), and weights are in cases. `bias` is where to start.

    With the structure "bias", the only slope is the shared one.
    """
    problem = _Problem(_blocks(logits, features, truth, weight), structure)
    classes, families = problem.classes, problem.families()
    point = np.zeros(1 + sum(len(places) for places, _ in families))
    point[1 : classes + 1] = 0 if bias is None else bias
    loss, gradient, fitted = problem.at(point)
    moments = problem.moments(fitted)
    if structure != "bias":
        gradient = problem.centred(moments, gradient)
    precision, converged = np.full(len(point), 1e-2 if structure == "bias" else 1.0), False
    for number in range(50):
        if number < PRIOR_STEPS:
            curvature = problem.curvature(problem.moments(fitted) if number else moments)
            for places, usual in families:
                pull = (curvature * point - gradient)[places]
                precision[places] = 1 / prior_variance(pull, curvature[places], usual)
        downhill = gradient + precision * point
        step = _newton_step(problem, fitted, downhill, curvature + precision, precision)
        step /= max(1, np.abs(step).max() / LONGEST_STEP)
        promised, value = -downhill @ step / 2, loss + precision @ point**2 / 2
        if promised < CLOSE_ENOUGH * (loss + 100) and number >= PRIOR_STEPS - 1:
            point, converged = point + step, True
            break
        for _ in range(30):
            loss, gradient, fitted = problem.at(point + step)
            if loss + precision @ (point + step) ** 2 / 2 <= value + 1e-6 * abs(value):
                break
            step /= 2
        point = point + step
    return Scaling(float(point[0]), *problem.split(point), converged)
