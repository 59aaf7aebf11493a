"""A grid of many small detection cells, and one cell of it written by hand."""

import contextlib
import io
import json
import random
from pathlib import Path

IMAGES = 16
CONDITIONS = ("day", "night")


class Jitter:
    """Finds each image's one object, about as exactly as its checkpoint says."""

    def __init__(self, checkpoint, device):
        self.weights = json.loads(checkpoint.read_text())

    def __call__(self, samples):
        return [self.detect(int(sample.id)) for sample in samples]

    def detect(self, image):
        rng = random.Random(self.weights["seed"] * 1000 + image)
        x = 10 + rng.gauss(0, self.weights["noise"])
        return {"boxes": [[x, 10, x + 40, 50]], "scores": [rng.random()], "labels": [1]}


def write_grid(folder, checkpoints, suites):
    from PIL import Image

    for name in ("checkpoints", "images"):
        (folder / name).mkdir(parents=True)
    for n in range(checkpoints):
        weights = {"seed": n, "noise": 1 + n % 7}
        (folder / f"checkpoints/step_{n}.json").write_text(json.dumps(weights))
    config = {}
    for suite in range(suites):
        ids = range(suite * IMAGES + 1, (suite + 1) * IMAGES + 1)
        box = {"category_id": 1, "bbox": [10, 10, 40, 40], "area": 1600, "iscrowd": 0}
        truth = {
            "info": {},
            "images": [{"id": i, "file_name": f"{i}.png", "width": 64, "height": 64} for i in ids],
            "categories": [{"id": 1, "name": "thing"}],
            "annotations": [box | {"id": i, "image_id": i} for i in ids],
        }
        (folder / f"{suite}.json").write_text(json.dumps(truth))
        rows = [f"{i},{CONDITIONS[i % 2]}" for i in ids]
        (folder / f"{suite}.csv").write_text("\n".join(["key,light", *rows]))
        for i in ids:
            Image.new("RGB", (64, 64), (i, 0, 0)).save(folder / f"images/{i}.png")
        config[f"suite-{suite}"] = {
            "task": "bbox",
            "ground_truth": f"{suite}.json",
            "images": "images",
            "manifest": f"{suite}.csv",
            "condition_axis": "light",
        }
    (folder / "small_cells.py").write_text(Path(__file__).read_text())
    grid = {"checkpoints": "checkpoints/*.json", "predictor": {"_target_": "small_cells.Jitter"}}
    (folder / "grid.yaml").write_text(json.dumps(grid | {"suites": config}))
    return folder / "grid.yaml"


def cell_by_hand(folder, checkpoint, suite):
    """The least that a job must do: read the images, predict, and score each condition."""
    import numpy as np
    from PIL import Image
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    model, results, scores = Jitter(folder / f"checkpoints/step_{checkpoint}.json", "cpu"), [], {}
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(folder / f"{suite}.json")
        for image in truth.getImgIds():
            np.asarray(Image.open(folder / f"images/{image}.png"))
            found = model.detect(image)
            x, y, right, bottom = found["boxes"][0]
            detection = {"bbox": [x, y, right - x, bottom - y], "score": found["scores"][0]}
            results.append({"image_id": image, "category_id": 1, **detection})
        for parity, condition in enumerate(CONDITIONS):
            evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
            evaluation.params.imgIds = [i for i in truth.getImgIds() if i % 2 == parity]
            evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
            scores[condition] = float(evaluation.stats[0])
    return scores
