"""Where items come from: the dots, a user's function that draws them, or a user's datasets."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset, IterableDataset

from calibrant.conf.recipe import Data
from calibrant.errors import InputError
from calibrant.study.training.chance import CPU, generator, seeded_globals
from calibrant.study.training.dots import dots
from calibrant.study.training.items import Items, Split, checked, joined
from calibrant.study.training.plugins import NO_PARAMS, Params, blaming, bound

PART = 250  # items of a dataset that are read together


class Drawn:
    """Makes as many items as are asked for. Each split has its own random stream."""

    def __init__(self, data: Data, params: Params) -> None:
        self._data = data
        self._own = bound(data.source, params) if data.source else None

    def draw(self, count: int, rng: torch.Generator, split: Split) -> Items:
        if self._own is None:
            return dots(self._data, count, rng)
        name = str(self._data.source)
        with blaming(name):
            given = self._own(count, rng, "calibration" if split == "probe" else split)
        if isinstance(given, Dataset):
            raise InputError(
                f"{name} gave a Dataset. Name it as data.dataset, and take only split."
            )
        items = checked(given, name)
        fewest = count if split == "train" else 1  # a finite set runs out
        if not fewest <= len(items.inputs) <= count:
            raise InputError(
                f"{name} was asked for {count:,} items, and gave {len(items.inputs):,}."
            )
        return items

    def size(self, split: Split) -> int | None:
        """How many items there are, if that is known."""
        return None

    def sample(self, split: Split, count: int, seed: int = 0) -> Iterable[Items]:
        """Up to `count` items, in parts. They are the same each time that they are read."""
        return [self.draw(count, generator(split, seed), split)]

    def training(self, count: int, seed: int, device: torch.device) -> Iterator[Items]:
        """`count` training items at a time, without end."""
        rng = generator("train", seed, CPU if self._own else device)
        while True:
            yield self.draw(count, rng, "train")


class Finite:
    """A torch Dataset for each split. Its items are read as they are used, and never all held."""

    def __init__(self, name: str, params: Params) -> None:
        self._name, self._make = name, bound(name, params)
        self._splits: dict[str, Any] = {}

    def _dataset(self, split: Split) -> Any:
        split = "calibration" if split == "probe" else split
        if split not in self._splits:
            # One seed for all, so that a random split of one set comes out the same for each.
            with blaming(f'{self._name}("{split}")'), seeded_globals(0):
                dataset = self._make(split)
            is_indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
            if not is_indexed or isinstance(dataset, IterableDataset | tuple):
                raise InputError(
                    f"{self._name} must return a Dataset that has a length and can be indexed, "
                    f"such as TensorDataset(inputs, labels). It gave a {type(dataset).__name__}."
                )
            if not len(dataset):
                raise InputError(f'{self._name}("{split}") has no items.')
            self._splits[split] = dataset
        return self._splits[split]

    def read(
        self, split: Split, rows: Iterable[list[int]], rng: torch.Generator
    ) -> Iterator[Items]:
        """A batch for each list of rows. Augmentations follow `rng`."""
        loader = iter(DataLoader(self._dataset(split), batch_sampler=rows, generator=rng))
        while True:
            with blaming(self._name), seeded_globals(int(torch.randint(2**31, (), generator=rng))):
                given = next(loader, None)
            if given is None:
                return
            yield checked(given, self._name)

    def size(self, split: Split) -> int:
        return len(self._dataset(split))

    def sample(self, split: Split, count: int, seed: int = 0) -> Iterable[Items]:
        """Every item once, in order. Of more than `count`, a random choice."""
        rows = torch.randperm(self.size(split), generator=generator(split, seed))[:count].sort()
        return _Parts(self, split, [part.tolist() for part in rows.values.split(PART)], seed)

    def training(self, count: int, seed: int, device: torch.device) -> Iterator[Items]:
        rows = _epochs(self.size("train"), count, seed)
        return self.read("train", rows, generator("train", seed))


class _Parts:
    def __init__(self, source: Finite, split: Split, rows: list[list[int]], seed: int) -> None:
        self._source, self._which = source, (split, rows, seed)

    def __iter__(self) -> Iterator[Items]:
        split, rows, seed = self._which
        return self._source.read(split, rows, generator(split, seed))


def _epochs(size: int, count: int, seed: int) -> Iterator[list[int]]:
    """Batches of `count` rows. Each epoch has every row once, and runs into the next."""
    rng, waiting = generator("order", seed), torch.arange(0)
    while True:
        while len(waiting) < count:
            waiting = torch.cat([waiting, torch.randperm(size, generator=rng)])
        yield waiting[:count].tolist()
        waiting = waiting[count:]


Source = Drawn | Finite


def source_of(data: Data, params: Params = NO_PARAMS) -> Source:
    return Finite(data.dataset, params) if data.dataset else Drawn(data, params)


def sample(source: Source, split: Split, count: int, seed: int = 0) -> Items:
    """All in memory. Every variant and seed is judged on seed 0's, so comparisons are paired."""
    return joined(list(source.sample(split, count, seed)))
