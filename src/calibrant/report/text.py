"""A page in the terminal, or as Markdown for Prefect's UI."""

import io
import re

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from calibrant.errors import printable
from calibrant.report.page import Page
from calibrant.stats.verdict import FAULTS

MOST_ROWS = 40


def show(page: Page, console: Console, most: int = MOST_ROWS) -> None:
    # Every string is wrapped in Text, so that brackets in users' names are not read as markup.
    colour = (
        "red" if page.verdict in FAULTS else "green" if page.verdict == "calibrated" else "none"
    )
    console.print(Text(printable(page.title), "dim"))
    for number, paragraph in enumerate(page.lead):
        console.print(
            Text(
                printable(paragraph), f"bold {colour}".removesuffix(" none") if number == 0 else ""
            )
        )
    if page.command:
        console.print(Text(f"  {printable(page.command)}", "cyan"), soft_wrap=True)
    for table in page.brief_tables:
        rows = table.rows(most)
        grid = RichTable(
            box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
        )
        for name, kind in zip(table.head(), table.frame.dtypes, strict=True):
            grid.add_column(
                Text(name), justify="right" if kind.is_numeric() else "left", overflow="fold"
            )
        for row in rows:
            grid.add_row(*map(Text, row))
        console.print(Text(f"\n{printable(table.title)}", "bold"), grid, sep="\n")
        if more := table.more(most):
            console.print(Text(more, "dim"))
    if page.notes:
        console.print(
            Text("\n" + "\n".join(f"Note: {printable(note)}" for note in page.notes), "dim")
        )


def as_text(page: Page) -> str:
    out = io.StringIO()
    show(page, Console(file=out, width=100, force_jupyter=False))
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


def as_markdown_text(text: str) -> str:
    """On one line, with each mark escaped. An underscore within a word is no mark."""
    marks = r"[\\`*\[\]<>|&$~!]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(marks, r"\\\g<0>", text).replace("\n", " ")


def markdown(page: Page) -> str:
    def literal(text: str) -> str:
        """Unlike `as_markdown_text`, it also keeps a bare address from becoming a link."""
        return re.sub(r"[\\`*_\[\]<>|#!&$~@:\n]", lambda found: f"&#{ord(found[0])};", text)

    parts = [f"## {literal(page.title)}", *map(literal, page.lead)]
    for table in page.brief_tables:
        lines = [table.head(), ["---"] * table.frame.width, *table.rows(MOST_ROWS)]
        parts += [
            f"### {literal(table.title)}",
            "\n".join(f"| {' | '.join(map(literal, line))} |" for line in lines),
        ]
    return "\n\n".join(parts + [literal(note) for note in page.notes])
