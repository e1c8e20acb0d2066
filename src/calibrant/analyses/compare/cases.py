"""The cases that two models are compared on, and whether they are the same ones."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant import formats
from calibrant.analyses.arguments import Arguments
from calibrant.analyses.compare import Compare
from calibrant.analyses.compare.pairing import have_the_same_labels, partners, refuse_other_counts
from calibrant.data import checks
from calibrant.data.dataset import Dataset
from calibrant.data.keys import numbered
from calibrant.data.left_out import no_id_in_common
from calibrant.data.options import is_path
from calibrant.data.predictions import Predictions
from calibrant.errors import InputError
from calibrant.files import RUN_URI
from calibrant.formats import maps
from calibrant.formats.stream import Stream
from calibrant.tallies.pairs import tallied_in_pairs
from calibrant.tallies.streams import tallied
from calibrant.tallies.tally import TALLY
from calibrant.tallies.views import FEW_BUCKETS, Plan, cuts_at


class Cases(NamedTuple):
    one: Dataset
    other: Dataset
    a: Predictions
    b: Predictions
    paired: bool
    """Whether row i of each is the same case. In tallies, bucket i of each has the same cases."""
    unmatched: int = 0
    changed: list[int] | None = None
    """For paired tallies, how many cases each cutoff keeps on one side only."""


def _has_ids(side: Dataset) -> bool:
    return bool(side.meaning.id) if isinstance(side, Stream) else side.has("id")


def _without_ids(side: Dataset) -> Dataset:
    is_run = side.origin.format == RUN_URI
    return replace(side, frame=side.frame.drop("id", strict=False)) if is_run else side


def cases_of(one: Dataset, other: Dataset, options: Compare) -> Cases:
    if one.origin.cases != other.origin.cases:  # a run's rows have numbers, not the source's ids
        one, other = (_without_ids(side) for side in (one, other))
    if _has_ids(one) != _has_ids(other):
        raise InputError("To pair the cases, both sets of rows need an id.")
    cuts = cuts_at(options.cutoff)
    plan = Plan(options.bins, cuts, FEW_BUCKETS, with_slices=False, sample=False)
    find = partial(partners, names=(one.origin.name, other.origin.name))
    if _has_ids(one) and (isinstance(one, Stream) or isinstance(other, Stream)):
        first, second = formats.as_stream(one), formats.as_stream(other)
        second = second.in_class_order(first.score_columns)
        one, other, unmatched, changed = tallied_in_pairs(first, second, plan, find, options.cutoff)
        return Cases(one, other, one.predictions, other.predictions, True, unmatched, changed)

    one, other = tallied(one, plan), tallied(other.in_class_order(one.score_columns), plan)
    a, b, paired = one.predictions, other.predictions, _has_ids(one)
    if paired:
        ours, theirs = find(one, other)
        if not len(ours):
            raise InputError(no_id_in_common(one.origin.name, other.origin.name))
        a, b = a.take(ours), b.take(theirs)
    elif TALLY in (one.origin.format, other.origin.format):
        paired = have_the_same_labels(one, other)
    elif paired := isinstance(one.origin.source, Arguments | None) and not one.tallied:  # arrays
        refuse_other_counts(one, other)
        checks.same_length(A=a.score, B=b.score)
    unmatched = one.predictions.cases + other.predictions.cases - a.cases - b.cases
    return Cases(one, other, a, replace(b, group=a.group) if paired else b, paired, unmatched)


def _are_the_same_maps(one: Dataset, other: Dataset) -> bool:
    """Whose items are their groups, and whose labels are from one file or one call."""
    ours, theirs = one.origin, other.origin
    if not (ours.format == theirs.format == maps.NAME and ours.columns == theirs.columns):
        return False
    has_one_truth = isinstance(ours.source, Arguments) or is_path(
        "column or file", ours.columns.label
    )
    return has_one_truth and one.predictions.cases == other.predictions.cases


def by_image(cases: Cases) -> tuple[Predictions, Predictions] | None:
    """Two detectors' or segmenters' rows, with each group the same images in both. Else None.

    An image in which only one found anything joins another image's group.
    """
    sides = cases.one, cases.other
    if not cases.paired and _are_the_same_maps(*sides):
        return cases.a, cases.b
    truths = {side.origin.columns.truth for side in sides}
    if cases.paired or len(truths) > 1 or any(side.origin.columns.group for side in sides):
        return None
    if not all(side.origin.columns.is_coco and side.has("image") for side in sides):
        return None
    codes, names = numbered(pl.concat([side.to_frame()["image"] for side in sides]))
    ours, theirs = np.split(codes, [len(cases.one)])
    if not len(shared := np.intersect1d(ours, theirs)):
        return None
    group = np.arange(len(names)) % len(shared)
    group[shared] = np.arange(len(shared))
    return replace(cases.a, group=group[ours]), replace(cases.b, group=group[theirs])
