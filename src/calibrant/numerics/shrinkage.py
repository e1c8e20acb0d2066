"""How far to shrink many noisy estimates towards 0, as they themselves show (empirical Bayes).

An estimate is given as its `pull`, which is the slope of the log-likelihood at 0, and its
`curvature`. Alone it would be their ratio, with a variance of 1 / curvature.
"""

import numpy as np

from calibrant.numerics.arrays import Array

LOG_WIDTHS = np.linspace(-4, 4, 17)  # of a prior, over its usual width


def evidence(pull: Array, curvature: Array, variances: Array) -> Array:
    """The log of how much likelier the rows are under each row of prior `variances` than at 0."""
    spread = curvature * variances
    return (pull**2 * variances / (1 + spread) - np.log1p(spread)).sum(-1) / 2


def prior_variance(pull: Array, curvature: Array, usual: float) -> float:
    """That of the true values. A few estimates leave it near `usual`, a standard deviation."""
    belief = evidence(pull, curvature, (usual * np.exp(LOG_WIDTHS[:, None])) ** 2)
    belief -= LOG_WIDTHS**2 / 2
    belief = np.exp(belief - belief.max())
    return float(usual * np.exp(belief @ LOG_WIDTHS / belief.sum())) ** 2
