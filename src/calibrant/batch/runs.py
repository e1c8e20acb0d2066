"""Listing, filtering and ranking the runs that MLflow holds."""

import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from calibrant.analyses.gates import SIGNS
from calibrant.errors import InputError, shorten, suggest
from calibrant.formats.times import instant
from calibrant.stats.figures import METRICS
from calibrant.tracking.client import Client
from calibrant.tracking.opening import opened
from calibrant.tracking.runs import (
    NEWEST_FIRST,
    TOP_LEVEL,
    children,
    find,
    search,
)
from calibrant.tracking.tags import (
    FAILURE_TAG,
    FILES_TAG,
    GATE_TAG,
    PARENT_TAG,
    SCHEDULE_TAG,
)

HIGHER_IS_BETTER = ("auroc", "accuracy", "dsc", "good_rate", "auroc_visible", "precision", "kept")
SHOWN = ("verdict", "ece", "brier", "auroc")
NAME = r"\w[\w./ -]*?"


class Condition(NamedTuple):
    name: str
    sign: str
    limit: str

    @classmethod
    def of(cls, text: str) -> Condition:
        if not (found := re.fullmatch(rf"\s*({NAME})\s*({'|'.join(SIGNS)})\s*(.*\S)\s*", text)):
            raise InputError(
                f"--where reads like 'ece<0.05' or split=val, not \"{shorten(text)}\"."
            )
        if found[1] == "started":
            return cls(found[1], found[2], instant(found[3], "started").isoformat(" "))
        is_numeric = found[2][0] in "<>" or found[1].rpartition("/")[2] in METRICS
        if is_numeric and _number(found[3]) is None:
            raise InputError(f'The condition "{shorten(text)}" must compare with a number.')
        return cls(*found.groups())

    def holds(self, run: dict[str, Any]) -> bool:
        if (value := run.get(self.name)) is None:
            return False
        if self.sign[0] in "<>" or isinstance(value, float):
            if self.name == "started":
                return bool(SIGNS[self.sign](value, self.limit))
            ours, theirs = _number(value), _number(self.limit)
            return ours is not None and theirs is not None and SIGNS[self.sign](ours, theirs)
        return bool(SIGNS[self.sign](str(value).casefold(), self.limit.casefold()))


def _number(value: Any) -> float | None:
    try:
        return number if math.isfinite(number := float(value)) else None
    except ValueError:
        return None


def _row(run: Any) -> dict[str, Any]:
    """Everything about a run, by name."""
    info, tags = run.info, run.data.tags
    status = "tripped" if GATE_TAG in tags and info.status == "FINISHED" else info.status.lower()
    started = datetime.fromtimestamp(info.start_time / 1000, UTC).strftime("%F %T")
    own = {"run_id": info.run_id, "name": info.run_name, "started": started, "status": status}
    own |= {"parent": tags.get(PARENT_TAG), "schedule": tags.get(SCHEDULE_TAG)}
    own["reason"] = tags.get(FAILURE_TAG) or tags.get(GATE_TAG)
    words = {name: value for name, value in tags.items() if "." not in name}
    metrics = {name: _number(value) for name, value in run.data.metrics.items()}
    rest = run.data.params | words | metrics
    return own | {name: value for name, value in rest.items() if name not in own}


def listed(
    client: Client, parent: str | None, where: Sequence[str], rank: str | None, limit: int
) -> tuple[list[dict[str, Any]], list[str]]:
    """The runs, and the names that are most worth showing."""
    conditions, order = [Condition.of(text) for text in where], NEWEST_FIRST
    if limit < 1:
        raise InputError(f"--limit must be at least 1, not {limit}.")
    if rank is not None:
        if not re.fullmatch(NAME, rank):
            raise InputError(f'--rank takes the name of a metric, not "{shorten(rank)}".')
        is_gain = rank.rpartition("/")[2] in HIGHER_IS_BETTER or rank.startswith("gain/")
        order = f"metrics.`{rank}` {'DESC' if is_gain else 'ASC'}"
    asked, seen = [*filter(None, [rank]), *(c.name for c in conditions)], set[str]()

    def matching() -> Iterator[dict[str, Any]]:
        if parent:
            found = children(client, find(client, parent), order=order)
        else:
            found = search(client, "" if asked else TOP_LEVEL, order=order)
        for run in found:
            seen.update(row := _row(run))
            is_a_copy = not parent and FILES_TAG in run.data.tags
            is_ranked = rank is None or isinstance(row.get(rank), float)
            if is_ranked and not is_a_copy and all(c.holds(row) for c in conditions):
                yield row

    rows = list(islice(matching(), limit))
    if seen and (unknown := [name for name in asked if name not in seen]):
        raise InputError(f'No run has "{unknown[0]}".{suggest(unknown[0], seen)}')
    if rank and not rows and rank in seen and not conditions:
        raise InputError(f'--rank takes a metric, and "{rank}" is none.')
    shown = [name for name in (*asked, *SHOWN) if any(row.get(name) is not None for row in rows)]
    return rows, list(dict.fromkeys(["run_id", "started", "name", "status", *shown]))


def as_frame(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)


def runs(
    parent: str | None = None,
    *,
    where: str | Sequence[str] = (),
    rank: str | None = None,
    limit: int = 1_000,
) -> pl.DataFrame:
    """MLflow's runs, newest first, with a column for each of their metrics and settings.

    Args:
        parent: A run's id, or its start: list its files or networks.
        where: Conditions such as "ece<0.05" and "split=test". They, and `rank`, search the runs of
            each file and network too.
        rank: Put first the runs that are best by this metric.
        limit: The most runs to give.
    """
    with opened() as client:
        return as_frame(
            listed(client, parent, [where] if isinstance(where, str) else where, rank, limit)[0]
        )
