"""Matching detections to the truth as COCO does, and their average precision, by hotcoco."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import hotcoco

from calibrant.formats.detections.records import Truth
from calibrant.formats.detections.shapes import Annotated, Objects, Pairs, overlapping
from calibrant.numerics.arrays import Array
from calibrant.numerics.ranking import run_starts

LVIS_LISTS = ("neg_category_ids", "not_exhaustive_category_ids")


class Matches(NamedTuple):
    left_out: dict[str, Array]
    """The detections that are neither right nor wrong, by the reason."""
    truth: Array
    """The row of the annotation matched, or −1."""
    overlap: Array
    """IoU or OKS with the match, else the best with an annotation that nothing matched."""


def _among_the_top(score: Array, keys: Array, most: int) -> Array:
    """Of the detections that share a key. Ties go to the earlier."""
    kept = np.ones(len(score), bool)
    ordered = np.sort(keys)
    if len(
        crowded := np.flatnonzero(np.isin(keys, ordered[most:][ordered[most:] == ordered[:-most]]))
    ):
        ranked, place = (
            crowded[np.lexsort((-score[crowded], keys[crowded]))],
            np.arange(len(crowded)),
        )
        kept[ranked] = place - np.maximum.accumulate(place * run_starts(keys[ranked])) < most
    return kept


def _partners(pairs: Pairs, score: Array, to_find: Array, crowd: Array) -> Array:
    """The annotation that each detection takes, or −1, if they choose in order of score.

    Each prefers an object to be found, then the greater overlap, then the later annotation. All ask
    at once, and one that is outscored asks its next choice, which ends as taking turns would.
    """
    wishes = np.lexsort((-pairs.true, -pairs.overlap, ~to_find[pairs.true], pairs.found))
    found, true = pairs.found[wishes], pairs.true[wishes]
    turn = np.empty(len(found), np.intp)
    turn[np.argsort(-score[found], kind="stable")] = np.arange(len(found))
    has_next, holder = np.append(found[1:] == found[:-1], False), np.full(len(crowd), len(found))
    asking = np.flatnonzero(run_starts(found)) if len(found) else found
    while True:
        np.minimum.at(holder, true[asking], turn[asking])
        is_outscored = (holder[true[asking]] < turn[asking]) & ~crowd[true[asking]]
        if not is_outscored.any():
            break
        asking = (asking + is_outscored)[~is_outscored | has_next[asking]]
    partners = np.full(len(score), -1)
    partners[found[asking]] = true[asking]
    return partners


@dataclass(frozen=True)
class Matcher:
    found: Objects
    truth: Annotated
    files: Truth
    most: int
    """How many detections count, of each image and class. In LVIS, of each image."""

    @property
    def _classes(self) -> int:
        return len(self.files.categories.items)

    def _scenes(self, objects: Objects) -> Array:
        return objects.image * self._classes + objects.category

    @cached_property
    def _lvis(self) -> list[dict[str, list[int]]]:
        """For each image, the classes that it surely lacks, and those labelled only in part."""
        known = self.files.categories.numbered("id")
        return [
            {
                key: [known[own] for own in image.get(key) or () if own in known]
                for key in LVIS_LISTS
            }
            if self.files.is_lvis
            else {}
            for image in self.files.images.items
        ]

    def _listed(self, key: str) -> list[int]:
        return [i * self._classes + own for i, lists in enumerate(self._lvis) for own in lists[key]]

    def _records(self, objects: Objects, rows: Array, **more: Array) -> list[dict[str, Any]]:
        """For the shapes that hotcoco does not take as arrays."""
        arrays = {"image_id": objects.image, "category_id": objects.category, "bbox": objects.box}
        columns = {name: values[rows].tolist() for name, values in (arrays | more).items()}
        if objects.keypoints is not None:
            points = objects.keypoints[rows]
            columns["keypoints"] = points.reshape(len(rows), points.shape[1] * 3).tolist()
            columns["num_keypoints"] = (points[:, :, 2] > 0).sum(1).tolist()
        if objects.masks is not None:
            columns["segmentation"] = [objects.masks[row] for row in rows]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    @cached_property
    def _annotations(self) -> hotcoco.COCO:
        """Ids are places here, except that those of annotations and detections count from 1."""
        (true, area, crowd, _), rows = self.truth, np.arange(len(self.truth.area))
        images: list[dict[str, Any]] = [{"id": i} | lists for i, lists in enumerate(self._lvis)]
        for objects in (self.found, true):
            for image, mask in zip(objects.image.tolist(), objects.masks or (), strict=False):
                images[image] |= zip(("height", "width"), mask["size"], strict=True)
        categories = [{"id": place, "name": str(place)} for place in range(self._classes)]
        if true.keypoints is None:
            columns: Any = {
                "ids": rows + 1,
                "area": area,
                "iscrowd": crowd,
                "segmentation": true.masks,
            }
            return hotcoco.COCO.from_arrays(
                images, categories, true.image, true.category, true.box, **columns
            )
        records = self._records(true, rows, id=rows + 1, area=area, iscrowd=crowd.astype(int))
        return hotcoco.COCO({"images": images, "categories": categories, "annotations": records})

    def _evaluated(self, rows: Array, score: Array) -> hotcoco.COCOeval:
        found, kind = self.found, "bbox"
        given: Any = np.column_stack(
            [v[rows] for v in (found.image, found.box, score, found.category)]
        )
        if found.keypoints is not None or found.masks is not None:
            given = self._records(found, rows, score=score)
            kind = "segm" if found.masks is not None else "keypoints"
        if self.files.is_lvis:  # or they would be capped again, at 300
            results: Any = hotcoco.LVISResults(self._annotations, given, None)
        else:
            results = self._annotations.load_res(given)
        evaluation = hotcoco.COCOeval(self._annotations, results, kind, self.files.is_lvis)
        params = evaluation.params
        params.max_dets, params.area_rng, params.area_rng_lbl = [self.most], [[0, 1e300]], ["all"]
        if self.truth.sigmas is not None:
            params.kpt_oks_sigmas = self.truth.sigmas.tolist()
        evaluation.evaluate()
        return evaluation

    def _uncounted(self, score: Array) -> dict[str, Array]:
        """The detections that are left out before any matching, by the reason."""
        scenes, unknown = self._scenes(self.found), self.found.category < 0
        reasons = {"of classes that the annotations do not list": unknown}
        keys, unit = (self.found.image, "") if self.files.is_lvis else (scenes, " and class")
        beyond = ~_among_the_top(score, np.where(unknown, -1, keys), self.most) & ~unknown
        reasons[f"beyond the top {self.most} of an image{unit}"] = beyond
        if self.files.is_lvis:
            checked = [*self._scenes(self.truth.objects), *self._listed(LVIS_LISTS[0])]
            why = "of classes that were not looked for in their image, as LVIS does"
            reasons[why] = ~np.isin(scenes, checked) & ~unknown & ~beyond
        return reasons

    @property
    def to_find(self) -> Array:
        """Which annotations are objects that a detector should find."""
        points = self.truth.objects.keypoints
        return ~self.truth.crowd & (True if points is None else (points[:, :, 2] > 0).any(1))

    def match(self, score: Array, threshold: float) -> Matches:
        left_out = self._uncounted(score)
        counted = ~np.any(list(left_out.values()), axis=0)
        pairs = overlapping(self.found, np.flatnonzero(counted), self.truth, self._classes)
        is_close, free = pairs.overlap >= min(threshold, 1 - 1e-10), self.to_find
        close = Pairs(*(values[is_close] for values in pairs))
        matched = _partners(close, score, free, self.truth.crowd)
        ignored = np.append(~free, False)[matched]
        matched[ignored] = -1
        if self.files.is_lvis:
            is_partial = np.isin(self._scenes(self.found), self._listed(LVIS_LISTS[1]))
            why = "that match nothing in a class that was labelled only in part, as LVIS does"
            left_out[why] = counted & is_partial & (matched < 0)
            ignored &= ~left_out[why]
        left_out["on crowds or unlabelled people, as COCO does"] = ignored

        free[matched[matched >= 0]] = False
        own, overlap = matched[pairs.found], np.zeros(len(score))
        is_eligible = np.where(own >= 0, own == pairs.true, free[pairs.true])
        np.maximum.at(overlap, pairs.found[is_eligible], pairs.overlap[is_eligible].clip(0, 1))
        return Matches(left_out, matched, overlap)

    def average_precision(self, score: Array) -> float:
        """The mean over classes, and over thresholds from 0.5 to 0.95, as COCO reports it."""
        rows = np.flatnonzero(~np.any(list(self._uncounted(score).values()), axis=0))
        evaluation = self._evaluated(rows, score)
        evaluation.accumulate()
        assert evaluation.eval is not None
        precision = np.asarray(evaluation.eval["precision"])
        return float(precision[precision >= 0].mean()) if (precision >= 0).any() else np.nan
