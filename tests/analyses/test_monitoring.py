"""Periods, windows, deployed calibrators, baselines and promotion."""

import shlex
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import monitoring as simulation
import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from support import class_sample, mlflow_runs

import calibrant
from calibrant import InputError
from calibrant.formats.times import as_times

COLUMNS = ["--score", "p", "--label", "y", "--time", "day"]
ROLES = {"score": "p", "label": "y", "time": "day"}


def log(factors, rows=4_000, seed=0):
    """From 1 January 2027, a day for each factor on the rate of a 10% event."""
    return simulation.log(np.random.default_rng(seed), 0.1, rows, np.array(factors))


@pytest.mark.parametrize(
    "value",
    [
        *(
            "2027-01-31 14:30",
            "2027-01-31T14:30:00",
            "2027-01-31T14:30:00.000Z",
            " 2027/1/31 14:30",
        ),
        *("2027-01-31 15:30:00+01:00", "2027-01-31T09:30:00-0500", "2027-01-31 14:30:00 UTC"),
        *("2027-01-31 15:30:00+01", "31.01.2027 14:30", "1801405800", "202701311430"),
        *("2027-01-31 14:30:00,000", "20270131T143000Z", "2027-01-31 02:30 PM", 20270131143000),
        *("2027-01-31 15:30:00 +0100 CET", "31-Jan-2027 14:30", "January 31, 2027 14:30:00"),
        *(1801405800, 1801405800_000, 1801405800_000_000, 1801405800_000_000_000, 1801405800.0),
        datetime(2027, 1, 31, 14, 30, tzinfo=UTC),
    ],
)
def test_times_as_people_write_them(value):
    assert as_times(pl.Series([value]))[0] == datetime(2027, 1, 31, 14, 30)


@pytest.mark.parametrize("value", ["01/02/2027", "01-02-03", "2027-02-30", "soon", 5, "14:30"])
def test_what_is_no_time_is_refused_with_its_row(value):
    frame = pl.DataFrame({"day": ["2027-01-01", str(value)], "p": [0.5, 0.5], "y": [0, 1]})
    with pytest.raises(InputError, match=r"row 2.*must be a date or a time"):
        calibrant.read(frame, every="1d", **ROLES)


def test_periods_are_in_order_and_agree_with_polars(cli):
    frame = log([1] * 30 + [1.6] * 5, 3_000).sample(fraction=1, shuffle=True, seed=0)
    frame.write_csv("log.csv")
    ran = cli("audit", "log.csv", *COLUMNS, "--every", "1d", "--fail-if", "latest.fault", "--json")
    periods = pl.DataFrame(ran.json["periods"])
    expected = frame.group_by("day").agg(pl.col("y").mean()).sort("day")
    assert periods["period"].to_list() == expected["day"].cast(pl.String).to_list()
    assert periods["observed"].to_list() == pytest.approx(expected["y"].to_list())
    assert (periods["verdict"] == "too_low").to_list() == [False] * 30 + [True] * 5
    assert ran.code == 3 and ran.json["fault"] and ran.json["verdict"] == "calibrated"

    printed = cli("audit", "log.csv", *COLUMNS, "--every", "1d").out
    [advice] = [line for line in printed.splitlines() if line.startswith("  calibrant")]
    assert cli(*shlex.split(advice)[1:], "--json").json["rows"] == 15_000
    months = cli("audit", "log.csv", *COLUMNS, "--every", "1mo", "--json").json["periods"]
    assert [(p["period"], p["rows"]) for p in months] == [
        ("2027-01-01", 93_000),
        ("2027-02-01", 12_000),
    ]


def test_a_fault_that_has_passed_gets_no_advice_to_calibrate():
    result = calibrant.audit(calibrant.read(log([2, 2, 1, 1]), every="1d", **ROLES))
    assert result.fault and result.latest["fault"] is False and not result.page().command


def test_plain_numbers_as_periods():
    frame = log([1] * 4, 500).with_columns(day=pl.Series([5, 100, 20, 9]).repeat_by(500).explode())
    periods = calibrant.audit(calibrant.read(frame, every=10, **ROLES)).periods
    assert periods["period", "rows"].rows() == [("0", 1_000), ("20", 500), ("100", 500)]


@pytest.mark.parametrize(
    ("window", "days"),
    [
        ({"last": "3d"}, [7, 8, 9]),
        ({"last": "3d", "delay": "2d"}, [5, 6, 7]),
        ({"last": "1w", "since": "2027-01-08"}, [8, 9]),
        ({"last": "40h", "delay": "1d"}, [8, 9]),
        ({"delay": "7d"}, [1, 2]),
        ({"since": date(2027, 1, 9)}, [9, 10]),
    ],
)
@pytest.mark.parametrize("tallied", [False, True])
def test_windows_in_memory_and_tallied(window, days, tallied, request):
    frame = log([1] * 12, 700).with_row_index("id").with_columns(site=pl.col("id") % 2)
    frame.drop("y").write_parquet("log", partition_by="day")
    frame.select("id", "y").write_csv("labels.csv")
    next(Path("log/day=2027-01-12").iterdir()).write_text("It is never opened.")
    if tallied:
        request.getfixturevalue("small_limits")
    joined = {"truth": "labels.csv", "id": "id", "every": "1d", "by": "site"}
    result = calibrant.audit(
        calibrant.read("log", until="2027-01-10 03:00", **window, **joined, **ROLES)
    )
    kept = frame.filter(pl.col("day").dt.day().is_in(days))
    assert result.periods["period"].to_list() == [f"2027-01-{day:02}" for day in days]
    assert result.metrics["brier"] == pytest.approx(((kept["p"] - kept["y"]) ** 2).mean(), abs=1e-6)
    assert bool(result.tally) == tallied and result.slices.height == 2
    assert result.dropped == 0 and not result.dataset.cautions


def test_the_window_ends_now_and_a_log_that_has_stopped_is_an_error(cli):
    shift = datetime.now(UTC).date() - date(2027, 1, 5)
    log([1] * 5, 100).with_columns(pl.col("day") + shift).write_csv("log.csv")
    assert cli("audit", "log.csv", *COLUMNS, "--last", "2d", "--json").json["rows"] == 200
    log([1] * 5, 100).with_columns(pl.col("day") + shift - timedelta(9)).write_csv("log.csv")
    ran = cli("audit", "log.csv", *COLUMNS, "--last", "2d")
    assert ran.code == 2 and "has no rows from" in ran.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"every": "1d", "time": None}, "needs --time"),
        ({}, "needs a window"),
        ({"every": "daily"}, "length of time"),
        ({"every": "0d"}, "above 0"),
        ({"last": "7"}, "length of time"),
        ({"since": "2027-02-01", "until": "2027-01-01"}, "holds no time"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        calibrant.read(log([1], 10), **ROLES | options)


@pytest.mark.parametrize("by_week", [False, True])
def test_healthy_years_are_quiet_and_a_drift_stays_red_until_it_ends(by_week):
    assert not any(simulation.healthy_year(0.1, 300, by_week, run) for run in range(3))
    assert all(all(simulation.drift(by_week, run)) for run in range(3))


def test_repeats_ask_for_more_proof():
    frame = log([1.45], 700, seed=3)
    once, nightly = (calibrant.audit(frame["y"], frame["p"], repeats=n) for n in (None, 365))
    assert nightly.basis["p_value"] == pytest.approx(min(1, 365 * once.basis["p_value"]))
    assert once.fault and not nightly.fault


@pytest.mark.parametrize("tallied", [False, True])
def test_judging_after_a_calibrator_is_apply_and_then_audit(cli, tallied, request):
    y, logits = class_sample(3_000, 3, 2)
    frame = pl.DataFrame(softmax(logits + np.array([1, 0, -1]), 1), ["p_a", "p_b", "p_c"])
    frame = frame.with_columns(y=np.array(["a", "b", "c"])[y])
    fitted = calibrant.calibrate(
        calibrant.read(frame, score="p_*", label="y"), method="temperature-bias"
    )
    fitted.calibrator.save("cal.json")
    applied = calibrant.apply("cal.json", frame)
    expected = calibrant.audit(calibrant.read(applied, score="calibrated_p_*", label="y"))
    frame.select("p_c", "p_a", "y", "p_b").write_parquet("rows.parquet")
    if tallied:
        request.getfixturevalue("small_limits")
    arguments = ["rows.parquet", "--score", "p_*", "--label", "y", "--calibrator", "cal.json"]
    found = cli("audit", *arguments, "--json").json
    for name in ("ece", "brier", "accuracy"):
        assert found["metrics"][name] == pytest.approx(expected.metrics[name], abs=1e-6)
    assert "own scores" in cli("calibrate", *arguments).err
    with pytest.raises(InputError, match="already calibrated"):
        calibrant.read(applied, score="calibrated_p_*", label="y", calibrator=fitted.calibrator)


def test_a_broken_run_is_no_baseline_and_a_pinned_one_stays(preds, prefect, store):
    from calibrant.conf.loader import load
    from calibrant.flows.launch import run
    from calibrant.flows.options import Options

    Path("job.yaml").write_text(
        "file: preds.csv\ncolumns: {score: p, label: y}\nfail_if: change.ece>0.05"
    )

    def trips(strength, *overrides):
        preds(rows=5_000, strength=strength)
        try:
            run(load(["job.yaml", *overrides]), Options(schedule="nightly"))
        except calibrant.GateError:
            return True
        return False

    assert [trips(strength) for strength in (1, 3, 3, 3)] == [False, True, True, True]
    assert not trips(3, "baseline=last")
    first = mlflow_runs(store)[-1].info.run_id
    assert trips(3, f"baseline={first}") and not trips(1, f"baseline={first}")


def test_promotion_needs_proof_and_keeps_the_old_version(cli, prefect, store):
    from mlflow import MlflowClient

    log([1] * 12 + [1.5] * 6).write_parquet("log.parquet")
    target = {"last": "6d", "calibrator": "models:/churn@live", **ROLES}

    def recalibrate(day):
        return calibrant.recalibrate("log.parquet", until=date(2027, 1, day), **target)

    first, quiet, drifted, again = map(recalibrate, (7, 13, 19, 19))
    assert [r.promoted for r in (first, quiet, drifted, again)] == [True, False, True, False]
    assert (first.method, drifted.deployed) == ("none", "models:/churn/1")
    assert (drifted.fitted_rows, drifted.rows) == (16_000, 8_000) and not drifted.fault
    client = MlflowClient(f"sqlite:///{store}/mlflow.db")
    live = client.get_model_version_by_alias("churn", "live")
    assert (int(live.version), live.description) == (2, drifted.finding)
    assert len(client.search_model_versions()) == 2

    audit = ["audit", "log.parquet", *COLUMNS, "--last", "9d", "--until", "2027-01-19", "--json"]
    assert cli(*audit, "--calibrator", "models:/churn/1").json["fault"]
    after = cli(*audit, "--calibrator", "models:/churn@live").json
    assert after["rows"] == 8_000 and not after["fault"]
    assert after["metrics"]["brier"] == pytest.approx(drifted.after["brier"])
    assert "aliases of churn are: live" in cli(*audit, "--calibrator", "models:/churn@prod").err
    assert "is not repeated" in cli("rerun", live.run_id).err
    with pytest.raises(calibrant.CalibrantError, match="has since moved"):
        drifted.log()


def test_hours_written_as_digits_are_not_taken_for_seconds():
    assert as_times(pl.Series([2127013114]))[0] == datetime(2127, 1, 31, 14)


@pytest.mark.parametrize("folder", ["2027-01-05", "2027-01"])
def test_a_folder_stands_for_its_whole_day_or_month(folder):
    times = pl.datetime_range(datetime(2027, 1, 5), datetime(2027, 1, 5, 23), "1h", eager=True)
    frame = pl.DataFrame({"day": times, "p": 0.5, "y": [0, 1] * 12})
    frame.write_parquet(f"log/day={folder}/part.parquet", mkdir=True)
    assert len(calibrant.read("log", last="6h", until="2027-01-05 12:00", **ROLES)) == 6


def test_a_log_that_stopped_within_the_window_has_no_latest_period(cli):
    log([1] * 3).write_csv("log.csv")
    window = ["--every", "1d", "--last", "7d", "--until", "2027-01-08", "--fail-if", "latest.fault"]
    ran = cli("audit", "log.csv", *COLUMNS, *window)
    assert ran.code == 3 and "No row from 2027-01-04 on" in ran.out.splitlines()[1]


def test_swapped_labels_promote_nothing_and_an_idle_calibrator_hides_no_fault(prefect):
    window = {"last": "6d", "until": "2027-01-07", "calibrator": "models:/churn@live", **ROLES}
    log([1] * 6).with_columns(y=~pl.col("y")).write_parquet("swapped.parquet")
    assert "backwards" in (refused := calibrant.recalibrate("swapped.parquet", **window)).finding
    log([2, 2, 1, 1, 1, 1]).write_parquet("log.parquet")
    assert not refused.promoted and calibrant.recalibrate("log.parquet", **window).method == "none"
    assert calibrant.audit(calibrant.read("log.parquet", **window)).fault
