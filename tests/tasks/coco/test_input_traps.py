"""Ordinary inputs that break evaluators. Expected numbers are worked by hand."""

import json
import time

import numpy as np
import pytest

from coco_support import dataset, rectangle, result, rle, save, score, task_and_rows
from gridrank.errors import InputError, PredictionSchemaError
from gridrank.tasks.registry import open_task

BOX, OTHER = [10, 20, 30, 10], [60, 60, 20, 20]
SQUARE = [[10, 20, 40, 20, 40, 30, 10, 30]]
ONE, HALF = pytest.approx(1), pytest.approx(51 / 101)


def ap(*arguments, **options):
    return score(*arguments, **options).metrics["ap"]


def test_no_results_score_zero_where_there_is_ground_truth():
    truth = dataset({"bbox": BOX, "segmentation": SQUARE, "keypoints": [1, 1, 2] * 17})
    for iou_type in ("bbox", "segm", "boundary", "keypoints"):
        metrics = score(truth, [], iou_type).metrics
        assert (metrics["ap"], metrics["ap_large"]) == (0, None)


def test_clean_input_needs_no_info_and_gives_no_warning(caplog):
    truth = dataset({"bbox": BOX}, {"bbox": OTHER})
    assert "info" not in truth
    assert ap(truth, [result(BOX), result(OTHER, 0.8)]) == ONE
    assert caplog.text == ""


def test_ids_are_opaque():
    truth = dataset({"bbox": BOX}, images=("0000001_02999_d_0000005", "b"))
    assert ap(truth, [result(BOX, image_id="0000001_02999_d_0000005")]) == ONE
    for spelling in ("7", 7.0, "007"):
        assert ap(dataset({"bbox": BOX}, images=(7,)), [result(BOX, image_id=spelling)]) == ONE
    with pytest.raises(PredictionSchemaError, match=r"dt.json, results\[0\]: unknown image_id 7"):
        score(dataset({"bbox": BOX}, images=("07", "007")), [result(BOX, image_id=7)])


def test_images_are_in_numeric_order_however_their_ids_are_spelt():
    for ids in ((10, 9, -1), ("10", "9", "-1"), (10.0, 9.0, -1.0)):
        assert task_and_rows(dataset(images=ids), [])[0].ids == ["-1", "9", "10"]
    assert task_and_rows(dataset(images=("b", "10", "9")), [])[0].ids == ["10", "9", "b"]


@pytest.mark.parametrize("ids", [(0, 1), (5, 5), (None, None)])
def test_annotation_ids_do_not_matter(ids, caplog):
    truth = dataset({"bbox": BOX, "id": ids[0]}, {"bbox": OTHER, "id": ids[1]})
    assert ap(truth, [result(BOX), result(OTHER, 0.8)]) == ONE
    assert ("repeated id" in caplog.text) == (ids == (5, 5))


def test_caps_without_100(caplog):
    truth, results = dataset({"bbox": BOX}), [result(BOX)]
    strict = score(truth, results, max_dets=[1, 10, 1000])
    assert (strict.stats[0], strict.plan[0].cap) == (-1, 100)
    assert "corrected gives it at 1000: 1.000" in caplog.text
    corrected = score(truth, results, max_dets=[1, 10, 1000], parity_mode="corrected")
    assert (corrected.stats[0], corrected.plan[0].cap) == (ONE, 1000)
    # A grid needs a headline in either mode.
    task, table = task_and_rows(truth, results, max_dets=[1, 10, 1000])
    values = task.metrics(task.tally([([0], table)]), np.ones((1, 1), bool), ["ap", "ar_1000"])
    assert (values["ap"][0], values["ar_1000"][0]) == (ONE, 1)
    with pytest.raises(InputError, match="three different caps"):
        score(truth, results, max_dets=[100])


def two_classes(categories, predicted):
    truth = dataset(
        {"bbox": BOX}, {"bbox": OTHER, "category_id": categories[1]}, categories=categories
    )
    return truth, [result(BOX, 0.9, 1, predicted[0]), result(OTHER, 0.8, 1, predicted[1])]


@pytest.mark.parametrize(
    ("categories", "predicted", "category_map"),
    [((1, 2), (0, 1), "zero-based"), ((0, 1), (1, 2), {1: 0, 2: 1}), ((3, 9), (1, 2), "one-based")],
)
def test_shifted_category_ids_are_refused_until_mapped(categories, predicted, category_map):
    truth, results = two_classes(categories, predicted)
    with pytest.raises(PredictionSchemaError, match=r"dt.json: .*Predicted ids: \d-\d. The ground"):
        score(truth, results)
    assert ap(truth, results, category_map=category_map) == ONE


def test_unknown_categories_are_left_out_with_both_sets_shown(caplog):
    summary = score(*two_classes((1, 2), (1, 77)))
    assert (summary.metrics["ap"], summary.n_detections) == (pytest.approx(0.5), 1)
    assert "Predicted ids: 1, 77. The ground truth's: 1-2." in caplog.text
    with pytest.raises(PredictionSchemaError, match=r"dt.json.*77 is outside 1 to 2"):
        score(*two_classes((1, 2), (1, 77)), category_map="one-based")


def test_a_shift_onto_an_unused_category_gets_a_hint(caplog):
    assert ap(*two_classes((1, 2, 0), (0, 1))) == 0
    assert "look shifted by one" in caplog.text


def test_an_image_without_detections_still_counts():
    truth = dataset({"bbox": BOX}, {"bbox": BOX, "image_id": 2}, images=(1, 2))
    assert ap(truth, [result(BOX)]) == HALF


SPREAD = [[8 * i, 90 - 8 * i, 10 + i % 3, 8] for i in range(11)] + [[60, 60, 40, 40]]
WRITTEN = {
    "box_format: xyxy": lambda x, y, w, h: [x, y, x + w, y + h],
    "box_format: cxcywh": lambda x, y, w, h: [x + w / 2, y + h / 2, w, h],
    "box_units: normalized": lambda x, y, w, h: [x / 100, y / 110, w / 100, h / 110],
}


@pytest.mark.parametrize("listing", WRITTEN)
def test_other_box_conventions_get_a_hint_and_never_a_guess(listing, caplog):
    truth = dataset(*({"bbox": box} for box in SPREAD), size=(110, 100))
    results = [result(WRITTEN[listing](*box), index / 20) for index, box in enumerate(SPREAD)]
    assert ap(truth, results) < 0.1
    assert f"declare {listing}" in caplog.text
    caplog.clear()
    assert ap(truth, results, **dict([listing.split(": ")])) == ONE
    assert caplog.text == ""


def test_normalized_keypoints(caplog):
    truth = dataset({"bbox": BOX, "keypoints": [20, 25, 2] * 17}, size=(50, 100))
    results = [result(keypoints=[0.2, 0.5, 1] * 17)]
    assert ap(truth, results, "keypoints") == 0
    assert "box_units: normalized" in caplog.text
    assert ap(truth, results, "keypoints", box_units="normalized") == ONE


def test_negative_sizes_are_refused():
    with pytest.raises(PredictionSchemaError, match=r"dt.json, scene_id '1'.*negative size"):
        score(dataset({"bbox": BOX}), [result([50, 50, 10, 10])], box_format="xyxy")


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_a_missing_area_is_the_masks_or_else_the_boxes(iou_type, tmp_path, caplog):
    large, thin = [0, 0, 100, 100], rle(rectangle([0, 0, 100, 5]))
    truth = dataset({"bbox": large, "segmentation": thin}, {"bbox": [0, 0, 40, 40]})
    for annotation in truth["annotations"]:
        del annotation["area"], annotation["iscrowd"]
    open_task(iou_type, save(tmp_path, "gt.json", truth))
    assert "annotations[0] (id 1) and 1 more: no area" in caplog.text
    assert "iscrowd is taken as 0 for 2 annotations" in caplog.text
    metrics = score(truth, [result(large, segmentation=thin)], iou_type).metrics
    assert [metrics[f"ar_{area}"] for area in ("small", "medium", "large")] == [1, 0, None]


def test_a_polygon_of_four_numbers_is_never_a_box(caplog):
    truth = dataset({"bbox": BOX, "id": 42, "segmentation": [OTHER, *SQUARE]})
    assert ap(truth, [result(segmentation=rle(rectangle(BOX)))], "segm") == ONE
    assert "annotations[0] (id 42): left out a polygon" in caplog.text
    assert ap(truth, [result(segmentation=[BOX])], "segm") == 0
    assert ap(truth, [result(segmentation=SQUARE)], "segm") == ONE


def test_masks_that_also_carry_a_box(caplog):
    truth = dataset({"bbox": BOX, "segmentation": SQUARE})
    stray = result([0, 50, 50, 50], 0.95, segmentation=rle(rectangle([0, 50, 5, 5])))
    results = [stray, result(BOX, segmentation=rle(rectangle(BOX)))]
    assert score(truth, results, "segm", parity_mode="corrected").metrics["ap_small"] == 0.5
    assert caplog.text == ""
    assert score(truth, results, "segm").metrics["ap_small"] == ONE
    assert "1 detection fell in another area range" in caplog.text


def test_a_result_without_a_mask(caplog):
    truth = dataset({"bbox": BOX, "segmentation": SQUARE})
    assert ap(truth, [result(BOX)], "segm") == ONE
    assert "had the box scored as the mask" in caplog.text
    with pytest.raises(PredictionSchemaError, match=r"image '1', detection 0 .* no segmentation"):
        score(truth, [result(BOX)], "segm", parity_mode="corrected")


def test_the_ignore_field(caplog):
    truth = dataset({"bbox": BOX}, {"bbox": OTHER, "ignore": 1})
    assert ap(truth, [result(BOX)], parity_mode="corrected") == ONE
    assert caplog.text == ""
    assert ap(truth, [result(BOX)], parity_mode="aligned") == HALF
    assert "ignore field is discarded" in caplog.text


def test_pooled_keypoints(caplog):
    points = [20, 25, 2] * 17
    truth = dataset({"bbox": BOX, "keypoints": points}, categories=(1, 2))
    results = [result(keypoints=points, category_id=2)]
    assert ap(truth, results, "keypoints", use_cats=False, parity_mode="corrected") == ONE
    assert ap(truth, results, "keypoints", use_cats=False) == 0
    assert "no keypoints match" in caplog.text


def test_a_mask_of_another_size_is_refused_with_both_sizes():
    turned = rle(rectangle(BOX, (100, 50)))
    truth = dataset({"bbox": BOX, "segmentation": SQUARE}, size=(50, 100))
    with pytest.raises(PredictionSchemaError, match=r"results\[0\].* 100 x 50 .* 50 x 100"):
        score(truth, [result(segmentation=turned)], "segm")
    truth["annotations"][0]["segmentation"] = turned
    with pytest.raises(InputError, match=r"gt.json, annotations\[0\].* 100 x 50 .* 50 x 100"):
        score(truth, [], "segm")


@pytest.mark.parametrize("counts", ["0", "o", "é", "", "ooooooooo0", [5, 5], [10_001, -1], []])
def test_malformed_run_lengths_are_refused(counts):
    mask = {"size": [100, 100], "counts": counts}
    with pytest.raises(PredictionSchemaError, match=r"dt.json.*malformed"):
        score(dataset({"bbox": BOX, "segmentation": SQUARE}), [result(segmentation=mask)], "segm")
    with pytest.raises(InputError, match=r"gt.json, annotations\[0\].*malformed"):
        score(dataset({"bbox": BOX, "segmentation": mask}), [], "segm")


@pytest.mark.parametrize(
    ("size", "segmentation", "message"),
    [
        ((10**6, 10**6), SQUARE, "is 1000000 x 1000000"),
        ((100, 100), {"size": [10**9, 10**9], "counts": [10**18]}, "1000000000 x 1000000000"),
        ((100, 100), [[0, 0, 1e12, 0, 5, 5]], r"reaches 1e\+12"),
        ((100, 100), [[0, 0, 1e5, 1e5] * 500], "outline is over"),
        ((9999, 9999), [[0, 0, 9999, 9999] * 100] * 50, "outlines add up"),
        ((100, 100), [[0, 0, 9, 9, 5, float("nan")]], "reaches nan"),
        ((100, 100), [[0, 0, 9, 9, 5, 5, 1]], "7 numbers"),
        ((None, None), SQUARE, "no height and width"),
    ],
)
def test_outlandish_masks_are_refused_quickly(size, segmentation, message):
    start = time.process_time()
    with pytest.raises(InputError, match=message):
        score(dataset({"bbox": BOX, "segmentation": segmentation}, size=size), [], "segm")
    assert time.process_time() - start < 2


def test_equal_scores_keep_one_order_and_get_a_warning(caplog):
    truth = dataset({"bbox": BOX, "image_id": 10}, images=(9, 10))
    task, table = task_and_rows(truth, [result(BOX, 1, 10), result(BOX, 1, 9)])
    for order in ([0, 1], [1, 0]):
        tally = task.tally(([index], table.slice(index, 1)) for index in order)
        # Image 9's false alarm comes first, though "10" sorts before "9" in a bundle.
        assert task.metrics(tally, np.ones((1, 2), bool), ["ap"])["ap"][0] == 0.5
    assert "all 2 scores are equal" in caplog.text


def test_a_subset_without_ground_truth_is_undefined():
    task, table = task_and_rows(dataset({"bbox": BOX}, images=(1, 2)), [result(BOX, image_id=2)])
    tally = task.tally([([0, 1], table)])
    for count in (1, 20):
        subsets = np.tile([[False, True], [False, False]], (count, 1))
        assert np.isnan(task.metrics(tally, subsets, ["ap"])["ap"]).all()
        assert np.isnan(task.by_class(tally, subsets)[1]).all()


def test_sigmas_must_match_before_any_prediction_is_read(tmp_path):
    path = save(tmp_path, "gt.json", dataset({"bbox": BOX, "keypoints": [20, 25, 2] * 6}))
    with pytest.raises(InputError, match="6 keypoints, and there are 17 sigmas"):
        open_task("keypoints", path)
    truth, sigmas = json.loads(path.read_text()), [0.1] * 6
    assert ap(truth, [result(keypoints=[20, 25, 1] * 6)], "keypoints", sigmas=sigmas) == ONE
    with pytest.raises(PredictionSchemaError, match=r"51 numbers\. Give 18"):
        score(truth, [result(keypoints=[20, 25, 1] * 17)], "keypoints", sigmas=sigmas)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (result(BOX, float("nan")), r"results\[1\]: score is nan"),
        (result([1, 2, float("inf"), 4]), r"results\[1\]: bbox is .*inf"),
        (result(BOX, None), r"results\[1\]\.score: .*null"),
    ],
)
def test_a_diverged_model_is_refused(bad, message):
    with pytest.raises(PredictionSchemaError, match=message):
        score(dataset({"bbox": BOX}), [result(BOX), bad])
