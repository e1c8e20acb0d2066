"""One suite over every metric, then independent references."""

import doctest

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from pytest import approx
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax
from scipy.stats import norm
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from support import class_sample, sample

import calibrant
from calibrant import InputError, metrics
from calibrant.stats.figures import METRICS

Y, P = sample(3_000, 1.5)
W = np.random.default_rng(1).integers(0, 4, len(Y))
every_metric = pytest.mark.parametrize("name", METRICS)


@every_metric
def test_row_order_and_input_type_do_not_matter(name):
    metric, rows = getattr(metrics, name), np.random.default_rng(2).permutation(len(Y))
    expected = approx(metric(Y, P), abs=1e-6)
    assert metric(Y[rows], P[rows]) == expected
    for convert in (
        list,
        pl.Series,
        pd.Series,
        torch.tensor,
        lambda a: a[:, None],
        lambda a: a.astype(">f8"),
    ):
        assert metric(convert(Y), convert(P)) == expected
    assert metric(Y > 0, torch.tensor(P, requires_grad=True)) == expected
    assert metric(Y, logit(P), scale="logit") == expected
    assert calibrant.audit(Y, P).metrics[name] == expected


@every_metric
@pytest.mark.parametrize("factor", [1, 1e-200, 1e200])
def test_weights_count_as_repeats(name, factor):
    metric = getattr(metrics, name)
    expected = approx(metric(Y.repeat(W), P.repeat(W)), abs=1e-4 if name == "aurc" else 1e-6)
    assert metric(Y, P, weights=W * factor) == expected
    assert calibrant.audit(Y, P, weights=W * factor).metrics[name] == expected


@pytest.mark.parametrize("name", sorted(set(METRICS) - {"brier", "unc"}))
def test_a_soft_label_is_a_mix_of_hard_ones(name):
    metric, soft = getattr(metrics, name), np.random.default_rng(3).beta(1 + 2 * P, 3 - 2 * P)
    mixed = metric(
        np.repeat([1, 0], len(P)), np.tile(P, 2), weights=np.concatenate([soft, 1 - soft])
    )
    assert metric(soft, P) == approx(mixed, abs=1e-6)


@every_metric
@pytest.mark.parametrize(
    ("y", "p", "weights"),
    [
        ([], [], None),
        ([0, 1], [0.5], None),
        ([0, np.nan], [0.5, 0.5], None),
        ([0, 2], [0.5, 0.5], None),
        ([0, -1], [0.5, 0.5], None),
        (["a", "b"], [0.5, 0.5], None),
        ([0, 1], [0.5, None], None),
        ([0, 1], [-0.1, 0.5], None),
        ([0, 1], [[0.5, 0.5], [0.9, 0.9]], None),
        ([0, 2], [[0.5, 0.5], [0.5, 0.5]], None),
        ([0, 1], [0.5, 0.5], [0, 0]),
        ([0, 1], [0.5, 0.5], [1, -1]),
    ],
)
def test_bad_input_is_refused(name, y, p, weights):
    with pytest.raises(InputError):
        getattr(metrics, name)(y, p, weights=weights)


@pytest.mark.parametrize("p", [P, P.round(1).clip(0.05, 0.95)], ids=["smooth", "tied"])
@pytest.mark.parametrize("w", [None, W + 0.5], ids=["equal", "weighted"])
def test_against_scikit_learn(p, w):
    assert metrics.auroc(Y, p, weights=w) == approx(sk.roc_auc_score(Y, p, sample_weight=w))
    assert metrics.brier(Y, p, weights=w) == approx(sk.brier_score_loss(Y, p, sample_weight=w))
    assert metrics.log_loss(Y, p, weights=w) == approx(sk.log_loss(Y, p, sample_weight=w))
    assert metrics.accuracy(Y, p, weights=w) == approx(
        sk.accuracy_score(Y, p >= 0.5, sample_weight=w)
    )
    fitted = IsotonicRegression().fit(p, Y, w).predict(p)
    mcb, dsc, unc = metrics.corp(Y, p, weights=w)
    assert unc - dsc == approx(sk.brier_score_loss(Y, fitted, sample_weight=w))
    assert mcb - dsc + unc == approx(metrics.brier(Y, p, weights=w))
    line = LogisticRegression(alpha=0, tol=1e-10).fit(logit(p)[:, None], Y, w)
    assert metrics.slope(Y, p, weights=w) == approx(line.coef_[0, 0], abs=1e-5)
    shift = brentq(lambda a: np.average(expit(logit(p) + a) - Y, weights=w), -5, 5)
    assert metrics.intercept(Y, p, weights=w) == approx(shift, abs=1e-6)


def test_several_classes_against_scikit_learn():
    y, logits = class_sample(strength=2)
    p, hot = softmax(logits, 1), np.eye(5)[y]
    for labels in (y, hot):
        for scores, scale in ((p, "probability"), (logits, "logit")):
            found = calibrant.audit(labels, scores, scale=scale)
            assert found.metrics["log_loss"] == approx(sk.log_loss(y, p))
            assert found.metrics["brier"] == approx(((p - hot) ** 2).sum(1).mean())
            assert found.metrics["auroc"] == approx(sk.roc_auc_score(p.argmax(1) == y, p.max(1)))
            assert found.metrics["ece"] == approx(metrics.ece(p.argmax(1) == y, p.max(1)))
            assert metrics.log_loss(labels, scores, scale=scale) == approx(
                found.metrics["log_loss"]
            )
    assert (found.verdict, found.classes["rows"].sum(), found.classes.height) == (
        "overconfident",
        len(y),
        5,
    )


def test_smooth_ece_is_its_own_bandwidth():
    width, grid = metrics.smooth_ece(Y, P), (np.arange(1_000)[:, None] + 0.5) / 1_000
    kernel = sum(norm.pdf(grid, centre, width) for centre in (P, -P, 2 - P))
    assert np.abs(kernel @ (P - Y)).mean() / len(P) == approx(width, rel=1e-3)


def test_equal_mass_bins_never_split_ties():
    p, y = np.repeat([0.2, 0.5, 0.8], [70, 10, 20]), np.arange(100) < 14
    assert calibrant.audit(y, p, binning="mass").bins["rows"].to_list() == [70, 10, 20]
    assert metrics.ece(y, p, binning="mass") == approx(0.05 + 0.16)


def test_risk_coverage():
    coverage, risk = metrics.risk_coverage([1, 0, 1, 1], [0.9, 0.8, 0.8, 0.1], question="correct")
    assert (coverage, risk) == (approx([0.25, 0.75, 1]), approx([0, 1 / 3, 0.25]))


@pytest.mark.parametrize("module", ["binned", "fitted", "ranking", "scores"])
def test_docstrings(module):
    result = doctest.testmod(getattr(metrics, module))
    assert result.attempted and not result.failed
