"""CSV and its relatives. The header and the separator are found by the columns asked for."""

import csv
import io
import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from calibrant.core import limits
from calibrant.core.arrays import Array
from calibrant.core.errors import InputError
from calibrant.readers.names import HEADER_ROWS, best_header, unique
from calibrant.readers.table import Table

QUOTE, NEWLINE = ord('"'), ord("\n")
SPARE_FIELDS = 64  # room for the empty fields that some programs add to the end of a line


def _candidates(lines: list[str]) -> Iterator[tuple[tuple[int, str], list[str]]]:
    def split(number: int, separator: str) -> list[str]:
        line = lines[number].lstrip("# ").rstrip()
        line = line.replace("\t", " ") if separator == " " else line
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            return []
        return [cell.strip() for cell in cells]

    # A title can name the columns too, so spaces count only if no real separator works.
    for separators in (",;\t|", " "):
        for number, line in enumerate(lines):
            used = [s for s in separators if s in line] or [separators[0]]
            for separator in sorted(used, key=line.count, reverse=True):
                yield (number, separator), split(number, separator)


def _outside(places: Array, quotes: Array) -> Array:
    return places[np.searchsorted(quotes, places) % 2 == 0] if len(quotes) else places


def _well_quoted(data: bytes, separator: str) -> bool:
    """Whether quotes only ever enclose whole fields."""
    if b'"' not in data:
        return True
    octets = np.frombuffer(b"\n" + data + b"\n", np.uint8)
    quotes = np.flatnonzero(octets == QUOTE)
    beside = np.concatenate([octets[quotes[::2] - 1], octets[quotes[1::2] + 1]])
    return len(quotes) % 2 == 0 and bool(np.isin(beside, [ord(separator), NEWLINE, QUOTE]).all())


def _tidied(text: str, separator: str, name: str, first_line: int) -> bytes:
    """Rewrite stray quotes and runs of spaces as strict CSV, with every line in its place."""
    if separator == " ":
        text = re.sub(r"^ +| +$", "", text.replace("\t", " "), flags=re.MULTILINE)
    else:
        text = re.sub(f'" +(?=[{separator}\n]|$)', '"', text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    out, line = io.StringIO(), 0
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    try:
        for record in reader:
            writer.writerow(record)
            line = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {first_line + line:,}: a quote is misplaced or never closed."
        ) from error
    return out.getvalue().encode().removesuffix(b"\n")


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


def read_delimited(text: str, name: str, wanted: Sequence[str]) -> Table:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    head = text[: 8 << 20].split("\n", HEADER_ROWS)[:HEADER_ROWS]
    if not (found := best_header(_candidates(head), wanted)):
        raise InputError(f"{name} is empty.")
    (skipped, separator), header = found
    text = text[sum(len(line) + 1 for line in head[:skipped]) :].lstrip("# ").rstrip("\n\x1a")
    data = text.encode()
    if separator == " " or not _well_quoted(data, separator):
        data = _tidied(text, separator, name, skipped + 1)
    del text

    starts, fields = _layout(data, separator)
    width = int(min(fields.max(), len(header) + SPARE_FIELDS))
    limits.at_most(width * len(fields), limits.SCORES, f"cells in {name}")
    frame = pl.read_csv(
        # A first line of full width.
        b"".join([separator.encode() * (width - 1), b'""\n', data, b"\n"]),
        has_header=False,
        separator=separator,
        schema={str(i): pl.String for i in range(width)},
        truncate_ragged_lines=True,
    )[2:]
    lines, fields = starts[1:] + skipped + 1, fields[1:]
    filled = ~_is_empty(frame) | (fields > width)
    frame, lines, fields = frame.filter(filled), lines[filled], fields[filled]

    while len(header) > 1 and not header[-1]:
        header.pop()
    named = len(header)
    surplus = ~_is_empty(frame[:, named:]) if width > named else np.zeros(len(fields), dtype=bool)
    first = frame[:, 0]
    # R leaves its row names out of the header. Stray decimal commas look alike, but repeat.
    if surplus.any() and (fields == named + 1).all() and first.n_unique() == len(first) > 2:
        header = ["", *header]
    elif (ragged := surplus | (fields < named) | (fields > width)).any():
        row, count = int(ragged.argmax()), int(ragged.sum())
        many = f" ({count:,} such lines)" if count > 1 else ""
        raise InputError(
            f"{name}, line {lines[row]:,}: {fields[row]} field(s), "
            f"but the header has {named}{many}."
        )
    frame = frame[:, : len(header)]
    frame.columns = unique(header)
    return Table(name, frame, header, "line", lines, separator)
