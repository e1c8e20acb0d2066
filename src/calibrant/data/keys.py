"""Columns that name a group, a slice or a case, alone or several together."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce

import numpy as np
import polars as pl

from calibrant.data import checks
from calibrant.data.attributes import CODE, DATE, Attribute
from calibrant.data.labels import MARKERS
from calibrant.numerics.arrays import Array

NO_SLICE = "(missing)"
SEPARATOR = " / "


def tidied(text: pl.Series) -> pl.Series:
    """With no padding, and one spelling of each character."""
    if text.str.len_bytes().sum() != text.str.len_chars().sum():  # ASCII has only one
        text = text.str.normalize("NFKC")
    return text.str.strip_chars()


def as_keys(values: pl.Series) -> pl.Series:
    """Values that name a group, a slice or a case: 3.0 is 3, and only an empty one is missing."""
    if values.dtype.is_integer():
        return values
    if isinstance(values.dtype, pl.Datetime):  # the same text, whatever its unit
        return values.dt.to_string("%F %T%.f%:z" if values.dtype.time_zone else "%F %T%.f")
    text = tidied((values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String))
    if text.str.contains("[.,]0").any():
        text = text.str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    return text.replace("", None) if (text == "").any() else text


def joined(keys: Sequence[pl.Series]) -> pl.Series:
    """One key from several. A value that holds the separator is quoted, so that no two merge."""
    if len(keys) == 1:
        return keys[0]
    parts = []
    for key in keys:
        text = key.cast(pl.String).fill_null(NO_SLICE)
        if (is_unclear := text.str.contains(r'^"|(^| )/( |$)')).any():
            quoted = '"' + text.str.replace_all('"', '""', literal=True) + '"'
            text = quoted.zip_with(is_unclear, text)
        parts.append(text)
    return reduce(lambda start, more: start + SEPARATOR + more, parts)


def hashed(keys: Sequence[pl.Series]) -> Array:
    """64 bits for each row, which are the same for 7 and "7", in any file and any process."""
    found = np.zeros(len(keys[0]), dtype=np.uint64)
    for key in keys:
        found += _bits(key)
        # SplitMix64's finaliser, so that ids in a regular pattern still spread evenly.
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            found ^= found >> np.uint64(shift)
            found *= np.uint64(factor)
        found ^= found >> np.uint64(31)
    return found


def _bits(key: pl.Series) -> Array:
    whole = key.cast(pl.Int64, strict=False)
    if key.dtype.is_integer() and not whole.has_nulls():
        return whole.to_numpy().view(np.uint64)
    text = key.cast(pl.String)
    if whole.null_count() == len(key):
        return text.hash(0).to_numpy()
    is_whole = whole.cast(pl.String).eq_missing(text).to_numpy()
    return np.where(is_whole, whole.fill_null(0).to_numpy().view(np.uint64), text.hash(0))


def numbered(values: pl.Series) -> tuple[Array, pl.Series]:
    """A number for each row, and the values that the numbers stand for. A null is a value."""
    if values.dtype.is_integer() and not values.has_nulls():
        codes, numbers = checks.categories(values, "column")
        return codes, pl.Series(numbers)
    if isinstance(values.dtype, pl.Enum) and not values.has_nulls():
        codes, numbers = checks.categories(values.to_physical(), "column")
        return codes, values.dtype.categories.gather(numbers)
    text = values.cast(pl.String).fill_null("")
    rows = text.to_frame("text").with_row_index()
    first = rows.select(pl.col("index").first().over("text")).to_series().to_numpy()
    is_first = first == rows["index"].to_numpy()
    return (np.cumsum(is_first) - 1)[first], text.filter(is_first)


def attribute_of(
    name: str, values: pl.Series, place: Callable[[int], str] | None = None
) -> Attribute:
    """`values` are numbers, times or text. Only text with few spellings goes through Python."""
    if values.dtype == pl.String and values[:: 1 + len(values) // 2_000].n_unique() > 500:
        text = values.str.strip_chars()
        numbers = text.cast(pl.Float64, strict=False)
        if DATE.match(text.drop_nulls()[0]):
            with suppress(pl.exceptions.PolarsError):
                numbers = text.str.to_datetime(strict=False, time_zone="UTC")
        odd = text.filter(numbers.is_null()).str.to_lowercase()
        if odd.is_in(MARKERS).all() and not text.str.contains(f"^{CODE.pattern}$").any():
            values = numbers
    if values.dtype in (pl.Date, pl.Datetime):
        return Attribute.of(name, values.to_numpy(), place)
    is_long = values.dtype.is_integer() and (values.cast(pl.Float64).abs() >= 1e15).any()
    if values.dtype.is_numeric() and not is_long and len(values):
        numbers = values if values.dtype.is_float() else values.cast(pl.Float64)
        return Attribute.of(name, numbers.to_numpy(), place)
    codes, words = numbered(values)
    return Attribute(name, codes, words.to_list(), place)


def binary_as_text(values: pl.Series) -> pl.Series:
    """Hexadecimal, with a UUID's dashes if it has the length of one."""
    parts = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
    return values.bin.encode("hex").str.replace(parts, "$1-$2-$3-$4-$5")


def same_keys(ours: Sequence[pl.Series], theirs: Sequence[pl.Series]) -> tuple[Array, Array]:
    """The rows of each that have the same keys, in the order of `ours`."""
    sides = dict[str, pl.Series](), dict[str, pl.Series]()
    for place, pair in enumerate(zip(ours, theirs, strict=True)):
        for side, key in zip(sides, pair, strict=True):
            side[str(place)] = key if pair[0].dtype == pair[1].dtype else key.cast(pl.String)
    left, right = (pl.DataFrame(side).with_row_index() for side in sides)
    found = left.join(right, on=list(sides[0]), maintain_order="left")
    return found["index"].to_numpy(), found["index_right"].to_numpy()
