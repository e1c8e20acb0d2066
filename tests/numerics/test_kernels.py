import numpy as np
import pytest

from calibrant.errors import CalibrantError
from calibrant.files import replacing
from calibrant.numerics.binning import bin_index, width_edges, width_index
from calibrant.numerics.ranking import order, ties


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
