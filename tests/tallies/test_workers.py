"""Tallying on real Dask workers."""

import json
import re
import signal
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from distributed import Client
from support import alive, background, sample, until

COLUMNS = ["--score", "p", "--label", "y", "--group", "user", "--by", "day", "--json"]


@pytest.mark.servers
def test_two_workers_of_which_one_is_killed_give_the_local_result(cli, tmp_path):
    for day in range(12):
        y, p = sample(600_000, 1.3, day)
        user = pl.Series(np.random.default_rng(day).integers(50_000, size=len(p))).cast(pl.String)
        frame = pl.DataFrame({"p": p, "y": y, "user": "user " + user})
        frame.write_parquet(f"log/day={day}/part.parquet", mkdir=True)
    with ExitStack() as stack:

        def worker(name, *arguments):
            (folder := tmp_path / name).mkdir()
            command = background("worker", *arguments, "--cpus", 1, log=folder / "log", cwd=folder)
            process = stack.enter_context(command)
            ready = until(lambda: re.search(r"--scheduler (\S+)", (folder / "log").read_text()))
            return process, ready[1]

        _, address = worker("one", "--port", 0)
        second, _ = worker("two", address)
        local = cli("audit", "log", *COLUMNS).json
        assert local["tally"]["buckets"] and local["verdict"] == "overconfident"

        arguments = "audit", "log", *COLUMNS, "--scheduler", address
        remote = stack.enter_context(background(*arguments, log=tmp_path / "printed"))
        family = psutil.Process(second.pid).children(recursive=True)
        with Client(address, set_as_default=False) as dask:
            until(lambda: remote.poll() or all(dask.processing().values()), every=0.01)
            for process in [second, *family]:
                process.send_signal(signal.SIGKILL)
            assert remote.poll() is None, Path("printed").read_text()
            until(lambda: not alive(family) and len(dask.nthreads()) == 1)
        assert remote.wait(200) == 0, Path("printed").read_text()
        printed = Path("printed").read_text()
        assert json.loads(printed[printed.index("{\n") :]) == local

        frame[5, "p"] = 7.0
        frame.write_parquet("log/day=11/part.parquet")
        refused = cli(*arguments)
        assert refused.code == 2 and "log/day=11/part.parquet, row 6" in refused.err


def test_a_scheduler_that_is_not_there(cli, preds, small_limits):
    ran = cli("audit", preds(), *COLUMNS[:4], "--scheduler", "nonsense://127.0.0.1:1")
    assert ran.code == 1 and "Cannot use the Dask scheduler" in ran.err
