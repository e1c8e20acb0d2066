"""The default study's training beside a plain loop, on the CPU or on a GPU.

PYTHONPATH=src python benchmarks/training.py [--device cuda] [--steps 4000] [--sets 1]

It needs only torch, NumPy and pydantic. The plain loop trains the default recipe, which shows the
trainer's own gain, and then the wider one, which shows the recipe's. With --sets, it checks that
many sets of three seeds against the experiment's published figures.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from plain_loop import train_plainly

from calibrant import metrics
from calibrant.conf.recipe import Job, Recipe, Train
from calibrant.numerics.arrays import cores
from calibrant.runtime.tuning import take_over_process
from calibrant.study.predict import predict
from calibrant.study.training import devices, trainer
from calibrant.study.training.sources import sample, source_of

VARIANTS = ("present", "visible", "quality")
WIDER = {"batch": 128, "rate": 2e-3, "width": 16}
OF_ALL = {"good_rate": (0.455, 0.49), "error_visible": (0, 1), "error_removed": (9.4, 10.2)}
ACCEPTED = {
    "present": OF_ALL | {"confidence": (0.999, 1), "ece": (0.51, 0.55)},
    "visible": OF_ALL
    | {"on_visible": (0.8, 0.86), "on_removed": (0.22, 0.28)}
    | {"auroc_visible": (0.95, 0.99), "ece": (0.11, 0.15)},
    "quality": OF_ALL | {"on_removed": (0.035, 0.065), "ece": (0.025, 0.055)},
}


def study(steps: int, device: str, seeds: range = range(3), **train: float) -> list[Job]:
    recipe = Recipe(train=Train(steps=steps, device=device, **train))
    return [Job(recipe, variant, seed) for variant in VARIANTS for seed in seeds]


def tuned(jobs: list[Job]) -> tuple[float, dict[Job, trainer.Trained]]:
    """As the flow does it, but on one GPU at most."""
    start = time.perf_counter()
    stacks = devices.plan(jobs, min(1, torch.cuda.device_count()), cores())
    with ThreadPoolExecutor(cores()) as pool:
        results = [result for stack in pool.map(trainer.train, stacks) for result in stack]
    return time.perf_counter() - start, dict(
        zip((j for s in stacks for j in s), results, strict=True)
    )


def figures(job: Job, network: trainer.Trained) -> dict[str, float]:
    columns = predict(job, network.weights, [sample(source_of(job.recipe.data), "test", 20_000)])
    logit, error, visible = columns["logit"], columns["error"], columns["visible"]
    good, confidence = error < 2, torch.tensor(logit).double().sigmoid().numpy()
    return {
        "good_rate": good.mean(),
        "error_visible": np.median(error[visible]),
        "error_removed": error[~visible].mean(),
        "confidence": confidence.mean(),
        "on_visible": confidence[visible].mean(),
        "on_removed": confidence[~visible].mean(),
        "auroc_visible": metrics.auroc(good[visible], logit[visible], scale="logit"),
        "ece": metrics.ece(good, logit, scale="logit"),
    }


def check_figures(trained: dict[Job, trainer.Trained]) -> None:
    """Each set of three seeds gives a mean, and each mean must be in its range."""
    for variant, ranges in ACCEPTED.items():
        jobs = sorted((job for job in trained if job.variant == variant), key=lambda job: job.seed)
        found = [figures(job, trained[job]) for job in jobs]
        for name, (low, high) in ranges.items():
            means = np.reshape([own[name] for own in found], (-1, 3)).mean(1)
            outside = ((means < low) | (means > high)).sum()
            print(f"{variant} {name}: {means.min():.4f} to {means.max():.4f}, {outside} outside")


def plainly(jobs: list[Job], device: torch.device) -> float:
    start = time.perf_counter()
    for job in jobs:
        train_plainly(job, device)
    return time.perf_counter() - start


def main(steps: int, name: str, sets: int) -> None:
    device, jobs = torch.device(name), study(steps, name)
    # The plain loop goes first: the trainer tunes the process's threads and memory allocator.
    plainly(study(20, name)[:1] + study(20, name, **WIDER)[:1], device)
    plain, wider = plainly(jobs, device), plainly(study(steps, name, **WIDER), device)
    take_over_process()
    tuned(study(10, name))
    seconds, trained = tuned(jobs)
    print(f"{devices.describe(device)}, {cores()} cores, {trained[jobs[0]].precision}")
    print(
        f"9 networks × {steps:,} steps: plain {plain:.1f} s, Calibrant {seconds:.1f} s, "
        f"{plain / seconds:.1f}×"
    )
    on_wider = tuned(study(steps, name, **WIDER))[0]
    print(f"Wider: plain {wider:.1f} s, Calibrant {on_wider:.1f} s, {wider / on_wider:.1f}×")
    if sets:
        seconds, trained = tuned(study(steps, name, range(3 * sets)))
        print(f"{len(trained)} networks: {seconds:.1f} s")
        check_figures(trained)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4_000)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--sets", type=int, default=0)
    arguments = parser.parse_args()
    main(arguments.steps, arguments.device, arguments.sets)
