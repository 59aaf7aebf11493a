"""Write a small project that reaches every kind of key, and run it with the installed gridrank.

    python tests/store/write_fixture.py NEW_FOLDER

`format-1-full` came from this script at commit 8cd2fbb. A new store format adds a folder of its
own. It needs the extras `transformers` and `corruptions`.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

SIDE = 32
WEATHER = {sample: "day" if sample <= 5 else "night" for sample in range(1, 11)}

STEPS = [
    ["run", "families.yaml"],
    ["run", "files.yaml"],
    ["run", "transforms.yaml"],
    ["run", "transforms.yaml", "limit=2"],
    ["run", "pinned.yaml", "-m", "predictor.skill=0.9,0.4"],
    ["run", "torch_module.yaml"],
    ["run", "classifier.yaml"],
    ["run", "detector.yaml"],
    ["run", "command.yaml"],
    ["run", "evaluator.yaml"],
    ["record", "scores.csv", "--suite", "theirs.yaml"],
    ["record", "scores.json", "--suite", "theirs.yaml"],
    ["submit", "submission.json", "--grid", "pinned.yaml"],
]
"""The commands that fill the store. On the fixture, none of them may find anything to do."""

OUTPUTS = {
    **{
        f"leaderboard.{kind}": ["leaderboard", "--all", "--emit", kind]
        for kind in ("text", "json", "csv", "md", "latex")
    },
    "compare.json": ["compare", "recall skill=0.9", "recall skill=0.4", "--emit", "json"],
    "status.json": ["status", "--emit", "json"],
    "submit.json": [*STEPS[-1], "--emit", "json"],
}
"""What these commands print is kept in `expected`."""

MODELS = '''\
import json

import numpy as np

from skills import is_right


class Recall:
    """Its checkpoint holds a right and a wrong output for every task."""

    def __init__(self, checkpoint, device, skill):
        self.outputs = json.loads((checkpoint / "outputs.json").read_text())
        self.skill = skill

    def __call__(self, samples):
        return [self.outputs["right" if is_right(s, self.skill) else "wrong"] for s in samples]


def darken(image, rng, severity=1, floor=0):
    return np.clip(image / (1 + severity) + rng.normal(0, 9, image.shape), floor, 255).astype("u1")
'''
SKILLS = """\
def is_right(sample, skill):
    draw = int(sample.id) * 7 if sample.image is None else int(sample.image.sum())
    return draw % 10 < 10 * skill
"""
NETWORK = """\
import torch


def build():
    layers = torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 2)
    return torch.nn.Sequential(*layers)
"""
THEIRS = {
    "slug": "theirs",
    "version": 2,
    "name": "Scored by another evaluator",
    "protocol": {
        "task": "semantic",
        "split": "test",
        "data": {"kind": "external", "label": "Their data", "manifestSha256": "a" * 64},
        "conditions": [{"name": name, "sampleCount": 5} for name in ("day", "night")],
        "metrics": [{"key": "mIoU", "direction": "max", "headline": True}],
        "aggregation": "equal-mean-of-conditions",
        "evaluator": {"package": "their-evaluator"},
    },
}


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content.astype(np.uint8)).save(path)
    elif isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".yaml":
        path.write_text(yaml.safe_dump(content, sort_keys=False))
    else:
        path.write_text(json.dumps(content) + "\n")


def pixels(sample):
    rows, columns = np.mgrid[:SIDE, :SIDE]
    return np.dstack([rows * sample, columns * 7, rows + columns + 23 * sample]) % 256


def left_part(width):
    return np.tile(np.arange(SIDE) < width, (SIDE, 1)).astype(int)


def write_data():
    rows, annotations = [], []
    for sample, weather in WEATHER.items():
        save(f"images/{sample}.png", pixels(sample))
        save(f"labels/{sample}.png", left_part(12 + sample % 3))
        targets = {"label": "door" if sample % 4 else "wall", "azimuth_deg": 350 + sample}
        targets |= {"beam": 3, "vector": [3, 4.5], "answer": ["two", "2"]}
        targets |= {"caption": "a small drone hovers here"}
        rows.append({"scene_id": sample, "weather": weather, "note": "café"} | targets)
        door = {"id": sample, "image_id": sample, "category_id": 1, "iscrowd": 0}
        door |= {"bbox": [0, 0, 12.5, SIDE], "area": 400, "keypoints": [2, 2, 2, 6, 12, 2]}
        annotations.append(door | {"segmentation": [[0, 0, 12.5, 0, 12.5, SIDE, 0, SIDE]]})
    crowd = {"id": 99, "image_id": 3, "category_id": 4, "iscrowd": 1, "ignore": 1}
    runs = {"size": [SIDE, SIDE], "counts": [SIDE * 24, SIDE * 8]}
    annotations.append(crowd | {"bbox": [24, 0, 8, SIDE], "segmentation": runs})
    images = [{"id": n, "file_name": f"{n}.png", "width": SIDE, "height": SIDE} for n in WEATHER]
    categories = [{"id": 1, "name": "door"}, {"id": 4, "name": "wall"}]
    save("coco.json", {"images": images, "categories": categories, "annotations": annotations})
    save("table.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    lines = [f"{n},{weather},{'ab'[n % 2]},{n % 9}\n" for n, weather in WEATHER.items()]
    save("manifest.csv", "key,weather,site,drive\n" + "".join(lines))
    for name, samples in {"day": range(1, 6), "night": range(6, 11), "even": (2, 4, 6)}.items():
        save(f"{name}.txt", "".join(f"{sample}.png\n" for sample in samples))


def outputs(right):
    width = 12 if right else 5
    return {
        "probabilities": [0.75, 0.25] if right else [0.375, 0.625],
        "azimuth_deg": 355 if right else 30,
        "beam_rank": [3, 1] if right else [1, 3],
        "vector": [3, 4] if right else [1, 0],
        "text": "two small drones hover here" if right else "none",
        "boxes": [[0, 0, width, SIDE]],
        "masks": [left_part(width).tolist()],
        "keypoints": [[[2, 2, 1], [6, width, 1]]],
        "scores": [0.9 if right else 0.6],
        "labels": [1],
    }


def results(shift, samples):
    box = {"category_id": 0, "bbox": [0, 0, 0.39 - shift, 1]}
    return [box | {"image_id": sample, "score": 1 / sample} for sample in samples]


def visin_scores(day, night):
    blocks = {"day": {"overall": {"mIoU": day, "note": "text"}, "road": {"iou": 1}}}
    blocks |= {"night": {"overall": {"mIoU": night}}}
    return {"results": blocks, "sampleCounts": {"day": 5, "night": 5}}


def write_models():
    import torch
    import transformers

    save("models.py", MODELS)
    save("skills.py", SKILLS)
    save("network.py", NETWORK)
    save("recall/outputs.json", {"right": outputs(True), "wrong": outputs(False)})
    for sample in WEATHER:
        save(f"maps/{sample}.png", left_part(9 + sample))
    save("whole.json", results(0, WEATHER))
    for name, samples in {"day": range(1, 6), "night": range(6, 11), "even": (2, 4, 6)}.items():
        save(f"parts/full/{name}.json", results(0.02 * len(name), samples))
    save("parts/half/day.json", results(0.1, range(1, 6)))
    save("copy.sh", 'cp "$1" "$2"\n')
    save("reports.json", visin_scores(0.5, 0.25))
    save("theirs.yaml", THEIRS)
    save("scores.json", visin_scores(1, 0.125) | {"label": "sent"})
    lines = [f"paper,{c},{s},5,0.{9 - s - len(c)}\n" for c in ("day", "night") for s in (1, 2)]
    save("scores.csv", "model,condition,severity,sample_count,mIoU\n" + "".join(lines))
    bundle = {"task_id": "classification", "rows": "team.parquet"}
    save("submission.json", {"model": "Team A", "bundles": [bundle]})

    from gridrank import PredictionWriter

    with PredictionWriter("team.parquet", "classification", "table.jsonl") as writer:
        writer.write_outputs(WEATHER, [outputs(sample % 3) for sample in WEATHER])

    torch.manual_seed(0)
    torch.save({"2.weight": torch.randn(2, 3), "2.bias": torch.zeros(2)}, "network.pt")
    sizes = {"hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 1, "patch_size": 4}
    sizes |= {"num_hidden_layers": 1, "id2label": {0: "door", 1: "wall"}}
    classifier = transformers.ViTConfig(image_size=8, **sizes)
    transformers.ViTForImageClassification(classifier).save_pretrained("classifier")
    transformers.ViTImageProcessor(size={"height": 8, "width": 8}).save_pretrained("classifier")
    detector = transformers.YolosConfig(image_size=[16, 16], num_detection_tokens=3, **sizes)
    transformers.YolosForObjectDetection(detector).save_pretrained("detector")
    edges = {"shortest_edge": 16, "longest_edge": 16}
    transformers.YolosImageProcessor(size=edges).save_pretrained("detector")


def write_grids():
    def grid(name, checkpoints=None, predictor=None, **suites):
        keys = {"checkpoints": checkpoints, "predictor": predictor} if predictor else {}
        save(f"{name}.yaml", {"resamples": 20, **keys, "suites": suites})

    def built_in(name, **settings):
        return {"_target_": f"gridrank.predictors.{name}", **settings}

    by_weather = {"manifest": "manifest.csv", "condition_axis": "weather"}
    coco = {"task": "bbox", "ground_truth": "coco.json", "images": "images"}
    table = {"task": "classification", "ground_truth": "table.jsonl", "condition_axis": "weather"}
    photos = table | {"images": "images"}
    maps = {"task": "semantic", "ground_truth": "labels", "options": {"classes": ["sky", "road"]}}
    splits = {"splits": {name: f"{name}.txt" for name in ("day", "night")}}
    recall = {"_target_": "models.Recall", "skill": 0.7}

    suites = {name: coco | by_weather | {"task": name} for name in ("bbox", "segm", "boundary")}
    suites["bbox"] |= {"group_axis": "drive", "aggregation": "pooled"}
    suites["keypoints"] = coco | {"task": "keypoints", "options": {"sigmas": [0.05, 0.05]}}
    for name in ("classification", "angular", "beam", "vector", "qa", "caption"):
        suites[name] = table | {"task": name}
    grid("families", "recall", recall | {"revision": 2}, **suites)

    converted = coco | {"options": {"box_units": "normalized", "category_map": "zero-based"}}
    in_parts = converted | {"predictions": "parts/{model}/{condition}.json"}
    grid(
        "files",
        semantic=maps | splits | {"predictions": "maps"},
        whole=converted | by_weather | {"predictions": "whole.json"},
        parts=in_parts | splits,
        overlapping=in_parts | {"splits": {"day": "day.txt", "even": "even.txt"}},
    )
    dusk, dim = ({"_target_": "models.darken", **keys} for keys in ({"severities": [3, 0.5]}, {}))
    corrupted = {"corruptions": ["gaussian_noise", "spatter"], "severities": [4, 1]}
    transforms = {"transforms": {"dusk": dusk, "dim": dim | {"floor": 8}}}
    grid("transforms", "recall", recall, corrupted=coco | corrupted | transforms)
    grid("pinned", "recall", recall, pinned=photos)
    gridrank("suites", "freeze", "pinned.yaml", "-o", "suite.json")
    grid("pinned", "recall", recall, pinned=photos | {"file": "suite.json"})

    module = built_in("TorchModule", module={"_target_": "network.build"}, labels=["door", "wall"])
    grid("torch_module", "network.pt", module, photos=photos)
    grid("classifier", "classifier", built_in("TransformersClassifier"), photos=photos)
    grid("detector", "detector", built_in("TransformersDetector"), boxes=coco)
    copy = built_in("Command", command=["sh", "copy.sh", "{checkpoint}", "{output}"], timeout=60)
    grid("command", "team.parquet", copy | {"output": "rows.parquet"}, photos=photos)
    theirs = {"file": "theirs.yaml", "images": "images"} | splits
    inline = maps | splits | {"metrics": ["mIoU"]}
    labelled = theirs | maps | {"file": "labelled.yaml"}
    save("labelled.yaml", THEIRS | {"slug": "labelled"})
    evaluator = copy | {"returns": "scores"}
    grid("evaluator", "reports.json", evaluator, theirs=theirs, inline=inline, labelled=labelled)


def gridrank(*arguments):
    command = [sys.executable, "-B", "-m", "gridrank", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def main(folder):
    folder.mkdir()
    os.chdir(folder)
    write_data()
    write_models()
    write_grids()
    for step in STEPS:
        gridrank(*step)
    Path("expected").mkdir()
    for name, arguments in OUTPUTS.items():
        Path("expected", name).write_bytes(gridrank(*arguments))
    for working in ("runs", "sweeps", "cache", "shards", "leaderboards"):
        shutil.rmtree(Path("results", working), ignore_errors=True)
    shutil.rmtree("__pycache__", ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
