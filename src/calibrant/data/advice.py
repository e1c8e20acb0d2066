"""What to advise when scores that were given as probabilities are not. It follows the values."""

from typing import TYPE_CHECKING

import numpy as np

from calibrant.numerics.arrays import Array

if TYPE_CHECKING:
    from calibrant.data.checks import Locator

LATE_LABELS = (
    "That is fair only if they are missing by chance: "
    "where one outcome's labels come later, keep just the rows old enough to have either."
)
OWN_CHOICES = "Rows with their own numbers of choices cannot be tallied, so pass --exact."


def _leave_out(value: float, where: Locator) -> str:
    return f"pass {where.option('ignore', f'{value:g}')}" if where.place else "leave those rows out"


def out_of_range(values: Array, where: Locator) -> str:
    logit, raw, log = (where.option("scale", name) for name in ("logit", "raw", "log"))
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high <= 2:
        return f"If these are heatmap peaks, or other scores that only rank, pass {raw}."
    if low >= 0:
        if (top := next((top for top in (5, 10, 100) if high <= top), None)) is None:
            return f"If they only rank, pass {raw}."
        mend = (
            f"pass {where.option('out-of', str(top))}" if where.place else f"divide them by {top}"
        )
        return f"If they run from 0 to {top}, {mend}. If they only rank, pass {raw}."
    if 0 < high <= 1 and values[values < 0].max() == low:
        return f"If {low:g} marks a missing score, {_leave_out(low, where)}."
    if values.ndim == 2:
        if high <= 0:
            return f"If these are log-probabilities, and one class is right, pass {log}."
        return f"If these are logits, and one class is right, pass {logit}."
    if high > 0:
        return f"If these are logits, pass {logit}. If they only rank, pass {raw}."
    advice = f"None is above 0. If they are log-probabilities, pass {log}"
    if high > -0.5:  # the logits of a rare event would seldom come so near 0 without passing it
        return f"{advice}: they are not logits."
    return f"{advice}. Only if they are log-odds, pass {logit}."


def odd_label(values: Array, highest: float, where: Locator) -> str:
    """If the labels outside their range are all one value that marks rows to skip."""
    odd = values[(values < 0) | (values > highest)]
    if not len(odd) or odd.min() < odd.max() or odd[0] not in (-100, 255):
        return ""
    if highest == 1 and odd[0] == 255 and not (values == 1).any():  # as a mask's image has it
        return f"If 255 is the positive class, pass {where.option('positive', '255')}."
    return f"If {odd[0]:g} marks a row with no label, {_leave_out(odd[0], where)}."


def each_its_own(where: Locator) -> str:
    return f"If each column is its own yes-or-no question, pass {where.option('multilabel')}."


def wrong_sum(totals: Array, where: Locator) -> str:
    advice = each_its_own(where)
    if np.max(totals) > 1 + 1e-3:
        return advice
    mend = "pass --normalise" if where.place else "divide each row by its sum"
    return f"If exactly one of these classes is right, {mend}. {advice}"
