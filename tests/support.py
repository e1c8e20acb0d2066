"""Helpers that tests share."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from scipy.special import expit, logit

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "calibrant"]
TINY = ["train.steps=30", "eval.images=400", "seeds=[0]", "variants=[quality]"]


def sample(rows=2_000, strength=1.0, seed=0):
    """Outcomes, and calibrated probabilities with their odds raised to `strength`."""
    rng = np.random.default_rng(seed)
    truth = rng.beta(2, 2, rows)
    return (rng.random(rows) < truth).astype(int), expit(strength * logit(truth))


def class_sample(rows=2_000, classes=5, strength=1.0, seed=0):
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(rows, classes))
    return (logits + rng.gumbel(size=logits.shape)).argmax(1), strength * logits


def until(condition, seconds=120, every=0.2):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(every)
    return value


@contextmanager
def background(*arguments, log, cwd=None, command=COMMAND, env=None):
    """A process whose output goes to `log`, ended with everything that it started."""
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdout=output,
            stderr=output,
            cwd=cwd,
            env=os.environ | (env or {}),
        )
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.Error):
                    member.kill()
        process.wait()


def alive(processes):
    def running(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return [process for process in processes if running(process)]


def mlflow_runs(store, uri=None):
    if not uri and (not (store / "mlflow.db").exists() or (store / "mlflow.unfinished").exists()):
        return []
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{store}/mlflow.db")
    return client.search_runs([e.experiment_id for e in client.search_experiments()])
