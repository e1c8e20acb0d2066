import json
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import segments as simulation
from customers import FAULTS
from pytest import approx
from scenes import write_scenes
from scipy.special import expit, logit, softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from support import ROOT, class_sample, sample

import calibrant
from calibrant import InputError, metrics
from calibrant.calibrators import load

ROLES = {"score": "p", "label": "y"}
COLUMNS = ["--score", "p", "--label", "y"]


def shifted(rows=12_000, seed=0):
    """Labels, scores that are wrong in two of four sites, and the sites."""
    y, p = sample(rows, seed=seed)
    site = np.array(["north", "south", "east", "west"])[np.arange(rows) % 4]
    return y, expit(logit(p) * np.where(site == "east", 2, 1) + (site == "south")), site


@pytest.mark.parametrize("fault", list(FAULTS)[1:])
def test_it_mends_more_than_boosted_trees_do(people, fault):
    (fit, _), (test, truth) = people(fault), people(fault, seed=1)
    found = calibrant.calibrate(calibrant.read(fit, search="*", **ROLES))
    left = truth.excess_loss(found.calibrator.predict(test))
    words = pl.col(pl.String).cast(pl.Categorical)
    trees = HistGradientBoostingClassifier(max_depth=3, random_state=0, early_stopping=True)
    trees.fit(fit.drop("y").with_columns(words).to_pandas(), fit["y"])
    theirs = trees.predict_proba(test.drop("y").with_columns(words).to_pandas())[:, 1]
    assert left < min(truth.excess_loss(theirs), 0.2 * truth.excess_loss(truth.score))
    low, high = found.intervals["log_loss"]
    assert low - 1e-3 < truth.excess_loss(truth.score) - left < high + 1e-3


@pytest.mark.parametrize("design", ["independent rows", "groups of 20 that err as one"])
def test_honest_scores_are_left_alone(design):
    assert simulation.left_alone(20, design, rows=4_000) >= 0.95


def test_each_slice_is_mended_and_an_unseen_one_gets_the_overall_map():
    y, p, site = shifted()
    found = calibrant.calibrate(y, p, by=site)
    assert (found.method, found.inputs, found.fault) == ("segments", ["by"], False)
    new_y, new_p, new_site = shifted(seed=1)
    assert calibrant.audit(new_y, new_p, by=new_site).faulty_slices == 2
    after = found.calibrator.predict(new_p, by=new_site)
    assert calibrant.audit(new_y, after, by=new_site).faulty_slices == 0
    grid, overall = np.linspace(0.01, 0.99, 50), calibrant.calibrate(y, p).calibrator
    for unseen in ("moon", None):
        assert found.calibrator.predict(grid, by=[unseen] * 50) == approx(overall.predict(grid))
    with pytest.raises(InputError, match="also needs by"):
        found.calibrator.predict(grid)


def test_thin_slices_borrow_from_the_whole():
    rng = np.random.default_rng(0)
    shop, p = np.arange(6_000) % 300, rng.beta(2, 2, 6_000)
    chance = expit(0.6 * logit(p) + rng.normal(0, 0.6, 300)[shop])
    y, names = rng.random(6_000) < chance, np.char.add("shop ", shop.astype(str))
    ours = calibrant.calibrate(y, p, by=names).calibrator.predict(p, by=names)
    whole = calibrant.calibrators.Platt().fit(p, y).predict(p)
    apart = np.empty(6_000)
    for own in (shop == number for number in range(300)):
        apart[own] = calibrant.calibrators.Platt().fit(p[own], y[own]).predict(p[own])
    errors = [np.mean((said - chance) ** 2) for said in (ours, whole, apart)]
    assert errors[0] < 0.6 * min(errors[1:])


def test_several_classes():
    def rows(seed):
        y, z = class_sample(8_000, 4, seed=seed)
        night = np.arange(len(y)) % 3 == 0
        return y, softmax(z * np.where(night, 2.5, 1)[:, None], 1), night

    (y, p, night), (new_y, new_p, new_night) = rows(0), rows(1)
    after = calibrant.calibrate(y, p, by=night).calibrator.predict(new_p, by=new_night)
    overall = calibrant.calibrate(y, p).calibrator.predict(new_p)
    assert after.sum(1) == approx(1)
    assert metrics.log_loss(new_y, after) < metrics.log_loss(new_y, overall) - 0.02


def test_files_frames_and_the_registry_agree(people, cli, store, prefect, monkeypatch):
    import mlflow

    def with_kinds(frame):
        kinds = {"app": pl.col("channel") == "app", "zip": pl.format("00{}", "shop")}
        y = pl.when(pl.col("shop") == 7).then(0).otherwise("y")
        return frame.with_columns(y=y, **kinds).drop("channel", "shop")

    with_kinds(people()[0]).write_csv("fit.csv")
    test = with_kinds(people(rows=500, seed=1)[0])
    fit = ["calibrate", "fit.csv", *COLUMNS, "--search", "*", "--out", "cal.json"]
    assert {"app", "zip", "x"} <= set(cli(*fit, "--register", "mended", "--json").json["inputs"])
    expected = load("cal.json").predict(test)
    test.write_parquet("test.parquet")
    test.write_csv("test.csv", separator=";", decimal_comma=True)
    test.rename(str.upper).write_ndjson("test.jsonl")
    for file in ("test.parquet", "test.csv", "test.jsonl"):
        assert calibrant.apply("cal.json", file)["calibrated"].to_numpy() == approx(expected)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{store}/mlflow.db")
    model = mlflow.pyfunc.load_model("models:/mended/1")
    for given in (test.to_pandas(), test.to_dicts(), test.to_dict(as_series=False)):
        assert model.predict(given) == approx(expected)

    test.drop("zip").write_csv("lacking.csv")
    assert 'no column "zip"' in cli("apply", "cal.json", "lacking.csv", "--out", "o.csv").err
    test.with_columns(x=pl.when(pl.row_index() == 3).then(pl.lit("big")).otherwise("x")).write_csv(
        "odd.csv"
    )
    assert 'line 5: "x" is "big"' in cli("apply", "cal.json", "odd.csv", "--out", "o.csv").err


def test_a_calibrator_that_needs_no_column_still_takes_them():
    y, p = sample(3_000, 2)
    site = np.arange(len(y)) % 3
    found = calibrant.calibrate(y, p, search={"site": site})
    assert found.inputs == [] and "Reading site would add nothing" in found.finding
    found.calibrator.save("cal.json")
    for given in ([p], [p, site], [{"site": site, "p": p}]):
        assert (load("cal.json").predict(*given) == found.calibrator.predict(p)).all()


def test_test_rows_and_tallied_files(people, cli, request):
    for seed, name in enumerate(("fit", "test")):
        people(seed=seed)[0].write_parquet(f"{name}.parquet")
    fit = ["calibrate", "fit.parquet", *COLUMNS, "--search", "*", "--test", "test.parquet"]
    exact = cli(*fit, "--by", "device", "--out", "cal.json", "--json").json
    audit = ["audit", "test.parquet", "--label", "y", "--calibrator", "cal.json", "--json"]
    assert cli(*audit).json["metrics"]["log_loss"] == approx(exact["after"]["log_loss"])
    request.getfixturevalue("small_limits")
    assert cli(*audit).json["metrics"]["log_loss"] == approx(exact["after"]["log_loss"], abs=1e-4)
    tallied = cli(*fit, "--by", "device", "--json").json
    assert tallied["gain"]["log_loss"] == approx(exact["gain"]["log_loss"], abs=5e-4)
    assert len(tallied["slices"]) == len(exact["slices"]) == 3


def test_a_column_that_tells_the_answer_is_refused(people):
    with pytest.raises(InputError, match='cannot go by "y"'):
        calibrant.calibrate(calibrant.read(people(rows=200)[0], by="y", **ROLES))


@pytest.mark.parametrize(
    ("poses", "options"),
    [(False, ["--search", "*"]), (True, ["--match", "keypoint", "--by", "keypoint,class"])],
)
def test_coco_results_are_written_as_they_are_judged(tmp_path, cli, poses, options):
    results, truth = write_scenes(tmp_path, 150, 20, 3, poses=poses)
    items = json.loads(results.read_text())
    for item in items:
        wide = not poses and item["bbox"][2] > 100
        item["score"] = item["score"] ** (4 if item["category_id"] == 2 or wide else 1)
        if poses:
            item["keypoints"][2] **= 6
            item["keypoints"][2::3] = [c ** item["category_id"] for c in item["keypoints"][2::3]]
    results.write_text(json.dumps(items))
    found = cli(
        "calibrate", results, "--truth", truth, *options, "--out", "cal.json", "--json"
    ).json
    assert ({"keypoint"} if poses else {"class", "width"}) <= set(found["inputs"])
    assert cli("apply", "cal.json", results, "--out", "new.json").code == 0
    match = {"match": "keypoint"} if poses else {}
    judged = calibrant.read(results, truth=truth, calibrator="cal.json", **match).to_frame()
    written = json.loads(Path("new.json").read_text())
    if poses:
        expected = [
            c
            for n in judged["result"].unique(maintain_order=True)
            for c in written[n - 1]["keypoints"][2::3]
        ]
    else:
        expected = [written[number - 1]["score"] for number in judged["result"]]
    assert judged["score"].to_list() == approx(expected)
    assert 'no column "right"' in cli("audit", results, "--truth", truth, "--search", "right").err


def test_recalibrating_keeps_reading_the_deployed_columns(prefect):
    def log(name, turn):
        y, p, site = shifted(24_000)
        site = np.roll(site, turn)
        days = pl.Series([date(2027, 1, 1 + row * 6 // len(y)) for row in range(len(y))])
        pl.DataFrame({"y": y, "p": p, "site": site, "day": days}).write_parquet(name)
        return name

    window = {"last": "6d", "until": "2027-01-07", "calibrator": "models:/m@live", "time": "day"}
    first = calibrant.recalibrate(log("a.parquet", 0), by="site", **window, **ROLES)
    quiet, moved = (
        calibrant.recalibrate(log(f"{n}.parquet", n), **window, **ROLES) for n in (0, 1)
    )
    assert [r.promoted for r in (first, quiet, moved)] == [True, False, True]
    assert moved.calibrator.inputs_ == ["site"] and not moved.fault


def test_a_file_of_format_3_still_opens():
    calibrator = load(ROOT / "tests/stored/v3/segments.json")
    rows = {"p": [0.5, 0.5, 0.5, expit(2), 0.5], "site": ["a", "b", "b", "b", "new"]}
    after = calibrator.predict(rows | {"age": [30, 30, 70, None, None]})
    # The overall map halves the logit. Then 0.1 + the level of b or of old age + b's slope.
    assert logit(after) == approx([0.1, 0.6, 1.6, 1 + 0.1 + 0.5 + 0.25 * 2, 0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d["terms"][0].update(axes=[7]),
        lambda d: d["terms"][0].update(table=[1]),
        lambda d: d["terms"][0].update(starts=[[1, 0]]),
        lambda d: d["axes"][1].update(edges=[2, 1]),
        lambda d: d["overall"].update(scale="logit"),
        lambda d: d["parameters"].update(tilt=[0, 0, 0, 0]),
    ],
)
def test_a_damaged_file_is_refused(damage):
    damage(document := json.loads((ROOT / "tests/stored/v3/segments.json").read_text()))
    Path("cal.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        load("cal.json")


def test_a_value_is_known_however_a_frame_or_a_file_spells_it():
    y, p = sample(20_000)
    rng = np.random.default_rng(1)
    day = pl.date(2026, 1, 1) + pl.duration(days=pl.Series(rng.integers(60, size=len(y))))
    frame = pl.DataFrame({"y": y, "zip": rng.choice(["02134", "94110"], len(y))}).with_columns(
        day=day,
        member=rng.random(len(y)) < 0.5,
        rate=rng.choice(np.float32([0.1, 0.2, 0.3]), len(y)),
        off=rng.choice(["5%", "10%"], len(y)),
    )
    shifts = pl.col("day") < date(2026, 2, 1), "member", pl.col("zip") == "02134"
    shift = frame.select(pl.sum_horizontal(*shifts, pl.col("rate") > 0.15, pl.col("off") == "5%"))
    frame = frame.with_columns(p=expit(logit(p) + 0.7 * shift.to_series().to_numpy()))
    calibrator = calibrant.calibrate(calibrant.read(frame, search="*", **ROLES)).calibrator
    assert set(calibrator.inputs_) == {"day", "member", "zip", "rate", "off"}
    expected = calibrator.predict(frame)
    frame.write_csv("rows.csv")
    frame.to_pandas().to_parquet("rows.parquet")
    for source in (frame, "rows.csv", "rows.parquet"):
        assert calibrant.apply(calibrator, source)["calibrated"].to_numpy() == approx(expected)
    retyped = frame.with_columns(pl.col("zip", "member").cast(pl.Int64))
    for given in (frame.to_pandas(), frame.to_dicts(), pl.read_csv("rows.csv"), retyped):
        assert calibrator.predict(given) == approx(expected)
    assert calibrator.predict(frame.row(0, named=True)) == approx(expected[:1])
    with pytest.raises(InputError, match="fitted on dates or times"):
        calibrator.predict(frame.with_columns(pl.col("day").dt.epoch("ms")))
    with pytest.warns(UserWarning, match='Most rows have a value of "zip" .* such as "10001"'):
        calibrant.apply(calibrator, frame.with_columns(zip=pl.lit("10001")))


def test_a_stratum_of_heavy_rows_is_not_taken_for_many():
    for seed in range(6):
        y, p = sample(40_000, seed=seed)
        rng = np.random.default_rng(seed + 99)
        site = rng.choice(list("abcdefgh"), len(y))
        one_in = np.where(site == "a", 100, 5)
        kept = rng.random(len(y)) * one_in < 1
        found = calibrant.calibrate(y[kept], p[kept], by=site[kept], weights=one_in[kept])
        assert not found.inputs


def test_a_slice_with_its_own_temperature_keeps_its_predicted_classes():
    y, z = class_sample(9_000, 5)
    site = np.arange(len(y)) % 3
    scores = z * np.choose(site, [0.5, 1, 4])[:, None]
    found = calibrant.calibrate(y, scores, scale="logit", by=site, method="temperature")
    assert found.inputs and not found.fault and found.costs["classes_changed"] == 0
