"""Can this model's confidence be trusted, and if not, what fixes it?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calibrant import calibrators, heads, metrics
    from calibrant.api import audit, audit_errors, audit_intervals, calibrate, compare, threshold
    from calibrant.core.errors import CalibrantError, InputError

__version__ = "0.1.0"
__all__ = [
    "CalibrantError",
    "InputError",
    "audit",
    "audit_errors",
    "audit_intervals",
    "calibrate",
    "calibrators",
    "compare",
    "heads",
    "metrics",
    "threshold",
]


def __getattr__(name: str) -> Any:
    # Names load on first use, so that importing the package and `--help` stay instant.
    if name in ("calibrators", "heads", "metrics"):
        return import_module(f"calibrant.{name}")
    if name in __all__:
        home = "core.errors" if name.endswith("Error") else "api"
        return getattr(import_module(f"calibrant.{home}"), name)
    raise AttributeError(f"module 'calibrant' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
