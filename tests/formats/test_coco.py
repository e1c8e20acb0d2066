import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from pytest import approx
from scenes import write_scenes

from calibrant import audit, read
from calibrant.calibrators import load


@pytest.mark.parametrize(("poses", "detections"), [(False, 260), (True, 50)])
@pytest.mark.parametrize("step", [0, 5])
def test_matches_agree_with_a_whole_pycocotools_evaluation(tmp_path, poses, detections, step):
    results, truth = write_scenes(tmp_path, 12, detections, 2, poses=poses)
    annotations = COCO(truth)
    oracle = COCOeval(
        annotations, annotations.loadRes(str(results)), "keypoints" if poses else "bbox"
    )
    oracle.evaluate()
    expected = {
        identity: bool(match)
        for scene in oracle.evalImgs
        if scene and scene["aRng"] == oracle.params.areaRng[0]
        for identity, match, ignored in zip(
            scene["dtIds"], scene["dtMatches"][step], scene["dtIgnore"][step], strict=True
        )
        if not ignored
    }
    rows = read(results, truth=truth, overlap=oracle.params.iouThrs[step])
    assert dict(rows.to_frame().select("result", "right").rows()) == expected
    assert len(rows.notes) == 2 and 0 < rows.predictions.outcome.mean() < 1


@pytest.mark.parametrize("seed", range(4))
def test_a_heap_of_tied_boxes_is_matched_as_pycocotools_does(tmp_path, seed):
    rng = np.random.default_rng(seed)

    def boxes(count):
        places = np.c_[rng.integers(3, size=(count, 2)), rng.integers(5, 8, (count, 2))].tolist()
        return [{"image_id": k % 9, "category_id": 1, "bbox": box} for k, box in enumerate(places)]

    objects = [
        box | {"id": k + 1, "area": 30, "iscrowd": int(rng.random() < 0.03)}
        for k, box in enumerate(boxes(120))
    ]
    found = [box | {"score": rng.integers(5) / 4} for box in boxes(200)]
    images, categories = [{"id": k} for k in range(9)], [{"id": 1, "name": "cat"}]
    results, truth = tmp_path / "results.json", tmp_path / "truth.json"
    truth.write_text(
        json.dumps({"info": {}, "images": images, "categories": categories, "annotations": objects})
    )
    results.write_text(json.dumps(found))
    oracle = COCOeval(annotations := COCO(truth), annotations.loadRes(str(results)), "bbox")
    oracle.evaluate()
    expected = {
        identity: bool(match)
        for scene in oracle.evalImgs[:9]
        for identity, match, ignored in zip(
            scene["dtIds"], scene["dtMatches"][2], scene["dtIgnore"][2], strict=True
        )
        if not ignored
    }
    rows = read(results, truth=truth, overlap=oracle.params.iouThrs[2]).to_frame()
    assert dict(rows.select("result", "right").rows()) == expected

    results.write_text(json.dumps([box | {"note": None} for box in found]))  # not plain boxes
    assert read(results, truth=truth, overlap=oracle.params.iouThrs[2]).to_frame().equals(rows)


@pytest.fixture
def one_box(tmp_path):
    def write(*changes):
        annotation = {"id": 0, "image_id": 0, "category_id": 0, "bbox": [0, 0, 10, 10]}
        truth = {
            "images": [{"id": 0}],
            "categories": [{"id": 0, "name": "cat"}],
            "annotations": [annotation],
        }
        (tmp_path / "truth.json").write_text(json.dumps(truth))
        result = {"image_id": 0, "category_id": 0, "bbox": [0, 0, 10, 8], "score": 0.9}
        (tmp_path / "results.json").write_text(json.dumps([result | change for change in changes]))
        return ["audit", "results.json", "--truth", "truth.json", "--json"]

    return write


def test_an_annotation_with_id_0_can_match(cli, one_box):
    assert cli(*one_box({})).json["metrics"]["accuracy"] == 1


def test_overlap_as_a_soft_label(cli, one_box):
    assert cli(*one_box({}), "--soft").json["metrics"]["ece"] == approx(0.1)
    assert cli(*one_box({"bbox": [0, 0, 10, 3]}), "--soft").json["metrics"]["accuracy"] == approx(
        0.3
    )
    # A duplicate has 0.
    assert cli(*one_box({}, {}), "--soft").json["metrics"]["accuracy"] == approx(0.4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 77}, "no image_id 77"),
        ({"category_id": "dog"}, "no category_id 'dog'"),
        ({"bbox": [1, 2]}, "bbox"),
        ({"bbox": [1, 2, 3, 1e300]}, "[1.0, 2.0, 3.0, 1e+300]"),
        ({"score": None}, "score"),
        ({"score": float("nan")}, "score"),
        ({"score": 1.8}, "--scale raw"),
    ],
)
def test_bad_results_are_refused_by_name(cli, one_box, change, message):
    ran = cli(*one_box({}, change))
    assert ran.code == 2 and "result 2" in ran.err and message in ran.err


def test_keypoints_trained_on_is_labelled_are_found_out(cli, tmp_path):
    results, truth = write_scenes(tmp_path, 150, 6, 1, poses=True)
    found = cli(
        "audit", results, "--truth", truth, "--match", "keypoint", "--by", "keypoint", "--json"
    ).json
    assert found["behaves_like"] == "present"
    assert {row["slice"] for row in found["slices"]} == {f"joint {j}" for j in range(17)}
    assert "17 keypoints" in cli("audit", results, "--truth", truth, "--sigmas", "0.1,0.1").err


@pytest.mark.parametrize("match", ["box", "keypoint"])
def test_from_coco_results_to_calibrated_coco_results(cli, tmp_path, match):
    results, truth = write_scenes(tmp_path, 100, 8, 2, poses=match == "keypoint")
    options = ["--truth", truth, "--match", match, "--json"]
    assert cli("calibrate", results, *options, "--method", "platt", "--out", "cal.json").code == 0
    assert cli("apply", "cal.json", results, "--out", "new.json").code == 0
    old, new = (
        list(COCO(truth).loadRes(str(path)).anns.values()) for path in (results, "new.json")
    )
    scores = (lambda r: r["keypoints"][2::3]) if match == "keypoint" else (lambda r: [r["score"]])
    assert np.ravel([scores(r) for r in new]) == approx(
        load("cal.json").predict(np.ravel([scores(r) for r in old]))
    )
    assert [r["bbox"] for r in new] == [r["bbox"] for r in old]
    assert cli("compare", results, "new.json", *options).json["differences"]["ece"] < -0.05
    assert cli("threshold", results, *options, "--precision", 0.2).json["threshold"] is not None


def test_recall_counts_the_objects_that_nothing_found(cli, tmp_path):
    results, truth = write_scenes(tmp_path, 60, 4, 2)
    (tmp_path / "half.json").write_text(json.dumps(json.loads(results.read_text())[::2]))
    objects = sum(not entry["iscrowd"] for entry in json.loads(truth.read_text())["annotations"])
    [effect] = cli(
        "compare", results, "half.json", "--truth", truth, "--cutoff", 0.3, "--json"
    ).json["decisions"]
    assert (
        effect["recall_b"] == approx(effect["realised_b"] / objects)
        and effect["recall_b"] < 0.7 * effect["recall_a"]
    )


def test_the_score_may_be_another_field_and_other_options_are_refused(cli, one_box):
    command = one_box({"quality": 0.6})
    assert cli(*command, "--score", "quality").json["metrics"]["ece"] == approx(0.4)
    assert 'no "missing"' in cli(*command, "--score", "missing").err
    for stray in (["--sigmas", "0.1"], ["--within", 2], ["--drop-missing"], ["--sheet", "a"]):
        assert f"{stray[0]} does not apply" in cli(*command, *stray).err


def test_python_has_the_matched_table(tmp_path):
    results, truth = write_scenes(tmp_path, 40, 8, 2)
    rows = read(results, truth=truth)
    table = rows.to_frame()
    assert {"result", "image", "class", "size", "score", "right", "overlap"} <= set(table.columns)
    slices = audit(rows, by="class").slices
    assert dict(slices.select("slice", "rows").rows()) == dict(table["class"].value_counts().rows())
