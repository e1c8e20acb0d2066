"""Reading a source for an analysis, once the present time and the deployed calibrator are known."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from calibrant import calibrators, formats
from calibrant.analyses.logged import read_run
from calibrant.calibrators import Calibrator
from calibrant.data.columns import Columns
from calibrant.data.dataset import Dataset
from calibrant.data.options import check_bounds, flag_of
from calibrant.data.written import values_to_ignore
from calibrant.errors import InputError, listing
from calibrant.files import MODEL_URI, RUN_URI
from calibrant.formats.rescore import is_calibrated
from calibrant.formats.times import instant, spelled
from calibrant.formats.window import window_of
from calibrant.runtime.store import Store

FITTED_UNTIL = "calibrant.fitted_until"
"""On a registered version: the end of the window whose rows fitted it."""


class Settled(NamedTuple):
    """Column options that will mean the same whenever, and wherever, they are read with."""

    columns: Columns
    calibrator: Calibrator | None = None
    notes: tuple[str, ...] = ()


def now() -> str:
    return spelled(datetime.now(UTC).replace(tzinfo=None, microsecond=0))


def at_this_time(columns: Columns) -> Columns:
    if columns.until is None and columns.flags("last", "delay"):
        return replace(columns, until=now())
    return columns


def settle(
    columns: Columns, store: Store | None = None, calibrator: Calibrator | None = None
) -> Settled:
    """`calibrator` stands in for one that the options would name."""
    columns, name, notes = at_this_time(columns), columns.calibrator, list[str]()
    if calibrator is None and name and name.startswith(MODEL_URI):
        from calibrant.tracking import opening, registry

        with opening.opened(store) as client:
            uri, calibrator, tags = registry.fetch(client, name)
        columns, name = replace(columns, calibrator=uri), uri if uri == name else f"{name} ({uri})"
        if fitted := tags.get(FITTED_UNTIL):
            columns, notes = _after_the_fit(columns, fitted)
    elif calibrator is None and name:
        calibrator = calibrators.load(name)
    if calibrator is None:
        return Settled(columns)
    notes.insert(0, f"The scores are judged after the calibrator {name or 'that was given'}.")
    return Settled(_for_calibrator(columns, calibrator), calibrator, (" ".join(notes),))


def _after_the_fit(columns: Columns, fitted_until: str) -> tuple[Columns, list[str]]:
    """A recent window starts where the calibrator's fit ended. Any other is left, with a note."""
    window, end = window_of(columns), instant(fitted_until, FITTED_UNTIL)
    said = f"It was fitted on rows before {fitted_until}"
    if window and window.start and window.start >= end:
        return columns, []
    if columns.last and window and window.end and end < window.end:
        return replace(columns, since=fitted_until), [f"{said}, so the window starts there."]
    return columns, [f"{said}, and any of those here flatter it."]


def _for_calibrator(columns: Columns, calibrator: Calibrator) -> Columns:
    """A calibrator knows the scale and the columns of the scores that it takes."""
    if columns.has_intervals:
        raise InputError("--calibrator does not apply to intervals.")
    written = calibrator.written
    if columns.scale not in ("probability", written.scale):
        raise InputError(
            f"The calibrator takes scores on the {written.scale} scale, not {columns.scale}."
        )
    for name in ("out_of", "normalise", "multilabel"):
        if getattr(columns, name) and getattr(columns, name) != getattr(written, name):
            raise InputError(f"The calibrator was not fitted with that {flag_of(name)}.")
    score = columns.score
    if score is None and not columns.is_coco:
        score = ",".join(calibrator.columns_) or None
    ignore = dict.fromkeys([*values_to_ignore(columns.ignore), *values_to_ignore(written.ignore)])
    columns = replace(
        columns,
        scale=written.scale,
        score=score,
        out_of=written.out_of,
        multilabel=written.multilabel,
    )
    return replace(columns, normalise=written.normalise, ignore=",".join(ignore) or None)


def read_settled(source: Any, settled: Settled, scheduler: str | None = None) -> Dataset:
    columns, calibrator, notes = settled
    dataset = formats.read(source, columns, scheduler, calibrator)
    if calibrator and is_calibrated(dataset) and list(dataset.score_columns) != calibrator.columns_:
        raise InputError(
            f"The scores in {listing(dataset.score_columns, 3)} are already calibrated. "
            "Leave out --calibrator, or name the model's own scores."
        )
    return replace(dataset, notes=(*notes, *dataset.notes)) if notes else dataset


def read(
    source: Any,
    columns: Columns,
    scheduler: str | None = None,
    store: Store | None = None,
    calibrator: Calibrator | None = None,
) -> Dataset:
    """A source is what `formats.read` takes, or runs:/ID for the predictions that a run logged."""
    if is_run(source):
        return read_run(source, columns, store)
    return read_settled(source, settle(columns, store, calibrator), scheduler)


def again(dataset: Dataset, **changes: Any) -> Dataset:
    """Its source, read with other column options."""
    origin = dataset.origin
    check_bounds(columns := replace(origin.columns, **changes))
    return read(origin.source, columns, origin.scheduler, None, origin.calibrator)


def by_tag(dataset: Dataset) -> Dataset:
    """If it is multi-label, with each tag as a slice."""
    columns = dataset.origin.columns
    return again(dataset, by_tag=True) if columns.multilabel and not columns.by_tag else dataset


def is_run(source: object) -> bool:
    return isinstance(source, str) and source.startswith(RUN_URI)


def refuse_unused(columns: Columns, datasets: Sequence[Dataset]) -> None:
    formats.refuse_unused(columns, (dataset.origin.format for dataset in datasets))
