"""What one real `calibrant run quick` leaves behind. These tests share that run."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.metrics import roc_auc_score
from support import TINY, mlflow_runs

from calibrant.calibrators import load

pytestmark = pytest.mark.xdist_group("quick")


def children(store):
    return [run for run in mlflow_runs(store) if "variant" in run.data.params]


def folder_of(run):
    return Path(run.info.artifact_uri.removeprefix("file://"))


def test_each_head_learns_its_own_target(quick):
    _, result = quick
    found = result["variants"]
    assert (result["trained"], result["reused"]) == (9, 0) and Path(result["report"]).is_file()
    assert [found[name]["verdict"] for name in ("present", "visible", "quality")] == [
        "overconfident",
        "overconfident",
        "underconfident",
    ]
    assert [found[name]["ece"] for name in ("present", "visible", "quality")] == approx(
        [0.53, 0.13, 0.04], abs=0.02
    )
    assert (
        found["visible"]["confidence_visible"],
        found["visible"]["confidence_removed"],
    ) == approx((0.83, 0.25), abs=0.03)
    assert (
        found["present"]["calibrated/ece"] < 0.02
        and found["present"]["calibrated/brier"] > found["quality"]["calibrated/brier"]
    )


def test_runs_are_comparable_and_complete(quick):
    store, result = quick
    runs = children(store)
    assert len(runs) == 9 and {run.info.status for run in mlflow_runs(store)} == {"FINISHED"}
    assert len({frozenset(run.data.metrics) for run in runs}) == 1
    visible = []
    for run in runs:
        assert (
            run.data.tags["mlflow.parentRunId"] == result["run_id"]
            and run.data.params["train.steps"] == "100"
        )
        assert {
            "device",
            "version.torch",
            "version.calibrant",
            "prefect.flow_run_id",
        } <= run.data.tags.keys()
        assert {"loss/location", "platt/ece", "gap_high"} <= run.data.metrics.keys()
        folder = folder_of(run)
        assert {path.stem for path in folder.glob("*.png")} == {
            "reliability",
            "visibility",
            "error",
            "examples",
        }
        table = pl.read_parquet(folder / "predictions.parquet")
        assert run.data.metrics["auroc"] == approx(
            roc_auc_score(table["error"] < 2, table["logit"])
        )
        assert (folder / "weights.safetensors").is_file()
        visible.append(table["visible"].to_numpy())
    assert len(visible[0]) == 20_000 and (np.array(visible) == visible[0]).all()
    assert not [path for path in store.rglob("*") if path.suffix in (".pkl", ".pickle")]


def test_the_predictions_alone_tell_which_question_each_head_answers(quick, cli):
    for run in children(quick[0]):
        options = [
            "--score",
            "logit",
            "--scale",
            "logit",
            "--error",
            "error",
            "--within",
            2,
            "--visible",
            "visible",
        ]
        found = cli("audit", folder_of(run) / "predictions.parquet", *options, "--json").json
        assert found["behaves_like"] == run.data.params["variant"].replace("quality", "right")
        assert found["metrics"]["ece"] == run.data.metrics["ece"]


def test_a_copied_store_keeps_its_plots_and_its_models_match_the_calibrators(
    quick, store, cli, prefect
):
    import mlflow

    shutil.copytree(quick[0], store)
    assert cli("run", "quick", *TINY).code == 0
    run = next(r for r in children(store) if r.info.run_name == "visible seed 1")
    assert folder_of(run).is_relative_to(store) and (folder_of(run) / "reliability.png").is_file()
    table = pl.read_parquet(folder_of(run) / "predictions.parquet").to_pandas()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{store}/mlflow.db")
        assert all(
            str(store) in model.artifact_location
            for model in mlflow.search_logged_models([run.info.experiment_id], output_format="list")
        )
        for method in ("temperature", "platt", "isotonic"):
            model = mlflow.pyfunc.load_model(f"runs:/{run.info.run_id}/{method}")
            expected = load(folder_of(run) / f"calibrators/{method}.json").predict(table["logit"])
            assert (model.predict(table) == expected).all() and (
                model.predict(table["logit"].to_numpy()) == expected
            ).all()
