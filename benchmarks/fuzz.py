"""Damaged files, configurations and calibrators must give a result or a clear error.

python benchmarks/fuzz.py [SECONDS]
"""

import faulthandler
import gzip
import io
import json
import os
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import polars as pl
from scenes import write_scenes

from calibrant.cli import run

TOKENS = [
    *'",;\t\n\r%#[]{}:-*&!.e01é\0 ',
    *("null", "NaN", "inf", "true", "1e308", "-1", "0.5", "1e-320", '""', "[]", "{}", "9" * 30),
]


def seeds() -> list[tuple[bytes, list[str]]]:
    """Sound inputs, each with the commands that read it as the file `input`."""
    rng = np.random.default_rng(0)
    p = rng.random(14).round(2)
    frame = pl.DataFrame(
        {
            "p": p,
            "q": 1 - p,
            "y": (rng.random(14) < p) * 1,
            "g": list("abcdefg") * 2,
            "i": range(14),
        }
    )
    plain = "input --score p --label y"
    tables = [
        f"audit {plain} --group g --by g --weight q --drop-missing",
        "audit input --score p,q --label y --json",
        "audit input --score p --label y --predicted i --scale logit",
        "audit input --score p --error q --within 0.5 --visible y",
        "audit input --label p --mean q --std i --json",
        f"calibrate {plain} --scale raw --json",
        f"calibrate {plain} --weight i --group g",
        "calibrate input --score p,q --label y --scale logit",
        f"threshold {plain} --precision 0.2 --weight q --group g",
        f"compare input {plain} --id i --cutoff 0.5 --weight i",
        "apply cal.json input --out out.csv --keep-missing",
    ]
    found = []
    for write in (
        frame.write_parquet,
        frame.write_ipc,
        frame.write_excel,
        lambda f: np.savez(f, **frame.drop("g").to_dict()),
    ):
        write(buffer := io.BytesIO())
        found.append((buffer.getvalue(), tables))
    texts = [
        frame.write_csv(),
        frame.write_csv(separator=";", decimal_comma=True),
        frame.write_csv(separator=" "),
        frame.write_ndjson(),
    ]
    found += [(text.encode(), tables) for text in texts] * 2 + [
        (gzip.compress(texts[0].encode()), tables)
    ]
    frame.write_csv("sound.csv")
    for method in ("isotonic", "beta"):
        run(f"calibrate sound.csv --score p --label y --method {method} --out cal.json".split())
        found.append((Path("cal.json").read_bytes(), ["apply input sound.csv --out out.csv"]))
    for poses in (False, True):
        Path(folder := f"coco{poses}").mkdir()
        results, truth = write_scenes(Path(folder), 1, 3, 1, poses=poses)
        match = " --match keypoint" * poses
        found.append(
            (
                results.read_bytes(),
                [f"audit input --truth {truth}", f"audit input --truth {truth}{match}"],
            )
        )
        found.append((truth.read_bytes(), [f"audit {results} --truth input{match}"]))
    study = (
        "extends: quick\nseeds: [0, 1]\ntrain: {steps: 5}\nsweep:\n  data.noise: [0.1, "
        "0.2]\npoints:\n- {eval.bins: 3}\n"
    )
    job = "file: a.csv\ncolumns:\n  score: p\n  label: y\nfail_if: [ece>0.1]\n"
    return (
        found
        + [(text.encode(), ["config input", "config input --json"]) for text in (study, job)] * 2
    )


def _swap_a_value(value: object, rng: random.Random) -> object:
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = _swap_a_value(value[key], rng)
        return value
    return rng.choice([None, "", "x", [], {}, [[1]], -1, 0, 1e308, 10**30, True, [1, "a"]])


def damaged(data: bytes, rng: random.Random) -> bytes:
    if data.startswith((b"[", b"{")) and b"}\n{" not in data and rng.random() < 0.7:
        return json.dumps(_swap_a_value(json.loads(data), rng)).encode()
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randrange(len(data) + 1)
        piece = rng.choice(
            [rng.choice(TOKENS).encode()] * 3 + [rng.randbytes(1), b"", data[start // 2 :][:20]]
        )
        data = data[:start] + piece + data[start + rng.choice([0, len(piece), len(piece), 4]) :]
    return data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data


def fuzz(seconds: float, most: int = 10**9, seed: int = 0) -> tuple[Counter[int], dict[str, str]]:
    """Works in the current folder. Counts the exit codes, and keeps each distinct crash."""
    rng, crashes, codes, deadline = random.Random(seed), {}, Counter(), time.monotonic() + seconds
    with redirect_stdout(io.StringIO()):
        sound = seeds()
    while time.monotonic() < deadline and codes.total() < most:
        data, commands = rng.choice(sound)
        Path("input").write_bytes(data := damaged(data, rng))
        line = rng.choice(commands)
        faulthandler.dump_traceback_later(60, exit=True, file=sys.__stderr__)  # a hang
        try:
            with (
                redirect_stdout(io.StringIO()),
                redirect_stderr(io.StringIO()),
                warnings.catch_warnings(),
            ):
                warnings.simplefilter("error", RuntimeWarning)
                codes[run(line.split())] += 1
        except Exception as error:
            ours = [
                f
                for f in traceback.extract_tb(error.__traceback__)
                if "site-packages" not in f.filename
            ]
            crashes[f"{ours[-1].filename}:{ours[-1].lineno}"] = (
                f"{error!r:.300}\n  {line}\n  {data[:300]!r}"
            )
    faulthandler.cancel_dump_traceback_later()
    return codes, crashes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        codes, crashes = fuzz(
            float(sys.argv[1]) if len(sys.argv) > 1 else 180, seed=int(time.time())
        )
    for place, story in crashes.items():
        print(place, story)
    print(f"{codes[0]:,} results, {codes[2]:,} refusals, {len(crashes)} distinct crashes")
    sys.exit(bool(crashes))
