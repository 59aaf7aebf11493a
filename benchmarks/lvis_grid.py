"""A 10-model LVIS grid on five conditions, beside each peer's loop on the same cores.

    python benchmarks/lvis_grid.py [--images 5000]

The workload is synthetic and shaped like LVIS v1: 1,203 classes with a long tail, 12 objects and
300 boxes an image. It is written to benchmarks/work. The exit status is 1 if a target is missed.
"""

import csv
import importlib
import json
import os
from pathlib import Path

from beside_loops import MODELS, main

CLASSES, DETECTIONS = 1203, 300
WEATHERS = ("clear", "fog", "overcast", "rain", "snow")
WAYS = (
    ("hotcoco", "each"),
    ("hotcoco", "sliced"),
    ("ultrafast_pycocotools", "each"),
    ("vernier", "each"),
)


def write_workload(folder, images):
    import numpy as np

    rng, folder = np.random.default_rng(0), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    prior = 1 / np.arange(1, CLASSES + 1) ** 1.1

    def labels(size):
        return rng.choice(CLASSES, size, p=prior / prior.sum()) + 1

    def boxes(size):
        return np.c_[rng.uniform(0, 400, (size, 2)), np.exp(rng.uniform(2, 5.3, (size, 2)))]

    owners = np.repeat(np.arange(images), rng.geometric(1 / 12, images).clip(max=100))
    present = labels((images, 4))
    classes, objects = present[owners, rng.integers(4, size=len(owners))], boxes(len(owners))
    listed = []
    for image, labelled in enumerate(np.split(classes, np.flatnonzero(np.diff(owners)) + 1)):
        own = set(labelled.tolist())
        listed.append(
            {"id": image + 1, "width": 640, "height": 640}
            | {"neg_category_ids": sorted(set(labels(12).tolist()) - own)}
            | {"not_exhaustive_category_ids": [c for c in sorted(own) if rng.random() < 0.07]}
        )
    rows = zip(owners.tolist(), classes.tolist(), objects.round(2).tolist(), strict=True)
    annotations = [
        {"id": n, "image_id": image + 1, "category_id": label, "bbox": b, "area": b[2] * b[3]}
        for n, (image, label, b) in enumerate(rows, 1)
    ]
    categories = [
        {"id": c, "name": f"class_{c}", "frequency": "fcr"[(c > 405) + (c > 866)]}
        for c in range(1, CLASSES + 1)
    ]
    truth = {"images": listed, "categories": categories, "annotations": annotations}
    (folder / "gt.json").write_text(json.dumps(truth))
    for model in range(MODELS):
        # Three guesses near each object, of which some have another class, and then false alarms.
        near = np.repeat(np.arange(len(owners)), 3)
        noise = rng.normal(0, 0.16 - 0.01 * model, (len(near), 4))
        guessed = objects[near] + noise.clip(-0.9) * np.tile(objects[near, 2:], 2)
        said = np.where(rng.random(len(near)) < 0.6, classes[near], labels(len(near)))
        others = np.repeat(np.arange(images), DETECTIONS - np.bincount(owners[near]))
        columns = (
            np.r_[owners[near], others] + 1,
            np.r_[said, labels(len(others))],
            np.r_[guessed, boxes(len(others))].round(2),
            np.r_[np.exp(-4 * np.abs(noise).sum(1)), rng.beta(1, 12, len(others))].round(5),
        )
        order = np.argsort(columns[0], kind="stable")
        found = zip(*(column[order].tolist() for column in columns), strict=True)
        names = "image_id", "category_id", "bbox", "score"
        results = [dict(zip(names, row, strict=True)) for row in found]
        (folder / f"model_{model:03}.json").write_text(json.dumps(results))
    weathers = "".join(f"{image + 1},{rng.choice(WEATHERS)}\n" for image in range(images))
    (folder / "manifest.csv").write_text(f"key,weather\n{weathers}")


def loop(folder, models, peer, way):
    """A peer's AP for each model and weather."""
    folder, conditions = Path(folder), {}
    with (folder / "manifest.csv").open() as file:
        for row in csv.DictReader(file):
            conditions.setdefault(row["weather"], []).append(int(row["key"]))
    if peer == "vernier":
        score = _vernier_scorer(folder, conditions)
    else:
        score = _scorer(peer, way, folder, conditions)
    return {f"model_{n:03}": score(folder / f"model_{n:03}.json") for n in range(models)}


def _scorer(peer, way, folder, conditions):
    module = importlib.import_module(peer)
    truth = module.COCO(str(folder / "gt.json"))

    def evaluated(results, image_ids=None):
        evaluation = module.COCOeval(truth, results, "bbox", lvis_style=True)
        if image_ids:
            evaluation.params.imgIds = image_ids
        evaluation.evaluate()
        return evaluation

    def ap(evaluation):
        evaluation.accumulate()
        evaluation.summarize()
        return float(evaluation.stats[0])

    def score(path):
        results = truth.loadRes(str(path))
        if way == "each":
            return {name: ap(evaluated(results, ids)) for name, ids in conditions.items()}
        slices = evaluated(results).slice_by(conditions)
        return {name: slices[name]["AP"] for name in conditions}

    return score


def _vernier_scorer(folder, conditions):
    """It has LVIS's rules only for a whole ground truth, so each condition gets its own."""
    import msgspec
    from vernier import instance

    whole, truths = msgspec.json.decode((folder / "gt.json").read_bytes()), {}
    for name, ids in conditions.items():
        wanted = set(ids)
        images = [image for image in whole["images"] if image["id"] in wanted]
        objects = [found for found in whole["annotations"] if found["image_id"] in wanted]
        text = msgspec.json.encode(whole | {"images": images, "annotations": objects})
        truths[name] = wanted, instance.CocoDataset.from_lvis_json(text)

    def ap(results, wanted, truth):
        text = msgspec.json.encode([found for found in results if found["image_id"] in wanted])
        settings = {"parity_mode": "strict", "max_dets_per_image": DETECTIONS, "use_cats": True}
        threads = len(os.sched_getaffinity(0))
        matches = instance.evaluate_bbox_grid(truth, text, **settings, num_threads=threads)
        return matches.accumulate([DETECTIONS]).summarize_lvis(truth, [DETECTIONS]).stats[0]

    def score(path):
        results = msgspec.json.decode(path.read_bytes())
        return {name: ap(results, *part) for name, part in truths.items()}

    return score


if __name__ == "__main__":
    main(Path(__file__), write_workload, loop, task="bbox", ways=WAYS, images=5000)
