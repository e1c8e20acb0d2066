"""Classes are matched by name wherever there are names, and refused where names disagree."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy.special import softmax
from support import class_sample

import calibrant
from calibrant import InputError, metrics
from calibrant.calibrators import TemperatureBias, load

Y, Z = class_sample(1_500, 3)
P = softmax(Z + np.array([2.0, 0, -1]), 1)
NAMES = np.array(["home", "draw", "away"])
FRAME = pl.DataFrame(P, [f"p_{name}" for name in NAMES])
ECE = metrics.ece(Y, P)


def outcomes(text, **columns):
    Path("rows.csv").write_text(text, encoding="utf-8")
    return calibrant.read("rows.csv", score="p", label="y", **columns).column("outcome").tolist()


def test_one_hot_labels_in_another_order():
    onehot = pl.DataFrame({f"y_{NAMES[k]}": (k == Y).astype(int) for k in (2, 1, 0)})
    rows = calibrant.read(FRAME.hstack(onehot), score="p_*", label="y_*")
    assert calibrant.audit(rows).metrics["ece"] == approx(ECE) == metrics.ece(onehot, FRAME)
    with pytest.raises(InputError, match="do not name the same classes"):
        calibrant.audit(onehot.rename({"y_draw": "y_tie"}), FRAME)


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        (NAMES[Y], FRAME[:, ::-1]),
        (pl.Series(NAMES[Y], dtype=pl.Categorical), FRAME[:, ::-1].to_pandas()),
        (Y, pl.DataFrame(P[:, [2, 0, 1]], ["p_2", "p_0", "p_1"])),
        (Y + 1, pd.DataFrame(P, columns=[1, 2, 3])),
        (Y, pl.DataFrame(P[:, ::-1], [f"class{k}_prob" for k in "210"])),
        (Y, pd.DataFrame(P)),
        (Y, pl.DataFrame(P)),
        ([f"class_{name}" for name in NAMES[Y]], FRAME.rename(lambda n: f"p_class{n[1:]}")),
    ],
)
def test_a_frames_names_count_in_python(labels, scores):
    assert calibrant.audit(labels, scores).metrics["ece"] == approx(ECE)
    for metric in (metrics.ece, metrics.brier, metrics.auroc):
        assert metric(labels, scores) == approx(metric(Y, P))


def test_text_labels_need_names():
    assert calibrant.audit(NAMES[Y], P, classes=NAMES).metrics["ece"] == approx(ECE)
    assert metrics.ece(["Yes", "no"], [0.75, 0.25]) == 0.25
    for labels, scores in ((NAMES[Y], P), (NAMES[Y], P[:, 0])):
        with pytest.raises(InputError, match=r"classes=\[...\], or positive="):
            calibrant.audit(labels, scores)


@pytest.mark.parametrize("fit", [{"y_prob": FRAME}, {"y_prob": P, "classes": NAMES}])
def test_a_calibrator_keeps_the_names_and_gives_each_class_its_own_bias(cli, fit):
    calibrant.calibrate(NAMES[Y], **fit, method="temperature-bias").calibrator.save("cal.json")
    expected = TemperatureBias().fit(P, Y).predict(P)
    FRAME.select(P_Away="p_away", P_HOME="p_home", P_draw="p_draw").write_csv("new.csv")
    assert cli("apply", "cal.json", "new.csv", "--score", "p_*", "--out", "out.csv").code == 0
    written = pl.read_csv("out.csv").select(f"calibrated_P_{n}" for n in ("HOME", "draw", "Away"))
    assert written.to_numpy() == approx(expected)
    assert load("cal.json").predict(pl.read_csv("new.csv")) == approx(expected)

    FRAME.rename({"p_draw": "p_tie"}).write_csv("other.csv")
    ran = cli("apply", "cal.json", "other.csv", "--score", "p_*", "--out", "out.csv")
    assert ran.code == 2 and "do not name the same classes" in ran.err


@pytest.mark.parametrize("labels", [Y, NAMES[Y]])
def test_test_rows_in_another_column_order(labels):
    def gain(test):
        held_out = labels[1_000:], test[1_000:]
        return calibrant.calibrate(labels[:1_000], FRAME[:1_000], test=held_out).after["log_loss"]

    assert gain(FRAME[:, [1, 2, 0]]) == approx(gain(FRAME))


def test_codes_that_look_like_one_number_stay_apart():
    assert outcomes("p,y,g\n.5,1.1,1.10\n.5,1.10,1.1\n.5,1.1,1.1", predicted="g") == [0, 0, 1]
    assert outcomes("p,y\n.5,1.1\n.5,1.10", positive="1.10") == [0, 1]
    assert outcomes("p,y,g\n.5,250.0,250.00\n.5,250.00,250.00", predicted="g") == [0, 1]
    assert outcomes("p,y,g\n.5,7,007\n.5,007,007", predicted="g") == [0, 1]
    assert outcomes("p,y,g\n.5,03,3.0\n.5,04,3.00e+00", predicted="g") == [1, 0]
    with pytest.raises(InputError, match="name the classes differently"):
        outcomes("p,y,g\n.5,1.1,1.10\n.5,1.1,1.10", predicted="g")
    versions = pl.DataFrame({"p_1.1": [0.9, 0.9], "p_1.10": [0.1, 0.1]})
    assert metrics.accuracy(["1.1", "1.10"], versions) == 0.5


@pytest.mark.parametrize("marker", [".", "NULL", "?", "N/A", "\\N", "-", "None", "#VALUE!"])
def test_a_marker_of_missing_data_is_not_a_negative(marker):
    text = f"y,p\nDead,.9\n{marker},.5\nAlive,.1"
    with pytest.raises(InputError, match=r"(?s)line 3.*missing.*--drop-missing"):
        outcomes(text, positive="Dead")
    assert outcomes(text, positive="Dead", drop_missing=True) == [1, 0]
    with pytest.raises(InputError, match="Row 1"):
        calibrant.audit(["Dead", marker, "Alive"], [0.9, 0.5, 0.1], positive="Dead")


def test_words_that_are_classes_stay_so_and_several_negatives_are_listed():
    assert outcomes("y,p\n+,.9\n-,.1", positive="+") == [1, 0]
    assert outcomes("y,g,p\nNN,NN,.9\n.,.,.1", predicted="g") == [1, 1]
    found = calibrant.audit(["severe", "none", "mild", "none"], [0.5] * 4, positive="severe")
    assert found.notes[0] == "Counted as negative: mild (1 row), none (2 rows)."


def test_names_are_never_overridden_by_position():
    assert calibrant.audit(NAMES[Y], FRAME[:, [1, 2, 0]], classes=NAMES).metrics["ece"] == approx(
        ECE
    )
    assert (
        metrics.accuracy([True, False], pl.DataFrame({"p_pos": [0.9, 0.2], "p_neg": [0.1, 0.8]}))
        == 1
    )
    with pytest.raises(InputError, match="the score columns give"):
        calibrant.audit(Y, pl.DataFrame(P, ["p_other", "p_1", "p_0"]))


@pytest.mark.parametrize("word", ["None", "NA"])
def test_a_marker_that_has_a_score_or_is_the_positive_class_is_a_class(word):
    labels = np.array([word, "Mild", "Severe"])[Y]
    frame = pl.DataFrame(P, [f"p_{word.lower()}", "p_mild", "p_severe"]).with_columns(y=labels)
    rows = calibrant.read(frame, score="p_*", label="y", drop_missing=True)
    assert calibrant.audit(rows).metrics["ece"] == approx(ECE)
    assert outcomes(f"y,p\n{word},.9\nEU,.1\nAS,.1", positive=word) == [1, 0, 0]
