import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from support import sample

import calibrant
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
