"""How often a promised recall, or the promises of several slices, are broken in simulation.

python benchmarks/recall.py [RUNS]
"""

import sys

import numpy as np
from populations import SHAPES, population
from timing import heading, row

import calibrant


def promised(runs: int, shape: str, target: float = 0.9) -> dict[str, float]:
    """With several classes, the recall is how often a row's set holds the truth."""
    everyone = population(shape)
    chance, weight = everyone.chance, np.ones(len(everyone.label))
    if everyone.weight is not None:
        weight = everyone.weight
    wanted = chance * (weight if chance.ndim == 1 else weight[:, None])
    rising = np.argsort(chance, axis=None)
    scores, lost = chance.ravel()[rising], np.append(0, np.cumsum(wanted.ravel()[rising]))
    rng, found = np.random.default_rng(len(shape)), []
    for _ in range(runs):
        sample = SHAPES[shape](rng)
        cutoff = calibrant.threshold(
            sample.label, sample.chance, recall=target, **sample.options
        ).threshold
        found.append(
            np.nan if cutoff is None else 1 - lost[np.searchsorted(scores, cutoff)] / lost[-1]
        )
    recalls = np.array(found)
    certified = recalls[~np.isnan(recalls)]
    return {
        "certified": len(certified) / runs,
        "broken": float(np.mean(recalls < target)),
        "recall": float(certified.mean()) if len(certified) else np.nan,
    }


def together(runs: int, goal: str, slices: int = 10) -> dict[str, float]:
    """Uniform, honest scores, whose recall at t is 1 − t² and whose precision is (1 + t) / 2."""
    rng, found = np.random.default_rng(slices), []
    for _ in range(runs):
        score, by = rng.random(2_000 * slices), np.arange(2_000 * slices) % slices
        result = calibrant.threshold(rng.random(len(by)) < score, score, by=by, **{goal: 0.8})
        cutoffs = result.slices["threshold"].drop_nulls().to_numpy()
        true = 1 - cutoffs**2 if goal == "recall" else (1 + cutoffs) / 2
        found.append((len(cutoffs) / slices, (true < 0.8).any()))
    return dict(zip(("certified", "broken"), np.mean(found, 0), strict=True))


def main(runs: int) -> None:
    heading(["Sample", "Certified", "Promise broken", "True recall, on average"])
    for shape in SHAPES:
        certified, broken, recall = promised(runs, shape).values()
        row(shape, f"{certified:.1%}", f"{broken:.1%}", f"{recall:.3f}")
    heading(["Ten slices of 2,000 rows", "Slices certified", "Any promise broken"])
    for goal in ("recall", "precision"):
        row(goal, *(f"{share:.1%}" for share in together(runs, goal).values()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2_000)
