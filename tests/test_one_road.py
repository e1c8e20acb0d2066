"""The same rows give the same result through every door and every format."""

import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import calibrant
from calibrant.conf.loader import load
from calibrant.flows.launch import run
from calibrant.formats.source import Source
from calibrant.formats.tables import FORMATS, detect

WHERE = ("run_id", "tracking_uri", "report", "model_uri")


def binary(rng, rows):
    p = rng.beta(2, 2, rows).round(6)
    y = np.where(rng.random(rows) < expit(4 * p - 2), "sick", "well")
    arrays = {"y_true": y, "y_prob": p, "positive": "sick"}
    return {"p": p, "y": y}, {"score": "p", "label": "y", "positive": "sick"}, arrays


def classes(rng, rows):
    """The columns come in any order, and the labels are words or numbers."""
    names = rng.permutation([["cat", "cow", "owl"], [0, 1, 2]][rng.integers(2)])
    logits = 2 * rng.normal(size=(rows, 3))
    y = names[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    scores = dict(zip((f"p_{n}" for n in names), softmax(2 * logits, 1).round(9).T, strict=True))
    arrays = {"y_true": y, "y_prob": pl.DataFrame(scores)}
    return scores | {"y": y}, {"score": "p_*", "label": "y"}, arrays


def logits(rng, rows):
    z = (3 * rng.normal(size=rows)).round(6)
    right = rng.random(rows) < expit(z / 2)
    arrays = {"y_true": right, "y_prob": z, "scale": "logit", "question": "correct"}
    return {"z": z, "ok": right}, {"score": "z", "scale": "logit", "correct": "ok"}, arrays


def files_of(frame):
    frame.write_csv("rows.csv")
    frame.write_csv("rows.tsv", separator="\t")
    frame.write_csv("commas.csv", separator=";", decimal_comma=True)
    Path("rows.csv.gz").write_bytes(gzip.compress(Path("rows.csv").read_bytes()))
    frame.write_parquet("rows.parquet")
    frame.write_ipc("rows.arrow")
    frame.write_ipc_stream("rows.stream")
    frame.write_ndjson("rows.jsonl")
    frame.write_json("rows.json")
    frame.write_excel("rows.xlsx")
    arrays = {column.name: np.array(column.to_list()) for column in frame}
    np.savez("rows.npz", **arrays)
    np.save("rows.npy", np.rec.fromarrays(list(arrays.values()), names=list(arrays)))
    return [*Path().glob("rows.*"), Path("commas.csv")]


def flags(options):
    return [word for name, value in options.items() for word in (f"--{name}", value)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", [binary, classes, logits])
@pytest.mark.parametrize(
    ("analysis", "options"), [("audit", {}), ("calibrate", {}), ("threshold", {"precision": 0.6})]
)
def test_every_door_gives_the_same_result(cli, prefect, analysis, options, kind, seed):
    rng = np.random.default_rng(seed)
    table, columns, arrays = kind(rng, rows := int(rng.integers(200, 400)))
    if seed:
        table |= {"g": rng.integers(90, size=rows), "w": rng.uniform(0.1, 1, rows).round(4)}
        columns |= {"group": "g", "weight": "w"}
        arrays |= {"groups": table["g"], "weights": table["w"]}
    sliced = {}
    if analysis == "audit":
        table["s"] = arrays["by"] = rng.choice([7, 3, 5], rows)
        sliced = {"by": "s"}
    if analysis == "threshold":
        arrays.pop("question", None)
    frame, function = pl.DataFrame(table), getattr(calibrant, analysis)
    expected = function(**arrays, **options).to_dict()

    sources = [frame, frame.lazy(), frame.to_pandas(), *files_of(frame)]
    assert {detect(Source(str(path))) for path in sources[3:]} == set(FORMATS)
    for source in sources:
        rows = calibrant.read(source, **columns, **sliced)
        assert function(rows, **options).to_dict() == expected, source
    command = [analysis, "rows.csv", *flags(columns | sliced | options), "--json"]
    assert cli(*command).json == expected

    if seed:
        job = {"kind": analysis, "file": "rows.parquet", "columns": columns} | sliced | options
        Path("job.yaml").write_text(json.dumps(job))
        document = run(load(["job.yaml"])).document
        assert {key: value for key, value in document.items() if key not in WHERE} == expected


def test_intervals_and_comparisons_take_the_same_road(cli, prefect):
    rng = np.random.default_rng(0)
    site, p = rng.choice(["a", "b"], 3_000), rng.random(3_000).round(6)
    y, hit = rng.normal(0, np.where(site == "a", 1, 2)).round(6), rng.random(3_000) < p
    frame = pl.DataFrame({"y": y, "m": 0, "s": 1, "site": site, "p": p, "hit": hit})
    (frame := frame.with_row_index("id")).write_csv("a.csv")
    frame.with_columns(p=p**2).reverse().write_parquet("b.parquet")

    found = calibrant.audit_intervals(y, mean=0 * y, std=0 * y + 1, by=site)
    wide, fine = found.slices.to_dicts()
    assert (wide["slice"], wide["verdict"], found.faulty_slices) == ("b", "overconfident", 1)
    assert (wide["factor"], fine["factor"]) == pytest.approx((2, 1), rel=0.07)
    assert found.verdict == "overconfident" and "that slice's factor" in found.next_step
    assert wide["coverage"] == pytest.approx(np.mean(abs(y[site == "b"]) <= 1.6448536))
    columns = {"label": "y", "mean": "m", "std": "s"}
    assert calibrant.audit(calibrant.read(frame, **columns), by="site").to_dict() == found.to_dict()
    scores = {"score": "p", "label": "hit"}
    both = calibrant.compare(hit, p, p**2)
    sides = (calibrant.read(name, **scores) for name in ("a.csv", "b.parquet"))
    assert calibrant.compare(*sides, id="id").to_dict() == both.to_dict()

    for command, result in (
        (["audit", "a.csv", *flags(columns), "--by", "site"], found),
        (["compare", "a.csv", "b.parquet", *flags(scores), "--id", "id"], both),
    ):
        tracked = cli(*command, "--track", "--json").json
        untracked = {key: value for key, value in tracked.items() if key not in WHERE}
        assert cli(*command, "--json").json == untracked == result.to_dict()
