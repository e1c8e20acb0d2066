"""Choosing a calibrator, thresholds and comparisons: the quick form of benchmarks/decisions.py."""

import decisions
import numpy as np
import pytest
from pytest import approx
from scipy.special import expit, logit
from support import class_sample, sample

import calibrant
from calibrant import InputError


def test_auto_leaves_calibrated_scores_alone():
    found = decisions.selection(60, 500, 1)
    assert found["none"] >= 0.9 and found["change"] <= 1


@pytest.mark.parametrize("strength", [2, 0.5])
def test_auto_lowers_the_true_loss(strength):
    found = decisions.selection(20, 1_000, strength)
    assert found["change"] < 0 and found["lowered"] >= 0.9


@pytest.mark.parametrize(
    ("truth", "method"),
    [
        (lambda p: expit(logit(p) / 2), "temperature"),
        (lambda p: expit(logit(p) - 1), "platt"),
        (lambda p: expit(0.2 * np.log(p) - 2 * np.log1p(-p) - 1), "beta"),
        (lambda p: np.where(p < 0.4, 0.2, 0.7), "isotonic"),
    ],
)
def test_auto_takes_the_simplest_that_will_do(truth, method):
    p, luck = np.random.default_rng(0).random((2, 20_000))
    found = calibrant.calibrate(luck < truth(p), p)
    assert found.method == method and found.intervals["log_loss"][0] > 0


def test_no_row_is_scored_by_a_fit_that_saw_its_group():
    rng = np.random.default_rng(0)
    y, p = rng.integers(2, size=40).repeat(50), rng.random(40).repeat(50)
    leaky = calibrant.calibrate(y, p, method="isotonic")
    honest = calibrant.calibrate(y, p, method="isotonic", groups=np.arange(40).repeat(50))
    assert leaky.after["brier"] < y.var() < honest.after["brier"]
    assert "tie rows" in honest.notes[0]


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1), slice(500)])
def test_the_fitting_rows_are_refused_as_a_test_set(rows):
    y, p = sample()
    with pytest.raises(InputError, match="fitting rows"):
        calibrant.calibrate(y, p, test=(y[rows], p[rows]))


@pytest.mark.parametrize("digits", [1, 2, 3, 4, 5, 12])
@pytest.mark.parametrize("rows", [100, 2_000, 20_000])
def test_coarse_scores_are_not_taken_for_copies(digits, rows):
    (y, p), (new_y, new_p) = sample(2_000, 2), sample(rows, 2, seed=1)
    found = calibrant.calibrate(
        y, p.round(digits), method="platt", test=(new_y, new_p.round(digits))
    )
    assert found.before["brier"] == approx(np.mean((new_p.round(digits) - new_y) ** 2))


def test_a_rising_map_leaves_the_top_share_alone_but_moves_a_fixed_cutoff():
    y, p = sample(10_000, 2)
    _, fixed, top = calibrant.calibrate(y, p, method="platt").decisions.to_dicts()
    assert (top["changed"], top["kept_before"], top["tied_after"]) == (0, 500, 0)
    assert fixed["changed"] == fixed["kept_before"] - fixed["kept_after"] > 500
    assert fixed["predicted_before"] == approx(p[p >= 0.8].sum()) and fixed[
        "realised_before"
    ] == approx(y[p >= 0.8].sum())
    assert fixed["predicted_after"] == approx(fixed["realised_after"], rel=0.03)
    assert calibrant.calibrate(y, p, method="isotonic").decisions["tied_after"][-1] > 0


def test_a_bias_reports_the_classes_that_it_changes():
    y, z = class_sample(4_000, 3)
    found = calibrant.calibrate(y, z + np.array([2, 0, 0]), scale="logit")
    assert found.method == "temperature-bias" and found.costs["classes_changed"] > 400


@pytest.mark.parametrize("shape", decisions.SHAPES)
def test_the_threshold_keeps_its_promise(shape):
    assert decisions.independent(200, 1_000, shape, peer=False)["broken"] <= 0.05


@pytest.mark.parametrize("shape", ["rising", "steep"])
def test_the_threshold_keeps_as_much_as_mapie(shape):
    found = decisions.independent(10, 5_000, shape)
    assert found["kept"] >= 0.95 * found["mapie"] > 0


def test_the_threshold_with_wholly_wrong_groups():
    assert max(decisions.grouped(200, groups, 0.89) for groups in (20, 50)) <= 0.05
    assert decisions.grouped(20, 1_000, 0.97) >= 0.8


def test_29_faultless_groups_are_the_fewest_that_prove_09():
    def certify(groups):
        return calibrant.threshold(
            np.ones(groups * 50),
            np.full(groups * 50, 0.9),
            precision=0.9,
            groups=np.arange(groups).repeat(50),
        )

    assert certify(29).threshold == 0.9 and "equally" in certify(29).notes[0]
    assert certify(28).threshold is None and "28 groups are too few" in certify(28).finding


def test_grouped_precision_is_the_mean_over_groups():
    y, p = sample(20_000)
    rng = np.random.default_rng(0)
    group, w = rng.integers(2_000, size=len(y)), rng.random(len(y))
    found = calibrant.threshold(y, p.round(2), precision=0.7, groups=group, weights=w)
    kept = p.round(2) >= found.threshold
    each = [
        np.average(y[kept & (group == g)], weights=w[kept & (group == g)])
        for g in np.unique(group[kept])
    ]
    assert (found.precision, found.kept) == (
        approx(np.mean(each)),
        approx(np.average(kept, weights=w)),
    )


def test_same_ranking_with_shifted_scores():
    found = calibrant.compare([0, 1], [0.2, 0.8], [0.1, 0.4], cutoffs=[0.5])
    assert found.differences["auroc"] == 0
    assert found.decisions.select("recall_a", "recall_b").row(0) == (1, 0)


@pytest.mark.parametrize("rows", [5_000, 160_000])
def test_the_paired_interval_agrees_with_the_textbook_one(rows):
    y, p = sample(rows)
    worse = expit(1.5 * logit(p))
    found, each = calibrant.compare(y, p, worse), (worse - y) ** 2 - (p - y) ** 2
    low, high = found.intervals["brier"]
    assert (low + high) / 2 == approx(each.mean())
    assert (high - low) / 2 == approx(1.96 * each.std() / rows**0.5, rel=0.35)
    assert (
        "B is worse calibrated" in found.finding
        and np.isfinite(list(found.intervals.values())).all()
    )


@pytest.mark.parametrize(
    ("y", "p", "advice"),
    [
        (sample()[0], 1 - sample()[1], "ranks backwards"),
        ([1, 0, 1, 1, 0], [0.9, 0.8, 0.7, 0.99, 0.2], "too few"),
    ],
)
def test_retraining_is_advised_only_when_the_data_rule_out_a_ranking(y, p, advice):
    finding = calibrant.calibrate(y, p).finding
    assert advice in finding and "retraining" not in finding


@pytest.mark.parametrize("outcome", [0, 1])
@pytest.mark.parametrize("method", ["auto", "isotonic"])
def test_one_outcome_gets_no_calibrator(outcome, method):
    y, p = sample(200)
    with pytest.raises(InputError, match="same outcome"):
        calibrant.calibrate(np.full(200, outcome), p, method=method)
    with pytest.raises(InputError, match="same outcome"):
        calibrant.calibrate(y, p, method=method, weights=y == outcome)


def test_a_ranking_that_its_interval_shows_is_not_denied():
    steps = []
    for seed in range(40):
        rng, rows = np.random.default_rng(seed), (200, 2_000)[seed % 2]
        p = rng.uniform(0.6, 1, rows)
        found = calibrant.audit(rng.random(rows) < 0.5 + 10 / rows**0.5 * (p - 0.8), p)
        if not found.informative and found.intervals["auroc"][0] > 0.5:
            steps.append(found.next_step)
    assert {step.partition(" (AUROC")[0] for step in steps} == {
        "It ranks the cases",
        "Its ranking is weak",
    }


def test_a_few_rows_get_no_interval_on_a_difference():
    found = calibrant.compare([0, 1], [0.2, 0.8], [0.6, 0.4]).to_dict()
    assert found["intervals"]["ece"] is None and any("too few" in note for note in found["notes"])


def test_a_fold_may_have_no_weight():
    y, p = sample(1_000, 2)
    group = np.arange(1_000) % 5
    found = calibrant.calibrate(y, p, method="platt", groups=group, weights=group > 0)
    assert found.before["brier"] == approx(np.mean((p - y)[group > 0] ** 2))
    assert found.costs["auroc_change"] == approx(0, abs=1e-12)
