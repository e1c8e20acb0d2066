import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest
from support import COMMAND, sample

from calibrant import limits
from calibrant.runtime.environment import QUIET

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side
os.environ |= QUIET | {"MPLBACKEND": "Agg", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"):
    os.environ.pop(name, None)


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not strict JSON")

        assert self.out, self.err
        return json.loads(self.out, parse_constant=refuse)


@pytest.fixture(scope="session", autouse=True)
def prefect_home(tmp_path_factory):
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CALIBRANT_STORE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def small_limits(monkeypatch):
    """So that a few thousand rows are tallied, in many blocks."""
    monkeypatch.setattr(limits, "EXACT_ROWS", 1_000)
    monkeypatch.setattr(limits, "BLOCK_ROWS", 8_000)
    monkeypatch.setattr(limits, "BLOCK_BYTES", 100_000)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""
    from calibrant.cli import run

    def call(*arguments):
        handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        capsys.readouterr()
        try:
            return Ran(run([str(argument) for argument in arguments]), *capsys.readouterr())
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    return call


@pytest.fixture(scope="session")
def shell():
    """Runs a command in a process of its own."""

    def call(*arguments, command=COMMAND, env=None, **options):
        done = subprocess.run(
            [*command, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=400,
            env=os.environ | (env or {}),
            **options,
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    return call


@pytest.fixture(scope="session")
def prefect_url(tmp_path_factory, prefect_home):
    """One real server for the tests that do not test starting one."""
    from calibrant.runtime.prefect_server import prefect_api
    from calibrant.runtime.store import Store

    with prefect_api(Store(tmp_path_factory.mktemp("server")), port=0) as ready:
        yield ready()


@pytest.fixture
def prefect(prefect_url, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    from prefect import get_client

    with get_client(sync_client=True) as client:
        yield client


@pytest.fixture(scope="session")
def quick(tmp_path_factory, shell):
    """`calibrant run quick` as a new user runs it: the store, and what it printed."""
    folder = tmp_path_factory.mktemp("quick")
    env = {"CALIBRANT_STORE": "", "PREFECT_API_URL": ""}
    ran = shell("run", "quick", "--json", cwd=folder, env=env)
    assert ran.code == 0 and "Warning" not in ran.err, ran.err
    return folder / "mlruns", ran.json


@pytest.fixture(scope="session")
def reference():
    if not (folder := os.environ.get("CALIBRANT_REFERENCE_DATA")):
        pytest.skip("CALIBRANT_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture
def preds(tmp_path):
    """Writes a predictions file with the columns id, p and y."""

    def write(name="preds.csv", rows=2_000, strength=1.0, seed=0, **more):
        y, p = sample(rows, strength, seed)
        pl.DataFrame({"id": range(rows), "p": p, "y": y, **more}).write_csv(tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def browser():
    """Opens a URL in headless Chromium."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("Chromium is not installed")

    @contextmanager
    def visit(url):
        with sync_playwright() as playwright:
            chromium = playwright.chromium.launch(executable_path=program)
            page = chromium.new_page(viewport={"width": 1800, "height": 1000})
            page.set_default_timeout(90_000)
            page.route(
                lambda address: not address.startswith(("http://127.0.0.", "file:", "blob:")),
                lambda route: route.abort(),
            )
            page.goto(url)
            yield page
            chromium.close()

    return visit
