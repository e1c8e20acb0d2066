import shutil
import sqlite3
from contextlib import closing
from urllib.request import proxy_bypass_environment

import pytest

from calibrant import InputError
from calibrant.runtime import addresses
from calibrant.runtime.environment import local_only
from calibrant.runtime.store import Store


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "calibrant.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="upgrade"):
        Store(tmp_path)


@pytest.mark.parametrize(("table", "stays"), [("alembic_version", False), ("runs", True)])
def test_only_a_half_made_database_that_holds_nothing_is_redone(tmp_path, table, stays):
    store, database = Store(tmp_path), tmp_path / "some.db"
    with pytest.raises(KeyboardInterrupt), store.setting_up(database):
        with closing(sqlite3.connect(database)) as connection:
            connection.execute(f"CREATE TABLE {table} AS SELECT 1")
        raise KeyboardInterrupt
    with store.setting_up(database):
        assert database.exists() == stays


def test_loopback_is_never_reached_through_a_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "intranet")
    monkeypatch.setenv("NO_PROXY", "")
    with local_only():
        assert proxy_bypass_environment("127.0.0.1") and proxy_bypass_environment("intranet")
    assert not proxy_bypass_environment("127.0.0.1")


@pytest.mark.parametrize(
    ("uri", "shown", "password"),
    [
        ("postgresql://me:secret@host/db", "postgresql://me:***@host/db", "secret"),
        ("mysql://me:s@e^c%2fret@host:1/db", "mysql://me:***@host:1/db", "s@e^c/ret"),
        ("postgresql://host/db?password=secret", "postgresql://host/db?password=***", None),
        ("https://me:s@cret@host/path", "https://host/path", "s@cret"),
        ("http://secret@host", "http://host", None),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db", None),
    ],
)
def test_credentials_are_taken_out_of_a_uri(uri, shown, password):
    address = addresses.parse(uri, "URI")
    assert (address.shown, address.password) == (shown, password)
    assert "ret" not in repr(address) + address.scrub(f"Cannot reach {address.uri}")


@pytest.mark.parametrize("password", ["sec/ret", "sec#ret", "sec?ret", "s@ec/ret", "2024/sec"])
def test_a_password_that_cannot_be_told_from_the_path_is_refused_unprinted(password):
    with pytest.raises(InputError, match="%2F") as caught:
        addresses.parse(f"http://me:{password}@host", "URI")
    assert "sec" not in str(caught.value)


def test_a_store_keeps_its_identity_when_moved_and_a_copy_gets_its_own(tmp_path):
    first = Store(tmp_path / "a").identity
    (tmp_path / "a").rename(tmp_path / "b")
    assert Store(tmp_path / "b").identity == first
    shutil.copytree(tmp_path / "b", tmp_path / "c")
    assert Store(tmp_path / "c").identity != first == Store(tmp_path / "b").identity
