"""From a table to a dataset: giving its columns the roles that the column options state."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calibrant.data import roles
from calibrant.data.advice import OWN_CHOICES
from calibrant.data.classes import classes_of
from calibrant.data.columns import INPUT, INTERVAL_OPTIONS, TAG, Columns
from calibrant.data.dataset import Dataset, Origin
from calibrant.data.keys import hashed, joined, numbered
from calibrant.data.left_out import LeftOut
from calibrant.data.written import Ragged, Written, values_to_ignore
from calibrant.errors import InputError, listing
from calibrant.formats import tags
from calibrant.formats.attributes import described
from calibrant.formats.scores import ignored, refuse_percentages, score_columns
from calibrant.formats.table import Table
from calibrant.formats.times import periods_of
from calibrant.numerics.arrays import Array
from calibrant.numerics.scales import Scale

Found = dict[str, list[str]]
"""The table's columns that each role has."""

KEYS = ("group", "weight", "count", "by", "search", "id", "time")
"""--drop-missing is not about these, nor about what a calibrator reads."""


def find_columns(table: Table, columns: Columns) -> Found:
    found = {role: table.found(role, name) for role, name in columns.roles.items()}
    if "score" in found:
        found["score"] = score_columns(table, columns.score or "", found["score"])
    for role in ("label", "predicted", "correct"):
        if both := [name for name in found.get(role, []) if name in found.get("score", [])]:
            raise InputError(
                f'"{both[0]}" cannot be both a score and what happened. Narrow --score.'
            )
    return found


def interpret(table: Table, columns: Columns) -> Dataset:
    """The dataset of a whole source."""
    rows, left_out = _interpret(table, columns, is_block=False)
    left_out.require_rows(table.name, columns.truth)
    assert rows is not None
    return left_out.noted_in(rows, columns)


def interpret_block(table: Table, columns: Columns) -> tuple[Dataset | None, LeftOut]:
    """Some of a source's rows, if any is left, with weights and groups as in `Dataset.in_block`."""
    return _interpret(table, columns, is_block=True)


def _interpret(table: Table, columns: Columns, *, is_block: bool) -> tuple[Dataset | None, LeftOut]:
    left_out = LeftOut(table.frame.height, 0, 0, table.lone)
    if not left_out.kept:
        return None, left_out
    found = own = find_columns(table, columns)
    if columns.multilabel:
        table, found = tags.melted(table, found, columns)
        left_out = replace(left_out, kept=table.frame.height)
    if (skipped := to_ignore(table, found, columns)).any():
        table = table.keep(~skipped)
        left_out = replace(left_out, kept=table.frame.height, ignored=int(skipped.sum()))
        if not left_out.kept:
            return None, left_out
    if columns.drop_missing and (missing := _missing(table, found, columns)).any():
        unscored = _missing(table, {"score": found.get("score", [])}, columns)
        kept, dropped, unlabelled = (
            int(rows.sum()) for rows in (~missing, missing, missing & ~unscored)
        )
        table, left_out = (
            table.keep(~missing),
            LeftOut(kept, dropped, unlabelled, table.lone, left_out.ignored),
        )
        if not left_out.kept:
            return None, left_out

    names = {role: listing(these, 3) for role, these in found.items()}
    names.setdefault("label", names.get("correct", ""))
    where = table.locator(names)
    weights, counts = (_of_every_row(table, found, role) for role in ("weight", "count"))
    groups = table.needed_keys(found.get("group", []), "a group")
    options: dict[str, Any] = {"where": where}
    if not is_block:
        options |= {"weights": weights, "groups": numbered(joined(groups))[0] if groups else None}
    rows = (_of_intervals if columns.has_intervals else _of_scores)(table, found, columns, options)
    if is_block:
        rows = rows.in_block(weights, hashed(groups) if groups else None, where)
    rows = described(rows, table, found, columns.search or "", columns.bands)
    if columns.multilabel:
        rows = tags.noted(rows, table.get(TAG), own)
    if columns.every:
        rows = rows.with_columns(periods_of(table, found["time"][0], columns.every))
    if "id" in found:
        rows = rows.with_columns(joined(table.distinct_ids(found["id"])).alias("id"))
    origin = Origin(table.name, columns=columns, place=table.place)
    rows = rows.counted(counts, where, is_block=is_block)
    return replace(rows, score_columns=tuple(own.get("score", ())), origin=origin), left_out


def to_ignore(table: Table, found: Found, columns: Columns) -> Array:
    labels = [name for role in ("label", "predicted", "correct") for name in found.get(role, [])]
    by_score = ignored(table, found.get("score", []), written_in(columns).ignored_scores())
    return by_score | ignored(table, labels, values_to_ignore(columns.ignore))


def written_in(columns: Columns) -> Written:
    return Written(
        columns.scale,
        columns.out_of,
        columns.normalise,
        columns.ignore,
        columns.choices,
        columns.multilabel,
        columns.masks,
        columns.class_axis,
    )


def label_columns(found: Found, columns: Columns) -> list[str]:
    """The columns of class names, whose meaning depends on what else they hold."""
    names_classes = "predicted" in found or columns.positive is not None or len(found["score"]) > 1
    return (
        [*found["label"], *found.get("predicted", [])]
        if names_classes and len(found["label"]) == 1 and not columns.multilabel
        else []
    )


def known_classes(table: Table, found: Found, columns: Columns) -> list[str] | None:
    """The names that are surely classes and no marks of a missing value, if labels name any."""
    if "predicted" in found:
        return table.labels(found["predicted"][0]).as_classes()
    if columns.positive is not None:
        return [columns.positive.strip()]
    return classes_of(found["score"]) if len(found.get("score", [])) > 1 else None


def _of_intervals(table: Table, found: Found, columns: Columns, options: dict[str, Any]) -> Dataset:
    bounds = {role: table.numbers(found[role][0]) for role in INTERVAL_OPTIONS if role in found}
    return roles.from_intervals(table.matrix(found["label"]), bounds, columns.level, **options)


def _of_scores(table: Table, found: Found, columns: Columns, options: dict[str, Any]) -> Dataset:
    make = partial(_with_roles, table, found, columns, options)
    if columns.out_of:
        refuse_percentages(table, found["score"])
    given = table.scores(found["score"], may_ignore=True)
    if isinstance(given, Ragged) and table.bands is not None:  # only a block has those
        raise InputError(f"{table.name} has lists that differ in length. {OWN_CHOICES}")
    rows = roles.with_scores(make, given, written_in(columns), options["where"])
    if skipped := [n for n in table.found("score", columns.score or "") if n not in found["score"]]:
        return replace(rows, notes=(f"Not taken for scores: {listing(skipped, 5)}.", *rows.notes))
    return rows


def _with_roles(
    table: Table,
    found: Found,
    columns: Columns,
    options: dict[str, Any],
    score: Array,
    scale: Scale,
) -> Dataset:
    options = options | {"scale": scale}
    if score.ndim == 2:
        if stray := columns.flags("predicted", "positive", "correct", "error", "true_xy"):
            raise InputError(
                f"{stray[0]} goes with one score, but --score gives {score.shape[1]}. "
                "For several, pass only --label."
            )
        return roles.from_labels(_classes(table, found), score, columns=found["score"], **options)
    if columns.within is not None:
        for role in found.keys() & {"visible", "present"}:
            options[role] = table.numbers(found[role][0], flags=True)
        return roles.from_errors(_error(table, found), score, columns.within, **options)
    if "correct" in found:
        correct = table.numbers(found["correct"][0], flags=True)
        return roles.from_labels(correct, score, question="correct", **options)
    if len(found["label"]) > 1:
        raise InputError(
            f'"{columns.label}" must be one column, but it matches {listing(found["label"])}.'
        )
    [label] = found["label"]
    if "predicted" in found:
        options["predicted"] = table.labels(found["predicted"][0])
    elif columns.positive is None:
        advice = (
            "Name the positive class with --positive VALUE, "
            "or the predicted one with --predicted COL."
        )
        return roles.from_labels(table.numbers(label, flags=True, advice=advice), score, **options)
    return roles.from_labels(table.labels(label), score, positive=columns.positive, **options)


def _classes(table: Table, found: Found) -> Any:
    """The labels that go with a score for each class."""
    labels = found["label"]
    if len(labels) > 1:
        return {name: table.numbers(name, flags=True) for name in labels}
    if len(found["score"]) == 1 or table.get(labels[0]).dtype.is_nested():
        return table.numbers(labels[0])
    return table.labels(labels[0])


def _error(table: Table, found: Found) -> Array:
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


def _of_every_row(table: Table, found: Found, role: str) -> Array | None:
    if role not in found:
        return None
    values = table.numbers(name := found[role][0])
    if np.isnan(values).any():
        table.refuse(name, table.missing(name), advice=f"Every row needs a {role}.")
    return values


def _missing(table: Table, found: Found, columns: Columns) -> Array:
    """The rows that lack a score or a label. A target that is not present needs no error."""
    known = known_classes(table, found, columns)
    missing, absent = np.zeros((2, table.frame.height), dtype=bool)
    if "present" in found:
        absent = table.numbers(found["present"][0], flags=True) == 0
    for role in [role for role in found.keys() - KEYS if not role.startswith(INPUT)]:
        for name in found[role]:
            lacking = table.missing(name, known if role in ("label", "predicted") else None)
            if role in ("error", "true_xy", "predicted_xy"):
                lacking = lacking & ~absent
            missing |= lacking
    return missing
