"""Write and score small sets in COCO's panoptic format."""

import json

import numpy as np
from PIL import Image

from gridrank.bundles.predictions import read_predictions
from gridrank.tasks.registry import open_task

CAR, PERSON, ROAD, SKY = 3, 5, 8, 20
CATEGORIES = [
    {"id": key, "name": name, "isthing": int(key < ROAD)}
    for key, name in {CAR: "car", PERSON: "person", ROAD: "road", SKY: "sky"}.items()
]
KEYS = [quality + group for group in ("", "_things", "_stuff") for quality in ("pq", "sq", "rq")]


def colours(ids):
    return (np.asarray(ids)[..., None] >> np.array([0, 8, 16]) & 255).astype(np.uint8)


def save_ids(path, ids):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(colours(np.atleast_2d(ids))).save(path)


def save_set(path, frames, **document):
    """A frame is its ids, each id's category, and any ids of crowds. Images count from 1."""
    annotations = []
    for number, (ids, classes, *crowds) in enumerate(frames, 1):
        save_ids(path.with_suffix("") / f"{number}.png", ids)
        segments = [
            {"id": key, "category_id": label, "iscrowd": int(key in crowds)}
            | {"area": int(np.equal(ids, key).sum())}
            for key, label in classes.items()
        ]
        annotation = {"image_id": number, "file_name": f"{number}.png", "segments_info": segments}
        annotations.append(annotation)
    path.write_text(json.dumps({"annotations": annotations} | document))
    return path


def save_truth(folder, frames):
    images = [{"id": n, "file_name": f"{n}.jpg"} for n in range(1, len(frames) + 1)]
    return save_set(folder / "truth.json", frames, categories=CATEGORIES, images=images)


def edit(path, change):
    change(document := json.loads(path.read_text()))
    path.write_text(json.dumps(document))


def tallied(truth, predictions, **options):
    task = open_task("panoptic", truth, options)
    return task, task.tally(read_predictions(predictions, task, np.arange(len(task.ids))))


def scores(truth, predictions, **options):
    task, tally = tallied(truth, predictions, **options)
    values = task.metrics(tally, np.ones((1, len(task.ids)), bool), KEYS)
    return {key: float(by_subset[0]) for key, by_subset in values.items()}
