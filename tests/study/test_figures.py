import numpy as np
import pytest
from scipy.special import expit, log_expit

from calibrant.data.dataset import Dataset
from calibrant.data.predictions import Predictions
from calibrant.study import figures


def test_a_mistake_at_a_large_calibrated_logit_has_a_finite_loss():
    rng = np.random.default_rng(0)
    logit = rng.normal(0, 2, 2_000)
    good = rng.random(2_000) < expit(logit)
    fitting = Dataset.of(Predictions.check(good, logit, scale="logit"))
    logit, good = np.append(logit, 60), np.append(good, False)
    found, fitted = figures.of_each_method(
        fitting, Predictions.check(good, logit, scale="logit"), 10
    )

    mended = logit / fitted["temperature"].temperature_
    assert expit(mended[-1]) == 1
    assert found["temperature/log_loss"] == pytest.approx(
        -log_expit(np.where(good, mended, -mended)).mean()
    )
    for method in ("platt", "beta", "isotonic"):
        assert found[f"{method}/log_loss"] == pytest.approx(found["temperature/log_loss"], rel=0.1)
