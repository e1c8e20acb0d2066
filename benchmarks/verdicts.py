"""How often the verdicts and intervals are right, in simulation.

python benchmarks/verdicts.py [RUNS]
"""

import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from scipy.special import expit, logit, ndtr
from sklearn.metrics import roc_auc_score

import calibrant
from calibrant.numerics.arrays import Array
from calibrant.stats.verdict import FAULTS

SCORES = {"bell": (2, 2), "U-shaped": (0.3, 0.3), "rare": (0.5, 49.5), "near 1": (20, 0.5)}
TRUTHS: dict[str, Callable[[Array], Array]] = {
    "honest": lambda p: p,
    "strength 2": lambda p: expit(logit(p) / 2),
}
ROWS = (50, 500, 5_000, 100_000)
GROUPS = (20, 100, 1_000)
DEPENDENCE = ("copies", "shared", "none")
Sample = tuple[Array, Array, Array | None]


def draw(
    rng: np.random.Generator,
    scores: str,
    size: int,
    dependence: str | None = None,
    truth: str = "honest",
) -> Sample:
    """`size` rows, or with a dependence that many groups of log-normal size (17 on average).

    In a group, `copies` repeat one row; `shared` rows have their own scores but 70% of their luck
    in common; `none` are independent.
    """
    group = None
    if dependence is None:
        score, luck = rng.beta(*SCORES[scores], size), rng.random(size)
    else:
        group = np.repeat(np.arange(size), np.ceil(rng.lognormal(2.3, 1, size)).astype(int))
        common = {"copies": 1, "shared": 0.7, "none": 0}[dependence]
        score = rng.beta(*SCORES[scores], len(group))
        score = score[np.searchsorted(group, group)] if dependence == "copies" else score
        luck = ndtr(
            common**0.5 * rng.normal(size=size)[group]
            + (1 - common) ** 0.5 * rng.normal(size=len(group))
        )
    return luck < TRUTHS[truth](score), score, group


@cache
def population(scores: str, truth: str) -> dict[str, float]:
    """By quadrature, with none of Calibrant's code."""
    from scipy.stats import beta

    score = beta.ppf((np.arange(200_000) + 0.5) / 200_000, *SCORES[scores])
    rate = TRUTHS[truth](score)
    gaps = np.bincount(np.clip(np.ceil(score * 10) - 1, 0, 9).astype(int), score - rate)
    both = np.repeat([1, 0], len(score)), np.tile(score, 2)
    return {
        "ece": np.abs(gaps).sum() / len(score),
        "brier": np.mean(rate * (1 - score) ** 2 + (1 - rate) * score**2),
        "auroc": roc_auc_score(*both, sample_weight=np.concatenate([rate, 1 - rate])),
    }


def trial(
    runs: int, scores: str, size: int, dependence: str | None = None, truth: str = "honest"
) -> dict[str, float]:
    """The share of runs with a fault verdict, and each interval's coverage where it is defined."""
    rng, true = (
        np.random.default_rng([size, len(scores), len(dependence or "")]),
        population(scores, truth),
    )
    seen: dict[str, list[bool]] = {name: [] for name in ("fault", *true)}
    for _ in range(runs):
        outcome, score, group = draw(rng, scores, size, dependence, truth)
        result = calibrant.audit(outcome, score, groups=group)
        seen["fault"].append(result.verdict in FAULTS)
        for name, value in true.items():
            low, high = result.intervals[name]
            if np.isfinite(low):
                seen[name].append(low <= value <= high)
    return {name: float(np.mean(hits)) if hits else np.nan for name, hits in seen.items()}


def _bell(
    claim: Callable[[Array], Array], truth: Callable[[Array], Array] = lambda p: p
) -> Callable[[np.random.Generator, int], tuple[Array, Array]]:
    def sample(rng: np.random.Generator, rows: int) -> tuple[Array, Array]:
        base = rng.beta(2, 2, rows)
        return rng.random(rows) < truth(base), claim(base)

    return sample


CASES = {
    "strength 2": (500, "overconfident", _bell(lambda p: expit(2 * logit(p)))),
    "strength 0.5": (500, "underconfident", _bell(lambda p: expit(logit(p) / 2))),
    "honest, many": (40_000, "calibrated", _bell(lambda p: p)),
    "honest, few": (50, "inconclusive", _bell(lambda p: p)),
    "logit + 0.5": (2_000, "too_high", _bell(lambda p: expit(logit(p) + 0.5))),
    "logit − 0.5": (2_000, "too_low", _bell(lambda p: expit(logit(p) - 0.5))),
    "wave": (
        5_000,
        "miscalibrated",
        _bell(lambda p: p, lambda p: p + 0.08 * np.sin(6 * np.pi * p)),
    ),
    "1% claimed, 0.2% true": (
        5_000,
        "too_high",
        _bell(lambda p: 0 * p + 0.01, lambda p: 0 * p + 0.002),
    ),
}


def power(runs: int, case: str) -> float:
    rows, expected, sample = CASES[case]
    rng = np.random.default_rng(rows)
    return (
        Counter(calibrant.audit(*sample(rng, rows)).verdict for _ in range(runs))[expected] / runs
    )


def main(runs: int) -> None:
    print(f"Worst of the score distributions ({', '.join(SCORES)}), {runs} runs each.\n")
    print(
        "| Sample | False alarms | ECE covered | Brier covered | AUROC covered "
        "|\n|---|---|---|---|---|"
    )
    for size, dependence in [*product(ROWS, [None]), *product(GROUPS, DEPENDENCE)]:
        found = {
            key: trial(runs, key[0], size, dependence, key[1]) for key in product(SCORES, TRUTHS)
        }
        alarms = max(found[scores, "honest"]["fault"] for scores in SCORES)
        covered = [
            np.nanmin([f[name] for f in found.values()]) for name in ("ece", "brier", "auroc")
        ]
        name = f"{size:,} groups, {dependence}" if dependence else f"{size:,} rows"
        print(f"| {name} | {alarms:.1%} | {' | '.join(f'{c:.1%}' for c in covered)} |", flush=True)
    print("\n| Scores | Rows | Verdict | Given in |\n|---|---|---|---|")
    for case, (rows, expected, _) in CASES.items():
        print(f"| {case} | {rows:,} | `{expected}` | {power(runs, case):.1%} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000)
