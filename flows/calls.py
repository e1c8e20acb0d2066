"""The public functions that run a flow."""

import os
from typing import Any, cast

from calibrant.analyses import Analysis
from calibrant.analyses.recalibrate import Recalibrate
from calibrant.batch import Evaluate
from calibrant.conf.loader import job_for
from calibrant.data.columns import ScoreColumns, column_options
from calibrant.data.options import as_typed
from calibrant.errors import InputError
from calibrant.flows.launch import run
from calibrant.flows.options import Options
from calibrant.numerics.scales import Binning
lazy from calibrant.analyses.recalibrate.result import RecalibrateResult
lazy from calibrant.batch.result import BatchResult


def _run(analysis: Analysis, source: object, columns: dict[str, Any], options: Options) -> Any:
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"{analysis.kind} reads files, so give a path and not {type(source).__name__}."
        )
    shared = column_options(ScoreColumns, columns)
    return run(job_for(analysis, [os.fspath(source)], shared), options, quiet=True).result


def evaluate(
    pattern: str | os.PathLike[str],
    *,
    fit: str | None = None,
    rank: str = "brier",
    method: str = "auto",
    by: str | list[str] | None = None,
    bins: int = 10,
    binning: Binning = "width",
    tolerance: float | None = None,
    repeats: int | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    fresh: bool = False,
    **columns: Any,
) -> BatchResult:
    """Audit many files of predictions, rank the models, and log it all to MLflow.

        result = calibrant.evaluate("preds/{model}/{seed}/{split}.parquet", score="p", label="y")
        result.leaderboard, result.files, result.run_id

    Args:
        pattern: Braces name fields. {model} is what is compared, {seed} is a repeat of its
            training, and any other field is a condition.
        fit: As in "split=val": fit each model and seed's calibrator on that file, and score it on
            the others. Those figures are named calibrated/ece and so on.
        rank: "brier", "log_loss", "ece", "auroc" or "accuracy", alone or after "calibrated/".
        method: The calibrator's, as for `calibrate`.
        by, bins, binning, tolerance, repeats, seed: As for `audit`.
        scheduler: The address of a Dask scheduler, whose workers are to evaluate the files.
        fresh: Evaluate unchanged files again too.
        columns: The column options, as for `read`.

    Returns:
        The `leaderboard`, the `comparisons` and the `files`, as frames. See `help(result)`.

    Raises:
        CalibrantError: Some file failed. The rest were evaluated and logged all the same, and the
            error has their result as `outcome.result`.
    """
    if not isinstance(fit, str | None):
        raise InputError('fit takes text, as in fit="split=val".')
    audit: dict[str, Any] = {"bins": bins, "binning": binning, "tolerance": tolerance}
    audit |= {"by": by and as_typed(by), "repeats": repeats, "seed": seed}
    analysis = Evaluate(fit=fit, rank=rank, method=method, **audit)
    return cast(
        "BatchResult", _run(analysis, pattern, columns, Options(scheduler=scheduler, fresh=fresh))
    )


def recalibrate(
    source: str | os.PathLike[str],
    *,
    method: str = "auto",
    by: str | list[str] | None = None,
    search: str | list[str] | None = None,
    bins: int = 10,
    seed: int = 0,
    scheduler: str | None = None,
    **columns: Any,
) -> RecalibrateResult:
    """Fit a calibrator on recent rows, and deploy it if it beats the present one on later rows.

        calibrant.recalibrate(
            "log", score="p", label="y", time="day", last="9d", calibrator="models:/churn@live"
        ).promoted

    Args:
        source: A file, a folder, a pattern or an object store's URL.
        method, bins, seed: As for `calibrate`.
        by, search: Columns for the new calibrator to read, beside any that the deployed one does.
        scheduler, columns: As for `read`. `calibrator` names the alias to move, and `time`, with
            `last` or `since`, the window. Its first two thirds fit, and its last third tests.

    Returns:
        Whether the new calibrator was `promoted`, and why, as the `finding`.
    """
    by, search = (None if names is None else as_typed(names) for names in (by, search))
    analysis = Recalibrate(method=method, by=by, search=search, bins=bins, seed=seed)
    return cast("RecalibrateResult", _run(analysis, source, columns, Options(scheduler=scheduler)))
