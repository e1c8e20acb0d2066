"""Giving a table's columns the meanings that the column options state."""

from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.checks import Origin
from calibrant.core.columns import Columns, IntervalColumns
from calibrant.core.errors import InputError, count, listing
from calibrant.core.evidence import Evidence
from calibrant.core.predictions import Predictions
from calibrant.core.ranges import Ranges
from calibrant.readers.files import ARRAY_COLUMN, as_series, read_array, read_table
from calibrant.readers.labels import class_numbers, outcome_of
from calibrant.readers.options import ROLES, check_options
from calibrant.readers.table import Table, codes


class Loaded(NamedTuple):
    evidence: Evidence
    table: Table
    """The rows that were kept."""
    score_columns: list[str]

    def alike(self, columns: Columns) -> Columns:
        """The options that read another file's classes in this one's order."""
        several = len(self.score_columns) > 1
        return replace(columns, score=",".join(self.score_columns)) if several else columns


def _is_file(wanted: str) -> bool:
    return wanted.lower().endswith(".npy")


def _open(path: str, wanted: list[str | None], sheet: str | None) -> Table:
    """The file's table, joined by the columns that are given as .npy files."""
    names = list(dict.fromkeys(name for name in wanted if name is not None))
    table = read_table(path, [name for name in names if not _is_file(name)], sheet=sheet)
    for name in filter(_is_file, names):
        series = as_series(name, read_array(name))
        if len(series) != table.frame.height:
            raise InputError(
                f"{name} has {len(series):,} rows, but {table.name} has {table.frame.height:,}."
            )
        table = replace(table, frame=table.frame.with_columns(series), header=[*table.header, name])
    return table


def read(
    path: str, columns: Columns, *, by: str | None = None, id_column: str | None = None
) -> Loaded:
    if columns.truth:
        from calibrant.readers.coco import read_coco

        if stray := columns.given(*(r for r in ROLES if r not in ("score", "group")), "positive"):
            raise InputError(
                f"{stray[0]} does not apply to COCO results: --truth says what is right."
            )
        table, columns, notes, objects = read_coco(path, columns)
        loaded = _interpret(table, columns, by)
        others = loaded.evidence.others
        if columns.correct == "right" and columns.scale != "raw":
            others = {"overlap": loaded.table.numbers("overlap")}
        notes += loaded.evidence.notes
        predictions = replace(loaded.evidence.predictions, objects=objects)
        evidence = replace(
            loaded.evidence, predictions=predictions, others=others, notes=tuple(notes)
        )
        return loaded._replace(evidence=evidence)
    if columns.score is None and _is_file(path):
        columns = replace(columns, score=ARRAY_COLUMN)
    check_options(columns)
    table = _open(path, [*(getattr(columns, role) for role in ROLES), by, id_column], columns.sheet)
    return _interpret(table, columns, by)


def from_frame(frame: pl.DataFrame, columns: Columns, name: str = "the predictions") -> Loaded:
    check_options(columns)
    return _interpret(Table.of(name, frame), columns, None)


def _without(table: Table, missing: Array | None) -> tuple[Table, int, tuple[str, ...]]:
    if missing is None or not missing.any():
        return table, 0, ()
    if missing.all():
        raise InputError(f"{table.name}: every row lacks a score or a label.")
    dropped = int(missing.sum())
    return (
        table.keep(~missing),
        dropped,
        (f"{count(dropped, 'row')} with a missing value left out.",),
    )


def _sampling(table: Table, columns: Columns) -> dict[str, Any]:
    """The `weights` and `groups` options."""
    options = {}
    if columns.weight:
        name = table.column(columns.weight)
        if np.isnan(weights := table.numbers(name)).any():
            table.refuse(name, table.missing(name), advice="Every row needs a weight.")
        options["weights"] = weights
    if columns.group:
        keys = table.keys(name := table.column(columns.group))
        if keys.has_nulls():
            table.refuse(name, keys.is_null(), advice="Every row needs a group.")
        options["groups"] = codes(keys)[0]
    return options


def _interpret(table: Table, columns: Columns, by: str | None) -> Loaded:
    found = {role: table.columns(name) for role in ROLES if (name := getattr(columns, role))}
    if "score" not in found:
        raise InputError("Name the score's column with --score.")
    for role in found.keys() - {"score", "label", "predicted_xy", "true_xy"}:
        table.column(getattr(columns, role))
    if clash := [
        n
        for r in ("label", "predicted", "correct")
        for n in found.get(r, [])
        if n in found["score"]
    ]:
        raise InputError(f'"{clash[0]}" cannot be both a score and what happened. Narrow --score.')
    table, dropped, notes = _without(
        table, _missing(table, found, columns) if columns.drop_missing else None
    )

    names = {role: listing(these, 3) for role, these in found.items()}
    origin = Origin(table.place, names | {"label": names.get("label", names.get("correct", ""))})
    score = table.matrix(found["score"])
    options = {"scale": columns.scale, "origin": origin, **_sampling(table, columns)}
    if score.ndim == 2 and (
        stray := columns.given("predicted", "positive", "correct", "error", "true_xy")
    ):
        raise InputError(
            f"{stray[0]} goes with one score, but --score gives {score.shape[1]}. "
            "For several, pass only --label."
        )
    if score.ndim == 2:
        truth, classes = class_numbers(table, found["label"], found["score"])
        evidence = Evidence(Predictions.check(truth, score, class_names=classes, **options))
    elif columns.within is not None:
        flags: dict[str, Any] = {
            r: table.numbers(found[r][0], flags=True) for r in ("visible", "present") if r in found
        }
        evidence = Evidence.from_errors(
            _error(table, found), score, columns.within, **flags, **options
        )
    else:
        outcome, question = outcome_of(table, columns)
        evidence = Evidence(Predictions.check(outcome, score, question=question, **options))

    slices = None
    if by is not None:
        keys = table.keys(table.column(by))
        slices = codes(keys.cast(pl.String).fill_null("(missing)") if keys.has_nulls() else keys)
    return Loaded(
        replace(evidence, slices=slices, dropped=dropped, notes=notes), table, found["score"]
    )


def _missing(table: Table, found: dict[str, list[str]], columns: Columns) -> Array:
    named = bool(columns.predicted or columns.positive is not None or len(found["score"]) > 1)
    missing, absent = np.zeros((2, table.frame.height), dtype=bool)
    if "present" in found:
        absent = table.numbers(found["present"][0], flags=True) == 0
    for role in found.keys() - {"group", "weight"}:
        for name in found[role]:
            lacking = table.missing(name, classes=named and role in ("label", "predicted"))
            missing |= (
                lacking & ~absent if role in ("error", "true_xy", "predicted_xy") else lacking
            )
    return missing


def _error(table: Table, found: dict[str, list[str]]) -> Array:
    if "error" in found:
        return table.numbers(found["error"][0])
    guess, true = (
        table.matrix(found[r]).reshape(table.frame.height, -1) for r in ("predicted_xy", "true_xy")
    )
    if guess.shape != true.shape:
        raise InputError(
            f"--predicted-xy has {guess.shape[1]} coordinates, but --true-xy has {true.shape[1]}."
        )
    with np.errstate(all="ignore"):
        return np.linalg.norm(guess.astype(np.float64) - true, axis=1)


def read_ranges(path: str, columns: Columns, bounds: IntervalColumns) -> Ranges:
    unused = (
        f.name
        for f in fields(Columns)
        if f.name not in ("label", "group", "weight", "drop_missing", "sheet")
    )
    if stray := columns.given(*unused):
        raise InputError(f"{stray[0]} does not apply to intervals.")
    if not columns.label:
        raise InputError("Name the column of true values with --label.")
    wanted = {r: n for r, n in vars(bounds).items() if r != "level" and n} | {
        "label": columns.label
    }
    table = _open(path, [*wanted.values(), columns.group, columns.weight], columns.sheet)
    names = {role: table.column(name) for role, name in wanted.items()}
    missing = (
        np.any([table.missing(n) for n in names.values()], 0) if columns.drop_missing else None
    )
    table, dropped, notes = _without(table, missing)
    values = {role: table.numbers(name) for role, name in names.items()}
    origin = Origin(table.place, names)
    ranges = Ranges.check(
        values.pop("label"), values, bounds.level, origin, **_sampling(table, columns)
    )
    return replace(ranges, dropped=dropped, notes=notes)
