"""From label columns to outcomes and class numbers."""

import polars as pl

from calibrant.core.arrays import Array
from calibrant.core.classes import distinct_parts
from calibrant.core.columns import Columns, Question
from calibrant.core.errors import InputError, listing, suggest
from calibrant.readers.table import Table, class_name


def _classes(table: Table, wanted: str) -> pl.Series:
    classes = table.classes(name := table.column(wanted))
    if classes.has_nulls():
        table.refuse(name, classes.is_null(), advice="Pass --drop-missing to leave such rows out.")
    return classes


def outcome_of(table: Table, columns: Columns) -> tuple[Array, Question]:
    if columns.correct:
        return table.numbers(table.column(columns.correct), flags=True), "correct"
    assert columns.label
    if columns.predicted:
        label, predicted = _classes(table, columns.label), _classes(table, columns.predicted)
        ours, theirs = set(label.unique()), set(predicted.unique())
        folded = {name.casefold() for name in ours}
        misspelt = sorted(
            name for name in theirs - ours if len(name) > 1 and name.casefold() in folded
        )
        if misspelt or (len(ours) > 1 and not ours & theirs):
            raise InputError(
                f'{table.name}: "{columns.label}" and "{columns.predicted}" name the classes '
                "differently: "
                f"{listing(sorted(ours), 5)} against {listing(misspelt or sorted(theirs), 5)}."
            )
        return (label == predicted).to_numpy(), "correct"
    if columns.positive is None:
        advice = (
            "Name the positive class with --positive VALUE, "
            "or the predicted one with --predicted COL."
        )
        return table.numbers(table.column(columns.label), flags=True, advice=advice), "positive"
    label, positive = _classes(table, columns.label), class_name(columns.positive.strip())
    known = label.unique().sort().to_list()
    if positive not in known:
        hint = f"{suggest(positive, known)} It holds: {listing(known)}."
        raise InputError(f'{table.name}: "{columns.label}" is never "{columns.positive}".{hint}')
    if (
        len(alike := [name for name in known if name.casefold() == positive.casefold()])
        > 1
        < len(positive)
    ):
        raise InputError(
            f'{table.name}: "{columns.label}" spells the positive class as {listing(alike)}.'
        )
    return (label == positive).to_numpy(), "positive"


def class_numbers(
    table: Table, labels: list[str], scores: list[str]
) -> tuple[Array, tuple[str, ...] | None]:
    """Match labels to score columns by the part of the names that differs, else by position."""
    if len(labels) > 1 or table.frame[labels[0]].dtype.is_nested() or len(scores) == 1:
        return table.matrix(labels), None
    names = tuple(map(class_name, distinct_parts(scores)))
    label = _classes(table, labels[0])
    seen = label.unique().to_list()
    by_position = tuple(map(str, range(len(scores))))
    spellings = [names, tuple(scores)] + [by_position] * (not all(n.isdigit() for n in names))
    for spelling in spellings:
        for fold in (str, str.casefold):
            number = {fold(name): i for i, name in enumerate(spelling)}
            if len(number) == len(scores) and all(fold(value) in number for value in seen):
                return label.replace_strict({v: number[fold(v)] for v in seen}).to_numpy(), names
    known = by_position if len(spellings) > 2 and all(v.isdigit() for v in seen) else names
    table.refuse(
        labels[0], ~label.is_in(known), f"the score columns give the classes {listing(known, 8)}"
    )
