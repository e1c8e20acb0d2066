"""The quick, seeded form of benchmarks/verdicts.py, and the audit's other conclusions."""

import numpy as np
import pytest
import verdicts
from pytest import approx
from scipy.stats import binom, binomtest
from sklearn.metrics import roc_auc_score
from support import sample

import calibrant
from calibrant import metrics
from calibrant.stats.verdict import FAULTS


@pytest.mark.parametrize(
    ("size", "dependence"),
    [(50, None), (1_000, None), (20, "copies"), (20, "shared"), (100, "shared"), (100, "none")],
)
def test_false_alarms_and_coverage(size, dependence):
    trials = [verdicts.trial(60, scores, size, dependence) for scores in verdicts.SCORES]
    assert np.mean([trial["fault"] for trial in trials]) <= 0.05
    for name in ("ece", "brier", "auroc"):
        assert np.mean([trial[name] for trial in trials]) >= 0.92, name


def test_intervals_cover_a_real_fault():
    trial = verdicts.trial(200, "bell", 1_000, truth="strength 2")
    assert min(trial.values()) >= 0.92


@pytest.mark.parametrize("case", verdicts.CASES)
def test_each_fault_gets_its_name(case):
    assert verdicts.power(50, case) >= 0.92


@pytest.mark.parametrize("strength", [1, 1.5, 2, 3])
def test_copies_in_groups_give_the_verdict_of_the_rows_alone(strength):
    for seed in range(15):
        y, p = sample(100, strength, seed)
        alone = calibrant.audit(y, p)
        copied = calibrant.audit(y.repeat(17), p.repeat(17), groups=np.arange(100).repeat(17))
        assert (copied.verdict, copied.basis) == (alone.verdict, approx(alone.basis))
        assert copied.bins["band_high"].to_list() == approx(alone.bins["band_high"].to_list())
        assert copied.intervals["brier"] == approx(alone.intervals["brier"], abs=0.003)


def test_a_few_groups_cannot_show_calibration():
    y, p = sample(60_000)
    assert calibrant.audit(y, p, groups=np.arange(len(y)) % 3).verdict == "inconclusive"


def test_a_handful_of_near_certain_mistakes_is_a_fault():
    assert (
        calibrant.audit(np.arange(50) >= 4, np.full(50, 0.9999), question="correct").verdict
        == "overconfident"
    )


def test_a_fault_inside_one_bin_is_found_whatever_the_bins():
    rng = np.random.default_rng(0)
    u = rng.random(20_000)
    found = calibrant.audit(rng.random(len(u)) < 0.9 * u, 0.44 + 0.02 * u, bins=1)
    assert found.metrics["ece"] < 0.01 and found.verdict == "underconfident"


def test_a_real_but_small_error_is_within_tolerance():
    y, p = sample(400_000, 1.05)
    assert calibrant.audit(y, p).basis["p_value"] < 0.001
    assert calibrant.audit(y, p).verdict == "calibrated"
    assert calibrant.audit(y, p, tolerance=0.002).verdict == "overconfident"


def test_the_band_and_the_accuracy_interval_are_binomial():
    found = calibrant.audit(np.arange(40) < 31, np.full(40, 0.75), question="correct")
    band = found.bins.drop_nulls().select("band_low", "band_high").row(0)
    assert band == approx(binom.ppf([0.025, 0.975], 40, 0.75) / 40)
    assert found.intervals["accuracy"] == approx(tuple(binomtest(31, 40).proportion_ci()))


def test_slope_and_intercept_intervals_cover():
    found = [calibrant.audit(*sample(600, 1, seed)).intervals for seed in range(150)]
    for name, true in (("slope", 1), ("intercept", 0)):
        assert 0.92 <= np.mean([low <= true <= high for low, high in (f[name] for f in found)]) < 1


def test_informative_is_not_auroc():
    rng = np.random.default_rng(0)
    p = rng.random(5_000)
    humped = calibrant.audit(rng.random(len(p)) < 0.9 - 3 * (p - 0.5) ** 2, p)
    assert humped.informative and humped.metrics["auroc"] == approx(0.5, abs=0.03)
    assert (
        np.mean([calibrant.audit(rng.random(500) < 0.5, p[:500]).informative for _ in range(100)])
        <= 0.05
    )


def test_a_raw_score_is_ranked_but_not_judged():
    y, p = sample()
    found = calibrant.audit(y, 100 * p - 7, scale="raw").to_dict()
    assert (found["verdict"], found["metrics"]["ece"], found["informative"]) == (None, None, True)
    assert found["metrics"]["auroc"] == approx(roc_auc_score(y, p))


@pytest.mark.parametrize("grouped", [False, True])
def test_slices_match_separate_audits_and_come_worst_first(grouped):
    y, p = sample(12_000)
    rng = np.random.default_rng(1)
    by, w = rng.choice(["a", "b", "c"], len(y)), rng.random(len(y))
    p = np.where(by == "b", p**2, p).round(2)
    found = calibrant.audit(
        y, p, by=by, weights=w, groups=np.arange(len(y)) // 7 if grouped else None
    )
    assert (
        found.slices["slice"][0] == "b"
        and found.slices["verdict"][0] == "too_low"
        and found.faulty_slices == 1
    )
    for row in found.slices.to_dicts():
        own = by == row["slice"]
        for name in ("ece", "brier", "auroc"):
            assert row[name] == approx(getattr(metrics, name)(y[own], p[own], weights=w[own]))


def test_many_honest_slices_raise_no_alarm():
    audits = (
        calibrant.audit(*sample(20_000, 1, seed), by=np.arange(20_000) % 200) for seed in range(40)
    )
    assert np.mean([found.faulty_slices > 0 for found in audits]) <= 0.05


def test_odd_samples_give_a_result_with_no_warning():
    rng = np.random.default_rng(0)
    for _ in range(250):
        rows = rng.choice([1, 2, 3, 7, 40])
        y, p = (
            rng.choice(rng.choice([0, 0.5, 1], 2), rows),
            rng.choice(rng.choice([0, 1e-300, 0.3, 0.5, 1 - 1e-16, 1], 3), rows),
        )
        weights = rng.choice([0, 1e-9, 1], rows) + (np.arange(rows) == 0)
        options = {
            "weights": weights,
            "groups": rng.integers(3, size=rows),
            "by": rng.integers(3, size=rows),
        }
        found = calibrant.audit(y, p, **{k: v for k, v in options.items() if rng.random() < 0.5})
        assert found.verdict in (*FAULTS, "inconclusive") and "nan" not in found.finding
        for name, (low, high) in found.intervals.items():
            assert not (low > found.metrics[name] + 1e-9 or high < found.metrics[name] - 1e-9), name
