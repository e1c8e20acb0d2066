import polars as pl

from calibrant.batch.summary import summarise


def test_undefined_and_infinite_figures_are_summed_up_with_no_warning():
    frame = pl.DataFrame(
        {
            "model": list("aaabb"),
            "verdict": ["x", "x", "y", "x", "y"],
            "ece": [1.0, 3.0, float("nan"), 2.0, None],
            "loss": [1.0, 2.0, 3.0, float("inf"), 1.0],
        }
    )
    assert summarise(frame, ["model"], ["verdict"]).shown().rows() == [
        ("a", "x", "2.000 ± 1.414 (2 of 3 seeds)", "2.000 ± 1.000"),
        ("b", "inconclusive", "2.000 (1 of 2 seeds)", "inf"),
    ]
