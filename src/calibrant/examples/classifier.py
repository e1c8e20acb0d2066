"""Tell which digit is written. Run it with `calibrant run losses`.

The digits are the UCI optical digits (Alpaydin and Kaynak) that ship with scikit-learn.
"""

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import Dataset, TensorDataset, random_split

SPLITS = {"train": 400, "calibration": 500, "test": 897}


def dataset(split: str) -> Dataset[tuple[Tensor, ...]]:
    """Each item is an image's 64 pixels and its digit. No image is in two splits."""
    pixels, digits = load_digits(return_X_y=True)
    everything = TensorDataset(torch.tensor(pixels / 16), torch.tensor(digits))
    parts = random_split(everything, list(SPLITS.values()), torch.Generator().manual_seed(0))
    return parts[list(SPLITS).index(split)]


def network(width: int = 128) -> nn.Module:
    """A module that maps pixels to a logit for each digit."""
    return nn.Sequential(
        *(nn.Linear(64, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10))
    )
