"""Advice follows the values, and a likely slip is put beside the conclusion."""

import numpy as np
import polars as pl
import pytest
from support import class_sample, sample

import calibrant
from calibrant import InputError

Y, P = sample(400)


@pytest.mark.parametrize(
    ("score", "advice", "offers_logit"),
    [
        (np.log(P), "--scale log ", False),
        (100 * P, "divide them by 100", False),
        ((10 * P).round(), "divide them by 10", False),
        (1.1 * P, "raw", False),
        (np.append(P[1:], -1), "marks a missing score", False),
        (np.column_stack([P, P, P]), "--multilabel", False),
        (np.column_stack([P, 1 - P]) / 2, "divide each row by its sum", False),
        (np.log(P / (1 - P)), "logits", True),
        (np.log(np.column_stack([P, 1 - P])), "--scale log ", False),
    ],
)
def test_scores_that_are_no_probabilities(score, advice, offers_logit):
    with pytest.raises(InputError, match=advice) as refusal:
        calibrant.audit(Y, score)
    assert ("--scale logit" in str(refusal.value)) == offers_logit


def lead(result):
    page = result.page()
    assert not set(page.lead[1:]) & set(page.notes)
    return " ".join(page.lead)


def test_missing_labels_may_be_late_ones():
    frame = pl.DataFrame({"y": np.where(np.arange(400) < 100, np.nan, Y), "p": P})
    with pytest.raises(InputError, match="only if they are missing by chance"):
        calibrant.read(frame, score="p", label="y")
    rows = calibrant.read(frame, score="p", label="y", drop_missing=True)
    assert "25% of the rows have no label" in lead(calibrant.audit(rows))


def test_two_columns_change_the_question():
    assert "give only that column" in lead(calibrant.audit(Y, np.column_stack([1 - P, P])))
    assert "column" not in lead(calibrant.audit(*class_sample(400), scale="logit"))


@pytest.mark.parametrize(
    "analyse",
    [
        calibrant.audit,
        calibrant.calibrate,
        lambda rows: calibrant.threshold(rows, precision=0.9),
        lambda rows: calibrant.compare(rows, rows),
    ],
)
def test_the_two_kinds_of_score_taken_for_each_other(analyse):
    frame = pl.DataFrame({"y": Y, "p": P, "top": np.maximum(P, 1 - P), "guess": 1 * (P > 0.5)})

    def said(**columns):
        return lead(analyse(calibrant.read(frame, label="y", **columns)))

    assert "with --predicted" in said(score="top", positive=1)
    assert "--positive 1 in place of --predicted" in said(score="p", predicted="guess")
    assert "figures are wrong" not in said(score="top", predicted="guess") + said(score="p")


def test_each_rows_error_is_not_claimed():
    assert "Rows of like score" in calibrant.audit(*sample(40_000)).finding
