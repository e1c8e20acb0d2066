"""Commands that make predictions usable: a calibrator, and a cutoff."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from calibrant.cli.options import (
    NO_COLUMNS,
    TERMINAL,
    Bins,
    File,
    Meaning,
    Method,
    Seed,
    Track,
    log_result,
)
from calibrant.cli.output import Output, check_new
from calibrant.core.errors import InputError, count

if TYPE_CHECKING:
    pass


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

    loaded = read(file, columns)
    evidence, score_columns, alike = loaded.evidence, loaded.score_columns, loaded.alike(columns)
    del loaded
    held_out, notes = None, list(evidence.notes)
    if test:
        labels: dict[str, Any] = (
            {"truth" if columns.truth else "label": test_label} if test_label else {}
        )
        other = read(test, replace(alike, **labels)).evidence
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
        document |= log_result(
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
