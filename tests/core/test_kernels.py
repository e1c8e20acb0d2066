from urllib.request import proxy_bypass_environment

import numpy as np
import pytest

from calibrant.core import gates
from calibrant.core.binning import bin_index, width_edges, width_index
from calibrant.core.errors import CalibrantError, InputError
from calibrant.core.files import replacing
from calibrant.core.privacy import keep_local, without_password
from calibrant.core.ranking import order, ties
from calibrant.core.store import Store


@pytest.mark.parametrize("bins", [1, 3, 7, 10, 15, 49, 100, 1000])
def test_the_fast_bin_index_is_exact_beside_every_edge(bins):
    edges = width_edges(bins)
    scores = np.concatenate([edges, np.nextafter(edges, 2), np.nextafter(edges, -1)]).clip(0, 1)
    expected = [sum(score > edge for edge in edges[1:-1].tolist()) for score in scores.tolist()]
    assert width_index(scores, edges).tolist() == expected
    assert bin_index(np.sort(scores), edges[1:-1]).tolist() == sorted(expected)


def test_order_sorts_scores_that_differ_only_in_their_last_bits():
    rng = np.random.default_rng(0)
    close = 1 + rng.integers(0, 500, 5_000) * np.finfo(float).eps
    scores = rng.permutation(np.concatenate([close, -close, [0.0, -0.0], rng.normal(size=5_000)]))
    assert (scores[order(scores)] == np.sort(scores)).all()


def test_ties_join_the_two_zeros():
    tied = ties(np.array([1.0, -0.0, -1.0, 0.0]), np.array([1.0, 1, 0, 0]))
    assert [part.tolist() for part in tied] == [[-1, 0, 1], [1, 2, 1], [0, 1, 1]]


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    (target := tmp_path / "kept.txt").write_text("old")
    with pytest.raises(CalibrantError, match="No space left"), replacing(target) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("condition", "value", "trips"),
    [
        ("ece>0.05", 0.06, True),
        ("ece > 0.05", 0.05, False),
        ("auroc<0.7", float("nan"), True),
        ("log_loss<0", float("inf"), True),
        ("verdict!=calibrated", "inconclusive", True),
        ("verdict==overconfident", None, True),
        ("informative==false", True, False),
    ],
)
def test_gates(condition, value, trips):
    [gate] = gates.parse([condition], gates.AUDIT_NAMES)
    assert bool(gate.reason({gate.name: value})) == trips


@pytest.mark.parametrize(
    "condition",
    ["ece", "ecee>1", "ece>high", "ece>nan", "verdict==calibratd", "verdict>calibrated"],
)
def test_a_gate_that_could_never_trip_is_refused(condition):
    with pytest.raises(InputError, match="The condition"):
        gates.parse([condition], gates.AUDIT_NAMES)


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / "calibrant.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="upgrade"):
        Store(tmp_path)


def test_only_a_database_that_was_left_half_made_is_redone(tmp_path):
    store, database = Store(tmp_path), tmp_path / "some.db"
    with pytest.raises(KeyboardInterrupt), store.migrating(database):
        database.write_text("half")
        raise KeyboardInterrupt
    with store.migrating(database):
        assert not database.exists()
        database.write_text("whole")
    with pytest.raises(KeyboardInterrupt), store.migrating(database):
        raise KeyboardInterrupt
    with store.migrating(database):
        assert database.read_text() == "whole"


def test_passwords_are_hidden():
    assert without_password("postgresql://me:secret@host/db") == "postgresql://me:***@host/db"


def test_loopback_is_never_reached_through_a_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "intranet")
    monkeypatch.setenv("NO_PROXY", "")
    keep_local()
    assert proxy_bypass_environment("127.0.0.1") and proxy_bypass_environment("intranet")
