"""Times as people write them, and lengths of time such as 7d. Every time here is in UTC."""

import re
import time
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.data.keys import numbered
from calibrant.errors import InputError, shorten
from calibrant.formats.table import Table

TIME = pl.Datetime("us")
DAY = 86_400
SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY, "y": 365 * DAY}
EARLIEST_EPOCH = 6.3e8  # in seconds, which is 1990. A smaller number is not taken for one
FORMATS = (
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f%#z",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%d %H:%M%#z",
    "%Y-%m-%d %I:%M %p",
    "%Y-%m-%d %I:%M:%S %p",
    *(f"{day}{clock}" for day in ("%d %B %Y", "%B %d %Y") for clock in ("", " %H:%M", " %T")),
)
USUAL = ("%F", "%F %T", "%FT%T", "%F %T%.f", "%FT%T%.f", "%FT%T%.fZ", "%F %T%.f%#z", "%FT%T%.f%#z")
"""A column that is all in one of these needs no respelling."""
FIRST_YEAR = datetime(1_000, 1, 1)
RESPELLINGS = (
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d\d?)-([A-Za-z]+)-", "$1 $2 "),
    (r"^([A-Za-z]+ \d\d?),", "$1"),
    (r"(:\d\d),(\d)", "$1.$2"),
    (r"( [+-]\d{4}) [A-Z]+$", "$1"),
    (r"^(\d{1,2})\.(\d{1,2})\.(\d{4})", "$3-$2-$1"),
    (r"^(\d{4})/(\d{1,2})/", "$1-$2-"),
    (r"^(\d{4}-\d\d)$", "$1-01"),
    (r"^([\d-]+)[T ](\d\d)$", "$1 $2:00"),
    (r"^([\d-]+)T", "$1 "),
    (r" ?(Z|UTC|GMT)$", ""),
    (r" ([+-]\d\d:?(\d\d)?)$", "$1"),
)
HOW = "Write it like 2027-01-31, 2027-01-31 14:30 or, with a zone, 2027-01-31 14:30-08:00."


class Length(NamedTuple):
    number: int
    unit: str

    def __str__(self) -> str:
        return f"{self.number}{self.unit}"

    @property
    def seconds(self) -> int:
        """Roughly, since months differ."""
        return self.number * SECONDS[self.unit]


def length(text: str, flag: str) -> Length:
    found = re.fullmatch(rf"(\d{{1,7}})\s*({'|'.join(SECONDS)})", text.strip())
    if not found or (parsed := Length(int(found[1]), found[2])).seconds > 100 * SECONDS["y"]:
        raise InputError(
            f"{flag} takes a length of time up to 100y, such as 30m, 6h, 1d, 2w or 3mo, "
            f'not "{shorten(text)}".'
        )
    return parsed


def instant(text: str, flag: str) -> datetime:
    if (found := as_times(pl.Series([text]))[0]) is None:
        raise InputError(f'{flag} takes a date or a time, not "{shorten(text)}". {HOW}')
    return found


def spelled(moment: datetime) -> str:
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def as_times(values: pl.Series) -> pl.Series:
    """Null where a value is no time. One with no zone is taken to be in UTC."""
    if isinstance(values.dtype, pl.Datetime) and values.dtype.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if values.dtype in (pl.Date, pl.Datetime):
        return values.cast(TIME)
    if values.dtype.is_numeric():
        return _of_numbers(values.cast(pl.Float64))
    text = values.cast(pl.String)
    usual = next((format for format in USUAL if _parsed(text.head(1), format).count()), None)
    if usual and not (times := _parsed(text, usual)).has_nulls():
        return times
    codes, distinct = numbered(text)  # a column of dates has few
    return _of_text(distinct.str.strip_chars()).gather(codes)


def _parsed(text: pl.Series, format: str) -> pl.Series:
    times = text.str.to_datetime(format, time_unit="us", strict=False, cache=False)
    times = times.dt.replace_time_zone(None)
    return times.set((times < FIRST_YEAR).fill_null(False), None)  # not 01-02-03


def _of_numbers(values: pl.Series) -> pl.Series:
    """20270131 with any more digits of the clock, or else the time since 1970 in any unit.

    As seconds since 1970, 2027013114 would be years ahead, and no prediction is made then.
    """
    number, micros, latest = pl.col("number"), pl.lit(None), time.time() + SECONDS["y"]
    for per_second in (1, 1e3, 1e6, 1e9):
        plausible = (number / per_second).is_between(EARLIEST_EPOCH, latest)
        micros = pl.when(plausible).then(number * (1e6 / per_second)).otherwise(micros)
    times = values.to_frame("number").select(micros.cast(pl.Int64).cast(TIME)).to_series()
    for clock in (1, 1e2, 1e4, 1e6):
        if times.has_nulls() and (fits := (values / clock).is_between(19e6, 22e6)).any():
            digits = (values * (1e6 / clock)).set(~fits.fill_null(False), None).cast(pl.Int64)
            found = digits.cast(pl.String).str.to_datetime(
                "%Y%m%d%H%M%S", time_unit="us", strict=False
            )
            times = times.fill_null(found)
    return times


def _of_text(text: pl.Series) -> pl.Series:
    times = _of_numbers(text.cast(pl.Float64, strict=False))
    for pattern, replacement in RESPELLINGS:
        text = text.str.replace(pattern, replacement)
    for format in FORMATS:
        if times.has_nulls():
            times = times.fill_null(_parsed(text, format))
    return times


def times_of(table: Table, name: str, advice: str = HOW) -> pl.Series:
    """A column's times. A row that has none is refused."""
    if (times := as_times(table.single(name))).has_nulls():
        if (missing := table.missing(name)).any():
            table.refuse(name, missing, advice="Every row needs a time.")
        table.refuse(name, times.is_null(), "it must be a date or a time", advice)
    return times


def is_plain_step(every: str) -> bool:
    """Whether periods are of a plain number, such as a season or a training step."""
    return every.strip().isdecimal() and 0 < int(every) < 10**15


def period_length(every: str) -> Length:
    if not (found := length(every, "--every")).number:
        raise InputError("--every must be above 0.")
    return found


def periods_of(table: Table, name: str, every: str) -> pl.Series:
    """The start of each row's period, as text."""
    if is_plain_step(every):
        table.single(name)  # a list is no time
        values = table.numbers(name, advice="For dates, give --every a unit, as in 1d.")
        if (bad := ~(np.abs(values) < 1e18)).any():
            table.refuse(name, bad, advice="Every row needs a time.")
        codes, starts = numbered(pl.Series((values // int(every)).astype(np.int64) * int(every)))
        names = starts.cast(pl.String)
    else:
        step, advice = period_length(every), f"{HOW} For plain numbers, pass --every 1."
        truncated = times_of(table, name, advice).dt.truncate(str(step))
        codes, starts = numbered(truncated.to_physical())
        clock = " %T" if step.seconds % 60 else " %R" if step.seconds % DAY else ""
        names = starts.cast(TIME).dt.to_string(f"%F{clock}")
    limits.at_most_parts(len(names), "period")
    return names.cast(pl.Enum(names)).gather(codes).alias("period")


def in_time_order(periods: list[str]) -> list[str]:
    is_plain = all(name.removeprefix("-").isdecimal() for name in periods)
    return sorted(periods, key=int) if is_plain else sorted(periods)
