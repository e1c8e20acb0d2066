import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm

import calibrant


def keypoints(rows=8_000):
    """Errors and flags, and each question's true probability."""
    rng = np.random.default_rng(0)
    there, shown, width = rng.beta(8, 1, rows), rng.beta(2, 1, rows), rng.uniform(0.5, 4, rows)
    present = rng.random(rows) < there
    visible = present & (rng.random(rows) < shown)
    error = np.where(visible, rng.rayleigh(width), np.where(present, 50, np.nan))
    chances = {
        "present": there,
        "visible": there * shown,
        "right": there * shown * (1 - np.exp(-2 / width**2)),
    }
    return error, {"visible": visible, "present": present}, chances


@pytest.mark.parametrize("question", ["present", "visible", "right"])
def test_the_question_is_recognised(question):
    error, flags, chances = keypoints()
    assert (
        calibrant.audit_errors(error, chances[question], within=2, **flags).behaves_like == question
    )


def test_few_rows_cannot_tell():
    error, flags, chances = keypoints(15)
    assert (
        calibrant.audit_errors(error, chances["visible"], within=2, **flags).behaves_like
        == "inconclusive"
    )


def test_the_best_tolerance_is_the_one_that_the_score_was_made_for():
    error, flags, chances = keypoints()
    asked = calibrant.audit_errors(error, chances["right"], within=4, **flags).questions
    assert asked.best_within == approx(2, rel=0.1)
    assert asked.known_wrong.filter(cases="not visible")["mean_score"][0] == approx(
        chances["right"][~flags["visible"]].mean()
    )


def regression(seed, rows=4_000):
    rng = np.random.default_rng(seed)
    mean, std = rng.normal(size=rows), rng.uniform(0.5, 3, rows)
    return rng.normal(mean, std), mean, std


@pytest.mark.parametrize(("shrink", "verdict"), [(0.5, "overconfident"), (2, "underconfident")])
def test_intervals_of_the_wrong_width(shrink, verdict):
    y, mean, std = regression(0)
    half = norm.ppf(0.9) * std * shrink
    for found in (
        calibrant.audit_intervals(y, mean=mean, std=std * shrink),
        calibrant.audit_intervals(y, lower=mean - half, upper=mean + half, level=0.8),
    ):
        assert (found.verdict, found.factor) == (verdict, approx(1 / shrink, rel=0.05))
        assert found.metrics["held_out_coverage"] == approx(found.level, abs=0.005)


def test_honest_intervals_get_no_fault():
    audits = [
        calibrant.audit_intervals(y, mean=mean, std=std)
        for y, mean, std in (regression(seed, 500) for seed in range(100))
    ]
    assert np.mean([found.verdict in ("calibrated", "inconclusive") for found in audits]) >= 0.95
    assert (
        np.mean([low <= 1 <= high for low, high in (found.intervals["factor"] for found in audits)])
        >= 0.92
    )


def test_no_factor_can_widen_an_interval_of_no_width():
    found = calibrant.audit_intervals(
        np.arange(100), lower=np.zeros(100), upper=np.zeros(100), level=0.9
    ).to_dict()
    assert (
        found["metrics"]["factor"] is found["metrics"]["held_out_coverage"] is None
        and found["notes"]
    )
