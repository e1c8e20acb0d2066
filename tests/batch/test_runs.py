"""Getting results back out of MLflow."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from support import TINY, mlflow_runs

import calibrant
from calibrant.conf.loader import load
from calibrant.study import held_out

pytestmark = pytest.mark.usefixtures("prefect")


def test_runs_are_listed_filtered_and_ranked(cli, files):
    assert "There are no runs" in cli("runs").out
    command = [*files(["sharp", "blurred"], 2), "--json"]
    first, second = cli(*command).json, cli(*command, "--fail-if", "ece>0").json

    def listed(*arguments):
        return cli("runs", *arguments, "--json").json["runs"]

    assert [(r["run_id"], r["status"]) for r in listed()] == [
        (second["run_id"], "tripped"),
        (first["run_id"], "finished"),
    ]
    assert len(listed(second["run_id"][:6])) == 8
    test = [file for file in first["files"] if file["split"] == "test"]
    for name, sign in (("brier", 1), ("auroc", -1)):
        ranked = listed("--where", "split=test", "--rank", name)
        assert [run[name] for run in ranked] == sorted(
            (f[name] for f in test), key=lambda v: sign * v
        )
    assert {run["model"] for run in listed("--where", "auroc<0.8", "--where", "seed>0")} == {
        "blurred"
    }
    assert len(listed("--rank", "ece", "--limit", 3)) == 3 and not listed(
        "--where", "model=x' OR 1"
    )
    assert 'Did you mean "brier"' in cli("runs", "--rank", "bier").err
    assert "children" in cli("compare", first["run_id"], second["run_id"]).err
    assert calibrant.runs(where="status=tripped")["run_id"].to_list() == [second["run_id"]]


@pytest.mark.parametrize("more", [[], ["--group", "g", "--weight", "w"], ["--count", "w"]])
def test_a_runs_predictions_give_its_audit_again(cli, preds, more):
    preds(strength=2, g=np.arange(2_000) // 4, w=np.arange(2_000) % 3 + 1)
    first = cli(
        "audit", "preds.csv", "--score", "p", "--label", "y", *more, "--track", "--json"
    ).json
    again = cli("audit", first["run_id"], "--json").json
    assert again["metrics"] == pytest.approx(first["metrics"], nan_ok=True)
    assert again["intervals"]["brier"] == pytest.approx(first["intervals"]["brier"])
    assert cli("audit", first["run_id"], "--score", "p").code == 2


def test_runs_are_paired_only_on_the_same_cases_and_keep_no_id(cli, preds, store):
    names = [f"patient-{number}" for number in range(2_000)]
    preds("a.csv", who=names), preds("other.csv", seed=1, who=names)
    pl.read_csv(preds("b.csv", strength=1.5, who=names)).reverse().write_csv("b.csv")
    columns = ["--score", "p", "--label", "y", "--id", "who", "--json"]
    found = cli("evaluate", "{model}.csv", *columns).json["files"]
    a, b, other = (file["run_id"] for file in found)
    of_runs, of_files = (
        cli("compare", a, b, "--json").json,
        cli("compare", "a.csv", "b.csv", *columns).json,
    )
    assert of_runs["paired"] and of_runs["intervals"]["brier"] == pytest.approx(
        of_files["intervals"]["brier"]
    )
    assert not cli("compare", a, other, "--json").json["paired"]
    logged = pl.read_parquet(store / f"artifacts/{a}/artifacts/predictions.parquet")
    assert logged.columns == ["probability", "outcome", "case"] and logged["case"].max() == 1_999


def test_a_rerun_replaces_no_calibrator(cli, preds):
    arguments = ["calibrate", preds(strength=2), "--score", "p", "--label", "y", "--json"]
    first = cli(*arguments, "--out", "cal.json", "--register", "live").json
    Path("cal.json").write_text("newer")
    again = cli("rerun", first["run_id"][:8], "--json").json
    assert again["parameters"] == first["parameters"] and "registered" not in again
    assert Path("cal.json").read_text() == "newer"


def test_a_study_has_a_leaderboard_and_gives_back_its_networks(cli, store):
    settings = ["quick", *TINY[:2], "seeds=[0,1]", "variants=[present,quality]"]
    found = cli("run", *settings, "--json").json
    assert [row["model"] for row in found["leaderboard"]] == ["quality", "present"]
    assert found["leaderboard"][0]["best"]
    assert found["leaderboard"][0]["ece"] == found["variants"]["quality"]["ece"]

    network = calibrant.load_network(found["run_id"], variant="quality", seed=1)
    children = {r.info.run_name: r.info.run_id for r in mlflow_runs(store)}
    own = children["quality seed 1"]
    logged = pl.read_parquet(store / f"artifacts/{own}/artifacts/predictions.parquet")
    with torch.no_grad():
        _, scores = network(held_out.generate(load(settings)).test[0].inputs.float())
    np.testing.assert_allclose(scores[:, 0], logged["logit"], atol=1e-4)
    with pytest.raises(calibrant.InputError, match="has 2 such networks"):
        calibrant.load_network(found["run_id"], variant="quality")

    compared = cli("compare", children["present seed 1"], own, "--json").json
    assert compared["paired"] and compared["differences"]["ece"] < 0
    again = cli("rerun", own, "--json").json
    [first] = (run.data.metrics["ece"] for run in mlflow_runs(store) if run.info.run_id == own)
    assert again["reused"] == 1 and again["variants"]["quality"]["ece"] == first
    assert compared["b"]["ece"] == pytest.approx(first, rel=1e-13)  # it sums in another order
