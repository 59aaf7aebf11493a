import json
import math
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics as reference

from family_cases import near, png, save_png, save_rows, scores, some_subsets, tally_of
from gridrank.bundles.contract import rows_from_outputs
from gridrank.bundles.validator import SubmissionValidator
from gridrank.bundles.writer import PredictionWriter
from gridrank.digests import digest_file
from gridrank.errors import InputError, PredictionSchemaError
from gridrank.tasks.registry import open_task
from label_map_cases import KEYS, score_folders, score_frame, tally_folder


def write_outputs(folder, truths, outputs, **options):
    for number, truth in enumerate(truths):
        save_png(folder / "truth" / f"{number:02}.png", truth)
    task = open_task("semantic", folder / "truth", options)
    with PredictionWriter(folder / "b.parquet", "semantic", folder / "truth", options=options) as w:
        w.write_outputs(task.ids, outputs)
    return task, folder / "b.parquet"


def test_camvid_gives_the_published_figures(shared):
    folder = shared / "data" / "camvid-day-dusk"
    expected = json.loads((folder / "expected.json").read_text())
    options = {"classes": expected["classes"], "ignore_label": 11}
    task = open_task("semantic", folder / "*" / "labels", options)
    tally = tally_folder(task, folder / "*" / "baseline_predictions")
    subsets = np.array([[i.startswith(f"{name}/") for i in task.ids] for name in ("day", "dusk")])
    found = task.metrics(tally, subsets, KEYS)
    assert "mean_ap" not in found
    for row, name in enumerate(("day", "dusk")):
        assert found["mIoU"][row] == near(expected[name]["mIoU"])
        assert found["pixel_accuracy"][row] == near(expected[name]["pixel_accuracy"])
        assert task.by_class(tally, subsets)[1][row] == near(expected[name]["iou"])


@pytest.mark.parametrize("block", [1, 16], ids=["speckled", "smooth"])
def test_metrics_agree_with_scikit_learn_on_subsets(tmp_path, block):
    rng = np.random.default_rng(block)
    truths, levels = [], []
    for number in range(11):
        truth = rng.choice([0, 1, 2, 3, 255], (6 + number, 5))
        planes = rng.integers(0, 200, (4, *truth.shape)) + 55 * (truth == np.c_[:4][:, None])
        truths.append(truth.repeat(block, axis=1))
        levels.append(planes.repeat(block, axis=2))
    outputs = [{"probabilities": planes / 255} for planes in levels]
    task, bundle = write_outputs(tmp_path, truths, outputs, classes=4, ignore_label=255)
    subsets = some_subsets(11)
    found = scores(task, bundle, subsets)
    for row, subset in enumerate(subsets):
        y = np.concatenate([truths[i].ravel() for i in np.flatnonzero(subset)])
        p = np.hstack([levels[i].reshape(4, -1) for i in np.flatnonzero(subset)])
        y, p = y[y != 255], p[:, y != 255]
        iou = reference.jaccard_score(y, p.argmax(axis=0), average=None)
        ap = [reference.average_precision_score(y == c, p[c]) for c in (1, 2, 3)]
        accuracy = reference.accuracy_score(y, p.argmax(axis=0))
        expected = [iou.mean(), iou[1:].mean(), accuracy, np.mean(ap)]
        assert [found[key][row] for key in KEYS] == near(expected)


def test_a_perfect_model_scores_one_when_a_class_is_absent(tmp_path):
    truth = np.array([[0, 1], [3, 3]])
    outputs = [{"probabilities": np.eye(4)[truth].transpose(2, 0, 1)}]
    task, bundle = write_outputs(tmp_path, [truth], outputs, classes=4)
    assert scores(task, bundle) == dict.fromkeys(KEYS, 1)
    name, iou = task.by_class(tally_of(task, bundle), some_subsets(1, 1))
    assert (name, iou[0].tolist()) == ("iou", near([1, 1, math.nan, 1]))


def test_predicting_only_background_gets_the_mean_ap_of_chance(tmp_path):
    truth = np.array([[0] * 17 + [1, 2, 2]])
    outputs = [{"probabilities": np.eye(3)[0 * truth].transpose(2, 0, 1)}]
    found = scores(*write_outputs(tmp_path, [truth], outputs, classes=3))
    assert found["mean_ap"] == near((1 / 20 + 2 / 20) / 2)
    assert found["mIoU_foreground"] == 0


def test_a_class_that_is_only_predicted_counts_as_zero(tmp_path):
    assert score_frame(tmp_path, [[0, 0]], [[0, 2]], classes=3)["mIoU"] == (0.5 + 0) / 2


def test_ignored_pixels_count_for_nothing_and_predicting_one_is_a_miss(tmp_path):
    found = score_frame(tmp_path, [[0, 255, 1, 1]], [[0, 0, 1, 255]], classes=2, ignore_label=255)
    assert found == near({"mIoU": 0.75, "mIoU_foreground": 0.5, "pixel_accuracy": 2 / 3})


def test_a_frame_without_labelled_pixels_is_undefined(tmp_path):
    found = score_frame(tmp_path, [[9, 8]], [[0, 1]], classes=2, ignore_label=[8, 9])
    assert all(map(math.isnan, found.values()))


def test_an_ignored_class_is_left_out(tmp_path):
    assert score_frame(tmp_path, [[0, 1, 1]], [[1, 1, 0]], classes=2, ignore_label=0)["mIoU"] == 0.5


def test_a_label_map_merges_and_ignores_values_of_the_ground_truth(tmp_path):
    options = {
        "classes": ["road", "car"],
        "label_map": {7: 0, 26: "car", 27: 1, 4: None, 5: 255},
        "ignore_label": [0, 255],
    }
    found = score_frame(tmp_path, [[7, 26, 27, 4, 5, 0]], [[0, 1, 0, 1, 1, 1]], **options)
    assert found == near({"mIoU": 0.5, "mIoU_foreground": 0.5, "pixel_accuracy": 2 / 3})
    with pytest.raises(InputError, match=r"a\.png holds the value 1, .*Add it to label_map"):
        score_frame(tmp_path, [[7, 1]], [[0, 1]], **options)
    with pytest.raises(PredictionSchemaError, match="label_map is for the ground truth alone"):
        score_frame(tmp_path, [[7, 26]], [[7, 26]], **options)


@pytest.mark.parametrize(("background", "expected"), [("car", 0.5), (0, 2 / 3), (None, 7 / 12)])
def test_the_background_is_chosen_by_id_or_name(tmp_path, background, expected):
    options = {"classes": ["road", "car"], "background": background}
    found = score_frame(tmp_path, [[0, 0, 1, 1]], [[0, 1, 1, 1]], **options)
    assert found["mIoU_foreground"] == near(expected)


def test_sixteen_bit_maps_keep_their_values(tmp_path):
    options = {"classes": {300: "a", 40000: "b", 44: "c"}, "ignore_label": 65535}
    truth, predicted = [[300, 40000, 65535, 44]], [[300, 40000, 300, 300]]
    assert score_frame(tmp_path, truth, predicted, np.uint16, **options)["mIoU"] == near(1.5 / 3)


@pytest.mark.parametrize("mode", ["P", "RGB", "LA", "RGBA", "1"])
def test_ids_are_read_from_any_kind_of_png(tmp_path, mode):
    values = np.array([[0, 1, 1, 1]], np.uint8)
    score_frame(tmp_path, values, [[0, 0, 1, 1]], classes=2)
    image = Image.fromarray(values.astype(bool) if mode == "1" else values)
    if mode == "P":
        image.putpalette([255, 0, 0, 9, 200, 30])
    image.convert(mode).save(tmp_path / "truth" / "a.png")
    assert score_folders(tmp_path, classes=2)["mIoU"] == near((1 / 2 + 2 / 3) / 2)


def raw_png(width, height, depth, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, 0, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(("depth", "row"), [(2, b"\0\x1b"), (4, b"\0\x01\x23")])
def test_packed_grey_values_are_not_stretched(tmp_path, depth, row):
    score_frame(tmp_path, [[0, 0, 0, 0]], [[0, 1, 2, 3]], classes=4)
    (tmp_path / "truth" / "a.png").write_bytes(raw_png(4, 1, depth, row))
    assert score_folders(tmp_path, classes=4)["mIoU"] == 1


def test_an_undeclared_label_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.png holds the value 255, .*0 to 1.*ignore_label"):
        score_frame(tmp_path, [[0, 255]], [[0, 1]], classes=2)
    with pytest.raises(PredictionSchemaError, match="scene_id 'a' holds the value 2"):
        score_frame(tmp_path, [[0, 1]], [[0, 2]], classes=2)


def test_a_prediction_of_the_wrong_size_is_refused(tmp_path):
    with pytest.raises(PredictionSchemaError, match=r"model/a\.png is 1x2, .*truth/a\.png is 2x1"):
        score_frame(tmp_path, [[0, 1]], [[0], [1]], classes=2)


def test_a_missing_label_file_is_an_error(tmp_path):
    save_png(tmp_path / "model" / "b.png", [[0]])
    with pytest.raises(InputError, match=r"no single label file .* goes with 'b'"):
        score_frame(tmp_path, [[0]], [[0]], classes=2)
    gone = save_png(tmp_path / "truth" / "b.png", [[0]])
    task = open_task("semantic", tmp_path / "truth", {"classes": 2})
    gone.unlink()
    with pytest.raises(InputError, match=r"b\.png: No such file"):
        tally_folder(task, tmp_path / "model")


def test_predictions_join_by_path_or_else_by_a_unique_stem(tmp_path):
    for value, name in enumerate(["day/x", "dusk/x", "dusk/y.1"]):
        save_png(tmp_path / "truth" / f"{name}.png", [[value]])
    for value, name in enumerate(["day/x.png", "dusk/x.PNG", "y.1.png"]):
        save_png(tmp_path / "model" / name, [[value]])
    assert score_folders(tmp_path, classes=3)["mIoU"] == 1
    (tmp_path / "model" / "day" / "x.png").rename(tmp_path / "model" / "x.png")
    with pytest.raises(PredictionSchemaError, match="goes with 'x'"):
        score_folders(tmp_path, classes=3)
    (tmp_path / "model" / "x.png").unlink()
    with pytest.raises(PredictionSchemaError, match="no PNG for 'day/x'"):
        score_folders(tmp_path, classes=3)
    save_png(tmp_path / "model" / "dusk" / "y.1.png", [[0]])
    with pytest.raises(PredictionSchemaError, match=r"are both for 'dusk/y\.1'"):
        score_folders(tmp_path, classes=3)


GOOD = png(np.zeros((1, 2), np.uint8))


@pytest.mark.parametrize(
    ("labels", "planes", "message"),
    [
        (b"\xff\xd8\xff" + bytes(40), None, "is not a PNG"),
        (GOOD[:43], None, "damaged"),
        (png(np.array([[[1, 0, 0], [0, 0, 0]]], np.uint8)), None, "colour image"),
        (png(np.zeros((2, 2), np.uint8)), None, "is 2x2"),
        (png(np.array([[0, 7]], np.uint8)), None, "holds the value 7"),
        (raw_png(100_000, 100_000, 8, b"\0"), None, "claims 100000x100000"),
        (GOOD, [GOOD], "1 map for 2 classes"),
        (GOOD, [GOOD, png(np.zeros((1, 3), np.uint8))], "is 3x1"),
        (GOOD, [GOOD, png(np.zeros((1, 2), np.uint16))], "16-bit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_validator_looks_inside_the_maps(tmp_path, labels, planes, message):
    save_png(tmp_path / "truth" / "a.png", [[0, 1]])
    columns = {"scene_id": ["a"], "labels": [labels]} | (
        {"probabilities": [planes]} if planes else {}
    )
    bundle = save_rows(tmp_path / "b.parquet", columns)
    validator = SubmissionValidator("semantic", tmp_path / "truth", options={"classes": 2})
    with pytest.raises(PredictionSchemaError, match=f"b.parquet, scene_id 'a': .*{message}"):
        validator.validate(bundle)
    with pytest.raises(PredictionSchemaError, match=f"scene_id 'a'.*{message}"):
        scores(open_task("semantic", tmp_path / "truth", {"classes": 2}), bundle)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ({"labels": [[0.5, 1]]}, "whole numbers"),
        ({"labels": [[-1, 1]]}, "from -1 to 1"),
        ({"labels": [[0, 65536]]}, "from 0 to 65536"),
        ({"labels": [[0, 2]]}, "holds the value 2"),
        ({"labels": [[0, 1], [0]]}, "ragged"),
        ({"labels": [0, 1]}, "Return HxW"),
        ({"labels": [[0, 1, 1]]}, "is 3x1"),
        ({"probabilities": np.full((2, 1, 2), 3.0)}, "softmax"),
        ({"probabilities": np.full((2, 1, 2), np.nan)}, "nan"),
        ({"probabilities": np.zeros((3, 1, 2))}, "Return CxHxW"),
        ({"masks": [[0, 1]]}, "Return labels or probabilities"),
    ],
)
def test_a_wrong_output_is_named(tmp_path, output, message):
    task = open_task("semantic", save_png(tmp_path / "a.png", [[0, 1]]), {"classes": 2})
    with pytest.raises(PredictionSchemaError, match=f"scene_id 'a'.*{message}"):
        rows_from_outputs(task, np.array([0]), [output], "the predictor")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the option classes"),
        ({"classes": 2, "background": "sky"}, "background names the class 'sky'"),
        ({"classes": 2, "label_map": {3: 2}}, "label_map names the class 2"),
        ({"classes": {"sky": "0"}}, "An id is a pixel value"),
        ({"classes": 2, "ignore_label": -1}, "ignore_label"),
        ({"classes": 2, "ignore_index": 255}, "Did you mean 'ignore_label'"),
    ],
)
def test_wrong_options_are_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        open_task("semantic", save_png(tmp_path / "a.png", [[0]]), options)


def test_the_digest_follows_the_labels_and_not_their_place(tmp_path):
    def digest(folder, value):
        save_png(tmp_path / folder / "day" / "a.png", [[value]])
        task = open_task("semantic", tmp_path / folder, {"classes": 2})
        return task.labels_digest(lambda files: list(map(digest_file, files)))

    assert digest("here", 0) == digest("there", 0) != digest("here", 1)


def test_memory_does_not_hold_the_frames(tmp_path):
    data = png(np.zeros((512, 512), np.uint8))
    (tmp_path / "truth").mkdir()
    for number in range(100):
        (tmp_path / "truth" / f"{number}.png").write_bytes(data)
    task = open_task("semantic", tmp_path / "truth", {"classes": 19})
    tally_folder(task, tmp_path / "truth")  # imports are not the frames' memory
    tracemalloc.start()
    tally_folder(task, tmp_path / "truth")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * 512 * 512
