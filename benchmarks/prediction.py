"""Compare `gridrank run` with a bare loop over the same model and batches.

    python benchmarks/prediction.py [--images 64]

A ResNet-18 classifies N and then 10N photo-sized JPEGs. Both sides are held to one core, so that
whatever gridrank does beside the model counts against it. "Whole process" is the larger run from
start to exit, with planning, scoring and the report. "Steady state" is what the further 9N images
add. A predictor that does nothing then shows the loop's own cost on many more images.
"""

import argparse
import io
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

WORK = Path(__file__).resolve().parent / "work" / "prediction"
CLASSES, BATCH = 8, 8
IDLE_IMAGES = 500
RESNET = {
    "_target_": "gridrank.predictors.TorchModule",
    "module": {"_target_": "torchvision.models.resnet18", "num_classes": CLASSES},
    "size": 256,
    "crop": 224,
    "normalize": "imagenet",
}
IDLE = f"""\
def Idle(checkpoint, device):
    return lambda samples: [{{"logits": [0] * {CLASSES}}} for _ in samples]
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float
    log_loss: float


def bare_loop(folder):
    """What a user would write. Prints the log loss, which gridrank must agree with."""
    import torch
    from PIL import Image
    from torchvision import models, transforms

    model = models.resnet18(num_classes=CLASSES).eval()
    model.load_state_dict(torch.load(WORK / "weights.pt"))
    prepare = transforms.Compose(
        [
            transforms.Resize(256),
            transforms.CenterCrop(224),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    paths, total = sorted(folder.glob("*/*.jpg")), 0.0
    with torch.inference_mode():
        for start in range(0, len(paths), BATCH):
            batch = paths[start : start + BATCH]
            logits = model(torch.stack([prepare(Image.open(path)) for path in batch]))
            labels = torch.tensor([int(path.parent.name) for path in batch])
            total += torch.nn.functional.cross_entropy(logits, labels, reduction="sum").item()
    print(total / len(paths))


def write_weights():
    import torch
    from torchvision import models

    torch.manual_seed(0)
    torch.save(models.resnet18(num_classes=CLASSES).state_dict(), WORK / "weights.pt")


def write_images(number):
    import numpy as np
    from PIL import Image

    folder, rng = WORK / f"images-{number}", np.random.default_rng(0)
    shutil.rmtree(folder, ignore_errors=True)
    for label in range(CLASSES):
        coarse = Image.fromarray(rng.integers(0, 256, (24, 32, 3), dtype=np.uint8))
        coarse.resize((500, 375), Image.Resampling.BICUBIC).save(encoded := io.BytesIO(), "JPEG")
        (folder / str(label)).mkdir(parents=True)
        for n in range(label, number, CLASSES):
            (folder / str(label) / f"{n:06}.jpg").write_bytes(encoded.getvalue())
    return folder


def measure(*arguments):
    """Run Python on one core. Returns its wall and CPU seconds, its tree's peak RSS, and stdout."""
    import psutil

    pin = hasattr(os, "sched_setaffinity")
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""},
        preexec_fn=lambda: pin and os.sched_setaffinity(0, [max(os.sched_getaffinity(0))]),
        stdout=subprocess.PIPE,
        stderr=(WORK / "stderr.txt").open("w"),
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            tree = [process, *process.children(recursive=True)]
            # A forked worker shares pages with its template, which RSS would count twice.
            peak = max(peak, sum(member.memory_full_info().pss for member in tree))
        time.sleep(0.2)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if process.returncode:
        sys.exit((WORK / "stderr.txt").read_text())
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return wall, cpu, peak / 2**20, process.stdout.read()


def run_bare(folder):
    *cost, printed = measure(__file__, "--bare", folder)
    return Cost(*cost, float(printed))


def run_gridrank(folder, predictor):
    shutil.rmtree(WORK / "results", ignore_errors=True)
    grid = {
        "checkpoints": "weights.pt",
        "predictor": predictor,
        "batch_size": BATCH,
        "executor": {"workers": 1},
        "suites": {"photos": {"task": "classification", "ground_truth": folder.name}},
    }
    (WORK / "grid.yaml").write_text(json.dumps(grid))
    *cost, _ = measure("-m", "gridrank", "run", WORK / "grid.yaml")
    board = json.loads((WORK / "results" / "leaderboards" / "photos@1.json").read_text())
    return Cost(*cost, board["entries"][0]["metrics"]["overall"]["log_loss"])


def show(name, images, cost):
    print(f"{name:<15}{images:>7,}{cost.wall_s:>9.1f}{cost.cpu_s:>8.1f}{cost.peak_mib:>10.0f}")
    return cost


def main(images):
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / "idle.py").write_text(IDLE)
    write_weights()
    print(f"{'':<15}{'images':>7}{'wall s':>9}{'CPU s':>8}{'peak MiB':>10}")
    bare, ours = [], []
    for number in (images, 10 * images):
        folder = write_images(number)
        bare.append(show("bare loop", number, run_bare(folder)))
        ours.append(show("gridrank", number, run_gridrank(folder, RESNET)))
        if abs(bare[-1].log_loss - ours[-1].log_loss) > 1e-4:
            sys.exit(f"The log losses differ: {bare[-1].log_loss} and {ours[-1].log_loss}.")
    for number in (IDLE_IMAGES, 10 * IDLE_IMAGES):
        show(
            "gridrank, idle", number, run_gridrank(write_images(number), {"_target_": "idle.Idle"})
        )
    print("\nThroughput as a share of the bare loop's (the target is 90%):")
    for name, clock in (("wall", 0), ("CPU", 1)):
        whole = bare[1][clock] / ours[1][clock]
        steady = (bare[1][clock] - bare[0][clock]) / (ours[1][clock] - ours[0][clock])
        print(f"  by {name} time: {whole:.0%} for the whole process, {steady:.0%} in steady state")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--images", type=int, default=64, help="N, from 8")
    parser.add_argument("--bare", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.bare:
        bare_loop(options.bare)
    else:
        main(options.images)
