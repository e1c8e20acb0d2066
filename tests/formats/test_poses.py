"""DeepLabCut's tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import calibrant
from calibrant import InputError, metrics

RNG = np.random.default_rng(0)
PARTS, FRAMES = ["nose", "tail"], 300
TRUE = RNG.uniform(0, 200, (FRAMES, 2, 2)).round(1)
CHANCE = RNG.random((FRAMES, 2))
RIGHT = RNG.random((FRAMES, 2)) < CHANCE
SCORE = (CHANCE ** [1, 0.3]).round(4)
GUESS = np.dstack([TRUE + np.where(RIGHT, 1, 9)[..., None], SCORE])
NAMES = [f"labeled-data/walk/img{frame:04}.png" for frame in range(FRAMES)]


def write(name, values, index=NAMES, parts=PARTS, **options):
    levels = [["net"], parts, ["x", "y", "likelihood"][: values.shape[2]]]
    columns = pd.MultiIndex.from_product(levels, names=["scorer", "bodyparts", "coords"])
    pd.DataFrame(values.reshape(len(values), -1), index, columns).to_csv(name, **options)
    return name


def audit(found, truth, **options):
    return calibrant.audit(calibrant.read(found, truth=truth, within=5, **options))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        (
            {"index": range(FRAMES)},
            {"index": pd.MultiIndex.from_tuples([n.split("/") for n in NAMES])},
        ),
        ({"index": [name.replace("/", "\\") for name in NAMES]}, {"sep": ";", "decimal": ","}),
        ({"encoding": "utf-16", "sep": "\t"}, {"encoding": "utf-8-sig", "lineterminator": "\r\n"}),
    ],
)
def test_each_part_is_a_slice_and_each_frame_a_group(ours, theirs):
    index = theirs.get("index", NAMES)[::-1]
    truth = write("true.csv", TRUE[::-1, ::-1], **theirs | {"index": index, "parts": PARTS[::-1]})
    found = audit(write("found.csv", GUESS, **ours), truth)
    assert found.metrics["ece"] == approx(metrics.ece(RIGHT.ravel(), SCORE.ravel()))
    by_part = dict(found.slices["slice", "ece"].rows())
    assert by_part["tail"] == approx(metrics.ece(RIGHT[:, 1], SCORE[:, 1]))
    assert found.dataset.to_frame()["group"].n_unique() == FRAMES


def test_what_has_no_label_is_counted():
    true = TRUE[:200].copy()
    true[:7, 0] = np.nan
    found = audit(write("found.csv", GUESS), write("true.csv", true, NAMES[:200]))
    assert found.rows == 393
    assert "7 points with no label" in found.notes[0] and "100 frames" in found.notes[1]


def test_from_a_table_to_a_calibrated_one(cli):
    files = write("found.csv", GUESS), "--truth", write("true.csv", TRUE), "--within", 5
    assert cli("calibrate", *files, "--out", "cal.json", "--json").json["inputs"] == ["keypoint"]
    assert cli("apply", "cal.json", "found.csv", "--out", "new.csv").code == 0
    assert "would be lost" in cli("apply", "cal.json", "found.csv", "--out", "true.csv").err
    old, new = (
        [line.split(",") for line in Path(n).read_text().splitlines()]
        for n in ("found.csv", "new.csv")
    )
    assert old[:3] == new[:3] and [row[:3] + row[4:6] for row in old] == [
        row[:3] + row[4:6] for row in new
    ]
    after = audit("new.csv", "true.csv")
    assert after.metrics == approx(
        audit("found.csv", "true.csv", calibrator="cal.json").metrics, nan_ok=True
    )
    assert audit("found.csv", "true.csv").fault and not after.fault


def test_slips_are_explained(cli):
    found, truth = write("found.csv", GUESS), write("true.csv", TRUE)
    assert "--truth" in cli("audit", found, "--score", "likelihood").err
    for files, message in {
        (truth, found): "Give the predictions first",
        (found, write("other.csv", TRUE, parts=["ear", "paw"])): "share no body part",
        (found, write("twice.csv", TRUE, parts=["nose", "nose"])): "several animals",
        (
            found,
            write("again.csv", TRUE, [NAMES[0], *NAMES[:-1]]),
        ): "line 5: the frame .* is repeated",
    }.items():
        with pytest.raises(InputError, match=message):
            audit(*files)
