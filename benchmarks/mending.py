"""Calibrators beside MCGrad and probmetrics: held-out log loss, and time.

python benchmarks/mending.py [segments] [classes]

`make bench` installs the peers. The real sets are found through CALIBRANT_REFERENCE_DATA.
"""

import logging
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from customers import FAULTS, NUMBERS, WORDS, customers
from scipy.special import softmax
from timing import best_time, heading, let_probmetrics_load, row

import calibrant

DATA = Path(os.environ.get("CALIBRANT_REFERENCE_DATA", "reference"))


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _both(
    fit: pl.DataFrame, test: pl.DataFrame, words: list[str], numbers: list[str], **options: Any
) -> tuple[list[Any], list[float]]:
    """Our predictions and MCGrad's; the times of our fit, our whole analysis, and its fit."""
    from mcgrad.methods import MCGrad

    from calibrant.analyses.calibrate.fitting import fitted_on

    def read() -> Any:
        return calibrant.read(fit, score="p", label="y", search=[*words, *numbers], **options)

    ours, fit_time = _timed(lambda: fitted_on(read(), with_columns=True))
    whole_time = _timed(lambda: calibrant.calibrate(read()))[1]
    names = {"categorical_feature_column_names": words, "numerical_feature_column_names": numbers}
    table = fit.to_pandas()
    theirs, their_time = _timed(lambda: MCGrad().fit(table, "p", "y", **names))
    said = [ours.predict(test), theirs.predict(test.to_pandas(), "p", **names)]
    return said, [fit_time, whole_time, their_time]


def _speeds(times: Any) -> list[str]:
    return [f"{times[2] / times[0]:.1f}× ({times[0]:.2f} s)", f"{times[2] / times[1]:.1f}×"]


def segments() -> None:
    heading(["Fault", "Rows", "Before", "Calibrant", "MCGrad", "Our fit", "With the report"])
    for rows in (2_000, 20_000, 200_000):  # the smallest only warms both up
        for fault in list(FAULTS)[: 2 if rows == 2_000 else None]:
            fit, test = customers(fault, rows, 10), customers(fault, 100_000, 11)
            frames = [pl.DataFrame(c.columns | {"p": c.score, "y": c.label}) for c in (fit, test)]
            said, times = _both(frames[0], frames[1], WORDS, NUMBERS)
            losses = (f"{1e3 * test.excess_loss(each):.2f}" for each in (test.score, *said))
            if rows > 2_000:
                row(fault, f"{rows:,}", *losses, *_speeds(times))
    if (path := DATA / "coco_faster_rcnn_matched.csv").exists():
        detections(pl.read_csv(path).rename({"score": "p", "matched": "y"}))


def detections(boxes: pl.DataFrame) -> None:
    """Five splits of the images into halves."""
    heading(["COCO detections", "Before", "Calibrant", "MCGrad", "Our fit", "With the report"])
    left, top, right, bottom = map(pl.col, ("xmin", "ymin", "xmax", "ymax"))
    boxes = boxes.with_columns(
        x=(left + right) / 2, y_centre=(top + bottom) / 2, width=right - left, height=bottom - top
    )
    image = boxes["filename"].rank("dense").to_numpy() - 1
    for name, numbers in (
        ("class", []),
        ("class and corners", ["xmin", "ymin", "xmax", "ymax"]),
        ("class, size and place", ["x", "y_centre", "width", "height"]),
    ):
        losses, times = [], []
        for seed in range(5):
            half = np.random.default_rng(seed).permutation(image.max() + 1)[image] % 2 == 0
            fit, test = boxes.filter(half), boxes.filter(~half)
            said, own = _both(fit, test, ["category_id"], numbers, group="filename")
            losses.append([calibrant.metrics.log_loss(test["y"], p) for p in (test["p"], *said)])
            times.append(own)
        row(name, *(f"{loss:.4f}" for loss in np.mean(losses, 0)), *_speeds(np.median(times, 0)))


def _split(scores: Any, labels: Any, seed: int) -> list[float]:
    """The held-out log losses of `auto` and the peer, and the times of a matrix and the peer."""
    from probmetrics.calibrators import get_calibrator

    fit, test = np.split(np.random.default_rng(seed).permutation(len(labels)), [len(labels) // 2])
    chance = softmax(scores.astype(np.float64), axis=1)
    auto = calibrant.calibrate(labels[fit], scores[fit], scale="logit").calibrator
    matrix = calibrant.calibrators.Matrix("logit")
    ours = best_time(lambda: matrix.fit(scores[fit], labels[fit]))[0]
    theirs, peer = best_time(lambda: get_calibrator("sms").fit(chance[fit], labels[fit]))
    said = auto.predict(scores[test]), peer.predict_proba(chance[test])
    return [*(calibrant.metrics.log_loss(labels[test], each) for each in said), ours, theirs]


def classes() -> None:
    heading(["Logits", "Rows × classes", "`auto`", "probmetrics", "Ratio", "One matrix fit"])
    ratios = []
    for path in sorted(DATA.glob("logits/*_scores.npy")):
        name = path.name.removesuffix("_scores.npy")
        scores, labels = np.load(path), np.load(path.with_name(f"{name}_labels.npy")).astype(int)
        auto, peer, ours, theirs = np.mean([_split(scores, labels, seed) for seed in range(5)], 0)
        ratios.append(auto / peer)
        size, speed = (
            f"{len(labels) // 2:,} × {scores.shape[1]}",
            f"{theirs / ours:.1f}× ({1e3 * ours:.2g} ms)",
        )
        row(name, size, f"{auto:.4f}", f"{peer:.4f}", f"{auto / peer:.3f}", speed)
    if ratios:
        row("geometric mean", "", "", "", f"{np.exp(np.log(ratios).mean()):.3f}", "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    let_probmetrics_load()
    logging.disable(logging.WARNING)
    for job in sys.argv[1:] or ["segments", "classes"]:
        {"segments": segments, "classes": classes}[job]()
