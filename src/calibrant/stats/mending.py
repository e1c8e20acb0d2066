"""Fitting a `Segments` calibrator: terms are added while the rows give evidence for another.

docs/methods.md has the model.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from calibrant.calibrators import Calibrator
from calibrant.calibrators.segments import PREDICTED, Segments, Start, changed
from calibrant.data.predictions import Predictions
from calibrant.numerics.arrays import Array
from calibrant.stats import grids as on
from calibrant.stats.additive import Additive, Proposal
from calibrant.stats.grids import Grid, Plane
from calibrant.stats.shapes import WAVES, Basis, Shape, bases_of

MOST_PASSES, MOST_TERMS = 6, 80
TRIPLES_FROM = 10_000  # rows
FIRST_TERM = 1.5  # more evidence that it needs, so that honest scores are left alone
LATER_COST = 0.5  # once the scores are known to be wrong, a shrunken term risks little
SHARPENING = 2.0  # the cost of moving a range's ends
NEAR_MISS = 2.5  # a plane whose evidence falls shorter than this is not looked at again


class Mender:
    """What may be tried on these attributes. The same serves every fold of the rows."""

    def __init__(self, grids: Sequence[Grid]) -> None:
        self.grids, self.used = grids, list[Plane]()
        planes = on.planes_of(grids)
        self.planes = [p for p in planes if p.cuts[1:] or p.cuts[0].axis.column != PREDICTED]
        self.counts = {size: math.comb(len(grids), size) for size in WAVES}
        self._coarse = [grid.paired.coarser(on.IN_PAIRS, len(on.IN_PAIRS) + 1) for grid in grids]
        self._bases: dict[tuple[int, int], list[Basis]] = {}
        self._shapes: dict[tuple[int, ...], list[Shape]] = {}

    def _shapes_on(self, plane: Plane) -> list[Shape]:
        if plane.places not in self._shapes:
            size = len(plane.places)
            for place, cut in zip(plane.places, plane.cuts, strict=True):
                if (place, size) not in self._bases:
                    self._bases[place, size] = bases_of(cut, WAVES[size])
            choices = [self._bases[place, size] for place in plane.places]
            self._shapes[plane.places] = list(Shape.all_of(choices))
        return self._shapes[plane.places]

    def _triples(self, fit: Additive) -> list[Plane]:
        """Each pair that has a term other than a rule, with each other attribute."""
        pairs = [p.places for p in fit.parts if len(p.places) == 2 and p.coefficients.size > 1]
        triples = {
            tuple(sorted({*pair, third})) for pair in pairs for third in range(len(self.grids))
        }
        return [
            Plane(places, tuple(self._coarse[place] for place in places))
            for places in sorted(triples)
            if len(places) == 3
        ]

    def _proposals(self, fit: Additive, plane: Plane) -> list[Proposal]:
        """Those that come near to being worth their cost, the best last."""
        tables, found = plane.tables(fit.grids, [*fit.values(False), *fit.values(True)]), []
        cost = math.log(2 * self.counts[len(plane.places)])
        for is_slope, (gap, variance) in ((False, tables[:2]), (True, tables[2:])):
            for shape in self._shapes_on(plane):
                evidence = shape.best_prior(*shape.pulls(gap, variance))[0]
                own = cost * (LATER_COST if fit.parts else 1)
                found.append(Proposal(evidence - own, own, plane, is_slope, shape))
            if len(plane.places) < 3 and plane.segments:
                sums = plane.sums(gap), plane.sums(variance)
                gaps, variances = on.contrast(*sums, (gap.sum(), variance.sum()))
                best = int((gaps**2 / (variances + 1)).argmax())
                pull, curvature = gaps.flat[best], variances.flat[best]
                own = cost + math.log(plane.segments)
                own += SHARPENING * sum(cut.axis.values is None for cut in plane.cuts)
                spare = (pull**2 / (curvature + 1) - math.log1p(curvature)) / 2 - own
                if spare > -NEAR_MISS:
                    rule = plane.segment(best), math.copysign(1, pull)
                    found.append(Proposal(spare, own, plane, is_slope, *rule))
        return sorted((p for p in found if p.spare > -NEAR_MISS), key=lambda p: p.spare)

    def _add_terms(self, fit: Additive, planes: Sequence[Plane]) -> list[Plane]:
        """The best first, while any is worth its cost. Returns the planes that came near to that.

        A new term seldom helps another's case, so a plane is looked at again only when it leads.
        """
        each = on.for_each_plane(partial(self._proposals, fit), planes, len(fit.gap))
        near = [proposals[0].plane for proposals in each if proposals]
        waiting = [(proposals, len(fit.parts)) for proposals in each if proposals]
        while waiting and len(fit.parts) < MOST_TERMS:
            waiting.sort(key=lambda entry: entry[0][-1].spare)
            proposals, terms_then = waiting.pop()
            best, first = proposals.pop(), 0 if fit.parts else FIRST_TERM
            if best.spare <= first:
                break
            if terms_then < len(fit.parts) or fit.accepts(fit.part_for(best), best.cost + first):
                proposals = self._proposals(fit, best.plane)
            if proposals:
                waiting.append((proposals, len(fit.parts)))
        return near

    def _add_all(self, fit: Additive, planes: Sequence[Plane]) -> None:
        for _ in range(MOST_PASSES):
            before, planes = len(fit.parts), self._add_terms(fit, planes)
            if len(fit.parts) == before:
                break
            fit.settle()

    def fit(self, overall: Calibrator, rows: Predictions, start: Start) -> Calibrator:
        """With no term to add, it is `overall`."""
        fit = Additive(rows, start, self.grids)
        self._add_all(fit, self.planes)
        triples = self._triples(fit) if len(rows) >= TRIPLES_FROM else []
        self._add_all(fit, triples)
        terms = [set(part.places) for part in fit.parts]
        self.used = [p for p in (*self.planes, *triples) if any(t >= set(p.places) for t in terms)]
        return _calibrator(overall, fit) if fit.parts else overall

    def held_out(self, rows: Predictions, start: Start, folds: Array) -> Array:
        """Each row's log-odds, from a fit on the other folds. Call `fit` first.

        For speed, a fold makes one pass, over the planes that had a term on all the rows. It pays
        as much for each as if it had tried them all.
        """
        log_odds, axes = start.log_odds.copy(), [grid.axis for grid in self.grids]

        for fold in np.flatnonzero(np.bincount(folds)):
            kept, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            fit = Additive(
                rows.take(kept), start.take(kept), [grid.take(kept) for grid in self.grids]
            )
            self._add_terms(fit, self.used)
            fit.settle()
            terms = [part.term(range(len(axes))) for part in fit.parts]
            cells = [grid.cells[held] for grid in self.grids]
            log_odds[held] = changed(start.take(held), cells, axes, terms, fit.line, fit.scaling)
        return log_odds


def _calibrator(overall: Calibrator, fit: Additive) -> Segments:
    used = sorted({place for part in fit.parts for place in part.places})
    axes = [fit.grids[place].axis for place in used]
    return Segments.over(
        overall, axes, [part.term(used) for part in fit.parts], fit.line, fit.scaling
    )
