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

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibrant import calibrators, heads, metrics
    from calibrant.api import (
        apply,
        audit,
        audit_errors,
        audit_intervals,
        calibrate,
        compare,
        read,
        threshold,
    )
    from calibrant.batch.runs import runs
    from calibrant.errors import CalibrantError, GateError, InputError
    from calibrant.estimator import CalibratedClassifier
    from calibrant.flows.calls import evaluate, recalibrate
    from calibrant.study.logged import load_network
    from calibrant.tallies.tally import Tally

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
_HOMES = {
    "CalibratedClassifier": "estimator",
    "evaluate": "flows.calls",
    "recalibrate": "flows.calls",
    "runs": "batch.runs",
    "load_network": "study.logged",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that importing the package and `--help` stay instant.
    if name in ("calibrators", "heads", "metrics"):
        return import_module(f"calibrant.{name}")
    if name in __all__:
        home = "errors" if name.endswith("Error") else _HOMES.get(name, "api")
        return getattr(import_module(f"calibrant.{home}"), name)
    raise AttributeError(f"module 'calibrant' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
