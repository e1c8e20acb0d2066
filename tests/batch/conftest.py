import numpy as np
import polars as pl
import pytest
from scipy.special import expit

MODELS = {"sharp": (1, 0.2), "twin": (1, 0.2), "loud": (3, 0.2), "blurred": (1, 2)}


@pytest.fixture
def files():
    """Writes preds/MODEL/SEED/SPLIT.parquet, and gives the arguments that evaluate them."""

    def write(models=MODELS, seeds=3, splits=("val", "test"), rows=1_500):
        rng = np.random.default_rng(0)
        for split in splits:
            logit = rng.normal(0, 2, rows)
            label = rng.random(rows) < expit(logit)
            for model in models:
                strength, blur = MODELS.get(model, (1, 0.2))
                for seed in range(seeds):
                    score = expit(strength * (logit + rng.normal(0, blur, rows)))
                    frame = pl.DataFrame({"id": range(rows), "p": score, "y": label})
                    frame.write_parquet(f"preds/{model}/{seed}/{split}.parquet", mkdir=True)
        return ["evaluate", "preds/{model}/{seed}/{split}.parquet", "--score", "p", "--label", "y"]

    return write
