import shlex

import numpy as np
import polars as pl
import pytest
import segments as simulation
from pytest import approx
from scipy.special import expit, logit
from support import class_sample, sample

import calibrant
from calibrant import InputError

ROLES = {"score": "p", "label": "y"}
COLUMNS = ["--score", "p", "--label", "y"]


def rows_of(rule, frame):
    """The rule, read by polars' SQL and by none of Calibrant's code."""
    conditions = []
    for part in rule.split(" and "):
        words = part.split()
        if part.endswith("is missing"):
            conditions.append(f"{words[0]} is null")
        elif len(words) == 5:
            conditions += [" ".join(words[:3]), " ".join(words[2:])]
        else:
            is_text = frame.schema[words[0]] == pl.String
            conditions.append(f"{words[0]} = '{' '.join(words[2:])}'" if is_text else part)
    return frame.sql(f"select * from self where {' and '.join(conditions)}")


@pytest.mark.parametrize("fault", ["three rules", "a wave and a product", "each shop its own"])
def test_each_rule_says_what_its_rows_do(people, fault):
    frame, _ = people(fault, 40_000)
    found = calibrant.audit(calibrant.read(frame, search="*", **ROLES))
    assert found.fault and 2 <= found.segments.height <= 5
    for line in found.segments.to_dicts():
        own = rows_of(line["rule"], frame)
        assert (line["rows"], line["mean_score"], line["observed"]) == approx(
            (own.height, own["p"].mean(), own["y"].mean())
        )
        assert (line["verdict"] == "too_high") == (own["p"].mean() > own["y"].mean())


def test_the_planted_rules_come_once_each_and_the_advice_mends_them(people, cli):
    people()[0].write_csv("rows.csv")
    audit = ["audit", "rows.csv", *COLUMNS, "--search", "*", "--fail-if", "fault"]
    ran = cli(*audit, "--json")
    rules = {tuple(segment["columns"]): segment["rule"] for segment in ran.json["segments"]}
    assert ran.code == 3 and len(ran.json["segments"]) == 3
    assert rules.keys() == {("x",), ("device", "age"), ("region", "channel")}
    assert rules["region", "channel"] == "region = south and channel = app"
    [advice] = [line for line in cli(*audit).out.splitlines() if "calibrant calibrate" in line]
    assert cli(*shlex.split(advice)[1:]).code == 0
    people(seed=1)[0].write_csv("rows.csv")
    assert cli(*audit).code == 3 and cli(*audit, "--calibrator", "cal.json").code == 0


@pytest.mark.parametrize(
    "design", ["independent rows", "overconfident everywhere", "groups of 20 that err as one"]
)
def test_false_alarms(design):
    assert simulation.false_alarms(20, design, rows=6_000) <= 0.05


@pytest.mark.parametrize("design", ["independent rows", "groups of 10 that share their columns"])
def test_a_shift_in_a_thirtieth_is_named(design):
    assert simulation.named(14, design) >= 0.9


def test_without_their_groups_the_same_rows_do_raise_alarms():
    design = simulation.DESIGNS["groups of 20 that err as one"]
    arrays, options = simulation._sample(np.random.default_rng(0), 6_000, **design)
    assert calibrant.audit(*arrays, search=options["search"]).segments.height


def test_of_two_halves_only_the_wrong_one_is_reported():
    y, p = sample(20_000)
    half = np.where(np.arange(len(y)) % 2, "old", "new")
    found = calibrant.audit(y, expit(logit(p) + (half == "new")), search={"app": half})
    assert found.segments.select("rule", "verdict").rows() == [("app = new", "too_high")]


def test_a_segment_that_is_too_sure_and_right_on_average():
    y, p = sample(30_000)
    site = np.arange(len(y)) % 10
    found = calibrant.audit(y, expit(logit(p) * np.where(site == 3, 2.5, 1)), search={"site": site})
    assert found.segments.select("rule", "verdict").rows() == [("site = 3", "overconfident")]
    assert "rows above 0.5 say" in found.segments["finding"][0]


def test_several_classes_are_searched_by_their_top_one():
    y, z = class_sample(20_000)
    night = np.arange(len(y)) % 8 == 0
    found = calibrant.audit(
        y, z * np.where(night, 2, 1)[:, None], scale="logit", search={"night": night}
    )
    assert found.segments.select("rule", "verdict").rows() == [("night = true", "overconfident")]


def test_counted_rows_give_what_their_cases_do(people):
    frame = people("one rule", 40_000)[0].with_columns(pl.col("p").round(1).clip(0.05, 0.95))
    table = frame.group_by("region", "channel", "p").agg(pl.col("y").mean(), n=pl.len())
    found = [
        calibrant.audit(calibrant.read(rows, search="region,channel", **ROLES, **more)).segments
        for rows, more in ((frame, {}), (table, {"count": "n"}))
    ]
    assert found[0]["finding"].to_list() == found[1]["finding"].to_list() != []


def test_a_file_as_a_spreadsheet_saves_it_and_a_tallied_one(people, cli, request):
    frame = people(rows=30_000)[0].with_columns(pl.col("region").cast(pl.Categorical))
    frame.write_parquet("rows.parquet")
    frame.write_csv("rows.csv", separator=";", decimal_comma=True, null_value="")

    def findings(file):
        found = cli("audit", file, *COLUMNS, "--search", "*", "--json").json
        return [segment["finding"] for segment in found["segments"]], found["notes"]

    exact = findings("rows.parquet")[0]
    assert findings("rows.csv")[0] == exact != []
    request.getfixturevalue("small_limits")
    for file in ("rows.parquet", "rows.csv"):
        tallied, notes = findings(file)
        assert tallied == exact and any("seeded sample of 30,000" in note for note in notes)


def test_useless_columns_are_named_and_answers_refused(people):
    frame = people("none", 2_000)[0].with_columns(id=pl.format("n{}", pl.row_index()), one=1)
    found = calibrant.audit(calibrant.read(frame, **ROLES), search=["id", "one", "x"])
    assert found.to_dict()["segments"] == [] and found.faulty_segments == 0
    assert [note.split()[0] for note in found.notes if "left out" in note] == ['"id"', '"one"']
    for search, message in (
        ("x,y", "what happened"),
        ("id", "No column divides"),
        ("z", "no column"),
    ):
        with pytest.raises(InputError, match=message):
            calibrant.audit(calibrant.read(frame, search=search, **ROLES))
    with pytest.raises(InputError, match="raw score"):
        calibrant.audit(calibrant.read(frame, search="x", scale="raw", **ROLES))


def test_a_users_text_stays_text(tmp_path):
    y, p = sample(4_000)
    odd = np.where(np.arange(len(y)) % 4, "plain", r"<script>$\frac$")
    calibrant.audit(y, np.where(odd == "plain", p, p / 3), search={"<b>": odd}).report("r.html")
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page and "<script>$" not in page and "<b> =" not in page


@pytest.mark.parametrize("tallied", [False, True])
def test_numbers_are_cut_into_ranges(people, tallied, request):
    frame = people("none", 30_000)[0].sort("x")
    frame.write_parquet("rows.parquet")
    if tallied:
        request.getfixturevalue("small_limits")

    def slices(by, **more):
        return calibrant.audit(calibrant.read("rows.parquet", by=by, **ROLES, **more)).slices

    for by, more, count in (("x", {}, 10), ("age", {}, 10), ("shop", {"bands": 3}, 3)):
        found = slices(by, **more)
        assert found.height == count and found["rows"].min() > 0.6 * frame.height / count
        assert [rows_of(name, frame).height for name in found["slice"]] == found["rows"].to_list()
    assert slices("shop").height == 30 and "(missing)" in slices("income")["slice"]
    assert slices("device,u", bands=2).height == 6
    with pytest.raises(InputError, match="holds other values"):
        slices("region", bands=3)


@pytest.mark.parametrize("written", [pl.Date, pl.String, pl.Datetime])
def test_dates_are_searched_in_ranges(written):
    y, p = sample(12_000)
    days = np.arange(len(y)) // 100
    day = pl.Series(np.datetime64("2026-01-01") + days.astype("timedelta64[D]")).cast(written)
    found = calibrant.audit(y, expit(logit(p) + 2 * (days < 45)), search={"day": day})
    assert found.segments["rule"].to_list() == ["day <= 2026-02-14"]


def test_a_condition_that_adds_nothing_is_left_out():
    y, p = sample(12_000)
    city = np.array(["rome", "milan", "lyon", "nice"])[np.arange(len(y)) % 4]
    columns = {
        "city": city,
        "country": np.isin(city, ["rome", "milan"]),
        "x": sample(12_000, seed=5)[1],
    }
    found = calibrant.audit(y, expit(logit(p) + (city == "rome")), search=columns)
    assert found.segments["rule"].to_list() == ["city = rome"]


def test_a_pattern_also_searches_the_table_of_labels(people):
    frame = people("one rule")[0].with_row_index("id")
    frame.select("id", "p", "region").write_csv("scores.csv")
    frame.select("id", "y", "channel", "region").write_csv("labels.csv")
    rows = calibrant.read("scores.csv", truth="labels.csv", id="id", search="*", **ROLES)
    assert calibrant.audit(rows).segments["columns"].to_list() == [["region", "channel"]]


def test_heavy_rows_that_a_range_misses_by_chance_are_no_fault():
    for seed in range(15):
        rng = np.random.default_rng(seed)
        p, site = rng.beta(8, 2, 40_000), rng.choice(list("abcdefgh"), 40_000)
        y = rng.random(len(p)) < p
        one_in = np.where(~y & (site == "a"), 100, 5)
        kept = rng.random(len(p)) * one_in < 1
        columns = {"site": site[kept], "x": rng.normal(size=kept.sum())}
        assert not calibrant.audit(
            y[kept], p[kept], weights=one_in[kept], search=columns
        ).segments.height


def test_a_word_among_numbers_is_named():
    y, p = sample(2_000)
    ages = ["unknown", *map(str, np.arange(1_999) % 60)]
    assert any(
        '"unknown" in it is not' in n for n in calibrant.audit(y, p, search={"age": ages}).notes
    )
