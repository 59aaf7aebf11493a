"""Write a project with right and wrong results, by running it with a gridrank that has the faults.

    PYTHONPATH=OLD/orchestrator:OLD/kernels python write_faulty_store.py data/faulty-store.tar.gz

The archive came from this script with commit 374d258 in OLD. Every model in it is perfect.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
import yaml
from PIL import Image

NETWORKS = """\
import torch


def build(task, outputs=1, ending=None):
    pool = [torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten()] if task == "classes" else []
    last = [{"sigmoid": torch.nn.Sigmoid}[ending]()] if ending else []
    return torch.nn.Sequential(torch.nn.Conv2d(3, outputs, 1), *pool, *last)
"""
PLAIN = {"_target_": "torch.nn.Conv2d", "in_channels": 3, "out_channels": 1, "kernel_size": 1}


def write_data():
    mask = np.tile(np.uint8([1, 0, 0, 0]), (4, 1))
    images = {"masks/a.png": mask, "frames/a.png": np.dstack([mask * 255] * 3)}
    images |= {"photos/1.png": np.zeros((48, 64, 3), np.uint8)}
    for number in range(2):
        for name, level in {"dark": number, "light": 255 - number}.items():
            images[f"shades/{name}/{number}.png"] = np.full((4, 4, 3), level, np.uint8)
    for name, pixels in images.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 30, 20, 15], "area": 300}
    truth = {
        "images": [{"id": 1, "file_name": "1.png", "height": 48, "width": 64}],
        "annotations": [box | {"iscrowd": 0}],
        "categories": [{"id": 1, "name": "thing"}],
    }
    Path("boxes.json").write_text(json.dumps(truth))


def write_models():
    Path("networks.py").write_text(NETWORKS)
    one = {"0.weight": torch.full((1, 3, 1, 1), 2.0), "0.bias": torch.tensor([-3.0])}
    torch.save(one, "one.pt")
    torch.save({key: torch.cat([-value, 2 * value]) for key, value in one.items()}, "two.pt")
    # As MMEngine's, without the objects that the older gridrank refused.
    plain = {f"module.{key}": -value for key, value in one.items()} | {"steps": torch.tensor(9)}
    torch.save({"state_dict": one, "ema_state_dict": plain}, "swapped.pt")
    torch.save({key[2:]: value for key, value in one.items()}, "conv.pt")
    for name, height in {"padded": 64, "unpadded": 48}.items():
        sizes = {"hidden_size": 2, "intermediate_size": 2, "num_attention_heads": 1}
        sizes |= {"num_hidden_layers": 1, "num_detection_tokens": 1, "image_size": [32, 32]}
        config = transformers.YolosConfig(**sizes, id2label={0: "thing"})
        model = transformers.YolosForObjectDetection(config).requires_grad_(False)
        for weight in model.parameters():
            weight.zero_()
        box = torch.tensor([20 / 64, 37.5 / height, 20 / 64, 15 / height])
        model.bbox_predictor.layers[-1].bias.copy_(box.logit())
        model.save_pretrained(name)
        padding = {"pad_size": {"height": 64, "width": 64}} if name == "padded" else {}
        size = {"max_height": 64, "max_width": 64}
        transformers.DetrImageProcessorPil(size=size, **padding).save_pretrained(name)
    write_binary_classifier()


def write_binary_classifier():
    """Its one logit is below zero for a dark image."""
    sizes = {"embedding_size": 1, "hidden_sizes": [1], "depths": [1], "layer_type": "basic"}
    config = transformers.ResNetConfig(**sizes, id2label={0: "light"})
    model = transformers.ResNetForImageClassification(config).requires_grad_(False)
    for name, weight in model.named_parameters():
        weight.fill_("weight" in name)
    model.classifier[1].bias.fill_(-1)
    model.save_pretrained("binary")
    transformers.ViTImageProcessorPil(size={"height": 4, "width": 4}).save_pretrained("binary")


def entry(checkpoint, suites, module, **settings):
    module = module if "_target_" in module else {"_target_": "networks.build"} | module
    predictor = {"_target_": "gridrank.predictors.TorchModule", "module": module} | settings
    return {"checkpoints": checkpoint, "suites": suites, "predictor": predictor}


def write_grid():
    classes, pixels, sigmoid = {"task": "classes"}, {"task": "pixels"}, {"ending": "sigmoid"}
    models = {
        "logit": entry("one.pt", ["shades", "top"], classes),
        "sigmoid": entry("one.pt", ["shades", "top"], classes | sigmoid),
        "logits": entry("two.pt", ["shades"], classes | {"outputs": 2}),
        "sigmoids": entry("two.pt", ["shades"], classes | {"outputs": 2} | sigmoid),
        "swapped": entry("swapped.pt", ["shades"], classes),
        "chosen": entry("swapped.pt", ["shades"], classes, weights="state_dict"),
        "conv": entry("conv.pt", ["maps"], PLAIN),
        "sigmoid_map": entry("one.pt", ["maps"], pixels | sigmoid),
        "logit_planes": entry("one.pt", ["maps"], pixels, probabilities=True),
        "sigmoid_planes": entry("one.pt", ["maps"], pixels | sigmoid, probabilities=True),
    }
    detector = {"_target_": "gridrank.predictors.TransformersDetector"}
    for name in ("padded", "unpadded"):
        models[name] = {"checkpoints": name, "suites": ["boxes"], "predictor": detector}
    classifier = {"_target_": "gridrank.predictors.TransformersClassifier"}
    models["binary"] = {"checkpoints": "binary", "suites": ["shades"], "predictor": classifier}
    shades = {"task": "classification", "ground_truth": "shades"}
    maps = {"task": "semantic", "ground_truth": "masks", "images": "frames"}
    suites = {
        "shades": shades,
        "top": shades | {"options": {"top_k": 1}},
        "maps": maps | {"options": {"classes": 2}},
        "boxes": {"task": "bbox", "ground_truth": "boxes.json", "images": "photos"},
    }
    grid = {"resamples": 0, "executor": {"workers": 1}, "models": models, "suites": suites}
    Path("grid.yaml").write_text(yaml.safe_dump(grid, sort_keys=False))


def main(archive):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_data()
        write_models()
        write_grid()
        subprocess.run([sys.executable, "-B", "-m", "gridrank", "run", "grid.yaml"], check=True)
        for working in ("runs", "cache", "shards", "leaderboards"):
            shutil.rmtree(Path("results", working), ignore_errors=True)
        shutil.rmtree("__pycache__", ignore_errors=True)
        with tarfile.open(archive, "w:gz") as file:
            file.add(".")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
