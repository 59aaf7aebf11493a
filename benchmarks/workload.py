"""Write a seeded, synthetic workload shaped like COCO val2017.

    python benchmarks/workload.py [--kind bbox|segm|keypoints] [--images 5000] [--models 1]

The folder gets gt.json, manifest.csv (weather x time_of_day) and model_NNN.json. Later models
are better, and each has one weather that hurts it most, which planted.json names.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pycocotools import mask as codec

WORK = Path(__file__).resolve().parent / "work"
KINDS = ("bbox", "segm", "keypoints")
WIDTH, HEIGHT = 640, 480
WEATHERS = {"clear": 0.5, "fog": 0.1, "overcast": 0.2, "rain": 0.12, "snow": 0.08}


@dataclass
class World:
    """Per image: `weather`, `night`, `counts`. The rest is per object."""

    kind: str
    per_image: int
    prior: np.ndarray
    weather: np.ndarray
    night: np.ndarray
    counts: np.ndarray
    image: np.ndarray
    box: np.ndarray
    label: np.ndarray
    radii: np.ndarray
    joints: np.ndarray


def workload(kind="bbox", images=5000, models=1, seed=0):
    """The workload's folder under benchmarks/work, written on first use."""
    folder = WORK / f"{kind}-{images}x{models}-{seed}"
    if not (folder / "planted.json").exists():
        write_workload(folder, kind, images, models, seed)
    return folder


def write_workload(folder, kind="bbox", images=5000, models=1, seed=0):
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    world = _world(rng, kind, images)
    (folder / "gt.json").write_text(json.dumps(_ground_truth(rng, world)))
    weathers = list(WEATHERS)
    rows = [
        f"{image_index + 1},{weathers[weather]},{'night' if night else 'day'}\n"
        for image_index, (weather, night) in enumerate(zip(world.weather, world.night, strict=True))
    ]
    (folder / "manifest.csv").write_text("key,weather,time_of_day\n" + "".join(rows))
    planted = {}
    for model in range(models):
        name, weak = f"model_{model:03}", 1 + model % (len(weathers) - 1)
        planted[name] = weathers[weak]
        noise = (0.10 - 0.05 * model / models) * np.where(world.weather == weak, 2.0, 1.0)
        results = _results(rng, world, noise * np.where(world.night, 1.15, 1.0))
        (folder / f"{name}.json").write_text(json.dumps(results))
    (folder / "planted.json").write_text(json.dumps(planted, indent=1))
    return folder


def _world(rng, kind, images):
    classes, per_image, objects = (1, 20, 2.2) if kind == "keypoints" else (80, 100, 7.4)
    prior = 1 / np.arange(1, classes + 1)
    prior /= prior.sum()
    weather = rng.choice(len(WEATHERS), images, p=list(WEATHERS.values()))
    night = rng.random(images) < 0.3
    counts = rng.geometric(1 / objects, images).clip(max=per_image // 2)
    image = np.repeat(np.arange(images), counts)
    n = len(image)
    box, label = _boxes(rng, n), rng.choice(classes, n, p=prior)
    radii, joints = rng.uniform(0.7, 1.0, (n, 24)), rng.random((n, 17, 2))
    return World(kind, per_image, prior, weather, night, counts, image, box, label, radii, joints)


def _boxes(rng, n):
    side = np.exp(rng.normal(4.0, 1.0, n)).clip(4, 420)
    aspect = np.exp(rng.normal(0, 0.4, n))
    w, h = (side * aspect).clip(3, WIDTH - 1), (side / aspect).clip(3, HEIGHT - 1)
    return np.c_[rng.random(n) * (WIDTH - w), rng.random(n) * (HEIGHT - h), w, h]


def _outlines(boxes, radii):
    angle = np.linspace(0, 2 * np.pi, radii.shape[1], endpoint=False)
    unit = 1 + radii[..., None] * np.c_[np.cos(angle), np.sin(angle)]
    return (boxes[:, None, :2] + boxes[:, None, 2:] / 2 * unit).reshape(len(boxes), -1).round(2)


def _rle(outline):
    mask = codec.frPyObjects([outline], HEIGHT, WIDTH)[0]
    return {"size": mask["size"], "counts": mask["counts"].decode()}


def _keypoints(box, joints, visible):
    return np.c_[box[:2] + joints * box[2:], visible].ravel().round(2).tolist()


def _ground_truth(rng, world):
    annotations = []
    for object_index, outline in enumerate(_outlines(world.box, world.radii).tolist()):
        box, crowd = world.box[object_index], int(rng.random() < 0.012)
        annotation = {
            "id": object_index + 1,
            "image_id": int(world.image[object_index]) + 1,
            "category_id": int(world.label[object_index]) + 1,
            "bbox": box.round(2).tolist(),
            "area": round(float(box[2] * box[3] * 0.57), 2),
            "iscrowd": crowd,
            "segmentation": _rle(outline) if crowd else [outline],
        }
        if world.kind == "keypoints":
            visible = 2 * (rng.random(17) < 0.7)
            annotation["keypoints"] = _keypoints(box, world.joints[object_index], visible)
            annotation["num_keypoints"] = int((visible > 0).sum())
        annotations.append(annotation)
    return {
        "info": {},
        "images": [
            {"id": number, "width": WIDTH, "height": HEIGHT, "file_name": f"{number:012}.jpg"}
            for number in range(1, len(world.counts) + 1)
        ],
        "categories": [
            {"id": number, "name": f"class_{number}"} for number in range(1, len(world.prior) + 1)
        ],
        "annotations": annotations,
    }


def _results(rng, world, noise):
    """A good and a poor guess at each object, then low-scoring clutter up to the cap."""
    n = len(world.image)
    source = np.tile(np.arange(n), 2)
    error = rng.normal(0, 1, (2 * n, 4)) * noise[world.image[source], None]
    error[n:] *= 2
    guess = world.box[source] + error * np.tile(world.box[source, 2:], 2)
    guess[:, 2:] = guess[:, 2:].clip(min=1)
    score = np.r_[rng.beta(4, 2, n), rng.beta(1.5, 5, n)]
    clutter = np.repeat(np.arange(len(world.counts)), world.per_image - 2 * world.counts)
    image = np.r_[world.image[source], clutter]
    box = np.r_[guess, _boxes(rng, len(clutter))]
    label = np.r_[world.label[source], rng.choice(len(world.prior), len(clutter), p=world.prior)]
    score = np.r_[score, rng.beta(1, 12, len(clutter))]
    source = np.r_[source, rng.integers(n, size=len(clutter))]

    order = np.argsort(image, kind="stable")
    box, source = box[order], source[order]
    if world.kind == "segm":
        key, shapes = "segmentation", map(_rle, _outlines(box, world.radii[source]))
    elif world.kind == "keypoints":
        key, shapes = "keypoints", map(_keypoints, box, world.joints[source], [[1] * 17] * len(box))
    else:
        key, shapes = "bbox", box.round(2).tolist()
    columns = (image[order] + 1).tolist(), (label[order] + 1).tolist(), score[order].tolist()
    return [
        {
            "image_id": image_id,
            "category_id": category_id,
            key: shape,
            "score": round(confidence, 4),
        }
        for image_id, category_id, confidence, shape in zip(*columns, shapes, strict=True)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?", help="default: under benchmarks/work")
    parser.add_argument("--kind", choices=KINDS, default="bbox")
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--models", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    settings = vars(parser.parse_args())
    chosen = settings.pop("folder")
    print(write_workload(chosen, **settings) if chosen else workload(**settings))
