"""Scores and tables as language models and their tools write them."""

import json
import shlex
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.special import log_softmax, softmax
from support import class_sample, sample

import calibrant
from calibrant import InputError, metrics
from calibrant.calibrators import load

Y, P = sample(3_000, 2)
P = P.clip(0.001, 0.999)
CLASS, Z = class_sample(3_000, 3, 2)
CHANCE, NAMES = softmax(Z, 1), np.array(["low", "mid", "top"])
MASS = np.random.default_rng(0).uniform(0.3, 1, (3_000, 1))


def by_class(prefix, values):
    return {f"{prefix}{name}": column for name, column in zip(NAMES, values.T, strict=True)}


def printed(rows, between=", "):
    return ["[" + between.join(map(repr, row)) + "]" for row in rows.tolist()]


NESTED = {"out": [{"top": {"score": p}, "n": 1} for p in P], "y": Y}
CASES = {
    "out of 10": ("csv", {"s": 10 * P, "y": Y}, "--score s --out-of 10", P),
    "log": ("parquet", {"s": np.log(P), "y": Y}, "--score s --scale log", P),
    "logs of classes": (
        "csv",
        by_class("ll_", Z - 40) | {"y": NAMES[CLASS]},
        "--score ll_* --scale log",
        CHANCE,
    ),
    "token mass": (
        "csv",
        by_class("p_", CHANCE * MASS) | {"y": NAMES[CLASS]},
        "--score p_* --normalise",
        CHANCE,
    ),
    "nested JSON": ("jsonl", NESTED, "--score out.top.score", P),
    "nested Parquet": ("parquet", NESTED, "--score out.top.score", P),
    "a pattern of fields": (
        "jsonl",
        {"p": pl.DataFrame(by_class("", CHANCE)).to_struct(), "y": NAMES[CLASS]},
        "--score p.*",
        CHANCE,
    ),
    "lists in cells": ("csv", {"s": printed(CHANCE), "y": CLASS}, "--score s", CHANCE),
    "arrays in cells": (
        "csv",
        {"s": printed(Z, "  "), "y": CLASS},
        "--score s --scale logit",
        CHANCE,
    ),
    "a class among the scores": (
        "csv",
        {".pred_class": NAMES[Z.argmax(1)]} | by_class(".pred_", CHANCE) | {"y": NAMES[CLASS]},
        "--score .pred_*",
        CHANCE,
    ),
    "a class's number among them": (
        "csv",
        {"p_0": 1 - P, "p_1": P, "p_class": 1 * (P > 0.5), "y": Y},
        "--score p_*",
        np.c_[1 - P, P],
    ),
}


def write(name, columns):
    frame, suffix = pl.DataFrame(columns), Path(name).suffix
    getattr(frame, {".csv": "write_csv", ".parquet": "write_parquet"}.get(suffix, "write_ndjson"))(
        name
    )


def reread(name):
    readers = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".jsonl": pl.read_ndjson}
    return readers[Path(name).suffix](name)


@pytest.mark.parametrize("tallied", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_from_the_file_to_a_calibrator_and_back(cli, case, tallied, request):
    suffix, columns, options, plain = CASES[case]
    write(file := f"rows.{suffix}", columns)
    truth, given = CLASS if plain.shape[1:] == (3,) else Y, [file, "--label", "y", *options.split()]
    if tallied:
        request.getfixturevalue("small_limits")
    found = cli("audit", *given, "--json").json
    assert ("tally" in found) == tallied
    assert found["metrics"]["ece"] == approx(metrics.ece(truth, plain))
    assert cli("calibrate", *given, "--method", "temperature", "--out", "cal.json").code == 0
    expected = calibrant.calibrators.Temperature().fit(plain, truth).predict(plain)
    assert cli("apply", "cal.json", file, "--out", f"new.{suffix}").code == 0
    new, old = reread(f"new.{suffix}"), reread(file)
    top = expected if expected.ndim == 1 else expected.max(1)
    assert new["calibrated"].to_numpy() == approx(top, abs=2e-3) and new[old.columns].equals(old)
    after = cli("audit", file, "--label", "y", "--calibrator", "cal.json", "--json").json
    assert after["metrics"]["brier"] == approx(metrics.brier(truth, expected), abs=1e-4)


@pytest.mark.parametrize("case", ["out of 10", "log", "logs of classes", "token mass"])
def test_a_refusal_suggests_the_option_that_fits(cli, case):
    suffix, columns, options, _ = CASES[case]
    write(file := f"rows.{suffix}", columns)
    _, score, *needed = options.split()
    ran = cli("audit", file, "--label", "y", "--score", score)
    assert ran.code == 2 and f"pass {' '.join(needed)}" in " ".join(ran.err.split())


def test_a_calibrator_takes_the_scores_as_its_fit_had_them():
    rows = calibrant.read(pl.DataFrame({"s": 100 * P, "y": Y}), score="s", label="y", out_of=100)
    calibrant.calibrate(rows, method="platt").calibrator.save("cal.json")
    plain = calibrant.calibrators.Platt().fit(P, Y)
    assert load("cal.json").predict([0, 1, 90]) == approx(plain.predict([0, 0.01, 0.9]))
    assert json.loads(Path("cal.json").read_text())["version"] == 3
    with pytest.raises(InputError, match="runs from 0 to 100"):
        load("cal.json").predict([101])


def ragged(rows=3_000, most=5, seed=0):
    """Labels, and log-likelihoods that are too sure, of two to `most` choices."""
    rng = np.random.default_rng(seed)
    logits = [2 * rng.normal(size=size) for size in rng.integers(2, most + 1, rows)]
    labels = [int((z + rng.gumbel(size=len(z))).argmax()) for z in logits]
    return labels, [(2 * z - 30).tolist() for z in logits]


@pytest.mark.parametrize("method", ["temperature", "temperature-bias", "matrix"])
@pytest.mark.parametrize("scale", ["log", "probability"])
def test_a_choice_that_was_not_offered_gains_nothing(cli, method, scale):
    def written(rows):
        return rows if scale == "log" else [softmax(row).tolist() for row in rows]

    y, scores = ragged()
    write("rows.jsonl", {"s": written(scores), "y": y})
    given = ["rows.jsonl", "--score", "s", "--label", "y", "--scale", scale]
    found = cli("calibrate", *given, "--method", method, "--out", "cal.json", "--json").json
    loss = -np.mean([log_softmax(row)[label] for row, label in zip(scores, y, strict=True)])
    assert found["before"]["log_loss"] == approx(loss) and not found["fault"]
    assert found["parameters"]["temperature"] == approx(2, abs=0.15)
    for most in (5, 3, 2):
        write("new.jsonl", {"s": written(new := ragged(50, most, 1)[1])})
        after = calibrant.apply("cal.json", "new.jsonl")["calibrated_scores"].to_list()
        assert list(map(len, after)) == list(map(len, new))
        assert list(map(sum, after)) == approx([1] * 50)
    assert load("cal.json").predict(written([[-1, -2], [-1, -2, -3]]))[0, 2] == 0


def test_choices_padded_with_minus_infinity_and_as_lists_in_python():
    y, scores = ragged()
    padded = np.array([row + [-np.inf] * (5 - len(row)) for row in scores], np.float32)
    found = [calibrant.audit(y, given, scale="log").metrics for given in (scores, padded)]
    assert (
        found[0]["ece"]
        == approx(found[1]["ece"], abs=1e-5)
        == approx(metrics.ece(y, softmax(padded, 1)), abs=1e-5)
    )
    by = np.arange(len(y)) % 2
    fitted = calibrant.calibrate(
        y, padded * np.where(by, 1, 0.3)[:, None], scale="log", by=by
    ).calibrator
    after = fitted.predict(padded, by=by)
    assert fitted.inputs_ and (after[np.isinf(padded)] == 0).all() and after.sum(1) == approx(1)
    with pytest.raises(InputError, match="offers no such choice"):
        calibrant.audit([2, 2], [[-1, -2, -3], [-1, -2]], scale="log")
    with pytest.raises(InputError, match="two or more"):
        calibrant.audit([0, 0], [[-1, -2], [-1]], scale="log")


@pytest.mark.parametrize("tallied", [False, True])
@pytest.mark.parametrize(("column", "mark"), [("y", "-100"), ("p", "no_answer"), ("p", "-1")])
def test_rows_to_ignore(cli, column, mark, tallied, request):
    skip = np.arange(len(Y)) % 7 == 3
    columns = {"p": P.astype(str), "y": Y.astype(str)}
    write("rows.csv", columns | {column: np.where(skip, mark, columns[column])})
    if tallied:
        request.getfixturevalue("small_limits")
    given = ["rows.csv", "--score", "p", "--label", "y"]
    advice = " ".join(cli("audit", *given).err.split()).partition("pass ")[2].removesuffix(".")
    assert advice == f"--ignore {mark}"
    found = cli("audit", *given, *shlex.split(advice), "--json").json
    assert found["dropped"] == skip.sum()
    assert found["metrics"]["ece"] == approx(metrics.ece(Y[~skip], P[~skip]))
    cli("calibrate", *given, "--ignore", mark, "--out", "cal.json")
    with pytest.warns(UserWarning, match="left empty") if column == "p" else nullcontext():
        empty = calibrant.apply("cal.json", "rows.csv")["calibrated"].is_null().to_numpy()
    assert (empty == (skip & (column == "p"))).all()


@pytest.mark.parametrize("top", [1 + 2e-16, 1.00001])
def test_a_hair_outside_is_rounding(top):
    frame = pl.DataFrame({"p": [top, 0.95, 0.85, 1 - top], "y": [1, 1, 0, 0]})
    found = calibrant.audit(calibrant.read(frame, score="p", label="y"))
    assert found.metrics["ece"] == approx(0.225) and "a hair outside" in found.notes[0]


def test_nested_columns_in_a_folder_and_beside_another_table():
    frame = (
        pl.DataFrame(NESTED)
        .with_row_index("id")
        .with_columns(meta=pl.struct(site=pl.col("id") % 2))
    )
    for part in (0, 1):
        frame[part::2].drop("y").write_parquet(f"log/{part}.parquet", mkdir=True)
    frame.select("id", gold=pl.struct("y")).write_ndjson("truth.jsonl")
    options = {"truth": "truth.jsonl", "id": "id", "by": "meta.site"}
    found = calibrant.audit(calibrant.read("log", score="out.top.score", label="gold.y", **options))
    assert found.metrics["ece"] == approx(metrics.ece(Y, P)) and found.slices.height == 2


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("s,y\n7,1\n11,0", {"out_of": 10}, 'line 3: "s" is 11, but it runs from 0 to 10'),
        ("s,y\n-1,1\n0.5,0", {"scale": "log"}, "at most 0"),
        ("s,y\n1,1", {"scale": "log", "out_of": 5}, "does not go with"),
        ("s,y\n0.5,1", {"normalise": True}, "a score for each class"),
        ('s,y\n"[0.9, 0.8]",1', {"normalise": True}, "yes-or-no"),
        ('s,y\n"[0.1, 0.9]",1\n"[0.1, ...]",0', {}, "line 3.*list of numbers"),
        ('s,y\n"[0,1 0,9]",1', {}, "list of numbers"),
        ("s,y\n90%,1", {"out_of": 100}, "needs no --out-of"),
        ('s,y\n"[0.9, 0.1]",1', {"scale": "log"}, "as probabilities do"),
        ("s,y\n0.5,1", {"ignore": 1}, "no row is left"),
    ],
)
def test_mistakes(text, options, message):
    Path("rows.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        calibrant.read("rows.csv", score="s", label="y", **options)


def test_a_name_that_is_a_number_is_not_looked_for_among_the_data():
    Path("rows.csv").write_text("place,level,value\nA,0.05,10\nA,0.95,30\n")
    with pytest.raises(InputError, match="columns are: place, level, value"):
        calibrant.read("rows.csv", lower="0.05", upper="0.95", label="value", level=0.9)


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ((10 * P).round(), {"out_of": 10}),
        (np.float32(7 * P), {"out_of": 7}),
        (np.log(P), {"scale": "log"}),
        (np.log(P).round(1), {"scale": "log"}),
    ],
)
def test_a_cutoff_is_on_the_files_own_scale(column, options):
    frame = pl.DataFrame({"s": column, "y": Y, "half": np.arange(len(Y)) % 2})
    rows = calibrant.read(frame, score="s", label="y", by="half", **options)
    found = calibrant.threshold(rows, recall=0.7)
    assert np.mean(column.astype(float) >= found.threshold) == approx(found.kept)
    assert repr(found.threshold) in found.finding
    for half, cutoff, kept in found.slices.select("slice", "threshold", "kept").rows():
        assert np.mean(column.astype(float)[int(half) :: 2] >= cutoff) == approx(kept)


def test_a_label_to_ignore_drops_no_real_score():
    frame = pl.DataFrame({"z": [-1.0, 2, 0, -1, -100], "y": [1, 0, -1, 0, 1]})
    assert (
        calibrant.read(frame, score="z", scale="logit", label="y", ignore=[-1, -100]).dropped == 2
    )


def test_labels_in_brackets_are_classes():
    frame = pl.DataFrame(
        {"p_[PAD]": [0.9, 0.2], "p_[0, 10]": [0.1, 0.8], "y": ["[PAD]", "[0, 10]"]}
    )
    rows = calibrant.read(frame, score=["p_*"], label="y")
    assert rows.to_frame()["outcome"].to_list() == [1, 1]


@pytest.mark.parametrize("scale", ["log", "probability"])
def test_other_rows_may_have_other_numbers_of_choices(cli, scale):
    def save(name, y, scores):
        write(name, {"s": scores if scale == "log" else [softmax(row) for row in scores], "y": y})

    save("five.jsonl", *ragged())
    save("three.jsonl", *ragged(most=3, seed=1))
    save("two.jsonl", *ragged(most=2, seed=2))
    given = ["--score", "s", "--label", "y", "--scale", scale, "--method", "temperature", "--json"]
    for fit, test in (("five", "three"), ("five", "two"), ("two", "five")):
        ran = cli(
            "calibrate", f"{fit}.jsonl", *given, "--test", f"{test}.jsonl", "--out", "cal.json"
        )
        audit = cli("audit", f"{test}.jsonl", "--label", "y", "--calibrator", "cal.json", "--json")
        assert audit.json["metrics"]["brier"] == approx(ran.json["after"]["brier"])
    cli("calibrate", "two.jsonl", *given, "--out", "cal.json")
    assert cli("audit", "five.jsonl", "--label", "y", "--calibrator", "cal.json").code == 2


def test_a_large_file_whose_first_rows_have_one_length(cli, small_limits):
    (y, scores), (later_y, later) = ragged(4_000, 2), ragged(4_000, 4)
    write("rows.jsonl", {"s": scores + later, "y": y + later_y})
    fit = ["calibrate", "rows.jsonl", "--score", "s", "--label", "y", "--scale", "log"]
    assert "--exact" in cli(*fit).err and cli(*fit, "--exact", "--out", "cal.json").code == 0
    assert cli("apply", "cal.json", "rows.jsonl", "--out", "new.parquet").code == 0
    new = pl.read_parquet("new.parquet")
    assert (new["s"].list.len() == new["calibrated_scores"].list.len()).all()


def test_a_calibrator_finds_its_field_in_nested_records():
    frame = pl.DataFrame(NESTED)
    calibrator = calibrant.calibrate(
        calibrant.read(frame, score="out.top.score", label="y")
    ).calibrator
    for given in (frame, frame.to_pandas(), frame.to_dicts()):
        assert calibrator.predict(given) == approx(calibrator.predict(P))
