"""Intervals on the difference between two models' figures."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from calibrant.data.predictions import Deal, Predictions
from calibrant.numerics.arrays import Array, logit, ratio, weighted
from calibrant.numerics.binning import width_edges, width_index
from calibrant.stats.cells import FEWEST_UNITS, Cells, critical_value, summarise
from calibrant.stats.figures import METRICS, measure
from calibrant.stats.intervals import UNDEFINED, Interval

BLOCKS = 30
MANY_UNITS = 150_000  # from here a single block is large enough to measure on its own
GAP_BLOCKS = 200
DRAWS = 1_000
SHIFT = 2  # standard errors
CLEAR_LINE = 9.2  # chi-square on two degrees of freedom, at 1%
WITH_INTERVALS = [name for name, metric in METRICS.items() if name == "ece" or not metric.inflated]
"""Noise inflates the others by an amount that differs between models, and cannot be estimated."""


class Spread(NamedTuple):
    """How far each difference could be from the truth."""

    value: dict[str, float]
    error: dict[str, float]
    """Its standard error."""
    ece_errors: list[tuple[float, float]]
    """The mean and standard deviation of the ECE's error, under each plausible truth."""
    units: float

    def intervals(self, tail: float) -> dict[str, Interval]:
        if not self.error:
            return dict.fromkeys(WITH_INTERVALS, UNDEFINED)
        found = {}
        for name in WITH_INTERVALS:
            # The blocks' values have heavy tails, so only half of them are counted.
            blocks = GAP_BLOCKS // 2 if name == "ece" else BLOCKS // 2
            critical = float(critical_value(min(self.units, blocks), tail))
            errors = self.ece_errors if name == "ece" else [(0.0, self.error[name])]
            below = max((bias + critical * spread for bias, spread in errors), default=np.nan)
            above = max((critical * spread - bias for bias, spread in errors), default=np.nan)
            found[name] = self.value[name] - below, self.value[name] + above
        return found


def _units(rows: Predictions) -> int:
    return rows.cases if rows.group is None else int(np.count_nonzero(np.bincount(rows.group)))


def _in_blocks(rows: Predictions, most: int, seed: int) -> tuple[Deal, int]:
    count = min(most, _units(rows))
    return rows.dealt(count, seed), count


def _replicates(predictions: Predictions, bins: int, seed: int) -> Array:
    """Each block's own estimate of every metric, up to a constant.

    These are the delete-a-block jackknife's pseudo-values. Large samples measure each block
    alone instead, which costs one pass in all.
    """
    deal, count = _in_blocks(predictions, BLOCKS, seed)
    units = predictions.effective_units if predictions.buckets else _units(predictions)
    alone = units >= MANY_UNITS
    found = np.full((count, len(WITH_INTERVALS)), np.nan)
    for k in range(count):
        rows = deal.rows.take(np.flatnonzero((deal.fold == k) == alone))
        if rows.total:
            found[k] = list(measure(rows, bins, only=WITH_INTERVALS).metrics.values())
    for place, name in enumerate(WITH_INTERVALS):
        if (losses := predictions.view(name)) is not None:  # a tally has all classes' apart
            losses, fold, _ = losses.dealt(count, seed)
            parts = (losses.take((fold == k) == alone) for k in range(count))
            found[:, place] = [rows.mean(rows.score) for rows in parts]
    return found if alone else (1 - count) * found


class _Gaps(NamedTuple):
    """Each bin's gap, as a share of the weight."""

    gap: Array
    noise: Array
    """Each block's part in each gap's noise."""
    least: Array
    """The smallest true gaps that could have given these."""
    noise_if_least: float
    """The factor on the noise then. A sample with too few errors also shows too little."""


def _gaps(rows: Predictions, bins: int, seed: int) -> _Gaps:
    rows = replace(rows, classes=None)
    # A counted row with no group may be dealt to every block.
    many = rows.count is None or rows.group is not None or len(rows) < 25_000
    (rows, block, _), count = _in_blocks(rows, GAP_BLOCKS if many else BLOCKS, seed)
    index = width_index(rows.probability, width_edges(bins))
    residual = weighted(rows.probability - rows.outcome, rows.weight) / rows.total
    flat = np.bincount(block.astype(np.intp) * bins + index, residual, count * bins)
    sums, shares = flat.reshape(count, bins), np.bincount(block, rows.weight, count) / rows.total
    gap = sums.sum(0)
    noise = (sums - shares[:, None] * gap) * np.sqrt(count / (count - 1))
    cells = summarise(rows, index, bins)
    least, seen = _least(cells, noise), np.square(noise).sum(0)
    lacking = max(0.0, (cells.alone[0] - seen)[least == 0].sum())
    return _Gaps(gap, noise, least, float(np.sqrt(1 + lacking / (seen.sum() or np.inf))))


def _least(cells: Cells, noise: Array) -> Array:
    """Set to 0 the most gaps that could all be noise, unless they clearly follow a line."""
    gap, spread = cells.gap[0], np.sqrt(cells.cell_variance[0])
    clarity = ratio(gap, spread, np.inf)
    rising, taken = np.sort(clarity**2), np.arange(1, len(gap) + 1)
    plausible = rising[np.cumsum(rising) <= taken + 2 * np.sqrt(2 * taken)]
    unclear = clarity**2 <= plausible.max(initial=-1)
    odds = logit(ratio(cells.claimed[0], cells.mass[0], 0.5), 1e-3)
    design = np.column_stack([spread, spread * odds]) * unclear[:, None]
    line = design @ np.linalg.lstsq(design, np.where(unclear, clarity, 0))[0]
    contrast = ratio(line, spread, 0)
    variance = max(np.square(noise @ contrast).sum(), contrast**2 @ cells.alone[0])
    is_clear = (contrast @ gap) ** 2 > CLEAR_LINE * variance
    return np.where(unclear, spread * line * is_clear, gap)


def _if_least(own: _Gaps, other: _Gaps) -> tuple[Array, Array]:
    """Both models' true gaps, if those of `own` are at their least. Shared noise moves both."""
    step, spread = own.least - own.gap, np.linalg.norm(own.noise, axis=0)
    standard = ratio(own.noise, spread, 0)
    ridge = 0.01 * np.eye(len(spread))
    slopes = np.linalg.solve(standard.T @ standard + ridge, standard.T @ other.noise)
    return own.least, other.gap + ratio(step, spread, 0).clip(-3, 3) @ slopes


def _ece_errors(a: _Gaps, b: _Gaps, seed: int) -> list[tuple[float, float]]:
    """Noise inflates an ECE most where the true gaps are small, and those are not known.

    So the error is simulated under four truths: the gaps as seen, shifted each way by the noise
    that most moves the difference, and each model's being as near to 0 as its data allow.
    """
    draws = np.random.default_rng(seed).standard_normal((DRAWS // 2, len(a.noise)))
    drawn = [np.concatenate([draws, -draws]) @ side.noise for side in (a, b)]
    steepest = b.noise @ np.sign(b.gap) - a.noise @ np.sign(a.gap)
    steepest *= SHIFT / (np.linalg.norm(steepest) or np.inf)
    shift_a, shift_b, found = steepest @ a.noise, steepest @ b.noise, []
    for truth, scale in (
        ((a.gap + shift_a, b.gap + shift_b), 1.0),
        ((a.gap - shift_a, b.gap - shift_b), 1.0),
        (_if_least(a, b), a.noise_if_least),
        (_if_least(b, a)[::-1], b.noise_if_least),
    ):
        ours, theirs = (
            np.abs(gap + scale * noise).sum(1) - np.abs(gap).sum()
            for gap, noise in zip(truth, drawn, strict=True)
        )
        found.append((float(np.mean(theirs - ours)), float(np.std(theirs - ours))))
    return found


def spread_of(
    a: Predictions, b: Predictions, value: dict[str, float], paired: bool, bins: int, seed: int
) -> Spread:
    """`value` holds each figure's difference. If `paired`, row or group i of each is the same."""
    units = min(a.effective_units, b.effective_units)
    if units < FEWEST_UNITS:
        return Spread(value, {}, [], units)
    with np.errstate(invalid="ignore"):
        ours, theirs = (_replicates(side, bins, seed) for side in (a, b))
        parts = [theirs - ours] if paired else [ours, theirs]
        error = np.sqrt(np.sum([part.var(0, ddof=1) / len(part) for part in parts], 0))
    ece_errors = []
    if np.isfinite(value["ece"]):
        first, second = (_gaps(side, bins, seed) for side in (a, b))
        if not paired:  # each has blocks of its own
            noises = block_diag(first.noise, second.noise)
            first, second = (
                first._replace(noise=noises[:, :bins]),
                second._replace(noise=noises[:, bins:]),
            )
        ece_errors = _ece_errors(first, second, seed)
    errors = dict(zip(WITH_INTERVALS, error.tolist(), strict=True))
    return Spread(value, errors, ece_errors, units)
