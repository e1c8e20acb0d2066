"""A page as one self-contained HTML file."""

import base64
from functools import cache
from pathlib import Path

from jinja2 import Environment, Template

from calibrant.errors import printable
from calibrant.files import check_output, write_text
from calibrant.report.canvas import png
from calibrant.report.page import Page, Plot, Table
from calibrant.stats.verdict import FAULTS

MOST_ROWS = 1_000


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    environment.filters["png"] = lambda plot: base64.b64encode(png(plot)).decode()
    environment.tests["plot"] = lambda block: isinstance(block, Plot)
    environment.tests["table"] = lambda block: isinstance(block, Table)
    return environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))


def html(page: Page, *, whole: bool = True) -> str:
    """Unless `whole`, a fragment for a notebook."""
    tone = "fault" if page.verdict in FAULTS else "good" if page.verdict == "calibrated" else ""
    return _template().render(page=page, tone=tone, whole=whole, most=MOST_ROWS)


def check_path(path: Path) -> None:
    """Refuse a path that a report must not be written to."""
    check_output(path, "an HTML page", [".html", ".htm"], lambda start: b"<html" in start.lower())


def write_report(page: Page, path: Path) -> None:
    check_path(path)
    write_text(path, html(page))
