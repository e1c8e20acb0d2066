"""Unpenalised logistic fits by Newton's method."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from calibrant.numerics.arrays import Array, map_blocks, part, sigmoid, weighted

Derivatives = Callable[[Array, int], tuple[Array, Array]]
"""Gradient and Hessian of a convex loss at a point, using every n-th row."""


class Fit(NamedTuple):
    coefficients: Array
    converged: bool


def newton(derivatives: Derivatives, start: Array, rows: int, stride: int = 1) -> Fit:
    """Minimise, starting from a subsample's solution so that two passes usually suffice.

    The fit has not converged if the loss keeps falling towards infinity, as on separable rows.
    """
    point = start
    if rows // stride > 16_000:
        rough = newton(derivatives, start, rows, stride * 15)
        point = rough.coefficients if rough.converged else start
    gradient, hessian = derivatives(point, stride)
    full_rank = 1
    for _ in range(100):
        step, _, rank, _ = np.linalg.lstsq(hessian, -gradient, rcond=1e-13)
        if rank < full_rank:
            break
        full_rank = int(rank)
        size, reach = np.abs(step).max(), 1 + np.abs(point).max()
        if size < 3e-4 * reach:  # Newton squares the error, so this last step leaves about 1e-7
            return Fit(point + step, True)
        step *= min(1, 2 * reach / size)
        descent = gradient @ step
        for _ in range(40):
            gradient, hessian = derivatives(point + step, stride)
            if gradient @ step <= -0.25 * descent:  # not far past the minimum along this line
                break
            step, descent = step / 2, descent / 2
        point = point + step
    return Fit(point, False)


def logistic(
    features: Sequence[Array],
    outcome: Array,
    weight: Array | None = None,
    *,
    intercept: bool = True,
    offset: Array | None = None,
) -> Fit:
    """The coefficient of each feature, then the intercept. A constant feature gets 0."""
    sample = [feature[:: max(1, len(outcome) // 10_000)] for feature in features]
    centre = np.array([values.mean() * intercept for values in sample])
    spread = np.array(
        [max(f.max() - c, c - f.min()) for f, c in zip(features, centre, strict=True)]
    )
    varies = [f.max() > f.min() if intercept else f.any() for f in sample]
    live = [i for i, f in enumerate(features) if varies[i] or (f != f[0] * intercept).any()]
    for i in live:  # fit on standardised features, so that their units cannot matter
        spread[i] *= np.sqrt(np.mean(((sample[i] - centre[i]) / spread[i]) ** 2)) or 1
    size = len(live) + intercept

    def derivatives(point: Array, stride: int) -> tuple[Array, Array]:
        def sums(block: slice) -> Array:
            rows = slice(block.start * stride, block.stop * stride, stride)
            truth, share = outcome[rows], part(weight, rows)
            design = np.ones((size, len(truth)))
            for line, i in zip(design, live, strict=False):
                np.subtract(features[i][rows], centre[i], out=line)
                line *= 1 / spread[i]
            # einsum, since BLAS would start threads of its own inside each of these.
            linear = np.einsum("i,ij", point, design)
            fitted = sigmoid(linear if offset is None else linear + offset[rows])
            terms = np.empty((size + 1, len(truth)))
            terms[0] = weighted(fitted - truth, share)
            np.multiply(design, weighted(fitted * (1 - fitted), share), out=terms[1:])
            return np.einsum("ik,jk->ij", terms, design)

        total = np.sum(map_blocks(sums, -(-len(outcome) // stride), 2), axis=0)
        return total[0], total[1:]

    coefficients = np.zeros(len(features) + intercept)
    if not size:
        return Fit(coefficients, False)
    start = np.zeros(size)
    if offset is not None and intercept:
        start[-1] = -offset.mean()
    fit = newton(derivatives, start, len(outcome))
    coefficients[live] = fit.coefficients[: len(live)] / spread[live]
    if intercept:
        coefficients[-1] = fit.coefficients[-1] - coefficients[:-1] @ centre
    return Fit(coefficients, fit.converged)
