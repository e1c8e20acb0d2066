"""Excel workbooks."""

from collections.abc import Sequence

import fastexcel
import numpy as np
import polars as pl

from calibrant.core.errors import InputError, listing, suggest
from calibrant.readers.names import HEADER_ROWS, best_header, matches, unique
from calibrant.readers.table import Table


def read_excel(data: bytes, name: str, wanted: Sequence[str], sheet: str | None) -> Table:
    try:
        return _read(fastexcel.read_excel(data), name, wanted, sheet)
    except fastexcel.FastExcelError as error:
        raise InputError(
            f"{name} is neither a readable workbook nor a .npz file. If it is a zip archive, "
            "unpack it."
        ) from error


def _read(
    book: fastexcel.ExcelReader, name: str, wanted: Sequence[str], sheet: str | None
) -> Table:
    if sheet is not None and sheet not in book.sheet_names:
        known = f"{suggest(sheet, book.sheet_names)} Its sheets are: {listing(book.sheet_names)}."
        raise InputError(f'{name} has no sheet "{sheet}".{known}')

    def cells(title: str, start: int, **options: object) -> pl.DataFrame:
        loaded = book.load_sheet(
            title, header_row=None, skip_rows=start, schema_sample_rows=None, **options
        )  # type: ignore[call-overload]
        return loaded.to_polars()

    headers = {}
    for title in [sheet] if sheet else book.sheet_names:
        rows = cells(title, 0, dtypes="string").head(HEADER_ROWS).rows()
        if found := best_header(
            enumerate([(c or "").strip() for c in row] for row in rows), wanted
        ):
            headers[title] = found
    if not headers:
        raise InputError(f"{name} is empty.")
    fitting = [t for t, (_, header) in headers.items() if all(matches(header, w) for w in wanted)]
    if len(fitting) > 1:
        raise InputError(
            f"{name} has these columns on several sheets: {listing(fitting)}. Pass --sheet."
        )
    title = (fitting or list(headers))[0]
    row, header = headers[title]

    frame = cells(title, row + 1)
    if text := [column.name for column in frame if column.dtype == pl.String]:
        # Numbers among text come rounded, so read them again as numbers.
        exact = cells(title, row + 1, dtypes="float")
        for column in text:
            fractional = (exact[column] % 1 != 0).fill_null(False)
            frame = frame.with_columns(
                exact[column].cast(pl.String).zip_with(fractional, frame[column])
            )
    frame.columns = unique(header)
    table = Table(name, frame, header, "row", np.arange(frame.height) + row + 2)
    return table.keep(~frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy())
