"""An audit of a file, as the command and the flow both run it."""

import shlex
from typing import Any, NamedTuple

import polars as pl

from calibrant.analysis.audit import Audit, audit
from calibrant.analysis.coverage import Coverage, audit_ranges
from calibrant.core.binning import Binning
from calibrant.core.columns import Columns, IntervalColumns
from calibrant.core.errors import InputError
from calibrant.readers import read, read_ranges
from calibrant.readers.files import display_name
from calibrant.report.page import Page
from calibrant.report.pages import audit_page, coverage_page


class Audited(NamedTuple):
    found: Audit | Coverage
    page: Page

    def predictions(self) -> pl.DataFrame | None:
        """Scores and outcomes alone: the file's other columns are not copied anywhere."""
        if not isinstance(self.found, Audit):
            return None
        rows = self.found.evidence.predictions
        columns: dict[str, Any] = {
            rows.scale: rows.score,
            "outcome": rows.outcome,
            "weight": rows.weight,
            "group": rows.group,
        }
        return pl.DataFrame(
            {name: values for name, values in columns.items() if values is not None}
        )


def audit_file(
    file: str,
    columns: Columns,
    intervals: IntervalColumns,
    *,
    by: str | None,
    bins: int,
    binning: Binning,
    tolerance: float | None,
    seed: int,
) -> Audited:
    if intervals == IntervalColumns():
        evidence = read(file, columns, by=by).evidence
        found = audit(evidence, bins=bins, binning=binning, tolerance=tolerance, seed=seed)
        command = shlex.join(
            ["calibrant", "calibrate", file, *columns.as_flags(), "--out", "cal.json"]
        )
        return Audited(found, audit_page(found, display_name(file), by, command))
    if by:
        raise InputError("--by does not apply to intervals.")
    coverage = audit_ranges(read_ranges(file, columns, intervals), tolerance=tolerance, seed=seed)
    return Audited(coverage, coverage_page(coverage, display_name(file)))
