"""What every flow takes besides its configuration, and what it returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from calibrant.core import gates
from calibrant.core.errors import CalibrantError
from calibrant.training.settings import Settings

if TYPE_CHECKING:
    from calibrant.report.page import Page


class Options(Settings):
    store: str | None = None
    """The store's folder. By default CALIBRANT_STORE, or ./mlruns."""
    fresh: bool = False
    """Retrain networks that are already kept."""
    scheduler: str | None = None
    """The address of a Dask scheduler to train on."""
    new_seeds: bool = False
    """Draw new seeds, as many as are configured, so that each run trains new networks."""
    schedule: str | None = None
    """Compare the run with the last one that had this name."""


@dataclass(frozen=True)
class Outcome:
    document: dict[str, Any]
    page: "Page"
    failures: list[str] = field(default_factory=list)
    tripped: list[str] = field(default_factory=list)

    def enforce(self) -> None:
        """Raise if a network failed or a gate tripped. The error carries this as `outcome`."""
        try:
            if self.failures:
                more = [f"and {len(self.failures) - 20:,} more."] * (len(self.failures) > 20)
                raise CalibrantError("\n".join(self.failures[:20] + more))
            gates.enforce(self.tripped)
        except CalibrantError as error:
            error.outcome = self  # type: ignore[attr-defined]
            raise
