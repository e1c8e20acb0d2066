"""Commands that judge predictions."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from calibrant.cli.options import (
    NO_BOUNDS,
    NO_COLUMNS,
    TERMINAL,
    Bins,
    Bounds,
    FailIf,
    File,
    Meaning,
    Seed,
    Track,
    log_result,
)
from calibrant.cli.output import Output, give_flow
from calibrant.core import gates
from calibrant.core.errors import count

if TYPE_CHECKING:
    pass


def audit(
    file: File,
    /,
    *,
    columns: Meaning = NO_COLUMNS,
    bounds: Bounds = NO_BOUNDS,
    by: str | None = None,
    bins: Bins = 10,
    binning: Literal["width", "mass"] = "width",
    tolerance: float | None = None,
    seed: Seed = 0,
    fail_if: FailIf = (),
    track: Track = False,
    output: Output = TERMINAL,
) -> None:
    """Say whether the scores can be trusted, what is wrong with them, and what to do.

    Parameters
    ----------
    by
        Audit each value of this column too. COCO files have class, size and keypoint.
    binning
        Bins of equal width, or of equal mass.
    tolerance
        The mean error that still counts as calibrated. By default 0.02, or less for rare events.
    """
    conditions = gates.parse(
        fail_if, gates.AUDIT_NAMES if bounds == NO_BOUNDS else gates.INTERVAL_NAMES
    )
    output.check(file, columns.truth, columns.label)
    settings: dict[str, Any] = {
        "by": by,
        "bins": bins,
        "binning": binning,
        "tolerance": tolerance,
        "seed": seed,
    }
    if track:
        from calibrant.conf.loader import audit_job
        from calibrant.flows.launch import run

        job = audit_job(
            name=f"audit {Path(file).name}"[:200],
            file=file,
            columns=asdict(columns),
            intervals=asdict(bounds),
            fail_if=list(fail_if),
            **settings,
        )
        return give_flow(lambda: run(job), output)
    from calibrant.file_audit import audit_file

    found, page = audit_file(file, columns, bounds, **settings)
    output.give(found.to_dict(), page)
    return gates.enforce(gates.tripped(conditions, found.gated()))


def compare(
    a: File,
    b: File,
    /,
    *,
    columns: Meaning = NO_COLUMNS,
    id_column: Annotated[str | None, Parameter(name="--id")] = None,
    cutoff: tuple[float, ...] = (),
    bins: Bins = 10,
    seed: Seed = 0,
    fail_if: FailIf = (),
    track: Track = False,
    output: Output = TERMINAL,
) -> None:
    """Give each figure's difference, B − A, with its interval. --fail-if reads the differences.

    Parameters
    ----------
    id_column
        The column that joins the two files' rows. Paired intervals are much narrower.
    cutoff
        Report what this cutoff keeps in each file. May be repeated.
    """
    conditions = gates.parse(fail_if, gates.METRICS)
    output.check(a, b, columns.truth, columns.label)
    from calibrant.analysis.compare import compare as differences
    from calibrant.readers import pair, read
    from calibrant.report.pages import comparison_page

    first = read(a, columns, id_column=id_column)
    second = read(b, first.alike(columns), id_column=id_column)
    notes = [
        f"{name}: {note}"
        for name, side in (("A", first), ("B", second))
        for note in side.evidence.notes
    ]
    ours, theirs = first.evidence.predictions, second.evidence.predictions
    if id_column:
        ours, theirs, unmatched = pair(
            first, second, id_column, drop_unmatched=columns.drop_missing
        )
        notes += [f"{count(unmatched, 'row')} with no partner in the other file left out."] * bool(
            unmatched
        )
    del first, second
    found = differences(ours, theirs, paired=bool(id_column), bins=bins, cutoffs=cutoff, seed=seed)
    found.notes[:0] = notes
    document, page = found.to_dict(), comparison_page(found, (a, b))
    if track:
        settings = {"a": a, "b": b, "id": id_column, "bins": bins} | asdict(columns)
        document |= log_result(
            f"compare {Path(a).name} {Path(b).name}",
            settings,
            {"a/": found.a, "b/": found.b, "difference/": found.differences},
            page,
        )
    output.give(document, page)
    gates.enforce(gates.tripped(conditions, found.gated()))
