"""Roboflow's root category, which some models count and others do not."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image

import gridrank
from coco_support import dataset, result, save, score
from gridrank.bundles.parquet import write_bundle
from gridrank.errors import InputError
from gridrank.plan.roots import misread
from gridrank.predictors.labels import match_labels
from gridrank.tasks.registry import open_task

CLASSES = [1, 2, 2, 2, 2, 2, 2, 2, 3]
BOX = [10, 10, 20, 20]


def pets(root="pets"):
    objects = [{"bbox": BOX, "image_id": n, "category_id": c} for n, c in enumerate(CLASSES)]
    truth = dataset(*objects, images=range(len(CLASSES)), size=(40, 40))
    truth["categories"] = [
        {"id": n, "name": name, "supercategory": root if n else "none"}
        for n, name in enumerate([root, "cat", "dog", "fox"])
    ]
    return truth


def found(classes, shift):
    return [result(BOX, 0.5 + n / 20, n, c + shift) for n, c in enumerate(CLASSES) if c in classes]


@pytest.mark.parametrize("classes", [{1, 2, 3}, {1, 2}, {2, 3}, {2}, {1}])
@pytest.mark.parametrize("counts_root", [True, False])
@pytest.mark.parametrize("first", [0, 1])
def test_either_model_is_read_rightly_whatever_it_misses(tmp_path, classes, counts_root, first):
    results = found(classes, first - (not counts_root))
    options = {"category_map": ["zero-based", "one-based"][first]}
    assert score(pets(), results, **options).metrics["ap"] == pytest.approx(len(classes) / 3)
    # Earlier releases counted the root, so only the other reading has a new key.
    task = open_task("bbox", save(tmp_path, "gt.json", pets()), options)
    key = task.reading_key(save(tmp_path, "dt.json", results), lambda _, find_out: find_out())
    assert (key is None, task.layout()["categories"]) == (counts_root, [0, 1, 2, 3])


def test_detections_that_leave_it_open_are_refused_with_both_maps():
    stray_root = [*found({1, 2}, 0), result(BOX, 0.01, 0, 0)]
    for results in ([result([0, 0, 2, 2], 0.5, 0, 1)], stray_root):
        with pytest.raises(InputError, match=r"\{0: 0, 1: 1, 2: 2, 3: 3\} if it does, and \{0: 1,"):
            score(pets(), results, category_map="zero-based")
    summary = score(pets(), stray_root, category_map={0: 0, 1: 1, 2: 2, 3: 3})
    assert summary.metrics["ap"] == pytest.approx(2 / 3)


PREDICTOR = f"""
class Detector:
    def __init__(self, checkpoint, device):
        self.shift = int(checkpoint.read_text())

    def __call__(self, samples):
        labels = [{CLASSES}[int(sample.id)] + self.shift for sample in samples]
        return [dict(boxes=[[10, 10, 30, 30]], scores=[n / 9], labels=[n]) for n in labels]
"""


def test_a_predictor_has_one_reading_for_all_its_batches(tmp_path):
    truth = pets()
    for image in truth["images"]:
        image["file_name"] = f"{image['id']}.png"
        Image.new("RGB", (40, 40)).save(tmp_path / image["file_name"])
    suite = {"task": "bbox", "ground_truth": save(tmp_path, "gt.json", truth).name, "images": "."}
    grid = {"checkpoints": "*.pt", "predictor": {"_target_": "rooted.Detector"}, "batch_size": 1}
    grid["suites"] = {"pets": suite | {"options": {"category_map": "zero-based"}}}
    files = {"with.pt": "0", "without.pt": "-1", "rooted.py": PREDICTOR}
    for name, text in (files | {"grid.yaml": yaml.safe_dump(grid)}).items():
        (tmp_path / name).write_text(text)
    gridrank.run(tmp_path / "grid.yaml")
    board = json.loads((tmp_path / "results/leaderboards/pets@1.json").read_text())
    assert [row["summary"]["headline"]["value"] for row in board["entries"]] == pytest.approx(
        [1, 1]
    )


@pytest.mark.parametrize(
    ("root", "options", "results", "is_wrong"),
    [
        ("pets", {"category_map": "zero-based"}, found({1, 2, 3}, 0), False),
        ("pets", {"category_map": "zero-based"}, found({2}, 0), False),
        ("pets", {"category_map": "zero-based"}, found({1, 2, 3}, -1), True),
        ("pets", {"category_map": "zero-based"}, found({2, 3}, -1), True),
        ("cat", {}, found({1}, -1) + found({2}, 0), True),
        ("cat", {}, found({1, 2}, 0), False),
    ],
)
def test_stored_detections_show_whether_they_were_misread(
    tmp_path, root, options, results, is_wrong
):
    truth, samples = save(tmp_path, "gt.json", pets(root)), np.arange(len(CLASSES))
    task = open_task("bbox", truth)
    [table] = task.from_file(save(tmp_path, "dt.json", results), samples)
    write_bundle(tmp_path / "stored.parquet", task, [(samples, table)])
    assert misread([tmp_path / "stored.parquet"], open_task("bbox", truth, options)) == is_wrong


@pytest.mark.parametrize(
    ("names", "classes", "expected"),
    [
        (["pothole"], ["pothole", "pothole"], {0: "1"}),
        (["pothole"], ["roads", "pothole"], {0: "1"}),
        (["pothole", "pothole"], ["pothole", "pothole"], {1: "1"}),
        (["digits", "0", "1"], ["digits", "0", "1"], {1: "1", 2: "2"}),
    ],
)
def test_no_name_stands_for_the_root(caplog, names, classes, expected):
    by_id = {str(n): name for n, name in enumerate(classes)}
    assert match_labels(dict(enumerate(names)), by_id, None, root="0") == expected
    assert caplog.text == ""
