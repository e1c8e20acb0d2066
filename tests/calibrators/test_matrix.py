import numpy as np
import pytest
from pytest import approx
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from support import ROOT, class_sample

import calibrant
from calibrant import InputError, metrics
from calibrant.calibrators import Matrix, Temperature, Vector, load


def mixed(rows, seed, classes=4):
    """Labels, and logits in which the classes leak into each other."""
    y, z = class_sample(rows, classes, seed=seed)
    leak = np.eye(classes) + 0.3 * np.random.default_rng(7).normal(size=(classes, classes))
    return y, (z - z.mean(1, keepdims=True)) @ leak


def test_on_many_rows_a_matrix_is_multinomial_regression():
    y, z = mixed(40_000, 0)
    theirs = LogisticRegression(alpha=1e-6, tol=1e-8).fit(log_softmax(z, 1), y)
    ours = Matrix("logit").fit(z, y).predict(z)
    assert np.abs(ours - theirs.predict_proba(log_softmax(z, 1))).mean() < 0.004


@pytest.mark.parametrize("kind", [Vector, Matrix])
def test_on_few_rows_it_stays_near_a_temperature_that_is_enough(kind):
    (y, z), (new_y, new_z) = class_sample(300, 20, 2), class_sample(20_000, 20, 2, seed=1)
    ours, plain = (
        metrics.log_loss(new_y, each("logit").fit(z, y).predict(new_z))
        for each in (kind, Temperature)
    )
    assert ours < 1.01 * plain


@pytest.mark.parametrize("rows", [400, 20_000])
def test_auto_takes_a_matrix_where_classes_leak(rows):
    assert calibrant.calibrate(*mixed(rows, 0), scale="logit").method == "matrix"


def test_auto_cools_a_small_sample_that_is_too_sure():
    methods = [
        calibrant.calibrate(*class_sample(150, 5, 1.7, seed), scale="logit").method
        for seed in range(20)
    ]
    assert methods.count("none") <= 1


def test_many_classes_get_a_vector_in_place_of_a_matrix():
    y, z = class_sample(600, 200)
    tried = calibrant.calibrate(y, z, scale="logit").candidates["method"].to_list()
    assert tried == ["none", "temperature", "temperature-bias", "vector"]
    with pytest.raises(InputError, match="use the method vector"):
        Matrix("logit").fit(*class_sample(20, 1_001)[::-1])


@pytest.mark.parametrize("kind", [Vector, Matrix])
def test_exact_zeros_and_huge_logits(kind):
    y, z = mixed(4_000, 0)
    rounded = softmax(z, 1).round(2)
    after = kind().fit(rounded, y).predict(rounded)
    assert after.min() > 0 and after.sum(1) == approx(1)
    plain = kind("logit").fit(z, y).predict(z)
    assert kind("logit").fit(1e30 * z, y).predict(1e30 * z) == approx(plain, abs=1e-4)


def test_files_of_format_3_still_open():
    start = log_softmax(np.array([[2.0, 0], [-40, 0]]) / 2 + [0, 1], 1)
    features = np.maximum(start, -5)
    for name, added in (
        ("vector", features * [0.5, 0]),
        ("matrix", features @ [[0.5, 0], [0.25, 0]]),
    ):
        after = load(ROOT / f"tests/stored/v3/{name}.json").predict([[2, 0], [-40, 0]])
        assert after == approx(softmax(start + added + [0.1, 0], 1))


def test_a_class_that_no_row_has_is_named():
    y, z = class_sample(3_000, 4)
    found = calibrant.calibrate(y[y < 3], z[y < 3], scale="logit", classes=["a", "b", "c", "eel"])
    assert "No row has the class eel" in found.finding
