"""Multi-label predictions, as a table with a row for each tag of each case."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.data.classes import column_order, tags_of
from calibrant.data.columns import INPUT, TAG, Columns
from calibrant.data.dataset import Dataset
from calibrant.data.written import Written
from calibrant.errors import InputError, listing, shorten
from calibrant.formats.base import Block, Size
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array
lazy from calibrant.formats.parts import Tables

Found = dict[str, list[str]]
CASE = "(case)"


def with_tag(found: Found, columns: Columns) -> Found:
    """The roles, and those of the column that names each row's tag."""
    by = {"by": [TAG, *found.get("by", [])]} if columns.by_tag else {}
    return found | by | {INPUT + TAG: [TAG]}


def _side_by_side(table: Table, names: list[str], role: str) -> pl.Series:
    """One row's values after another's. Text stays text, so that it can be ignored or refused."""
    if len(names) == 1:
        if not table.has_lists(names[0]):
            raise InputError(
                f'--multilabel needs a {role} for each tag, but "{names[0]}" has one in a row. '
                f"Name several columns, as in --{role} 'a,b' or '{role[0]}_*', or one of lists."
            )
        return pl.Series(table.numbers(names[0]).ravel())
    columns = [table.single(name) for name in names]
    if len({column.dtype for column in columns}) > 1:
        are_numbers = all(c.dtype.is_numeric() or c.dtype == pl.Boolean for c in columns)
        columns = [column.cast(pl.Float64 if are_numbers else pl.String) for column in columns]
    places = np.arange(len(names) * table.frame.height).reshape(len(names), -1).T.ravel()
    return pl.concat(columns).gather(places)


def _from_names(table: Table, name: str, tags: list[str]) -> Array:
    """Of a column that lists the tags which each row has."""
    lists = table.get(name)
    if (bad := lists.is_null()).any():
        table.refuse(name, bad, advice="A row with no tags has an empty list.")
    rows = np.repeat(np.arange(len(lists)), lists.list.len())
    listed = lists.filter(lists.list.len() > 0).explode().cast(pl.String).fill_null("")
    known = {tag.casefold(): place for place, tag in enumerate(tags)}
    if not any(map(str.isdecimal, tags)):
        known |= {str(place): place for place in range(len(tags))}
    places = np.array([known.get(word.strip().casefold(), -1) for word in listed], np.intp)
    if (places < 0).any():
        first = int(places.argmin())
        raise InputError(
            f'{table.place(int(rows[first]))}: "{name}" has "{shorten(listed[first])}", '
            f"but the scores are of {listing(tags, 8)}."
        )
    found = np.zeros((len(lists), len(tags)))
    found[rows, places] = 1
    return found.ravel()


def _lists_tags(column: pl.Series, tags: int) -> bool:
    """By name or by number, and not as a flag for each."""
    if not isinstance(column.dtype, pl.List):
        return False
    inner = column.dtype.inner
    if inner.is_integer():
        return bool(np.mean(column.list.len().to_numpy() < tags) > 0.5)
    return inner in (pl.String, pl.Categorical, pl.Null)


def noted(rows: Dataset, tags: pl.Series, own: Found) -> Dataset:
    """With each row's tag. `own` has the source's columns."""
    names, cautions = cast(pl.Enum, tags.dtype).categories.to_list(), rows.cautions
    if len(own["score"]) == 1 and len(own["label"]) > 1:
        order = listing(own["label"], 4)
        cautions += (f"The scores have no names, so they are taken to be in the order {order}.",)
    written = replace(cast(Written, rows.written), tags=len(names))
    rows = rows.predicting(tags.to_physical().to_numpy(), names)
    return replace(rows, written=written, cautions=cautions)


def _labels(table: Table, found: Found, tags: list[str]) -> pl.Series:
    names, scores = found["label"], found["score"]
    if len(names) == 1 and _lists_tags(table.get(names[0]), len(tags)):
        return pl.Series(_from_names(table, names[0], tags))
    if len(names) > 1 and len(scores) > 1:
        names = [names[place] for place in column_order(scores, names)]
    labels = _side_by_side(table, names, "label")
    if len(labels) != len(tags) * table.frame.height:
        width = len(labels) // table.frame.height
        raise InputError(f"{table.name} has {len(tags)} scores a row, but {width} labels.")
    return labels


def melted(table: Table, found: Found, columns: Columns) -> tuple[Table, Found]:
    """And its roles. Unless there are groups, each row of the source is one."""
    others = {role: names for role, names in found.items() if role not in ("score", "label")}
    kept = {name: name for names in others.values() for name in names}
    if TAG in kept:
        raise InputError(f'With --multilabel, "{TAG}" names the tags. Rename that column.')
    scores = _side_by_side(table, found["score"], "score")
    tags = tags_of(found["score"], len(scores) // table.frame.height)
    score, label = str(columns.score), str(columns.label)
    label += " in the truth" if label == score else ""
    cells = {score: scores, label: _labels(table, found, tags)}
    cells[TAG] = pl.Series(tags, dtype=pl.Enum(tags)).gather(np.arange(len(scores)) % len(tags))
    roles = {"score": [score], "label": [label]} | others

    rows = np.repeat(np.arange(table.frame.height), len(tags))
    long = table.only(kept or {"": found["score"][0]}).keep(rows)
    if "group" not in roles:
        cells[CASE], roles["group"] = pl.Series(long.addresses[0].identities), [CASE]
    if "id" in roles:
        roles["id"] = [*roles["id"], TAG]
    frame, roles = long.frame.with_columns(**cells), with_tag(roles, columns)
    return replace(long, frame=frame, header=frame.columns, roles=roles), roles


def in_blocks(tables: Tables) -> Tables:
    """With each score counted as a row, which is what it becomes."""
    rows, values = tables.size
    if not tables.at_once or values <= limits.EXACT_ROWS:
        return replace(tables, size=Size(values, values))
    step = max(1, limits.BLOCK_ROWS * rows // values)

    def blocks() -> Iterator[Block]:
        whole = tables.whole()
        for start in range(0, whole.frame.height, step):
            yield partial(whole.keep, np.arange(start, min(start + step, whole.frame.height)))

    return replace(tables, size=Size(values, values), shares=[blocks])
