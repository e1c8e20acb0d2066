"""Maps from a model's scores to probabilities that can be trusted.

Fit them on rows that the model was not trained on. Each follows scikit-learn's estimator
conventions and saves as versioned JSON.
"""

import json
from pathlib import Path
from typing import Any

from calibrant import limits
from calibrant.calibrators.base import FORMAT, VERSION, Calibrator, Identity
from calibrant.calibrators.isotonic import Isotonic
from calibrant.calibrators.logistic import Beta, Platt
from calibrant.calibrators.matrix import Matrix, Vector
from calibrant.calibrators.segments import Segments
from calibrant.calibrators.temperature import Temperature, TemperatureBias
from calibrant.errors import InputError

__all__ = [
    "METHODS",
    "Beta",
    "Calibrator",
    "Identity",
    "Isotonic",
    "Matrix",
    "Platt",
    "Segments",
    "Temperature",
    "TemperatureBias",
    "Vector",
    "load",
]

_SIMPLEST_FIRST: tuple[type[Calibrator], ...] = (
    Identity,
    Temperature,
    TemperatureBias,
    Vector,
    Matrix,
    Platt,
    Beta,
    Isotonic,
)
METHODS = {kind.method: kind for kind in _SIMPLEST_FIRST}


def load(path: Path | str) -> Calibrator:
    """Read a calibrator that `save` wrote."""
    try:
        limits.at_most(Path(path).stat().st_size, limits.CALIBRATOR_BYTES, "bytes")
        return _restore(json.loads(Path(path).read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, TypeError, KeyError, IndexError, RecursionError, OverflowError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged, or is not a calibrator: {cause}.") from error


def _restore(document: Any) -> Calibrator:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'its "format" is not "{FORMAT}"')
    if document["version"] == 1:
        document = document | {"version": 2, "ends": None}
    if document["version"] not in range(2, VERSION + 1):
        raise InputError(
            f"this calibrator has format version {document['version']!r}, and this release reads "
            f"versions up to {VERSION}. If it is newer, upgrade Calibrant."
        )
    if document["method"] == Segments.method:
        return Segments.restored(document, _restore)
    return METHODS[document["method"]].from_dict(document)
