"""The one validator: whatever users pass becomes a checked array, or an error with its place."""

from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from calibrant import limits
from calibrant.data import advice as advise
from calibrant.data.classes import FLAGS, LETTER_FLAGS
from calibrant.errors import InputError, check_choice, shorten
from calibrant.numerics.arrays import NOT_OFFERED, Array, is_hard, map_blocks
from calibrant.numerics.scales import Scale

SWAPPED = "The scores are all 0 or 1 and the labels are not. Are they swapped?"
NAME_THE_CLASSES = (
    "To use text, give the scores as a frame with a column named for each class. "
    "An analysis also takes classes=[...], or positive=VALUE for one score a row."
)
HAIR = 1e-4  # how far outside [0, 1] rounding may leave a probability
HUGE = 1e100  # squares and sums of anything smaller stay finite


@dataclass(frozen=True)
class Locator:
    """Where values came from, so that an error can point at the file and line."""

    place: Callable[[int], str] | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    source: str = ""

    def name(self, role: str) -> str:
        return f'"{shorten(self.names[role])}"' if role in self.names else f"the {role}"

    def subject(self, role: str) -> str:
        """`name`, to begin a sentence with."""
        return f"{self.source}: {self.name(role)}" if self.source else f"The {role}"

    def option(self, name: str, value: str = "") -> str:
        flag = f"--{name} {value}".strip()
        if self.place:
            return flag
        keyword = f'{name}="{value}"' if value else f"{name.replace('-', '_')}=True to read"
        return f"{keyword} ({flag} in the CLI)"

    def refuse(
        self, role: str, values: Any, bad: Array, rule: str = "", advice: str = ""
    ) -> NoReturn:
        """Raise for the first bad row. Without a rule, the fault is that the value is missing."""
        rows = np.flatnonzero(bad if bad.ndim == 1 else bad.any(axis=1))
        row = int(rows[0])
        value = values[row] if bad.ndim == 1 else values[row][bad[row]][0]
        shown = f'"{shorten(value)}"' if isinstance(value, str) else f"{value:.12g}" if rule else ""
        fault = f"is {shown}, but {rule}" if rule else "is missing or NaN"
        where = self.place(row) if self.place else f"Row {row:,} (counting from 0)"
        many = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
        raise InputError(f"{where}: {self.name(role)} {fault}{many}.\n{advice}".strip())


ARRAYS = Locator()


def plain_array(values: Any) -> Any:
    """A torch tensor as NumPy's, and NaN for what is masked. Anything else is left as it is."""
    if np.ma.is_masked(values):
        return values.astype(np.float64).filled(np.nan)
    if not hasattr(values, "detach"):
        return values
    values = values.detach().cpu()
    is_narrow = values.is_floating_point() and values.element_size() < 4
    return np.asarray(values.float() if is_narrow else values)  # NumPy has no bfloat16


def to_numpy(values: Any, role: str) -> Array:
    """A list or a NumPy, polars, pandas or torch array, with no copy where none is needed."""
    values = plain_array(values)
    try:
        array = (
            np.column_stack(list(values.values())) if type(values) is dict else np.asarray(values)
        )
        if array.dtype == object and array.size and np.ndim(array.flat[0]):  # a column of lists
            array = np.stack(array.tolist())
    except ValueError as error:
        raise InputError(f"The rows of the {role} differ in length.") from error
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim not in (1, 2):
        raise InputError(f"The {role} needs a value for each row, but its shape is {array.shape}.")
    if not array.size:
        raise InputError(f"The {role} is empty: there are no rows.")
    limits.at_most(len(array), limits.ROWS, "rows")
    limits.at_most(array.size, limits.SCORES, "values")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def numbers(values: Any, role: str) -> Array:
    array = to_numpy(values, role)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUST":
        raise InputError(f"The {role} must hold real numbers, not {array.dtype}.")
    try:
        return array.astype(np.float64)
    except (TypeError, ValueError) as error:
        codes, words = categories(array.ravel(), role)
        flags = [(FLAGS | LETTER_FLAGS).get(str(word).strip().lower()) for word in words]
        if role != "score" and None not in flags:
            return np.array(flags, dtype=np.float64)[codes].reshape(array.shape)
        advice = f" {NAME_THE_CLASSES}" if role == "label" else ""
        raise InputError(f"The {role} must hold numbers: {shorten(error, 90)}.{advice}") from error


def same_length(**arrays: Sized | None) -> None:
    lengths = {role: len(array) for role, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"the {role} has {length:,}" for role, length in lengths.items())
        raise InputError(f"The inputs must have the same number of rows, but {sizes}.")


def in_range(
    values: Array, low: float, high: float, role: str, where: Locator, rule: str, advice: str = ""
) -> Array:
    if low <= float(values.min()) and float(values.max()) <= high:  # NaN fails both
        return values
    values = values.astype(np.float64)
    if (missing := np.isnan(values)).any():
        drop = "Pass --drop-missing" if where.place else "Remove them (--drop-missing in the CLI)"
        late = f" {advise.LATE_LABELS}" if role == "label" else ""
        where.refuse(role, values, missing, advice=f"{drop} to leave such rows out.{late}")
    where.refuse(role, values, (values < low) | (values > high), rule, advice)


def vector(values: Any, role: str) -> Array:
    array = numbers(values, role)
    if array.ndim != 1:
        raise InputError(f"The {role} needs one value a row; its shape is {array.shape}.")
    return array.astype(np.float64, copy=False)


def finite(values: Any, role: str, where: Locator = ARRAYS) -> Array:
    return in_range(vector(values, role), -HUGE, HUGE, role, where, "it must be finite")


def scores(values: Any, scale: Scale, where: Locator = ARRAYS) -> Array:
    """One float64 score a row, or one score a class in the precision that it came in."""
    check_choice(scale, Scale, "scale")
    array = numbers(values, "score")
    if array.ndim == 1 or array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float64, copy=False)
    if array.ndim == 2:
        limits.at_most(array.shape[1], limits.CLASSES, "classes")
    if scale == "logit" and array.ndim == 2 and array.min() <= NOT_OFFERED:
        return _choices(array, where)
    if scale != "probability":
        return in_range(array, -HUGE, HUGE, "score", where, "a score must be finite")
    if array.ndim == 2 and all(map_blocks(lambda rows: _is_sound(array[rows]), *array.shape)):
        return array
    low, high = array.min(), array.max()
    if not 0 <= low <= high <= 1:
        if not -HAIR <= low <= high <= 1 + HAIR:
            advice = advise.out_of_range(array, where)
            in_range(array, -HAIR, 1 + HAIR, "score", where, "a probability lies in [0, 1]", advice)
        array = array.clip(0, 1)
    if array.ndim == 2:
        _sums_to_one(array, "sum of the scores", where)
    return array


def _choices(logits: Array, where: Locator) -> Array:
    """Minus infinity marks a choice that was not offered. So does the lowest float32."""
    if np.nanmax(logits) < -NOT_OFFERED / 1e6:  # or all of them are huge
        logits = np.maximum(logits, NOT_OFFERED, dtype=np.float64)
        if (bad := (offered := (logits != NOT_OFFERED).sum(1)) < 2).any():
            where.refuse("number of choices", offered, bad, "a row needs two or more")
    return in_range(logits, -HUGE, HUGE, "score", where, "a score must be finite")


def sum_slack(classes: int) -> float:
    """What rounding to two decimals can do to the sum of their probabilities."""
    return min(0.1, 0.005 * classes) + 1e-6


def _is_sound(matrix: Array) -> bool:
    """Whether these are plainly probabilities of classes. The sum is rough, and fast."""
    if not 0 <= matrix.min() <= matrix.max() <= 1:
        return False
    return bool(np.abs(np.einsum("ij->i", matrix) - 1).max() < sum_slack(matrix.shape[1]) / 2)


def _sums_to_one(matrix: Array, role: str, where: Locator) -> None:
    slack = sum_slack(matrix.shape[1])
    total = matrix.sum(axis=1, dtype=np.float64)
    if (bad := np.abs(total - 1) > slack).any():
        rule = "the classes' probabilities add up to 1"
        where.refuse(role, total, bad, rule, advise.wrong_sum(total, where))


def outcomes(values: Any, where: Locator = ARRAYS) -> Array:
    advice = f"To name the positive class, pass {where.option('positive', 'VALUE')}."
    if "count" in where.names:
        advice = f"With --count, a label is the rate among the cases, not their number. {advice}"
    rule = "it must be 0, 1 or a soft label between them"
    if (array := vector(values, "label")).min() >= 0 and array.max() <= 1:
        return array
    return in_range(array, 0, 1, "label", where, rule, advise.odd_label(array, 1, where) or advice)


def look_swapped(truth: Array, score: Array) -> bool:
    truth, score = truth[:1_000], score[:1_000]
    return score.ndim == 1 and is_hard(score) and np.ptp(score) > 0 and len(np.unique(truth)) > 3


def soft_labels(values: Array, classes: int, where: Locator) -> Array:
    array = numbers(values, "label").astype(np.float64, copy=False)
    if array.shape[1] != classes:
        raise InputError(f"There are {classes} scores a row but {array.shape[1]} soft labels.")
    in_range(array, 0, 1, "label", where, "a soft label lies in [0, 1]")
    _sums_to_one(array, "sum of the labels", where)
    return array / array.sum(axis=1, keepdims=True)


def class_numbers(values: Array, classes: int, where: Locator) -> Array:
    """Labels for scores that have no names: each is the place of its score, from 0."""
    if values.dtype.kind in "OUST" and not str(values[0]).strip()[:1].isdigit():
        raise InputError(f'The label "{shorten(values[0])}" names no score. {NAME_THE_CLASSES}')
    array = numbers(values, "label")
    rule = f"with {classes} scores a row, a class is a whole number from 0 to {classes - 1}"
    advice = advise.odd_label(array, classes - 1, where)
    whole = in_range(array, 0, classes - 1, "label", where, rule, advice).astype(np.intp)
    if (bad := whole != array).any():
        where.refuse("label", array, bad, rule)
    return whole


def unscaled_weights(values: Any, where: Locator = ARRAYS) -> tuple[Array, float]:
    """The weights and the heaviest, which they must be divided by before they can be summed."""
    array = vector(values, "weight")
    if not (array.min() >= 0 and 0 < (top := float(array.max())) < np.inf):
        in_range(
            array, 0, np.finfo(float).max, "weight", where, "a weight is finite and not negative"
        )
        raise InputError(f"Every value of {where.name('weight')} is 0.")
    return array, top


def weights(values: Any, where: Locator = ARRAYS) -> Array | None:
    """Weights rescaled to a mean of 1."""
    if values is None:
        return None
    array = np.divide(*unscaled_weights(values, where))
    array /= array.mean()
    return array


def counts(values: Any, where: Locator = ARRAYS, *, is_block: bool = False) -> Array:
    rule, advice = "a count is a whole number from 0 up", "Any other size of a row is a weight."
    array = in_range(vector(values, "count"), 0, HUGE, "count", where, rule)
    if (bad := array != array.round()).any():
        where.refuse("count", array, bad, rule, advice)
    if not (is_block or array.any()):
        raise InputError(f"Every value of {where.name('count')} is 0.")
    limits.at_most(int(array.sum()), limits.CASES, "cases")
    return array


def categories(
    values: Any, role: str, where: Locator = ARRAYS, *, missing: str | None = None
) -> tuple[Array, Array]:
    """A number from 0 for each row, and the sorted distinct values that the numbers stand for.

    A missing value is refused, unless `missing` gives it a name.
    """
    array = to_numpy(values, role)
    if array.ndim != 1:
        raise InputError(f"The {role} needs one value a row; its shape is {array.shape}.")
    if array.dtype.kind in "iu" and int(array.max()) - int(array.min()) < 4 * len(array):
        offset = np.subtract(array, least := array.min(), dtype=np.int64, casting="unsafe")
        seen = np.bincount(offset) > 0
        codes = offset if seen.all() else (np.cumsum(seen) - 1)[offset]
        return codes, np.flatnonzero(seen) + int(least)
    if array.dtype.kind == "O":
        text = array.astype(np.dtypes.StringDType())
        absent = np.equal(array, np.array(None)) if "<NA>" not in text else text == "<NA>"
        absent = absent | (text == "nan") | (text == "NaT")
        array = text
    else:
        absent = array != array
    if absent.any():
        if missing is None:
            where.refuse(role, array, absent)
        array = np.where(absent, missing, array.astype(np.dtypes.StringDType()))
    names, codes = np.unique(array, return_inverse=True)
    return codes, names
