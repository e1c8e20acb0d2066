"""One of a page's tables or plots as a file of its own, for a paper or a spreadsheet."""

import re
from collections.abc import Callable
from pathlib import Path

import polars as pl

from calibrant.errors import InputError, listing
from calibrant.files import check_output, replacing, write_text
from calibrant.report.canvas import SIGNATURE, png, vector
from calibrant.report.page import Page, Table
from calibrant.report.text import as_markdown_text

TABLES, PLOTS = (".md", ".tex", ".csv"), (".svg", ".pdf", ".png")
MARK = "A table written by Calibrant."
LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "−": "$-$",
    "–": "--",
    "\n": " ",
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*"},  # after \\, they would be read as its options
}


def _markdown(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return f"| {' | '.join(map(as_markdown_text, cells))} |"

    rule = (
        "|" + "|".join("---:" if kind.is_numeric() else "---" for kind in table.frame.dtypes) + "|"
    )
    rows = map(line, table.rows(table.frame.height))
    return "\n".join([f"<!-- {MARK} -->", "", line(table.head()), rule, *rows, ""])


def _latex(table: Table) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cell.translate(str.maketrans(LATEX)) for cell in cells) + r" \\"

    sides = "".join("r" if kind.is_numeric() else "l" for kind in table.frame.dtypes)
    head = [
        f"% {MARK} It needs the package booktabs.",
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
    ]
    rows = map(line, table.rows(table.frame.height))
    return "\n".join(
        [*head, line(table.head()), r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""]
    )


def as_csv(frame: pl.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""

    def inert(text: pl.Series) -> pl.Series:
        is_safe = ~text.str.contains(r"^\s*[=+\-@]") | text.str.contains(r"^-[\d.e\- to]+$")
        return text.zip_with(is_safe.fill_null(True), "'" + text)

    columns = [inert(column) if column.dtype == pl.String else column for column in frame]
    names = inert(pl.Series(frame.columns, dtype=pl.String))
    return pl.DataFrame(dict(zip(names, columns, strict=True))).write_csv()


def _csv(table: Table) -> str:
    return as_csv(table.frame if table.values is None else table.values)


WRITERS: dict[str, Callable[[Table], str]] = {".md": _markdown, ".tex": _latex, ".csv": _csv}


def _suffix(path: Path, known: tuple[str, ...], kind: str) -> str:
    if (suffix := path.suffix.lower()) not in known:
        raise InputError(f"Cannot write {kind} to {path}: its name must end in {listing(known)}.")
    return suffix


def check_table_path(path: Path, text: str | None = None) -> None:
    """A CSV file has no mark, so it is replaced only by `text` that has the same header."""

    def is_ours(start: bytes) -> bool:
        if suffix != ".csv":
            return MARK.encode() in start[:100]
        return text is None or start.startswith(text.partition("\n")[0].encode() + b"\n")

    suffix = _suffix(path, TABLES, "a table")
    check_output(path, "an earlier copy of this table", TABLES, is_ours)


def check_plot_path(path: Path) -> None:
    def is_ours(start: bytes) -> bool:
        return SIGNATURE.encode() in path.read_bytes()  # a PDF names its maker at its end

    _suffix(path, PLOTS, "a plot")
    check_output(path, "a plot made by Calibrant", PLOTS, is_ours)


def _slug(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_")


def write_table(page: Page, path: Path) -> str:
    """The table whose title starts as the file's name, or else the first. Returns that title."""
    check_table_path(path)
    if not (tables := [b for b in page.blocks if isinstance(b, Table) and b.frame.height]):
        raise InputError(f"There is no table to write to {path}.")
    table = next(
        (t for t in tables if f"{_slug(t.title)}_".startswith(f"{_slug(path.stem)}_")), tables[0]
    )
    check_table_path(path, text := WRITERS[path.suffix.lower()](table))
    write_text(path, text)
    return table.title


def write_plot(page: Page, path: Path) -> str:
    """The plot whose name the file's repeats, or else the first. Returns that name."""
    check_plot_path(path)
    if not (plots := page.plots):
        raise InputError(f"There is no plot to write to {path}.")
    plot, kind = (
        next((p for p in plots if _slug(p.name) == _slug(path.stem)), plots[0]),
        path.suffix.lower()[1:],
    )
    with replacing(path) as scratch:
        scratch.write_bytes(png(plot) if kind == "png" else vector(plot, kind))
    return plot.name
