"""A sum of terms in the log-odds, while it is fitted one term at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calibrant.calibrators.segments import Start, Term, entries
from calibrant.data.predictions import Predictions
from calibrant.errors import shorten
from calibrant.numerics.arrays import CLIP, Array, dot, sigmoid, weighted
from calibrant.numerics.scales import Scale
from calibrant.stats import grids as on
from calibrant.stats.grids import Grid, Plane, Segment
from calibrant.stats.shapes import Basis, Shape

LONGEST_STEP = 2.0  # in log-odds


@dataclass
class Part:
    """A term while it is fitted."""

    places: tuple[int, ...]
    shape: Shape
    is_slope: bool
    about: str
    cells: Array
    prior: Array
    coefficients: Array
    trust: float = 1.0
    """What a case is worth to it, if the cases of a group err together, or some are heavy."""
    level: float = 0.0
    """Taken from every entry, so that the term's mean is 0."""

    def term(self, axes: Sequence[int]) -> Term:
        starts = tuple(basis.starts for basis in self.shape.bases)
        table = (self.shape.table(self.coefficients) - self.level).round(5)
        return Term(tuple(map(axes.index, self.places)), starts, table, self.is_slope, self.about)


class Proposal(NamedTuple):
    spare: float
    """Its evidence, less its cost."""
    cost: float
    """The evidence that it needs, for being one of so many."""
    plane: Plane
    is_slope: bool
    form: Shape | Segment
    sign: float = 0.0


def _scaling(own: Array, weight: Array, scale: Scale) -> Array:
    """The arguments of `Start.tilt`. Scores of exactly 0 and 1 lie beyond its ends."""
    inner = own[np.abs(own) < -0.98 * math.log(CLIP)] if scale == "probability" else own
    low, high = (inner.min(), inner.max()) if len(inner) else (0.0, 0.0)
    centre = np.average(own.clip(low, high), weights=weight)
    spread = np.average((own.clip(low, high) - centre) ** 2, weights=weight) ** 0.5
    return np.array([centre, spread + 1e-9 * abs(centre) or 1, low, high])


class Additive:
    """The rows, and their log-odds so far. With several classes, outcomes are the top one's."""

    def __init__(self, rows: Predictions, start: Start, grids: Sequence[Grid]) -> None:
        self.grids, self.rows, self.parts = grids, rows, list[Part]()
        self.outcome, self.weight = rows.outcome, rows.weight
        if rows.weight is not None:
            self.weight = rows.weight * (rows.effective_rows / rows.total)
        self.case_weight = rows.per_case(np.ones(len(rows)) if self.weight is None else self.weight)
        if rows.sampling:  # the variance has each outcome's weight in it once
            self.case_weight = self.case_weight * rows.sampling.change
        self._move_to(start.log_odds)
        self.scaling = _scaling(start.own, self.variance + 1e-300, rows.scale)
        self.tilt = start.tilt(*self.scaling)
        self.lines = np.stack([np.ones(len(rows)), self.tilt, start.log_odds])
        self.line = np.array([0.0, 0.0, 1.0])

    def _move_to(self, log_odds: Array) -> None:
        self.log_odds, chance = log_odds, sigmoid(log_odds)
        self._tilted: tuple[Array, Array] | None = None
        self.gap = weighted(self.outcome - chance, self.weight)
        self.variance = weighted(chance * (1 - chance) + 1e-12, self.weight)

    def loss(self) -> float:
        z = self.log_odds
        each = np.maximum(z, 0) - self.outcome * z + np.log1p(np.exp(-np.abs(z)))
        return float(weighted(each, self.weight).sum())

    def values(self, is_slope: bool) -> tuple[Array, Array]:
        """Each row's part in the slope and the curvature of the log-likelihood."""
        if not is_slope:
            return self.gap, self.variance
        if self._tilted is None:
            self._tilted = self.gap * self.tilt, self.variance * (self.tilt**2 + 1e-12)
        return self._tilted

    def tables(self, part: Part) -> list[Array]:
        shape = [len(basis.starts) for basis in part.shape.bases]
        return [
            np.bincount(part.cells, values, math.prod(shape)).reshape(shape) * part.trust
            for values in self.values(part.is_slope)
        ]

    def change(self, part: Part, table: Array) -> Array:
        change = table.ravel()[part.cells]
        return change * self.tilt if part.is_slope else change

    def refit_line(self) -> None:
        """One of Newton's steps, with a prior that keeps the overall map where nothing differs."""
        hessian = np.einsum("ik,jk->ij", self.lines * self.variance, self.lines) + np.eye(3)
        pull = np.einsum("ik,k", self.lines, self.gap) - (self.line - [0, 0, 1])
        step = np.linalg.lstsq(hessian, pull)[0]
        step /= max(1, np.abs(step).max())
        self.line = self.line + step
        self._move_to(self.log_odds + np.einsum("i,ik", step, self.lines))

    def refit(self, part: Part, *, with_prior: bool = False) -> float:
        """One of Newton's steps. Returns about what it gained."""
        gap, variance = self.tables(part)
        if with_prior:
            whole = gap + variance * part.shape.table(part.coefficients)
            part.prior = part.shape.best_prior(*part.shape.pulls(whole, variance))[1]
        step = part.shape.step(part.coefficients, part.prior, gap, variance)
        table = part.shape.table(step)
        level = np.vdot(table, variance) / variance.sum()
        length = min(1, LONGEST_STEP / (np.abs(table - level)[variance > 0].max() + 1e-300))
        part.coefficients = part.coefficients + length * step
        part.level += length * level
        self._move_to(self.log_odds + self.change(part, length * (table - level)))
        return float(np.vdot((table - level) ** 2, variance) / 2)

    def settle(self) -> None:
        for _ in range(8):
            gained = sum(self.refit(part, with_prior=True) for part in self.parts)
            self.refit_line()
            if gained < 0.3 + 2e-6 * len(self.gap):
                break

    def _trust(self, change: Array, is_slope: bool) -> float:
        """The share of the evidence for a change that is left, given the groups and weights."""
        gap, variance = self.values(is_slope)
        noise = change * np.sqrt(variance * self.case_weight)
        spread = dot(noise, noise)
        if self.rows.sampling:
            spread = max(spread, self.rows.case_squares(gap * change))
        if (group := self.rows.group) is not None:
            count = self.rows.count
            sums = np.bincount(group, noise if count is None else noise * np.sqrt(count))
            spread += on.dependence(gap, group) * max(dot(sums, sums) - spread, 0)
        return min(1, dot(variance, change**2) / (spread + 1e-300))

    def accepts(self, part: Part, cost: float) -> bool:
        """Add it, if Laplace's approximation to its evidence is over the cost."""
        tables = self.tables(part)
        promised, part.prior = part.shape.best_prior(*part.shape.pulls(*tables))
        if promised > cost and not (self.rows.group is None and self.rows.equal_cases):
            table = part.shape.table(part.shape.step(part.coefficients, part.prior, *tables))
            table = table - np.vdot(table, tables[1]) / tables[1].sum()
            part.trust = self._trust(table.ravel()[part.cells], part.is_slope)
            tables = [each * part.trust for each in tables]
            promised, part.prior = part.shape.best_prior(*part.shape.pulls(*tables))
        if promised <= cost:
            return False
        before, loss = self.log_odds, self.loss()
        self.refit(part)
        self.refit(part)
        curvature = part.shape.pulls(*tables)[1]
        occam = (part.coefficients**2 / part.prior + np.log1p(curvature * part.prior)).sum() / 2
        if (loss - self.loss()) * part.trust - occam <= cost:
            self._move_to(before)
            return False
        self.parts.append(part)
        self.refit_line()
        return True

    def part_for(self, proposal: Proposal) -> Part:
        form, places = proposal.form, proposal.plane.places
        if isinstance(form, Shape):
            cells = proposal.plane.cells(self.grids)
            about = " and ".join(shorten(self.grids[place].axis.column) for place in places)
        else:
            segment = self._narrowed(form, proposal.is_slope, proposal.sign)
            places, about = tuple(c.grid for c in segment), on.rule_of(segment, self.grids)
            form = Shape(tuple(Basis.of_condition(c, self.grids[c.grid].axis) for c in segment))
            own = [self.grids[place] for place in places]
            starts = [basis.starts for basis in form.bases]
            cells = entries(starts, [grid.cells for grid in own], [grid.axis for grid in own])
        zeros = np.zeros([len(basis.variances) for basis in form.bases])
        return Part(places, form, proposal.is_slope, about, cells, zeros + 1, zeros)

    def _narrowed(self, segment: Segment, is_slope: bool, sign: float) -> Segment:
        """With sharp ends, and one more condition if that clearly helps."""
        values = self.values(is_slope)
        segment = on.sharpened(segment, self.grids, *values, sign)
        rows, totals = on.rows_in(segment, self.grids), [each.sum() for each in values]
        inside = [grid.take(rows) for grid in self.grids]
        values = values[0][rows], values[1][rows]
        others = [
            Plane((place,), (grid.alone,))
            for place, grid in enumerate(self.grids)
            if len(segment) == 2 and place not in (condition.grid for condition in segment)
        ]
        best: Segment = ()
        most = sign * on.strength(*on.contrast(values[0].sum(), values[1].sum(), totals))
        most += math.log(1 + sum(plane.segments for plane in others))
        for plane in others:
            gaps, variances = map(plane.sums, plane.tables(inside, values))
            merit = sign * on.strength(*on.contrast(gaps, variances, totals))
            if merit.max(initial=0) > most:
                best, most = plane.segment(int(merit.argmax())), merit.max()
        if best:
            return on.sharpened((*segment, *best), self.grids, *self.values(is_slope), sign)
        return on.smaller_side(segment, self.grids)
