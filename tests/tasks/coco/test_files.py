"""Ground truth and results as people save them, and as they get them wrong."""

import gzip
import json

import pytest

from coco_support import SCAN_EVERYTHING, dataset, reference, result, save, scene, score
from gridrank.coco import evaluate
from gridrank.errors import InputError
from gridrank.tasks.registry import open_task

BOX = [10, 20, 30, 10]


def with_ids(document, spell):
    if isinstance(document, list):
        return [with_ids(item, spell) for item in document]
    if not isinstance(document, dict):
        return document
    whole = ("id", "image_id", "category_id", "iscrowd", "width", "height")
    return {k: spell(v) if k in whole else with_ids(v, spell) for k, v in document.items()}


EITHER = {
    "bom": lambda d: json.dumps(d).encode("utf-8-sig"),
    "utf-16": lambda d: json.dumps(d).encode("utf-16"),
    "gzip": lambda d: gzip.compress(json.dumps(d).encode()),
    "pretty": lambda d: json.dumps(d, indent="\t", sort_keys=True).replace("\n", "\r\n").encode(),
    "text ids": lambda d: json.dumps(with_ids(d, str)).encode(),
    "float ids": lambda d: json.dumps(with_ids(d, float)).encode(),
}
RESULTS = {
    "lines": lambda d: "".join(json.dumps(record) + "\n" for record in d).encode(),
    "wrapped": lambda d: json.dumps({"model": "x", "boxes": d}).encode(),
    "as a dataset": lambda d: json.dumps({"images": [], "annotations": d}).encode(),
    "unused NaN": lambda d: json.dumps([record | {"loss": float("nan")} for record in d]).encode(),
}


@pytest.mark.long
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("form", EITHER | RESULTS)
def test_every_form_gives_the_clean_files_result(tmp_path, iou_type, form):
    truth, results = scene(5, iou_type, images=15)
    gt, dt = tmp_path / "vérité [1].json", tmp_path / "my results.json"
    gt.write_bytes(EITHER.get(form, EITHER["bom"])(truth))
    dt.write_bytes((EITHER | RESULTS)[form](results))
    with SCAN_EVERYTHING:
        assert evaluate(gt, dt, iou_type=iou_type).stats == reference(truth, results, iou_type)
    clean = open_task(iou_type, save(tmp_path, "gt.json", truth))
    assert open_task(iou_type, gt).labels_digest(None) == clean.labels_digest(None)


def test_one_line_of_json_lines():
    assert score(dataset({"bbox": BOX}), result(BOX)).metrics["ar_1"] == 1


@pytest.mark.parametrize(
    ("iou_type", "change", "matters"),
    [
        ("bbox", {"id": 99}, False),
        ("bbox", {"segmentation": [[0, 0, 9, 9, 0, 9]]}, False),
        ("segm", {"segmentation": [[0, 0, 9, 9, 0, 9]]}, True),
        ("keypoints", {"keypoints": [2, 1, 2] * 17}, True),
        ("bbox", {"bbox": [10, 20, 30, 11]}, True),
        ("bbox", {"area": 5}, True),
        ("bbox", {"iscrowd": 1}, True),
        ("bbox", {"ignore": 1}, True),
        ("bbox", {"image_id": 2}, True),
        ("bbox", {"category_id": 2}, True),
    ],
)
def test_the_labels_digest_follows_what_can_change_a_score(tmp_path, iou_type, change, matters):
    usual = {"bbox": BOX, "segmentation": [[0, 0, 5, 5, 0, 5]], "keypoints": [1, 1, 2] * 17}
    before, after = (
        open_task(
            iou_type, save(tmp_path, "gt", dataset(annotation, images=(1, 2), categories=(1, 2)))
        )
        for annotation in (usual, usual | change)
    )
    assert (before.labels_digest(None) != after.labels_digest(None)) == matters


GOOD = dataset({"bbox": BOX})


@pytest.mark.parametrize(
    ("truth", "iou_type", "message"),
    [
        ([result(BOX)], "bbox", "Is it a file of results"),
        ({"images": [], "categories": []}, "bbox", "there is no 'annotations'"),
        (GOOD | {"images": []}, "bbox", "no images"),
        (GOOD | {"categories": []}, "bbox", "no categories"),
        (GOOD | {"images": [{"id": 1.5}]}, "bbox", r"images\[0\]: 1.5 cannot be an id"),
        (GOOD | {"images": [{"id": 1}, {"id": "1", "width": 5}]}, "bbox", "another image"),
        (GOOD | {"categories": [{"id": 1, "name": n} for n in "ab"]}, "bbox", "both 'a', 'b'"),
        (dataset({"bbox": [*BOX, 5]}), "bbox", r"annotations\[0\] \(id 1\): bbox is \[10"),
        (dataset({"bbox": BOX, "area": float("nan")}), "bbox", "area is nan"),
        (dataset({"bbox": BOX, "category_id": "car"}), "bbox", r"\[0\].category_id.*Found 'car'"),
        (GOOD, "segm", "no annotation has a segmentation"),
        (GOOD, "keypoints", "no annotation has keypoints"),
        (dataset({"bbox": BOX, "keypoints": [1, 2]}), "keypoints", "keypoints has 2 numbers"),
    ],
)
def test_bad_ground_truth_is_named(truth, iou_type, message):
    with pytest.raises(InputError, match=rf"gt\.json.*{message}"):
        score(truth, [], iou_type)


@pytest.mark.parametrize(
    ("results", "message"),
    [
        ({"a": [], "b": []}, "an object with 'a', 'b'"),
        (GOOD, "is COCO ground truth, in the place of predictions"),
        ([{"image_id": 1, "category_id": 1}], r"results\[0\]: .*missing required field score"),
        ([{"category_id": 1, "score": 1}], r"results\[0\]: there is no image_id"),
        ([result(BOX), result()], r"results\[1\]: there is no bbox"),
        ([result(BOX[:3])], r"bbox is \[10.0, 20.0, 30.0\]"),
        ([result(BOX, category_id=1.5)], r"category_id.*Found 1.5"),
        ([result(BOX, image_id=True)], r"image_id.*Found True"),
        ([result(BOX, image_id=n) for n in (1, 8, 9)], "and 1 more: unknown image_id 8, 9"),
    ],
)
def test_bad_results_are_named(results, message):
    with pytest.raises(InputError, match=rf"dt\.json.*{message}"):
        score(GOOD, results)


def test_a_cut_off_file_is_named(tmp_path):
    dt = tmp_path / "dt.json"
    dt.write_text(json.dumps([result(BOX)] * 2)[:-20])
    with pytest.raises(InputError, match=r"dt.json, line 1.*Is the file complete"):
        evaluate(save(tmp_path, "gt.json", GOOD), dt, iou_type="bbox")


def test_annotations_of_unlisted_images_and_categories_are_left_out(caplog):
    strays = {"bbox": BOX, "image_id": 5}, {"bbox": BOX, "category_id": 6}
    assert score(dataset({"bbox": BOX}, *strays), [result(BOX)]).metrics["ar_100"] == 1
    assert "not among the images: 5" in caplog.text
    assert "not among the categories: 6" in caplog.text
