"""The column options: what the columns of a source mean."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from calibrant import limits
from calibrant.data.options import as_typed, check_bounds, flag_of, given, option, options_of
from calibrant.errors import InputError, check_choice, suggest
from calibrant.numerics.scales import WrittenScale

Question = Literal["positive", "correct", "multiclass"]
Match = Literal["box", "mask", "pose", "keypoint"]


def column(help: str) -> str | None:
    return option(None, help, names="column or file")


SEVERAL = ("score", "label", "predicted_xy", "true_xy", "group", "by", "search", "id")
"""The roles that may have several columns."""
INPUT = "input "
"""Before a column's name, the role of one that a calibrator reads."""
TAG = "tag"
"""With `multilabel`, the name of the column that says which question a score answers."""
WINDOW = ("since", "until", "last", "delay")
"""The options that keep only the rows of some span of time."""


@dataclass(frozen=True, kw_only=True)
class ScoreColumns:
    """The options that every analysis takes."""

    score: str | None = column("The score, or one for each class ('p_*' or a,b,c).")
    scale: WrittenScale = option(
        "probability",
        "What the score is. Several log-probabilities (log) are normalised over the choices "
        "offered. A raw score can be ranked and calibrated, but has no ECE.",
    )
    out_of: float | None = option(None, "The score runs from 0 to this, such as 10 or 100.", gt=0)
    normalise: bool = option(False, "Scale up class probabilities that add up to less than 1.")
    ignore: str | None = option(
        None,
        "Leave out and count the rows with this label or score, such as -100 or no_answer. "
        "A,B gives two.",
    )
    multilabel: bool = option(
        False, "Each score is its own yes-or-no question, and --label has a column for each."
    )
    label: str | None = column(
        "The true class; a lone score is then P(positive). It may be a .npy file."
    )
    positive: str | None = option(None, "The label of the positive class.")
    predicted: str | None = column("The predicted class, if the score is confidence in it.")
    correct: str | None = column(
        "Whether the prediction was right. The score is confidence in that."
    )
    error: str | None = column(
        "How far the prediction missed. The score is confidence that this is under --within."
    )
    predicted_xy: str | None = column(
        "Predicted coordinates (x,y). With --true-xy, their distance is the error."
    )
    true_xy: str | None = column("True coordinates (x,y).")
    within: float | None = option(None, "The error under which a prediction is right.")
    visible: str | None = column(
        "Whether the target was visible, which the score may really be about."
    )
    present: str | None = column(
        "Whether the target was there or labelled, which the score may really be about."
    )
    group: str | None = column(
        "Rows that are not independent: one image, patient or season. A,B makes one key of two."
    )
    weight: str | None = column("Relative weights, or sampling weights. Each row is one case.")
    count: str | None = column("How many cases the row stands for. Its label is their rate.")
    drop_missing: bool = option(False, "Drop and count the rows with an empty score or label.")
    sheet: str | None = option(None, "The worksheet, when an Excel file has several that fit.")
    exact: bool = option(False, "Hold every row in memory, even of a source large enough to tally.")
    truth: str | None = option(
        None,
        "The table that has the labels, joined on --id. Or COCO annotations, a folder of YOLO "
        "labels, or DeepLabCut's labelled frames.",
        names="file",
    )
    id: str | None = column(
        "The column, or A,B, that names each case. It joins --truth, and pairs compare's files."
    )
    calibrator: str | None = option(
        None,
        "Judge the scores after this calibrator: a file, or models:/NAME@ALIAS.",
        names="file",
    )
    time: str | None = column("When each prediction was made: a date or a time, in UTC if no zone.")
    last: str | None = option(None, "Keep only the last whole days or hours, such as 7d or 24h.")
    delay: str | None = option(
        None, "Labels are complete after this long, such as 2d. Newer rows are left out."
    )
    since: str | None = option(None, "Leave out the rows before this date or time.")
    until: str | None = option(
        None, "Leave out the rows from this time on. --last and --delay count back from it."
    )
    match: Match | None = option(
        None,
        "COCO: what a row is. By default a pose or a mask if the results have those, else a box.",
    )
    overlap: float = option(0.5, "COCO: the IoU or OKS from which a detection is right.")
    soft: bool = option(False, "COCO: judge the score against the IoU or OKS itself.")
    sigmas: str | None = option(
        None, "COCO: each keypoint's OKS sigma, separated by commas, for a custom skeleton."
    )
    max_detections: int | None = option(
        None, "COCO: detections kept for each image and class. By default 100 boxes or 20 poses."
    )
    class_offset: int | None = option(None, "COCO: added to the class ids of the results.")


@dataclass(frozen=True, kw_only=True)
class IntervalColumns:
    """The columns of a regression's intervals. The true value is the label."""

    mean: str | None = column("The predicted mean.")
    std: str | None = column("The predicted standard deviation of a Gaussian.")
    lower: str | None = column("The interval's lower bound.")
    upper: str | None = column("The interval's upper bound.")
    level: float | None = option(
        None, "The coverage that the intervals claim. By default 0.9 with --std."
    )


INTERVAL_OPTIONS = tuple(entry.name for entry in fields(IntervalColumns))


@dataclass(frozen=True, kw_only=True)
class Columns(IntervalColumns, ScoreColumns):
    """Every option that reading a source takes."""

    by: str | None = column(
        "Take each value of this column, or of A,B, as a slice. COCO: class, size or keypoint."
    )
    bands: int | None = option(
        None,
        "Cut a --by column of numbers into this many ranges. By default 10, except that whole "
        "numbers other than ages stay apart.",
        ge=2,
        le=limits.SLICES,
    )
    search: str | None = column(
        "Look for segments that are wrong in these columns (A,B,C or '*') and their pairs. "
        "COCO: class, keypoint, size, area, width, height, x, y."
    )
    every: str | None = option(
        None, "Judge each period of --time too: 1h, 1d, 1w, 1mo, or a step of a plain number."
    )
    inputs: tuple[str, ...] = field(default=(), metadata={"names": None})
    """The columns that a calibrator reads. It is no option: the calibrator says which."""
    by_tag: bool = field(default=False, metadata={"names": None})
    """With `multilabel`, whether each tag is a slice too."""
    masks: bool = field(default=False, metadata={"names": None})
    """As `Written.masks`."""
    class_axis: int | None = field(default=None, metadata={"names": None})
    """As `Written.class_axis`."""
    choices: bool = field(default=False, metadata={"names": None})
    """Whether a calibrator takes its probabilities as `Written.choices`."""

    @property
    def roles(self) -> dict[str, str]:
        """The options that name columns, and were given."""
        named = {e.name for e in fields(self) if e.metadata["names"] == "column or file"}
        roles = {name: value for name, value in given(self).items() if name in named}
        return roles | {INPUT + name: name for name in self.inputs}

    @property
    def is_coco(self) -> bool:
        """COCO's annotations say what is right. With any other truth, a column must."""
        return bool(self.truth) and not self.has_outcome

    @property
    def has_outcome(self) -> bool:
        return bool(self.flags("label", "correct", "error", "true_xy"))

    @property
    def has_intervals(self) -> bool:
        return bool(self.flags(*INTERVAL_OPTIONS))

    def flags(self, *names: str) -> list[str]:
        """Those of the named options that were given, as flags."""
        return [flag_of(name) for name in given(self) if name in names]

    def allow_only(self, names: tuple[str, ...], subject: str) -> None:
        """Refuse any other option, since it would be ignored."""
        if stray := [name for name in given(self) if name not in names]:
            raise InputError(f"{flag_of(stray[0])} does not apply to {subject}.")

    def as_typed(self) -> list[str]:
        """These options as words of a command."""
        words = []
        for name, value in given(self).items():
            words += [flag_of(name)] if value is True else [flag_of(name), str(value)]
        return words


def column_options[Options: ScoreColumns](kind: type[Options], given: dict[str, Any]) -> Options:
    """Keywords, checked, as the command line would give them."""
    known, options = {entry.name: str(entry.type) for entry in options_of(kind)}, dict(given)
    for name, value in given.items():
        if name not in known:
            raise InputError(f'There is no column option "{name}".{suggest(name, known)}')
        if hasattr(value, "collect_schema") or getattr(value, "ndim", 0) > 1:
            advice = " Join the two frames first, and read the result." if name == "truth" else ""
            raise InputError(f"{name} takes a name, not a frame.{advice}")
        if value is not None and known[name] == "str | None":
            options[name] = as_typed(value)
    if options.get("match") is not None:
        check_choice(options["match"], Match, "match")
    check_bounds(checked := kind(**options))
    return checked
