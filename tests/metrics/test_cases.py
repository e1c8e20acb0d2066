"""Small inputs with known answers. Each is a fault that other tools have had."""

import numpy as np
import pytest
from pytest import approx

import calibrant
from calibrant import InputError, metrics


@pytest.mark.parametrize(
    ("p", "y", "weights", "expected"),
    [
        pytest.param([0.85, 0.95, 1, 1], [1, 1, 0, 1], None, 0.275, id="a score of 1"),
        pytest.param([0, 0.06], [1, 0], None, 0.47, id="a score of 0"),
        pytest.param([0.3, 0.35], [1, 0], None, 0.525, id="on an edge"),
        pytest.param(np.float32([0.3, 0.35]), [1, 0], None, 0.175, id="float32 is past the edge"),
        pytest.param([0.25, 0.25, 0.75, 0.75], [1, 0, 1, 1], None, 0.25, id="positive class"),
        pytest.param(
            [[0.75, 0.25]] * 2 + [[0.25, 0.75]] * 2, [1, 0, 1, 1], None, 0, id="top label"
        ),
        pytest.param([0.25, 0.75], [0.3, 0.6], None, 0.1, id="soft labels"),
        pytest.param([0.25, 0.25], [1, 0], [1, 3], 0, id="weights"),
    ],
)
def test_ece(p, y, weights, expected):
    assert metrics.ece(y, p, weights=weights) == approx(expected, abs=1e-7)
    assert calibrant.audit(y, p, weights=weights).metrics["ece"] == approx(expected, abs=1e-7)


def test_saturated_logits_keep_their_order():
    found = calibrant.audit([0, 0, 1, 1], [40, 41, 42, 43], scale="logit").metrics
    assert (found["auroc"], found["log_loss"]) == (1, approx(81 / 4))


def test_the_scale_is_never_guessed():
    logits = np.array([0.1, 0.4, 0.6, 0.9])
    expected = np.mean((1 / (1 + np.exp(-logits)) - [0, 0, 1, 1]) ** 2)
    assert metrics.brier([0, 0, 1, 1], logits, scale="logit") == approx(expected)


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ([0.15, 0.95, 1.02], "(?s)Row 2.*--scale raw"),
        ([0.15, np.nan, 0.95], "(?s)Row 1.*--drop-missing"),
    ],
)
def test_bad_scores_are_refused(p, message):
    with pytest.raises(InputError, match=message):
        metrics.ece([0, 1, 1], p)


def test_one_class():
    found = calibrant.audit([1, 1], [0.7, 0.9]).to_dict()
    assert [found["metrics"][n] for n in ("ece", "log_loss", "auroc")] == [
        approx(0.2),
        approx(0.23102, abs=1e-5),
        None,
    ]
    assert any("auroc" in note and "same outcome" in note for note in found["notes"])


def test_certain_mistakes_make_the_log_loss_infinite_and_are_counted():
    found = calibrant.audit([0, 0, 1, 1], [1, 1, 1, 0.5])
    assert found.metrics["log_loss"] == np.inf
    assert "log_loss is infinite: 2 wrong rows scored exactly 0 or 1." in found.notes


@pytest.mark.parametrize(("kind", "rows"), [(np.float16, 100_000), (np.float32, 1_000_000)])
@pytest.mark.parametrize("metric", [metrics.ece, metrics.brier, metrics.log_loss, metrics.auroc])
def test_sums_are_float64(kind, rows, metric):
    rng = np.random.default_rng(0)
    p, y = rng.uniform(0.01, 0.99, rows).astype(kind), rng.integers(2, size=rows)
    assert metric(y.astype(kind), p) == approx(metric(y, p.astype(np.float64)), rel=1e-12)


def test_a_constant_score_is_not_cured():
    y, p = np.arange(100) < 47, np.full(100, 0.9999)
    found = calibrant.audit(y, p, question="correct")
    assert (found.metrics["ece"], found.informative, found.verdict) == (
        approx(0.5299),
        False,
        "overconfident",
    )
    assert "only retraining adds information" in calibrant.calibrate(y, p).finding


@pytest.mark.parametrize(
    ("strength", "expected", "verdict"),
    [
        (1, (-0.0012, 0.0007, 0.2004), "calibrated"),
        (2, (-0.0964, 0.0945, 0.2130), "overconfident"),
        (0.5, (0.1092, -0.1069, 0.2092), "underconfident"),
    ],
)
def test_sharpening(strength, expected, verdict):
    from calibrant.conf.schema import Sharpening
    from calibrant.study.sharpening import sharpen

    row = sharpen(Sharpening(), strength).row()
    assert (row["gap_low"], row["gap_high"], row["brier"]) == approx(expected, abs=5e-5)
    assert (row["verdict"], row["temperature"]) == (verdict, approx(strength, rel=0.02))
