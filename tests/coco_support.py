"""Random COCO scenes, and the reference evaluators that the tests hold gridrank to."""

import contextlib
import copy
import io
import json
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
from pycocotools import mask as codec
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from gridrank.bundles.contract import conform
from gridrank.coco import evaluate
from gridrank.tasks.registry import open_task

# Sides whose products land on the area ranges' ends, and IoUs on the thresholds.
SIDES = [0, 4, 8, 10, 16, 20, 32, 32, 40, 64, 96, 96, 100]
SCAN_EVERYTHING = mock.patch("gridrank.tasks.coco.results.SCAN_FROM_BYTES", 0)


def save(folder, name, value):
    path = Path(folder, name)
    path.write_text(json.dumps(value))
    return path


def write(folder, texts):
    """The folder, with these texts under their relative names."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return folder


def score(truth, results, iou_type="bbox", **options):
    """`evaluate` on documents that are in memory. Small as they are, the scanner gets a try."""
    with tempfile.TemporaryDirectory() as folder, SCAN_EVERYTHING:
        files = save(folder, "gt.json", truth), save(folder, "dt.json", results)
        return evaluate(*files, iou_type=iou_type, **options)


def task_and_rows(truth, results, iou_type="bbox", **options):
    """A family, and the results as one conformed table in its order."""
    with tempfile.TemporaryDirectory() as folder:
        task = open_task(iou_type, save(folder, "gt.json", truth), options)
        samples = np.arange(len(task.ids))
        table = pa.concat_tables(task.from_file(save(folder, "dt.json", results), samples))
    return task, conform(task, samples, table, "results")


def stats_of(task, tally, subsets):
    """Shape (subsets, rows), with -1 for undefined."""
    values = task.metrics(tally, subsets, [metric.key for metric in task.metric_list])
    return np.nan_to_num(np.array(list(values.values())).T, nan=-1).tolist()


def pycocotools(truth, results, iou_type="bbox", **params):
    with contextlib.redirect_stdout(io.StringIO()):
        dataset = COCO()
        dataset.dataset = copy.deepcopy(truth)
        dataset.createIndex()
        evaluation = COCOeval(dataset, dataset.loadRes(copy.deepcopy(results)), iou_type)
        vars(evaluation.params).update(params)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def reference(truth, results, iou_type="bbox", **params):
    return pycocotools(truth, results, iou_type, **params).stats.tolist()


def vernier(truth, results, kernel, **options):
    from vernier.instance import Evaluator

    evaluator = Evaluator(iou=kernel, **{"parity_mode": "strict"} | options)
    return evaluator.evaluate(json.dumps(truth).encode(), json.dumps(results).encode()).stats


def rle(pixels):
    mask = codec.encode(np.asfortranarray(pixels, np.uint8))
    return {"size": mask["size"], "counts": mask["counts"].decode()}


def rectangle(box, size=(100, 100)):
    x, y, width, height = box
    pixels = np.zeros(size, np.uint8)
    pixels[y : y + height, x : x + width] = 1
    return pixels


def dataset(*annotations, images=(1,), categories=(1,), size=(100, 100)):
    """Ground truth by hand. Each annotation gives a `bbox`, and whatever else is not usual."""
    return {
        "images": [{"id": i, "height": size[0], "width": size[1]} for i in images],
        "categories": [{"id": c, "name": f"class {c}"} for c in categories],
        "annotations": [
            {"id": index + 1, "image_id": images[0], "category_id": categories[0], "iscrowd": 0}
            | {"area": fields["bbox"][2] * fields["bbox"][3]}
            | fields
            for index, fields in enumerate(annotations)
        ],
    }


def result(bbox=None, score=0.9, image_id=1, category_id=1, **more):
    box = {} if bbox is None else {"bbox": bbox}
    return {"image_id": image_id, "category_id": category_id, "score": score} | box | more


def scene(seed, iou_type="bbox", boxed=False, keypoints=17, images=6):
    """Ground truth and results, rich in crowds, ties, twins, empty images and area edges."""
    rng = np.random.default_rng(seed)
    ids = rng.choice(3 * images + 100, rng.integers(1, images + 1), replace=False).tolist()
    categories = rng.choice(np.arange(1, 60), rng.integers(1, 4), replace=False).tolist()
    truth = dataset(images=ids, categories=categories)
    scores = rng.choice([0.0, 0.5, 0.5 + 1e-16, 0.5 + 1e-13, 1.0, -0.3, *rng.random(8)], 8)
    results = []
    for image in truth["images"]:
        image["height"], image["width"] = size = rng.integers(30, 130, 2).tolist()
        shapes = [_Shape(rng, keypoints) for _ in range(rng.choice([0, 1, 3, 6]))]
        shapes += shapes[: rng.integers(3)]
        for shape in shapes:
            record = {"image_id": image["id"], "category_id": int(rng.choice(categories))}
            truth["annotations"].append(record | shape.annotation(iou_type, size))
        for _ in range(rng.choice([0, 4, 15, 30]) if results else 5):
            near = shapes and rng.random() < 0.8
            shape = shapes[rng.integers(len(shapes))] if near else _Shape(rng, keypoints)
            record = result(
                None, float(rng.choice(scores)), image["id"], int(rng.choice(categories))
            )
            results.append(record | shape.guess(iou_type, size, boxed))
    rng.shuffle(results)
    rng.shuffle(truth["annotations"])
    for index, annotation in enumerate(truth["annotations"]):
        annotation["id"] = index + 1
    return truth, results


class _Shape:
    def __init__(self, rng, keypoints):
        self.rng = rng
        self.box = np.r_[rng.integers(-2, 8, 2) * 4, rng.choice(SIDES, 2)].astype(float)
        if rng.random() < 0.3:
            self.box += rng.random(4).round(2)
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        self.rings = [
            corners if rng.random() < 0.6 else rng.random((rng.integers(3, 9), 2))
            for _ in range(rng.choice([1, 1, 2, 3]))
        ]
        self.joints = rng.random((keypoints, 2))

    def annotation(self, iou_type, size):
        rng, box = self.rng, self.box
        area = rng.choice([box[2] * box[3], box[2] * box[3], 32.0**2, 96.0**2])
        fields = {"bbox": box.tolist(), "area": float(area), "iscrowd": int(rng.random() < 0.15)}
        if iou_type == "keypoints":
            seen = rng.integers(1, 3, len(self.joints)) * (rng.random(len(self.joints)) < 0.7)
            seen *= rng.random() < 0.85
            fields["keypoints"] = np.c_[box[:2] + self.joints * box[2:], seen].ravel().tolist()
            fields["num_keypoints"] = int((seen > 0).sum())
        elif iou_type != "bbox":
            pixels = self._pixels(box, size)
            edges = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=0))
            plain = {"size": size, "counts": np.diff(np.r_[0, edges, pixels.size]).tolist()}
            forms = [self._polygons(box), self._polygons(box), rle(pixels), plain]
            fields["segmentation"] = forms[rng.integers(4)]
        return fields

    def guess(self, iou_type, size, boxed):
        rng = self.rng
        box = self.box * np.r_[1, 1, rng.choice([1, 1, 0.5, 0.75, 0.9, 0.95]), 1]
        box += rng.choice([0, 0, 0.3, 3]) * rng.random(4)
        fields = {"bbox": box.tolist()} if boxed or iou_type == "bbox" else {}
        if iou_type == "keypoints":
            points = box[:2] + self.joints * box[2:]
            fields["keypoints"] = np.c_[points, rng.random(len(points))].ravel().tolist()
        elif iou_type != "bbox":
            fields["segmentation"] = rle(self._pixels(box, size))
        return fields

    def _polygons(self, box):
        return [(box[:2] + ring * box[2:]).ravel().tolist() for ring in self.rings]

    def _pixels(self, box, size):
        rings = codec.frPyObjects(self._polygons(box), *size)
        return decode(codec.merge(rings))


def decode(mask):
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return codec.decode(mask)
