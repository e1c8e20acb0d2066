import io
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from support import sample

import calibrant
from calibrant.report.canvas import paint, png
from calibrant.report.export import write_table
from calibrant.report.page import Page, Plot, Table

NAMES = ["a|b", "*x* _y_ too_high", "<i>&amp;", "[1](z)", "back\\slash"]


def test_markdown_renders_to_the_same_text():
    write_table(Page("", [], [Table("T", pl.DataFrame({"name": NAMES}))]), Path("t.md"))
    text = MarkdownIt().enable("table").render(Path("t.md").read_text().split("\n", 1)[1])
    assert [cell.text for cell in ElementTree.fromstring(text).iter("td")] == NAMES


def test_a_files_name_picks_the_table_or_the_plot():
    result = calibrant.audit(*sample())
    result.save_table("bins.csv"), result.save_table("paper.csv")
    assert pl.read_csv("bins.csv")["observed"].equals(result.bins["observed"])
    assert pl.read_csv("paper.csv")["value"][0] == result.metrics["ece"]
    for name in ("corp.svg", "paper.svg", "paper.pdf", "paper.png") * 2:
        result.save_plot(name)
    assert "CORP" in Path("corp.svg").read_text() and "Reliability" in Path("paper.svg").read_text()
    assert "<image" not in Path("paper.svg").read_text()
    assert Path("paper.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("flag", "name"),
    [
        ("--table", "README.md"),
        ("--table", "paper.tex"),
        ("--table", "preds.csv"),
        ("--table", "results.csv"),
        ("--plot", "paper.pdf"),
    ],
)
def test_another_file_is_never_replaced(cli, preds, flag, name):
    Path(name).write_text("figure,value\nmy notes on Calibrant")
    preds()
    before = Path(name).read_text()
    ran = cli("audit", "preds.csv", "--score", "p", "--label", "y", flag, name)
    assert ran.code == 2 and "would be lost" in ran.err and Path(name).read_text() == before


def test_a_shared_backdrop_keeps_nothing_of_the_plot_before():
    def pixels(plot):
        return np.asarray(Image.open(io.BytesIO(png(plot))), dtype=int)

    first, second = (calibrant.audit(*sample(strength=s)).page().plots[0] for s in (0.5, 2))
    assert first.backdrop == second.backdrop
    whole = pixels(Plot("", "", lambda ax: paint(second, ax)))
    assert (np.abs(pixels(first) - whole) > 30).mean() > 0.005
    assert (np.abs(pixels(second) - whole) > 30).mean() < 0.001
