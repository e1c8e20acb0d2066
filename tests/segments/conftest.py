import polars as pl
import pytest
from customers import customers


@pytest.fixture
def people():
    """A frame of customers with `p` and `y`, and the same with their true chances."""

    def make(fault="three rules", rows=20_000, seed=0):
        found = customers(fault, rows, seed)
        frame = pl.DataFrame(found.columns | {"p": found.score, "y": found.label})
        return frame.fill_nan(None), found

    return make
