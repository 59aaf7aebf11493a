"""Compare `gridrank run` with a two-process loop over checkpoints, under the 15 corruptions.

    python benchmarks/tiles.py PHOTOS [--checkpoints 1 16 64] [--images 16] [--no-memory]

PHOTOS is a folder of JPEGs, such as COCO's val2017. Each checkpoint is a small CNN. Both sides run
as whole processes, from nothing, and must agree on every checkpoint's log loss in every condition.
The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import yaml

HERE = Path(__file__).resolve().parent
WORK = HERE / "work" / "tiles"
CLASSES, SEVERITY = 2, 3
TARGETS = {1: 0.9, 16: 4, 64: 10}
FEWER_TRANSFORMS = 8
BUDGET_MIB = 64

# Every Python process of either side finds this, and so counts the library's calls alike.
COUNTER = """\
import os, sys
from importlib.machinery import PathFinder


class Counting:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "imagecorruptions":
            return None
        spec = PathFinder.find_spec(name)
        execute = spec.loader.exec_module

        def exec_module(module):
            execute(module)
            corrupt = module.corrupt
            tally = os.open(os.environ["TALLY"], os.O_WRONLY | os.O_APPEND)
            module.corrupt = lambda *a, **k: os.write(tally, b"|") and corrupt(*a, **k)

        spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, Counting)
"""

# The model notes its own worker's memory, since a process that compiles a corruption is larger.
WATCHED = """\
import os

import psutil

import small_cnn as plain


def note_memory(*_):
    with open(os.environ["TALLY"] + ".memory", "a") as notes:
        print(psutil.Process().memory_info().rss, file=notes)


def small_cnn(classes):
    (model := plain.small_cnn(classes)).register_forward_hook(note_memory)
    return model
"""


def write_checkpoints(count):
    import torch

    from tiles_loop import small_cnn

    shutil.rmtree(WORK / "checkpoints", ignore_errors=True)
    (WORK / "checkpoints").mkdir()
    for number in range(count):
        torch.manual_seed(number)
        torch.save(small_cnn(CLASSES).state_dict(), WORK / "checkpoints" / f"cnn{number:03}.pt")


def write_images(photos, count):
    """The classes are arbitrary. If there are too few photos, they come again."""
    shutil.rmtree(WORK / "images", ignore_errors=True)
    for number in range(count):
        (folder := WORK / "images" / str(number % CLASSES)).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photos[number % len(photos)], folder / f"{number:04}.jpg")


def measure(*arguments):
    """The seconds, the transform calls, and what it printed."""
    (tally := WORK / "counter" / "tally").write_bytes(b"")
    paths = filter(None, [str(tally.parent), os.environ.get("PYTHONPATH")])
    variables = {"PYTHONPATH": os.pathsep.join(paths), "TALLY": str(tally)}
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | variables | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    seconds = time.perf_counter() - start
    if not done.stdout:
        sys.exit(done.stderr)
    return seconds, tally.stat().st_size, done.stdout


def run_gridrank(*overrides):
    shutil.rmtree(WORK / "results", ignore_errors=True)
    suite = {"task": "classification", "ground_truth": "images", "corruptions": "benchmark"}
    module = {"_target_": "small_cnn.small_cnn", "classes": CLASSES}
    grid = {
        "checkpoints": "checkpoints/*.pt",
        "predictor": {"_target_": "gridrank.predictors.TorchModule", "module": module}
        | {"size": 72, "crop": 64},
        "executor": {"workers": 2},
        "suites": {"photos": suite | {"severities": [SEVERITY]}},
    }
    (WORK / "grid.yaml").write_text(yaml.safe_dump(grid))
    *cost, _ = measure("-m", "gridrank", "run", WORK / "grid.yaml", *overrides)
    board = json.loads((WORK / "results" / "leaderboards" / "photos@1.json").read_text())
    return *cost, {entry["label"]: entry["metrics"] for entry in board["entries"]}


def compare(count):
    write_checkpoints(count)
    loop_seconds, loop_calls, printed = measure(HERE / "tiles_loop.py", WORK, SEVERITY)
    seconds, calls, metrics = run_gridrank()
    for label, losses in json.loads(printed).items():
        for condition, loss in losses.items():
            if abs((ours := metrics[label][condition]["log_loss"]) - loss) > 1e-5:
                sys.exit(f"{label} has a log loss of {ours} under {condition}, and not {loss}.")
    ratio, target = loop_seconds / seconds, TARGETS.get(count, 0)
    print(
        f"{count:>11}{loop_seconds:>9.1f}{seconds:>12.1f}{ratio:>8.2f}{target or '':>8}"
        f"{loop_calls:>13,}{calls:>16,}",
        flush=True,
    )
    return ratio >= target and (count < 16 or calls * FEWER_TRANSFORMS <= loop_calls)


def worker_mib(budget):
    """The most that a prediction worker held while its model ran."""
    (tally := WORK / "counter" / "tally.memory").write_text("")
    run_gridrank(f"executor.block_memory={budget}", "predictor.module._target_=watched.small_cnn")
    return max(map(int, tally.read_text().split())) / 2**20


def memory(photos, images):
    """A block may add its budget to a worker, however many images there are."""
    write_checkpoints(4)
    write_images(photos, images)
    without = worker_mib(0)
    print(f"\nA worker holds {without:.0f} MiB without blocks.\nimages  budget, MiB  added, MiB")
    added = {}
    # The last has room for all images, and so shows what the budget prevents.
    for count, budget in ((images, BUDGET_MIB), (10 * images, BUDGET_MIB), (10 * images, 1024)):
        write_images(photos, count)
        added[count, budget] = worker_mib(f"{budget}M") - without
        print(f"{count:>6}{budget:>13}{added[count, budget]:>12.0f}", flush=True)
    return added[10 * images, BUDGET_MIB] <= BUDGET_MIB


def main(options):
    if not (photos := sorted(options.photos.glob("*.jpg"))):
        sys.exit(f"{options.photos}: no JPEGs there.")
    (WORK / "counter").mkdir(parents=True, exist_ok=True)
    (WORK / "counter" / "sitecustomize.py").write_text(COUNTER)
    (WORK / "watched.py").write_text(WATCHED)
    shutil.copyfile(HERE / "tiles_loop.py", WORK / "small_cnn.py")
    write_images(photos, options.images)
    # So that neither side is the first to read the libraries from disk.
    subprocess.run([sys.executable, "-W", "ignore", "-c", "import imagecorruptions, torchvision"])
    print("checkpoints  loop, s  gridrank, s  times  target  loop's calls  gridrank's calls")
    met = [compare(count) for count in options.checkpoints]
    if not options.no_memory:
        met.append(memory(photos, options.images))
    sys.exit(0 if all(met) else "A target is missed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--checkpoints", type=int, nargs="*", default=list(TARGETS))
    parser.add_argument("--images", type=int, default=16)
    parser.add_argument("--no-memory", action="store_true")
    main(parser.parse_args())
