"""A page as one self-contained HTML file."""

import base64
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, Template

from calibrant.errors import printable
from calibrant.files import check_output, write_text
from calibrant.report.canvas import png
from calibrant.report.page import Page, Plot, Table
from calibrant.report.terms import Term, term_of
from calibrant.stats.verdict import FAULTS

MOST_ROWS = 1_000
_NUMBER = r"-?\d[\d.,]*(e[-+]\d+)?"
NUMBERS = re.compile(rf"{_NUMBER}(( ± | to ){_NUMBER})?|–")


class _Cell(NamedTuple):
    text: str
    kind: str = ""
    """Its CSS class."""
    note: str = ""


class _Grid(NamedTuple):
    """A table as it is shown."""

    table: Table
    head: list[_Cell]
    rows: list[list[_Cell]]
    terms: list[Term]


def _cell(text: str, kind: str, *, is_verdict: bool) -> _Cell:
    if is_verdict and (tone := _tone(text)):
        return _Cell(text.replace("_", " "), f"{kind} {tone}")
    return _Cell(text, "number" if kind == "text" and NUMBERS.fullmatch(text) else kind)


def _grid(table: Table) -> _Grid:
    keys, rows = table.head(), table.rows(MOST_ROWS)
    kinds = ["number" if kind.is_numeric() else "text" for kind in table.frame.dtypes]
    by_figure = keys[0] in ("figure", "") and keys[0] not in table.users_columns
    kinds = ["number"] * len(keys) if by_figure else kinds
    has_meanings = by_figure and (keys[0], keys[-1]) == ("figure", "meaning")
    own = {row[0]: row.pop() for row in rows} if has_meanings else {}
    terms = [Term(key) if key in table.users_columns else term_of(key) for key in keys]
    if by_figure:
        terms = [Term(""), *map(Term, keys[1 : len(rows[0])])]
    cells = [
        [
            _cell(text, kind, is_verdict="verdict" in (row[0] if by_figure else key).lower())
            for text, kind, key in zip(row, kinds, keys, strict=False)
        ]
        for row in rows
    ]
    for row in cells if by_figure else ():
        name, meaning = term_of(key := row[0].text)
        row[0] = _Cell(name, "text", own.get(key) or table.meanings.get(key) or meaning)
    columns = zip(terms, zip(*cells, strict=True), strict=True)
    head = [_Cell(term.name, column[-1].kind.split()[0]) for term, column in columns]
    return _Grid(table, head, cells, [term for term in terms if term.meaning])


def _folded(page: Page) -> list[tuple[str, list[Plot] | _Grid]]:
    """Each section that is closed at first, under its title."""
    heading, plots = "More plots", dict[str, list[Plot]]()
    for block in page.blocks:
        if isinstance(block, str):
            heading = block
        elif isinstance(block, Plot) and block is not page.plots[0]:
            plots.setdefault(heading, []).append(block)
    tables = [b for b in page.blocks if isinstance(b, Table) and b.frame.height and not b.brief]
    return [*plots.items(), *((t.title, _grid(t)) for t in tables)]


def _tone(verdict: str | None) -> str:
    return "fault" if verdict in FAULTS else "good" if verdict == "calibrated" else ""


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["printable"] = printable
    environment.filters["png"] = lambda plot: base64.b64encode(png(plot)).decode()
    return environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))


def html(page: Page, *, whole: bool = True) -> str:
    """Unless `whole`, a fragment for a notebook."""
    parts = {"grids": list(map(_grid, page.brief_tables)), "folded": _folded(page)}
    return _template().render(
        page=page, tone=_tone(page.verdict), whole=whole, most=MOST_ROWS, **parts
    )


def check_path(path: Path) -> None:
    """Refuse a path that a report must not be written to."""
    check_output(path, "an HTML page", [".html", ".htm"], lambda start: b"<html" in start.lower())


def write_report(page: Page, path: Path) -> None:
    check_path(path)
    write_text(path, html(page))
