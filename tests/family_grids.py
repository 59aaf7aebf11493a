"""Two small grids that cover every task family: one from bundles, and one from a predictor.

Each suite has the conditions `calm` and `storm`, of four samples each. A model's output for a
sample is either exactly right or plainly wrong, and `RIGHT` says how many are right.
"""

import json
from pathlib import Path

import numpy as np
import yaml

from family_cases import FAMILIES, save_png, save_records
from gridrank.bundles.writer import PredictionWriter

COCO = ("bbox", "segm", "boundary", "keypoints")
SUITES = (*FAMILIES, *COCO)
CONDITIONS = ("calm", "storm")
RIGHT = {"sharp": {"calm": 4, "storm": 2}, "blunt": {"calm": 1, "storm": 3}}
OPTIONS = {"semantic": {"classes": 2}, "keypoints": {"sigmas": [0.05, 0.05]}}
SIDE = 16

PREDICTOR = '''\
import json


class Recall:
    """Its checkpoint holds the output for each sample."""

    def __init__(self, checkpoint, device):
        self.outputs = json.loads(checkpoint.read_text())

    def __call__(self, samples):
        return [self.outputs[sample.id] for sample in samples]
'''


def write_grids(folder: Path) -> list[Path]:
    """Write `from_bundles.yaml` and `from_predictor.yaml`, whose stores have the same stems."""
    folder.mkdir(parents=True, exist_ok=True)
    suites, recalled = {}, {model: {} for model in RIGHT}
    for number, name in enumerate(SUITES, 1):
        ids = {100 * number + n: CONDITIONS[n // 4] for n in range(8)}
        suites[name] = {
            "task": name,
            "condition_axis": "weather",
            **_write_truth(folder, name, ids),
        }
        suites[name]["options"] = options = OPTIONS.get(name, {})
        truth = folder / suites[name]["ground_truth"]
        for model, right in RIGHT.items():
            outputs = {i: _output(name, i, i % 4 < right[weather]) for i, weather in ids.items()}
            recalled[model] |= outputs
            path = folder / name / f"{model}.parquet"
            with PredictionWriter(path, name, truth, options=options) as writer:
                writer.write_outputs(list(outputs), list(outputs.values()))
    (folder / "recall.py").write_text(PREDICTOR)
    for model, outputs in recalled.items():
        (folder / f"{model}.ckpt").write_text(json.dumps(outputs))
    bundled = {name: suite | {"predictions": f"{name}/*.parquet"} for name, suite in suites.items()}
    predicted = {"checkpoints": "*.ckpt", "predictor": {"_target_": "recall.Recall"}}
    grids = {"from_bundles": {"suites": bundled}, "from_predictor": predicted | {"suites": suites}}
    for stem, grid in grids.items():
        common = {"store": stem, "resamples": 50, "settle_seconds": 0}
        (folder / f"{stem}.yaml").write_text(yaml.safe_dump(common | grid, sort_keys=False))
    return [folder / f"{stem}.yaml" for stem in grids]


def _write_truth(folder, name, ids):
    """Returns the suite's keys that name the files."""
    (suite_folder := folder / name).mkdir(exist_ok=True)
    if name not in ("semantic", *COCO):
        rows = [
            {"scene_id": i, "weather": weather, **_target(name, i)} for i, weather in ids.items()
        ]
        save_records(suite_folder / "truth.jsonl", rows)
        return {"ground_truth": f"{name}/truth.jsonl"}
    (suite_folder / "weather.csv").write_text(
        "key,weather\n" + "".join(f"{i},{w}\n" for i, w in ids.items())
    )
    keys = {"images": f"{name}/images", "manifest": f"{name}/weather.csv"}
    for i in ids:
        save_png(suite_folder / "images" / f"{i}.png", np.full((SIDE, SIDE, 3), i % 100))
    if name == "semantic":
        for i in ids:
            save_png(suite_folder / "labels" / f"{i}.png", _halves())
        return keys | {"ground_truth": "semantic/labels"}
    thing = {
        "category_id": 1,
        "bbox": [0, 0, 8, SIDE],
        "area": 8 * SIDE,
        "iscrowd": 0,
        "segmentation": [[0, 0, 8, 0, 8, SIDE, 0, SIDE]],
        "keypoints": [2, 2, 2, 6, 12, 2],
        "num_keypoints": 2,
    }
    document = {
        "images": [{"id": i, "file_name": f"{i}.png", "width": SIDE, "height": SIDE} for i in ids],
        "annotations": [{"id": i, "image_id": i, **thing} for i in ids],
        "categories": [{"id": 1, "name": "door", "keypoints": ["top", "bottom"]}],
    }
    (suite_folder / "truth.json").write_text(json.dumps(document))
    return keys | {"ground_truth": f"{name}/truth.json"}


def _halves():
    """1 on the left, and 0 on the right."""
    return np.tile(np.arange(SIDE) < 8, (SIDE, 1)).astype(int)


def _target(name, i):
    return {
        "classification": {"label": "ab"[i % 2]},
        "angular": {"azimuth_deg": 350},
        "beam": {"beam": 3},
        "vector": {"vector": [3, 4]},
        "qa": {"answer": ["two", "2"]},
        "caption": {"caption": "a small drone hovers here"},
    }[name]


def _output(name, i, right):
    if name in COCO:  # a wrong output finds nothing
        found = {"boxes": [[0, 0, 8, SIDE]], "scores": [0.9], "labels": [1]}
        if name != "bbox":
            points = {"keypoints": [[[2, 2, 1], [6, 12, 1]]]}
            found |= points if name == "keypoints" else {"masks": [_halves().tolist()]}
        return {key: values if right else [] for key, values in found.items()}
    return {
        "classification": {"probabilities": [0.75, 0.25] if right != i % 2 else [0.25, 0.75]},
        "angular": {"azimuth_deg": 350 if right else 30},
        "beam": {"beam_rank": [3, 1] if right else [1, 3]},
        "vector": {"vector": [3, 4] if right else [0, 0]},
        "qa": {"text": "Two." if right else "none"},
        "caption": {"text": "a small drone hovers here" if right else "q qqqqq qqqqq qqqqqq qqqq"},
        "semantic": {"labels": (_halves() if right else 1 - _halves()).tolist()},
    }[name]
