"""The loader that MLflow calls for a logged calibrator. Stored models name this module: keep it."""

from typing import Any

import numpy as np
from mlflow.exceptions import MlflowException

from calibrant.calibrators import Calibrator, load
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array


class _Model:
    def __init__(self, calibrator: Calibrator) -> None:
        self.calibrator = calibrator

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Array:
        rows = model_input
        is_list = isinstance(rows, list) or (isinstance(rows, np.ndarray) and rows.ndim == 1)
        if (
            is_list and len(rows) and isinstance(rows[0], dict)
        ):  # records, as a request may send them
            rows = {name: [row.get(name) for row in rows] for name in rows[0]}
        try:
            return self.calibrator.predict(rows)
        except InputError as error:  # a server passes on the message of no other kind of error
            raise MlflowException.invalid_parameter_value(str(error)) from error


def _load_pyfunc(path: str) -> _Model:
    return _Model(load(path))
