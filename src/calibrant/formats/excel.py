"""Excel workbooks."""

import io
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from calibrant import limits
from calibrant.errors import InputError, listing, suggest
from calibrant.formats.arrays import ZIP, zip_members
from calibrant.formats.base import Format, Wanted
from calibrant.formats.cells import as_text, column_of
from calibrant.formats.names import HEADER_ROWS, best_header, matches, unique
from calibrant.formats.source import Source
from calibrant.formats.table import Table


class Excel(Format):
    name = "Excel"
    options = ("sheet",)

    def detect(self, source: Source) -> bool:
        return source.start.startswith((ZIP, b"\xd0\xcf\x11\xe0"))

    def read(self, source: Source, wanted: Wanted) -> Table:
        from python_calamine import CalamineError, CalamineWorkbook

        if source.start.startswith(ZIP):
            zip_members(source)
        try:
            content = io.BytesIO(source.content())
            book = CalamineWorkbook.from_filelike(content)
            sheet, row, header = _find_sheet(book, source, wanted)
        except CalamineError as error:
            raise InputError(
                f"{source.name} is neither a readable workbook nor a .npz file. "
                "If it is a zip archive, unpack it."
            ) from error
        limits.at_most(sheet.height * sheet.width, limits.SCORES, f"cells in {source.name}")
        titles, *rows = _rows(sheet)[row:]
        filled = [i for i, cells in enumerate(rows) if cells.count(None) < len(cells)]
        names = unique(header)
        columns = {
            names[place]: column_of(names[place], [_exact(rows[i][place]) for i in filled])
            for place in wanted.places(header, source)
        }
        lines = np.array(filled, dtype=np.intp) + sheet.start[0] + row + 2
        table = Table(source.name, pl.DataFrame(columns), list(columns), "row", lines)
        return replace(table, titles=_texts(titles)) if wanted.whole else table


def _rows(sheet: Any, most: int | None = None) -> list[list[Any]]:
    return sheet.to_python(nrows=most, preserve_errors=True, empty_as_none=True)


def _exact(cell: Any) -> Any:
    """Excel keeps every number as a float, and shows a whole one with no decimals."""
    return int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 1e15 else cell


def _texts(cells: list[Any]) -> list[str]:
    return [as_text(_exact(cell)) or "" for cell in cells]


def _find_sheet(book: Any, source: Source, wanted: Wanted) -> tuple[Any, int, list[str]]:
    """The sheet that has the wanted columns, the place of its header, and that header."""
    titles = book.sheet_names
    if wanted.sheet is not None and wanted.sheet not in titles:
        known = f"{suggest(wanted.sheet, titles)} Its sheets are: {listing(titles)}."
        raise InputError(f'{source.name} has no sheet "{wanted.sheet}".{known}')
    found = []
    for title in [wanted.sheet] if wanted.sheet else titles:
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)
        top = ([text.strip() for text in _texts(cells)] for cells in _rows(sheet, HEADER_ROWS))
        if header := best_header(enumerate(top), wanted.names):
            found.append((sheet, *header))
    if not found:
        raise InputError(f"{source.name} is empty.")
    fitting = [entry for entry in found if all(matches(entry[2], name) for name in wanted.names)]
    if len(fitting) > 1:
        several = listing(sheet.name for sheet, _, _ in fitting)
        raise InputError(
            f"{source.name} has these columns on several sheets: {several}. Pass --sheet."
        )
    return (fitting or found)[0]
