"""Derive conditions from COCO annotations, and write degraded copies of a detector's results.

python prepare.py FOLDER [OUT], where FOLDER has instances.json and detr_resnet50_bbox_results.json
"""

import json
import random
import shutil
import statistics
import sys
from collections import defaultdict
from pathlib import Path

PERSON = 1


def scene(objects):
    if len(objects) >= 10:
        return "crowded"
    small = objects and statistics.median(o["area"] for o in objects) < 64**2
    return "distant" if small else "close_up"


def jittered(detection, rng):
    x, y, w, h = detection["bbox"]
    return detection | {"bbox": [x + rng.gauss(0, 0.07) * w, y + rng.gauss(0, 0.07) * h, w, h]}


def main(source, out):
    truth = json.loads((source / "instances.json").read_text())
    results = json.loads((source / "detr_resnet50_bbox_results.json").read_text())
    (out / "predictions").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source / "instances.json", out / "instances.json")

    objects = defaultdict(list)
    for annotation in truth["annotations"]:
        objects[annotation["image_id"]].append(annotation)
    rows = ["key,scene,people"]
    for image in truth["images"]:
        image_objects = objects[image["id"]]
        people = "yes" if any(o["category_id"] == PERSON for o in image_objects) else "no"
        rows.append(f"{image['id']},{scene(image_objects)},{people}")
    (out / "scenes.csv").write_text("\n".join(rows) + "\n")

    rng = random.Random(0)
    models = {
        "detr": results,
        "loose_boxes": [jittered(d, rng) for d in results],
        "blind_to_small": [d for d in results if d["bbox"][2] * d["bbox"][3] > 48**2],
        "blind_to_large": [d for d in results if d["bbox"][2] * d["bbox"][3] < 200**2],
        "confident_only": [d for d in results if d["score"] > 0.95],
    }
    for name, detections in models.items():
        (out / "predictions" / f"{name}.json").write_text(json.dumps(detections))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else Path(__file__).parent / "data")
