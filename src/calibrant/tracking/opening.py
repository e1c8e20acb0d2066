"""Opening the place where runs are tracked."""

from collections.abc import Iterator
from contextlib import contextmanager

from calibrant.runtime.store import Store
from calibrant.tracking import database
from calibrant.tracking.client import Client, settings_for
from calibrant.tracking.library import mlflow
from calibrant.tracking.location import DATABASE, Location, locate


@contextmanager
def set_up(store: Store, location: Location) -> Iterator[Client]:
    """A client of an up-to-date database. No other process sets it up while the block lasts."""
    home = location.home
    with home.setting_up(home.root / DATABASE) if home else store.lock("server"):
        if home:
            database.migrate(home)
        client = Client(location)
        with client.explained():
            if home:
                database.follow_move(home)
            yield client


@contextmanager
def opened(store: Store | None = None) -> Iterator[Client]:
    """A client to read with. With no `store`, a URI that the program gave MLflow comes first."""
    uri = mlflow.get_tracking_uri() if store is None and mlflow.is_tracking_uri_set() else None
    location = locate(store := store or Store(), uri)
    with settings_for(location):
        if location.home:
            with set_up(store, location) as client:
                pass
        else:
            client = Client(location)
        yield client
