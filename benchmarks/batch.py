"""`calibrant evaluate` beside a loop of `mlflow.models.evaluate`: whole commands, on new stores.

python benchmarks/batch.py
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit
from timing import command, heading, row

from calibrant.runtime.environment import QUIET

PEER = """
import glob, os, sys
import mlflow, pandas

os.chdir(sys.argv[1])
mlflow.set_tracking_uri("sqlite:///peer.db")
for path in sorted(glob.glob("preds/*/*/*.parquet")):
    rows = pandas.read_parquet(path, columns=["p", "y"])
    rows["predicted"] = (rows["p"] > 0.5).astype(int)
    with mlflow.start_run():
        roles = {"targets": "y", "predictions": "predicted"}
        mlflow.models.evaluate(data=rows, model_type="classifier", **roles)
"""


def write(folder: Path, models: int, rows: int, seeds: int = 5) -> None:
    for number, split in enumerate(("val", "test", "shifted")):
        rng = np.random.default_rng(number)
        logit = rng.normal(0, 2, rows)
        label = rng.random(rows) < expit(logit - 0.5 * (split == "shifted"))
        for model, seed in np.ndindex(models, seeds):
            score = expit((1 + model % 8 / 10) * (logit + rng.normal(0, 0.3, rows)))
            path = folder / f"preds/model{model}/{seed}/{split}.parquet"
            pl.DataFrame({"p": score, "y": label.astype(np.int8)}).write_parquet(path, mkdir=True)


def evaluate(folder: Path, *more: str, store: str = "store"):
    pattern = f"{folder}/preds/{{model}}/{{seed}}/{{split}}.parquet"
    arguments = pattern, "--score", "p", "--label", "y", "--json", *more
    return command("evaluate", *arguments, CALIBRANT_STORE=str(folder / store))


if __name__ == "__main__":
    heading(["Job", "Evaluated", "Seconds", "Times faster than the loop", "GB"])
    for models, rows in ((8, 50_000), (2, 1_000_000), (80, 50_000)):
        with tempfile.TemporaryDirectory() as name:
            write(folder := Path(name), models, rows)
            runs, peer = {f"{models * 15:,} files of {rows:,} rows": evaluate(folder)}, None
            if models < 80:
                peer = command(folder, program=[sys.executable, "-c", PEER], **QUIET)
            if models == 8:
                runs["The same, on a store that exists"] = evaluate(folder, "--fresh")
                changed = folder / "preds/model0/0/test.parquet"
                pl.read_parquet(changed).head(-1).write_parquet(changed)
                runs["Again, with one file changed"] = evaluate(folder)
                runs["With `--fit`, on a new store"] = evaluate(
                    folder, "--fit", "split=val", store="new"
                )
            for job, run in runs.items():
                ratio = f"{peer.seconds / run.seconds:.1f}" if peer else ""
                done = json.loads(run.out)["evaluated"]
                row(job, f"{done:,}", f"{run.seconds:.1f}", ratio, f"{run.gigabytes:.2f}")
            if peer:
                row("The loop", models * 15, f"{peer.seconds:.1f}", "", f"{peer.gigabytes:.2f}")
