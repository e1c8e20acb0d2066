"""The shapes that a change to the log-odds may take over attributes, and how each is shrunk.

A shape is a product of one basis for each attribute. Each coefficient has a Gaussian prior.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from calibrant.data.axes import Axis
from calibrant.numerics.arrays import Array, ratio
from calibrant.numerics.shrinkage import evidence
from calibrant.stats.grids import Condition, Cut

WIDTHS = np.geomspace(0.01, 2.56, 9)
"""The priors' standard deviations that are tried, in log-odds."""
SMOOTHNESS = (1.0, 0.5)
"""The powers of the prior variances that are tried. The lower lets a curve bend more."""
WAVES = {1: 16, 2: 5, 3: 2}
"""How many a curve has, by the number of attributes in its shape."""


class Basis(NamedTuple):
    """Functions of one axis, which are level over the cells that begin at each of `starts`."""

    starts: Array
    functions: Array | None
    """A column for each. None if each cell has its own."""
    variances: Array

    @classmethod
    def of_condition(cls, condition: Condition, axis: Axis) -> Self:
        starts = np.unique([0, condition.first, condition.end % axis.size])
        return cls(starts, (starts == condition.first)[:, None].astype(np.float64), np.ones(1))

    def with_constant(self) -> Self:
        assert self.functions is not None
        functions = np.column_stack([np.ones(len(self.starts)), self.functions])
        return self._replace(functions=functions, variances=np.append(1, self.variances))


def _curves(cut: Cut, waves: int) -> Basis:
    """Smooth functions of the value and of its rank, made independent of each other."""
    shares, axis = cut.shares[:-1] / cut.shares[:-1].sum(), cut.axis
    rank = (np.cumsum(shares) - shares / 2).clip(1e-3, 1 - 1e-3)
    marks = np.array(axis.values if axis.edges is None else [axis.edges[0], *axis.edges])
    highs = marks if axis.edges is None else np.append(marks[1:], marks[-1])
    value = marks[cut.starts[:-1]] / 2 + highs[cut.ends[:-1] - 1] / 2
    low, high = np.interp([0.003, 0.997], rank, value)
    value = (value.clip(low, high) / 2 - low / 2) / (high / 2 - low / 2 or 1)
    place, numbers = (rank + value) / 2, np.arange(1, waves + 1)
    features = np.column_stack([value, ndtri(rank), np.cos(np.pi * place[:, None] * numbers)])
    features -= shares @ features
    features = ratio(features, np.sqrt(shares @ features**2) - 1e-9, 0) / [2, 2, *numbers**1.5]
    features = np.block([[features, np.zeros((len(rank), 1))], [np.zeros(waves + 2), 1]])
    features -= cut.shares @ features
    _, sizes, turns = np.linalg.svd(features * np.sqrt(cut.shares)[:, None], full_matrices=False)
    kept = np.flatnonzero(sizes > 1e-4 * sizes[0])[: waves + 1]
    return Basis(cut.starts, features @ turns[kept].T / sizes[kept], (sizes[kept] / sizes[0]) ** 2)


def bases_of(cut: Cut, waves: int) -> list[Basis]:
    """A level for each value, a curve, or for whole numbers both."""
    found, used = [], np.count_nonzero(cut.shares[:-1])
    if cut.axis.is_ordered and used > 2:
        found.append(_curves(cut, waves))
    if not found or len(cut.single_values) > 1:
        found.append(Basis(cut.starts, None, np.ones(len(cut.starts))))
    return found


@dataclass(frozen=True)
class Shape:
    bases: tuple[Basis, ...]

    @classmethod
    def all_of(cls, choices: Sequence[list[Basis]]) -> Iterator[Self]:
        """Two curves make a surface, which is tried with and without each one's own effect."""
        for bases in product(*choices):
            yield cls(bases)
            if len(bases) == 2 and all(basis.functions is not None for basis in bases):
                yield cls(tuple(basis.with_constant() for basis in bases))

    def _through(self, values: Array, power: int = 1, *, back: bool = False) -> Array:
        for axis, basis in enumerate(self.bases):
            if (functions := basis.functions) is not None:
                turned = values.swapaxes(axis, -1) @ (functions.T if back else functions**power)
                values = turned.swapaxes(axis, -1)
        return values

    def table(self, coefficients: Array) -> Array:
        return self._through(coefficients, back=True)

    def pulls(self, gap: Array, variance: Array) -> tuple[Array, Array]:
        """Each coefficient's pull and curvature, from tables. The rows' mean level is free."""
        total, shared = variance.sum(), self._through(variance)
        pull = self._through(gap) - shared * (gap.sum() / total)
        return pull, (self._through(variance, 2) - shared**2 / total).clip(0)

    def best_prior(self, pull: Array, curvature: Array) -> tuple[float, Array]:
        """The evidence for the shape, and the prior variances that give the most."""
        each = evidence(pull.ravel(), curvature.ravel(), self._priors)
        best = each.argmax()
        mean = each[best] + math.log(np.exp(each - each[best]).sum() / len(each))
        return float(mean), self._priors[best].reshape(pull.shape)

    @cached_property
    def _priors(self) -> Array:
        usual = reduce(np.multiply.outer, (basis.variances for basis in self.bases)).ravel()
        powers = SMOOTHNESS if usual.min() < 1 else SMOOTHNESS[:1]
        return np.concatenate([WIDTHS[:, None] ** 2 * usual**power for power in powers])

    def step(self, coefficients: Array, prior: Array, gap: Array, variance: Array) -> Array:
        """Newton's, by a few conjugate gradients on the tables."""
        pull, curvature = self.pulls(gap, variance)
        residual, diagonal = pull - coefficients / prior, curvature + 1 / prior
        step, direction = np.zeros_like(pull), residual / diagonal
        size = first = np.vdot(residual, direction)
        for _ in range(8):
            if size <= 1e-3 * first + 1e-9:
                break
            change = self.table(direction)
            change = change - np.vdot(change, variance) / variance.sum()
            pushed = self._through(change * variance) + direction / prior
            length = size / np.vdot(direction, pushed)
            step, residual = step + length * direction, residual - length * pushed
            size, before = np.vdot(residual, residual / diagonal), size
            direction = residual / diagonal + size / before * direction
        return step
