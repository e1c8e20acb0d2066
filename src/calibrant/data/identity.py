"""Telling whether two datasets hold the same cases, without keeping their ids."""

import hashlib
from typing import NamedTuple

import numpy as np

from calibrant.data.dataset import Dataset
from calibrant.data.keys import hashed
from calibrant.numerics.arrays import Array


class Identity(NamedTuple):
    digest: str
    """Equal for the same cases. Empty if the rows do not show which cases they are."""
    order: Array | None = None
    """With ids, each row's place in an order that all datasets of these cases share."""


def digest_of(*columns: Array) -> str:
    found = hashlib.sha256()
    for column in columns:
        found.update(np.ascontiguousarray(column).data)
    return found.hexdigest()[:32]


def identity_of(rows: Dataset) -> Identity:
    """By their ids, or else by their labels' being the same row by row."""
    if rows.tallied or rows.has("count"):
        return Identity("")
    truth = [] if rows.question == "correct" else [rows.predictions.truth.astype(np.float32)]
    if not rows.has("id"):
        return Identity(digest_of(*truth) if truth else "")
    ids = hashed([rows.to_frame()["id"]])
    rising, order = np.argsort(ids), np.empty(len(ids), np.uint32)
    order[rising] = np.arange(len(ids))
    return Identity(digest_of(*(column[rising] for column in (ids, *truth))), order)
