"""The search for segments whose scores are wrong. docs/methods.md explains its false alarms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr, stdtr

from calibrant.calibrators import Beta
from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array, dot, part, weighted
from calibrant.numerics.binning import quantiles
from calibrant.stats import grids as on
from calibrant.stats.cells import ALPHA
from calibrant.stats.grids import Grid, Plane, Segment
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


@dataclass(frozen=True)
class _Gaps:
    """Each row's weighted gap from some probabilities, and its noise if those are right."""

    rows: Predictions
    chance: Array
    gap: Array
    noise: Array
    variance: Array
    heaviest: Array
    """The most that a case of each row could weigh."""
    dependence: float

    @classmethod
    def of(cls, rows: Predictions, chance: Array, weight: Array) -> Self:
        gap, noise = weight * (chance - rows.outcome), weight * np.sqrt(chance * (1 - chance))
        heaviest = rows.per_case(weight)
        if sampling := rows.sampling:
            noise *= np.sqrt(sampling.change)
            heaviest = heaviest * sampling.change.clip(1)
        variance = rows.per_case(np.square(noise))
        return cls(rows, chance, gap, noise, variance, heaviest, on.dependence(gap, rows.group))

    @cached_property
    def jump(self) -> float:
        """What a typical case weighs."""
        return dot(self.variance, self.heaviest) / (self.variance.sum() + 1e-300) or 1.0

    def _missed(self, inside: Array, weight: Array, sign: float) -> float:
        """The step of the heavy cases that could make up a gap by their absence, if any could."""
        rows = self.rows
        if rows.equal_cases or (not rows.sampling and np.ptp(rows.outcome[inside])):
            return 0.0
        says, each = (
            np.average(self.chance[inside], weights=weight),
            rows.per_case(rows.weight_or_ones),
        )
        negative, positive = (
            each[own].max(initial=0) for own in (rows.outcome < 1, rows.outcome > 0)
        )
        if sampling := rows.sampling:
            negative, positive = sampling.heaviest_negative, sampling.heaviest_positive
        return float(max(negative * says * (sign <= 0), positive * (1 - says) * (sign >= 0)))

    def log_p(self, inside: Array, side: Array | None, sign: float, *, apart: bool) -> float:
        """Of so large a gap in these rows, with this sign. `apart` sets it against the others'."""
        gaps = weighted(self.gap[inside], part(side, inside))
        gap, alone, jump = gaps.sum(), self.variance[inside].sum(), self.heaviest[inside].max()
        rest = 1.0
        if apart:
            rest -= alone / self.variance.sum()
            gap -= (1 - rest) * weighted(self.gap, side).sum()
        if (size := sign * gap) <= 0 or rest <= 0:
            return 0.0
        variance, by_spread = alone, -math.inf
        if self.rows.group is not None or not self.rows.equal_cases:
            weight = (
                self.heaviest[inside]
                if self.rows.count is None
                else self.rows.weight_or_ones[inside]
            )
            units = _Units.of(self.rows, inside, gaps, self.noise[inside], weight)
            variance += self.dependence * max(units.together - alone, 0)
            jump += self.dependence * max(units.largest - jump, 0)
            variance = max(
                variance, size * self._missed(inside, weight, 0 if side is not None else sign)
            )
            error = math.sqrt(max(units.spread, variance) * rest) or 1e-300
            by_spread = math.log(2 * stdtr(max(units.number - 1, 0.1), -size / error) + 1e-300)
        variance = variance * rest + 1e-12 * jump**2
        excess = size * jump / variance
        exponent = variance / jump**2 * ((1 + excess) * math.log1p(excess) - excess)  # Bennett's
        return max(math.log(2) + float(log_ndtr(-math.sqrt(2 * max(exponent, 0)))), by_spread)


class _Units(NamedTuple):
    """A segment's independent units: its groups, or else its cases."""

    number: float
    largest: float
    together: float
    """The variance of its gap if each unit's rows err as one."""
    spread: float
    """That variance, as the units' own gaps show it."""

    @classmethod
    def of(cls, rows: Predictions, inside: Array, gaps: Array, noise: Array, weight: Array) -> Self:
        repeats = np.ones(len(inside)) if rows.count is None else rows.count[inside]
        if rows.group is not None:
            gaps, noise, weight = (
                np.bincount(rows.group[inside], v) for v in (gaps, noise, weight)
            )
            repeats = np.ones(len(weight))
        around_mean = gaps - weight * (gaps.sum() / weight.sum())
        number = weight.sum() ** 2 / dot(weight, weight / repeats)
        spread = dot(around_mean, around_mean / repeats) * number / max(number - 1, 1e-3)
        return cls(number, (weight / repeats).max(), dot(noise, noise / repeats), spread)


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
            most = 1.3 * sign * merit.flat[best] + 3 - bar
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
    whole: _Gaps, inside: Array, side: Array | None, sign: float, tolerance: float | None
) -> bool:
    weight = whole.rows.weight_or_ones[inside]
    gap = weighted(whole.gap[inside], part(side, inside)).sum() / weight.sum()
    says = dot(whole.chance[inside], weight) / weight.sum()
    return bool(sign * gap > (tolerance or default_tolerance(says)))


def _repeats(new: Found, old: Found, grids: Sequence[Grid]) -> bool:
    """Whether it is the same fault, going on past the end of a range."""
    places = [[condition.grid for condition in found.segment] for found in (new, old)]
    if (new.by_side, new.sign) != (old.by_side, old.sign) or not set(places[0]) & set(places[1]):
        return False
    theirs = {condition.grid: condition for condition in old.segment}
    if not (set(places[0]) <= set(places[1]) or set(places[1]) <= set(places[0])):
        return False
    return all(
        mine == theirs[mine.grid]
        or (
            grids[mine.grid].axis.is_ordered
            and max(mine.first, theirs[mine.grid].first) < grids[mine.grid].axis.size - 1
            and mine.first <= theirs[mine.grid].end
            and theirs[mine.grid].first <= mine.end
        )
        for mine in new.segment
        if mine.grid in theirs
    )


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
    given = whole = _Gaps.of(rows, chance, rows.weight_or_ones)
    for _ in range(MOST_ROUNDS):
        mapped = _Gaps.of(rows, _after_one_map(rows, weight), weight)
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
        given = _Gaps.of(rows, chance, weight)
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
    gaps: tuple[_Gaps, _Gaps, _Gaps],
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
