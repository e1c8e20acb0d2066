"""Which columns may be the score and the label, to suggest when the options name none.

A guess is only ever printed, with what it would mean. Nothing is read by one.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from calibrant.data.checks import HAIR
from calibrant.data.columns import Columns
from calibrant.errors import InputError, UnnamedColumns, listing, shorten
from calibrant.formats.options import check_options
from calibrant.formats.parts import Tables
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array, is_hard

ROWS, COLUMNS = 2_000, 2_000  # that are looked at
UNKNOWN = "COL"
SCORE = r"prob|conf|score|^p(?![a-z])"
LABEL = r"label|target|tru(e|th)|gold|outcome|result|actual|observed|^y(?![a-z])"
PREDICTED, CORRECT = "pred|guess|hat", "^(is.?|was.?)?(correct|right)$"


def _named(names: Iterable[str], pattern: str) -> list[str]:
    return [name for name in names if re.search(pattern, name, re.IGNORECASE)]


def _numbers(table: Table) -> dict[str, Array]:
    found = {}
    for name in table.frame.columns[:COLUMNS]:
        with suppress(InputError):
            values = table.numbers(name, flags=True)
            if np.isfinite(values).any():
                found[name] = values
    return found


def _score(numbers: dict[str, Array], columns: Columns) -> dict[str, str]:
    if columns.out_of or columns.scale not in ("probability", "logit"):
        return {}
    fractions = {n: v for n, v in numbers.items() if (v[np.isfinite(v)] % 1 != 0).any()}
    chances = [n for n, v in fractions.items() if np.nanmax(np.abs(v - 0.5)) <= 0.5 + HAIR]
    logits = ",".join(_named(fractions, "logit"))
    if columns.scale == "logit":
        return {"score": logits} if logits else {}
    single = [name for name in chances if numbers[name].ndim == 1]
    alike = [list(names) for _, names in groupby(single, lambda name: name[:2])]
    for names in (single, *alike):
        if len(names) > 1 and np.allclose(sum(numbers[name] for name in names), 1, atol=0.02):
            return {"score": ",".join(names)}
    if len(named := _named(chances, SCORE) or chances) == 1:
        return {"score": named[0]}
    return {"score": logits, "scale": "logit"} if logits and not chances else {}


def _outcome(
    table: Table, numbers: dict[str, Array], score: str, taken: set[str]
) -> dict[str, str]:
    scores = table.columns(score)
    others = [
        c.name for c in table.frame if c.name not in {*scores, *taken} and not c.dtype.is_nested()
    ]
    finite = {name: numbers[name][np.isfinite(numbers[name])] for name in numbers.keys() & others}
    flags = [name for name in others if name in finite and is_hard(finite[name])]
    whole = [name for name in others if name not in finite or (finite[name] % 0.5 == 0).all()]
    predicted = _named(whole, PREDICTED)
    labels = [name for name in _named(whole, LABEL) or flags if name not in predicted]
    is_several = len(scores) > 1 or table.has_lists(scores[0])
    if len(correct := _named(flags, CORRECT)) == 1 and not is_several:
        return {"correct": correct[0]}
    if len(labels) != 1:
        return {}
    [label] = labels
    if len(scores) == 2 and label in flags:
        raise InputError("Nothing says which of the two scores goes with the label 1.")
    is_share = label in finite and 0 <= finite[label].min() <= finite[label].max() <= 1
    # A confidence in the likelier of two classes is never under a half.
    is_positive = is_share and scores[0] in numbers and np.nanmin(numbers[scores[0]]) < 0.5
    if is_several or is_positive or (is_share and not predicted):
        return {"label": label}
    return {"label": label, "predicted": predicted[0]} if len(predicted) == 1 else {}


def _guess(table: Table, columns: Columns) -> tuple[dict[str, str], Columns]:
    """The options to add, and all of them together. Raises `InputError` if none will do."""
    table = table.keep(np.arange(0, table.frame.height, 1 + table.frame.height // ROWS))
    taken = {name for role, own in columns.roles.items() for name in table.found(role, own)}
    numbers = _numbers(table)
    free = {name: values for name, values in numbers.items() if name not in taken}
    guess: dict[str, Any] = {} if columns.score else _score(free, columns)
    if (score := columns.score or guess.get("score")) and not columns.has_outcome:
        guess |= _outcome(table, numbers, score, taken)
    if "score" in guess and not replace(columns, **guess).has_outcome:
        guess["label"] = UNKNOWN
    check_options(whole := replace(columns, **guess))
    if whole.within or columns.flags(*guess):
        raise InputError("These options are beyond a guess.")
    return guess, whole


def _meaning(table: Table, columns: Columns) -> str:
    score, label = (f'"{shorten(name)}"' for name in (columns.score, columns.label))
    if columns.label == UNKNOWN:
        return f"{score} is the model's score, put the true label's column in place of COL"
    if columns.correct:
        return f'{score} is the model\'s confidence that "{columns.correct}" is 1 or true'
    if columns.predicted:
        return f'{score} is the model\'s confidence that "{columns.predicted}" equals {label}'
    names = table.columns(str(columns.score))
    kind = "logit" if columns.scale == "logit" else "probability"
    if len(names) > 1 or table.has_lists(names[0]):
        order = "if that is a number, it counts the scores in this order, from 0"
        return f"{score} has a {kind} for each class, and {label} is the true class ({order})"
    return f"{score} is the {kind} that {label} is {columns.positive or '1 or true'}"


def with_guess(error: UnnamedColumns, tables: Tables, columns: Columns) -> UnnamedColumns:
    """The error, with the source's columns and any options that they suggest."""
    table = tables.first
    if tables.format and tables.format.score_column:  # it has one array, and no names
        return error
    listed = f"{tables.name} has the columns {listing(table.header)}."
    if {"image_id", "category_id"} <= set(table.header):
        return UnnamedColumns(f"{listed} For COCO results, name the annotations with --truth FILE.")
    found = UnnamedColumns(f"{listed}\n{error}")
    given = {"score": columns.score, "label": columns.has_outcome}
    found.guess = {name: UNKNOWN for name, value in given.items() if not value}
    found.advice = "Put a column's name in place of each COL:"
    with suppress(InputError):  # if the guess does not go with the other options, there is none
        guess, whole = _guess(table, columns)
        end = ":" if whole.label == UNKNOWN else ", run:"
        found.guess, found.advice = guess, f"If {_meaning(table, whole)}{end}"
    return found
