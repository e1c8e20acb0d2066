"""Telling whether two datasets hold the same cases, without keeping their ids."""

import hashlib
from typing import NamedTuple

import numpy as np

from calibrant.data.dataset import Dataset
from calibrant.data.keys import hashed
from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array


class Identity(NamedTuple):
    digest: str
    """Equal for the same cases. Empty if the rows do not show which cases they are."""
    order: Array | None = None
    """With ids, each row's place in an order that all datasets of these cases share."""
    hashes: Array | None = None
    """And the hash of each row's id."""
    seed: int = 0
    """Without ids, datasets with one seed are paired by place, when they are dealt to blocks."""

    @property
    def has_ids(self) -> bool:
        return self.order is not None


def digest_of(*columns: Array) -> str:
    found = hashlib.sha256()
    for column in columns:
        found.update(np.ascontiguousarray(column).data)
    return found.hexdigest()[:32]


def _seed(*columns: Array) -> int:
    return int(digest_of(*columns)[:8], 16)


def _is_sorted(values: Array) -> bool:
    """Even within a few parts, such as the classes."""
    steps = np.sign(np.diff(values))
    changes = np.count_nonzero(steps)
    if_shuffled = np.count_nonzero(np.diff(np.random.default_rng(0).permutation(values)))
    return bool(abs(steps.sum()) > changes / 2 or changes < if_shuffled / 4)


def _follow_the_model(rows: Predictions) -> bool:
    """Whether a row's place tells of its score, so that like places would pass for like cases."""
    if rows.count is not None and rows.group is None:
        return True
    if rows.buckets:
        return False
    firsts = (
        slice(None) if rows.group is None else np.sort(np.unique(rows.group, return_index=True)[1])
    )
    is_by_outcome = rows.question == "correct" and _is_sorted(rows.outcome[firsts])
    return is_by_outcome or _is_sorted(rows.score[firsts])


def _labels(rows: Dataset) -> list[Array]:
    """As they would be in any order of the score columns. Being right depends on the model."""
    truth, names = rows.predictions.truth, rows.class_names
    if rows.question == "correct":
        return []
    if names and rows.question == "multiclass" and not rows.by_position:
        by_name = np.argsort([name.casefold() for name in names])
        truth = by_name.argsort()[truth] if truth.ndim == 1 else truth[:, by_name]
    return [truth.astype(np.float32)]


def identity_of(rows: Dataset) -> Identity:
    """By their ids, or else by their labels' being the same row by row."""
    is_summed = bool(rows.tallied) or rows.has("count")
    if rows.has("id") and not is_summed:
        ids = hashed([rows.to_frame()["id"]])
        rising, order = np.argsort(ids), np.empty(len(ids), np.uint32)
        order[rising] = np.arange(len(ids))
        return Identity(
            digest_of(*(column[rising] for column in (ids, *_labels(rows)))), order, ids
        )
    known = rows.predictions
    if _follow_the_model(known):
        return Identity("", seed=_seed(known.score, known.outcome, known.weight_or_ones))
    if is_summed or not (labels := _labels(rows)):
        return Identity("")
    return Identity(digest_of(*labels), seed=_seed(*labels))
