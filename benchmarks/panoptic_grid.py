"""A 10-model panoptic grid on five conditions, beside each peer's loop on the same cores.

    python benchmarks/panoptic_grid.py [--images 2000]

The workload is synthetic and shaped like COCO's: 640x480 pixels, 133 classes, and about 12
segments with ragged outlines in a frame. It is written to benchmarks/work. The exit status is 1 if
a target is missed.
"""

import io
import json
from pathlib import Path

from beside_loops import MODELS, main
from coco import CORES

CLASSES, THINGS = 133, 80
HEIGHT, WIDTH = 480, 640
WEATHERS = ("clear", "fog", "overcast", "rain", "snow")
DISTINCT_FRAMES = 41
WAYS = (("hotcoco",), ("vernier",))


def write_workload(folder, frames):
    """Every file is read and decoded by itself, so a few distinct ones go under many names."""
    import numpy as np

    rng, folder = np.random.default_rng(0), Path(folder)
    scenes = [_scene(rng) for _ in range(DISTINCT_FRAMES)]
    categories = [
        {"id": c, "name": f"c{c}", "isthing": int(c <= THINGS)} for c in range(1, CLASSES + 1)
    ]
    images = [{"id": n, "height": HEIGHT, "width": WIDTH} for n in range(frames)]
    for model in (None, *range(MODELS)):
        name = "gt" if model is None else f"model_{model:03}"
        (folder / name).mkdir(parents=True, exist_ok=True)
        drawn = scenes if model is None else [_damaged(rng, *scene, model) for scene in scenes]
        saved, annotations = [_saved(rng, *scene) for scene in drawn], []
        for number in range(frames):
            png, segments = saved[number % DISTINCT_FRAMES]
            (folder / name / f"{number:06}.png").write_bytes(png)
            annotations.append(
                {"image_id": number, "file_name": f"{number:06}.png", "segments_info": segments}
            )
        rest = {"categories": categories, "images": images} if model is None else {}
        (folder / f"{name}.json").write_text(json.dumps({"annotations": annotations} | rest))
        # The peers get each condition ready cut, which spares them that work.
        for first, weather in enumerate(WEATHERS):
            part = {key: rest[key][first::5] for key in rest.keys() & {"images"}}
            part = rest | part | {"annotations": annotations[first::5]}
            (folder / weather).mkdir(exist_ok=True)
            (folder / weather / f"{name}.json").write_text(json.dumps(part))
    weathers = "".join(f"{number},{WEATHERS[number % 5]}\n" for number in range(frames))
    (folder / "manifest.csv").write_text(f"key,weather\n{weathers}")


def _field(rng, cells):
    """Smooth noise with about so many bumps across the frame."""
    import numpy as np
    from PIL import Image

    coarse = Image.fromarray(rng.standard_normal((cells * 3 // 4, cells), np.float32))
    return np.asarray(coarse.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))


def _scene(rng):
    """Each pixel's segment, from 1, and each segment's class."""
    import numpy as np

    stuff, things = rng.integers(2, 7), min(rng.geometric(1 / 8), 30)
    numbers = np.argmax([_field(rng, 4) + 0.1 * _field(rng, 60) for _ in range(stuff + 1)], axis=0)
    down, across = np.mgrid[:HEIGHT, :WIDTH]
    for number in range(stuff + 1, stuff + things + 1):
        (y, x), (tall, wide) = rng.random(2) * (HEIGHT, WIDTH), rng.uniform(12, 90, 2)
        distance = np.hypot((down - y) / tall, (across - x) / wide)
        numbers[distance + 0.15 * _field(rng, 40) < 1] = number
    kinds = rng.permutation(CLASSES - THINGS)[:stuff] + THINGS + 1
    return numbers, np.r_[0, kinds, rng.zipf(1.4, things) % THINGS + 1]


def _damaged(rng, numbers, classes, model):
    import numpy as np

    reach = 12 - model
    down, across = np.mgrid[:HEIGHT, :WIDTH] + reach * np.array([_field(rng, 20), _field(rng, 20)])
    moved = numbers[down.clip(0, HEIGHT - 1).astype(int), across.clip(0, WIDTH - 1).astype(int)]
    is_wrong = rng.random(len(classes)) < 0.1
    return moved, np.where(is_wrong, rng.integers(1, CLASSES + 1, len(classes)), classes)


def _saved(rng, numbers, classes):
    import numpy as np
    from PIL import Image

    ids = np.r_[0, rng.choice((1 << 24) - 1, len(classes) - 1, replace=False) + 1]
    colours = (ids[:, None] >> np.array([0, 8, 16]) & 255).astype(np.uint8)
    Image.fromarray(colours[numbers]).save(png := io.BytesIO(), "PNG")
    areas = np.bincount(numbers.ravel(), minlength=len(ids))
    listed = zip(ids.tolist(), classes.tolist(), areas.tolist(), strict=True)
    return png.getvalue(), [
        {"id": key, "category_id": label, "area": area, "iscrowd": int(n == 15)}
        for n, (key, label, area) in enumerate(listed)
        if key and area
    ]


def loop(folder, models, peer):
    """A peer's PQ for each model and weather, with as many threads as there are cores."""
    score = {"hotcoco": _hotcoco, "vernier": _vernier}[peer]
    return {
        name: {weather: score(Path(folder), weather, name) for weather in WEATHERS}
        for name in (f"model_{number:03}" for number in range(models))
    }


def _hotcoco(folder, weather, model):
    from hotcoco.panoptic import PanopticEval

    files = folder / weather / "gt.json", folder / weather / f"{model}.json"
    evaluation = PanopticEval(*files, gt_folder=folder / "gt", pred_folder=folder / model)
    evaluation.evaluate()
    return evaluation.results()["All"]["pq"]


def _vernier(folder, weather, model):
    """Its streaming evaluator, the only one that decodes PNGs itself and holds no frames."""
    from msgspec.json import decode, encode
    from vernier.panoptic import Evaluator

    truth, found = (decode((folder / weather / f"{n}.json").read_bytes()) for n in ("gt", model))
    evaluator = Evaluator(parity_mode="strict").background(
        encode(truth["categories"]), num_threads=CORES, worker_nice=0
    )
    for ours, theirs in zip(truth["annotations"], found["annotations"], strict=True):
        evaluator.submit_png(
            ours["image_id"],
            (folder / "gt" / ours["file_name"]).read_bytes(),
            encode(ours["segments_info"]),
            (folder / model / theirs["file_name"]).read_bytes(),
            encode(theirs["segments_info"]),
        )
    return evaluator.finalize().pq


if __name__ == "__main__":
    main(Path(__file__), write_workload, loop, task="panoptic", ways=WAYS, images=2000)
