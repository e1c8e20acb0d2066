"""Commands on users' own predictions."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from calibrant.cli.output import Output, check_new, give_flow
from calibrant.core import gates
from calibrant.core.columns import Columns, IntervalColumns
from calibrant.core.errors import InputError, count

if TYPE_CHECKING:
    from calibrant.calibrators import Calibrator
    from calibrant.report.page import Page

File = Annotated[
    str,
    Parameter(
        allow_leading_hyphen=True,
        help="CSV, TSV, Parquet, Arrow, JSON Lines, xlsx, npy or npz; - for standard input.",
    ),
]
Meaning = Annotated[Columns, Parameter(name="*", group="Columns")]
Bounds = Annotated[IntervalColumns, Parameter(name="*", group="Regression intervals")]
Bins = Annotated[int, Parameter(help="The number of bins.")]
Seed = Annotated[int, Parameter(help="Seeds the division of rows into folds.")]
Track = Annotated[bool, Parameter(group="Output", help="Log the result to MLflow.")]
FailIf = Annotated[
    tuple[str, ...],
    Parameter(
        group="Output",
        help="Exit 3 if this holds, as in 'ece>0.05'. May be repeated.",
        show_default=False,
    ),
]
Method = Literal["auto", "none", "temperature", "temperature-bias", "platt", "beta", "isotonic"]
NO_COLUMNS, NO_BOUNDS, TERMINAL = Columns(), IntervalColumns(), Output()


def audit(
    file: File,
    /,
    *,
    columns: Meaning = NO_COLUMNS,
    bounds: Bounds = NO_BOUNDS,
    by: str | None = None,
    bins: Bins = 10,
    binning: Literal["width", "mass"] = "width",
    tolerance: float | None = None,
    seed: Seed = 0,
    fail_if: FailIf = (),
    track: Track = False,
    output: Output = TERMINAL,
) -> None:
    """Say whether the scores can be trusted, what is wrong with them, and what to do.

    Parameters
    ----------
    by
        Audit each value of this column too. COCO files have class, size and keypoint.
    binning
        Bins of equal width, or of equal mass.
    tolerance
        The mean error that still counts as calibrated. By default 0.02, or less for rare events.
    """
    conditions = gates.parse(
        fail_if, gates.AUDIT_NAMES if bounds == NO_BOUNDS else gates.INTERVAL_NAMES
    )
    output.check(file, columns.truth, columns.label)
    settings: dict[str, Any] = {
        "by": by,
        "bins": bins,
        "binning": binning,
        "tolerance": tolerance,
        "seed": seed,
    }
    if track:
        from calibrant.conf.loader import audit_job
        from calibrant.flows.launch import run

        job = audit_job(
            name=f"audit {Path(file).name}"[:200],
            file=file,
            columns=asdict(columns),
            intervals=asdict(bounds),
            fail_if=list(fail_if),
            **settings,
        )
        return give_flow(lambda: run(job), output)
    from calibrant.file_audit import audit_file

    found, page = audit_file(file, columns, bounds, **settings)
    output.give(found.to_dict(), page)
    return gates.enforce(gates.tripped(conditions, found.gated()))


def _log(
    name: str,
    settings: Mapping[str, Any],
    figures: Mapping[str, Mapping[str, float]],
    page: "Page",
    calibrator: "Calibrator | None" = None,
    register: str | None = None,
) -> dict[str, Any]:
    from calibrant.core.store import Store
    from calibrant.tracking.tracker import Tracker

    tracker = Tracker(Store())
    with tracker.run(name) as run_id, tracker.record(name) as record:
        record.params = {key: value for key, value in settings.items() if value is not None}
        record.metrics = {
            f"{prefix}{n}": v for prefix, values in figures.items() for n, v in values.items()
        }
        if calibrator:
            record.calibrators["calibrator"] = record.path("calibrator.json")
            calibrator.save(record.calibrators["calibrator"])
        where = tracker.publish(run_id, record, page)
        if calibrator:
            where["model_uri"] = where.pop("models")["calibrator"]
            if register:
                where["registered"] = tracker.register(register, where["model_uri"], run_id)
    return where


def calibrate(
    file: File,
    /,
    *,
    columns: Meaning = NO_COLUMNS,
    out: Path | None = None,
    method: Method = "auto",
    test: str | None = None,
    test_label: str | None = None,
    cutoff: tuple[float, ...] = (0.5, 0.8),
    top: float = 0.05,
    bins: Bins = 10,
    seed: Seed = 0,
    track: Track = False,
    register: Annotated[str | None, Parameter(group="Output")] = None,
    output: Output = TERMINAL,
) -> None:
    """Choose and fit a calibrator. The rows must be ones that the model was not trained on.

    Parameters
    ----------
    out
        Where to save the calibrator, as JSON.
    method
        auto takes the simplest that the data cannot tell from the best.
    test
        Score the calibrator on this file, instead of by cross-validation.
    test_label
        The test file's labels, when --label or --truth names a file.
    cutoff
        Report what changes at this cutoff on the probability. May be repeated.
    top
        Report what changes when this share of the highest scores is kept.
    register
        Track, and register the calibrator in MLflow under this name.
    """
    inputs = (file, test, test_label, columns.truth, columns.label)
    output.check(*inputs, out)
    if out:
        check_new(out, inputs, "Name another file for --out.")
        if output.report and output.report.resolve() == out.resolve():
            raise InputError("--out and --report name the same file.")
    if bool(test_label) > bool(test) or (
        test and not test_label and (columns.label or "").endswith(".npy")
    ):
        raise InputError("When the labels are in a .npy file, --test and --test-label go together.")
    from calibrant.analysis import repair
    from calibrant.readers import read
    from calibrant.readers.files import display_name
    from calibrant.report.pages import repair_page

    evidence, table, score_columns = read(file, columns)
    del table
    held_out, notes = None, list(evidence.notes)
    if test:
        labels: dict[str, Any] = (
            {"truth" if columns.truth else "label": test_label} if test_label else {}
        )
        if len(score_columns) > 1:  # in the same order, whatever the test file's
            labels["score"] = ",".join(score_columns)
        other = read(test, replace(columns, **labels)).evidence
        held_out, notes = other.predictions, notes + [f"{test}: {note}" for note in other.notes]
    found = repair.calibrate(
        evidence.predictions, held_out, method=method, bins=bins, cutoffs=cutoff, top=top, seed=seed
    )
    found.notes[:0] = notes
    found.calibrator.columns_, found.calibrator.coco_ = score_columns, bool(columns.truth)
    document = {"rows": len(evidence.predictions), "dropped": evidence.dropped} | found.to_dict()
    page = repair_page(found, display_name(test or file), bins)
    if out:
        found.calibrator.save(out)
    saved = (
        f"Saved as {out}. Use it with calibrant apply."
        if out
        else "To save it, pass --out FILE.json."
    )
    if track or register:
        settings = {"file": file, "test": test, "method": found.method, "bins": bins} | asdict(
            columns
        )
        document |= _log(
            f"calibrate {Path(file).name}",
            settings,
            {"": found.after, "before/": found.before},
            page,
            found.calibrator,
            register,
        )
        saved += f" In MLflow it is {document.get('registered') or document['model_uri']}."
    output.give(document, replace(page, lead=[*page.lead, saved]))


def apply(
    calibrator: Path,
    file: File,
    /,
    *,
    out: Path,
    score: str | None = None,
    sheet: str | None = None,
    keep_missing: bool = False,
    overwrite: bool = False,
) -> None:
    """Write FILE again with the column `calibrated`. COCO results get their scores replaced.

    Parameters
    ----------
    calibrator
        The JSON file that calibrate saved.
    out
        Where to write. The name's ending gives the format.
    score
        The score's column, if it is not the one that was fitted.
    sheet
        The worksheet, when an Excel file has several that fit.
    keep_missing
        Leave `calibrated` empty where the score is, instead of stopping.
    overwrite
        Allow --out to be FILE itself.
    """
    check_new(out, (calibrator,), "Name another file for --out.")
    check_new(
        out, () if overwrite else (file,), "Name another file for --out, or pass --overwrite."
    )
    from calibrant.calibrators import load
    from calibrant.readers.rescore import rescore_coco, rescore_table

    fitted = load(calibrator)
    if fitted.coco_ and not score:
        rows = rescore_coco(fitted, file, out)
    else:
        rows = rescore_table(fitted, file, out, score, keep_missing=keep_missing, sheet=sheet)
    print(f"Wrote {count(rows, 'row')} to {out}.")


def threshold(
    file: File,
    /,
    *,
    precision: float,
    columns: Meaning = NO_COLUMNS,
    confidence: float = 0.95,
    output: Output = TERMINAL,
) -> None:
    """Find the lowest cutoff whose precision is certified. It keeps score >= cutoff.

    Parameters
    ----------
    precision
        The share of the kept predictions that must be right.
    confidence
        How sure to be of that.
    """
    output.check(file, columns.truth, columns.label)
    from calibrant.analysis.threshold import threshold as certify
    from calibrant.readers import read
    from calibrant.readers.files import display_name
    from calibrant.report.pages import threshold_page

    evidence = read(file, columns).evidence
    found = certify(evidence.predictions, precision, confidence=confidence)
    found.notes[:0] = evidence.notes
    output.give(
        found.to_dict() | {"dropped": evidence.dropped}, threshold_page(found, display_name(file))
    )


def compare(
    a: File,
    b: File,
    /,
    *,
    columns: Meaning = NO_COLUMNS,
    id_column: Annotated[str | None, Parameter(name="--id")] = None,
    cutoff: tuple[float, ...] = (),
    bins: Bins = 10,
    seed: Seed = 0,
    fail_if: FailIf = (),
    track: Track = False,
    output: Output = TERMINAL,
) -> None:
    """Give each figure's difference, B − A, with its interval. --fail-if reads the differences.

    Parameters
    ----------
    id_column
        The column that joins the two files' rows. Paired intervals are much narrower.
    cutoff
        Report what this cutoff keeps in each file. May be repeated.
    """
    conditions = gates.parse(fail_if, gates.METRICS)
    output.check(a, b, columns.truth, columns.label)
    from calibrant.analysis.compare import compare as differences
    from calibrant.readers import pair, read
    from calibrant.report.pages import comparison_page

    first, second = (read(path, columns, id_column=id_column) for path in (a, b))
    notes = [
        f"{name}: {note}"
        for name, side in (("A", first), ("B", second))
        for note in side.evidence.notes
    ]
    ours, theirs = first.evidence.predictions, second.evidence.predictions
    if id_column:
        ours, theirs, unmatched = pair(
            first, second, id_column, drop_unmatched=columns.drop_missing
        )
        notes += [f"{count(unmatched, 'row')} with no partner in the other file left out."] * bool(
            unmatched
        )
    del first, second
    found = differences(ours, theirs, paired=bool(id_column), bins=bins, cutoffs=cutoff, seed=seed)
    found.notes[:0] = notes
    document, page = found.to_dict(), comparison_page(found, (a, b))
    if track:
        settings = {"a": a, "b": b, "id": id_column, "bins": bins} | asdict(columns)
        document |= _log(
            f"compare {Path(a).name} {Path(b).name}",
            settings,
            {"a/": found.a, "b/": found.b, "difference/": found.differences},
            page,
        )
    output.give(document, page)
    gates.enforce(gates.tripped(conditions, found.gated()))


COMMANDS: tuple[Callable[..., None], ...] = (audit, calibrate, apply, threshold, compare)
