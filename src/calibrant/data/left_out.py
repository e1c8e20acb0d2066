"""The rows of a source that no analysis sees, and what a result says of them."""

from dataclasses import dataclass, field, replace
from typing import Self

from calibrant.data.advice import LATE_LABELS
from calibrant.data.columns import WINDOW, Columns
from calibrant.data.dataset import Dataset
from calibrant.errors import InputError, count, shorten

MANY = 0.02
ALIKE = (
    "Ids must be written alike: 07 is not 7, letter case matters, and so does the form of a time."
)


def no_id_in_common(one: str, other: str | None) -> str:
    return f"{one} and {other} have no id in common. {ALIKE}"


@dataclass(frozen=True)
class Lone:
    """How many rows have an id that the other table lacks, and where one of each is."""

    predictions: int = 0
    labels: int = 0
    a_prediction: str = ""
    a_label: str = ""

    def __add__(self, other: Lone) -> Lone:
        return Lone(
            self.predictions + other.predictions,
            self.labels + other.labels,
            self.a_prediction or other.a_prediction,
            self.a_label or other.a_label,
        )


@dataclass(frozen=True)
class LeftOut:
    kept: int = 0
    missing: int = 0
    """Rows that lack a score or a label."""
    unlabelled: int = 0
    """Those of them that have a score."""
    lone: Lone = field(default_factory=Lone)
    ignored: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*(ours + vars(other)[name] for name, ours in vars(self).items()))

    def require_rows(self, name: str, truth: str | None) -> None:
        if self.kept:
            return
        if self.ignored:
            raise InputError(f"{name}: no row is left, after those that --ignore leaves out.")
        if self.missing:
            raise InputError(f"{name}: every row lacks a score or a label.")
        raise InputError(no_id_in_common(name, truth))

    def noted_in(self, dataset: Dataset, columns: Columns) -> Dataset:
        notes, cautions, lone, truth = [], [], self.lone, columns.truth
        if has_window := bool(columns.flags(*WINDOW)):  # the labels of other times have no partner
            lone = replace(lone, labels=0)
        if self.missing:
            notes.append(f"{count(self.missing, 'row')} with a missing value left out.")
        if self.ignored:
            notes.append(f'{count(self.ignored, "row")} with "{shorten(columns.ignore)}" left out.')
        if lone.predictions or lone.labels:
            labels = f", and {count(lone.labels, 'row')} of it with no prediction"
            notes.append(
                f"Left out for want of a partner: {count(lone.predictions, 'prediction')} "
                f"with no row in {truth}{'' if has_window else labels}."
            )
        dropped = self.missing + lone.predictions + self.ignored
        if (share := (self.unlabelled + lone.predictions) / (self.kept + dropped)) >= MANY:
            cautions.append(
                f"{min(share, 0.99):.0%} of the rows have no label, and were left out. "
                + LATE_LABELS
            )
        if min(lone.predictions, lone.labels) >= MANY * self.kept:
            cautions.append(
                f"Both tables have many ids that the other lacks, as in {lone.a_prediction} and "
                f"{lone.a_label}. {ALIKE}"
            )
        unmatched = {"predictions": lone.predictions}
        if not has_window:
            unmatched["labels"] = lone.labels
        return replace(
            dataset,
            dropped=dropped,
            unmatched=unmatched if truth else None,
            notes=(*notes, *dataset.notes),
            cautions=(*cautions, *dataset.cautions),
        )
