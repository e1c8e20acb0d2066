import json

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from support import ROOT, class_sample, sample

from calibrant import InputError, metrics
from calibrant.calibrators import (
    METHODS,
    Beta,
    Isotonic,
    Matrix,
    Platt,
    Temperature,
    TemperatureBias,
    load,
)

BINARY = [kind for name, kind in METHODS.items() if kind.binary and name != "none"]
Y, P = sample(4_000, 2)


@pytest.fixture(
    params=[
        *((kind, 1) for kind in BINARY),
        *((kind, 5) for kind in METHODS.values() if kind.multiclass and kind.method != "none"),
    ],
    ids=lambda p: f"{p[0].method}-{p[1]}",
)
def case(request):
    """An unfitted calibrator, and a function from a seed to overconfident labels and logits."""
    kind, classes = request.param

    def data(seed):
        if classes > 1:
            return class_sample(4_000, classes, 2, seed)
        y, p = sample(4_000, 2, seed)
        return y, logit(p)

    return kind("logit"), data


def test_it_helps_on_new_rows(case):
    calibrator, data = case
    (y, z), (new_y, new_z) = data(0), data(1)
    after = calibrator.fit(z, y).predict(new_z)
    assert calibrator.converged_ and after.shape == new_z.shape
    assert metrics.ece(new_y, after) < metrics.ece(new_y, new_z, scale="logit") / 2
    assert metrics.log_loss(new_y, after) < metrics.log_loss(new_y, new_z, scale="logit")


def test_weights_count_as_repeats_and_soft_labels_as_mixes(case):
    calibrator, data = case
    y, z = data(0)
    counts = np.random.default_rng(0).integers(0, 3, len(y))
    repeated = clone(calibrator).fit(z.repeat(counts, 0), y.repeat(counts)).predict(z)
    # Only the isotonic end steps and the bias's prior depend on the number of rows.
    loose = 0.02 if isinstance(calibrator, Isotonic | TemperatureBias) else 1e-6
    loose = 0.05 if isinstance(calibrator, Matrix) else loose  # it has the most priors
    assert clone(calibrator).fit(z, y, sample_weight=counts / 7).predict(z) == approx(
        repeated, abs=loose
    )
    other = np.roll(y, 1)
    hot = (lambda labels: labels) if z.ndim == 1 else (lambda labels: np.eye(5)[labels])
    soft = clone(calibrator).fit(z, 0.8 * hot(y) + 0.2 * hot(other)).predict(z)
    mixed = clone(calibrator).fit(
        np.concatenate([z, z]), np.append(y, other), np.repeat([0.8, 0.2], len(y))
    )
    assert soft == approx(mixed.predict(z), abs=loose)


def test_it_is_the_same_after_saving(case, tmp_path):
    calibrator, data = case
    y, z = data(0)
    calibrator.fit(z, y).save(tmp_path / "cal.json")
    assert (load(tmp_path / "cal.json").predict(z) == calibrator.predict(z)).all()
    assert (tmp_path / "cal.json").stat().st_size < 8_000


def test_estimator_conventions(case):
    calibrator, data = case
    y, z = data(0)
    assert clone(calibrator.fit(z, y)).get_params() == {"scale": "logit"}
    assert cross_val_predict(calibrator, z, y, cv=2).shape == z.shape
    with pytest.raises(NotFittedError):
        clone(calibrator).predict(z)
    with pytest.raises(InputError, match="shape"):
        calibrator.predict(np.zeros((3, 4)))
    with pytest.raises(InputError, match="NaN"):
        calibrator.predict(z * np.nan)


@pytest.mark.parametrize("kind", BINARY)
def test_huge_raw_scores_fit_as_small_ones_do(kind):
    raw, y = (
        np.repeat([-2.0, -1, 1, 2], 10),
        np.tile(np.arange(10), 4) < np.repeat([1, 4, 6, 8], 10),
    )
    huge = kind("raw").fit(raw * 1e6, y).predict(raw * 1e6)
    assert huge == approx(kind("raw").fit(raw, y).predict(raw), abs=1e-9)


@pytest.mark.parametrize("kind", BINARY)
def test_the_map_rises_and_covers_the_ends(kind):
    mapped = kind().fit(P, Y).predict(np.linspace(0, 1, 50_001))
    assert (np.diff(mapped) >= 0).all() and 0 < mapped[0] < mapped[-1] < 1


@pytest.mark.parametrize("rows", [4_000, 60_000])
def test_logistic_fits_against_scikit_learn(rows):
    y, p = sample(rows, 2)
    z = logit(p)[:, None]
    for kind, features, intercept in (
        (Temperature, z, False),
        (Platt, z, True),
        (Beta, np.c_[np.log(p), -np.log1p(-p)], True),
    ):
        oracle = LogisticRegression(
            alpha=0, tol=1e-12, fit_intercept=intercept, solver="newton-cholesky"
        ).fit(features, y)
        assert kind().fit(p, y).predict(p) == approx(oracle.predict_proba(features)[:, 1], abs=1e-6)


def test_isotonic_matches_scikit_learn_inside_its_end_steps():
    new = np.random.default_rng(0).random(100_000)
    oracle, ours = IsotonicRegression(out_of_bounds="clip").fit(P, Y), Isotonic().fit(P, Y)
    inner = (new > ours.scores_[2]) & (new < ours.scores_[-3])
    assert inner.mean() > 0.9
    assert ours.predict(new)[inner] == approx(oracle.predict(new)[inner], abs=1e-12)


def test_isotonic_never_claims_certainty():
    low, middle, high = Isotonic().fit([0.2, 0.4, 0.6], [0, 0, 1]).predict([0, 0.5, 0.7])
    assert 0 < low < middle < high < 1
    assert 0.5 < Isotonic().fit([0.2, 0.4], [1, 1]).predict([0.3])[0] < 1


@pytest.mark.parametrize(("top", "expected"), [(8, 3.8472), (1, 0.4809)])
def test_known_temperatures(top, expected):
    fitted = Temperature("logit").fit(np.float32([[top, 0, 0]] * 10), [0] * 8 + [1, 2])
    assert fitted.temperature_ == approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("z", "y"),
    [
        ([[2, 0, 0]] * 4, [1, 2, 1, 2]),
        ([[2, 0, 0]] * 4, [0] * 4),
        ([[0, 0]] * 2, [0, 1]),
        ([1, -1], [0, 1]),
        ([1, -1], [1, 0]),
        ([0, 0], [0, 1]),
    ],
)
def test_no_temperature_fits(z, y):
    with pytest.raises(InputError, match="No temperature fits"):
        Temperature("logit").fit(z, y)


def test_classes_absent_from_the_labels():
    _, z = class_sample(3_000, 100, 2)
    y = (z[:, :84] / 2 + np.random.default_rng(1).gumbel(size=(3_000, 84))).argmax(1)
    best = minimize_scalar(
        lambda t: -log_softmax(z / t, 1)[np.arange(len(y)), y].mean(),
        bounds=(0.1, 20),
        options={"xatol": 1e-9},
    )
    assert Temperature("logit").fit(z, y).temperature_ == approx(best.x, rel=1e-5)
    biased = TemperatureBias("logit").fit(z, y)
    assert biased.converged_ and -20 < biased.bias_[84:].max() < biased.bias_[:84].min()


def test_temperature_and_bias_against_a_general_optimiser():
    y, z = class_sample(5_000, 3, 2)
    z += [2, 0, -1]
    best = minimize(
        lambda v: -log_softmax(z * v[0] + [0, *v[1:]], 1)[np.arange(len(y)), y].mean(), [1, 0, 0]
    ).x
    assert TemperatureBias("logit").fit(z, y).predict(z) == approx(
        softmax(z * best[0] + [0, *best[1:]], 1), abs=1e-3
    )


def test_platt_leaves_calibrated_probabilities_alone():
    levels = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
    y = (np.arange(100) < 100 * levels[:, None] - 0.5).ravel()
    assert Platt().fit(levels.repeat(100), y).predict(levels) == approx(levels, abs=1e-6)


@pytest.mark.parametrize("kind", [Platt, Beta])
@pytest.mark.parametrize("y", [[0, 0, 1, 1], [1, 1, 1, 1]])
def test_separable_rows_are_reported_and_give_no_certainty(kind, y):
    fitted = kind().fit(p := [0.1, 0.3, 0.6, 0.8], y)
    assert (
        not fitted.converged_ and 0.05 < fitted.predict(p).min() <= fitted.predict(p).max() < 0.95
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "upgrade"),
        ({"ends": {"zero": 2, "one": None, "floor": 0, "ceiling": 1}}, "ends"),
        ({"ends": dict.fromkeys(["zero", "one", "floor", "ceiling"])}, "damaged"),
        ({"format": "other"}, "not a calibrator"),
        ({"method": "magic"}, "magic"),
        ({"parameters": {}}, "temperature"),
        ({"parameters": {"temperature": -1}}, "damaged"),
        ({"parameters": {"temperature": None}}, "damaged"),
        ({"scale": "percent"}, "scale"),
    ],
)
def test_a_bad_file_gets_a_clear_error(tmp_path, change, message):
    (tmp_path / "cal.json").write_text(json.dumps(Temperature().fit(P, Y).to_dict() | change))
    with pytest.raises(InputError, match=message):
        load(tmp_path / "cal.json")


@pytest.mark.parametrize(
    ("name", "score", "expected"),
    [
        ("none", [0.3], [0.3]),
        ("temperature", [2.0], [expit(1)]),
        ("platt", [0.5], [expit(-1)]),
        ("beta", [0.5], [expit(np.log(0.5) + 0.25)]),
        ("isotonic", [0.3], [0.2]),
        ("temperature-bias", [[2.0, 0.0]], [[0.5, 0.5]]),
    ],
)
def test_files_of_format_1_still_open(name, score, expected):
    assert load(ROOT / f"tests/stored/v1/{name}.json").predict(score) == approx(np.array(expected))


@pytest.mark.parametrize(
    ("name", "score", "expected"),
    [
        ("platt", [0, 1e-9, 0.5, 1], [0.01, 0.01, expit(-1), 0.4]),
        ("temperature", [[0.8, 0.2, 0], [1, 0, 0]], [[0.5552, 0.2776, 0.1672], [0.9, 0.05, 0.05]]),
    ],
)
def test_files_of_format_2_still_open(name, score, expected):
    assert load(ROOT / f"tests/stored/v2/{name}.json").predict(score) == approx(
        np.array(expected), abs=1e-4
    )


@pytest.mark.parametrize("kind", [Temperature, Platt, Beta])
def test_exact_ends_are_fitted_apart_and_keep_the_order(kind, tmp_path):
    p = P.round(2)
    inner = (p > 0) & (p < 1)
    fitted = kind().fit(p, Y)
    assert not inner.all() and fitted.parameters == approx(
        kind().fit(p[inner], Y[inner]).parameters
    )
    fitted.save(tmp_path / "cal.json")
    mapped = load(tmp_path / "cal.json").predict(np.linspace(0, 1, 5_001))
    assert (np.diff(mapped) >= 0).all() and 0.01 < mapped[0] < mapped[-1] < 0.99


def test_scores_that_are_all_0_or_1_get_their_rates():
    p = P.round()
    assert Platt().fit(p, Y).predict([0, 1]) == approx([Y[p == 0].mean(), Y[p == 1].mean()])


def test_counts_are_repeats(case):
    calibrator, data = case
    y, z = data(0)
    counts = np.random.default_rng(0).integers(0, 50, len(y))
    repeated = clone(calibrator).fit(z.repeat(counts, 0), y.repeat(counts)).predict(z)
    assert calibrator.fit(z, y, counts=counts).predict(z) == approx(repeated, abs=1e-4)
