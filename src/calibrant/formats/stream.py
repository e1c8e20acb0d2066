"""A dataset too large to hold, whose rows stay in their files until an analysis tallies them."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import polars as pl

from calibrant.calibrators import Calibrator
from calibrant.data.columns import Columns, Question
from calibrant.data.dataset import Dataset, Origin
from calibrant.formats.attributes import roles_of
from calibrant.formats.calibrated import calibrated
from calibrant.formats.interpret import find_columns, interpret, written_in
from calibrant.formats.parts import Tables
from calibrant.formats.tags import with_tag


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Stream(Dataset):
    """Asking for its rows, as `to_frame` does, reads them all into memory."""

    tables: Tables
    meaning: Columns
    class_order: tuple[str, ...] = ()
    """Another dataset's score columns, which its own are to be arranged as."""

    def in_memory(self) -> Dataset:
        rows = calibrated(interpret(self.tables.whole(), self.meaning), self.origin.calibrator)
        rows = rows.in_class_order(self.class_order)
        origin = replace(self.origin, place=rows.origin.place)
        return replace(rows, notes=(*self.notes, *rows.notes), origin=origin)

    @cached_property
    def _collected(self) -> pl.DataFrame:
        return self.in_memory().to_frame()

    def in_class_order(self, columns: tuple[str, ...]) -> Self:
        return replace(self, class_order=columns)

    def after(self, calibrator: Calibrator) -> Stream:
        return stream_of(self.tables, self.meaning, replace(self.origin, calibrator=calibrator))

    def __repr__(self) -> str:
        size = f"about {self.tables.size.rows:,} rows"
        return f"Dataset of {size}, {self.scale} scale, which stay in {self.tables.name}"


def stream_of(tables: Tables, meaning: Columns, origin: Origin) -> Stream:
    first = tables.first
    found = find_columns(first, meaning)
    scores = found["score"]
    question: Question = "positive"
    if meaning.multilabel:
        found = with_tag(found, meaning)
    elif len(scores) > 1 or first.has_lists(scores[0]):
        question = "multiclass"
    elif meaning.flags("predicted", "correct", "within"):
        question = "correct"
    written = written_in(meaning)
    rows = cache(lambda: stream.in_memory().to_frame())
    stream: Stream = Stream(
        frame=pl.defer(rows, schema=lambda: rows().schema),
        scale="probability"
        if origin.calibrator
        else written.scale_of(several=question == "multiclass"),
        written=None if written.is_plain else written,
        question=question,
        score_columns=tuple(scores),
        notes=tuple(tables.notes),
        attribute_roles=roles_of(found, meaning.search or ""),
        tables=tables,
        meaning=meaning,
        origin=origin,
    )
    return stream
