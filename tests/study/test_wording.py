import numpy as np
import polars as pl
import pytest

from calibrant.batch.leaderboard import Entrant, Leaderboard
from calibrant.batch.scoring import Scores
from calibrant.conf.loader import load
from calibrant.stats.noise import Noise
from calibrant.study import held_out, wording


def networks(seeds=3, ece=(0.04, 0.13, 0.53), removed=(0.05, 0.25, 1.0), good_rate=0.47):
    rng = np.random.default_rng(0)
    return pl.DataFrame(
        {
            "variant": name,
            "ece": mean + rng.normal(0, 0.004),
            "confidence_removed": said,
            "good_rate": good_rate,
            "images": 20_000,
        }
        for name, mean, said in zip("abc", ece, removed, strict=True)
        for _ in range(seeds)
    )


def lead(rows):
    rng, entrants = np.random.default_rng(0), []
    for variant, ece in rows.select("variant", "ece").rows():
        noise = Noise(rng.normal(0, 0.003 / 8, 64), 20_000)
        entrants.append(Entrant(variant, (), Scores({"ece": ece}, {"ece": noise}, "the same")))
    board = Leaderboard.of(entrants, "ece", with_seeds=True)
    return " ".join(
        wording.conclusion(rows, board, 2)
        + wording.cautions(rows, load(["digits", "eval.images=20000"]))
    )


def test_a_clear_winner_and_its_cause():
    said = lead(networks())
    assert 'The "a" head is the best' in said and "point was removed it says 1.00" in said


def test_no_cause_is_offered_that_the_figures_do_not_show():
    said = lead(networks(removed=(0.20, 0.2, 0.19)))
    assert "further off" in said and "removed" not in said and "target" not in said


@pytest.mark.parametrize("rows", [networks(seeds=2), networks(ece=(0.04, 0.045, 0.5))])
def test_no_winner_is_named_from_noise(rows):
    assert "closest" not in lead(rows) and "lowest ECE" in lead(rows)


def test_positions_in_the_wrong_units_have_no_winner():
    said = lead(networks(ece=(0, 0.1, 0.2), good_rate=1.0))
    assert "The a head" not in said and "eval.good_within" in said


@pytest.mark.parametrize("rows", ["torch.randint(300, (count,), generator=rng)", "slice(count)"])
def test_a_finite_source_is_used_once(rows, tmp_path, monkeypatch):
    name = f"finite_{len(rows)}"
    (tmp_path / f"{name}.py").write_text(
        "import torch\n"
        "FILES = torch.rand(300, 1, 32, 32, generator=torch.Generator().manual_seed(0))\n"
        "def images(count, rng, split):\n"
        f"    drawn = FILES[{rows}]\n"
        "    return drawn, 30 * drawn[:, 0, 0, :2], drawn[:, 0, 1, 0] > 0.4\n"
    )
    monkeypatch.chdir(tmp_path)
    images = held_out.generate(load(["quick", f"data.source={name}:images", "eval.images=20000"]))
    for [split] in (images.test, images.calibration):
        assert len(split.inputs) == len(split.position.unique(dim=0)) == 300
    assert "300 distinct test images" in lead(networks().with_columns(images=300))
