"""The cutoff for a precision, a recall or a pair of costs, or why there is none."""

import math
from typing import NamedTuple

import numpy as np

from calibrant.analyses.audit.wording import count_hint
from calibrant.analyses.threshold import Threshold
from calibrant.analyses.threshold.kept import Kept, Sets
from calibrant.data.dataset import Dataset
from calibrant.numerics.arrays import Array
from calibrant.stats.promise import Cutoffs, certify, fewest
from calibrant.stats.recall import highest_cutoff


class Chosen(NamedTuple):
    cutoff: float | None
    largest: float | None = None
    """The most that a promise assumes one unit to hold, in cases of the mean weight."""
    why_not: str = ""
    certified: Array | None = None
    """For a precision, which of the `cutoffs` are."""


def choose(kept: Kept, dataset: Dataset, options: Threshold, alpha: float) -> Chosen:
    """`kept` is the dataset's rows, or one slice's."""
    heaviest = dataset.tallied.heaviest * kept.mean_weight if dataset.tallied else 0.0
    if options.precision is not None:
        return _for_precision(kept, dataset, options.precision, alpha, heaviest)
    if options.recall is not None:
        return _for_recall(kept, dataset, options.recall, alpha, heaviest)
    cutoffs = np.append(np.inf, np.unique(kept.rows.score)[::-1])
    best = int(costs(kept.sums(cutoffs), kept.totals, options).argmin())
    return Chosen(float(cutoffs[best])) if best else Chosen(None, why_not="none pays.")


def costs(sums: tuple[Array, Array], totals: tuple[float, float], options: Threshold) -> Array:
    """For each prediction, on average."""
    (kept, right), (false_positive, false_negative) = sums, options.costs
    return (false_positive * (kept - right) + false_negative * (totals[1] - right)) / totals[0]


def _units(dataset: Dataset) -> tuple[str, str]:
    """What the independent units are called, and what to say if they are too few."""
    if dataset.predictions.buckets:
        hint = " A tally has no more buckets than that, but --exact keeps each group apart."
        return "buckets of groups", hint
    return "groups" if dataset.has("group") else "rows", count_hint(dataset)


def _for_precision(
    kept: Kept, dataset: Dataset, target: float, alpha: float, heaviest: float
) -> Chosen:
    one_case = kept.rows.total / kept.rows.cases
    found = certify(kept.rows, target, alpha, heaviest / one_case)
    if not found.certified.any():
        why = _why_no_precision(found, dataset, math.ceil(fewest(target, alpha)), target)
        return Chosen(None, None, why, found.certified)
    last = np.flatnonzero(found.certified)[-1]
    largest = float(found.largest[last]) * one_case / kept.mean_weight
    return Chosen(float(found.score[last]), largest, "", found.certified)


def _why_no_precision(found: Cutoffs, dataset: Dataset, needed: int, target: float) -> str:
    (unit, hint), units, worth = _units(dataset), found.units.max(), found.worth.max() + 1e-9
    more = "" if dataset.predictions.buckets else f" More {unit} may settle it."
    rule = f"even faultless ones prove {target:g} only from {needed:,} up.{hint}"
    if units < needed:
        return f"{units:,.0f} {unit} are too few; {rule}"
    best = found.precision[found.units >= needed].max()
    if best <= target:
        return (
            f"precision is at most {best:.3f} wherever {needed:,} or more {unit} are kept, "
            f"which is not above {target:g}."
        )
    if worth < needed:
        return (
            f"the {units:,.0f} {unit} are so unequal that they amount to only "
            f"{math.floor(worth):,} like the largest, and {rule}"
        )
    return (
        f"precision reaches {best:.3f}, but on too few {unit} to show that it is at least "
        f"{target:g}.{more}{hint}"
    )


def _for_recall(
    kept: Kept, dataset: Dataset, target: float, alpha: float, heaviest: float
) -> Chosen:
    wanted = kept.wanted()
    found = highest_cutoff(wanted, target, alpha, heaviest if dataset.has("weight") else 0.0)
    if found.cutoff is not None:
        return Chosen(found.cutoff, found.largest / kept.mean_weight)
    (unit, hint), needed, whole = _units(dataset), math.ceil(fewest(target, alpha)), kept.totals[1]
    most = 1 - len(kept.missed) / whole if whole else 1
    if not isinstance(kept, Sets):
        unit += " that should be kept" if unit == "rows" else " with something to keep"
    rule = f"even keeping all of them proves {target:g} only from {needed:,} up.{hint}"
    if most <= target:
        why = f"even with every detection kept, only {most:.3f} of the objects are found."
    elif found.units < needed:
        why = f"the {found.units:,.0f} {unit} are too few; {rule}"
    elif most < 1:
        why = f"recall reaches {most:.3f}, but on too few groups to show that it is {target:g}."
    else:
        why = (
            f"the {found.units:,.0f} {unit} are so unequal that they amount to only "
            f"{math.floor(whole / found.largest):,} like the largest, and {rule}"
        )
    return Chosen(None, why_not=why)
