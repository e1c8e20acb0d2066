"""The held-out images of one study, which all its networks share."""

import hashlib
from collections.abc import Iterable

import numpy as np
import torch

from calibrant.conf.schema import Study
from calibrant.heads import distance
from calibrant.metrics import auroc
from calibrant.study.ideal import Observer
from calibrant.study.training.items import Images, Items
from calibrant.study.training.sources import sample, source_of


class HeldOut:
    """No dataclass, for the reason in `tasks.steps`."""

    def __init__(
        self,
        calibration: Iterable[Items],
        test: Iterable[Items],
        observer: Observer | None,
        best: dict[str, float],
    ) -> None:
        self.calibration, self.test = calibration, test
        """In parts, which can be read many times."""
        self.observer = observer
        """Has seen the first `eval.ideal_images` test images."""
        self.best = best
        """What the observer reaches when it places the dots itself."""


def images_key(study: Study) -> object:
    """Studies with equal keys have the same `HeldOut`."""
    ideal = study.eval.ideal_images and (study.eval.ideal_images, study.eval.good_within)
    return study.data, study.data.own and study.params, study.test, study.eval.images, ideal


def _each_once(images: Items) -> Items:
    """A source with few files repeats them, and a repeat is no further witness."""
    parts = [
        values.cpu().contiguous().reshape(len(values), -1).view(torch.uint8) for values in images
    ]
    first: dict[bytes, int] = {}
    for place, row in enumerate(zip(*(part.numpy() for part in parts), strict=True)):
        first.setdefault(hashlib.blake2b(b"".join(row), digest_size=16).digest(), place)
    if len(first) == len(images.inputs):
        return images
    return type(images)(*(values[list(first.values())] for values in images))


def generate(study: Study) -> HeldOut:
    count, seen, within = study.eval.images, study.eval.ideal_images, study.eval.good_within
    source = source_of(study.data, study.params)
    if study.data.dataset:
        return HeldOut(source.sample("calibration", count), source.sample("test", count), None, {})
    calibration = sample(source, "calibration", count)
    test = sample(source_of(study.test_data, study.params), "test", count)
    if study.data.source:
        calibration, test = _each_once(calibration), _each_once(test)
    if study.data.source or not seen:
        return HeldOut([calibration], [test], None, {})
    assert isinstance(test, Images)
    observer = Observer(study.test_data, test.inputs[:seen])
    position = observer.best_position(within)
    chance, good = observer.hit(position, within), distance(position, test.position[:seen]) < within
    best = {
        "ideal/best_good_rate": float(np.mean(chance.numpy())),
        "ideal/best_auroc": auroc(good, chance),
    }
    return HeldOut([calibration], [test], observer, best)
