"""Can this model's confidence be trusted, and if not, what fixes it?

    rows = calibrant.read("preds.csv", score="prob", label="label")
    result = calibrant.audit(rows)      # or calibrant.audit(y_true, y_prob)
    result.verdict, result.to_frame(), result.plot(), result.log()

`calibrate` fits what mends a fault, and `apply` uses it. `threshold` certifies a cutoff, and
`compare` sets two models side by side. `metrics` and `calibrators` work on bare arrays, and a
`Tally` gathers the batches of a validation loop. `CalibratedClassifier` is for scikit-learn.

`evaluate` ranks many models' files, and `recalibrate` replaces a deployed calibrator. Both log to
MLflow, from which `runs` and `load_network` fetch.
"""

# Names load on first use, so that importing the package and `--help` stay instant.
lazy from calibrant import calibrators, heads, metrics
lazy from calibrant.api import (
    apply,
    audit,
    audit_errors,
    audit_intervals,
    calibrate,
    compare,
    read,
    threshold,
)
lazy from calibrant.batch.runs import runs
lazy from calibrant.errors import CalibrantError, GateError, InputError
lazy from calibrant.estimator import CalibratedClassifier
lazy from calibrant.flows.calls import evaluate, recalibrate
lazy from calibrant.study.logged import load_network
lazy from calibrant.tallies.tally import Tally

__version__ = "0.1.0"
__all__ = [
    "CalibrantError",
    "CalibratedClassifier",
    "GateError",
    "InputError",
    "Tally",
    "apply",
    "audit",
    "audit_errors",
    "audit_intervals",
    "calibrate",
    "calibrators",
    "compare",
    "evaluate",
    "heads",
    "load_network",
    "metrics",
    "read",
    "recalibrate",
    "runs",
    "threshold",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
