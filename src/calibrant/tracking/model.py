"""The loader that MLflow calls for a logged calibrator. Stored models name this module: keep it."""

from typing import Any

from mlflow.exceptions import MlflowException

from calibrant.calibrators import Calibrator, load
from calibrant.errors import InputError
from calibrant.numerics.arrays import Array


class _Model:
    def __init__(self, calibrator: Calibrator) -> None:
        self.calibrator = calibrator

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Array:
        try:
            return self.calibrator.predict(model_input)
        except InputError as error:  # a server passes on the message of no other kind of error
            raise MlflowException.invalid_parameter_value(str(error)) from error


def _load_pyfunc(path: str) -> _Model:
    return _Model(load(path))
