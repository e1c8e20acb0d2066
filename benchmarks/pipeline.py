"""Whole flows: what they cost, and that they survive being killed.

python benchmarks/pipeline.py [quick] [default] [overhead] [kills]
"""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
from timing import CALIBRANT, command


def whole(preset: str, store: str) -> None:
    command("run", "quick", "train.steps=1", "seeds=[0]", "eval.images=100", CALIBRANT_STORE=store)
    run = command("run", preset, "--json", CALIBRANT_STORE=store)
    training = json.loads(run.out)["train_seconds"]
    print(
        f"run {preset}: {run.seconds:.1f} s, of which training {training:.1f} s; "
        f"{run.gigabytes:.2f} GB"
    )


def overhead(store: str) -> None:
    """With next to nothing to train or predict, what is left is orchestration and logging."""
    axis = ",".join(str(0.1 + i / 100) for i in range(10))
    tiny = ["train.steps=1", "eval.images=200", "variants=[visible,quality]", "seeds=[0,1,2,3,4]"]
    run = command("sweep", "quick", f"data.noise={axis}", *tiny, "--json", CALIBRANT_STORE=store)
    assert json.loads(run.out)["trained"] == 100
    early, late = (run.memory[int(len(run.memory) * share)] for share in (0.4, 0.95))
    print(
        f"100 networks: {run.seconds / 100:.2f} s each, start-up included; "
        f"memory {early:.2f} GB, then {late:.2f} GB"
    )


def _survivors(store: str) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.environ().get("CALIBRANT_STORE") == store)
    return found


def _running(database: Path, query: str) -> int:
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(f"SELECT count(*) FROM {query} = 'RUNNING'").fetchone()[0]


def kills(folder: str, count: int = 20) -> None:
    """Every kill hits a new store, so that any moment of a first run can be the one."""
    study = [
        "run",
        "quick",
        "seeds=[0,1,2]",
        "variants=[quality]",
        "train.steps=500",
        "eval.images=1000",
        "--json",
    ]
    calm, rng = command(*study, CALIBRANT_STORE=f"{folder}/calm"), random.Random(0)
    for number in range(count):
        store, moment = f"{folder}/{number}", calm.seconds * (number + rng.random()) / count
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            [*CALIBRANT, *study], env=os.environ | {"CALIBRANT_STORE": store}, **quiet
        ) as victim:
            time.sleep(moment)
            victim.kill()
        kept = len(list(Path(store).glob("networks/*.safetensors")))
        again = json.loads(command(*study, CALIBRANT_STORE=store).out)
        assert again["variants"] == json.loads(calm.out)["variants"] and again["reused"] == kept
        assert not _survivors(store)
        assert not _running(Path(store, "mlflow.db"), "runs WHERE status")
        assert not _running(Path(store, "prefect/prefect.db"), "flow_run WHERE state_type")
        print(
            f"killed at {moment:.1f} s with {kept} kept: same figures, no orphan, nothing RUNNING",
            flush=True,
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["quick", "default", "overhead", "kills"]:
        with tempfile.TemporaryDirectory() as scratch:
            if name in ("quick", "default"):
                whole(name, scratch)
            else:
                {"overhead": overhead, "kills": kills}[name](scratch)
