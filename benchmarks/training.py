"""The default study's training beside a plain loop, on the CPU or on a GPU.

PYTHONPATH=src python benchmarks/training.py [--device cuda] [--steps 4000]

It needs only torch, NumPy and pydantic. On a GPU it also times 90 networks, and checks the
figures against the same networks trained on the CPU.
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
from calibrant.study.training.images import held_out

VARIANTS = ("present", "visible", "quality")


def study(steps: int, device: str, seeds: int = 3) -> list[Job]:
    recipe = Recipe(train=Train(steps=steps, device=device))
    return [Job(recipe, variant, seed) for variant in VARIANTS for seed in range(seeds)]


def tuned(jobs: list[Job]) -> tuple[float, dict[Job, trainer.Trained]]:
    """As the flow does it, but on one GPU at most."""
    start = time.perf_counter()
    stacks = devices.plan(jobs, min(1, torch.cuda.device_count()), cores())
    with ThreadPoolExecutor(cores()) as pool:
        results = [result for stack in pool.map(trainer.train, stacks) for result in stack]
    return time.perf_counter() - start, dict(
        zip((j for s in stacks for j in s), results, strict=True)
    )


def figures(trained: dict[Job, trainer.Trained]) -> np.ndarray:
    """Each variant's good rate and ECE, as means over seeds."""
    found = {variant: [] for variant in VARIANTS}
    images = held_out(Recipe().data, 20_000, "test")
    for job, network in trained.items():
        columns = predict(job, network.weights, images)
        good = columns["error"] < 2
        found[job.variant].append([good.mean(), metrics.ece(good, columns["logit"], scale="logit")])
    return np.array([np.mean(values, 0) for values in found.values()])


def main(steps: int, name: str) -> None:
    device, jobs = torch.device(name), study(steps, name)
    # The plain loop goes first: the trainer tunes the process's threads and memory allocator.
    train_plainly(study(20, name)[0], device)
    start = time.perf_counter()
    for job in jobs:
        train_plainly(job, device)
    plain = time.perf_counter() - start
    take_over_process()
    tuned(study(10, name))
    seconds, trained = tuned(jobs)
    print(f"{devices.describe(device)}, {cores()} cores, {trained[jobs[0]].precision}")
    print(
        f"9 networks × {steps:,} steps: plain {plain:.1f} s, Calibrant {seconds:.1f} s, "
        f"{plain / seconds:.1f}×"
    )
    print(
        f"Good rate and ECE of {', '.join(VARIANTS)}: "
        f"{(found := figures(trained)).round(3).tolist()}"
    )
    if device.type == "cuda":
        print(f"90 networks take {tuned(study(steps, name, 30))[0] / seconds:.1f}× the time of 9")
        difference = np.abs(found - figures(tuned(study(steps, "cpu"))[1])).max()
        print(f"The largest difference from the CPU's figures is {difference:.4f}")
        assert difference < 0.02, "CUDA and the CPU disagree"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=4_000)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    main(arguments.steps, arguments.device)
