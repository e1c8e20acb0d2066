"""Where runs are tracked: the store's SQLite file, unless MLFLOW_TRACKING_URI says otherwise."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from calibrant.runtime import addresses
from calibrant.runtime.addresses import Address, sqlite_uri
from calibrant.runtime.store import Store

VARIABLE = "MLFLOW_TRACKING_URI"
DATABASE = "mlflow.db"


@dataclass(frozen=True)
class Location:
    address: Address
    home: Store | None
    """The store whose own database this is, which need not be the store in use."""
    environment: dict[str, str]
    """What tells MLflow, in this process or a child, the same place and its credentials."""

    def name_for(self, store: Store) -> str:
        """Empty if this is the store's own database."""
        return "" if self.home and self.home.root == store.root else self.address.shown

    @property
    def is_database(self) -> bool:
        return self.address.uri.startswith(("sqlite", "postgresql", "mysql", "mssql"))


def locate(store: Store | None, uri: str | None = None) -> Location:
    """A relative path is resolved here, once, since a scheduled run starts in another folder."""
    uri, home = uri or os.environ.get(VARIABLE), None
    if not uri:
        assert store
        own = sqlite_uri(store.root / DATABASE)
        return Location(Address(own, own), store, {})
    scheme, is_file, rest = uri.partition(":///")
    if is_file and scheme.startswith("sqlite") and not rest.startswith((":memory:", "file:")):
        name, mark, query = rest.partition("?")
        path = Path(unquote(name)).resolve()
        uri = sqlite_uri(path, scheme) + mark + query
        is_ours = store is not None and path.parent == store.root
        if path.name == DATABASE and (is_ours or Store.is_at(path.parent)):
            home = Store(path.parent)
    address = addresses.parse(uri, VARIABLE)
    environment = {VARIABLE: address.for_client}
    if address.is_http and address.password:
        environment["MLFLOW_TRACKING_USERNAME"] = address.user
        environment["MLFLOW_TRACKING_PASSWORD"] = address.password
    elif address.is_http and address.user:
        environment["MLFLOW_TRACKING_TOKEN"] = address.user
    return Location(address, home, environment)
