"""A kept network's predictions on the held-out images."""

import numpy as np
import polars as pl

from calibrant.errors import CalibrantError
from calibrant.study.cache import NetworkCache
from calibrant.study.evaluation import Predicted, predictions
from calibrant.study.held_out import HeldOut
from calibrant.study.planning import Network
from calibrant.study.training.devices import tune_thread
from calibrant.study.training.trainer import Failed
from calibrant.tasks.steps import io_step
from calibrant.tasks.train import Kept

# polars sets up its link to NumPy on first use, and breaks if two threads do that at once.
pl.Series(np.zeros(1))


@io_step
def predict(
    network: Network, kept: Kept | None, cache: NetworkCache, images: HeldOut
) -> Predicted | Failed:
    """`kept` is the stack that trained it, or None if an earlier run did."""
    if kept and network.key in kept.failures:
        return Failed(kept.failures[network.key])
    if (trained := cache.get(network.key)) is None:
        return Failed("its kept network was removed during the run. Run the command again.")
    cache.touch(network.key)
    tune_thread()
    try:
        return predictions(network, trained, images)
    except CalibrantError as error:  # one network's fault must not cost the others
        return Failed(str(error))
