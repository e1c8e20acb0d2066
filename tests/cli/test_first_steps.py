"""What a newcomer does first: try the example, and then name a file and nothing else."""

import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import class_sample, sample

import calibrant

Y, P = sample(600, 2)
CLASSES, LOGITS = class_sample(600, 3)
CHANCES = np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True)
ANIMALS = np.array(["cat", "dog", "owl"])
FILES = {
    "--score 'my prob' --label churned": {"age": np.arange(600) / 7, "my prob": P, "churned": Y},
    "--score prob --label label": {"prob": P, "label": Y, "prediction": (P > 0.5).astype(int)},
    "--score conf --label truth --predicted pred": {
        "truth": ANIMALS[CLASSES],
        "pred": ANIMALS[CHANCES.argmax(1)],
        "conf": CHANCES.max(1),
    },
    "--score cat,dog,owl --label label": dict(zip(ANIMALS, CHANCES.T, strict=True))
    | {"label": ANIMALS[CLASSES]},
    "--score logit --scale logit --correct correct": {"logit": LOGITS[:, 0], "correct": Y},
}


@pytest.mark.parametrize("options", FILES)
def test_the_suggested_command_runs(cli, options):
    pl.DataFrame(FILES[options]).write_csv("my file.csv")
    ran = cli("audit", "my file.csv", "--json")
    assert ran.code == 2 and ", ".join(FILES[options]) in ran.err
    command = ran.err.splitlines()[-1].strip()
    assert command == f"calibrant audit 'my file.csv' --json {options}"
    assert cli(*shlex.split(command)[1:]).json["rows"] == 600


def test_no_column_is_picked_from_several_that_would_do(cli):
    pl.DataFrame({"prob_a": P, "prob_b": P**2, "label": Y}).write_csv("two.csv")
    assert cli("calibrate", "two.csv").err.endswith("two.csv --score COL --label COL\n")
    assert cli("audit", "two.csv", "--score", "prob_b").err.endswith("prob_b --label label\n")


def test_a_batch_gets_a_suggestion_too(cli):
    assert cli("example", "evaluate").code == 0
    ran = cli("evaluate", "preds/{model}/{seed}/test.parquet")
    assert ran.code == 2 and ran.err.endswith("--score prob --label label\n")


def test_an_example_replaces_nothing(cli):
    Path("today.csv").write_text("mine")
    ran = cli("example", "calibrate")
    assert ran.code == 2 and "today.csv" in ran.err
    assert Path("today.csv").read_text() == "mine" and not Path("validation.csv").exists()


@pytest.mark.parametrize(
    ("columns", "typed", "added"),
    [
        ({"p_churn": P, "p_stay": 1 - P, "label": Y}, "", "--score COL --label COL"),
        ({"logit": LOGITS[:, 0], "prob": P, "y": Y}, "--scale logit", "--score logit --label y"),
        ({"w": P, "y": Y}, "--weight w", "--score COL --label COL"),
        ({"prob": P, "y": Y, "is_corrected": 1 - Y}, "", "--score prob --label y"),
        ({"-p": P, "y": Y}, "", "--score=-p --label y"),
        ({"prob": P, "y": Y}, "--score prb", "--label COL"),
    ],
)
def test_a_guess_fits_what_was_typed_or_is_not_made(cli, columns, typed, added):
    pl.DataFrame(columns).write_csv("f.csv")
    said = cli("audit", "f.csv", *typed.split()).err
    assert said.splitlines()[-1].split()[3:] == [*typed.split(), *added.split()]


def test_a_yaml_file_gets_overrides_suggested(cli, prefect):
    pl.DataFrame({"my prob": P, "y": Y}).write_csv("f.csv")
    Path("a.yaml").write_text("file: f.csv")
    command = cli("run", "a.yaml", "--json").err.splitlines()[-1]
    assert cli(*shlex.split(command)[1:]).json["verdict"] == "overconfident"


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("evaluate preds --score prob --label label", "'preds/{model}/{seed}/{split}.parquet'"),
        ("audit log --score prob --truth labels --id id", "name its column with --label"),
        ("audit log --score prob --truth labels", "log is a table, so name the label's column"),
    ],
)
def test_a_likely_first_mistake_is_named(cli, typed, advice):
    assert cli("example", "evaluate").code == cli("example", "monitor").code == 0
    ran = cli(*typed.split())
    assert ran.code == 2 and advice in ran.err


def test_the_models_own_decision_as_the_label_gets_a_caution():
    assert "own decision" in calibrant.audit(P > 0.5, P).page().lead[1]
    assert "own decision" not in repr(calibrant.audit(Y, P))


def test_a_faulty_slice_comes_before_an_overall_verdict_with_no_fault():
    y, p = sample(20_000)
    is_odd = np.arange(len(y)) < 300
    found = calibrant.audit(np.where(is_odd, 1, y), p, by=np.where(is_odd, "odd", "usual"))
    assert found.verdict in ("calibrated", "inconclusive")
    assert found.page().lead[0].startswith('In the slice "odd" the model is too low: it says')
