import re

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from support import sample

import calibrant
from calibrant.report.html import html
from calibrant.report.page import Page, Table
from calibrant.report.text import markdown

NASTY = ["<script>document.title='hit'</script>", "$x^$", "[bold red]x[/]", "\x1b[2J", "a|b", "猫"]


def test_users_text_stays_text(cli, browser, tmp_path):
    y, p = sample(600, 2)
    pl.DataFrame({"$x^$": p, "y": y, "<script>": NASTY * 100}).write_csv(name := "$x^$ <b>.csv")
    columns = ["--score", "$x^$", "--label", "y"]
    out = cli("audit", name, *columns, "--by", "<script>", "--report", "page.html").out
    assert (
        all(text in out for text in [*NASTY[:3], "Slices by <script>", r"\x1b[2J"])
        and "\x1b" not in out
    )
    # A name in a legend.
    assert cli("compare", name, name, *columns, "--report", "both.html").code == 0

    with browser((tmp_path / "page.html").as_uri()) as page:
        text = page.inner_text("main")
        assert all(item in text for item in [*NASTY[:3], "Slices by <script>", name])
        assert page.locator("script, b").count() == 0 and page.title() != "hit"
        assert text.index("Overconfident") < text.index("Figures")
        widths = page.eval_on_selector_all(
            "img[src^='data:']", "all => all.map(i => i.naturalWidth)"
        )
        assert len(widths) == page.locator("[src], [href]").count() == 4 and min(widths) > 400


def test_markdown_holds_no_markup_of_the_users():
    y, p = sample(600)
    text = markdown(calibrant.audit(y, p, by=NASTY * 100).page())
    assert not any(item in text for item in ("<script>", "[bold", "a|b", "$x"))


def test_each_plot_says_which_kind_it_is_and_draws_what_was_measured():
    found = calibrant.audit(*sample())
    ax = found.plot()
    assert "positive-class probability" in ax.get_title("left")
    assert ax.lines[-1].get_ydata() == pytest.approx(found.bins["observed"].to_numpy())
    own = plt.subplots()[1]
    assert found.plot(
        "confidence", ax=own
    ) is own and "confidence in the prediction" in own.get_title("left")
    with pytest.raises(calibrant.InputError, match="corp"):
        found.plot("pie")
    plt.close("all")


def test_every_result_prints_and_shows_in_a_notebook():
    y, p = sample(400, 2)
    for result in (
        calibrant.audit(y, p, scale="raw"),
        calibrant.audit_errors(3 * (1 - y), p, within=2),
        calibrant.audit_intervals(p, lower=np.zeros(400), upper=np.full(400, 0.5), level=0.9),
        calibrant.calibrate(y, p, scale="raw"),
        calibrant.threshold(y, p, precision=0.6),
        calibrant.compare(y, p, p**2, cutoffs=[0.5]),
    ):
        assert result.finding[:25] in repr(result)
        assert "<img" in result._repr_html_() and "<html" not in result._repr_html_()


def test_a_report_opens_on_its_conclusion_and_reads_on_a_phone(browser, tmp_path):
    y, p = sample(3_000, 2)
    calibrant.audit(y, p, by=["north", "x" * 150] * 1_500).report(tmp_path / "page.html")
    with browser((tmp_path / "page.html").as_uri()) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert page.locator("img:visible").count() == 1
        assert page.locator("img").first.bounding_box()["y"] < 600
        text = page.inner_text("main")
        assert "Brier score\nmean squared error" in text and "log_loss" not in text
        ece = page.locator("tr", has_text="x" * 150).locator("td").nth(3).bounding_box()
        assert ece["x"] + ece["width"] <= 390
        page.get_by_text("More plots").click()
        assert page.locator("img:visible").count() == 4


@pytest.mark.parametrize("centre", [-6, 6])
def test_scores_near_an_end_are_spread_over_the_plot(centre):
    rng = np.random.default_rng(0)
    odds = np.exp(rng.normal(centre, 1, 200_000))
    y, p = rng.random(len(odds)) < odds / (1 + odds), 2 * odds / (1 + 2 * odds)
    for ax in (calibrant.audit(y, p).plot(), calibrant.calibrate(y, p).plot()):
        line = max(ax.lines, key=lambda line: len(line.get_xdata()))
        across = (ax.transData + ax.transAxes.inverted()).transform(line.get_xydata())[:, 0]
        assert len(across) >= 10 and np.ptp(across) > 0.35 and 0 < across.min() < across.max() < 1
        said, happened = (v[5] / (1 - v[5]) for v in line.get_data())
        assert said / happened == pytest.approx(2, rel=0.25)
    plt.close("all")


def test_bins_of_equal_mass_still_show_where_the_scores_are():
    y, p = sample(20_000)  # Beta(2, 2)
    [histogram] = calibrant.audit(y, p, binning="mass").plot().patches
    tops, edges, floor = histogram.get_data()
    density = np.diff(3 * edges**2 - 2 * edges**3) / np.diff(edges)
    assert (tops - floor) / (tops - floor).max() == pytest.approx(density / density.max(), abs=0.06)
    plt.close("all")


def test_a_trend_shades_its_faulty_periods_without_squashing_its_lines():
    rng = np.random.default_rng(0)
    step, p = np.arange(40_000) // 10_000, rng.beta(2, 18, 40_000)
    frame = pl.DataFrame({"step": step, "p": p, "y": rng.random(40_000) < p * (1 + (step == 3))})
    ax = calibrant.audit(calibrant.read(frame, score="p", label="y", time="step", every="1")).plot()
    assert 0.05 < ax.get_ylim()[0] < ax.get_ylim()[1] < 0.25
    [shade] = ax.collections[0].get_paths()
    assert shade.get_extents().intervalx == pytest.approx([2.5, 3.5])
    plt.close("all")


def test_a_fault_in_a_rare_events_few_high_scores_is_on_its_plot():
    rng = np.random.default_rng(0)
    p = np.r_[np.zeros(20_000), rng.uniform(0.01, 0.03, 20_000), rng.uniform(0.7, 0.9, 90)]
    ax = calibrant.audit(rng.random(len(p)) < np.minimum(p, 0.3), p).plot()
    said, happened = ax.lines[-1].get_xydata()[-1]
    assert ax.get_xscale() == "logit" and said > 0.7 and happened < 0.45
    plt.close("all")


def test_a_users_column_is_not_taken_for_a_figure():
    frame = pl.DataFrame({"figure": ["low"], "rate": ["fast"], "ece": [0.1]})
    page = html(Page("", ["Lead."], [Table("", frame, users_columns=["figure", "rate"])]))
    assert re.findall("<div>(.*?)</div>", page) == [
        "figure",
        "rate",
        "ECE",
        "low",
        "fast",
        "0.1000",
    ]
