"""`apply` keeps every other cell and header, and no output replaces a file of another kind."""

import csv
import datetime
import json
import os
import shlex
import signal
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from support import background, sample, until

import calibrant
from calibrant.calibrators import Platt

COLUMNS = ["--score", "p", "--label", "y"]
TEXTS = [
    ["250.10", "008.45", "3.5"],
    ["12E3", "45E999", "7"],
    ["007", "+1", "-0"],
    ["9" * 20, "1", "9007199254740993"],
    ["1", "1.0", "2"],
    ["a, NaN, b", "[NaN]", ": NaN}"],
    ["  led", "trails  ", '5" nail'],
    ["two\nlines", "two\r\nlines", 'say "hi" , x'],
    ["✓", "café", "猫"],
    ["NA", "null", "#N/A"],
    ["=1+1", "true", "1,5"],
]
HEADERS = [
    "#",
    "# of visits",
    " padded",
    "a,b",
    'q"',
    "file",
    "^x$",
    "*",
    "✓",
    "0.5",
    "allow_pickle",
]


def random_table(seed):
    rng = np.random.default_rng(seed)
    table = {
        str(name): rng.permutation(np.array(TEXTS[place], dtype=object)).tolist()
        for name, place in zip(rng.permutation(HEADERS), rng.permutation(len(TEXTS)), strict=True)
    }
    first = {HEADERS[seed % 2]: table[HEADERS[seed % 2]]}
    return first | table | {"id": [1, 2, 3], "x": [0.1, 1e-7, 1 / 3], "p": [0.25, 0.5, 0.75]}


def write(table, path):
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    if path.suffix in (".csv", ".tsv"):
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t")
            writer.writerows([list(table), *(row.values() for row in rows)])
    elif path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
            sheet = book.add_worksheet()
            for number, cells in enumerate([list(table), *(row.values() for row in rows)]):
                sheet.write_row(number, 0, cells)
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows, indent=1))
    else:
        frame = pl.DataFrame(table)
        (frame.write_parquet if path.suffix == ".parquet" else frame.write_ipc)(path)


def read_back(path):
    """With none of Calibrant's readers."""
    if path.suffix in (".csv", ".tsv"):
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter="," if path.suffix == ".csv" else "\t"))
    elif path.suffix in (".json", ".jsonl"):
        text = path.read_text("utf-8")
        rows = json.loads(
            text if path.suffix == ".json" else f"[{text.strip().replace(chr(10), ',')}]"
        )
    elif path.suffix == ".npz":
        return {name: values.tolist() for name, values in np.load(path).items()}
    else:
        rows = (pl.read_parquet if path.suffix == ".parquet" else pl.read_ipc)(path).to_dicts()
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.fixture
def calibrator():
    y, p = sample(500, 2)
    Platt().fit(pl.DataFrame({"p": p}), y).save("cal.json")
    return "cal.json"


@pytest.mark.parametrize("target", ["csv", "tsv", "parquet", "arrow", "jsonl", "json", "npz"])
@pytest.mark.parametrize("source", ["csv", "tsv", "parquet", "arrow", "jsonl", "json", "xlsx"])
def test_every_other_cell_and_header_survives(calibrator, source, target):
    for seed in range(4):
        write(table := random_table(seed), given := Path(f"in.{source}"))
        calibrant.apply(calibrator, given, out=(out := Path(f"out.{target}")))
        written = read_back(out)
        assert list(written) == [*table, "calibrated"]
        for name, cells in table.items():
            if isinstance(cells[0], float):
                assert [float(cell) for cell in written[name]] == cells
            else:
                assert [str(cell) for cell in written[name]] == [str(cell) for cell in cells], name


def test_excels_times_and_mixed_columns(calibrator):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["p", "code", "at", "on"])
        for row, code in ((1, "250.10"), (2, 17)):
            sheet.write_row(row, 0, [0.5, code])
            sheet.write(row, 2, datetime.time(9, 30), book.add_format({"num_format": "hh:mm"}))
            sheet.write(
                row, 3, datetime.date(2027, 1, row), book.add_format({"num_format": "d/m/y"})
            )
    assert calibrant.apply(calibrator, "in.xlsx").drop("p", "calibrated").rows() == [
        ("250.10", datetime.time(9, 30), datetime.date(2027, 1, 1)),
        ("17", datetime.time(9, 30), datetime.date(2027, 1, 2)),
    ]


def test_json_keeps_its_types_and_absent_keys(calibrator):
    records = [{"p": 0.5, "a": 1, "b": {"x": 10**30}}, {"a": "1", "p": 0.2, "c": [1, "x", None]}]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, records)))
    calibrant.apply(calibrator, "in.jsonl", out="out.json")
    written = json.loads(Path("out.json").read_text())
    assert [{k: v for k, v in r.items() if k != "calibrated"} for r in written] == records


def test_a_stray_quote_costs_no_other_cell_its_spaces_and_repeated_headers_stay(calibrator):
    Path("in.csv").write_text('n,n,p\n  led,5" nail ,0.5\n')
    calibrant.apply(calibrator, "in.csv", out="out.csv")
    header, row = csv.reader(Path("out.csv").read_text().splitlines())
    assert (header, row[:3]) == (["n", "n", "p", "calibrated"], ["  led", '5" nail ', "0.5"])


@pytest.mark.parametrize(
    ("command", "victim", "content"),
    [
        ("calibrate --out", "test.csv", "p,y\n0.5,1\n"),
        ("calibrate --out", "new.csv", None),
        ("calibrate --out", "results.json", '[{"image_id": 1}]'),
        ("calibrate --out", "Makefile", "all:\n"),
        ("audit --report", "x.pdf", None),
        ("audit --report", "notes", "my notes"),
        ("apply --out", "annotations.json", '{"images": []}'),
        ("apply --out", "results.json", '[{"image_id": 1}]'),
        ("apply --out", "notes.txt", "Dear diary, today"),
        ("apply --out", "misnamed.csv", "PAR1"),
    ],
)
def test_a_suffix_means_what_it_says_and_other_kinds_are_never_replaced(
    cli, preds, calibrator, command, victim, content
):
    if content:
        Path(victim).write_text(content)
    name, flag = command.split()
    start = [name, calibrator, preds()] if name == "apply" else [name, preds(), *COLUMNS]
    ran = cli(*start, flag, victim)
    assert (ran.code, ran.out) == (2, "") and victim in ran.err
    assert Path(victim).read_text() == content if content else not Path(victim).exists()


def test_an_earlier_output_of_the_same_kind_is_replaced(cli, preds):
    for strength in (1, 2):
        command = ["calibrate", preds(strength=strength), *COLUMNS]
        assert cli(*command, "--out", "cal.json", "--report", "page.html").code == 0
    assert "temperature" in Path("cal.json").read_text()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_failed_write_is_no_fault_of_the_input(cli, preds, calibrator, suffix):
    Path(f"full.{suffix}").symlink_to("/dev/full")
    ran = cli("apply", calibrator, preds(), "--out", f"full.{suffix}")
    assert ran.code == 1 and "No space left" in ran.err and "Try Parquet" not in ran.err


def test_sigterm_leaves_no_partial_file(calibrator, tmp_path):
    pl.DataFrame({"p": np.random.default_rng(0).random(2_000_000)}).write_parquet("in.parquet")
    command = ["apply", calibrator, "in.parquet", "--out", "out.csv.gz"]
    with background(*command, log=tmp_path / "log") as process:
        until(lambda: list(tmp_path.glob(".*.partial")), every=0.01)
        os.kill(process.pid, signal.SIGTERM)
        assert process.wait(10) == 143
    assert not list(tmp_path.glob(".*.partial")) and not Path("out.csv.gz").exists()


@pytest.mark.parametrize("name", ["today.csv", "today.parquet"])
def test_advice_refits_on_the_original_score_and_names_no_file_that_exists(cli, preds, name):
    cli("calibrate", preds(strength=0.5), *COLUMNS, "--out", "cal.json")
    deployed = Path("cal.json").read_text()
    cli("apply", "cal.json", preds("new.csv", strength=2, seed=1), "--out", name)

    def advice():
        out = cli("audit", name, "--score", "calibrated", "--label", "y").out
        assert "refit on the original" in out
        return [shlex.split(line) for line in out.splitlines() if "calibrant calibrate" in line]

    by_hand = cli("calibrate", name, "--score", "calibrated", "--label", "y", "--out", "cal.json")
    assert by_hand.code == 2 and "must not replace it" in by_hand.err
    [command] = advice()
    assert cli(*command[1:]).code == 0 and Path("cal.json").read_text() == deployed
    refitted = calibrant.calibrators.load(command[-1])
    assert (refitted.columns_, refitted.temperature_) == (["p"], pytest.approx(2, rel=0.15))

    if name.endswith(".csv"):
        pl.read_csv(name).drop("p").write_csv(name)
        assert advice() == []
