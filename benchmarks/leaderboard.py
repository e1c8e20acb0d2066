"""How often a leaderboard rules out a model that is truly as good as any, and one that is worse.

python benchmarks/leaderboard.py [RUNS]

A score is the true chance q, moved by a multiple of min(q, 1 − q). Noise of size a adds exactly
a² times a constant to the Brier score, and a bias b gives an ECE of b times another. So models
whose seeds have the same mean a², or b, are exactly tied, however much their seeds differ.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.random import Generator
from timing import heading, row

from calibrant.batch.leaderboard import Entrant, Leaderboard
from calibrant.batch.scoring import Scores
from calibrant.data.dataset import Dataset
from calibrant.data.identity import identity_of
from calibrant.data.predictions import Predictions
from calibrant.errors import count
from calibrant.stats.figures import measure
from calibrant.stats.noise import noise_of

MODELS, SEEDS, ROWS = (2, 5, 10), (1, 2, 3, 5), 2_000
FIGURES = ("brier", "log_loss", "ece", "auroc", "accuracy")


@dataclass(frozen=True)
class World:
    rank: str = "brier"
    size: float = 0.3
    """The mean of a², or of b."""
    spread: tuple[float, float] = (0.05, 0.05)
    """Its standard deviation over the first model's seeds, and over each other's."""
    gap: float = 0.0
    """How much larger the others' mean is."""
    cases: str = "shared"
    """Or "shuffled" or "sorted", with nothing to pair them by, or each model's "own"."""
    group: int = 1


TIES = {
    "Equal models": World(),
    "Seeds change nothing but luck on each row": World(spread=(0, 0)),
    "The first varies 5 times as much": World(spread=(0.1, 0.02)),
    "The others vary 5 times as much": World(spread=(0.02, 0.1)),
    "Shuffled rows, with no ids": World(cases="shuffled", spread=(0.01, 0.01)),
    "Rows sorted by label and score": World(cases="sorted", spread=(0.01, 0.01)),
    "Each model has its own rows": World(cases="own"),
    "Groups of 20 copies": World(group=20),
    "By AUROC": World("auroc"),
    "By log loss": World("log_loss"),
    "By ECE, all honest": World("ece", 0, (0, 0)),
    "By ECE, all biased": World("ece", 0.2, (0.03, 0.03)),
}
GAPS = {
    "Brier 0.03 worse": World(size=0.1, gap=0.26, spread=(0.02, 0.02)),
    "ECE 0.12 against 0": World("ece", 0, (0.02, 0.02), 0.39),
}


def _cases(world: World, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    chance = rng.beta(2, 2, ROWS // world.group)
    return chance, (rng.random(len(chance)) < chance).astype(float)


def entrants(world: World, rng: Generator, models: int, seeds: int) -> list[list[Scores]]:
    (chance, label), found = _cases(world, rng), []
    for model in range(models):
        if world.cases == "own":
            chance, label = _cases(world, rng)
        habit, own = rng.choice([-1, 1], len(chance)), []
        for _ in range(seeds):
            size = world.size + world.gap * bool(model) + rng.normal(0, world.spread[bool(model)])
            # A model's seeds err alike on most rows, and that does not average out.
            error = habit * rng.choice([-1, 1], len(chance), p=[0.15, 0.85])
            move = size if world.rank == "ece" else error * np.sqrt(np.clip(size, 0, 0.95))
            score = chance + move * np.minimum(chance, 1 - chance)
            order = np.arange(len(chance)).repeat(world.group)
            order = rng.permutation(order) if world.cases == "shuffled" else order
            order = np.lexsort([score, label]) if world.cases == "sorted" else order
            rows = Predictions(score[order], label[order], group=order if world.group > 1 else None)
            figures = measure(rows, only=FIGURES).metrics
            dataset = Dataset.of(
                replace(rows, question="correct") if world.cases == "shuffled" else rows
            )
            cases = (identity := identity_of(dataset)).digest
            own.append(Scores(figures, noise_of(rows, figures, identity, 10, "width"), cases))
        found.append(own)
    return found


def trial(world: World, run: int, models=MODELS, seeds=SEEDS) -> np.ndarray:
    """For each size of leaderboard: whether the first model is left out, and how many others."""
    scores = entrants(world, np.random.default_rng(run), max(models), max(seeds))
    found = np.zeros((len(models), len(seeds), 2))
    for i, j in np.ndindex(found.shape[:2]):
        some = [
            Entrant(str(model), (), each)
            for model, own in enumerate(scores[: models[i]])
            for each in own[: seeds[j]]
        ]
        best = Leaderboard.of(some, world.rank, with_seeds=True).contests[0].best
        found[i, j] = "0" not in best, 1 - len(set(best) - {"0"}) / (models[i] - 1)
    return found


if __name__ == "__main__":
    runs = range(int(sys.argv[1]) if sys.argv[1:] else 1_000)
    with ProcessPoolExecutor() as pool:

        def shares(world: World) -> np.ndarray:
            return np.mean(list(pool.map(partial(trial, world), runs, chunksize=20)), 0)

        heading(["Tied models", *(count(seeds, "seed") for seeds in SEEDS)])
        for name, world in TIES.items():
            row(name, *(f"{share:.1%}" for share in shares(world)[..., 0].max(0)))
        heading(["Worse models", "Models", *(count(seeds, "seed") for seeds in SEEDS)])
        for name, world in GAPS.items():
            for models, found in zip(MODELS, shares(world), strict=True):
                row(name, models, *(f"{share:.0%}" for share in found[:, 1]))
