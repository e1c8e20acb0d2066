"""Joining predictions to the labels in another table, by id."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import call

import numpy as np
import polars as pl

from calibrant.data.columns import Columns
from calibrant.data.keys import same_keys
from calibrant.data.left_out import Lone, no_id_in_common
from calibrant.errors import InputError, only_some_rows
from calibrant.formats.addresses import Addresses
from calibrant.formats.base import Size, Wanted
from calibrant.formats.names import matches
from calibrant.formats.partitions import Heaps, heaps_for
from calibrant.formats.parts import Tables
from calibrant.formats.stacking import stacked
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array
from calibrant.numerics.threads import in_order

OF_TRUTH = ("label", "correct", "error", "true_xy")
OF_EITHER = ("visible", "present", "group", "weight", "count", "by", "search")
"""Each of these columns is the predictions' own if they have it, and otherwise the truth's."""


def wanted_of_each(columns: Columns) -> tuple[Wanted, Wanted]:
    """What to read of the predictions, and of the truth."""
    roles = columns.roles
    either = [roles[role] for role in OF_EITHER if role in roles]
    optional = list(dict.fromkeys([*either, *(w for names in either for w in names.split(","))]))
    ours = [name for role, name in roles.items() if role not in OF_TRUTH + OF_EITHER]
    theirs = [roles[role] for role in (*OF_TRUTH, "id") if role in roles]
    return Wanted(ours, columns.sheet, optional=optional), Wanted(
        theirs, columns.sheet, optional=optional
    )


def _first_without(table: Table, partnered: Array) -> str:
    """The place of a row that has no partner, if there is one."""
    if len(partnered) == table.frame.height:
        return ""
    return table.place(int(np.bincount(partnered, minlength=table.frame.height).argmin()))


def _homes(role: str, words: list[str], ours: Table, theirs: Table) -> Iterator[tuple[str, bool]]:
    """Each name, and whether the predictions have it. A search's pattern looks in both tables."""
    for word in words:
        is_ours = role not in OF_TRUTH and (
            role not in OF_EITHER or bool(matches(ours.header, word))
        )
        yield word, is_ours
        if role == "search" and is_ours and "*" in word and matches(theirs.header, word):
            yield word, False


def _joined(ours: Table, theirs: Table, columns: Columns) -> Table:
    ids = [side.distinct_ids(side.columns(columns.roles["id"])) for side in (ours, theirs)]
    if len(ids[0]) != len(ids[1]):
        raise InputError(f'"{columns.id}" matches more columns in one table than in the other.')
    left, right = same_keys(*ids)
    frame, roles = dict[str, pl.Series](), dict[str, list[str]]()
    for role, name in columns.roles.items():
        words = [name]
        if role in OF_EITHER and not any(matches(side.header, name) for side in (ours, theirs)):
            words = name.split(",")
        for word, is_ours in _homes(role, words, ours, theirs):
            if role in OF_EITHER and not is_ours and not matches(theirs.header, word):
                raise InputError(f'Neither {ours.name} nor {theirs.name} has a column "{word}".')
            side, rows = (ours, left) if is_ours else (theirs, right)
            own = side.found(role, word)
            if role == "search" and not is_ours:
                own = [column for column in own if column not in ours.frame.columns]
            mark = " (truth)" if not is_ours and set(own) & set(ours.frame.columns) else ""
            frame |= {column + mark: side.get(column).gather(rows) for column in own}
            roles[role] = [*roles.get(role, []), *(column + mark for column in own)]
    sides = ((ours, left), (theirs, right))
    return replace(
        Table.of(ours.name, pl.DataFrame(frame)),
        separator=ours.separator,
        marks=ours.decimal_marks | theirs.decimal_marks,
        gathered=[
            Addresses(a.files, a.codes[rows]) for side, rows in sides for a in side.addresses
        ],
        roles=roles,
        lone=Lone(
            ours.frame.height - len(left),
            theirs.frame.height - len(right),
            *(_first_without(*side) for side in sides),
        ),
    )


def join(ours: Tables, theirs: Tables, columns: Columns) -> Tables:
    """The predictions that have a label, with it. Large tables are joined a heap at a time."""
    rows = min(ours.size.rows, theirs.size.rows) or max(ours.size.rows, theirs.size.rows)
    size = Size(rows, ours.size.values * rows // (ours.size.rows or 1))
    notes = [*ours.notes, *theirs.notes]
    if not (ours.is_large or theirs.is_large):
        read: Callable[[], Table] = partial(_joined, ours.whole(), theirs.whole(), columns)
        return Tables(ours.name, ours.format, size, [partial(iter, [read])], read, notes)
    count = heaps_for([ours, theirs])
    left, right = (Heaps(side, columns.roles["id"], count) for side in (ours, theirs))

    def read_heap(heap: int) -> Table:
        return _joined(left.read(heap), right.read(heap), columns)

    def read_all() -> Table:
        """In the order of the predictions, as a small join is."""
        with only_some_rows():
            table = stacked(list(in_order(call, blocks)), ours.name)
        return table.keep(np.argsort(table.gathered[0].codes))

    blocks = [partial(read_heap, heap) for heap in range(count)]
    shares, why = [partial(iter, blocks)], no_id_in_common(ours.name, theirs.name)
    return Tables(ours.name, ours.format, size, shares, read_all, notes, why_empty=why)
