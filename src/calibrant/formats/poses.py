"""DeepLabCut's tables, with a row for each body part of each labelled frame, and written back."""

import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data.attributes import Attribute
from calibrant.data.checks import Locator
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, count, listing, shorten
from calibrant.files import check_not_input, check_output, replacing
from calibrant.formats.interpret import interpret
from calibrant.formats.locations import one_file
from calibrant.formats.source import Source
from calibrant.formats.table import Table
from calibrant.numerics.arrays import Array

NAME = "deeplabcut"
SCORE, PART = "likelihood", "keypoint"
OPTIONS = ("truth", "within", "scale", "by", "exact", "calibrator")


def is_table(start: bytes) -> bool:
    """Going by a file's first bytes. Without its zeros, UTF-16 reads as ASCII."""
    return bool(
        re.search(
            rb"(?im)^.{0,12}\bscorer\W.*\s+(.{0,12}individuals\W.*\s+)?.{0,12}\bbodyparts\W",
            start.replace(b"\0", b""),
        )
    )


def _has_scores(start: bytes) -> bool:
    return is_table(start) and SCORE.encode() in start


def sheet_at(path: object) -> Source | None:
    """The file, if it is a table of DeepLabCut's."""
    if not isinstance(path, str) or not Path(path).is_file():
        return None
    with (source := Source(path)).reading():
        if source.start.startswith(b"\x89HDF"):
            raise InputError(
                f"{path} is HDF5, which is not read. DeepLabCut saves CSV with save_as_csv=True."
            )
        return source if is_table(source.start) else None


class _Sheet(NamedTuple):
    name: str
    above: list[list[str]]
    """The rows of the header, and any before it."""
    table: Table
    """Its columns are named by their places."""
    columns: dict[tuple[str, str], str]
    """By body part and coordinate."""
    frames: list[str]

    @property
    def parts(self) -> list[str]:
        return list(dict.fromkeys(part for part, _ in self.columns))

    def numbers(self, parts: list[str], coordinate: str) -> Array:
        """A column for each part."""
        if lacking := [part for part in parts if (part, coordinate) not in self.columns]:
            advice = " Give the predictions first, and the labels as --truth." * (
                coordinate == SCORE
            )
            raise InputError(
                f'{self.name} has no {coordinate} for "{shorten(lacking[0])}".{advice}'
            )
        return np.column_stack(
            [self.table.numbers(self.columns[part, coordinate]) for part in parts]
        )


def _read_sheet(source: Source) -> _Sheet:
    with source.reading():
        text = source.text()
        if not (first := re.search(r'(?im)^[" ]*scorer[" ]*([,;\t])', text)):
            raise InputError(
                f"{source.name} is not a CSV file of DeepLabCut's, whose header starts with scorer."
            )
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=first[1])
        rows = dict((reader.line_num, row) for row in reader if any(map(str.strip, row)))  # noqa: C402
    labels = [row[0].strip().lower() for row in rows.values()]
    if not {"bodyparts", "coords"} <= set(labels):
        raise InputError(f"{source.name} lacks DeepLabCut's header rows, bodyparts and coords.")
    cells, end = list(rows.values()), labels.index("coords") + 1
    header = {
        label: [cell.strip() for cell in row]
        for label, row in zip(labels[:end], cells, strict=False)
    }
    width, lines = len(header["coords"]), np.array(list(rows)[end:], np.intp)
    for line, row in list(rows.items())[labels.index("scorer") :]:
        if len(row) != width:
            raise InputError(
                f"{source.name}, line {line:,}: there are {len(row)} cells, not {width}."
            )
    keys = list(zip(header["bodyparts"], map(str.lower, header["coords"]), strict=True))
    places = [place for place, (_, coordinate) in enumerate(keys) if place and coordinate]
    if not places or not len(lines):
        raise InputError(f"{source.name} has no rows.")
    if len({keys[place] for place in places}) < len(places):
        raise InputError(
            f"{source.name} has a body part more than once, as with several animals, whose order "
            "says nothing of which is which. Save them as COCO keypoints."
        )
    names = [" ".join(key) if place in places else str(place) for place, key in enumerate(keys)]
    frame = pl.DataFrame(cells[end:], dict.fromkeys(names, pl.String), orient="row")
    table = Table(source.name, frame, names, "line", lines, first[1])
    frames = ["/".join(map(str.strip, row[: places[0]])).replace("\\", "/") for row in cells[end:]]
    return _Sheet(source.name, cells[:end], table, {keys[p]: names[p] for p in places}, frames)


def _frame_number(name: str) -> str:
    """The frame 12 of a video is extracted as img012.png."""
    number = re.fullmatch(r"(?:.*/)?img(\d+)\.\w+", name)
    return str(int(number[1])) if number else name


def _partners(found: _Sheet, truth: _Sheet) -> tuple[Array, Array]:
    """The rows of each that have the same frame."""
    names = truth.frames
    if all(name.isdecimal() for name in found.frames):
        if len({name.rpartition("/")[0] for name in names}) > 1:
            raise InputError(
                f"{found.name} is of one video, but {truth.name} labels several. "
                "Give that video's own labels."
            )
        names = list(map(_frame_number, names))
    elif not any("/" in name for name in found.frames):
        names = [name.rpartition("/")[2] for name in names]
    for sheet, own in ((found, found.frames), (truth, names)):
        if (again := ~pl.Series(own).is_first_distinct()).any():
            row = int(again.arg_max() or 0)
            raise InputError(
                f'{sheet.table.place(row)}: the frame "{shorten(own[row])}" is repeated.'
            )
    labelled = {name: row for row, name in enumerate(names)}
    pairs = [(row, labelled[name]) for row, name in enumerate(found.frames) if name in labelled]
    if not pairs:
        raise InputError(
            f"{found.name} and {truth.name} share no frame: {listing(found.frames, 2)} against "
            f"{listing(truth.frames, 2)}."
        )
    ours, theirs = np.transpose(pairs)
    return ours, theirs


def read(source: Source, columns: Columns) -> Dataset:
    if not columns.truth or columns.within is None:
        raise InputError(
            f"{source.name} is DeepLabCut's. Give the labelled frames with --truth, and with "
            "--within, the error in pixels under which a point is right."
        )
    columns.allow_only(OPTIONS, "DeepLabCut's tables")
    found, truth = _read_sheet(source), _read_sheet(one_file(columns.truth))
    if not (parts := [part for part in found.parts if part in truth.parts]):
        raise InputError(
            f"{found.name} and {truth.name} share no body part: {listing(found.parts, 4)} against "
            f"{listing(truth.parts, 4)}."
        )
    ours, theirs = _partners(found, truth)
    score, x, y = (found.numbers(parts, name)[ours].ravel() for name in (SCORE, "x", "y"))
    true_x, true_y = (truth.numbers(parts, name)[theirs].ravel() for name in "xy")
    frame = pl.DataFrame(
        {
            "image": np.repeat(np.array(found.frames)[ours], len(parts)),
            PART: parts * len(ours),
            SCORE: score,
            "error": np.hypot(x - true_x, y - true_y),
        }
    )
    unlabelled, unpredicted = np.isnan(true_x + true_y), np.isnan(score + x + y)
    left_out = {
        (
            "point",
            "with no label, as DeepLabCut does. So the scores of hidden points go unjudged",
        ): unlabelled.sum(),
        ("labelled point", "with no prediction"): (unpredicted & ~unlabelled).sum(),
        ("frame", "that only one of the tables has"): len(found.frames)
        + len(truth.frames)
        - 2 * len(ours),
        ("body part", "that only one of the tables has"): len({*found.parts} ^ {*truth.parts}),
    }
    notes = [f"Left out {count(int(n), noun)} {why}." for (noun, why), n in left_out.items() if n]
    if not (used := ~(unlabelled | unpredicted)).any():
        raise InputError(f"{found.name} leaves nothing to audit. {' '.join(notes)}")
    assert found.table.lines is not None
    lines = np.repeat(found.table.lines[ours], len(parts))[used]
    table = Table(found.name, frame.filter(used), frame.columns, "line", lines)
    meaning = Columns(score=SCORE, error="error", group="image", by=columns.by or PART)
    rows = interpret(
        table, replace(meaning, within=columns.within, scale=columns.scale, inputs=columns.inputs)
    )
    return replace(rows.with_columns(*table.frame["image", PART]), notes=(*notes, *rows.notes))


def rescore(
    calibrator: Calibrator, source: Source, out: Path | None, *, overwrite: bool
) -> pl.DataFrame:
    """Replace each likelihood, and keep every other cell."""
    if calibrator.columns_ != [SCORE] or set(calibrator.inputs_) - {PART}:
        raise InputError(
            f"{source.name} is DeepLabCut's, and this calibrator was not fitted on such a table."
        )
    if out:
        check_output(out, "a table of DeepLabCut's predictions", [".csv"], _has_scores)
        if not overwrite:
            check_not_input(out, [source.name], "Name another file for --out, or pass --overwrite.")
    sheet = _read_sheet(source)
    scores = sheet.numbers(sheet.parts, SCORE)
    rows, parts = np.nonzero(~np.isnan(scores))
    where = Locator(lambda point: sheet.table.place(int(rows[point])), {"score": SCORE})
    inputs = {name: Attribute.of(name, np.array(sheet.parts)[parts]) for name in calibrator.inputs_}
    if len(rows):
        scores[rows, parts] = calibrator.predict_checked(
            calibrator.written.checked(scores[rows, parts], where), inputs
        )
    changed = pl.DataFrame(scores, sheet.parts, orient="row").fill_nan(None)
    if out:
        mark = "," if "," in sheet.table.decimal_marks else "."
        texts = (
            column.cast(pl.String)
            .str.replace(".", mark, literal=True)
            .alias(sheet.columns[column.name, SCORE])
            for column in changed
        )
        with replacing(out) as scratch, scratch.open("w", newline="") as file:
            writer = csv.writer(file, delimiter=str(sheet.table.separator), lineterminator="\n")
            writer.writerows([*sheet.above, *sheet.table.frame.with_columns(texts).iter_rows()])
    return changed
