"""What the commands on predictions share: their options, and --track."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from calibrant.cli.output import Output
from calibrant.core.columns import Columns, IntervalColumns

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


def log_result(
    name: str,
    settings: Mapping[str, Any],
    figures: Mapping[str, Mapping[str, float]],
    page: "Page",
    calibrator: "Calibrator | None" = None,
    register: str | None = None,
) -> dict[str, Any]:
    from calibrant.core.store import Store
    from calibrant.tracking.tracker import Tracker

    (tracker := Tracker(Store())).close_dead_runs()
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
