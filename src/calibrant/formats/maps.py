"""Arrays of any shape as a table with a row for each position, and written back."""

import io
import math
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.calibrators import Calibrator, layouts
from calibrant.data import checks, maps
from calibrant.data.columns import WINDOW, Columns
from calibrant.data.options import is_path
from calibrant.errors import InputError, listing, suggest
from calibrant.files import check_not_input, replacing
from calibrant.formats.addresses import Addresses
from calibrant.formats.arrays import Npy, Npz, as_series
from calibrant.formats.base import Size
from calibrant.formats.locations import one_file
from calibrant.formats.parts import Tables
from calibrant.formats.source import Source
from calibrant.formats.table import Table
from calibrant.formats.tables import detect
from calibrant.formats.writing import check_replaceable
from calibrant.numerics.arrays import Array
from calibrant.numerics.threads import in_order

NAME = "maps"
ITEM = "(item)"
ARRAYS = "the arrays"
OUTCOMES = ("label", "correct", "error")
Opener = Callable[[], Array]
"""Gives an array. A file's is mapped anew each time, so that what was read of it is let go."""


def _mapped(source: Source) -> Opener:
    with source.reading():
        if source.on_disk:
            np.load(source.path, mmap_mode="r")
            return partial(np.load, source.path, mmap_mode="r")
        return partial(np.asarray, np.load(io.BytesIO(source.content())))


def _member(source: Source, name: str) -> Opener:
    with (
        source.reading(),
        np.load(source.path if source.on_disk else io.BytesIO(source.content())) as arrays,
    ):
        if name not in arrays:
            raise InputError(f'{source.name} has no array "{name}".{suggest(name, arrays.files)}')
        return partial(np.asarray, arrays[name])


def _axes_of_member(source: Source, name: str) -> int:
    """From its header alone."""
    with (
        source.reading(),
        zipfile.ZipFile(source.path if source.on_disk else io.BytesIO(source.content())) as archive,
    ):
        if f"{name}.npy" not in archive.namelist():
            return 0
        with archive.open(f"{name}.npy") as file:
            is_first = np.lib.format.read_magic(file) == (1, 0)
            read = (
                np.lib.format.read_array_header_1_0
                if is_first
                else np.lib.format.read_array_header_2_0
            )
            return len(read(file)[0])


def arrays_in(source: Source | Mapping[str, Any], score: str) -> Callable[[str], Opener] | None:
    """Opens a source's arrays by name, if its scores have two or more axes."""
    if isinstance(source, Mapping):
        return partial(_given, source) if len(getattr(source.get(score), "shape", ())) > 1 else None
    format = detect(source)
    if isinstance(format, Npz) and _axes_of_member(source, score) > 1:
        return cache(partial(_member, source))
    if isinstance(format, Npy) and (scores := _mapped(source))().ndim > 1:
        return partial(_given, {"score": scores})
    return None


def _opener(source: Callable[[str], Opener], name: str) -> Opener:
    return _mapped(one_file(name)) if is_path("column or file", name) else source(name)


def _outcome(columns: Columns) -> str:
    return next((columns.roles[role] for role in OUTCOMES if role in columns.roles), "")


def are_maps(source: Callable[[str], Opener], columns: Columns) -> bool:
    """If not, the scores are a matrix with a row for each case."""
    if (scores := source(str(columns.score))()).ndim > 2:
        return True
    if columns.multilabel or columns.truth or not _outcome(columns):
        return False
    with suppress(InputError):  # the table's reader says what is wrong
        return maps.are_masks(scores, _opener(source, _outcome(columns))())
    return False


def _given(arrays: Mapping[str, Any], name: str) -> Opener:
    if name not in arrays:
        raise InputError(
            f'There is no array "{name}". Give it as a .npy file, or use one of {listing(arrays)}.'
        )
    return (
        arrays[name]
        if callable(arrays[name])
        else partial(np.asarray, checks.plain_array(arrays[name]))
    )


def _items_and_places(first: int, rows: int, each: int) -> tuple[Array, Array]:
    """Of so many rows from the `first`, where an item has `each`."""
    item, place = divmod(first, each)
    if place + rows <= each:
        return np.full(rows, item), np.arange(place, place + rows)
    return np.divmod(np.arange(first, first + rows), each)


@dataclass(frozen=True)
class _Maps:
    name: str
    score: str
    arrays: dict[str, Opener]
    axis: int | None
    positions: maps.Shape
    """The scores' shape, less the classes' axis and any of length 1."""

    def _arranged(self, name: str) -> Array:
        """With the positions' shape, and any classes last."""
        array = self.arrays[name]()
        if name == self.score and self.axis:
            array = np.moveaxis(array, self.axis, -1)
            return array.reshape(*self.positions, array.shape[-1])
        if array.size == self.positions[0]:  # one value for each item
            array = array.reshape(-1, *[1] * (len(self.positions) - 1))
            return np.broadcast_to(array, self.positions)
        return array.reshape(self.positions)

    def table(self, part: maps.Part = (slice(0, None),)) -> Table:
        columns = []
        for name in self.arrays:
            block = self._arranged(name)[part]
            columns.append(as_series(name, block.reshape(-1, *block.shape[len(self.positions) :])))
        starts = [index.start for index in part] + [0] * (len(self.positions) - len(part))
        first, each = (
            int(np.ravel_multi_index(starts, self.positions)),
            math.prod(self.positions[1:]),
        )
        item, place = _items_and_places(first, len(columns[0]), each)
        frame = pl.DataFrame([*columns, pl.Series(ITEM, item)])
        items = [
            f"{self.name}, item {number + 1:,}, position" for number in range(item[0], item[-1] + 1)
        ]
        return Table(
            self.name,
            frame,
            frame.columns,
            gathered=[Addresses.of(items, item - item[0], place + 1)],
        )


def opened(name: str, source: Callable[[str], Opener], columns: Columns) -> tuple[Tables, Columns]:
    """And the options that read them, in which each item is a group unless others are named."""
    if stray := columns.flags("truth", "id", "search", "time", "predicted_xy", *WINDOW):
        raise InputError(f"{stray[0]} does not apply to maps of scores.")
    score, names = str(columns.score), dict.fromkeys(columns.roles.values())
    arrays, outcome = {own: _opener(source, own) for own in names}, _outcome(columns)
    shape, labels = arrays[score]().shape, arrays[outcome]()
    if not math.prod(shape):
        raise InputError(f"{name} has no rows.")
    axis = maps.class_axis(shape, labels.shape)
    if columns.multilabel:
        raise InputError(
            "--multilabel takes a row of tags for each case. Without it, each score of such an "
            "array is judged against its own label."
        )
    if axis is None:
        maps.refuse_one_hot(outcome, labels)
    positions = maps.without_ones(labels.shape)
    for own, opener in arrays.items():
        if own != score and maps.without_ones(opener().shape) not in (positions, positions[:1]):
            raise InputError(
                f'"{own}" has the shape {opener().shape}, but it needs that of the labels, '
                f"{labels.shape}, or one value for each item."
            )
    whole, width = _Maps(name, score, arrays, axis, positions), shape[axis] if axis else 1
    blocks = [
        partial(whole.table, part) for part in maps.parts((*positions, width), has_classes=True)
    ]
    size = Size(math.prod(positions), math.prod(shape))
    tables = Tables(
        name, None, size, [partial(iter, blocks)], None if limits.is_large(*size) else whole.table
    )
    items_a_block = math.ceil(positions[0] / len(blocks))
    growth = 1 if columns.group else positions[0] // items_a_block
    tables = replace(tables, kind=NAME, group_growth=growth)
    if len(shape) == 2:
        note = f"Each of the {shape[0]:,} × {shape[1]:,} scores is judged against its own label."
        tables = replace(tables, notes=[f"{note} If each column is a tag, pass --multilabel."])
    return tables, replace(
        columns,
        group=columns.group or ITEM,
        masks=axis is None,
        class_axis=maps.as_usual(axis, shape),
    )


def rescore(
    calibrator: Calibrator, source: Source, scores: Opener, out: Path | None, *, overwrite: bool
) -> int:
    """Write the calibrated array, in the shape of the scores. Returns how many positions it has."""
    if out is None or out.suffix.lower() != ".npy":
        raise InputError(
            f"{source.name} has the shape {scores().shape}, so it is written as a .npy file. "
            "Name one as the output, or in Python, call the calibrator's predict."
        )
    if not overwrite:
        check_not_input(out, [source.name], "Name another file for --out, or pass --overwrite.")
    check_replaceable(out, "")
    shape, kind = scores().shape, np.result_type(scores(), np.float32)
    if out.is_file() and out.stat().st_size:
        there = _mapped(Source(str(out)))()
        if (
            there.shape != shape
            or there.dtype.kind != "f"
            or np.isin(there.flat[:100_000], (0, 1, 255)).all()
        ):
            raise InputError(f"{out} holds no such scores, and would be lost. Name another file.")
    layouts.class_axis(calibrator, shape)
    step = max(1, limits.BLOCK_VALUES // math.prod(shape[1:]))

    def mapped(start: int) -> Array:
        try:
            return layouts.predict_maps(calibrator, scores()[start : start + step])
        except InputError as error:
            raise InputError(f"{source.name}, from item {start + 1:,}: {error}") from error

    with replacing(out) as scratch, scratch.open("wb") as file:
        header = {"descr": kind.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in in_order(mapped, range(0, shape[0], step)):
            file.write(block.data)
    return math.prod(shape) // (calibrator.classes_ or 1)
