"""Small grids for the tests of prediction: noise images in two classes, and a spy."""

import json
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

import gridrank

SPY = '''\
import hashlib
import json
import os
import time
from pathlib import Path

CALLS = Path(__file__).with_name("calls.jsonl")


class Spy:
    """Calls a sample light if its mean is over the checkpoint's number, and notes each batch."""

    def __init__(self, checkpoint, device, most=None, meet=0, **ignored):
        self.level, self.device, self.most = float(checkpoint.read_text()), device, most
        CALLS.with_name(f"worker-{os.getpid()}").touch()
        deadline = time.monotonic() + 60
        while len(list(CALLS.parent.glob("worker-*"))) < meet and time.monotonic() < deadline:
            time.sleep(0.02)

    def __call__(self, samples):
        if self.most is not None and len(samples) > self.most:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        call = {
            "pixels": {s.id: hashlib.sha256(s.image.tobytes()).hexdigest() for s in samples},
            "device": self.device,
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "pid": os.getpid(),
        }
        with CALLS.open("a") as file:
            file.write(json.dumps(call) + "\\n")
        light = [float(sample.image.mean() > self.level) for sample in samples]
        return [{"probabilities": {"dark": 1 - p, "light": p}} for p in light]
'''
LEVELS = {"dark": 60, "light": 180}
SUITE = {"task": "classification", "ground_truth": "images"}


def write_images(folder, each=3, shape=(36, 40)):
    """`dark/0.png` and so on: noise within 20 of the class's level. Returns the ids."""
    rng = np.random.default_rng(0)
    for name, level in LEVELS.items():
        (folder / name).mkdir(parents=True)
        for number in range(each):
            pixels = rng.integers(level - 20, level + 21, (*shape, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return [f"{name}/{number}.png" for name in LEVELS for number in range(each)]


def write_grid(folder, **keys):
    path = folder / "grid.yaml"
    grid = {"store": "results", "resamples": 0, "executor": {"workers": 1, "retries": 0}} | keys
    path.write_text(yaml.safe_dump(grid, sort_keys=False))
    return path


def spy_grid(folder, each=3, predictor=None, suite=None, **keys):
    """A grid on which the spy is right about every clean image."""
    write_images(folder / "images", each)
    (folder / "spy.py").write_text(SPY)
    (folder / "middle.txt").write_text("120")
    keys = {
        "checkpoints": "middle.txt",
        "predictor": {"_target_": "spy.Spy"} | (predictor or {}),
        "suites": {"shades": SUITE | (suite or {})},
    } | keys
    return write_grid(folder, **keys)


def take_calls(folder):
    """The spy's batches since this was last called."""
    path = folder / "calls.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return list(map(json.loads, lines))


def seen(calls):
    """Every (id, digest of the pixels) that the spy was given, sorted."""
    return sorted(pair for call in calls for pair in call["pixels"].items())


def board(store, suite=None):
    return gridrank.leaderboard(store, suite).to_dict()


def bundles(store):
    return sorted(Path(store).glob("bundles/*/*.parquet"))


def sample_of(pixels, name="a"):
    return gridrank.Sample(name, None, np.asarray(pixels, dtype=np.uint8))
