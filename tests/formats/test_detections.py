"""Masks, LVIS, YOLO's folders, and ids that are not the annotations' own."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pytest import approx
from scenes import write_scenes

import calibrant
from calibrant import InputError

SIDE = 640, 800


def load(path):
    return json.loads(Path(path).read_text())


def save(name, document):
    Path(name).write_text(json.dumps(document))
    return name


def audit(results, truth, **options):
    return calibrant.audit(calibrant.read(results, truth=truth, **options))


def oracle(results, truth, kind):
    annotations = COCO(truth)
    evaluation = COCOeval(annotations, annotations.loadRes(str(results)), kind)
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation


@pytest.fixture
def scenes(tmp_path):
    """With named images that have a size, and no crowds, which YOLO cannot mark."""
    results, truth = map(load, write_scenes(tmp_path, 40, 12, 3))
    for image in truth["images"]:
        image |= {"file_name": f"val/shot_{image['id']}.jpg", "width": SIDE[0], "height": SIDE[1]}
    for own in truth["annotations"]:  # off the grid, so that no overlap is exactly a threshold
        own |= {"iscrowd": 0, "bbox": [value + 0.0137 for value in own["bbox"]]}
    # AP breaks a tie by the images' order, which differs between the formats.
    results = [
        own | {"score": 0.99 * own["score"] + 1e-6 * (n + 1)} for n, own in enumerate(results)
    ]
    save("results.json", results), save("truth.json", truth)
    return results, truth, audit("results.json", "truth.json")


def as_yolo(folder, records):
    Path(folder).mkdir(parents=True)
    for own in records:
        x, y, width, height = np.divide(own["bbox"], SIDE * 2)
        words = [own["category_id"] - 1, x + width / 2, y + height / 2, width, height]
        with Path(folder, f"shot_{own['image_id']}.txt").open("a") as file:
            print(*words, *[own["score"]] if "score" in own else [], file=file)
    return folder


def assert_same(found, expected):
    assert found.rows == expected.rows
    for name in ("ece", "precision", "ap", "laece"):
        assert found.metrics[name] == approx(expected.metrics[name])


@pytest.mark.parametrize("poses", [False, True])
def test_ap_and_overlaps_are_pycocotools(tmp_path, poses):
    results, truth = write_scenes(tmp_path, 15, 50 if poses else 260, 2, poses=poses)
    expected, found = (
        oracle(results, truth, "keypoints" if poses else "bbox"),
        audit(results, truth),
    )
    assert found.metrics["ap"] == approx(expected.stats[0])
    overlaps = {}
    for scene in expected.evalImgs:
        if scene and scene["aRng"] == expected.params.areaRng[0]:
            ious = expected.ious[scene["image_id"], scene["category_id"]]
            for row, (own, match) in enumerate(
                zip(scene["dtIds"], scene["dtMatches"][0], strict=True)
            ):
                overlaps[own] = match and ious[row, sorted(scene["gtIds"]).index(match)]
    right = found.dataset.to_frame().filter("right")
    assert right["overlap"].to_list() == approx([overlaps[own] for own in right["result"]])


def test_laece_and_precision_before_and_after(scenes, cli):
    found = scenes[2]
    table, errors = found.dataset.to_frame(), []
    for own in table.partition_by("class"):
        score, target = own["score"].to_numpy(), (own["overlap"] * own["right"]).to_numpy()
        bins = np.ceil(np.round(25 * score, 9)).clip(1)
        errors.append(sum(abs((score - target)[bins == b].sum()) for b in set(bins)) / len(own))
    assert found.metrics["laece"] == approx(np.mean(errors))
    assert (found.metrics["d_ece"], found.metrics["precision"]) == approx(
        (found.metrics["ece"], table["right"].mean())
    )
    assert "precision" in repr(found) and "accuracy" not in repr(found)

    options = ["--truth", "truth.json", "--method", "isotonic", "--out", "cal.json", "--json"]
    fitted = cli("calibrate", "results.json", *options, "--fail-if", "ap<0.001").json
    cli("apply", "cal.json", "results.json", "--out", "new.json")
    assert fitted["before"]["ap"] == found.metrics["ap"] != fitted["after"]["ap"]
    assert fitted["after"]["ap"] == approx(oracle("new.json", "truth.json", "bbox").stats[0])
    assert fitted["after"]["d_ece"] < fitted["before"]["d_ece"] / 2


def test_masks_are_judged_as_masks(scenes, cli):
    results, truth, as_boxes = scenes

    def triangle(box, flip):
        x, y, width, height = box
        return [[x, y + height, x + width, y + height, x + flip * width, y]]

    for own in truth["annotations"]:
        own["segmentation"] = triangle(own["bbox"], 0)
    for place, own in enumerate(results):
        [runs] = mask.frPyObjects(triangle(own["bbox"], place % 2), *SIDE[::-1])
        own["segmentation"] = runs | {"counts": runs["counts"].decode()}
    found = audit(save("masks.json", results), save("outlines.json", truth))
    assert found.metrics["ap"] == approx(oracle("masks.json", "outlines.json", "segm").stats[0])
    assert found.metrics["precision"] < 0.8 * as_boxes.metrics["precision"]
    assert_same(audit("masks.json", "outlines.json", match="box"), as_boxes)
    bare = [{key: value for key, value in own.items() if key != "bbox"} for own in results]
    assert_same(audit(save("bare.json", bare), "outlines.json"), found)
    assert "--match box" in cli("audit", "masks.json", "--truth", "truth.json").err


def test_lvis_judges_only_the_classes_that_were_looked_for():
    box, elsewhere = [0, 0, 10, 10], [50, 50, 10, 10]
    truth = {
        "images": [{"id": 1, "neg_category_ids": [2], "not_exhaustive_category_ids": [4]}],
        "categories": [{"id": n} for n in (1, 2, 3, 4)],
        "annotations": [{"id": n, "image_id": 1, "category_id": n, "bbox": box} for n in (1, 4)],
    }
    guesses = [(1, box), (1, elsewhere), (2, box), (3, box), (4, elsewhere), (4, box)]
    results = [
        {"image_id": 1, "category_id": n, "bbox": b, "score": 0.9 - i / 10}
        for i, (n, b) in enumerate(guesses)
    ]
    found = audit(save("results.json", results), save("lvis.json", truth))
    judged = found.dataset.to_frame().select("result", "right").rows()
    assert judged == [(1, True), (2, False), (3, False), (6, True)] and found.metrics[
        "ap"
    ] == approx(1)
    assert sum("as LVIS does" in note for note in found.notes) == 2


def test_yolo_folders_beside_each_other_and_beside_coco(scenes):
    results, truth, expected = scenes
    ours, theirs = as_yolo("run/labels", results), as_yolo("data/labels/val", truth["annotations"])
    assert_same(audit("run", theirs), expected)
    assert_same(audit(ours, "truth.json"), expected)
    named = [
        own | {"image_id": f"shot_{own['image_id']}", "category_id": own["category_id"] - 1}
        for own in results
    ]
    with pytest.raises(InputError, match=r"no image .* in .*data/images/val"):
        audit(save("predictions.json", named), theirs)
    Path("data/images/val").mkdir(parents=True)
    for image in truth["images"]:
        Image.new("1", SIDE).save(f"data/images/val/shot_{image['id']}.png")
    assert_same(audit("predictions.json", theirs), expected)

    Path(theirs, "shot_1.txt").unlink()
    found = audit(ours, theirs)
    assert not found.dataset.to_frame().filter(image="shot_1")["right"].any()
    assert "1 image with no file of labels taken as empty." in found.notes


def test_from_a_yolo_folder_to_a_calibrated_one(scenes, cli):
    results, truth, _ = scenes
    results = [own | {"score": own["score"] ** own["category_id"] ** 2} for own in results]
    ours, theirs = as_yolo("ours", results), as_yolo("theirs", truth["annotations"])
    Path(theirs, "classes.txt").write_text("fig\nlime\nplum\n")
    fitted = cli(
        "calibrate", ours, "--truth", theirs, "--by", "class", "--out", "cal.json", "--json"
    ).json
    assert (
        fitted["inputs"] == ["class"] and cli("apply", "cal.json", ours, "--out", "new").code == 0
    )
    assert_same(audit("new", theirs), audit(ours, theirs, calibrator="cal.json"))
    before, after = (
        [line.split()[:5] for line in Path(f, "shot_3.txt").read_text().splitlines()]
        for f in (ours, "new")
    )
    assert before == after
    for out in (theirs, ours, "new"):
        assert "would be lost" in cli("apply", "cal.json", ours, "--out", out).err
    assert "another way" in cli("apply", "cal.json", "results.json", "--out", "new.json").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.2 0.2", "save_conf=True"),
        ("0 320 200 40 40 0.9", "shares of its image"),
        ("0.5 0.5 0.2 0.2 0.9 1", "whole number"),
        ("cat 0.5 0.5 0.2 0.2 0.9", "must be numbers"),
        ("0 0.1 0.1 0.2 0.2 0.3 0.1 0.9", "Outlines"),
    ],
)
def test_a_bad_yolo_line_is_named(scenes, line, message):
    Path(as_yolo("ours", scenes[0]), "shot_2.txt").write_text(f"\n{line}\n")
    with pytest.raises(InputError, match=rf"shot_2\.txt, line 2: .*{message}"):
        audit("ours", "truth.json")


def test_images_by_their_stems_and_classes_that_were_not_annotated(scenes):
    results, truth, expected = scenes
    stems = [own | {"image_id": f"shot_{own['image_id']}"} for own in results]
    found = audit(save("stems.json", [*stems, stems[0] | {"category_id": 9}]), "truth.json")
    assert_same(found, expected)
    assert "Left out 1 detection of classes that the annotations do not list." in found.notes
    # Files numbered 1 to 40, whose images have those ids in another order.
    for image in truth["images"]:
        image["file_name"] = f"{41 - image['id']:06}.jpg"
    numbered = [own | {"image_id": 41 - own["image_id"]} for own in results]
    assert_same(audit(save("numbered.json", numbered), save("other.json", truth)), expected)
    assert_same(audit("results.json", "other.json"), expected)


@pytest.mark.parametrize("slip", [-1, 1])
def test_class_ids_that_are_one_off(scenes, slip):
    results, _, expected = scenes
    save("off.json", [own | {"category_id": own["category_id"] + slip} for own in results])
    with pytest.raises(InputError, match=f"Pass --class-offset {-slip}"):
        audit("off.json", "truth.json")
    assert_same(audit("off.json", "truth.json", class_offset=-slip), expected)


def test_classes_counted_in_order_where_the_ids_have_gaps(scenes):
    _, truth, expected = scenes
    truth["categories"][2]["id"] = 7
    for own in truth["annotations"]:
        own["category_id"] = {3: 7}.get(own["category_id"], own["category_id"])
    with pytest.raises(InputError, match="its ids have gaps"):
        audit("results.json", save("gaps.json", truth))
    assert_same(audit(as_yolo("ours", scenes[0]), "gaps.json"), expected)


def test_keypoints_whose_third_values_are_flags(tmp_path):
    results, truth = write_scenes(tmp_path, 5, 4, 1, poses=True)
    records = load(results)
    for own in records:
        own["keypoints"][2::3] = [1] * 17
    with pytest.raises(InputError, match=r"third value .* is 1"):
        audit(save("flags.json", records), truth, match="keypoint")


def test_two_detectors_are_paired_by_image(scenes, cli):
    nearly = [own | {"score": own["score"] * 0.9} for own in scenes[0] if own["image_id"] != 7][
        ::-1
    ]
    found = cli(
        "compare", "results.json", save("b.json", nearly), "--truth", "truth.json", "--json"
    ).json
    alone = np.ptp(scenes[2].intervals["precision"])
    assert found["paired"] and np.ptp(found["intervals"]["precision"]) < alone / 3
    assert found["differences"]["ap"] < 0


def test_a_calibrator_of_classes_refuses_other_numbers_for_them(scenes, cli):
    results = [own | {"score": own["score"] ** own["category_id"] ** 2} for own in scenes[0]]
    cli(
        "calibrate",
        save("ours.json", results),
        "--truth",
        "truth.json",
        "--by",
        "class",
        "--out",
        "cal.json",
    )
    save("off.json", [own | {"category_id": own["category_id"] - 1} for own in results])
    assert "from 0" in cli("apply", "cal.json", "off.json", "--out", "new.json").err
    save("more.json", [*results, results[0] | {"category_id": 9}])
    assert "never saw" in cli("apply", "cal.json", "more.json", "--out", "new.json").out
    found = audit(save("some.json", results[:120]), "truth.json")
    assert "30 of the 40 annotated images have no result" in found.notes[0]
