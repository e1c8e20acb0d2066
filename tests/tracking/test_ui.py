"""MLflow's own pages, in a real browser."""

import re
import sys
from contextlib import suppress
from itertools import pairwise

import httpx
import pytest
from pytest import approx
from support import ROOT, TINY, background, mlflow_runs, until

from calibrant.runtime.children import listen

pytestmark = pytest.mark.servers


def row_of(page, run):
    row = page.locator(f"[role=row][row-id*='{run.info.run_id}']")
    row.get_by_text(run.info.run_name, exact=True).wait_for()
    return row


def check_row(page, run, *texts):
    """Its figures, and these texts, each in a cell of its own."""
    cells = row_of(page, run).locator("[role=gridcell]")
    cells.get_by_text(run.data.tags["verdict"], exact=True).wait_for()
    shown = [text.strip() for text in cells.all_inner_texts()]
    numbers = [float(text) for text in shown if re.fullmatch(r"0\.\d+", text)]
    assert all(approx(run.data.metrics[key], abs=1e-4) in numbers for key in ("ece", "auroc"))
    assert set(texts) <= set(shown), shown


def compare_plots(page, runs):
    for run in runs:
        row_of(page, run).locator(".ag-selection-checkbox").click()
    page.get_by_role("button", name="Compare", exact=True).click()
    page.get_by_text(f"Comparing {len(runs)} Runs").first.wait_for()
    page.get_by_text("reliability.png").first.click()
    plots = "[...document.images].filter(i => i.naturalWidth > 300 && i.clientWidth > 200)"
    page.wait_for_function(f"new Set({plots}.map(i => i.src)).size == {len(runs)}")
    boxes = page.evaluate(f"{plots}.map(i => i.getBoundingClientRect().toJSON())")
    assert boxes[-1]["right"] <= page.viewport_size["width"]
    for left, right in pairwise(boxes):
        assert left["right"] <= right["left"] and left["top"] == approx(right["top"], abs=2)


def test_the_table_keeps_its_columns_and_plots_and_models_can_be_compared(
    cli, preds, prefect, store, browser, tmp_path
):
    assert cli("run", "quick", *TINY).code == 0
    assert cli("sweep", "quick", *TINY, "eval.good_within=1,3").code == 0
    columns = ["--score", "p", "--label", "y", "--json"]
    fitted = cli("calibrate", preds(strength=2), *columns, "--register", "churn").json
    runs = {run.info.run_name: run for run in mlflow_runs(store)}
    assert len(runs) == 6 and f"quick {' '.join(TINY)}" in runs
    assert f"quick #2 {' '.join(TINY)} eval.good_within=1,3" in runs
    swept = [runs[f"quality seed 0, eval.good_within={value}"] for value in (1, 3)]

    with background("ui", "--port", 0, log=(log := tmp_path / "ui.log")):
        link = until(lambda: re.search(r"http://127\.0\.0\.1\S+", log.read_text()))[0]
        with browser(link) as page:
            check_row(page, swept[1], "3", "quality")
            name = row_of(page, swept[1]).get_by_text(swept[1].info.run_name)
            assert name.evaluate("e => e.scrollWidth <= e.clientWidth + 1")
            page.set_viewport_size({"width": 1440, "height": 900})
            compare_plots(page, [*swept, runs["quality seed 0"]])
            page.screenshot(path=tmp_path / "compared.png")
            page.set_viewport_size({"width": 1800, "height": 1000})
            page.go_back()
            check_row(page, swept[1], "3", "quality")
            page.reload()
            check_row(page, swept[0], "1", "quality")

            page.goto(f"{link}&compareRunsMode=CHART")
            image = page.locator("img[src^='blob:']").first
            image.wait_for()
            box = image.bounding_box()
            assert box["width"] > 100 and box["y"] + 100 < page.viewport_size["height"]

            model = fitted["model_uri"].removeprefix("models:/")
            page.goto(link.replace("/runs?", f"/models/{model}?"))
            page.get_by_text("temperature, calibrate preds_csv").first.wait_for()
            page.get_by_text("churn").first.wait_for()
            page.get_by_text("log_loss", exact=True).wait_for()
            assert page.get_by_text("Not registered").count() == 0
            page.goto(f"{link.partition('#')[0]}#/models/churn/versions/1")
            page.get_by_text(fitted["finding"][:40]).wait_for()


def test_a_server_started_as_the_manual_says(cli, preds, prefect, browser, tmp_path, monkeypatch):
    host = "127.0.0.2"  # on this machine, but to MLflow no different from a team's address
    with listen(0, host) as probe:
        port = probe.getsockname()[1]
    line = re.search(r"`mlflow (server .*?)`", (ROOT / "docs/pipeline.md").read_text())[1]
    words = line.replace("ADDRESS", host).replace("5000", str(port)).split()
    url = f"http://{host}:{port}"

    def is_up():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", trust_env=False).is_success

    with background(
        *(*words, "--port", port, "--workers", 1),
        command=[sys.executable, "-m", "mlflow"],
        env={"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        log=tmp_path / "server.log",
    ):
        until(is_up)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("no_proxy", host)
        for strength in (2, 0.5):
            file = preds(strength=strength)
            assert cli("audit", file, "--score", "p", "--label", "y", "--track").code == 0
        runs, ran = mlflow_runs(None, url), cli("ui")
        assert [run.info.run_name for run in runs] == ["audit preds.csv #2", "audit preds.csv"]
        with browser(ran.out.strip()) as page:
            check_row(page, runs[0], "underconfident")
            page.get_by_role("button", name=re.search('"(.*)"', ran.err)[1]).click()
            compare_plots(page, runs)
            page.go_back()
            check_row(page, runs[1], "overconfident")
            page.reload()
            check_row(page, runs[1], "overconfident")
