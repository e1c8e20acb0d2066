"""Faults that a mean error hides, and what is said of them."""

import re

import numpy as np
import polars as pl
import pytest
import verdicts
from scipy.special import expit, softmax
from scipy.stats import t
from support import sample

import calibrant
from calibrant import GateError
from calibrant.stats import verdict


@pytest.mark.parametrize("case", verdicts.HIDDEN)
def test_hidden_faults_are_found(case):
    assert verdicts.found_hidden(20, case) >= 0.95


@pytest.mark.parametrize(
    ("audit", "said"),
    [
        (verdicts.thin_tail, "The 2,000 rows above 0.875 say 0.90 and happen 0.2"),
        (verdicts.offsetting_classes, "rows predicted as"),
        (verdicts.wrong_below_the_top, "Below the top class"),
        (verdicts.biased_gaussian, "But the 50% intervals hold the truth 2."),
    ],
)
def test_the_place_is_named_and_the_gate_trips(audit, said):
    found = audit(np.random.default_rng(0))
    assert said in found.finding and found.to_dict()["fault"] is True
    assert "as probabilities" not in found.next_step and "as they are" not in found.next_step
    with pytest.raises(GateError, match="fault"):
        found.check("fault")


@pytest.mark.parametrize("kind", ["10 classes", "a Gaussian"])
def test_many_honest_rows_are_still_calibrated(kind):
    assert verdicts.honest_many(25, kind) >= 0.92


@pytest.mark.parametrize(
    "shape",
    [
        "five distinct scores",
        "1 negative in 100 kept",
        "1 in 20 kept at half the sites",
        "10 classes, sampled by class",
    ],
)
def test_all_tests_together_raise_few_false_alarms(shape):
    found = verdicts.false_claims(100, shape)
    assert max(found["fault"], found["informative"]) <= 0.05 and found["band"] <= 0.08


def test_the_finding_allows_for_naming_the_worst_cell():
    assert verdicts.finding_covers(300, 300, 1.3) >= 0.92


def test_a_narrow_fault_in_the_middle_of_the_scale():
    y, p = sample(200_000)
    p[:1_500], y[:1_500] = 0.56, 0
    said = re.search(r"The (.+) rows above (.+) and up to (.+) say", calibrant.audit(y, p).finding)
    low, high = float(said[2]), float(said[3])
    assert 0.55 <= low < 0.56 <= high <= 0.575 and said[1] == f"{((low < p) & (p <= high)).sum():,}"


def test_a_truth_among_the_classes_that_were_ruled_out():
    y = np.random.default_rng(0).choice(5, 40_000, p=[0.8, 0.17, 0.01, 0.01, 0.01])
    found = calibrant.audit(y, np.tile([0.8, 0.2, 0, 0, 0], (len(y), 1)))
    assert found.fault and "the truth is among them" in found.finding


def test_a_rare_class_sampled_whole_raises_no_alarm():
    """The few heavy rows that are wrongly given that class are often missing from the sample."""
    alarms = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        logits = 3 * rng.normal(size=(30_000, 4)) - [7, 0, 0, 0]
        y = (logits + rng.gumbel(size=logits.shape)).argmax(1)
        one_in = np.where(y == 0, 1, 100)
        kept = rng.random(len(y)) * one_in < 1
        alarms.append(
            calibrant.audit(y[kept], logits[kept], scale="logit", weights=one_in[kept]).fault
        )
    assert np.mean(alarms) <= 0.05


def test_a_small_proven_bias_is_stated_and_trips_no_gate():
    found = calibrant.audit(*sample(400_000, 1.05))
    assert found.verdict == "calibrated" and "A bias is proven" in found.finding
    found.check("fault")
    assert "bias" not in calibrant.audit(*sample(400_000)).finding


def test_a_fault_in_one_slice_trips_the_gate(cli, tmp_path):
    y, p = sample(100_000)
    site = np.arange(len(y)) % 100 == 0
    pl.DataFrame({"y": y, "p": np.where(site, 0.2 + 0.8 * p, p), "site": site}).write_csv(
        tmp_path / "p.csv"
    )
    audit = ["audit", tmp_path / "p.csv", "--score", "p", "--label", "y", "--fail-if", "fault"]
    assert cli(*audit).code == 0
    sliced = cli(*audit, "--by", "site")
    assert sliced.code == 3 and "--by site --out" in " ".join(sliced.out.split())


def test_slices_that_cannot_be_judged_do_not_pass_in_silence():
    y, p = sample(20_000)
    season = np.arange(len(y)) % 40
    found = calibrant.audit(y, p, groups=season, by=season)
    assert "40 of 40 slices cannot be judged" in " ".join(found.page().lead)
    assert found.to_dict()["faulty_slices"] is None
    with pytest.raises(GateError, match="undefined"):
        found.check("faulty_slices>0")
    with pytest.raises(GateError, match="undefined"):
        found.check("fault")


def test_no_factor_is_offered_as_a_cure_for_the_wrong_shape():
    miss, ones = t.rvs(2, size=20_000, random_state=0), np.ones(20_000)
    found = calibrant.audit_intervals(miss, mean=0 * ones, std=ones)
    assert found.verdict == "overconfident" and "No one factor mends every" in found.next_step
    scaled = calibrant.audit_intervals(miss, mean=0 * ones, std=found.factor * ones)
    assert scaled.verdict == "miscalibrated" and "--level" in scaled.next_step


def test_a_biased_slice_of_a_gaussian():
    rng, by = np.random.default_rng(0), np.arange(20_000) % 50
    truth = np.where(by == 7, rng.normal(1.26, 0.3, len(by)), rng.normal(size=len(by)))
    found = calibrant.audit_intervals(truth, mean=0 * by, std=1 + 0 * by, by=by)
    assert found.fault and found.slices.row(0)[:3] == ("7", 400, "miscalibrated")


def test_the_shares_of_false_alarms_add_up_to_no_more_than_the_whole():
    each = (verdict.LEVEL_SHARE + verdict.SLOPE_SHARE + verdict.WAVES_SHARE) + (
        verdict.CELLS_SHARE + verdict.RANGES_SHARE
    )
    assert each * (1 + verdict.CLASSES + verdict.SLICES) + verdict.BELOW_TOP_SHARE <= 1


def test_negatives_sampled_at_one_site_alone_raise_no_alarm():
    alarms = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        p, site = expit(rng.normal(-5, 2, 40_000)), rng.integers(2, size=40_000)
        y = rng.random(len(p)) < p
        weights = np.where(y | (site == 0), 1, 100)
        kept = rng.random(len(p)) * weights < 1
        alarms.append(calibrant.audit(y[kept], p[kept], weights=weights[kept], by=site[kept]).fault)
    assert np.mean(alarms) <= 0.05


def test_classes_are_judged_when_the_predicted_one_is_a_column():
    rng = np.random.default_rng(0)
    guess, p = rng.integers(2, size=40_000), rng.uniform(0.55, 0.8, 40_000)
    right = rng.random(len(p)) < p + np.where(guess, 0.19, -0.19)
    names = np.array(["cat", "dog"])
    frame = pl.DataFrame({"p": p, "guess": names[guess], "y": names[1 * (guess == right)]})
    rows = calibrant.read(frame, score="p", label="y", predicted="guess")
    found = calibrant.audit(rows)
    assert found.verdict == "miscalibrated" and "by=" in found.page().command
    assert dict(found.classes.select("class", "verdict").rows()) == {
        "cat": "overconfident",
        "dog": "underconfident",
    }
    assert calibrant.calibrate(rows).fault and not calibrant.calibrate(rows, by="guess").fault


@pytest.mark.parametrize("scale", ["logit", "probability"])
@pytest.mark.parametrize("shift", [-1.7, 1.7])
def test_a_rare_class_that_is_never_predicted(scale, shift):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(100_000, 3)) - [0, 0, 6]
    y, z = (z + rng.gumbel(size=z.shape)).argmax(1), z + np.array([0, 0, shift])
    found = calibrant.audit(y, z if scale == "logit" else softmax(z, axis=1), scale=scale)
    assert found.fault and 'The class "2" is given' in found.finding


def test_near_certainty_that_fails_far_more_often_than_it_says():
    rng = np.random.default_rng(0)
    p = rng.beta(0.2, 0.2, 100_000)
    found = calibrant.audit(rng.random(len(p)) < np.where(p > 0.999, 0.985, p), p)
    assert found.verdict == "too_high" and "above 0.999" in found.finding


def test_the_narrowest_intervals_that_seldom_hold():
    rng = np.random.default_rng(0)
    half = np.where(np.arange(100_000) < 3_000, 0.08, 1.79) * rng.uniform(0.99, 1.01, 100_000)
    found = calibrant.audit_intervals(
        rng.normal(size=len(half)), lower=-half, upper=half, level=0.9
    )
    assert found.verdict == "miscalibrated" and "the 3,000 whose width is up to" in found.finding


def test_a_gaussian_whose_tails_alone_are_wrong():
    miss = np.random.default_rng(0).normal(size=200_000)
    miss[np.abs(miss) > 2.3] *= 2
    found = calibrant.audit_intervals(miss, mean=0 * miss, std=1 + 0 * miss)
    assert found.verdict == "miscalibrated" and "the 99% intervals" in found.finding


def test_tiny_rates_and_exact_zeros_are_legible():
    rare = calibrant.audit([1e-5, 2e-5], [3e-5, 6e-5], counts=[10**9] * 2).finding
    assert "0.0000600 the event happens 0.0000200 of the time (0.0000196 to 0.0000204)" in rare
    y, p = sample(100_000)
    p[:300], y[:300] = 0, 1
    assert "The 300 rows at exactly 0 say" in calibrant.audit(y, p).finding
