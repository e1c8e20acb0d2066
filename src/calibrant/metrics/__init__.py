"""Calibration and ranking metrics: arrays in, numbers out.

Each takes the truth first and then the scores, with `scale=` and `weights=` by keyword. A 2-D
score has one column a class; all but `brier` and `log_loss` then judge confidence in the top
class. A frame's column names say which class each score is for.
A figure that the data leave undefined is NaN.
"""

from calibrant.metrics.binned import ece, gap_high, gap_low, mce
from calibrant.metrics.fitted import Corp, corp, dsc, intercept, mcb, slope, unc
from calibrant.metrics.ranking import RiskCoverage, aurc, auroc, risk_coverage
from calibrant.metrics.scores import accuracy, brier, log_loss
from calibrant.metrics.smooth import smooth_ece

__all__ = [
    "Corp",
    "RiskCoverage",
    "accuracy",
    "aurc",
    "auroc",
    "brier",
    "corp",
    "dsc",
    "ece",
    "gap_high",
    "gap_low",
    "intercept",
    "log_loss",
    "mcb",
    "mce",
    "risk_coverage",
    "slope",
    "smooth_ece",
    "unc",
]
