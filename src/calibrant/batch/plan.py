"""A batch's files: their fields, how each is read, and which fits the calibrator of which."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from calibrant import limits
from calibrant.analyses import reading
from calibrant.analyses.reading import Settled
from calibrant.batch import MODEL, SEED, Evaluate
from calibrant.batch.leaderboard import Fields
from calibrant.batch.pattern import FIELD, Match, fields_of, filled, find
from calibrant.batch.scoring import FINDINGS
from calibrant.batch.wording import spelled
from calibrant.data.columns import Columns, ScoreColumns
from calibrant.data.dataset import Dataset
from calibrant.data.options import paths
from calibrant.errors import CalibrantError, InputError, UnnamedColumns, listing, suggest
from calibrant.files import is_url
from calibrant.runtime.store import Store
from calibrant.stats.figures import METRICS

TAKEN = (
    *(*METRICS, *FINDINGS, "file", "run_id", "reused", "error"),
    *("seeds", "best", "spread", "a", "b", "difference", "low", "high", "a_is_better"),
)
"""The names that a result's rows have beside the fields."""
ROUND_FILES, ROUND_BYTES = 8, 1 << 26
"""A round is logged, and so kept, as a whole."""


class Point(NamedTuple):
    """One set of options. A sweep has several."""

    swept: Mapping[str, str]
    options: Evaluate
    columns: ScoreColumns


@dataclass(frozen=True, eq=False)
class Item:
    """One file, at one point."""

    source: str
    fields: Mapping[str, str]
    """The pattern's, and then the swept settings."""
    point: int
    options: Evaluate
    settled: Settled
    fits: bool = False
    """Whether a calibrator is to be fitted on it."""
    fitted_on: Item | None = None
    problem: str = ""
    """What is already known to be wrong."""

    @property
    def model(self) -> str:
        return self.fields.get(MODEL, "the model")

    @property
    def condition(self) -> Fields:
        return tuple(item for item in self.fields.items() if item[0] not in (MODEL, SEED))

    @property
    def name(self) -> str:
        seed = f"seed {self.fields[SEED]}" if SEED in self.fields else ""
        who = " ".join(filter(None, [self.fields.get(MODEL), seed]))
        return ", ".join(filter(None, [who, spelled(self.condition)]))

    def read(self) -> Dataset:
        if self.settled.columns.calibrator and not self.settled.calibrator:
            raise InputError(self.problem)
        return reading.read_settled(self.source, self.settled)

    def anchored(self) -> Self:
        """With absolute paths."""

        def absolute(path: str) -> str:
            return path if is_url(path) else str(Path(path).absolute())

        columns = self.settled.columns
        columns = replace(columns, **{n: absolute(p) for n, p in paths(columns).items()})  # type: ignore[arg-type]
        return replace(
            self,
            source=absolute(self.source),
            settled=self.settled._replace(columns=columns),
            fitted_on=self.fitted_on and self.fitted_on.anchored(),
        )


@dataclass(frozen=True)
class Plan:
    items: list[Item]
    fields: list[str]
    notes: list[str]

    @property
    def stages(self) -> list[list[Item]]:
        """The files that fit a calibrator, and then the others."""
        return [[item for item in self.items if item.fits == fits] for fits in (True, False)]

    def check_readable(self) -> None:
        """If no file can be read, the fault is in the options, and one message says it."""
        first: CalibrantError | None = None
        for item in self.items:
            try:
                dataset = item.read()
            except CalibrantError as error:
                first = first or error
                continue
            reading.refuse_unused(item.settled.columns, [dataset])
            return
        assert first
        if len(self.items) == 1 or isinstance(first, UnnamedColumns):
            raise first
        raise InputError(f"No file can be evaluated. {first}")


def rounds(items: Sequence[Item], most: int = ROUND_FILES) -> Iterator[list[Item]]:
    held, size = list[Item](), 0
    for item in items:
        held.append(item)
        path = Path(item.source)
        size += path.stat().st_size if path.is_file() else ROUND_BYTES // 4  # a folder may be large
        if len(held) == most or size >= ROUND_BYTES * most // ROUND_FILES:
            yield held
            held, size = [], 0
    if held:
        yield held


def _check_fields(names: Sequence[str], point: Point) -> None:
    for name in names:
        if name in TAKEN or name in point.swept:
            raise InputError(
                f'"{name}" names something else in the result. Rename the field {{{name}}}.'
            )
    for option in (point.columns.truth, point.columns.calibrator, *paths(point.columns).values()):
        if unknown := [name for name in FIELD.findall(option or "") if name not in names]:
            raise InputError(f"{option} uses {{{unknown[0]}}}, but the pattern has no such field.")


def _check_fit(field: str, value: str, matches: Sequence[Match]) -> None:
    conditions = [name for name in matches[0].fields if name not in (MODEL, SEED)]
    if field not in conditions:
        raise InputError(
            f'--fit must name a field of the pattern other than model and seed, not "{field}".'
            f"{suggest(field, conditions)} It has: {listing(conditions) or 'none'}."
        )
    values = list(dict.fromkeys(match.fields[field] for match in matches))
    if value not in values:
        raise InputError(f"No file has {field}={value}. Its values are: {listing(values)}.")
    if len(values) == 1:
        raise InputError(
            f"Every file has {field}={value}, so none is left to score a calibrator on."
        )


def _with_fits(items: list[Item], field: str, value: str) -> list[Item]:
    """A file's calibrator is from the one that differs only in `field`.

    If all the files to fit on share one condition, each serves all of its model and seed's.
    """
    items = [replace(item, fits=item.fields[field] == value) for item in items]
    fitting = {tuple(item.fields.items()): item for item in items if item.fits}
    conditions = {item.condition for item in fitting.values()}
    shared = dict(conditions.pop()) if len(conditions) == 1 else {field: value}

    def paired(item: Item) -> Item:
        wanted = tuple({**item.fields, **shared}.items())
        if wanted in fitting:
            return replace(item, fitted_on=fitting[wanted])
        return replace(item, problem=f"No file has {spelled(wanted)} to fit its calibrator on.")

    return [item if item.fits else paired(item) for item in items]


def plan(pattern: str, points: Sequence[Point], store: Store | None = None) -> Plan:
    names = fields_of(pattern) or [MODEL]
    for point in points:
        point.options.check(point.columns)
        _check_fields(names, point)
    matches, notes = find(pattern)
    if MODEL not in names and len(matches) > 1:
        notes.append("To rank models, name the field that tells them apart {model}.")
    limits.at_most(
        len(matches) * len(points), limits.BATCH_FILES, "files at all the sweep's points"
    )

    @cache
    def settled(columns: Columns) -> tuple[Settled, str]:
        try:
            return reading.settle(columns, store), ""
        except InputError as error:  # one model may have no calibrator
            return Settled(columns), str(error)

    items: list[Item] = []
    for place, (swept, options, shared) in enumerate(points):
        own, columns = [], reading.at_this_time(options.columns(shared))
        texts = paths(columns) | ({"calibrator": columns.calibrator} if columns.calibrator else {})
        for source, fields in matches:
            named = replace(columns, **{n: filled(text, fields) for n, text in texts.items()})  # type: ignore[arg-type]
            read, problem = settled(named)
            own.append(Item(source, {**fields, **swept}, place, options, read, problem=problem))
        if options.fit_on:
            _check_fit(*options.fit_on, matches)
            own = _with_fits(own, *options.fit_on)
        items += own
    return Plan(items, list(dict.fromkeys(name for item in items for name in item.fields)), notes)
