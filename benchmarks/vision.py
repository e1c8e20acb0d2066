"""Whole audits of a detector's boxes and of segmentation maps, each beside its peer's bare ECE.

python benchmarks/vision.py [boxes] [maps]

Each figure is the best of three whole processes. The maps take 4 GB on disk, and need torchmetrics.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from scenes import write_scenes
from timing import CALIBRANT, Run, command, heading, row

HOTCOCO = """
import sys, hotcoco
truth = hotcoco.COCO(sys.argv[2])
evaluation = hotcoco.COCOeval(truth, truth.load_res(sys.argv[1]), "bbox")
evaluation.evaluate()
print(evaluation.calibration()["ece"])
"""
TORCHMETRICS = """
import sys, numpy, torch
from torchmetrics.classification import MulticlassCalibrationError
metric = MulticlassCalibrationError(19, n_bins=10, ignore_index=255)
labels = numpy.load(sys.argv[2])
for image in range(len(labels)):
    scores = numpy.load(sys.argv[1], mmap_mode="c")[image : image + 1]
    metric.update(torch.from_numpy(scores), torch.from_numpy(labels[image : image + 1]).long())
print(metric.compute().item())
"""


def write_maps(folder: Path, images: int = 100) -> tuple[Path, Path]:
    """Patches of one class, whose scores are sure inside and unsure near their edges."""
    rng, shape = np.random.default_rng(0), (19, 512, 1_024)
    paths = folder / "scores.npy", folder / "labels.npy"
    scores = np.lib.format.open_memmap(paths[0], "w+", np.float32, (images, *shape))
    labels = np.empty((images, *shape[1:]), np.uint8)
    for image in range(images):
        patches = rng.standard_normal((19, 16, 32), np.float32).repeat(32, 1).repeat(32, 2)
        logits = 6 * patches + rng.standard_normal(shape, np.float32)
        noise = -np.log(rng.standard_exponential(shape, np.float32) + 1e-30)
        labels[image] = np.where(rng.random(shape[1:]) < 0.1, 255, (0.8 * logits + noise).argmax(0))
        odds = np.exp(logits - logits.max(0))
        scores[image] = odds / odds.sum(0)
    np.save(paths[1], labels)
    return paths


def best(*arguments: object, program: list[str] = CALIBRANT) -> Run:
    return min(command(*arguments, program=program) for _ in range(3))


def beside(job: str, peer: str, script: str, files: tuple[Path, Path], *options: object) -> None:
    ours = best("audit", files[0], *options, "--json")
    theirs = best(*files, program=[os.environ.get("PEERS", sys.executable), "-c", script])
    figures = (
        f"{ours.seconds:.2f} s, {ours.gigabytes:.2f} GB",
        f"{peer}: {theirs.seconds:.2f} s, {theirs.gigabytes:.2f} GB",
    )
    difference = abs(json.loads(ours.out)["metrics"]["ece"] - float(theirs.out))
    row(job, *figures, f"{ours.seconds / theirs.seconds:.2f}", f"{difference:.0e}")


if __name__ == "__main__":
    heading(
        ["Audit", "Calibrant", "The peer's bare ECE", "Time, ours over theirs", "ECEs differ by"]
    )
    for name in sys.argv[1:] or ["boxes", "maps"]:
        with tempfile.TemporaryDirectory() as scratch:
            if name == "boxes":
                files = write_scenes(Path(scratch), 5_000, 100, 80)
                beside("500,000 boxes", "hotcoco", HOTCOCO, files, "--truth", files[1])
            else:
                files = write_maps(Path(scratch))
                options = "--label", files[1], "--ignore", 255
                beside(
                    "100 maps of 19 × 512 × 1,024", "torchmetrics", TORCHMETRICS, files, *options
                )
