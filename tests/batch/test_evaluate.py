"""A batch, through its flow and MLflow."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn.metrics import brier_score_loss, log_loss
from support import background, class_sample, mlflow_runs, until

import calibrant

pytestmark = pytest.mark.usefixtures("prefect")


def without_ids(rows):
    return [{k: v for k, v in row.items() if k not in ("run_id", "reused")} for row in rows]


def test_a_parent_a_child_for_each_file_and_figures_that_agree_with_references(cli, files, store):
    found = cli(*files(), "--fit", "split=val", "--json").json
    assert (found["evaluated"], found["reused"], len(found["files"])) == (24, 0, 24)

    test = {row["model"]: row for row in found["leaderboard"] if row["split"] == "test"}
    assert {model for model, row in test.items() if row["best"]} == {"sharp", "twin"}
    frames = [pl.read_parquet(f"preds/loud/{seed}/test.parquet") for seed in range(3)]
    briers = [brier_score_loss(frame["y"], frame["p"]) for frame in frames]
    assert test["loud"]["brier"] == pytest.approx(np.mean(briers))
    assert test["loud"]["spread"]["brier"] == pytest.approx(np.std(briers, ddof=1))
    assert "seed" not in test["loud"] and test["loud"]["calibrated/ece"] < test["loud"]["ece"] / 2

    fitting, scored = (
        calibrant.read(f"preds/loud/1/{split}.parquet", score="p", label="y")
        for split in ("val", "test")
    )
    alone = calibrant.calibrate(fitting, test=scored)
    own = {f["split"]: f for f in found["files"] if (f["model"], f["seed"]) == ("loud", "1")}
    assert own["test"]["calibrated/brier"] == pytest.approx(alone.after["brier"])
    assert own["val"]["calibrated/brier"] is None
    assert own["test"]["verdict"] == calibrant.audit(scored).verdict == "overconfident"

    runs = {run.info.run_id: run for run in mlflow_runs(store)}
    parents = [run.data.tags.get("mlflow.parentRunId") for run in runs.values()]
    assert len(runs) == 25 and parents.count(found["run_id"]) == 24
    child = runs[own["test"]["run_id"]].data
    assert {"model": "loud", "seed": "1", "split": "test"}.items() <= child.params.items()
    assert child.metrics["calibrated/ece"] == own["test"]["calibrated/ece"]
    folder = store / "artifacts" / own["test"]["run_id"] / "artifacts"
    assert {"reliability.png", "calibrated.png"} <= {path.name for path in folder.iterdir()}
    saved = store / "artifacts" / own["val"]["run_id"] / "artifacts/calibrator.json"
    assert calibrant.calibrators.load(saved).parameters == alone.parameters


def test_only_what_changed_is_evaluated_again(cli, files, store):
    command = [*files(["sharp", "loud"], 2), "--fit", "split=val", "--json"]

    def evaluated(*more):
        found = cli(*command, *more).json
        assert found["evaluated"] + found["reused"] == 8
        return [file["file"] for file in found["files"] if not file["reused"]]

    def change(name):
        pl.read_parquet(name).with_columns(pl.col("p") ** 1.01).write_parquet(name)

    first, again = cli(*command).json, cli(*command).json
    assert again["reused"] == 8 and again["leaderboard"] == first["leaderboard"]
    assert without_ids(again["files"]) == without_ids(first["files"])
    Path("preds/loud/0/test.parquet").touch()
    assert evaluated("--rank", "ece") == []
    change("preds/loud/0/test.parquet")
    assert evaluated() == ["preds/loud/0/test.parquet"]
    change("preds/loud/1/val.parquet")
    assert evaluated() == ["preds/loud/1/test.parquet", "preds/loud/1/val.parquet"]
    for entry in (store / "evaluations").iterdir():
        entry.write_bytes(entry.read_bytes()[:2_000])
    assert len(evaluated()) == len(evaluated("--bins", 5)) == len(evaluated("--fresh")) == 8

    a, b = (
        file["run_id"][:8]
        for file in again["files"]
        if file["model"] == "loud" and file["split"] == "test"
    )
    compared = cli("compare", a, b, "--json").json
    assert compared["paired"] and compared["a"]["brier"] == again["files"][0]["brier"]


def test_a_bad_file_stops_no_other(cli, files, store):
    command = [*files(["sharp", "loud"]), "--fit", "split=val", "--json"]
    Path("preds/loud/0/val.parquet").write_bytes(b"PAR1 cut short")
    Path("preds/sharp/1/test.parquet").write_bytes(Path("preds/sharp/1/val.parquet").read_bytes())
    Path("preds/sharp/2/val.parquet").unlink()
    ran = cli(*command)
    assert ran.code == 1 and "Traceback" not in ran.err and ran.json["evaluated"] == 10
    errors = {file["file"]: file["error"] for file in ran.json["files"] if file["error"]}
    assert list(errors) == [
        f"preds/{name}.parquet"
        for name in ("loud/0/test", "loud/0/val", "sharp/1/test", "sharp/2/test")
    ]
    assert "the fitting rows" in errors["preds/sharp/1/test.parquet"]
    assert all(name in ran.err for name in errors)
    statuses = [run.info.status for run in mlflow_runs(store)]
    assert (statuses.count("FAILED"), statuses.count("FINISHED")) == (5, 7)

    with pytest.raises(calibrant.CalibrantError) as raised:
        calibrant.evaluate(command[1], score="p", label="y", fit="split=val")
    assert raised.value.outcome.result.reused == 7


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--correct", "y"], "Pass only one of"),
        (["--group", "nope"], 'No file can be evaluated.*no column "nope"'),
        (["--fit", "split=valid"], "No file has split=valid. Its values are: test, val"),
        (["--fit", "seed=0"], "other than model and seed"),
        (["--fit", "val"], "FIELD=VALUE"),
        (["--rank", "calibrated/ece"], "needs --fit"),
        (["--rank", "bier"], 'Did you mean "brier"'),
        (["--fail-if", "calibrated/ece>0.1"], "names no figure"),
        (["--fail-if", "change.rows<0"], "names no figure"),
        (["--baseline", "last"], "Only a schedule"),
        (["--scale", "raw"], "no brier to rank by"),
        (["--truth", "{fold}.csv", "--id", "id"], "no such field"),
        (["--baseline", "abcdef12"], "There is no run"),
    ],
)
def test_a_mistake_in_the_options_is_one_line_and_no_run(cli, files, store, more, message):
    ran = cli(*files(["sharp"], 1), *more)
    assert ran.code == 2 and re.search(message, ran.err) and not mlflow_runs(store)


def test_gates_read_each_file_and_a_change_reads_the_means(cli, files):
    command = [*files(["a+b", "a b"], 2), "--fit", "split=val", "--json"]
    first = cli(*command, "--fail-if", "calibrated/fault", "--fail-if", "ece>0.1")
    assert first.code == 0
    name = "preds/a+b/1/test.parquet"
    pl.read_parquet(name).with_columns(pl.col("p") ** 3).write_parquet(name)
    ran = cli(*command, "--fail-if", "calibrated/ece>0.15")
    assert ran.code == 3 and re.findall(r"\) at ([^;]*)\.", ran.err) == ["a+b seed 1, split=test"]
    files(["new"], 2)
    ran = cli(
        *command, "--baseline", first.json["run_id"], "--fail-if", "change.calibrated/ece>0.01"
    )
    assert ran.code == 3 and re.findall(r"\) at ([^;]*)\.", ran.err) == ["a+b, split=test"]
    assert "no figures for new" in ran.json["notes"][-1]
    Path("preds/a b").rename("elsewhere")
    notes = cli(*command, "--baseline", first.json["run_id"]).json["notes"]
    assert notes[-1].startswith("Only the baseline has figures for a_b")


def test_yaml_is_swept_scheduled_and_repeated(cli, files, prefect, store, tmp_path, monkeypatch):
    from prefect.flows import load_flow_from_entrypoint

    from calibrant.flows.schedules import own_pool
    from calibrant.runtime.store import Store

    files(["sharp", "loud"], 2)
    Path("models.yaml").write_text(
        "pattern: preds/{model}/{seed}/{split}.parquet\n"
        "columns: {score: p, label: y}\nfit: split=val"
    )
    axis = "method=none,platt"
    assert cli("sweep", "models.yaml", axis, "--dry-run", "--json").json["files"] == 8
    swept = cli("sweep", "models.yaml", axis, "--json").json
    loud = {
        r["method"]: r for r in swept["leaderboard"] if (r["model"], r["split"]) == ("loud", "test")
    }
    assert loud["none"]["calibrated/ece"] == pytest.approx(loud["none"]["ece"])
    assert loud["none"]["ece"] > 2 * loud["platt"]["calibrated/ece"]

    never = ["--cron", "0 3 29 2 *", "--pool", own_pool(Store(store))]
    assert cli("schedule", "models.yaml", "fail_if=change.ece!=0", *never).code == 0
    deployment = prefect.read_deployment_by_name("calibrant-evaluate/models")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    flow = load_flow_from_entrypoint(deployment.entrypoint)
    assert [flow(**deployment.parameters).result.reused for _ in range(2)] == [0, 8]
    assert cli("schedule", "--remove", "models").code == 0
    again = cli("rerun", swept["run_id"], "--json").json
    assert again["leaderboard"] == swept["leaderboard"] and again["baseline"] == swept["run_id"]


def test_classes_in_any_order_and_labels_that_use_a_field(cli):
    for split, seed in (("val", 0), ("test", 1)):
        y, logits = class_sample(1_500, 3, 2, seed)
        labels = np.array(["cat", "dog", "owl"])[y]
        pl.DataFrame({"id": range(1_500), "y": labels}).write_csv(f"truth-{split}.csv")
        frame = pl.DataFrame(softmax(logits, 1), ["p_cat", "p_dog", "p_owl"]).with_row_index("id")
        frame.write_csv(f"one_{split}.csv")
        columns = frame.columns[::-1] if split == "test" else frame.columns
        frame.select(columns).sample(fraction=1, shuffle=True, seed=0).write_csv(
            f"the_other_{split}.csv"
        )
    options = {"score": "p_*", "label": "y", "truth": "truth-{split}.csv", "id": "id"}
    result = calibrant.evaluate(
        "{model}_{split}.csv", fit="split=val", method="temperature-bias", **options
    )
    one, other = result.leaderboard.filter(split="test").to_dicts()
    assert one["log_loss"] == pytest.approx(log_loss(y, softmax(logits, 1)))
    assert one["calibrated/log_loss"] == pytest.approx(other["calibrated/log_loss"])
    assert one["calibrated/log_loss"] < one["log_loss"] - 0.05
    assert one["best"] and other["best"] and result.comparisons["high"].max() < 1e-6


def test_large_files_are_tallied_to_the_same_ranking(cli, files, request):
    command = [
        *files(["sharp", "blurred"], 3, rows=4_000),
        "--fit",
        "split=val",
        "--method",
        "platt",
    ]
    exact = cli(*command, "--json").json["leaderboard"]
    request.getfixturevalue("small_limits")
    tallied = cli(*command, "--json", "--fresh").json["leaderboard"]
    assert [row["best"] for row in tallied] == [row["best"] for row in exact] == [True, False] * 2
    for name in ("brier", "calibrated/brier"):
        assert tallied[0][name] == pytest.approx(exact[0][name], abs=1e-4)


@pytest.mark.servers
def test_dask_workers_give_the_local_result(cli, files, tmp_path):
    command = [*files(["sharp", "loud"], 2), "--fit", "split=val", "--json"]
    local = cli(*command).json
    (home := tmp_path / "worker").mkdir()
    with background("worker", "--port", 0, "--cpus", 1, log=home / "log", cwd=home):
        address = until(lambda: re.search(r"--scheduler (\S+)", (home / "log").read_text()))[1]
        remote = cli(*command, "--fresh", "--scheduler", address).json
    assert remote["evaluated"] == 8 and remote["leaderboard"] == local["leaderboard"]
    assert without_ids(remote["files"]) == without_ids(local["files"])


def test_a_killed_batch_resumes(cli, files, store, tmp_path):
    command = [*files(["sharp", "loud"], 30, ["test"], 200), "--json"]
    with background(*command, log=tmp_path / "log") as process:
        until(lambda: any(store.glob("evaluations/*.zip")), every=0.01)
        process.kill()
        process.wait()
    kept = len(list(store.glob("evaluations/*.zip")))
    found = cli(*command).json
    assert 0 < kept < 60 and (found["reused"], found["evaluated"]) == (kept, 60 - kept)
    assert "RUNNING" not in {run.info.status for run in mlflow_runs(store)}


@pytest.mark.servers
def test_fields_are_columns_in_mlflows_ui_and_names_stay_text(cli, files, browser, tmp_path):
    odd = "<b>$x$ & co_1"
    outputs = ["--report", "page.html", "--table", "t.tex", "--table", "t.csv", "--plot", "p.svg"]
    assert cli(*files([odd, "=1+1"], 1, ["held out"]), *outputs).code == 0
    assert r"\textless{}b\textgreater{}\$x\$ \& co\_1" in Path("t.tex").read_text()
    assert set(pl.read_csv("t.csv")["model"]) == {odd, "'=1+1"}
    with browser((tmp_path / "page.html").as_uri()) as page:
        assert odd in page.inner_text("table") and not page.query_selector("b")
    with background("ui", "--port", 0, log=tmp_path / "log"):
        link = until(lambda: re.search(r"http://\S+", (tmp_path / "log").read_text()))[0]
        with browser(link) as page:
            page.wait_for_selector('[role="gridcell"][col-id*="split"]:has-text("held out")')
            page.wait_for_selector('[role="gridcell"][col-id*="model"]:has-text("=1+1")')


def test_each_model_keeps_its_own_calibrator_in_a_rerun(cli, files):
    command = [*files(["loud"], 1, ["test"]), "--calibrator", "{model}.json", "--json"]
    calibrant.calibrators.Platt().fit([0.2, 0.8, 0.2, 0.8] * 9, [0, 1, 1, 1] * 9).save("loud.json")
    first = cli(*command).json
    files(["loud", "sharp"], 1, ["test"])
    ran = cli("rerun", first["run_id"])
    assert ran.code == 1 and "sharp.json" in ran.err


def test_labels_by_place_need_the_columns_in_one_order(cli):
    for split, seed, names in (("val", 0, "abc"), ("test", 1, "cab")):
        y, logits = class_sample(500, 3, 2, seed)
        frame = pl.DataFrame(softmax(logits, 1), ["p_a", "p_b", "p_c"]).with_columns(y=y)
        frame.select("y", *(f"p_{name}" for name in names)).write_csv(f"m_{split}.csv")
    ran = cli(
        "evaluate", "{model}_{split}.csv", "--score", "p_*", "--label", "y", "--fit", "split=val"
    )
    assert ran.code == 1 and "places among its score columns" in ran.err


@pytest.mark.servers
def test_a_first_run_on_a_server_of_its_own_logs_what_it_did_meanwhile(cli, shell, files, store):
    command = [*files(["sharp", "loud"], 2), "--fit", "split=val", "--json"]
    first = shell(*command, env={"PREFECT_API_URL": ""}).json
    assert (first["evaluated"], first["reused"]) == (8, 0)
    assert [path.suffix for path in (store / "evaluations").iterdir()] == [".zip"] * 8
    for file in first["files"]:
        assert (store / f"artifacts/{file['run_id']}/artifacts/predictions.parquet").is_file()
    for ours, theirs in zip(cli(*command, "--fresh").json["files"], first["files"], strict=True):
        assert ours["calibrated/ece"] == pytest.approx(theirs["calibrated/ece"])
        assert ours["brier"] == pytest.approx(theirs["brier"])
