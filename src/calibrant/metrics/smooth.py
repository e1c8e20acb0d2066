"""The smooth ECE of Błasiok and Nakkiran, which needs no choice of bins."""

from typing import Any

import numpy as np

from calibrant.metrics.binned import gap_sums
from calibrant.numerics.scales import Scale

CELLS = 2_048


def smooth_ece(
    y_true: Any, y_prob: Any, *, scale: Scale = "probability", weights: Any = None
) -> float:
    """∫|residuals smoothed by a reflected Gaussian|, at the width that equals the result."""
    gaps = gap_sums(y_true, y_prob, CELLS, scale, weights)
    spectrum = np.fft.rfft(np.concatenate([gaps, gaps[::-1]]))  # mirroring reflects at 0 and 1
    decay = -0.5 * (np.pi * np.arange(len(spectrum))) ** 2

    def error(width: float) -> float:
        kept = min(len(decay), int(3 / max(width, 1e-9)) + 2)  # the rest are damped below 1e-19
        smoothed = np.fft.irfft(spectrum[:kept] * np.exp(decay[:kept] * width**2), 2 * CELLS)
        return float(np.abs(smoothed[:CELLS]).sum())

    # The error falls as the width grows, so each value also bounds the answer from the other side.
    low, high = abs(float(gaps.sum())), float(np.abs(gaps).sum())
    while high - low > 1e-7:
        width = (low + high) / 2
        found = error(width)
        low, high = (width, min(high, found)) if found > width else (max(low, found), width)
    return (low + high) / 2
