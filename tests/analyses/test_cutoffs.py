"""Cutoffs for a recall, for costs, and for each slice."""

import numpy as np
import polars as pl
import pytest
import recall as simulation
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pytest import approx
from scenes import write_scenes
from scipy.special import softmax
from scipy.stats import binom
from sklearn.metrics import precision_score, recall_score
from support import class_sample, sample

import calibrant
from calibrant import InputError

COLUMNS = ["--score", "p", "--label", "y", "--json"]


def test_the_cutoff_is_the_order_statistic_of_a_tolerance_bound():
    y, p = sample(3_000)
    positives = np.sort(p[y == 1])
    lost = np.flatnonzero(binom.cdf(np.arange(len(positives)), len(positives), 0.1) <= 0.04)[-1]
    found = calibrant.threshold(y, p, recall=0.9)
    assert found.threshold == positives[lost]
    kept = p >= found.threshold
    assert (found.kept, found.precision, found.recall) == approx(
        (kept.mean(), precision_score(y, kept), recall_score(y, kept))
    )


@pytest.mark.parametrize(
    "shape", ["2,000 rows", "large groups are harder", "1 negative in 100 kept", "10 classes"]
)
def test_the_promise_holds(shape):
    found = simulation.promised(100, shape)
    assert found["certified"] > 0.9 and found["broken"] <= 0.08 and found["recall"] < 0.98


@pytest.mark.parametrize("goal", ["recall", "precision"])
def test_the_slices_promises_hold_together(goal):
    found = simulation.together(40, goal)
    assert found["certified"] > 0.9 and found["broken"] <= 0.1


def test_too_few_positives():
    found = calibrant.threshold([1] * 28 + [0] * 500, np.linspace(1, 0, 528), recall=0.9)
    assert found.threshold is None and "only from 29 up" in found.finding
    assert calibrant.threshold([1] * 29 + [0] * 499, np.linspace(1, 0, 528), recall=0.9).recall == 1


def test_sets_of_classes():
    y, z = class_sample(5_000, 8)
    weights = np.random.default_rng(0).uniform(0.5, 1, len(y))
    found = calibrant.threshold(y, z, scale="logit", recall=0.9, weights=weights)
    sets = softmax(z, 1) >= found.threshold * (1 - 1e-12)
    assert found.recall == approx(np.average(sets[np.arange(len(y)), y], weights=weights))
    assert found.set_size == approx(np.average(sets.sum(1), weights=weights))
    assert (found.kept, found.precision) == approx(
        (found.set_size / 8, found.recall / found.set_size)
    )
    assert 0.9 < found.recall < 0.93 and found.plot().get_xlabel().startswith("Classes")


def test_the_cheapest_cutoff_is_that_of_a_full_search():
    y, p = sample(500)
    cutoffs = np.unique(p)
    costs = [np.mean((p >= t) * (1 - y) + 4 * (p < t) * y) for t in cutoffs]
    found = calibrant.threshold(y, p, cost=(1, 4))
    assert (found.threshold, found.cost) == (cutoffs[np.argmin(costs)], approx(min(costs)))
    nothing = calibrant.threshold([1, 0, 0, 0], [0.1, 0.2, 0.3, 0.4], cost=(1, 1))
    assert nothing.threshold is None and nothing.finding.startswith("Keep nothing")


@pytest.mark.parametrize("goal", [["--recall", 0.8], ["--precision", 0.7], ["--cost", "1,3"]])
def test_slices_add_up_in_memory_and_tallied(cli, goal, request):
    y, p = sample(30_000)
    site = np.where(np.arange(len(y)) < 8, "tiny", np.where(np.arange(len(y)) % 2, "a", "b"))
    frame = pl.DataFrame({"y": y, "p": np.where(site == "a", p**2, p), "site": site})
    frame.write_parquet("rows.parquet")
    command = ["threshold", "rows.parquet", *COLUMNS, *goal]
    found = cli(*command, "--by", "site").json
    assert found["threshold"] == cli(*command).json["threshold"]
    cutoffs = {line["slice"]: line["threshold"] for line in found["slices"]}
    assert cutoffs["a"] < cutoffs["b"] and (cutoffs["tiny"] is None or goal[0] == "--cost")
    otherwise = 0 if goal[0] == "--recall" else 2
    kept = frame["p"].to_numpy() >= [cutoffs[name] or otherwise for name in site]
    assert [found["by_slice"][name] for name in ("kept", "precision", "recall")] == approx(
        [kept.mean(), precision_score(y, kept), recall_score(y, kept)]
    )
    request.getfixturevalue("small_limits")
    tallied = {
        line["slice"]: line["threshold"] for line in cli(*command, "--by", "site").json["slices"]
    }
    assert [tallied[name] for name in "ab"] == approx([cutoffs[name] for name in "ab"], abs=0.02)


def test_a_detectors_recall_counts_the_objects_that_it_missed(tmp_path):
    results, truth = write_scenes(tmp_path, 300, 20, 2)
    annotations = COCO(truth)
    oracle = COCOeval(annotations, annotations.loadRes(str(results)), "bbox")
    oracle.evaluate(), oracle.accumulate()
    most = oracle.eval["recall"][0, :, 0, -1]
    rows = calibrant.read(results, truth=truth, by="class")
    short = calibrant.threshold(rows, recall=0.95)
    assert short.threshold is None and "of the objects are found" in short.finding
    assert sorted(short.slices["recall"]) == approx(sorted(most))
    found = calibrant.threshold(rows, recall=0.3)
    assert 0.3 < found.recall < 0.36 and found.slices_without == 0
    with pytest.raises(InputError, match="by class, but by nothing else"):
        calibrant.threshold(rows, recall=0.3, by="size")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Say what the cutoff is for"),
        ({"recall": 0.9, "precision": 0.9}, "only one of"),
        ({"cost": (1,)}, "two numbers above 0"),
        ({"cost": (0, 1)}, "two numbers above 0"),
        ({"cost": (1, 2), "confidence": 0.9}, "does not apply"),
        ({"recall": 90}, "below 1"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        calibrant.threshold(*sample(50), **options)
