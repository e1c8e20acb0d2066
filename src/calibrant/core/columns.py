"""The column options, declared once for every command and for audit configurations."""

from dataclasses import dataclass
from typing import Literal

Scale = Literal["probability", "logit", "raw"]
Question = Literal["positive", "correct", "multiclass"]


@dataclass(frozen=True, kw_only=True)
class Columns:
    """What the columns of a predictions file mean."""

    score: str | None = None
    """The score. Several columns ('p_*' or a,b,c) mean one per class."""
    scale: Scale = "probability"
    """What the score is. A raw score can be ranked and calibrated, but has no ECE."""
    label: str | None = None
    """The true class: a column or a .npy file. With one score, that score is P(positive)."""
    positive: str | None = None
    """The label of the positive class."""
    predicted: str | None = None
    """The predicted class. The score is then confidence that it equals the label."""
    correct: str | None = None
    """Whether the prediction was right. The score is confidence in that."""
    error: str | None = None
    """How far the prediction missed. The score is confidence that this is under --within."""
    predicted_xy: str | None = None
    """Predicted coordinates (x,y). With --true-xy, their distance is the error."""
    true_xy: str | None = None
    """True coordinates (x,y)."""
    within: float | None = None
    """The error under which a prediction is right."""
    visible: str | None = None
    """Whether the target was visible, which the score may really be about."""
    present: str | None = None
    """Whether the target was there or labelled, which the score may really be about."""
    group: str | None = None
    """Rows that are not independent: one image, patient or season."""
    weight: str | None = None
    """Relative weights."""
    drop_missing: bool = False
    """Drop and count the rows with an empty score or label."""
    sheet: str | None = None
    """The worksheet, when an Excel file has several that fit."""
    truth: str | None = None
    """COCO annotations. FILE is then a COCO results file."""
    match: Literal["box", "pose", "keypoint"] | None = None
    """COCO: what a row is. By default a pose if the results have keypoints, else a box."""
    overlap: float = 0.5
    """COCO: the IoU or OKS from which a detection is right."""
    soft: bool = False
    """COCO: judge the score against the IoU or OKS itself."""
    sigmas: str | None = None
    """COCO: each keypoint's OKS sigma, separated by commas, for a custom skeleton."""
    max_detections: int | None = None
    """COCO: detections kept for each image and class. By default 100 boxes or 20 poses."""

    def given(self, *names: str) -> list[str]:
        """Those of the options that differ from their defaults, as flags."""
        return [
            f"--{name.replace('_', '-')}"
            for name in names
            if getattr(self, name) != getattr(Columns, name)
        ]

    def as_flags(self) -> list[str]:
        """These options as they would be typed."""
        words = []
        for name, value in vars(self).items():
            for flag in self.given(name):
                words += [flag] if value is True else [flag, str(value)]
        return words


@dataclass(frozen=True, kw_only=True)
class IntervalColumns:
    """The columns of a regression's intervals. The true value is the label."""

    mean: str | None = None
    """The predicted mean."""
    std: str | None = None
    """The predicted standard deviation of a Gaussian."""
    lower: str | None = None
    """The interval's lower bound."""
    upper: str | None = None
    """The interval's upper bound."""
    level: float | None = None
    """The coverage that the intervals claim. By default 0.9 with --std."""
