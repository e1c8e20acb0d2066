"""Giving a dataset its slices, and the columns that a search or a calibrator reads."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from calibrant import limits
from calibrant.data import checks
from calibrant.data.attributes import Attribute, named_columns
from calibrant.data.axes import FEW_VALUES, Axis
from calibrant.data.bands import band_axis, require_numbers
from calibrant.data.columns import INPUT
from calibrant.data.dataset import Dataset
from calibrant.data.keys import attribute_of
from calibrant.errors import InputError, shorten
from calibrant.formats.table import Table

Found = Mapping[str, Sequence[str]]
"""The table's columns that each role has."""

ANSWERS = ("score", "label", "correct", "error", "true_xy", "visible", "present", "count")
"""A segment or a calibrator that went by one of these would be told the answer."""
_WRITTEN_NUMBER = r"^\s*[-+−]?[\d., ]*\d([eE][-+]?\d+)?\s*%?\s*$"


def column_of(table: Table, name: str) -> pl.Series:
    """As numbers, times or text. Text stays so, unless it is numbers as only a CSV has them."""
    series = table.single(name)
    if (
        series.dtype.is_integer()
        or series.dtype.is_float()
        or series.dtype in (pl.Enum, pl.Date, pl.Datetime)
    ):
        return series
    if series.dtype.is_decimal():
        return series.cast(pl.Float64)
    if series.dtype != pl.String:
        return table.keys(name)
    some = series.head(1_000)
    if table.separator and (some.str.contains(_WRITTEN_NUMBER) & some.str.contains("[,−]")).any():
        with suppress(InputError):
            return pl.Series(table.numbers(name))
    return series


def attribute_in(table: Table, name: str, known_as: str | None = None) -> Attribute:
    return attribute_of(known_as or name, column_of(table, name), table.place)


def _searched(found: Found, asked: str) -> list[str]:
    """A pattern passes over the columns that have another role."""
    answers = {name for role in ANSWERS for name in found.get(role, ())}
    others = {name for role in ("group", "weight", "id", "time") for name in found.get(role, ())}
    names = list(dict.fromkeys(found.get("search", ())))
    if "*" in asked:
        named = {word.strip() for word in asked.split(",")}
        names = [name for name in names if name in named or name not in answers | others]
    if told := [name for name in names if name in answers]:
        raise InputError(
            f'"{shorten(told[0])}" is the score or what happened, so it cannot be searched. '
            "Name the columns that are known when a prediction is made."
        )
    if asked and not names:
        raise InputError(f'"{shorten(asked)}" matches no column that has no other role.')
    limits.at_most(len(names), limits.SEARCHED, "columns to search")
    return names


def _bands(table: Table, found: Found, bands: int | None) -> tuple[Mapping[str, Axis], list[str]]:
    """The ranges that any column of `by` is cut into, and what to say of that."""
    if table.bands is not None:
        return table.bands, []
    attributes, axes, notes = [attribute_in(table, name) for name in found["by"]], {}, []
    if bands:
        require_numbers(attributes)
    for attribute in attributes:
        name = attribute.name
        if axis := band_axis(attribute, bands, if_thin=name not in found.get("group", ())):
            axes[name] = axis
        elif (
            not bands and attribute.kind == "number" and table.get(name).n_unique() > FEW_VALUES + 1
        ):
            notes.append(
                f'Each whole number in "{shorten(name)}" is a slice. For ranges, pass --bands 10.'
            )
    return axes, notes


def roles_of(found: Found, search: str) -> dict[str, tuple[str, ...]]:
    """A dataset's `attribute_roles`. `search` is that option, as it was given."""
    roles = {}
    if inputs := [role.removeprefix(INPUT) for role in found if role.startswith(INPUT)]:
        roles["inputs"] = tuple(inputs)
    if "search" in found:
        roles["search"] = tuple(_searched(found, search))
    if "by" in found:
        roles["by"] = tuple(found["by"])
        roles["answers"] = tuple(name for role in ANSWERS for name in found.get(role, ()))
    return roles


def described(
    rows: Dataset, table: Table, found: Found, search: str = "", bands: int | None = None
) -> Dataset:
    """With its slices, and with the columns of `by`, of `search` and of a calibrator's inputs."""
    if "by" in found:
        axes, notes = _bands(table, found, bands)
        own = {name: (axis, attribute_in(table, name)) for name, axis in axes.items()}
        rows = replace(rows, notes=(*rows.notes, *notes)).sliced(*table.slices(found["by"], own))
    roles = roles_of(found, search)
    columns = {name: name for role in ("by", "search") for name in roles.get(role, ())}
    columns |= {name: found[INPUT + name][0] for name in roles.get("inputs", ())}
    series = {name: column_of(table, column) for name, column in columns.items()}
    return rows.with_attributes(series, {**rows.attribute_roles, **roles})


def _series(name: str, values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    array = checks.to_numpy(values, f'column "{name}"')
    if array.ndim == 1 and array.dtype.kind in "iufM":
        return pl.Series(array.astype("M8[us]") if array.dtype.kind == "M" else array)
    codes, names = checks.categories(array, f'column "{name}"', missing="")
    return pl.Series(names.tolist()).gather(codes)


def given_in_python(rows: Dataset, role: str, given: Any, bands: int | None = None) -> Dataset:
    """With `by` or `search` as one array, or as a frame or a dict of columns."""
    if isinstance(given, str):
        raise InputError(f"With arrays, {role} takes the values, and not a column's name.")
    if rows.tallied:
        raise InputError(f"A tally has no rows for {role}. Pass by= to each of its updates.")
    columns = {name: _series(name, values) for name, values in named_columns(given, role).items()}
    lengths = {f'column "{name}"': series for name, series in columns.items()}
    checks.same_length(score=range(rows.source_rows or len(rows)), **lengths)
    table = Table.of("The arrays", pl.DataFrame(columns))
    return described(rows, table, {role: list(columns)}, bands=bands)
