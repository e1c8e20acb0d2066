"""Which column options go together."""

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


def check_options(columns: Columns) -> None:
    if stray := columns.given(*COCO_ONLY):
        raise InputError(f"{stray[0]} applies to COCO results, which need --truth.")
    outcome = columns.given("label", "correct", "error", "true_xy")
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
        (columns.given("predicted", "positive"), "--label", columns.label),
        (columns.given("within", "visible", "present"), "--error or --true-xy", by_error),
        (columns.given("error", "true_xy"), "--within", columns.within is not None),
        (columns.given("true_xy"), "--predicted-xy", columns.predicted_xy),
        (columns.given("predicted_xy"), "--true-xy", columns.true_xy),
    ):
        if flags and not there:
            raise InputError(f"{flags[0]} needs {needs}.")
    if columns.predicted and columns.positive is not None:
        raise InputError("Pass only one of --predicted and --positive.")
