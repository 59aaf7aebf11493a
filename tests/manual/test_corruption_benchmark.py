"""The guide to corruption benchmarks works as it is printed."""

import json
import re
import shutil

import pytest
from PIL import Image

import gridrank
from gridrank.demo import write_demo
from manual_support import blocks, shell
from support import need

GUIDE = "guides/corruption-benchmark"
IMAGES = 6


def write_project(folder):
    demo = write_demo(folder / "demo").parent
    truth = json.loads((demo / "truth.json").read_text())
    truth["images"] = truth["images"][:IMAGES]
    truth["annotations"] = [box for box in truth["annotations"] if box["image_id"] <= IMAGES]
    (folder / "val.json").write_text(json.dumps(truth))
    (demo / "images").rename(folder / "val")
    shutil.copy(demo / "detector.py", folder / "my_project.py")
    (folder / "checkpoints").mkdir()
    for name, recipe in {"standard": "defogger", "augmented": "all_weather"}.items():
        shutil.copy(demo / f"checkpoints/{recipe}/seed_0.json", folder / f"checkpoints/{name}.pt")


def without_timings(text):
    return re.sub(r"[\d.]+ (s|min|kB|MB)\b", "N", text)


@pytest.mark.long
def test_a_trial_an_estimate_and_the_whole_benchmark(tmp_path):
    need("imagecorruptions")
    write_project(tmp_path)
    (tmp_path / "grid.yaml").write_text(blocks(GUIDE, "yaml")[0])
    trial, whole, _ = blocks(GUIDE, "sh")
    estimate, board = blocks(GUIDE, "text")

    assert without_timings(estimate) in without_timings(shell(trial, tmp_path).stdout)
    printed = shell(whole, tmp_path).stdout
    assert board in printed, printed
    assert (tmp_path / "results/leaderboards/report.html").exists()


@pytest.mark.long
def test_the_published_folders(tmp_path):
    need("torch", "torchvision", "timm")
    import torch
    import torchvision

    model = torchvision.models.resnet18()
    model.fc.bias.data[0] = 1e6  # always answers ImageNet's first class
    (tmp_path / "classifiers").mkdir()
    torch.save(model.state_dict(), tmp_path / "classifiers/stubborn.pt")
    for tree in ("imagenet/val", "imagenet-c/fog/3", "imagenet-c/snow/3"):
        for number, label in enumerate(["n01440764", "n01443537"]):
            (tmp_path / tree / label).mkdir(parents=True)
            image = Image.new("RGB", (224, 224), (len(tree), 100 * number, 0))
            image.save(tmp_path / tree / label / f"val_{number}.JPEG")
    (tmp_path / "imagenet-c.yaml").write_text(blocks(GUIDE, "yaml")[1])

    printed = shell(blocks(GUIDE, "sh")[2], tmp_path).stdout
    assert re.search(r"mPC +weakest +gap +clean +rPC", printed), printed
    (entry,) = gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]
    assert (entry["rank"], entry["summary"]["mPC"]) == (1, 0.5)
