"""CSV and its relatives. The header and the separator are found by the columns asked for."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.errors import InputError
from calibrant.formats.base import Block, Format, Size, Wanted
from calibrant.formats.lines import text_blocks, text_size
from calibrant.formats.names import HEADER_ROWS, best_header, unique
from calibrant.formats.source import Source
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array

QUOTE, NEWLINE, RETURN = b'"\n\r'
SPARE_FIELDS = 64  # room for the empty fields that some programs add to the end of a line


class _Header(NamedTuple):
    line: int
    separator: str
    is_comment: bool
    """Whether it follows a #, as numpy.savetxt writes it."""


def _cells(line: str, separator: str) -> list[str]:
    line = (line.replace("\t", " ").strip() if separator == " " else line).rstrip()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _candidates(lines: list[str]) -> Iterator[tuple[_Header, list[str]]]:
    # A title can name the columns too, so spaces count only if no real separator works.
    for separators in (",;\t|", " "):
        for number, line in enumerate(lines):
            used = [s for s in separators if s in line] or [separators[0]]
            for separator in sorted(used, key=line.count, reverse=True):
                cells, marked = _cells(line, separator), line.lstrip().startswith("#")
                below = _cells("".join(lines[number + 1 : number + 2]), separator)
                # Between spaces, a # is a column only if the next line has a cell under it.
                if not marked or separator != " " or len(below) == len(cells):
                    yield _Header(number, separator, False), cells
                if marked:
                    yield _Header(number, separator, True), _cells(line.lstrip("# "), separator)


def _outside(places: Array, quotes: Array) -> Array:
    return places[np.searchsorted(quotes, places) % 2 == 0] if len(quotes) else places


def _well_quoted(data: bytes, separator: str) -> bool:
    """Whether quotes only ever enclose whole fields."""
    if b'"' not in data:
        return True
    octets = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(octets == QUOTE)
    beside = np.concatenate([octets[quotes[::2] - 1], octets[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(
        np.isin(beside, [ord(separator), NEWLINE, RETURN, QUOTE]).all()
    )


def _tidied(text: str, separator: str, name: str, first_line: int) -> bytes:
    """Rewrite stray quotes and runs of spaces as strict CSV, with every line in its place."""
    if separator == " ":
        text = re.sub(r"^ +| +(?=\r?$)", "", text.replace("\t", " "), flags=re.MULTILINE)
    else:  # spaces around a quoted field go, and any others stay
        edge = re.escape(separator) + "\r\n"
        text = re.sub(f'(?<![^{edge}]) *("(?:[^"]|"")*+") *(?![^{edge}])', r"\1", text)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ", strict=True)
    out, line = io.StringIO(), 0
    writer = csv.writer(out, delimiter=separator)
    try:
        for record in reader:
            writer.writerow(record)
            line = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {first_line + line:,}: a quote is misplaced or never closed."
        ) from error
    return out.getvalue().encode().removesuffix(b"\r\n")


def _with_newlines(data: bytes) -> bytes:
    """Every line ends in a line feed alone. Line breaks within quotes stay as they are."""
    octets = np.frombuffer(data, np.uint8)
    returns = np.flatnonzero(octets == RETURN)
    if len(ends := _outside(returns, np.flatnonzero(octets == QUOTE))) == len(returns):
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    paired = ends[np.append(octets, np.uint8(QUOTE))[ends + 1] == NEWLINE]
    octets = octets.copy()
    octets[ends] = NEWLINE
    return np.delete(octets, paired).tobytes()


def _layout(data: bytes, separator: str) -> tuple[Array, Array]:
    """The line on which each record starts, from 0, and its number of fields."""
    octets = np.frombuffer(data, np.uint8)
    quotes, newlines = np.flatnonzero(octets == QUOTE), np.flatnonzero(octets == NEWLINE)
    ends = _outside(newlines, quotes)
    separators = _outside(np.flatnonzero(octets == ord(separator)), quotes)
    fields = np.diff(np.searchsorted(separators, ends), prepend=0, append=len(separators)) + 1
    before = np.searchsorted(newlines, ends) if len(ends) < len(newlines) else np.arange(len(ends))
    return np.append(0, before + 1), fields


def _is_empty(frame: pl.DataFrame) -> Array:
    empty = np.ones(frame.height, dtype=bool)
    for column in frame:  # the first column rules out nearly every row
        if not len(rows := np.flatnonzero(empty)):
            break
        empty[rows] = (column.gather(rows).str.strip_chars() == "").fill_null(True).to_numpy()
    return empty


class Delimited(Format):
    name = "CSV"
    suffixes = (".csv", ".tsv", ".txt")
    is_text = has_lines = True

    def detect(self, source: Source) -> bool:
        return True

    def read(self, source: Source, wanted: Wanted) -> Table:
        return _parse(source, *_from_the_header_on(source, wanted))

    def size(self, source: Source, wanted: Wanted) -> Size:
        return text_size(source)

    def blocks(
        self, source: Source, wanted: Wanted, share: int = 0, shares: int = 1
    ) -> Iterator[Block]:
        def header_of(block: Source) -> bytes:
            data, found = _from_the_header_on(block, wanted)
            starts = _layout(data, found.separator)[0]  # a title may have line breaks
            end = found.line + (starts[1] if len(starts) > 1 else 1)
            return b"".join(block.content().splitlines(keepends=True)[:end])

        return (partial(self.read, block, wanted) for block in text_blocks(source, header_of))

    def write(self, table: Table, file: IO[bytes], suffix: str) -> None:
        self.write_all([table], file, suffix)

    def write_all(self, tables: Iterable[Table], file: IO[bytes], suffix: str) -> None:
        """With the first one's decimal mark, and its separator where the suffix allows that."""
        separator, commas = "", False
        for table in tables:
            if not separator:
                commas = table.decimal_comma
                separator = "\t" if suffix == ".tsv" else table.separator or ","
                if suffix == ".csv" and separator in "\t ":
                    separator = ","
                header = pl.DataFrame([list(table.titles)], orient="row")
                header.write_csv(file, include_header=False, separator=separator)
            table.frame.write_csv(
                file, include_header=False, separator=separator, decimal_comma=commas
            )


def _from_the_header_on(source: Source, wanted: Wanted) -> tuple[bytes, _Header]:
    """The file as strict CSV in UTF-8, less any lines above its header."""
    text = source.text()
    head = list(islice(io.StringIO(text[: 1 << 20], newline=""), HEADER_ROWS))
    if not (found := best_header(_candidates(head), wanted.names)):
        raise InputError(f"{source.name} is empty.")
    skipped, separator, is_comment = found[0]
    text = text[sum(map(len, head[:skipped])) :].rstrip("\r\n\x1a")
    if is_comment and separator == " ":
        text = text.lstrip("# ")
    data = text.encode()
    if separator == " " or not _well_quoted(data, separator):
        data = _tidied(text, separator, source.name, source.lines_left_out + skipped + 1)
    return _with_newlines(data) if b"\r" in data else data, found[0]


def _parse(source: Source, data: bytes, found: _Header) -> Table:
    name, (skipped, separator, is_comment) = source.name, found
    starts, fields = _layout(data, separator)
    width = int(min(fields.max(), fields[0] + SPARE_FIELDS))
    limits.at_most(width * len(fields), limits.SCORES, f"cells in {name}")
    frame = pl.read_csv(
        # A first line of full width.
        b"".join([separator.encode() * (width - 1), b'""\n', data, b"\n"]),
        has_header=False,
        separator=separator,
        schema={str(i): pl.String for i in range(width)},
        truncate_ragged_lines=True,
    )
    titles, frame = [title or "" for title in frame.row(1)[: fields[0]]], frame[2:]
    header = [title.strip() for title in titles]
    if is_comment:
        header[0] = header[0].lstrip("# ")
    lines, fields = starts[1:] + source.lines_left_out + skipped + 1, fields[1:]
    filled = ~_is_empty(frame) | (fields > width)
    frame, lines, fields = frame.filter(filled), lines[filled], fields[filled]

    while len(header) > 1 and not header[-1]:
        header.pop()
    named = len(header)
    surplus = ~_is_empty(frame[:, named:]) if width > named else np.zeros(len(fields), dtype=bool)
    first = frame[:, 0]
    # R leaves its row names out of the header. Stray decimal commas look alike, but repeat.
    if surplus.any() and (fields == named + 1).all() and first.n_unique() == len(first) > 2:
        header, titles = ["", *header], ["", *titles]
    elif (ragged := surplus | (fields < named) | (fields > width)).any():
        row, count = int(ragged.argmax()), int(ragged.sum())
        many = f" ({count:,} such lines)" if count > 1 else ""
        raise InputError(
            f"{name}, line {lines[row]:,}: {fields[row]} field(s), "
            f"but the header has {named}{many}."
        )
    frame = frame[:, : len(header)]
    frame.columns = unique(header)
    return Table(name, frame, header, "line", lines, separator, titles[: len(header)])
