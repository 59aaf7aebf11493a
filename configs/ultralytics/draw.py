"""Draw shapes on images of several aspect ratios, with labels for Ultralytics and as COCO JSON."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

NAMES = ["square", "disc", "triangle"]
SIZES = [(200, 150), (150, 200), (160, 160), (251, 101), (90, 140), (320, 181)]
_RING = np.linspace(0, 2 * np.pi, 16, endpoint=False)
OUTLINES = [
    np.array([[0, 0], [1, 0], [1, 1], [0, 1]]),
    (np.column_stack([np.cos(_RING), np.sin(_RING)]) + 1) / 2,
    np.array([[0.5, 0], [1, 1], [0, 1]]),
]
KEYPOINTS = np.array([[0.5, 0], [0.5, 0.5], [0.5, 1]])


def draw(folder, task="detect", train=240, val=120):
    """Write the set, and return what Ultralytics takes as its `data`."""
    folder, rng = Path(folder).resolve(), np.random.default_rng(0)
    for split, images in {"train": train, "val": val}.items():
        _draw_split(folder, split, images, task, rng)
    if task == "classify":
        return folder
    keypoints = {"kpt_shape": [len(KEYPOINTS), 3]} if task == "pose" else {}
    data = {"train": "images/train", "val": "images/val", "names": NAMES} | keypoints
    (folder / "data.yaml").write_text(json.dumps(data))
    return folder / "data.yaml"


def _draw_split(folder, split, count, task, rng):
    images, annotations = [], []
    for number in range(1, count + 1):
        size = np.array(SIZES[number % len(SIZES)])
        image = Image.fromarray(rng.integers(0, 90, (*size[::-1], 3), dtype=np.uint8))
        objects = [_draw_shape(image, rng) for _ in range(1 if task == "classify" else 3)]
        if task == "classify":
            _save(image, folder / split / NAMES[objects[0]["category_id"] - 1] / f"{number}.png")
            continue
        _save(image, folder / "images" / split / f"{number}.png")
        labels = folder / "labels" / split / f"{number}.txt"
        labels.parent.mkdir(parents=True, exist_ok=True)
        labels.write_text("".join(_label_line(found, size, task) for found in objects))
        listed = {"id": number, "file_name": f"{number}.png"}
        images.append(listed | {"width": image.width, "height": image.height})
        for found in objects:
            annotations.append(found | {"id": len(annotations) + 1, "image_id": number})
    if task != "classify":
        # Ultralytics numbers the classes from 1 in the results that it saves.
        categories = [
            {"id": number, "name": name, "keypoints": ["top", "centre", "bottom"]}
            for number, name in enumerate(NAMES, 1)
        ]
        truth = {"images": images, "annotations": annotations, "categories": categories}
        (folder / f"{split}.json").write_text(json.dumps(truth))


def _draw_shape(image, rng):
    kind = int(rng.integers(len(NAMES)))
    sides = rng.uniform(0.18, 0.4, 2) * min(image.size)
    corner = rng.uniform(0, image.size - sides)
    outline = (corner + OUTLINES[kind] * sides).ravel().tolist()
    colour = rng.integers(60, 180, 3)
    colour[kind] += 75
    ImageDraw.Draw(image).polygon(outline, fill=tuple(colour.tolist()))
    points = np.column_stack([corner + KEYPOINTS * sides, np.full(len(KEYPOINTS), 2)])
    return {
        "category_id": kind + 1,
        "bbox": [*corner.tolist(), *sides.tolist()],
        "area": float(sides.prod()),
        "iscrowd": 0,
        "segmentation": [outline],
        "keypoints": points.ravel().tolist(),
        "num_keypoints": len(KEYPOINTS),
    }


def _label_line(found, size, task):
    corner, sides = np.reshape(found["bbox"], (2, 2)) / size
    numbers = [*(corner + sides / 2), *sides]
    if task == "segment":
        numbers = (np.reshape(found["segmentation"], (-1, 2)) / size).ravel()
    elif task == "pose":
        numbers += list((np.reshape(found["keypoints"], (-1, 3)) / [*size, 1]).ravel())
    return " ".join([str(found["category_id"] - 1), *(f"{n:.6f}" for n in numbers)]) + "\n"


def _save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, compress_level=1)
