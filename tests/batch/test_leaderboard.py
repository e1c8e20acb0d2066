"""The quick form of benchmarks/leaderboard.py, and the noise against references."""

import leaderboard as simulation
import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from support import sample

import calibrant
from calibrant.analyses.audit import Audit
from calibrant.batch import wording
from calibrant.batch.leaderboard import Entrant, Leaderboard
from calibrant.batch.scoring import Scores, score
from calibrant.data.identity import Identity
from calibrant.data.predictions import Predictions
from calibrant.stats.figures import measure
from calibrant.stats.noise import Noise, noise_of


@pytest.mark.parametrize("name", simulation.TIES)
def test_a_model_as_good_as_any_is_seldom_left_out(name):
    runs = [simulation.trial(simulation.TIES[name], run, (2, 4), (1, 2, 3)) for run in range(60)]
    assert np.mean(runs, 0)[..., 0].max() <= 0.05


@pytest.mark.parametrize("name", simulation.GAPS)
def test_a_worse_model_is_ruled_out(name):
    runs = [simulation.trial(simulation.GAPS[name], run, (4,), (3,)) for run in range(20)]
    assert np.mean(runs, 0)[0, 0, 1] > 0.9


def board(values, with_seeds=True, figure="brier"):
    quiet = Noise(np.zeros(64), 1e6)
    entrants = [
        Entrant(model, (), Scores({figure: value}, {figure: quiet}, "same"))
        for model, own in values.items()
        for value in own
    ]
    return Leaderboard.of(entrants, figure, with_seeds=with_seeds)


def test_the_seeds_part_is_no_narrower_than_games_howell():
    rng = np.random.default_rng(0)
    values = {
        name: list(rng.normal(mean, 0.01, 5))
        for name, mean in zip("abc", (0.1, 0.2, 0.3), strict=True)
    }
    reference = stats.tukey_hsd(*values.values(), equal_var=False).confidence_interval()
    found = board(values).comparisons()
    for (a, b), (low, high) in zip(
        ((0, 1), (0, 2), (1, 2)), found["low", "high"].rows(), strict=True
    ):
        width = reference.high[b, a] - reference.low[b, a]
        assert 0.85 * width < high - low < 1.6 * width
        assert (low + high) / 2 == pytest.approx((reference.high[b, a] + reference.low[b, a]) / 2)


def test_the_rows_part_matches_a_paired_bootstrap():
    (y, p), rng = sample(4_000), np.random.default_rng(1)
    q = (p + rng.normal(0, 0.1, len(p))).clip(0.01, 0.99)
    noises = []
    for scores in (p, q):
        rows = Predictions.check(y, scores)
        noises.append(noise_of(rows, measure(rows).metrics, Identity(""), 10, "width"))
    figures = {"brier": lambda y, p: np.mean((y - p) ** 2), "auroc": roc_auc_score}
    draws = rng.integers(len(y), size=(200, len(y)))
    for name, figure in figures.items():
        spread = np.std([figure(y[d], q[d]) - figure(y[d], p[d]) for d in draws])
        ours = np.linalg.norm(noises[1][name].parts - noises[0][name].parts)
        assert ours == pytest.approx(spread, rel=0.25)


def test_one_seed_rules_nothing_out_and_says_so():
    values = {"a": [0.1], "b": [0.3]}
    found = board(values)
    assert found.contests[0].best == ["a", "b"] and "too few" in wording.cautions(found)[0]
    assert "lucky seed" in wording.findings(found)[0]
    assert board(values, with_seeds=False).contests[0].best == ["a"]
    assert board({"a": [0.1, 0.101, 0.102], "b": [0.3]}).contests[0].best == ["a"]


def test_directions_and_figures_that_are_not_finite():
    assert board({"a": [0.7], "b": [0.9]}, False, "auroc").comparisons()["a"][0] == "b"
    rows = board({"a": [np.inf], "b": [0.4], "c": [np.nan]}, False, "log_loss").rows
    assert [(row["model"], row["best"]) for row in rows] == [("b", True), ("a", False), ("c", None)]


def of_frames(frames, **columns):
    entrants = [
        Entrant(name, (), score(calibrant.read(frame, score="p", **columns), Audit())[1])
        for name, frame in frames.items()
    ]
    return Leaderboard.of(entrants, "brier", with_seeds=False)


@pytest.mark.parametrize("form", ["sorted", "counted"])
def test_rows_whose_order_follows_the_score_are_not_paired_by_place(form):
    rng, ruled_out = np.random.default_rng(0), 0
    for _ in range(60):
        signs = rng.choice([-1, 1], (2, 2_000))
        y, frames = rng.random(2_000) < 0.5 + 0.2 * signs.sum(0), {}
        for name, sign in zip("ab", signs, strict=True):
            frame = pl.DataFrame({"p": 0.5 + 0.2 * sign, "y": y})
            frames[name] = (frame.group_by("y", "p").len("n") if form == "counted" else frame).sort(
                "y", "p"
            )
        counts = {"count": "n"} if form == "counted" else {}
        ruled_out += len(of_frames(frames, label="y", **counts).contests[0].best) == 1
    assert ruled_out <= 6


def test_a_model_that_is_surely_wrong_is_not_called_the_best():
    rng = np.random.default_rng(0)
    frames = {
        name: pl.DataFrame({"p": np.full(2_000, rate), "right": rng.random(2_000) < rate})
        for name, rate in (("chance", 0.1), ("good", 0.75))
    }
    [said] = wording.findings(of_frames(frames, correct="right"))
    assert "the best" not in said and "--rank accuracy" in said and "and good 7" in said


@pytest.mark.parametrize("more", [{}, {"group": "g"}])
def test_ids_pair_the_rows_that_are_shared(more):
    y, p = sample(5_000)
    a = pl.DataFrame({"p": p, "y": y}).with_row_index("id").with_columns(g=pl.col("id") // 5)
    b = a.with_columns(pl.col("p") * 0.97).sample(4_990, shuffle=True, seed=0)
    paired, apart = (
        of_frames({"a": a, "b": b}, label="y", **more, **ids).comparisons().row(0, named=True)
        for ids in ({"id": "id"}, {})
    )
    assert paired["high"] - paired["low"] < (apart["high"] - apart["low"]) / 5
