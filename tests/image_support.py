"""Small image projects whose models read their answer from the pixels."""

import json
from contextlib import chdir

import numpy as np
import yaml
from PIL import Image

from gridrank import leaderboard
from gridrank.config.compose import load_grid
from gridrank.plan.models import find_models
from gridrank.plan.planner import Planner
from support import gridrank

MODELS = """\
import numpy as np


class Seer:
    \"\"\"A red image is of class 0, and a green one of class 1. Its object is what is bright.\"\"\"

    def __init__(self, checkpoint, device): pass

    def __call__(self, samples):
        return [self.see(sample.image) for sample in samples]

    def see(self, image):
        bright = image.max(axis=2) > 128
        y, x = np.nonzero(bright)
        boxes = [[x.min(), y.min(), x.max() + 1, y.max() + 1]] if len(x) else []
        is_green = float(image[..., 1].sum() > image[..., 0].sum())
        scores = [0.5 + image[0, 0, 0] / 512] * len(boxes)
        found = {"boxes": boxes, "scores": scores, "labels": [1] * len(boxes)}
        return self.keep(found, [1 - is_green, is_green], bright)


class Detector(Seer):
    def keep(self, found, probabilities, bright): return found


class Classifier(Seer):
    def keep(self, found, probabilities, bright): return {"probabilities": probabilities}


class Segmenter(Seer):
    def keep(self, found, probabilities, bright): return {"labels": bright}
"""
BOX = [2, 4, 6, 8]


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.asarray(pixels)).save(path, **options)
    return path


def colour(is_green, shade=0):
    return np.full((4, 4, 3), (200 * (not is_green), 200 * is_green, shade), np.uint8)


def scene(has_object=True, shade=0):
    """24 high and 16 wide, with an object at `BOX`."""
    pixels = np.full((24, 16, 3), shade, np.uint8)
    pixels[4:12, 2:8] = 255 * has_object
    return pixels


def save_coco(path, names):
    images = [{"id": n, "file_name": f, "height": 24, "width": 16} for n, f in enumerate(names, 1)]
    box = {"category_id": 1, "bbox": BOX, "area": 48, "iscrowd": 0}
    objects = [{"id": image["id"], "image_id": image["id"], **box} for image in images]
    path.parent.mkdir(parents=True, exist_ok=True)
    categories = [{"id": 1, "name": "patch"}]
    path.write_text(
        json.dumps({"images": images, "annotations": objects, "categories": categories})
    )


def write_grid(folder, suites, **config):
    """Each suite gets the model for its task, unless it has predictions."""
    (folder / "seers.py").write_text(MODELS)
    (folder / "weights.txt").write_text("x")
    classes = {"bbox": "Detector", "classification": "Classifier", "semantic": "Segmenter"}
    models = {
        task: {
            "checkpoints": "weights.txt",
            "predictor": {"_target_": f"seers.{name}"},
            "suites": served,
        }
        for task, name in classes.items()
        if (
            served := [n for n, s in suites.items() if s["task"] == task and "predictions" not in s]
        )
    }
    grid = {"resamples": 0, "models": models, "suites": suites} | config
    (folder / "grid.yaml").write_text(yaml.safe_dump(grid, sort_keys=False))


def run(folder, suites, code=0, **config):
    write_grid(folder, suites, **config)
    return gridrank("run", "grid.yaml", "executor.workers=1", cwd=folder, code=code)


def plan(folder, suite):
    """The one suite as it is planned, with nothing run."""
    write_grid(folder, {"s": suite})
    with chdir(folder):
        return Planner([find_models(load_grid(folder / "grid.yaml", []))]).plan.suites[0]


def entries(folder, suite):
    return leaderboard(folder / "results", suite).to_dict()["entries"]
