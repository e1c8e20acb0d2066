"""The Python interface, and options that must work or be refused."""

import doctest
import pydoc
import re
from dataclasses import fields

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from support import sample

import calibrant
from calibrant import GateError, InputError, api
from calibrant.analyses import ANALYSES
from calibrant.batch import Evaluate
from calibrant.data.columns import ScoreColumns

COLUMNS = ["--score", "p", "--label", "y"]


def test_help_is_enough():
    assert doctest.testmod(api) == (0, 9)
    assert "max_detections: COCO" in pydoc.plain(pydoc.render_doc(calibrant.read))


def test_a_result_is_a_frame_and_meets_gates():
    found = calibrant.audit(*sample(strength=2))
    assert found.to_frame().filter(figure="ece").row(0) == (
        "ece",
        found.metrics["ece"],
        *found.intervals["ece"],
    )
    found.check("ece>0.5")
    with pytest.raises(GateError, match="verdict is overconfident"):
        found.check("ece>0.5", "verdict!=calibrated")
    fitted = calibrant.calibrate(*sample(strength=2))
    _, gain, low, high = fitted.to_frame().filter(figure="gain.brier").row(0)
    assert 0 < low < gain < high and fitted.figures()["before.ece"] == approx(found.metrics["ece"])


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("calibrate --fail-if ece>0.5 --fail-if method==none", 0),
        ("calibrate --fail-if gain.log_loss<1", 3),
        ("threshold --precision 0.7 --fail-if kept<0.01", 0),
        ("threshold --precision 0.9999 --fail-if threshold>2", 3),
        ("threshold --precision 0.7 --fail-if ece>0.1", 2),
    ],
)
def test_every_analysis_takes_gates(cli, preds, command, code):
    name, *options = command.split()
    assert cli(name, preds(strength=2), *COLUMNS, *options).code == code


@pytest.mark.parametrize(
    "options",
    [
        "--label y --mean p --std p --bins 15",
        "--label y --mean p --std p --binning mass",
        "--label y --mean p --std p --scale logit",
        "--label y --score p --scale raw --tolerance 0.1",
        "--label y --score p --sheet One",
    ],
)
def test_an_option_that_would_do_nothing_is_refused(cli, preds, options):
    ran = cli("audit", preds(), *options.split())
    assert ran.code == 2 and ran.err.startswith(options.split()[-2])


@pytest.mark.parametrize("name", ["a/b", "a:b", "", "x" * 300])
def test_a_bad_name_to_register_fails_before_any_work(cli, store, name):
    ran = cli("calibrate", "absent.csv", *COLUMNS, "--out", "cal.json", "--register", name)
    assert ran.code == 2 and "Cannot register" in ran.err and not store.exists()


def test_calibrates_plot_has_its_bins():
    y, p = sample(20_000, 2)
    assert len(calibrant.calibrate(y, p, bins=25).plot().lines[1].get_xdata()) == 25


def test_the_test_rows_take_groups_and_weights():
    (y, p), (new_y, new_p) = sample(2_000, 2), sample(300, 2, seed=1)
    weights = np.random.default_rng(0).random(300)
    found = calibrant.calibrate(y, p, test=(new_y, new_p), test_weights=weights)
    assert found.before["brier"] == approx(np.average((new_p - new_y) ** 2, weights=weights))

    alone = calibrant.calibrate(y, p, test=(new_y, new_p)).intervals["brier"]
    copies = {"test": (new_y.repeat(9), new_p.repeat(9)), "test_groups": np.arange(300).repeat(9)}
    assert calibrant.calibrate(y, p, **copies).intervals["brier"] == approx(alone)
    with pytest.raises(InputError, match="pass test_weights"):
        calibrant.calibrate(y, p, weights=p, test=(new_y, new_p))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame, rows: calibrant.read(frame, scroe="p"), 'Did you mean "score"'),
        (lambda frame, rows: calibrant.read([1, 2], score="p", label="y"), "path, or a polars"),
        (lambda frame, rows: calibrant.read(frame, score="y", label="p", scale="logs"), "one of"),
        (lambda frame, rows: calibrant.audit(frame), "dataset from calibrant.read"),
        (lambda frame, rows: calibrant.audit(rows, scale="logit"), "its own scale"),
        (lambda frame, rows: calibrant.audit(rows, weights=[1, 2]), "goes with arrays"),
        (lambda frame, rows: calibrant.audit(rows, by="site"), 'no column "site"'),
        (lambda frame, rows: calibrant.compare(rows, [0.1, 0.2]), "two datasets"),
    ],
)
def test_mistakes_are_named(call, message):
    frame = pl.DataFrame({"p": [0.2, 0.7], "y": [0, 1]})
    with pytest.raises(InputError, match=message):
        call(frame, calibrant.read(frame, score="p", label="y"))


@pytest.mark.parametrize("analysis", [*ANALYSES, Evaluate])
def test_help_lists_every_option(cli, analysis):
    brief, shown = (cli(analysis.kind, flag).out for flag in ("--help", "--help-all"))
    assert len(brief.splitlines()) <= 40
    own = [entry.name for entry in fields(analysis) if entry.name != "intervals"]
    own += [] if analysis.always_tracked else ["track"]
    for name in [*own, *(entry.name for entry in fields(ScoreColumns)), "fail_if", "json"]:
        flag = f"--{name.replace('_', '-')}"
        assert flag in brief.split() and re.search(rf"^  {flag} .*[a-z]", shown, re.MULTILINE), name


def test_a_pandas_frame_with_an_index_and_odd_columns():
    y, p = sample(200)
    odd = {"band": pd.cut(p, [0, 0.5, 1]), "mixed": ["a", 1] * 100, "key": range(200)}
    frame = pd.DataFrame({"p": p, "y": y} | odd).set_index("key")
    rows = calibrant.read(frame, score="p", label="y", group="key", by="band")
    assert set(rows.names_of("slice")) == {"(0.0, 0.5]", "(0.5, 1.0]"}
    written = calibrant.apply(calibrant.calibrate(rows).calibrator, frame, score=["p"])
    assert written.columns == ["key", "p", "y", "band", "mixed", "calibrated"]
