"""Choosing and fitting a calibrator."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibrant.analyses.base import Analysis, bins_option, column_option, seed_option
from calibrant.data.columns import Columns, ScoreColumns
from calibrant.data.options import option, paths
from calibrant.errors import InputError, listing, shorten, suggest

if TYPE_CHECKING:
    from calibrant.analyses.calibrate.result import CalibrateResult
    from calibrant.data.dataset import Dataset
    from calibrant.tallies.views import Plan

SECOND_STAGE = (
    "A calibrator is fitted on the model's own scores, so leave out --calibrator. "
    "To replace a deployed one if a new one is better, use recalibrate."
)


def method_option() -> str:
    return option(
        "auto",
        "A method, such as temperature, platt or isotonic. "
        "auto takes the simplest that the data cannot tell from the best.",
    )


def by_option() -> Any:
    return column_option(
        "by",
        "Make one calibrator that mends each slice of this column, or of A,B. "
        "COCO: class, size or keypoint.",
    )


def search_option() -> Any:
    return column_option(
        "search",
        "Make one calibrator that mends what it finds in these columns (A,B,C or '*'). "
        "COCO: class, keypoint, size, area, width, height, x, y.",
    )


@dataclass(frozen=True, kw_only=True)
class Calibrate(Analysis):
    """Choose and fit a calibrator. The rows must be ones that the model was not trained on."""

    kind = "calibrate"
    common = ("out", "method", "register")
    for_each_tag = True

    out: str | None = option(None, "Where to save the calibrator, as JSON.", names="file")
    method: str = method_option()
    by: str | None = by_option()
    bands: int | None = column_option("bands")
    search: str | None = search_option()
    test: str | None = option(
        None, "Score the calibrator on this file, instead of by cross-validation.", names="file"
    )
    test_label: str | None = option(
        None, "The test file's labels, when --label or --truth names a file.", names="file"
    )
    cutoff: tuple[float, ...] = option(
        (0.5, 0.8), "Report what changes at this cutoff on the probability. May be repeated."
    )
    top: float = option(
        0.05, "Report what changes when this share of the highest scores is kept.", gt=0, lt=1
    )
    bins: int = bins_option()
    seed: int = seed_option()
    register: str | None = option(None, "Track, and register the calibrator under this name.")

    @property
    def needs_tracking(self) -> bool:
        return self.register is not None

    def check(self, shared: ScoreColumns) -> None:
        from calibrant.calibrators import METHODS
        from calibrant.calibrators.base import check_path

        if self.method not in (known := ["auto", *METHODS]):
            hint = f"{suggest(self.method, known)} There are: {listing(known)}."
            raise InputError(f'There is no method "{shorten(self.method)}".{hint}')
        if shared.calibrator:
            raise InputError(SECOND_STAGE)
        if self.out:
            check_path(Path(self.out))
        if self.test_label and not self.test:
            raise InputError("--test-label needs --test.")
        if self.test and not self.test_label and "label" in paths(shared):
            raise InputError("When the labels are in a .npy file, --test needs --test-label.")
        if self.register is not None:
            check_model_name(self.register)

    def sources(self, files: Sequence[str], columns: Columns) -> list[tuple[str, Columns]]:
        fitting = super().sources(files, columns)
        if not self.test:
            return fitting
        if self.test_label and columns.truth:
            columns = replace(columns, truth=self.test_label)
        elif self.test_label:
            columns = replace(columns, label=self.test_label)
        return [*fitting, (self.test, columns)]

    def result_type(self) -> type[CalibrateResult]:
        from calibrant.analyses.calibrate.result import CalibrateResult

        return CalibrateResult

    def plan(self, dataset: Dataset) -> Plan:
        from calibrant.tallies.views import FEW_BUCKETS, Plan, cuts_at

        several = dataset.question == "multiclass"
        cuts = cuts_at(self.cutoff)
        plan = Plan(self.bins, cuts, FEW_BUCKETS, False, not several, several, self.seed)
        return replace(plan, attributes=tuple(dataset.attribute_names()))

    def run(self, *datasets: Dataset) -> CalibrateResult:
        """The fitting rows, then any test rows."""
        from calibrant.analyses.calibrate.result import calibrate
        from calibrant.analyses.calibrate.segments import check_columns
        from calibrant.analyses.reading import by_tag
        from calibrant.tallies.streams import tallied

        self.require_scores(*datasets)
        if any(dataset.origin.calibrator for dataset in datasets):
            raise InputError(SECOND_STAGE)
        datasets = tuple(map(by_tag, datasets))
        check_columns(*datasets)
        plan = self.plan(datasets[0])
        fitting, *test = (
            tallied(d.in_class_order(datasets[0].score_columns), plan) for d in datasets
        )
        result = calibrate(fitting, test[0] if test else None, self)
        if self.out:
            _refuse_second_stage(datasets[0], Path(self.out))
            result.calibrator.save(self.out)
        return result


def _refuse_second_stage(dataset: Dataset, out: Path) -> None:
    from calibrant.calibrators import load
    from calibrant.formats.rescore import is_calibrated

    replaces = is_calibrated(dataset) and out.is_file() and out.stat().st_size
    if replaces and load(out).columns_ != list(dataset.score_columns):
        raise InputError(
            f"These scores came from a calibrator, and {out} is for the model's own scores, so "
            "this one must not replace it. Refit on the original scores, or name another file."
        )


def check_model_name(name: str) -> None:
    """MLflow would refuse it only after the fit. With an @, its URI would name an alias."""
    if not re.fullmatch(r"[^/:@]{1,256}", name) or not name.strip(". "):
        raise InputError(
            f'Cannot register a model as "{shorten(name)}": '
            "a name has 1 to 256 characters, and none is /, : or @."
        )
