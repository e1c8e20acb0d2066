"""Replacing a deployed calibrator, if a new one is better."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, ClassVar

from calibrant.analyses.base import Analysis, bins_option, seed_option
from calibrant.analyses.calibrate import (
    Calibrate,
    by_option,
    check_model_name,
    method_option,
    search_option,
)
from calibrant.data.columns import ScoreColumns
from calibrant.errors import InputError, listing

if TYPE_CHECKING:
    from calibrant.analyses.recalibrate.result import RecalibrateResult
    from calibrant.data.dataset import Dataset
    from calibrant.runtime.store import Store

TARGET = re.compile(r"models:/(?P<name>[^/@]+)@(?P<alias>[a-zA-Z0-9_-]{1,255})")


@dataclass(frozen=True, kw_only=True)
class Recalibrate(Analysis):
    """Fit a calibrator on recent rows, and deploy it if it beats the present one on later rows.

    --calibrator names the alias to move, as models:/NAME@ALIAS. The first two thirds of the window
    (--time, with --last or --since) fit the new calibrator, and the last third tests it.
    """

    kind = "recalibrate"
    common = ("calibrator", "time", "last", "delay")
    column_help: ClassVar = {"calibrator": "The deployed one, as models:/NAME@ALIAS."}
    always_tracked = True
    repeatable = False  # it could deploy a calibrator of rows long past

    method: str = method_option()
    by: str | None = by_option()
    search: str | None = search_option()
    bins: int = bins_option()
    seed: int = seed_option()

    @property
    def fitting(self) -> Calibrate:
        return Calibrate(method=self.method, bins=self.bins, seed=self.seed)

    def check(self, shared: ScoreColumns) -> None:
        self.fitting.check(replace(shared, calibrator=None))
        if not (target := TARGET.fullmatch(shared.calibrator or "")):
            raise InputError("Name the alias to move, as --calibrator models:/NAME@ALIAS.")
        check_model_name(target["name"])
        if re.fullmatch(r"(?i)latest|v\d+", target["alias"]):
            raise InputError(f'MLflow keeps the alias "{target["alias"]}" for itself.')
        if not (shared.time and (shared.last or shared.since)):
            raise InputError("Say which rows are recent: --time COL, with --last or --since.")

    def read(
        self,
        files: Sequence[str],
        shared: ScoreColumns,
        scheduler: str | None = None,
        store: Store | None = None,
    ) -> list[Dataset]:
        """The earlier rows, the later ones, and those after the deployed calibrator, if any."""
        from calibrant.analyses import reading
        from calibrant.formats.times import spelled
        from calibrant.formats.window import window_of
        from calibrant.tracking.registry import NotRegistered

        asked = self.columns(shared)
        window = window_of(replace(asked, until=asked.until or reading.now()))
        assert window and window.start and window.end
        cut = window.start + (window.end - window.start) * 2 / 3
        cut = cut.replace(microsecond=0)
        if cut - window.start > timedelta(days=1):  # a date has no time of day
            cut = cut.replace(hour=0, minute=0, second=0)
        start, middle, end = map(spelled, (window.start, cut, window.end))
        deployed = reading.Settled(replace(asked, since=middle, until=end, last=None, delay=None))
        cautions = []
        try:
            deployed = reading.settle(deployed.columns, store)
        except NotRegistered as error:
            if error.aliases:
                cautions.append(
                    f"The model's other aliases are not moved: {listing(error.aliases)}."
                )
        # A new calibrator may read whatever the deployed one does.
        inputs = tuple(deployed.calibrator.inputs_) if deployed.calibrator else ()
        later = replace(deployed.columns, calibrator=None, inputs=inputs)
        sides = [replace(later, since=start, until=middle), later]
        datasets = [reading.read(files[0], columns, scheduler) for columns in sides]
        reading.refuse_unused(later, datasets)
        if deployed.calibrator:
            datasets.append(reading.read_settled(files[0], deployed, scheduler))
        earlier, *rest = datasets
        origin = replace(earlier.origin, columns=replace(sides[0], calibrator=shared.calibrator))
        return [replace(earlier, origin=origin, cautions=(*cautions, *earlier.cautions)), *rest]

    def result_type(self) -> type[RecalibrateResult]:
        from calibrant.analyses.recalibrate.result import RecalibrateResult

        return RecalibrateResult

    def run(self, *datasets: Dataset) -> RecalibrateResult:
        from calibrant.analyses.recalibrate.result import recalibrate

        earlier, later, *deployed = datasets
        return recalibrate(earlier, later, deployed[0] if deployed else None, self)
