from pathlib import Path

import pytest

from calibrant import InputError
from calibrant.batch.pattern import find


def made(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("p,y\n0.5,1\n")


@pytest.mark.parametrize(
    ("pattern", "name", "fields"),
    [
        ("{model}_{seed}.csv", "resnet_50_1.csv", {"model": "resnet_50", "seed": "1"}),
        (
            "{model}_{seed}_{set}.csv",
            "a_b_7_out_of.csv",
            {"model": "a_b", "seed": "7", "set": "out_of"},
        ),
        (
            "./r/{model}/s{seed}/x.csv",
            "r/a (v1.0)+/sfirst/x.csv",
            {"model": "a (v1.0)+", "seed": "first"},
        ),
        ("r/model={model}/", "r/model=a/part.csv", {"model": "a"}),
        ("{model}/x.csv", "_base/x.csv", {"model": "_base"}),
        ("r/**/{model}.csv", "r/x/y/a.csv", {"model": "a"}),
        ("{model}/{model}.csv", "a[1]/a[1].csv", {"model": "a[1]"}),
    ],
)
def test_fields(pattern, name, fields):
    made(name, "a[1]/b.csv")
    [match], notes = find(pattern)
    assert match.fields == fields and Path(name).is_relative_to(match.source) and not notes


def test_numbers_are_in_order_and_wildcards_gather_parts():
    made("a/10/p1.csv", "a/10/p2.csv", "a/2/p1.csv", "a/_temporary/p1.csv")
    matches, [note] = find("{model}/{seed}/p*.csv")
    assert [match.source for match in matches] == ["a/2/p1.csv", "a/10/p*.csv"]
    assert "one table" in note


def test_with_no_field_each_match_is_a_model():
    made("runs/a/test.csv", "runs/b.2/test.csv")
    assert [m.fields["model"] for m in find("runs/*/test.csv")[0]] == ["a/test", "b.2/test"]


def test_a_name_that_splits_two_ways_is_noted():
    made("big_net_test.csv")
    assert "model=big_net, split=test" in find("{model}_{split}.csv")[1][0]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("r/{model}/test.parquet", "There are: r/a/test.csv"),
        ("r/{a,b}/test.csv", "braces must hold a name"),
        ("r/{model}{seed}", "something between"),
        ("nowhere/{model}", "Nothing matches"),
    ],
)
def test_refusals(pattern, message):
    made("r/a/test.csv")
    with pytest.raises(InputError, match=message):
        find(pattern)
