"""The loader that MLflow calls for a logged calibrator. Logged models name this module: keep it."""

from typing import Any

from calibrant.calibrators import Calibrator, load
from calibrant.core.arrays import Array


class _Model:
    def __init__(self, calibrator: Calibrator) -> None:
        self.calibrator = calibrator

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Array:
        return self.calibrator.predict(model_input)


def _load_pyfunc(path: str) -> _Model:
    return _Model(load(path))
