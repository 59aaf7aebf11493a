"""Valid files that would give a wrong number if they were taken at face value."""

from unittest import mock

import numpy as np
import pytest

from coco_support import dataset, reference, result, save, score, task_and_rows
from gridrank.coco import evaluate
from gridrank.errors import InputError
from gridrank.tasks.registry import open_task

ONE = pytest.approx(1)
FILES = [3, 1, 2, 5, 4, 6, 8, 7]
NAMES = ["cat", "dog"]


def box(file):
    return [10 + 30 * file, 10, 25, 25]


def pets(first=1):
    """Image n is the nth of FILES, and each file has its own box."""
    objects = [
        {"bbox": box(file), "image_id": image, "category_id": file % 2 + first}
        for image, file in enumerate(FILES, 1)
    ]
    truth = dataset(*objects, images=range(1, 9), size=(100, 300))
    truth["categories"] = [{"id": n, "name": name} for n, name in enumerate(NAMES, first)]
    for image, file in zip(truth["images"], FILES, strict=True):
        image["file_name"] = f"{file:04}.jpg"
    return truth


def perfect(shift=0):
    return [result(box(f), f / 10, n, f % 2 + 1 + shift) for n, f in enumerate(FILES, 1)]


BY_FILE = [result(box(f), f / 10, f, f % 2 + 1) for f in FILES]
SWAPPED = [found | {"category_id": 3 - found["category_id"]} for found in perfect()]
OWN_IDS = {
    "file_name": [r | {"file_name": f"/data/{r['image_id']:04}.png"} for r in BY_FILE],
    "name as id": [r | {"image_id": f"{r['image_id']:04}.jpg"} for r in BY_FILE],
    "images": {
        "annotations": BY_FILE,
        "images": [{"id": f, "file_name": f"{f:04}.jpg"} for f in FILES],
    },
    "categories": {
        "annotations": SWAPPED,
        "categories": [{"id": 1, "name": "Dog"}, {"id": 2, "name": "cat"}],
    },
    "category_name": [r | {"category_name": NAMES[2 - r["category_id"]]} for r in SWAPPED],
}


def reading_key(folder, results):
    task = open_task("bbox", save(folder, "gt.json", pets()))
    return task.reading_key(save(folder, "dt.json", results), lambda _, find_out: find_out())


@pytest.mark.parametrize("kind", OWN_IDS)
def test_names_overrule_ids_and_move_the_bundles_key(tmp_path, kind):
    assert score(pets(), OWN_IDS[kind]).metrics["ap"] == ONE
    assert reading_key(tmp_path, OWN_IDS[kind])
    with mock.patch("gridrank.tasks.coco.result_formats.SCAN_FROM_BYTES", 0):
        assert reading_key(tmp_path, OWN_IDS[kind])
    assert evaluate(tmp_path / "gt.json", tmp_path / "dt.json", iou_type="bbox").stats[0] == ONE


def test_the_scanner_itself_reads_names():
    with mock.patch("gridrank.tasks.coco.results._check_images") as general_way:
        assert score(pets(), OWN_IDS["file_name"] * 2).metrics["ar_100"] == 1
    general_way.assert_not_called()


def test_names_that_agree_or_are_all_different_keep_the_ids_and_the_key(tmp_path, caplog):
    agreeing = [r | {"file_name": f"{f:04}.jpg"} for r, f in zip(perfect(), FILES, strict=True)]
    renamed = [r | {"file_name": f"copy {r['image_id']}.jpg"} for r in perfect()]
    for results in (perfect(), agreeing, renamed):
        assert caplog.text == ""
        assert reading_key(tmp_path, results) is None
        assert score(pets(), results).metrics["ap"] == ONE
    assert "The ids decide for 8 images" in caplog.text


def test_own_ids_on_a_file_that_the_ground_truth_lacks_are_refused(tmp_path):
    results = [*OWN_IDS["file_name"], result(box(1), file_name="other.jpg")]
    with pytest.raises(InputError, match=r"has no file 'other\.jpg'"):
        score(pets(), results)
    assert reading_key(tmp_path, results)


def test_file_names_say_nothing_if_the_ground_truth_has_none():
    truth = pets()
    for image in truth["images"]:
        del image["file_name"]
    results = [r | {"file_name": f"{f}.jpg"} for r, f in zip(perfect(), FILES, strict=True)]
    assert score(truth, results).metrics["ap"] == ONE


def test_a_class_that_the_ground_truth_lacks_is_left_out_when_joined_by_name(caplog):
    results = [*OWN_IDS["category_name"], result(box(3), 1, category_id=2, category_name="bird")]
    summary = score(pets(), results)
    assert (summary.metrics["ap"], summary.n_detections) == (ONE, 8)
    assert "detections of 'bird' are left out" in caplog.text


def test_classes_in_another_order_are_noticed_and_named(caplog):
    assert score(pets(), SWAPPED).metrics["ap"] == 0
    assert "'cat' on 'dog' and 'dog' on 'cat'" in caplog.text
    caplog.clear()
    assert score(pets(), SWAPPED, predicted_classes={1: "dog", 2: "cat"}).metrics["ap"] == ONE
    score(pets(), [found | {"category_id": 1} for found in perfect()])  # only a weak model
    assert caplog.text == ""


def test_predicted_classes_apply_to_a_predictors_outputs(tmp_path):
    task = open_task(
        "bbox", save(tmp_path, "gt.json", pets()), {"predicted_classes": ["cow", "dog"]}
    )
    output = {"boxes": [[0, 0, 5, 5], [1, 1, 9, 9]], "scores": [0.9, 0.8], "labels": [0, 1]}
    row = {"boxes_xywh": [[1, 1, 8, 8]], "scores": [0.8], "labels": [2]}
    assert task.from_outputs(np.arange(2), [output] * 2).to_pylist() == [row] * 2


def with_unused_first(is_root):
    truth = pets()
    for category in truth["categories"]:
        category["supercategory"] = "pets"
    truth["categories"].insert(
        0, {"id": 0, "name": "pets" if is_root else "fish", "supercategory": "none"}
    )
    return truth


def test_roboflows_root_is_no_position(caplog):
    truth = with_unused_first(is_root=True)
    assert score(truth, perfect(-1)).metrics["ap"] == 0
    assert "declare category_map: zero-based." in caplog.text
    caplog.clear()
    assert score(truth, perfect(-1), category_map="zero-based").metrics["ap"] == ONE
    assert score(truth, perfect(), category_map="one-based").metrics["ap"] == ONE
    # Labels that reach the last id are from a model that counts the root.
    assert score(truth, perfect(), category_map="zero-based").metrics["ap"] == ONE
    assert caplog.text == ""


def test_a_class_without_objects_keeps_its_place_and_the_hint_spells_the_map(caplog):
    truth = with_unused_first(is_root=False)
    task, _ = task_and_rows(truth, perfect(), category_map="zero-based")
    assert task.layout()["categories"] == [0, 1, 2]
    assert score(truth, perfect(-1), category_map="zero-based").metrics["ap"] == 0
    assert "declare category_map: {0: 1, 1: 2}" in caplog.text
    assert score(truth, perfect(-1), category_map={0: 1, 1: 2}).metrics["ap"] == ONE


def test_a_class_of_crowds_is_named_and_can_be_scored(caplog):
    truth = dataset(
        {"bbox": box(0)}, {"bbox": box(1), "category_id": 2, "iscrowd": 1}, categories=(1, 2)
    )
    assert score(truth, [result(box(0))]).metrics["ap"] == ONE
    assert "every annotation of 'class 2' is a crowd" in caplog.text
    assert score(truth, [result(box(0))], crowds_as_objects=True).stats[0] == pytest.approx(0.5)
    del truth["annotations"][0]
    assert score(truth, [result(box(0))]).metrics["ap"] is None
    assert "shifted" not in caplog.text


def pose(offset, keypoints=17):
    return [v for k in range(keypoints) for v in (20 + 4 * k + offset, 30 + 7 * k, 2)]


def person(area, keypoints=17):
    fields = {"keypoints": pose(0, keypoints), "num_keypoints": keypoints, "area": area}
    return dataset({"bbox": [10, 20, 80, 130]} | fields)


def test_a_pose_with_an_area_of_0_is_measured(caplog):
    found = [result(keypoints=pose(9))]
    assert score(person(0), found, "keypoints").stats == reference(
        person(10400), found, "keypoints"
    )
    assert "an area of 0" in caplog.text
    expected = reference(person(0.53 * 10400), found, "keypoints")
    assert score(person(9), found, "keypoints", object_area="crowdpose").stats == expected


def test_crowdpose_files_get_its_area_and_its_sigmas():
    sigmas = np.array([79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89, 79, 79]) / 1000
    truth, found = person(None, 14), [result(keypoints=pose(9, 14))]
    truth["images"][0]["crowdIndex"] = 0
    expected = reference(person(0.53 * 10400, 14), found, "keypoints", kpt_oks_sigmas=sigmas)
    assert score(truth, found, "keypoints").stats == expected


def test_boxes_with_an_area_of_0_are_warned_of_as_they_are_read(tmp_path, caplog):
    truth = dataset({"bbox": [0, 0, 50, 50], "area": 0})
    open_task("bbox", save(tmp_path, "gt.json", truth))
    assert "set the option object_area" in caplog.text
    assert score(truth, [result([0, 0, 50, 50])], object_area="box").metrics["ap_medium"] == ONE


@pytest.mark.parametrize("corners", [[5, 5, 65, 65], [0, 0, 65, 65], [0, 0, 3, 3]])
@pytest.mark.parametrize("options", [{}, {"box_format": "xyxy"}])
def test_converted_corners_get_no_hint_about_corners(tmp_path, caplog, options, corners):
    truth = dataset({"bbox": [5, 5, 60, 60]}, {"bbox": [80, 80, 10, 10]})
    task = open_task("bbox", save(tmp_path, "gt.json", truth), options)
    output = {"boxes": [corners] * 12, "scores": np.linspace(0.1, 0.9, 12)}
    task.tally([(np.arange(1), task.from_outputs(np.arange(1), [output]))])
    assert caplog.text == ""


@pytest.mark.parametrize("name", ["{}.jpg", "/copies/{}.png", "C:\\copies\\{}.jpg"])
def test_a_name_that_may_be_its_own_images_keeps_the_id(tmp_path, name):
    truth = pets()
    for n, image in enumerate(truth["images"]):
        image["file_name"] = "night/" * (n % 2) + f"f{n // 2}.jpg"
    results = [r | {"file_name": name.format(f"f{n // 2}")} for n, r in enumerate(perfect())]
    assert score(truth, results).metrics["ap"] == ONE
    # With whole paths, ids that are swapped between the two folders show.
    swapped = [
        r | {"image_id": (n ^ 1) + 1, "file_name": truth["images"][n]["file_name"]}
        for n, r in enumerate(perfect())
    ]
    assert score(truth, swapped).metrics["ap"] == ONE


def test_class_names_that_repeat_their_ids_say_nothing():
    truth = pets() | {"categories": [{"id": 1, "name": "0"}, {"id": 2, "name": "1"}]}
    results = [r | {"category_name": str(r["category_id"])} for r in perfect()]
    assert score(truth, results).metrics["ap"] == ONE


def yolo_files(folder, line):
    folder.mkdir()
    for file in FILES:
        (folder / f"{file:04}.txt").write_text(
            line(file, f"{(22.5 + 30 * file) / 300} .225 {25 / 300} .25")
        )
    return folder


def test_yolo_scores_in_the_second_column_show_against_the_objects(tmp_path):
    truth = pets()
    for found in truth["annotations"]:  # so that boxes stay within the image either way
        found["bbox"] = [135, 45, 30, 10]
    files = (
        save(tmp_path, "gt.json", truth),
        yolo_files(tmp_path / "run", lambda file, _: f"{file % 2} .3{file} .5 .5 .1 .1"),
    )
    with pytest.raises(InputError, match=r"0 of 8 objects.* declare score_column: second"):
        evaluate(*files, iou_type="bbox")
    assert evaluate(*files, iou_type="bbox", score_column="second").metrics["ap"] == ONE


def test_the_hint_for_yolo_files_that_count_from_one(tmp_path, caplog):
    truth = pets()
    truth["categories"].append({"id": 3, "name": "fox"})
    folder = yolo_files(tmp_path / "run", lambda file, box: f"{file % 2 + 1} {box} .{file}")
    files = save(tmp_path, "gt.json", truth), folder
    assert evaluate(*files, iou_type="bbox").metrics["ap"] == 0
    assert "For YOLO text files, declare category_map: one-based." in caplog.text
    assert evaluate(*files, iou_type="bbox", category_map="one-based").metrics["ap"] == ONE
