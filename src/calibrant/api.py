"""The public functions. Each takes a dataset from `read`, or arrays."""

import os
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import polars as pl
lazy import pandas as pd
lazy from numpy.typing import ArrayLike

from calibrant import calibrators
from calibrant.analyses import reading
from calibrant.analyses.arguments import PARTS, dataset_of, divided, names_columns
from calibrant.analyses.audit import Audit
from calibrant.analyses.calibrate import Calibrate
from calibrant.analyses.compare import Compare
from calibrant.analyses.threshold import Threshold
from calibrant.data import roles
from calibrant.data.columns import Columns, Question, column_options
from calibrant.data.dataset import Dataset
from calibrant.data.options import as_typed, options_of
from calibrant.errors import InputError
from calibrant.formats.rescore import rescore
from calibrant.numerics.scales import Binning, Scale, WrittenScale
from calibrant.tallies.tally import Tally
lazy from calibrant.analyses.audit.coverage import CoverageResult
lazy from calibrant.analyses.audit.scores import AuditResult
lazy from calibrant.analyses.calibrate.result import CalibrateResult
lazy from calibrant.analyses.compare.result import CompareResult
lazy from calibrant.analyses.threshold.result import ThresholdResult

type Values = ArrayLike
"""A value for each row: a list, or a NumPy, polars, pandas or torch array or frame."""
type Source = (
    str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | pd.DataFrame | Mapping[str, Values]
)
type Several = Values | Mapping[str, Values] | pl.DataFrame | pd.DataFrame
"""One such column, or a frame or a dict of them. With a dataset, also the names of its source's."""


def read(source: Source, *, scheduler: str | None = None, **columns: Any) -> Dataset:
    """Read predictions from a file or a frame, as the command line does.

    >>> frame = pl.DataFrame({"p_dog": [0.2, 0.9], "p_cat": [0.8, 0.1], "y": ["cat", "cat"]})
    >>> read(frame, score="p_*", label="y").to_frame()["outcome"].to_list()
    [1.0, 0.0]

    Returns:
        A dataset, for `audit`, `calibrate`, `threshold` or `compare`. Its `to_frame()` gives the
        checked rows, and for COCO files the matched table. A source of over 5 million rows stays
        where it is: each analysis then reads, checks and tallies it in flat memory.

    Args:
        source: A polars or pandas frame, a dict of arrays, or the path of a CSV, TSV, Parquet,
            Arrow, JSON, xlsx, npy or npz file, or of COCO's, YOLO's or DeepLabCut's results. Also
            a folder, a pattern, an object store's URL, or runs:/ID for a run's predictions.
        scheduler: The address of a Dask scheduler, whose workers are to tally large files.
        columns: The command line's column options, so --drop-missing is drop_missing=True. Where
            an option takes several columns, it also takes a list, and `calibrator` takes a fitted
            one. They are:
    """
    fitted = None
    if isinstance(columns.get("calibrator"), calibrators.Calibrator):
        fitted = columns.pop("calibrator")
    options = column_options(Columns, columns)
    dataset = reading.read(source, options, scheduler, calibrator=fitted)
    reading.refuse_unused(options, [dataset])
    return dataset


read.__doc__ = (read.__doc__ or "").rstrip() + "".join(
    "\n"
    + textwrap.fill(
        f"{e.name}: {e.metadata['help']}", 100, initial_indent=" " * 12, subsequent_indent=" " * 16
    )
    for e in options_of(Columns)
)


def audit(
    y_true: Dataset | Tally | Values,
    y_prob: Values | None = None,
    *,
    question: Question | None = None,
    scale: WrittenScale = "probability",
    positive: object = None,
    classes: Sequence[object] | None = None,
    multilabel: bool = False,
    ignore: object = None,
    groups: Values | None = None,
    weights: Values | None = None,
    counts: Values | None = None,
    by: Several | None = None,
    bands: int | None = None,
    search: Several | None = None,
    bins: int = 10,
    binning: Binning = "width",
    tolerance: float | None = None,
    repeats: int | None = None,
    seed: int = 0,
) -> AuditResult:
    """Can these scores be trusted, and if not, what is wrong with them?

    >>> audit([1, 0] * 200, [0.99, 0.97] * 200).verdict
    'too_high'

    Args:
        y_true: What happened: 0 or 1, a soft label between them, or a class. Or, with no
            `y_prob`, a `Tally` or a dataset from `read`. With a dataset, `groups`, `weights`,
            `counts`, `by` and `search` may name its source's columns, and it is read again.
        y_prob: One score a row, which is P(positive), or a column for each class. A frame's
            columns name their classes: "cat" finds p_cat. An array of three or more axes, such
            as (images, classes, height, width), has a row for each position, and its first axis is
            the group.
        question: "correct" if the score is confidence in a prediction, and `y_true` says whether
            that was right.
        scale: "probability", "logit", "log" for log-probabilities, or "raw" for any other number.
            Nothing is guessed. Rows of scores may differ in length.
        positive: With one score a row, the label of the positive class.
        classes: With an array of scores, the class of each column, such as `model.classes_`.
        multilabel: Each column of `y_prob` is its own yes-or-no question, with its own of `y_true`.
        ignore: Leave out and count the rows with this label, such as -100 or 255.
        groups: Rows with the same value are not independent: one image, patient or season.
        weights: Each row's relative weight, or its sampling weight. A row is still one case.
        counts: How many cases each row stands for. Its label is then their rate.
        by: Rows with the same value are a slice, and each slice is audited too.
        bands: Cut a `by` of numbers into this many ranges. By default 10, except that whole
            numbers stay apart.
        search: A frame or a dict of columns in which, and in whose pairs, to look for segments
            that are wrong. The result's `segments` has those that are proven.
        bins, binning: The ECE's bins: how many, and whether of equal "width" or "mass".
        tolerance: The mean error that still counts as calibrated. By default 0.02, or less for
            rare events.
        repeats: How many such audits share the 5% chance of a false alarm. By default 1, or 365
            for a dataset that was read with `last`.
        seed: Seeds the division of rows into folds.

    Returns:
        The `verdict`, `finding`, `metrics` and `intervals`. See `help(result)`. A dataset of
        regression intervals gives what `audit_intervals` does.

    Raises:
        InputError: A value is missing or out of range. The message names its row.
    """
    meaning: dict[str, Any] = {
        "question": question,
        "scale": scale,
        "positive": positive,
        "classes": classes,
        "multilabel": multilabel,
        "ignore": ignore,
    }
    meaning |= {"by": by, "bands": bands, "search": search}
    rows = dataset_of(y_true, y_prob, groups=groups, weights=weights, counts=counts, **meaning)
    options = Audit(bins=bins, binning=binning, tolerance=tolerance, repeats=repeats, seed=seed)
    return cast("AuditResult", options.run(rows))


def audit_errors(
    error: Values,
    y_prob: Values,
    *,
    within: float,
    visible: Values | None = None,
    present: Values | None = None,
    scale: Scale = "probability",
    groups: Values | None = None,
    weights: Values | None = None,
    counts: Values | None = None,
    **options: Any,
) -> AuditResult:
    """Audit confidence that a prediction's error is small, and say which question it answers.

    >>> audit_errors([0.5, 3.0], [0.9, 0.2], within=2).metrics["auroc"]
    1.0

    Args:
        error: How far each prediction missed.
        y_prob: Its confidence.
        within: A prediction is right when its error is under this.
        visible, present: Whether the target was visible, and was there or labelled. The score may
            really be about one of these. A target that is not present needs no error.
        scale, groups, weights, counts, options: As for `audit`.

    Returns:
        An audit, whose `behaves_like` is "present", "visible", "right" or "inconclusive".
    """
    sampling: dict[str, Any] = {"scale": scale, "groups": groups, "weights": weights}
    rows = roles.from_errors(error, y_prob, within, visible=visible, present=present, **sampling)
    rows = divided(rows, **{name: options.pop(name, None) for name in PARTS})
    return audit(rows.counted(counts), **options)


def audit_intervals(
    y_true: Values,
    *,
    mean: Values | None = None,
    std: Values | None = None,
    lower: Values | None = None,
    upper: Values | None = None,
    level: float | None = None,
    groups: Values | None = None,
    weights: Values | None = None,
    counts: Values | None = None,
    by: Several | None = None,
    bands: int | None = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> CoverageResult:
    """Do a regression's intervals hold the truth as often as they claim?

    >>> audit_intervals([0, 1, 2, 9], lower=[0] * 4, upper=[3] * 4, level=0.9).metrics["coverage"]
    0.75

    Args:
        y_true: The true values.
        mean, std: A Gaussian for each row. Or else:
        lower, upper: Each row's bounds.
        level: The coverage that is claimed. For a Gaussian it is 0.9 by default.
        groups, weights, counts, by, bands, tolerance, seed: As for `audit`.

    Returns:
        The `verdict`, the coverage, and the `factor` on each width that reaches the level.
    """
    bounds = {"mean": mean, "std": std, "lower": lower, "upper": upper}
    rows = roles.from_intervals(y_true, bounds, level, groups=groups, weights=weights)
    rows = divided(rows, by, bands=bands).counted(counts)
    return cast("CoverageResult", Audit(tolerance=tolerance, seed=seed).run(rows))


def calibrate(
    y_true: Dataset | Tally | Values,
    y_prob: Values | None = None,
    *,
    method: str = "auto",
    by: Several | None = None,
    bands: int | None = None,
    search: Several | None = None,
    test: Dataset | Tally | tuple[Values, Values] | None = None,
    test_by: Several | None = None,
    test_search: Several | None = None,
    test_groups: Values | None = None,
    test_weights: Values | None = None,
    test_counts: Values | None = None,
    question: Question | None = None,
    scale: WrittenScale = "probability",
    positive: object = None,
    classes: Sequence[object] | None = None,
    multilabel: bool = False,
    ignore: object = None,
    groups: Values | None = None,
    weights: Values | None = None,
    counts: Values | None = None,
    bins: int = 10,
    cutoffs: Sequence[float] = (0.5, 0.8),
    top: float = 0.05,
    seed: int = 0,
) -> CalibrateResult:
    """Choose and fit a calibrator, and score it on rows that did not fit it.

    Use rows that the model was not trained on.

    >>> result = calibrate([1, 1, 1, 0, 0, 0, 0, 1] * 50, ([0.99] * 4 + [0.01] * 4) * 50)
    >>> result.method, result.calibrator.predict([0.99]).round(2).tolist()
    ('temperature', [0.75])

    Args:
        method: A key of `calibrators.METHODS`, such as "platt". "auto" takes the simplest that
            the data cannot tell from the best, which may be "none".
        by, search: Columns that the calibrator may also read, to mend each slice or whatever
            segments it finds. Then use it as `calibrator.predict(y_prob, by=columns)`.
        test: Rows to score it on: a dataset, or (y_true, y_prob). By default it is cross-validated.
        test_by, test_search, test_groups, test_weights, test_counts: The test rows' own, needed
            if the fitting arrays have them.
        cutoffs, top: Report what changes at these probabilities, and in this top share of scores.
        y_true, y_prob, and the rest: As for `audit`.

    Returns:
        The `calibrator`, with the figures `before` and `after` it. See `help(result)`.
    """
    meaning: dict[str, Any] = {
        "question": question,
        "scale": scale,
        "positive": positive,
        "classes": classes,
        "multilabel": multilabel,
        "ignore": ignore,
    }
    ours: dict[str, Any] = {"groups": groups, "weights": weights, "counts": counts}
    theirs: dict[str, Any] = {"groups": test_groups, "weights": test_weights, "counts": test_counts}
    ours |= {"by": by, "search": search}
    theirs |= {"by": test_by, "search": test_search}
    datasets = [dataset_of(y_true, y_prob, bands=bands, **ours, **meaning)]
    lacking = [name for name, values in theirs.items() if values is None]
    if test is None and len(lacking) < len(theirs):
        raise InputError(f"test_{next(n for n in theirs if n not in lacking)} goes with test.")
    if bands:
        theirs["bands"] = bands
    if isinstance(test, Dataset | Tally):  # a column that the call names is meant for both datasets
        theirs |= {name: ours[name] for name in lacking if names_columns(ours[name], datasets[0])}
        datasets.append(dataset_of(test, None, **theirs))
    elif test is not None:
        for name in lacking:
            if ours[name] is not None:
                raise InputError(f"The fitting rows have {name}, so pass test_{name} too.")
        meaning |= {
            "question": datasets[0].question,
            "scale": (datasets[0].written or datasets[0]).scale,
        }
        datasets.append(dataset_of(test[0], test[1], **theirs, **meaning))
    options = Calibrate(method=method, bins=bins, cutoff=tuple(cutoffs), top=top, seed=seed)
    return options.run(*datasets)


def apply(
    calibrator: calibrators.Calibrator | str | os.PathLike[str],
    source: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    score: str | Sequence[str] | None = None,
    sheet: str | None = None,
    keep_missing: bool = False,
    overwrite: bool = False,
    collect: bool = True,
) -> pl.DataFrame:
    """Add calibrated scores to a file or a frame. For arrays, call `calibrator.predict`.

    Args:
        calibrator: A fitted one, or the path that it was saved to.
        source: As for `read`. It needs no labels.
        out: Also write the result here, in the format that the name's ending gives.
        score: The score's column, if it is not the one that was fitted.
        sheet: The worksheet, when an Excel file has several that fit.
        keep_missing: Leave the calibrated score empty where the score is, instead of stopping.
        overwrite: Allow `out` to be the source itself.
        collect: If False, only write `out`, in flat memory, and return an empty frame.

    Returns:
        The source's columns and `calibrated`. With several classes that is the top probability,
        and each class gets a column too. COCO results give only their new scores, and `out` gets
        the whole results with those in place.
    """
    if isinstance(calibrator, str | os.PathLike):
        calibrator = calibrators.load(Path(calibrator))
    if not isinstance(calibrator, calibrators.Calibrator):
        raise InputError("Give a fitted calibrator, such as result.calibrator, or its file's path.")
    score = None if score is None else as_typed(score)
    options = {"keep_missing": keep_missing, "overwrite": overwrite}
    target = None if out is None else Path(out)
    if not (collect or target):
        raise InputError("With collect=False, name the file to write as out.")
    _, frame, notes = rescore(
        calibrator, source, target, score=score, sheet=sheet, collect=collect, **options
    )
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return frame if collect and frame is not None else pl.DataFrame()


def threshold(
    y_true: Dataset | Tally | Values,
    y_prob: Values | None = None,
    *,
    precision: float | None = None,
    recall: float | None = None,
    cost: tuple[float, float] | None = None,
    confidence: float = 0.95,
    by: Several | None = None,
    bands: int | None = None,
    scale: WrittenScale = "probability",
    positive: object = None,
    classes: Sequence[object] | None = None,
    multilabel: bool = False,
    ignore: object = None,
    groups: Values | None = None,
    weights: Values | None = None,
    counts: Values | None = None,
) -> ThresholdResult:
    """A cutoff for a precision, a recall or a pair of costs. Give one of the three.

    >>> threshold([1] * 100 + [0] * 100, [0.9] * 100 + [0.4] * 100, precision=0.9).threshold
    0.9

    Args:
        precision: The share of the kept predictions that must be right. The lowest cutoff that
            certifies it is returned.
        recall: The share of the positives that must be kept, for the highest such cutoff. With a
            score for each class, how often the set of classes that reach it must hold the truth.
        cost: What a false positive and a false negative cost, for the cheapest cutoff.
        confidence: How sure to be of the precision or the recall.
        by, bands: Also find a cutoff for each slice. Their promises hold together.
        y_true, y_prob, and the rest: As for `audit`.

    Returns:
        The `threshold`, which is None if no cutoff can be certified, with its `precision`, `recall`
        and the share `kept`. With `by`, `slices` has those of each. See `help(result)`.
    """
    costs = None if cost is None else as_typed(cost)
    options = Threshold(precision=precision, recall=recall, cost=costs, confidence=confidence)
    meaning: dict[str, Any] = {"scale": scale, "positive": positive, "classes": classes}
    meaning |= {"by": by, "bands": bands, "multilabel": multilabel, "ignore": ignore}
    return options.run(
        dataset_of(y_true, y_prob, groups=groups, weights=weights, counts=counts, **meaning)
    )


def compare(
    y_true: Dataset | Tally | Values,
    a: Dataset | Tally | Values,
    b: Values | None = None,
    *,
    y_true_b: Values | None = None,
    id: str | None = None,
    question: Question | None = None,
    scale: WrittenScale = "probability",
    positive: object = None,
    classes: Sequence[object] | None = None,
    multilabel: bool = False,
    ignore: object = None,
    groups: Values | None = None,
    weights: Values | None = None,
    counts: Values | None = None,
    bins: int = 10,
    cutoffs: Sequence[float] = (),
    seed: int = 0,
) -> CompareResult:
    """Two models side by side: each figure's difference, B − A, with its 95% interval.

    Call it as `compare(y_true, a, b)` on two models' scores for the same cases, or as
    `compare(dataset_a, dataset_b)`. Two tallies are paired if they still have every row, and their
    labels agree row by row.

    >>> compare([0, 1], [0.25, 0.75], [0.5, 0.5]).differences["brier"]
    0.1875

    Args:
        y_true_b: B's own outcomes, if they depend on the model, as being right does.
        id: With datasets, the column that pairs their rows, unless `read` was given it. Paired
            intervals are much narrower.
        cutoffs: Report what each of these keeps of each model's predictions.
        question, and the rest: As for `audit`.

    Returns:
        Each model's figures as `a` and `b`, their `differences`, and the `intervals` on those.
    """
    options = {"question": question, "scale": scale, "positive": positive, "classes": classes}
    options |= {"groups": groups, "weights": weights, "counts": counts}
    options |= {"multilabel": multilabel, "ignore": ignore}
    whole = [isinstance(side, Dataset | Tally) for side in (y_true, a)]
    if all(whole):
        sides = [dataset_of(side, b, id=id, y_true_b=y_true_b, **options) for side in (y_true, a)]
    elif any(whole) or b is None or id:
        raise InputError("Give y_true and two models' scores, or two datasets and perhaps an id.")
    else:
        second = y_true if y_true_b is None else y_true_b
        sides = [dataset_of(y_true, cast(Values, a), **options), dataset_of(second, b, **options)]
    return Compare(cutoff=tuple(cutoffs), bins=bins, seed=seed).run(*sides)
