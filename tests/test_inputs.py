"""Small synthetic files in layouts that people really have, from inputs.tar.xz.

Their figures were computed with NumPy and scikit-learn alone.
"""

import shlex
import tarfile

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support import ROOT

ECE = {
    "onehot_order.csv --score p_* --label y_*": 0.049281,
    "dot_missing_label.csv --score phat --label died --positive Dead --drop-missing": 0.065513,
    "ulp_above_one.csv --score p --label y": 0.225,
    "hair_above_one.csv --score p --label y": 0.2250025,
    "stated.csv --score out_of_100 --out-of 100 --correct right": 0.2195,
    "stated.csv --score out_of_10 --out-of 10 --correct right": 0.2195,
    "logprob.csv --score logprob --scale log --correct right": 0.026117,
    "token_mass.csv --score *_prob --normalise --label truth": 0.035165,
    "choices_ragged.jsonl --score ll --scale log --label target": 0.105711,
    "choices_padded.npy --scale log --label choices_labels.npy": 0.105711,
    "sentinel.csv --score p --label y --ignore no_answer": 0.45,
    "pipeline_nested.jsonl --score output.score --predicted output.label --label truth": 0.029520,
    "pipeline_top.jsonl --score score --predicted label --label truth": 0.029520,
    "lists_in_csv.csv --score probs --label truth": 0.029520,
    "tidy.csv --score .pred_* --label grade": 0.075009,
    "tidy01.csv --score .pred_* --label outcome": 0.017469,
    "multilabel.csv --score p_* --label y_* --multilabel": 0.033705,
    "seg_probs.npy --label seg_labels.npy --ignore 255": 0.020440,
    "mask_prob.npy --label mask_true.npy": 0.022851,
    "submission.csv --truth solution.csv --id id --score target --label target": 0.087185,
    "spark_out --score p1 --label label": 0.051635,
    "det_good.json --truth det_truth.json": 0.070320,
    "yolo/pred --truth yolo/true": 0.070320,
    "det_stems.json --truth det_truth.json": 0.070320,
    "det_extra_class.json --truth det_truth.json": 0.070320,
    "det_shifted.json --truth det_truth.json --class-offset 1": 0.070320,
    "tracker_pred.csv --truth tracker_true.csv --within 5": 0.054894,
}
ROWS = {"dot_missing_label": 150, "sentinel": 2, "multilabel": 1_200, "seg_probs": 345}
ROWS |= {"mask_prob": 1_600, "det_extra_class": 180}
NOTES = {"ulp_above_one": "a hair", "hair_above_one": "a hair", "det_extra_class": "20 detections"}


@pytest.fixture
def run(cli, tmp_path):
    with tarfile.open(ROOT / "tests/inputs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return lambda command: cli(*shlex.split(command))


@pytest.mark.parametrize("given", ECE)
def test_each_gives_its_figure(run, given):
    found, name = run(f"audit {given} --json").json, given.partition(".")[0]
    assert found["metrics"]["ece"] == approx(ECE[given], abs=1e-6)
    assert found["rows"] == ROWS.get(name, found["rows"])
    assert NOTES.get(name, "") in " ".join(found["notes"])
    if name == "stated":
        assert found["metrics"]["auroc"] == approx(0.634091, abs=1e-6)
    if name == "tracker_pred":
        [nose] = (own for own in found["slices"] if own["slice"] == "nose")
        assert nose["ece"] == approx(0.075237, abs=1e-6)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("calibrate one_class_200.csv --score p --label y", "the same outcome"),
        ("audit det_shifted.json --truth det_truth.json", "--class-offset 1"),
        ("audit quantiles_header.csv --score 0.05 --label value", "place, output_type_id, value"),
    ],
)
def test_refusals(run, command, message):
    ran = run(command)
    assert ran.code == 2 and message in " ".join(ran.err.split())


def test_exact_zeros_do_not_steer_the_fit(run):
    found = run("calibrate exact_zeros.csv --score p_* --label y --method temperature --json").json
    assert found["parameters"]["temperature"] == approx(0.416, abs=0.02)
    assert (found["before"]["ece"], found["after"]["ece"]) == approx((0.146, 0.03), abs=0.01)


def test_a_choice_that_was_not_offered_gains_nothing(run):
    options = "--scale log --label choices_labels.npy --method temperature-bias --out cal.json"
    run(f"calibrate choices_padded.npy {options}")
    run("apply cal.json choices_padded.npy --out new.npy")
    assert not np.load("new.npy")[np.isinf(np.load("choices_padded.npy"))].any()


def test_groups_of_two_keys_give_the_verdict_of_the_distinct_rows(run):
    pl.read_csv("two_key_groups.csv").unique(maintain_order=True).write_csv("distinct.csv")
    grouped, distinct = (
        run(f"audit {given} --score p --label won --json").json
        for given in ("two_key_groups.csv --group season,venue", "distinct.csv")
    )
    assert distinct["rows"] == 40 and grouped["verdict"] == distinct["verdict"]
