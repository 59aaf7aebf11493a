"""A predictor's outputs, and bundles from us and from others."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pycocotools import mask as codec

from coco_support import dataset, decode, rectangle, reference, rle, save, scene
from gridrank.bundles.writer import PredictionWriter
from gridrank.coco import evaluate
from gridrank.errors import InputError, PredictionSchemaError
from gridrank.tasks.registry import open_task

BOX = [10, 20, 30, 10]
TRUTH = dataset(
    {"bbox": BOX, "segmentation": rle(rectangle(BOX)), "keypoints": [20, 25, 2] * 17},
    images=(1, 2),
)
FOUND = {"scores": [0.9], "labels": [1]}
NOTHING = {key: [] for key in ("boxes", "scores", "labels", "masks", "keypoints")}


def bundle(folder, truth, outputs, iou_type, **options):
    gt, path = save(folder, "gt.json", truth), folder / "bundle.parquet"
    with PredictionWriter(path, iou_type, gt, options=options) as writer:
        for image, output in zip(truth["images"], outputs, strict=True):
            writer.write_outputs([image["id"]], [output])
    return gt, path


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
@pytest.mark.parametrize("seed", range(4))
def test_outputs_score_as_the_same_results_do(tmp_path, iou_type, seed):
    truth, results = scene(seed, iou_type, images=15)
    outputs = []
    for image in truth["images"]:
        image_results = [r for r in results if r["image_id"] == image["id"]]
        output = {
            "scores": [r["score"] for r in image_results],
            "labels": [r["category_id"] for r in image_results],
        }
        if iou_type == "segm":
            output["masks"] = np.array([decode(r["segmentation"]) for r in image_results])
        elif iou_type == "keypoints":
            output["keypoints"] = np.reshape([r["keypoints"] for r in image_results], (-1, 17, 3))
        else:
            output["boxes"] = [r["bbox"] for r in image_results]
        outputs.append(output)
    files = bundle(tmp_path, truth, outputs, iou_type, box_format="xywh")
    assert evaluate(*files, iou_type=iou_type).stats == reference(truth, results, iou_type)


@pytest.mark.parametrize(
    ("iou_type", "output"),
    [
        ("bbox", FOUND | {"boxes": np.float32([[10, 20, 40, 30]])}),
        ("bbox", {"boxes": [(10, 20, 40, 30)], "scores": np.float16([0.9])}),
        ("segm", FOUND | {"masks": rectangle(BOX)[None, None] * 0.2 + 0.4}),
        ("segm", FOUND | {"masks": [rectangle(BOX) > 0]}),
        ("segm", FOUND | {"masks": [rectangle(BOX) * 255]}),
        ("boundary", FOUND | {"masks": [rle(rectangle(BOX))]}),
        ("segm", FOUND | {"masks": [codec.encode(np.asfortranarray(rectangle(BOX)))]}),
        ("keypoints", FOUND | {"keypoints": [[[20, 25]] * 17]}),
        ("keypoints", FOUND | {"keypoints": [[20, 25, 0.5] * 17]}),
    ],
)
def test_each_form_of_a_perfect_output(tmp_path, iou_type, output):
    files = bundle(tmp_path, TRUTH, [output, NOTHING], iou_type)
    assert evaluate(*files, iou_type=iou_type).metrics["ap"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("iou_type", "output", "message"),
    [
        ("bbox", FOUND, "returned no 'boxes', only 'scores', 'labels'"),
        ("bbox", FOUND | {"boxes": BOX}, r"shape \(4,\)\. Return the shape \(detections, 4\)"),
        ("bbox", FOUND | {"boxes": [BOX, BOX]}, "2 boxes, 1 scores and 1 labels"),
        ("bbox", FOUND | {"boxes": [BOX, BOX[:2]]}, "rows of equal length"),
        ("bbox", FOUND | {"boxes": [BOX]}, "negative size.*box_format"),
        ("bbox", FOUND | {"boxes": [[0, 0, np.nan, 1]]}, "diverged"),
        ("bbox", FOUND | {"boxes": [BOX], "labels": ["car"]}, r"labels is \['car'\]"),
        ("bbox", FOUND | {"boxes": [BOX], "labels": [1.5]}, "labels holds 1.5"),
        ("segm", FOUND | {"masks": np.ones((1, 28, 28))}, "28 x 28 .* 100 x 100"),
        ("segm", FOUND | {"masks": -np.ones((1, 100, 100))}, "not logits"),
        ("segm", FOUND | {"masks": [{"counts": "0"}]}, "size is None"),
        ("segm", FOUND | {"masks": [{"size": [100, 100], "counts": "0"}]}, "malformed"),
        ("keypoints", FOUND | {"keypoints": np.ones((1, 5, 3))}, r"\(detections, 17, 3\)"),
    ],
)
def test_a_wrong_output_names_its_sample(tmp_path, iou_type, output, message):
    with pytest.raises(PredictionSchemaError, match=f"scene_id '2': .*{message}"):
        bundle(tmp_path, TRUTH, [NOTHING, output], iou_type)


def foreign(folder, iou_type, **columns):
    """Score a bundle from another writer, whose second image has the detections."""
    table = {"scene_id": [2, 1]} | {k: [[], v] for k, v in (FOUND | columns).items()}
    if "mask_size" in table:
        table["mask_size"][0] = [100, 100]
    pq.write_table(pa.table(table), folder / "theirs.parquet")
    return evaluate(save(folder, "gt.json", TRUTH), folder / "theirs.parquet", iou_type=iou_type)


def test_a_bundle_from_another_writer(tmp_path):
    assert foreign(tmp_path, "bbox", boxes_xywh=[BOX]).metrics["ar_1"] == 1
    assert foreign(tmp_path, "segm", masks=[rle(rectangle(BOX))["counts"]]).metrics["ar_1"] == 1
    assert foreign(tmp_path, "keypoints", keypoints=[[20, 25, 1] * 17]).metrics["ar"] == 1


@pytest.mark.parametrize(
    ("iou_type", "columns", "message"),
    [
        ("bbox", {"boxes_xywh": []}, "boxes_xywh has 0 entries, and scores has 1"),
        ("bbox", {"boxes_xywh": [BOX], "labels": [1, 1]}, "labels has 2 entries"),
        ("bbox", {"boxes_xywh": [BOX[:3]]}, "boxes_xywh"),
        ("segm", {"masks": ["0", "0"]}, "masks has 2 entries"),
        ("segm", {"masks": ["0é"]}, "image '1'.*malformed"),
        ("segm", {"masks": [""]}, "no segmentation"),
        ("segm", {"masks": ["0"], "mask_size": [50, 200]}, "50 x 200"),
        ("keypoints", {"keypoints": [[1, 1, 1]]}, "keypoints"),
    ],
)
def test_a_malformed_bundle_never_reaches_a_loop(tmp_path, iou_type, columns, message):
    with pytest.raises(PredictionSchemaError, match=rf"theirs\.parquet.*{message}"):
        foreign(tmp_path, iou_type, **columns)


def test_conventions_cannot_be_declared_for_a_bundle(tmp_path):
    files = bundle(tmp_path, TRUTH, [NOTHING, NOTHING], "bbox")
    with pytest.raises(InputError, match="box_format does not apply"):
        evaluate(*files, iou_type="bbox", box_format="xyxy")


def test_an_option_changes_either_the_scores_or_the_bundle(tmp_path):
    gt = save(tmp_path, "gt.json", TRUTH)

    def changes(iou_type, **options):
        usual, other = open_task(iou_type, gt), open_task(iou_type, gt, options)
        return usual.settings() != other.settings(), usual.layout() != other.layout()

    assert changes("bbox", parity_mode="aligned", max_dets=[100, 10, 1]) == (False, False)
    for scoring in ({"parity_mode": "corrected"}, {"max_dets": [1, 2, 3]}, {"use_cats": False}):
        assert changes("segm", **scoring) == (True, False)
    assert changes("boundary", boundary_ratio=0.01) == (True, False)
    assert changes("keypoints", sigmas=[0.1] * 17) == (True, False)
    for layout in ({"box_format": "xyxy"}, {"box_units": "normalized"}, {"category_map": {0: 1}}):
        assert changes("bbox", **layout) == (False, True)
    assert open_task("segm", gt).layout() == open_task("boundary", gt).layout()
