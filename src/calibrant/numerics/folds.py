"""Dealing units to folds at random."""

import numpy as np

from calibrant.numerics.arrays import Array


def deal(units: int, count: int, seed: int) -> Array:
    """Deal units at random to folds of equal size."""
    rng = np.random.default_rng(seed)
    if units > 100_000:  # chance alone keeps this many equal, at a tenth of the cost
        return rng.integers(count, size=units, dtype=np.uint8)
    return rng.permutation(units) % count


def deal_counted(count: Array, folds: int, seed: int) -> tuple[Array, Array, Array]:
    """Each part's row, its fold, and its share of that row's cases. Rows stay in order."""
    rng, whole = np.random.default_rng(seed), np.ceil(count).astype(np.int64)
    if whole.sum() <= 100_000:  # one by one, so that few cases still fill every fold
        key = np.repeat(np.arange(len(whole)), whole) * folds + deal(int(whole.sum()), folds, seed)
        key, taken = np.unique(key, return_counts=True)
    else:
        left, keys, sizes = whole.copy(), [], []
        for fold in range(folds):
            drawn = rng.binomial(left, 1 / (folds - fold))
            left -= drawn
            rows = np.flatnonzero(drawn)
            keys.append(rows * folds + fold)
            sizes.append(drawn[rows])
        key, taken = np.concatenate(keys), np.concatenate(sizes)
        by_row = np.argsort(key, kind="stable")
        key, taken = key[by_row], taken[by_row]
    source, fold_of = np.divmod(key, folds)
    return source, fold_of, taken / whole[source]
