"""Multi-label scores."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import calibrant
from calibrant import InputError, metrics

RNG = np.random.default_rng(0)
TAGS = ["red", "round", "ripe"]
CHANCE = RNG.beta(1, 2, (3_000, 3))
Y = (RNG.random(CHANCE.shape) < CHANCE).astype(int)
P = CHANCE ** [1, 0.6, 1.6]
SCORES = pl.DataFrame(P, [f"p_{tag}" for tag in TAGS])
WIDE = SCORES.hstack(pl.DataFrame(Y[:, ::-1], [f"y_{tag}" for tag in TAGS[::-1]]))
OPTIONS = ["--score", "p_*", "--label", "y_*", "--multilabel"]


@pytest.mark.parametrize("tallied", [False, True])
def test_the_headline_pools_the_tags_and_each_has_a_verdict(cli, tallied, request):
    if tallied:
        request.getfixturevalue("small_limits")
    WIDE.write_csv("wide.csv")
    found = cli("audit", "wide.csv", *OPTIONS, "--json").json
    assert found["rows"] == 9_000 and ("tally" in found) == tallied
    assert found["metrics"]["ece"] == approx(metrics.ece(Y.ravel(), P.ravel()))
    tags = {own["class"]: own for own in found["classes"]}
    assert [tags[tag]["verdict"] for tag in TAGS[1:]] == ["too_high", "too_low"] and found["fault"]
    assert tags["ripe"]["ece"] == approx(metrics.ece(Y[:, 2], P[:, 2]))
    assert "--multilabel" in cli("audit", "wide.csv", *OPTIONS[:4]).err


def test_every_layout_gives_the_same_and_a_row_is_a_group():
    grouped = calibrant.audit(Y.ravel(), P.ravel(), groups=np.arange(3_000).repeat(3))
    named = [[tag for tag, has in zip(TAGS, row, strict=True) if has] for row in Y]
    np.save("p.npy", P), np.save("y.npy", Y)
    for found in (
        calibrant.audit(Y, P, multilabel=True),
        calibrant.audit(WIDE[:, 3:], SCORES, multilabel=True),
        calibrant.audit(calibrant.read("p.npy", label="y.npy", multilabel=True)),
        calibrant.audit(
            calibrant.read(
                SCORES.with_columns(tags=pl.Series(named)),
                score="p_*",
                label="tags",
                multilabel=True,
            )
        ),
    ):
        assert found.intervals["brier"] == approx(grouped.intervals["brier"])


def test_a_calibrator_and_a_cutoff_for_each_tag(cli):
    WIDE.write_csv("wide.csv")
    fitted = cli("calibrate", "wide.csv", *OPTIONS, "--out", "cal.json", "--json").json
    assert not fitted["fault"] and len(fitted["slices"]) == 3
    SCORES[:, ::-1].write_csv("new.csv")
    mended = calibrant.apply("cal.json", "new.csv").select(f"calibrated_p_{tag}" for tag in TAGS)
    assert np.abs(mended.to_numpy() - CHANCE).mean(0).max() < 0.02
    calibrator = calibrant.calibrators.load("cal.json")
    assert calibrator.predict(SCORES[:, ::-1]) == approx(mended.to_numpy())
    assert calibrator.predict(P) == approx(mended.to_numpy())
    after = cli("audit", "wide.csv", "--label", "y_*", "--calibrator", "cal.json", "--json").json
    assert after["metrics"]["ece"] == approx(metrics.ece(Y.ravel(), mended.to_numpy().ravel()))

    cutoffs = calibrant.threshold(Y, P, multilabel=True, classes=TAGS, recall=0.8).slices
    for place, tag in enumerate(TAGS):
        kept = P[:, place] >= cutoffs.filter(slice=tag)["threshold"].item()
        assert 0.8 < kept[Y[:, place] == 1].mean() < 0.85


def test_one_unknown_label_costs_only_its_own_score():
    labels = Y.copy()
    labels[:100, 1] = -1
    found = calibrant.audit(labels, P, multilabel=True, ignore=-1)
    assert found.metrics["ece"] == approx(metrics.ece(Y[labels >= 0], P[labels >= 0]))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (WIDE.rename({"y_red": "y_blue"}), {}, "do not name the same classes"),
        (WIDE, {"label": "y_red"}, "a label for each tag"),
        (WIDE.with_columns(p_ripe=pl.Series([0.5] * 9 + [1.5] * 2_991)), {}, "row 10: .* is 1.5"),
        (WIDE, {"normalise": True}, "does not go with"),
    ],
)
def test_slips_are_explained(frame, options, message):
    with pytest.raises(InputError, match=message):
        calibrant.read(frame, **{"score": "p_*", "label": "y_*", "multilabel": True} | options)


def test_a_submission_and_a_solution_with_the_same_columns(cli):
    pl.DataFrame(P, TAGS).with_row_index("id").write_csv("submission.csv")
    pl.DataFrame(Y, TAGS).with_row_index("id")[::-1].write_csv("solution.csv")
    options = ["--score", ",".join(TAGS), "--label", ",".join(TAGS), "--multilabel", "--id", "id"]
    found = cli("audit", "submission.csv", "--truth", "solution.csv", *options, "--json").json
    assert found["metrics"]["ece"] == approx(metrics.ece(Y.ravel(), P.ravel()))


def test_tags_by_their_places():
    listed = SCORES.with_columns(tags=pl.Series([np.flatnonzero(row).tolist() for row in Y]))
    found = calibrant.audit(calibrant.read(listed, score="p_*", label="tags", multilabel=True))
    assert found.metrics["ece"] == approx(metrics.ece(Y.ravel(), P.ravel()))
    assert "in the order" in repr(calibrant.audit(WIDE[:, 3:], P, multilabel=True))
    with pytest.raises(InputError, match="is for 3 tags"):
        calibrant.calibrate(Y, P, multilabel=True).calibrator.predict(P[:, 1:])
    assert calibrant.compare(Y, P, CHANCE, multilabel=True).paired
