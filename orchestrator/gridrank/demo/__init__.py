"""A small worked grid: synthetic scenes in four weathers, and a tiny detector."""

import json
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

from gridrank.demo import scenes
from gridrank.errors import InputError

_SCENES_PER_WEATHER = 40
_SEEDS = 3

# Each recipe answers one weather and pays for it in another: see detector.py.
_RECIPES = {
    "plain": {"stretch": 0.0, "gain": 0.0, "blur": 0, "threshold": 0.2, "least_area": 16},
    "sensitive": {"stretch": 0.0, "gain": 0.0, "blur": 0, "threshold": 0.05, "least_area": 16},
    "night_vision": {"stretch": 0.0, "gain": 1.0, "blur": 1, "threshold": 0.2, "least_area": 16},
    "defogger": {"stretch": 1.0, "gain": 0.0, "blur": 1, "threshold": 0.2, "least_area": 16},
    "all_weather": {"stretch": 1.0, "gain": 1.0, "blur": 0, "threshold": 0.16, "least_area": 44},
}


def write_demo(folder: Path) -> Path:
    """Write the demo and return its grid file. One that is there already is left as it is."""
    grid = folder / "grid.yaml"
    if grid.exists() and (folder / "detector.py").exists():
        return grid
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} is in use. Name a new or empty folder for the demo.")
    (folder / "images").mkdir(parents=True)
    _write_data(folder)
    _write_checkpoints(folder / "checkpoints")
    for name in ("detector.py", "grid.yaml"):
        shutil.copyfile(Path(__file__).with_name(name), folder / name)
    return grid


def _write_checkpoints(folder: Path) -> None:
    """Nothing is trained: a seed moves its recipe's weights a little, as luck would."""
    rng = np.random.default_rng(0)
    for recipe, weights in _RECIPES.items():
        (folder / recipe).mkdir(parents=True)
        for seed in range(_SEEDS):
            luck = {
                "threshold": round(weights["threshold"] * rng.normal(1, 0.04), 4),
                "least_area": round(weights["least_area"] + rng.normal(0, 4)),
            }
            checkpoint = json.dumps(weights | luck)
            (folder / recipe / f"seed_{seed}.json").write_text(checkpoint + "\n")


def _write_data(folder: Path) -> None:
    rng = np.random.default_rng(0)
    images, manifest = [], ["key,weather"]
    annotations: list[dict[str, object]] = []
    weathers = [weather for weather in scenes.WEATHERS for _ in range(_SCENES_PER_WEATHER)]
    for number, weather in enumerate(weathers, 1):
        pixels, objects = scenes.scene(rng, weather)
        name = f"{number:03}.png"
        Image.fromarray(pixels).save(folder / "images" / name, compress_level=1)
        size = {"width": scenes.WIDTH, "height": scenes.HEIGHT}
        images.append({"id": number, "file_name": name, **size})
        manifest.append(f"{number},{weather}")
        for category, box in objects:
            fields: dict[str, object] = {"image_id": number, "category_id": category}
            fields |= {"bbox": box, "area": box[2] * box[3]}
            annotations.append({"id": len(annotations) + 1, "iscrowd": 0, **fields})
    truth = {
        "info": {"description": "Synthetic scenes from `gridrank demo`"},
        "images": images,
        "categories": [{"id": n, "name": name} for n, name in enumerate(scenes.CLASSES, 1)],
        "annotations": annotations,
    }
    (folder / "truth.json").write_text(json.dumps(truth) + "\n")
    (folder / "weather.csv").write_text("\n".join(manifest) + "\n")
