"""Generated COCO scenes, with crowds, duplicates and tied scores."""

import json
from pathlib import Path

import numpy as np


def write_scenes(
    folder: Path, images: int, detections: int, classes: int, *, poses: bool = False, seed: int = 0
) -> tuple[Path, Path]:
    """The results and the annotations. Each image has 7 objects and `detections` results."""
    rng, annotations, results = np.random.default_rng(seed), [], []
    for image in range(1, images + 1):
        boxes = np.hstack([rng.uniform(0, 300, (7, 2)), rng.uniform(10, 200, (7, 2))]).round()
        kinds, crowds = rng.integers(1, classes + 1, 7), rng.random(7) < 0.1
        points = boxes[:, None, :2] + boxes[:, None, 2:] * rng.random((7, 17, 2))
        flags = rng.integers(3, size=(7, 17, 1)) * (rng.random((7, 1, 1)) < 0.9)
        for i in range(7):
            entry = {
                "id": len(annotations) + 1,
                "image_id": image,
                "category_id": int(kinds[i]),
                "iscrowd": int(crowds[i]),
            }
            entry |= {"bbox": boxes[i].tolist(), "area": float(boxes[i, 2:].prod())}
            if poses:
                entry |= {
                    "keypoints": np.dstack([points, flags])[i].ravel().tolist(),
                    "num_keypoints": int((flags[i] > 0).sum()),
                }
            annotations.append(entry)
        source, blur = rng.integers(7, size=detections), rng.uniform(0, 0.35, detections)
        found = np.abs(
            boxes[source]
            + blur[:, None] * np.tile(boxes[source, 2:], 2) * rng.normal(size=(detections, 4))
        ).round(1)
        kind = np.where(
            rng.random(detections) < 0.6, kinds[source], rng.integers(1, classes + 1, detections)
        )
        scores = (1 - blur * 2 - rng.uniform(0, 0.3, detections)).round(2)
        for i in range(detections):
            entry = {"image_id": image, "category_id": int(kind[i]), "score": float(scores[i])}
            if poses:
                guess = points[source[i]] + 60 * blur[i] * rng.normal(size=(17, 2))
                entry["keypoints"] = (
                    np.c_[guess, np.where(flags[source[i]] > 0, 0.99, 0.01)].ravel().tolist()
                )
            else:
                entry["bbox"] = found[i].tolist()
            results.append(entry)
    categories = [
        {"id": k, "name": f"class {k}", "keypoints": [f"joint {j}" for j in range(17)]}
        for k in range(1, classes + 1)
    ]
    truth = {
        "info": {},
        "images": [{"id": i} for i in range(1, images + 1)],
        "categories": categories,
        "annotations": annotations,
    }
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "truth.json").write_text(json.dumps(truth))
    return folder / "results.json", folder / "truth.json"
