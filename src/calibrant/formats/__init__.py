"""From files as people save them, and from frames, to datasets."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from calibrant.calibrators import Calibrator
from calibrant.data.columns import WINDOW, Columns
from calibrant.data.dataset import Dataset, Origin
from calibrant.data.options import is_path
from calibrant.data.written import Ragged
from calibrant.errors import InputError, UnnamedColumns
from calibrant.formats import detections, maps, poses, tags
from calibrant.formats.arrays import Npy
from calibrant.formats.base import Wanted
from calibrant.formats.calibrated import calibrated
from calibrant.formats.detections.attributes import ATTRIBUTES
from calibrant.formats.frames import FRAME, frame_of, open_frame
from calibrant.formats.guess import with_guess
from calibrant.formats.interpret import find_columns, interpret
from calibrant.formats.join import join, wanted_of_each
from calibrant.formats.locations import Files, list_files, one_file
from calibrant.formats.options import check_options
from calibrant.formats.parts import Tables, open_tables
from calibrant.formats.source import Source
from calibrant.formats.stream import Stream, stream_of
from calibrant.formats.table import Table
from calibrant.formats.tables import FORMATS, detect, read_table
from calibrant.formats.window import files_within, rows_within, window_of


def read(
    source: Any,
    columns: Columns,
    scheduler: str | None = None,
    calibrator: Calibrator | None = None,
) -> Dataset:
    """The dataset in some files, or in a polars or pandas frame, after any `calibrator`."""
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    origin = Origin(source=source, columns=columns, scheduler=scheduler, calibrator=calibrator)
    if sheet := poses.sheet_at(source):
        rows = poses.read(sheet, _to_read(origin))
        return _from(replace(origin, format=poses.NAME), rows)
    if not columns.is_coco:
        if stray := columns.flags(*detections.OPTIONS):
            raise InputError(f"{stray[0]} applies to COCO results, which need --truth.")
        return _read_table(origin)
    if not isinstance(source, str):
        raise InputError("With COCO annotations, the source is the path of a results file.")
    if tables := [path for path in (source, str(columns.truth)) if _holds_a_table(path)]:
        raise InputError(
            f"{tables[0]} is a table, so name the label's column with --label, and the one that "
            "joins the two with --id. With no label, --truth takes a detector's annotations."
        )
    rows = detections.read(source, _to_read(origin))
    return _from(replace(origin, format=detections.NAME, categories=rows.origin.categories), rows)


def _holds_a_table(path: str) -> bool:
    """Going by its name, or those in it. A detector's files are JSON, or YOLO's text."""
    names = Path(path).rglob("*") if Path(path).is_dir() else [Path(path)]
    suffixes = {name.suffix.lower() for name in islice(names, 1_000)}
    return ".txt" not in suffixes and bool(
        suffixes & {".csv", ".tsv", ".parquet", ".arrow", ".xlsx"}
    )


def _to_read(origin: Origin) -> Columns:
    """The column options, with what the calibrator reads."""
    if origin.calibrator is None:
        return origin.columns
    return replace(
        origin.columns,
        inputs=tuple(origin.calibrator.columns_read),
        choices=origin.calibrator.written.choices,
    )


def _from(origin: Origin, rows: Dataset) -> Dataset:
    origin = replace(origin, name=rows.origin.name, place=rows.origin.place)
    return replace(calibrated(rows, origin.calibrator), origin=origin)


def as_stream(dataset: Dataset) -> Stream:
    """Its source again, to be read in blocks however small it is."""
    if isinstance(dataset, Stream):
        return dataset
    source, columns = dataset.origin.source, _to_read(dataset.origin)
    tables, columns, _ = _open_any(
        list_files(source) if isinstance(source, str) else source, columns
    )
    return stream_of(tables, columns, dataset.origin)


def open_source(source: Any, wanted: Wanted) -> Tables:
    """`source` is a frame, or what `list_files` gives."""
    return open_tables(source, wanted) if isinstance(source, Files) else open_frame(source, wanted)


def _read_table(origin: Origin) -> Dataset:
    source, columns = origin.source, _to_read(origin)
    if isinstance(source, str):
        source = list_files(source)
        if not (columns.score or columns.has_intervals):
            columns = replace(columns, score=detect(source.sources[0]).score_column)
    try:
        check_options(columns)
    except UnnamedColumns as error:
        with suppress(InputError):  # the options' fault comes before the source's
            error = with_guess(error, open_source(source, Wanted(["*"], columns.sheet)), columns)
        raise error from None
    tables, columns, files = _open_any(source, columns)
    origin = replace(origin, format=tables.format.name if tables.format else tables.kind or FRAME)
    is_held = columns.exact or columns.has_intervals or files
    if tables.is_large and not (is_held or _has_choices(tables.first, columns)):
        return stream_of(tables, columns, replace(origin, name=tables.name))
    table = tables.whole()
    for path in files:
        table = _with_array(table, one_file(path))
    rows = interpret(table, columns)
    return _from(origin, replace(rows, notes=(*tables.notes, *rows.notes)))


def _open_any(source: Any, columns: Columns) -> tuple[Tables, Columns, list[str]]:
    """And the options that read them, and the .npy files whose columns they still lack."""
    one = source.single if isinstance(source, Files) else source
    arrays = maps.arrays_in(one, str(columns.score)) if isinstance(one, Source | Mapping) else None
    if arrays and maps.are_maps(arrays, columns):
        return *maps.opened(getattr(one, "name", maps.ARRAYS), arrays, columns), []
    tables = _open(frame_of(source) if isinstance(source, Mapping) else source, columns)
    return tags.in_blocks(tables) if columns.multilabel else tables, columns, _arrays(columns)


def _has_choices(first: Table, columns: Columns) -> bool:
    """Rows of different lengths cannot be tallied, since no block knows the longest."""
    names = find_columns(first, columns)["score"]
    return first.has_lists(names[0]) and isinstance(first.scores(names), Ragged)


def _arrays(columns: Columns) -> list[str]:
    """The columns that are given as .npy files."""
    return [
        name for name in dict.fromkeys(columns.roles.values()) if is_path("column or file", name)
    ]


def _open(source: Any, columns: Columns) -> Tables:
    files = _arrays(columns)
    if files and columns.flags(*WINDOW):
        raise InputError(f"{files[0]} has no times, so it cannot go with a window.")
    if not columns.truth:
        names = [name for name in dict.fromkeys(columns.roles.values()) if name not in files]
        return _open_window(source, Wanted(names, columns.sheet), columns)
    if files:
        raise InputError(f"{files[0]} has no ids, so it cannot go with --truth.")
    ours, theirs = wanted_of_each(columns)
    predictions = _open_window(source, ours, columns)
    return join(predictions, open_tables(list_files(columns.truth), theirs), columns)


def _open_window(source: Any, wanted: Wanted, columns: Columns) -> Tables:
    if not (window := window_of(columns)):
        return open_source(source, wanted)
    time = columns.roles["time"]
    if isinstance(source, Files):
        source = files_within(source, window, time)
    tables = rows_within(open_source(source, wanted), window, time)
    return replace(tables, notes=[f"These are the rows {window}.", *tables.notes])


def _with_array(table: Table, file: Source) -> Table:
    """With the column that a .npy file holds, under the file's name."""
    if not isinstance(detect(file), Npy):
        raise InputError(f"{file.name} is not a .npy file.")
    column = read_table(file, Wanted(["score"])).frame[:, 0].alias(file.name)
    if len(column) != table.frame.height:
        raise InputError(
            f"{file.name} has {len(column):,} rows, but {table.name} has {table.frame.height:,}."
        )
    return replace(table, frame=table.frame.with_columns(column), header=[*table.header, file.name])


def refuse_unused(columns: Columns, formats: Iterable[str]) -> None:
    """Refuse an option that belongs to a format, if no source was of that format."""
    used = set(formats)
    for format in FORMATS:
        if format.name not in used and (stray := columns.flags(*format.options)):
            raise InputError(f"{stray[0]} applies only to {format.name} files.")


def unknown_later(dataset: Dataset) -> list[str]:
    """Those of its slices' columns that a calibrator could not be given when it is used."""
    names = dataset.attribute_names("by")
    if dataset.origin.format == maps.NAME:  # a calibrator is given the scores alone
        return names
    if dataset.origin.format in (detections.NAME, poses.NAME):
        return [name for name in names if name not in ATTRIBUTES]
    return [name for name in names if name in dataset.attribute_roles["answers"]]
