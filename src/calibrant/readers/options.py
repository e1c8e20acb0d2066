"""Which column options go together."""

from dataclasses import fields

from calibrant.core.columns import Columns
from calibrant.core.errors import InputError

ROLES = (
    "score",
    "label",
    "predicted",
    "correct",
    "error",
    "predicted_xy",
    "true_xy",
    "visible",
    "present",
    "group",
    "weight",
)
COCO_ONLY = ("match", "overlap", "soft", "sigmas", "max_detections")


def given(columns: Columns, *names: str) -> list[str]:
    """Those of the options that differ from their defaults, as flags."""
    defaults = {field.name: field.default for field in fields(Columns)}
    return [f"--{n.replace('_', '-')}" for n in names if getattr(columns, n) != defaults[n]]


def check_options(columns: Columns) -> None:
    if stray := given(columns, *COCO_ONLY):
        raise InputError(f"{stray[0]} applies to COCO results, which need --truth.")
    outcome = given(columns, "label", "correct", "error", "true_xy")
    if len(outcome) != 1:
        choice = (
            f"Pass only one of {' and '.join(outcome)}."
            if outcome
            else (
                "Say what happened: "
                "--label COL (with --predicted COL if the score is confidence in a "
                "prediction), --correct COL, --error COL --within X, "
                "or --truth FILE for COCO results."
            )
        )
        raise InputError(choice)
    if columns.score is None:
        raise InputError("Name the score's column with --score.")
    by_error = outcome[0] in ("--error", "--true-xy")
    for flags, needs, there in (
        (given(columns, "predicted", "positive"), "--label", columns.label),
        (given(columns, "within", "visible", "present"), "--error or --true-xy", by_error),
        (given(columns, "error", "true_xy"), "--within", columns.within is not None),
        (given(columns, "true_xy"), "--predicted-xy", columns.predicted_xy),
        (given(columns, "predicted_xy"), "--true-xy", columns.true_xy),
    ):
        if flags and not there:
            raise InputError(f"{flags[0]} needs {needs}.")
    if columns.predicted and columns.positive is not None:
        raise InputError("Pass only one of --predicted and --positive.")
