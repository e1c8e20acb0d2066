import shlex
import sys

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.special import softmax
from support import class_sample

import calibrant
from calibrant.calibrators import load

COLUMNS = ["--score", "p", "--label", "y"]


def test_the_command_and_the_function_agree(cli, preds):
    frame = pl.read_csv(
        path := preds(strength=2, g=[f"g{i % 300}" for i in range(2_000)], w=np.arange(2_000) % 3)
    )
    printed = cli("audit", path, *COLUMNS, "--group", "g", "--weight", "w", "--json").json
    assert (
        printed
        == calibrant.audit(frame["y"], frame["p"], groups=frame["g"], weights=frame["w"]).to_dict()
    )
    assert {
        "rows",
        "dropped",
        "question",
        "verdict",
        "informative",
        "metrics",
        "intervals",
        "bins",
        "slices",
        "notes",
    } <= printed.keys()


def test_the_summary_gives_the_conclusion_its_size_and_a_command_that_works(cli, preds):
    out = " ".join(cli("audit", preds(strength=2), *COLUMNS).out.split("Figures")[0].split())
    assert "Overconfident. Where the model says" in out
    assert cli(*shlex.split(out.split(" calibrant ")[-1])).code == 0


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--fail-if", "ece>0.5"], 0),
        (["--fail-if", "ece>0.5", "--fail-if", "verdict!=calibrated"], 3),
        (["--scale", "raw", "--fail-if", "ece>0.5"], 3),
        (["--fail-if", "faulty_slices>0"], 3),
        (["--fail-if", "ecee>0.5"], 2),
        (["--bins", "0"], 2),
        (["--bins", "1001"], 2),
        (["--bins", "many"], 2),
        (["--tolerance", "-1"], 2),
        (["--colour"], 2),
        (["--report", "nowhere/page.html"], 2),
        (["--report", "preds.csv"], 2),
    ],
)
def test_exit_codes(cli, preds, options, code):
    ran = cli("audit", preds(strength=2), *COLUMNS, "--json", *options)
    assert ran.code == code and bool(ran.err) == bool(code)
    assert ran.out == "" if code == 2 else ran.json["rows"] == 2_000


def test_intervals(cli):
    rng = np.random.default_rng(0)
    pl.DataFrame({"y": rng.normal(size=3_000), "m": 0, "s": 0.5}).write_csv("r.csv")
    found = cli(
        "audit",
        "r.csv",
        "--label",
        "y",
        "--mean",
        "m",
        "--std",
        "s",
        "--json",
        "--report",
        "r.html",
    ).json
    assert (found["verdict"], found["metrics"]["factor"]) == ("overconfident", approx(2, rel=0.05))


def test_apply_keeps_every_cell_and_the_order(cli, preds, tmp_path):
    assert cli("calibrate", preds(strength=2), *COLUMNS, "--out", "cal.json").code == 0
    lines = ["zip;note;p", '007;"a;b";0,90', "010;;0,10"]
    (tmp_path / "new.csv").write_text("\n".join(lines))
    assert cli("apply", "cal.json", "new.csv", "--out", "out.csv").code == 0
    kept, added = zip(
        *(line.rsplit(";", 1) for line in (tmp_path / "out.csv").read_text().splitlines()),
        strict=True,
    )
    assert list(kept) == lines and added[0] == "calibrated"
    assert [float(value.replace(",", ".")) for value in added[1:]] == load("cal.json").predict(
        [0.9, 0.1]
    ).tolist()


@pytest.mark.parametrize(
    "name", ["out.parquet", "out.csv.gz", "out.tsv", "out.jsonl", "out.arrow", "out.npz"]
)
def test_what_apply_writes_can_be_audited(cli, preds, name):
    path = preds(strength=2)
    cli("calibrate", path, *COLUMNS, "--out", "cal.json")
    assert cli("apply", "cal.json", path, "--out", name).code == 0
    assert cli("audit", name, "--score", "calibrated", "--label", "y", "--json").json["metrics"][
        "slope"
    ] == approx(1, abs=0.01)


def test_apply_never_overwrites_its_input_unasked(cli, preds, tmp_path):
    before = (path := preds()).read_bytes()
    (tmp_path / "alias.csv").symlink_to(path)
    assert cli("calibrate", path, *COLUMNS, "--out", path).code == 2
    cli("calibrate", path, *COLUMNS, "--out", "cal.json")
    assert [
        cli("apply", "cal.json", path, "--out", out).code for out in (path, "alias.csv", "cal.json")
    ] == [2, 2, 2]
    assert path.read_bytes() == before
    assert cli("apply", "cal.json", path, "--out", path, "--overwrite").code == 0
    assert "already has a column" in cli("apply", "cal.json", path, "--out", "again.csv").err


def test_apply_with_missing_scores(cli, preds, tmp_path):
    cli("calibrate", preds(), *COLUMNS, "--out", "cal.json")
    (tmp_path / "gaps.csv").write_text("id,p\n1,NA\n2,0.5")
    assert "line 2" in cli("apply", "cal.json", "gaps.csv", "--out", "out.csv").err
    cli("apply", "cal.json", "gaps.csv", "--out", "out.csv", "--keep-missing")
    assert pl.read_csv("out.csv")["calibrated"].to_list() == [None, 0.5]


def test_several_classes_in_any_column_order_and_as_arrays(cli):
    y, z = class_sample(2_000, 3, 2)
    frame = pl.DataFrame(softmax(z, 1), ["p_a", "p_b", "p_c"]).with_columns(
        y=np.array(list("abc"))[y]
    )
    frame.write_parquet("fit.parquet")
    frame.select("p_c", "p_a", "p_b").write_parquet("new.parquet")
    cli("calibrate", "fit.parquet", "--score", "p_*", "--label", "y", "--out", "cal.json")
    cli("apply", "cal.json", "new.parquet", "--out", "out.parquet")
    expected = load("cal.json").predict(softmax(z, 1))
    assert pl.read_parquet("out.parquet")["calibrated_p_c"].to_numpy() == approx(expected[:, 2])

    np.save("z.npy", z)
    np.save("y.npy", y)
    cli("calibrate", "z.npy", "--label", "y.npy", "--scale", "logit", "--out", "cal.json")
    cli("apply", "cal.json", "z.npy", "--out", "out.npy")
    assert np.load("out.npy") == approx(expected, abs=1e-4)


def test_a_separate_test_file(cli, preds):
    fitting, test = preds(strength=2), preds("test.csv", 900, 2, seed=1)
    assert (
        cli("calibrate", fitting, *COLUMNS, "--test", test, "--json").json["decisions"][-1][
            "kept_before"
        ]
        == 45
    )
    assert "fitting rows" in cli("calibrate", fitting, *COLUMNS, "--test", fitting).err


def test_no_certifiable_threshold_is_an_answer(cli, preds):
    ran = cli("threshold", preds(), *COLUMNS, "--precision", 0.999, "--json", "--report", "t.html")
    assert (ran.code, ran.json["threshold"], ran.json["kept"]) == (
        0,
        None,
        0,
    ) and "too few" in ran.json["notes"][0]


def test_compare_joins_rows_by_id(cli, preds):
    a, b = preds("a.csv"), preds("b.csv", strength=1.5)
    pl.read_csv(b).reverse().write_csv(b)
    loose, paired = (
        cli("compare", a, b, *COLUMNS, "--json", *more).json for more in ([], ["--id", "id"])
    )
    assert paired["differences"] == approx(loose["differences"], abs=1e-6)
    assert np.ptp(paired["intervals"]["brier"]) < np.ptp(loose["intervals"]["brier"]) / 2
    assert (
        cli(
            "compare",
            a,
            b,
            *COLUMNS,
            "--fail-if",
            "ece>0.005",
            "--cutoff",
            0.5,
            "--report",
            "c.html",
        ).code
        == 3
    )
    pl.read_csv(b).head(1_990).write_csv(b)
    assert "has no such id (10 such rows)" in cli("compare", a, b, *COLUMNS, "--id", "id").err
    assert "differently" in cli("compare", a, preds("c.csv", seed=1), *COLUMNS, "--id", "id").err


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        (
            "import calibrant; calibrant.audit([0, 1], [0.2, 0.7])",
            "torch prefect mlflow sklearn matplotlib",
        ),
        ("import calibrant.cli", "numpy polars pydantic"),
        ("from calibrant.conf.loader import load; load(['quick'])", "numpy torch prefect"),
        (
            "import calibrant.heads, calibrant.study.training.trainer",
            "polars scipy prefect mlflow sklearn matplotlib ruamel",
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(shell, code, absent):
    loaded = shell(
        f"{code}; import sys; print(*sys.modules)", command=[sys.executable, "-c"]
    ).out.split()
    assert "calibrant" in loaded and not set(absent.split()) & set(loaded)


def test_classes_are_matched_by_name_wherever_two_tables_meet(cli):
    y, z = class_sample(1_000, 3)
    frame = pl.DataFrame(softmax(z + np.array([2, 0, 0]), 1), ["p_a", "p_b", "p_c"]).with_columns(
        y=y
    )
    frame.write_csv("a.csv")
    frame.select("p_c", "p_b", "p_a", "y").write_csv("b.csv")
    assert (
        cli("compare", "a.csv", "b.csv", "--score", "p_*", "--label", "y", "--json").json[
            "differences"
        ]["brier"]
        == 0
    )
    fitted = calibrant.calibrators.TemperatureBias().fit(frame.drop("y"), y)
    expected = fitted.predict(frame.drop("y").to_numpy())
    for table in (pl.read_csv("b.csv"), frame.select(q_c="p_c", q_a="p_a", q_b="p_b").to_pandas()):
        assert fitted.predict(table) == approx(expected)


def test_text_becomes_numbers_in_parquet_only_where_nothing_is_lost(cli, preds):
    cli(
        "calibrate",
        path := preds(zip=["007"] * 2_000, long=["9" * 20] * 2_000),
        *COLUMNS,
        "--out",
        "cal.json",
    )
    cli("apply", "cal.json", path, "--out", "out.parquet")
    assert pl.read_parquet("out.parquet").dtypes == [
        pl.Int64,
        pl.Float64,
        pl.Int64,
        pl.String,
        pl.String,
        pl.Float64,
    ]


def test_swapped_arguments_are_pointed_out(preds):
    _, p, y = pl.read_csv(preds())
    assert any("swapped" in note for note in calibrant.audit(p, y).notes)
    with pytest.warns(UserWarning, match="swapped"):
        calibrant.calibrators.Platt().fit(y, p)
