"""What every flow takes besides its configuration."""

from calibrant.conf.recipe import Settings


class Options(Settings):
    store: str | None = None
    """The store's folder. By default CALIBRANT_STORE, or ./mlruns."""
    fresh: bool = False
    """Train, or evaluate, again what is already kept."""
    scheduler: str | None = None
    """The address of a Dask scheduler to train, evaluate or tally on."""
    new_seeds: bool = False
    """Draw new seeds, as many as are configured, so that each run trains new networks."""
    overrides: tuple[str, ...] = ()
    """The key=value words that changed the configuration. They go in the run's name."""
    schedule: str | None = None
    """The name of the schedule that it is a run of."""
    owner: str | None = None
    """The store that made the schedule, which tells it from a teammate's of the same name."""


DEFAULTS = Options()
