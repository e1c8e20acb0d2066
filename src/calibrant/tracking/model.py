"""The loader that MLflow calls for a logged calibrator. Logged models name this module: keep it."""

from typing import Any

from calibrant.calibrators import Calibrator, load
from calibrant.core.arrays import Array


class _Model:
    def __init__(self, calibrator: Calibrator) -> None:
        self.calibrator = calibrator

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> Array:
        """Takes the scores, or a table that has the columns that the calibrator was fitted on."""
        names = self.calibrator.columns_
        if names and set(names) <= set(getattr(model_input, "columns", ())):
            model_input = model_input[names]
        return self.calibrator.predict(model_input)


def _load_pyfunc(path: str) -> _Model:
    return _Model(load(path))
