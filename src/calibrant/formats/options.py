"""Which column options go together, for a table."""

from calibrant.data.columns import INTERVAL_OPTIONS, WINDOW, Columns
from calibrant.errors import InputError, UnnamedColumns
from calibrant.formats.times import is_plain_step, period_length

OF_ANY_ROWS = (
    *("group", "weight", "count", "by", "bands", "id", "truth", "drop_missing", "sheet", "exact"),
    *("time", *WINDOW),
)


def _check_times(columns: Columns) -> None:
    uses, window = columns.flags("every", *WINDOW), columns.flags(*WINDOW)
    if uses and not columns.time:
        raise InputError(f"{uses[0]} needs --time, which names the column of dates or times.")
    if columns.time and not uses:
        raise InputError("--time needs a window, such as --last 7d, or an audit's --every 1d.")
    if columns.every is not None and not is_plain_step(columns.every):
        period_length(columns.every)
    elif columns.every and window:
        raise InputError(f"{window[0]} needs dates, but an --every with no unit is for numbers.")


def check_options(columns: Columns) -> None:
    _check_times(columns)
    if columns.bands and not columns.by:
        raise InputError("--bands needs --by, which names the column to cut.")
    if columns.truth and not columns.id:
        raise InputError(
            "Name the column that joins the predictions to --truth, with --id. "
            "If that file has COCO annotations, name no label: they say what is right."
        )
    if columns.has_intervals:
        columns.allow_only(("label", *INTERVAL_OPTIONS, *OF_ANY_ROWS), "intervals")
        if not columns.label:
            raise InputError("Name the column of true values with --label.")
        return
    outcome = columns.flags("label", "correct", "error", "true_xy")
    if len(outcome) > 1:
        raise InputError(f"Pass only one of {' and '.join(outcome)}.")
    if not outcome:
        raise UnnamedColumns(
            "Say what happened, with --label COL. Add --predicted COL if the score is confidence "
            "in a prediction, and --truth FILE --id COL if the labels are in another table. "
            "Or give --correct COL, --error COL --within X, or COCO annotations as --truth."
        )
    stray = columns.flags("correct", "error", "true_xy", "predicted", "normalise")
    if columns.multilabel and stray:
        raise InputError(f"{stray[0]} does not go with --multilabel.")
    by_error = outcome[0] in ("--error", "--true-xy")
    for flags, needs, there in (
        (columns.flags("predicted", "positive"), "--label", columns.label),
        (columns.flags("within", "visible", "present"), "--error or --true-xy", by_error),
        (columns.flags("error", "true_xy"), "--within", columns.within is not None),
        (columns.flags("true_xy"), "--predicted-xy", columns.predicted_xy),
        (columns.flags("predicted_xy"), "--true-xy", columns.true_xy),
    ):
        if flags and not there:
            raise InputError(f"{flags[0]} needs {needs}.")
    if columns.predicted and columns.positive is not None:
        raise InputError("Pass only one of --predicted and --positive.")
    if columns.score is None:
        raise UnnamedColumns("Name the score's column with --score.")
