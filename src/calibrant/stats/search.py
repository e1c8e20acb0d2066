"""The search for segments whose scores are wrong. docs/methods.md explains its false alarms."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from calibrant.calibrators import Beta
from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array, dot, part, weighted
from calibrant.numerics.binning import quantiles
from calibrant.stats import grids as on
from calibrant.stats.cells import ALPHA
from calibrant.stats.gaps import Gaps
from calibrant.stats.grids import Condition, Grid, Plane, Segment
from calibrant.stats.verdict import default_tolerance

MOST_SEGMENTS, MOST_ROUNDS = 5, 8
SLOPE_SHARE = 0.2  # of the false alarms; the rest is for the level


class Found(NamedTuple):
    segment: Segment
    rows: Array
    """All that it holds, including any that are also in a worse one."""
    by_side: bool
    """Whether its high and low scores err in opposite directions."""
    sign: float
    """1 if the scores are too high, or if the high ones are."""
    spare: float
    """The log of how many times smaller its p-value is than it needs to be."""


class Search(NamedTuple):
    found: list[Found]
    middle: float
    """Scores above this are high."""


class _Lead(NamedTuple):
    """The segment that stands out most in a plane, in one way."""

    most: float
    """About the most that its evidence can exceed what is needed by."""
    needed: float
    segment: Segment
    by_side: bool
    sign: float


def _leads(
    grids: Sequence[Grid],
    values: list[Array],
    needed: dict[int, float],
    jump: float,
    plane: Plane,
) -> list[_Lead]:
    """`values` are each row's variance, its gap, and that with its side's sign."""
    variance, *gaps = plane.tables(grids, values)
    found, variances = [], plane.sums(variance)
    for by_side, gap, share in zip(
        (False, True), gaps, (1 - SLOPE_SHARE, SLOPE_SHARE), strict=True
    ):
        merit = on.strength(
            *on.contrast(plane.sums(gap), variances, (gap.sum(), variance.sum())), jump
        )
        bar = needed[len(plane.places)] - math.log(share)
        for sign in (1, -1):
            best = int(np.argmax(sign * merit))
            most = 1.3 * sign * merit.flat[best] + 3 - bar  # the full test can show a little more
            found.append(_Lead(most, bar, plane.segment(best), by_side, sign))
    return [lead for lead in found if lead.most > 0]


def _after_one_map(rows: Predictions, weight: Array) -> Array:
    """The probabilities after a smooth calibrator that sees only the score."""
    step = slice(None, None, 1 + len(rows) // 200_000)
    cases = weight[step] * (rows.effective_rows / rows.total)
    if not cases.any():
        return rows.probability
    chance = rows.probability.clip(1e-6, 1 - 1e-6)
    return Beta().fit_checked(chance[step], rows.outcome[step], cases).predict(chance)


def _is_large(
    whole: Gaps, inside: Array, side: Array | None, sign: float, tolerance: float | None
) -> bool:
    weight = whole.rows.weight_or_ones[inside]
    gap = weighted(whole.gap[inside], part(side, inside)).sum() / weight.sum()
    says = dot(whole.chance[inside], weight) / weight.sum()
    return bool(sign * gap > (tolerance or default_tolerance(says)))


def _repeats(new: Found, old: Found, grids: Sequence[Grid]) -> bool:
    """Whether it is the same fault, going on past the end of a range."""
    if (new.by_side, new.sign) != (old.by_side, old.sign):
        return False
    if [condition.grid for condition in new.segment] != [
        condition.grid for condition in old.segment
    ]:
        return False

    def touch(one: Condition, other: Condition) -> bool:
        axis = grids[one.grid].axis
        are_ranges = axis.is_ordered and max(one.first, other.first) < axis.size - 1
        return one == other or (are_ranges and one.first <= other.end and other.first <= one.end)

    return all(map(touch, new.segment, old.segment, strict=False))


def search(
    rows: Predictions, grids: Sequence[Grid], tolerance: float | None, share: float
) -> Search:
    """The segments that are proven wrong, worst first. `share` is of the chance of a false alarm.

    A segment must also differ from the other rows, or one fault in all of them would be every
    segment's. Each one's rows are set aside before the next is looked for.
    """
    planes = [plane for plane in on.planes_of(grids) if plane.segments]
    sizes: dict[int, int] = {}
    for plane in planes:
        sizes[len(plane.places)] = sizes.get(len(plane.places), 0) + plane.segments
    needed = {n: math.log(size * len(sizes) / (ALPHA * share)) for n, size in sizes.items()}
    chance, weight = rows.probability, rows.weight_or_ones.copy()
    middle = _middle(rows)
    side, found = np.where(chance > middle, 1.0, -1.0), list[Found]()
    given = whole = Gaps.of(rows, chance, rows.weight_or_ones)
    for _ in range(MOST_ROUNDS):
        mapped = Gaps.of(rows, _after_one_map(rows, weight), weight)
        values = [mapped.variance, mapped.gap, mapped.gap * side]
        each = on.for_each_plane(
            partial(_leads, grids, values, needed, mapped.jump), planes, len(rows)
        )
        planes = [plane for plane, leads in zip(planes, each, strict=True) if leads]
        leads = sorted((lead for leads in each for lead in leads), reverse=True)
        if (worst := _worst(leads, grids, (whole, given, mapped), side, tolerance)) is None:
            break
        if not any(_repeats(worst, earlier, grids) for earlier in found):
            found.append(worst)
        weight[worst.rows] = 0
        if len(found) == MOST_SEGMENTS or not weight.any():
            break
        given = Gaps.of(rows, chance, weight)
    return Search(found, middle)


def _middle(rows: Predictions) -> float:
    """A round score that about half of the scores' noise is above."""
    some = rows.take(slice(None, None, 1 + len(rows) // 20_000))
    noise = some.weight_or_ones * (some.probability * (1 - some.probability) + 1e-12)
    found = quantiles(some.probability, noise, 2) if noise.any() else np.zeros(0)
    middle = float(found[0]) if len(found) else 0.5
    if 0.4 < middle < 0.6:
        return 0.5
    return float(f"{middle:.1g}") if middle < 0.5 else round(1 - float(f"{1 - middle:.1g}"), 15)


def _worst(
    leads: list[_Lead],
    grids: Sequence[Grid],
    gaps: tuple[Gaps, Gaps, Gaps],
    side: Array,
    tolerance: float | None,
) -> Found | None:
    """The lead with the most proof to spare, in full tests, with its ranges sharpened.

    `gaps` are of all the rows, of those not yet set aside, and of those after one map.
    """
    whole, given, mapped = gaps

    def spare(lead: _Lead, segment: Segment) -> float:
        named, signs = on.rows_in(segment, grids), side if lead.by_side else None
        inside = named[given.heaviest[named] > 0]
        # A worse segment's rows may cancel its gap, and then its rule would name nothing wrong.
        for rows in [inside, named] if len(inside) < len(named) else [inside]:
            if not (len(rows) and _is_large(whole, rows, signs, lead.sign, tolerance)):
                return -math.inf
        log_p = max(
            given.log_p(inside, signs, lead.sign, apart=False),
            mapped.log_p(inside, signs, lead.sign, apart=True),
        )
        return -log_p - lead.needed

    best, most = None, 0.0
    for lead in leads:
        if lead.most < most:
            break
        if (own := spare(lead, lead.segment)) > most:
            best, most = lead, own
    if best is None:
        return None
    gap = weighted(mapped.gap, side if best.by_side else None)
    sharp = on.sharpened(
        best.segment, grids, gap / mapped.jump, mapped.variance / mapped.jump**2, best.sign
    )
    segment = sharp if spare(best, sharp) > 0 else best.segment
    return Found(segment, on.rows_in(segment, grids), best.by_side, best.sign, most)
