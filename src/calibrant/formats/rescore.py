"""A source again, with calibrated scores."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from calibrant import progress
from calibrant.calibrators import Calibrator, layouts
from calibrant.data import checks
from calibrant.data.attributes import Attributes, taken
from calibrant.data.checks import Locator
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.data.written import Ragged
from calibrant.errors import InputError, listing, only_some_rows
from calibrant.files import check_not_input
from calibrant.formats import detections, maps, open_source, poses, refuse_unused
from calibrant.formats.attributes import attribute_in
from calibrant.formats.base import Block, Format, Wanted
from calibrant.formats.detections.writing import rescore as rescore_detections
from calibrant.formats.frames import FRAME
from calibrant.formats.locations import Files, list_files
from calibrant.formats.parts import Tables
from calibrant.formats.records import JsonLines
from calibrant.formats.scores import ignored, refuse_percentages, score_columns
from calibrant.formats.table import Table
from calibrant.formats.tables import detect
from calibrant.formats.widening import concatenated
from calibrant.formats.writing import (
    Layout,
    as_written,
    check_replaceable,
    write_tables,
    writer_for,
)
from calibrant.numerics.arrays import Array
from calibrant.numerics.threads import in_order

COLUMN = "calibrated"


class Rescored(NamedTuple):
    rows: int
    frame: pl.DataFrame | None
    notes: Sequence[str] = ()


def rescore(
    calibrator: Calibrator,
    source: Any,
    out: Path | None,
    *,
    score: str | None = None,
    sheet: str | None = None,
    keep_missing: bool = False,
    overwrite: bool = False,
    collect: bool = True,
) -> Rescored:
    """Add the column `calibrated`, and write the table to `out`, if that is given.

    Unless it is to `collect` the table, a large one is never in memory all at once.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if frames := poses.sheet_at(path):
        Columns(score=score, sheet=sheet).allow_only((), "DeepLabCut's tables")
        scores = poses.rescore(calibrator, frames, out, overwrite=overwrite)
        return Rescored(scores.height, scores)
    if path and calibrator.format_ == detections.NAME and not score:
        refuse_unused(Columns(sheet=sheet), [detections.NAME])
        scores, said = rescore_detections(calibrator, path, out, overwrite=overwrite)
        return Rescored(scores.height, scores, said)
    files = None if path is None else list_files(path)
    if files and (file := files.single):
        own = score or detect(file).score_column or "".join(calibrator.columns_[:1])
        if (arrays := maps.arrays_in(file, own)) and layouts.takes_as_maps(
            calibrator, arrays(own)().shape
        ):
            return Rescored(
                maps.rescore(calibrator, file, arrays(own), out, overwrite=overwrite), None
            )
    in_place = bool(out and files and _is_in_place(out, files, overwrite))
    if out and not in_place:
        check_replaceable(out, COLUMN)
    format = detect(files.sources[0]) if files else None
    refuse_unused(Columns(sheet=sheet), [format.name if format else FRAME])

    named = score or (format and format.score_column)
    if not (patterns := [named] if named else calibrator.columns_):
        raise InputError("This calibrator was fitted on arrays, so name the score with --score.")
    tables = open_source(
        files or source, Wanted([*patterns, *calibrator.columns_read], sheet, whole=True)
    )
    writer = writer_for(out) if out else None
    notes: dict[str, str] = {}
    scored = partial(_scored, calibrator, patterns, keep_missing, writer, notes)
    if not tables.at_once:
        written = _in_blocks(tables, scored, out, collect)
        return written._replace(notes=[*written.notes, *notes.values()])
    table = scored(whole := tables.whole())
    _require_scores(table.frame[:, -1].count(), table.name)
    if out and writer:
        if in_place and writer.score_column and whole.frame.width > 1:
            raise InputError(f"{out} would keep only the calibrated scores. Name another file.")
        write_tables(iter([as_written(table, writer)]), out)
    return Rescored(table.frame.height, table.frame, list(notes.values()))


def _require_scores(scored: int, name: str) -> None:
    if not scored:
        raise InputError(f"{name}: every row lacks a score.")


def _is_in_place(out: Path, files: Files, overwrite: bool) -> bool:
    """Refuse an output that would take an input's place unasked, or be read as one next time."""
    if not (file := files.single):
        if files.would_include(out):
            raise InputError(
                f"{out} would become part of {files.path}, whose rows would then count twice. "
                "Name a file elsewhere for --out."
            )
        check_not_input(out, [part.name for part in files.sources], "Name another file for --out.")
        return False
    if not overwrite:
        check_not_input(out, [file.name], "Name another file for --out, or pass --overwrite.")
    return out.exists() and Path(file.name).resolve() == out.resolve()


def _in_blocks(
    tables: Tables, scored: Callable[[Table], Table], out: Path | None, collect: bool
) -> Rescored:
    writer, frames, names, rows = out and writer_for(out), [], [], 0
    numeric = scored(tables.first).numeric
    layout = writer and _layout(tables, writer, numeric)

    def work(block: Block) -> tuple[Table, Table] | None:
        if not (table := block()).frame.height:
            return None
        table = scored(table)
        return table, layout.fitted(table, writer) if layout and writer else table

    def done() -> Iterator[Table]:
        nonlocal rows
        progress.stage(f"Calibrating {tables.name}", tables.size.rows)
        with_scores = 0
        for table, to_write in filter(None, in_order(work, tables.blocks())):
            if collect:
                frames.append(table.frame)
                names.append(table.name)
            with_scores += table.frame[:, -1].count()
            rows += table.frame.height
            progress.advance(table.frame.height)
            yield to_write
        _require_scores(with_scores, tables.name)

    with only_some_rows():
        if out:
            write_tables(done(), out)
        else:
            deque(done(), maxlen=0)
    return Rescored(rows, concatenated(frames, names) if collect else None, tables.notes)


def _layout(tables: Tables, writer: Format, numeric: Collection[str]) -> Layout | None:
    """A file's first block shows its columns, unless their types are to be found from text."""
    if tables.first.records is not None and isinstance(writer, JsonLines):
        return None  # each record is written as it was

    def read(block: Block) -> Table:
        return as_written(replace(block(), numeric=numeric), writer)

    first = tables.first
    needs_all = first.may_lack_columns or (first.separator and not writer.is_text)
    blocks = (b for share in tables.shares for b in islice(share(), None if needs_all else 1))
    if needs_all:
        progress.stage(f"Finding the columns' types in {tables.name}")
    return Layout.of(table for table in in_order(read, blocks) if table.frame.height)


def _scored(
    calibrator: Calibrator,
    patterns: Sequence[str],
    keep_missing: bool,
    writer: Format | None,
    notes: dict[str, str],
    table: Table,
) -> Table:
    """It adds to `notes` what there is to say of the table, once for each subject."""
    matched = [
        n for pattern in patterns for n in score_columns(table, pattern, table.columns(pattern))
    ]
    if len(names := calibrator.arrange(matched)) < len(matched):
        strangers = listing(name for name in matched if name not in names)
        raise InputError(f"This calibrator was not fitted on {strangers}. Narrow --score.")
    by = {name: attribute_in(table, table.column(name), name) for name in calibrator.columns_read}
    notes |= calibrator.unseen(by)
    values, lengths = _calibrated(calibrator, table, names, by, keep_missing, notes)

    added: dict[str, Any] = {COLUMN: values if values.ndim == 1 else values.max(1)}
    if calibrator.written.multilabel:  # no one tag is the prediction
        added = {}
    if len(names) > 1:
        added |= {f"{COLUMN}_{name}": v for name, v in zip(names, values.T, strict=True)}
    if values.ndim == 2 and (len(names) == 1 or (writer and writer.score_column)):
        added[f"{COLUMN}_scores"] = _lists(values, lengths, writer)
    if taken := [name for name in added if name in table.frame.columns]:
        raise InputError(
            f'{table.name} already has a column "{taken[0]}". Rename or remove it first.'
        )
    frame = table.frame.hstack(
        [pl.Series(n, v, nan_to_null=getattr(v, "ndim", 0) == 1) for n, v in added.items()]
    )
    first = table.get(names[0])
    commas = first.dtype == pl.String and bool(first.str.contains(",", literal=True).any())
    commas = commas and not table.has_lists(names[0])
    return replace(table, frame=frame, decimal_comma=commas, numeric=names)


def _lists(values: Array, lengths: Array | None, writer: Format | None) -> Any:
    """Each row's classes, as many as it was given, in a form that the format can hold."""
    if (writer and writer.score_column) or not (lengths is not None or (writer and writer.is_text)):
        return values
    lists = pl.Series(values).arr.to_list()
    lists = lists if lengths is None else lists.list.head(pl.lit(pl.Series(lengths)))
    lists = pl.select(pl.when(lists.list.len() > 0).then(lists)).to_series()
    if writer and writer.is_text:
        return "[" + lists.cast(pl.List(pl.String)).list.join(", ") + "]"
    return lists


def _calibrated(
    calibrator: Calibrator,
    table: Table,
    names: list[str],
    by: Attributes,
    keep_missing: bool,
    notes: dict[str, str],
) -> tuple[Array, Array | None]:
    """NaN for a row that lacks a score, if those are kept. And the lengths of lists of choices."""
    missing = np.any([table.missing(name) for name in names], axis=0)
    if missing.any() and not keep_missing:
        name = next(name for name in names if table.missing(name).any())
        advice = "Pass --keep-missing to leave such rows empty."
        table.refuse(name, table.missing(name), advice=advice)
    if (skipped := ignored(table, names, calibrator.written.ignored_scores())).any():
        missing = missing | skipped
        notes["--ignore"] = "Rows whose score is one that the fit ignored are left empty."
    if calibrator.written.out_of:
        refuse_percentages(table, names)
    if missing.all():
        width = len(names) if len(names) > 1 else calibrator.classes_
        return np.full((len(missing), *filter(None, [width])), np.nan), None
    known, by = (table.keep(~missing), taken(by, ~missing)) if missing.any() else (table, by)
    given, where = known.scores(names), Locator(known.place, {"score": listing(names, 3)})
    try:
        if calibrator.written.multilabel:
            mapped, said = (
                layouts.predict_tags(calibrator, known.matrix(names), by, where),
                tuple[str, ...](),
            )
        else:
            score, scale, said = calibrator.written.read(given, where)
            mapped = calibrator.predict_checked(checks.scores(score, scale, where), by)
    except InputError as error:  # its advice is on options that only a fit takes
        fault, _, advice = str(error).partition("\n")
        refit = "\nIf they are written in another way than its own were, fit the calibrator again."
        raise InputError(fault + refit if "pass --" in advice else str(error)) from error
    notes |= {note: note for note in said if not isinstance(given, Ragged)}
    values, lengths = np.full((len(missing), *mapped.shape[1:]), np.nan), None
    values[~missing] = mapped
    if (
        calibrator.has_choices_
        and table.get(names[0]).dtype in (pl.List, pl.String)
        and not names[1:]
    ):
        lengths = np.zeros(len(missing), np.int64)
        lengths[~missing] = given.lengths if isinstance(given, Ragged) else given.shape[1]
    return values, lengths


def is_calibrated(dataset: Dataset) -> bool:
    """Whether the dataset's scores are columns that `rescore` added."""
    names = [name.casefold() for name in dataset.score_columns]
    return bool(names) and all(name.partition("_")[0] == COLUMN for name in names)


def original_scores(dataset: Dataset) -> Columns | None:
    """The options that read the scores from which a file's calibrated ones were made.

    None if the file does not show which those are.
    """
    origin, names = dataset.origin, dataset.score_columns
    if not origin.path or origin.path == "-" or Path(origin.path).is_fifo():
        return None
    wanted = Wanted(names, origin.columns.sheet, whole=True)
    table = open_source(list_files(origin.path), wanted).first
    table = replace(table, frame=table.frame.head(5_000))
    if len(names) > 1:
        found = [name.partition("_")[2] for name in names]
    else:
        found = [n for n in table.frame.columns if n != names[0] and _orders(table, n, names[0])]
    if len(found) != len(names) or not set(found) <= set(table.frame.columns):
        return None
    values = table.matrix(found)
    if np.nanmax(values) <= 0:  # log-probabilities and logits cannot be told apart
        return None
    if found[1:] and np.nanmin(values) >= 0 and abs(np.nanmean(values.sum(1)) - 1) > 0.01:
        return None  # they are out of some number, or are to be normalised
    if np.nanmin(values) >= 0 and np.nanmax(values) <= 1:
        return replace(origin.columns, score=",".join(found), scale="probability")
    return replace(origin.columns, score=",".join(found), scale="logit" if found[1:] else "raw")


def _orders(table: Table, name: str, calibrated: str) -> bool:
    """Whether the calibrated scores rise or fall with this column, as a calibrator's would."""
    try:
        before, after = table.numbers(name), table.numbers(calibrated)
    except InputError:
        return False
    if before.ndim > 1 or after.ndim > 1 or (np.isnan(before) != np.isnan(after)).any():
        return False
    pairs = np.unique(np.column_stack([before, after])[~np.isnan(after)], axis=0)
    across, up = np.diff(pairs, axis=0).T
    return bool(up.any() and across.all() and ((up > -1e-12).all() or (up < 1e-12).all()))
