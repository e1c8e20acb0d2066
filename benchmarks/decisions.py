"""How well `calibrate`, `threshold` and `compare` keep their promises, in simulation.

python benchmarks/decisions.py [RUNS]
"""

import sys
import warnings

import numpy as np
from scipy.special import expit, logit

import calibrant
from calibrant.numerics.arrays import Array

GRID = (np.arange(20_000) + 0.5) / 20_000


def selection(runs: int, rows: int, strength: float) -> dict[str, float]:
    """How often `auto` answers none, and its mean change in the true log loss, times the rows."""
    rng = np.random.default_rng(rows)
    density = GRID * (1 - GRID)  # Beta(2, 2)

    def true_loss(claim: Array) -> float:
        return float(
            np.average(-GRID * np.log(claim) - (1 - GRID) * np.log1p(-claim), weights=density)
        )

    claims = expit(strength * logit(GRID))
    none, changes = 0, []
    for _ in range(runs):
        truth = rng.beta(2, 2, rows)
        found = calibrant.calibrate(rng.random(rows) < truth, expit(strength * logit(truth)))
        none += found.method == "none"
        changes.append(true_loss(found.calibrator.predict(claims)) - true_loss(claims))
    return {
        "none": none / runs,
        "change": rows * float(np.mean(changes)),
        "lowered": float(np.mean(np.array(changes) < 0)),
    }


def _mapie_kept(outcome: Array, score: Array, target: float) -> float:
    from mapie.risk_control import BinaryClassificationController

    control = BinaryClassificationController(
        lambda x: np.hstack([1 - x, x]), "precision", target, confidence_level=0.95
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        control.calibrate(score[:, None], outcome.astype(int))
    cutoffs = np.ravel(control.valid_predict_params)
    return float(np.mean(score >= cutoffs.min())) if len(cutoffs) else 0.0


SHAPES = {
    "rising": lambda score: score,
    "steep": lambda score: expit(12 * (score - 0.5)),
    "flat, just short": lambda score: 0 * score + 0.895,
    "wrong at the very top": lambda score: np.where(score > 0.99, 0.7, expit(12 * (score - 0.4))),
}


def independent(runs: int, rows: int, shape: str, *, peer: bool = True) -> dict[str, float]:
    """With uniform scores and a target of 0.9: broken promises, and the share kept."""
    rng, rate = np.random.default_rng(rows), SHAPES[shape]
    broken, kept, theirs = 0, [], []
    for _ in range(runs):
        score = rng.random(rows)
        outcome = rng.random(rows) < rate(score)
        found = calibrant.threshold(outcome, score, precision=0.9)
        if found.threshold is not None:
            broken += rate(found.threshold + (1 - found.threshold) * GRID).mean() < 0.9
        kept.append(found.kept)
        theirs.append(_mapie_kept(outcome, score, 0.9) if peer else np.nan)
    return {"broken": broken / runs, "kept": float(np.mean(kept)), "mapie": float(np.mean(theirs))}


def grouped(runs: int, groups: int, precision: float) -> float:
    """How often 0.9 is certified, when the only mistakes are groups that are wholly wrong."""
    rng, certified = np.random.default_rng(groups), 0
    for _ in range(runs):
        group = np.repeat(np.arange(groups), np.ceil(rng.lognormal(2.3, 1, groups)).astype(int))
        outcome = (rng.random(groups) < precision)[group]
        found = calibrant.threshold(outcome, rng.random(len(group)), precision=0.9, groups=group)
        certified += found.threshold is not None
    return certified / runs


def comparison(runs: int, rows: int) -> dict[str, float]:
    """How often each paired interval holds 0, for two models that are equally good."""
    rng = np.random.default_rng(rows)
    held = []
    for _ in range(runs):
        latent = rng.normal(size=rows)
        outcome = rng.random(rows) < expit(2 * latent)
        a, b = (expit(1.5 * (latent + 0.5 * rng.normal(size=rows))) for _ in range(2))
        intervals = calibrant.compare(outcome, a, b).intervals
        held.append(
            [low <= 0 <= high for low, high in map(intervals.get, ("ece", "brier", "auroc"))]
        )
    return dict(zip(("ece", "brier", "auroc"), np.mean(held, 0), strict=True))


def main(runs: int) -> None:
    print(
        "| Strength | Rows | `none` | Change in true log loss × rows | Lowered in "
        "|\n|---|---|---|---|---|"
    )
    for strength, rows in [(1, 200), (1, 1_000), (1, 10_000), (2, 1_000), (0.5, 1_000)]:
        found = selection(runs, rows, strength)
        print(
            f"| {strength} | {rows:,} | {found['none']:.1%} | {found['change']:+.2f} | "
            f"{found['lowered']:.1%} |",
            flush=True,
        )
    print(
        "\n| Chance of being right | Rows | Promise broken | Kept | Kept by MAPIE "
        "|\n|---|---|---|---|---|"
    )
    for shape in SHAPES:
        for rows in (1_000, 10_000):
            found = independent(runs, rows, shape)
            print(
                f"| {shape} | {rows:,} | {found['broken']:.1%} | {found['kept']:.1%} | "
                f"{found['mapie']:.1%} |",
                flush=True,
            )
    print("\n| Groups | True precision | 0.9 certified in |\n|---|---|---|")
    for groups, precision in [(20, 0.89), (50, 0.89), (1_000, 0.895), (200, 0.97), (1_000, 0.97)]:
        print(f"| {groups:,} | {precision} | {grouped(runs, groups, precision):.1%} |", flush=True)
    print("\nPaired intervals that hold a true difference of 0, at 1,000 rows:")
    print(", ".join(f"{name} {share:.1%}" for name, share in comparison(runs, 1_000).items()))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
