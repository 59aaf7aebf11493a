"""Check gridrank's results and throughput on a GPU. Nothing is downloaded.

    python benchmarks/gpu.py [--device cpu] [--tasks bbox] [--precisions float32 float16]

A classifier, a segmenter and a detector, all ResNet-50s with seeded random weights, see JPEGs.
The ground truth is what plain torch predicts on the CPU in float32, so a right run scores near 1.

Throughput is that of the steady state: the time that a large run takes beyond a small one, with
its storing and scoring. It is held against a DataLoader loop on the same cores, which keeps
nothing. With `--device cpu` all is made small, and only the results are judged.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from hydra.utils import instantiate
from PIL import Image
from torchvision.transforms import functional

import gridrank
from gridrank.models.predictor import SuiteInfo
from gridrank.predict.batches import Batcher
from gridrank.predictors import TorchModule
from gridrank.process import granted_cores

WORK = Path(__file__).resolve().parent / "work" / "gpu"
CLASSES = 19
LEAST_SCORE = {"float32": 0.99, "float16": 0.9, "bfloat16": 0.8}
"""Random weights leave many near ties, which rounding turns. A fault scores far lower."""
LEAST_THROUGHPUT = 0.9
"""Of the loop's, for the classifier. The others' predictions take real work to store and score."""


class Job(NamedTuple):
    task: str
    metric: str
    module: dict
    photo: tuple[int, int]
    size: tuple[int, int]
    """Of the model's input. Both are a height and a width."""
    distinct: int
    images: int
    batch: int

    @property
    def folder(self):
        return WORK / self.task

    @property
    def settings(self):
        return {"module": self.module, "size": list(self.size)}

    def paths(self, number):
        return [self.folder / f"images-{number}" / f"{n}.jpg" for n in range(number)]


def jobs(small):
    def module(name, **arguments):
        return {"_target_": f"torchvision.models.{name}", "num_classes": CLASSES} | arguments

    side = 96 if small else 640
    segmenter = module("segmentation.fcn_resnet50", weights_backbone=None)
    detector = module("detection.retinanet_resnet50_fpn", weights_backbone=None, score_thresh=0.0)
    detector |= {"min_size": side, "max_size": 2 * side, "detections_per_img": 100}
    found = [
        Job(
            "classification",
            "accuracy",
            module("resnet50"),
            (375, 500),
            (224, 224),
            128,
            20_000,
            32,
        ),
        Job("semantic", "pixel_accuracy", segmenter, (1024, 2048), (512, 1024), 8, 600, 8),
        Job("bbox", "ar_100", detector, (480, 640), (480, 640), 16, 2_000, 16),
    ]
    tiny = {"photo": (96, 128), "size": (48, 64), "distinct": 8, "images": 24, "batch": 8}
    return [job._replace(**tiny) for job in found] if small else found


class Photos(torch.utils.data.Dataset):
    def __init__(self, paths, size):
        self.paths, self.size = paths, list(size)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return functional.to_tensor(functional.resize(Image.open(self.paths[index]), self.size))


def plain_outputs(job, model, batch):
    """What a user's own loop would bring back from the device."""
    if job.task == "classification":
        return model(batch).argmax(1).cpu()
    if job.task == "semantic":
        logits = torch.nn.functional.interpolate(model(batch)["out"], job.photo, mode="bilinear")
        return logits.argmax(1).byte().cpu()
    return [{key: value.cpu() for key, value in found.items()} for found in model(list(batch))]


def write_inputs(job):
    """The images, the weights, and the ground truth of a small and of a large suite."""
    rng, (height, width) = np.random.default_rng(0), job.photo
    few, many = job.paths(job.distinct), job.paths(job.images)
    for paths in (few, many):
        paths[0].parent.mkdir(parents=True)
    for path in few:
        shape = (*rng.integers(3, 30, 2), 3)
        coarse = Image.fromarray(rng.integers(0, 256, shape, dtype=np.uint8))
        coarse.resize((width, height), Image.Resampling.BICUBIC).save(path, quality=90)
    for number, path in enumerate(many):
        os.link(few[number % len(few)], path)
    inputs = torch.stack([Photos(few, job.size)[number] for number in range(len(few))])
    model = seeded_model(job, inputs[:16])
    torch.save(model.state_dict(), job.folder / "weights.pt")
    with torch.inference_mode():
        expected = [row for batch in inputs.split(4) for row in plain_outputs(job, model, batch)]
    for paths in (few, many):
        write_truth(job, paths, expected)


def seeded_model(job, inputs):
    """With activations of a trained network's size, so that 16 bits treat it as they would one."""
    torch.manual_seed(0)
    model = instantiate(job.module).eval()
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
            layer.weight.data.fill_(0.1 if name.endswith("bn3") else 1)
    with torch.no_grad():
        model(list(inputs) if job.task == "bbox" else inputs)
    return model.eval()


def write_truth(job, paths, expected):
    truth, rows = job.folder / f"truth-{len(paths)}", range(len(paths))
    if job.task == "classification":
        lines = [f"{n},{n}.jpg,{expected[n % len(expected)]}" for n in rows]
        truth.with_suffix(".csv").write_text("\n".join(["scene_id,file_name,label", *lines]))
    elif job.task == "semantic":
        truth.mkdir()
        for n, labels in enumerate(expected):
            Image.fromarray(labels.numpy()).save(truth / f"{n}.png")
        for n in rows[len(expected) :]:
            os.link(truth / f"{n % len(expected)}.png", truth / f"{n}.png")
    else:
        truth.with_suffix(".json").write_text(json.dumps(coco_document(job, rows, expected)))


def coco_document(job, rows, expected):
    """Each image's five best boxes are its objects."""
    (height, width), annotations = job.photo, []
    for n in rows:
        found = expected[n % len(expected)]
        boxes = (found["boxes"][:5] * height / job.size[0]).tolist()
        for (x, y, right, bottom), label in zip(boxes, found["labels"].tolist(), strict=False):
            box, area = [x, y, right - x, bottom - y], (right - x) * (bottom - y)
            shape = {"bbox": box, "area": area, "iscrowd": 0, "category_id": label}
            annotations += [shape | {"id": len(annotations) + 1, "image_id": n}] * (area > 0)
    return {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "height": height, "width": width} for n in rows
        ],
        "annotations": annotations,
        "categories": [{"id": n, "name": str(n)} for n in range(CLASSES)],
    }


def run_gridrank(job, precision, device, number):
    """The seconds that a whole run takes, and its score."""
    store, grid = job.folder / f"store-{precision}-{number}", job.folder / "grid.yaml"
    (truth,) = [path for path in job.folder.glob("truth-*") if path.stem == f"truth-{number}"]
    suite = {"task": job.task, "ground_truth": truth.name, "images": f"images-{number}"}
    suite |= {
        "metrics": [job.metric],
        "options": {} if job.task == "bbox" else {"classes": CLASSES},
    }
    predictor = {"_target_": "gridrank.predictors.TorchModule", "precision": precision}
    config = {"checkpoints": "weights.pt", "predictor": predictor | job.settings, "resamples": 0}
    config |= {"store": store.name, "device": device, "batch_size": job.batch}
    config["executor"] = {"workers": 1, "retries": 0, "predict": {"cpus": granted_cores()}}
    shutil.rmtree(store, ignore_errors=True)
    grid.write_text(json.dumps(config | {"suites": {"check": suite}}))
    start = time.perf_counter()
    command = [sys.executable, "-m", "gridrank", "run", grid]
    done = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{job.task} in {precision} failed:\n{done.stdout}{done.stderr}")
    (entry,) = gridrank.leaderboard(store).to_dict()["entries"]
    return seconds, entry["summary"]["headline"]["value"]


def loop_rate(job, precision, device):
    """Images a second in a plain loop, once its first batch has warmed it up."""
    model = instantiate(job.module).eval()
    model.load_state_dict(torch.load(job.folder / "weights.pt"))
    model.to(device)
    photos, is_gpu = Photos(job.paths(job.images), job.size), device == "cuda"
    loader = torch.utils.data.DataLoader(
        photos, job.batch, num_workers=granted_cores(), pin_memory=is_gpu
    )
    torch.backends.cudnn.allow_tf32, start = False, None
    lowered = torch.autocast(device, getattr(torch, precision), precision != "float32")
    with torch.inference_mode(), lowered:
        for batch in loader:
            plain_outputs(job, model, batch.to(device, non_blocking=True))
            start = start or time.perf_counter()
    return (job.images - job.batch) / (time.perf_counter() - start)


def waits_a_batch(job, precision, device):
    """How often torch says that the host waited for the GPU."""
    suite = SuiteInfo(job.task, {str(n): str(n) for n in range(CLASSES)}, for_bundle=True)
    weights, settings = job.folder / "weights.pt", job.settings | {"precision": precision}
    batcher = Batcher(TorchModule(weights, device, suite, **settings), job.batch)
    samples = [gridrank.Sample(p.stem, p, np.array(Image.open(p))) for p in job.paths(job.distinct)]
    list(batcher.predict(samples[: job.batch]))
    if device != "cuda":
        return 0
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        list(batcher.predict(samples[: job.batch]))
        torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def report(job, precision, device, small, large):
    """Print a row of the table, and return what is wrong with it."""
    (few_seconds, few_score), (many_seconds, many_score) = small, large
    score, further = min(few_score, many_score), many_seconds - few_seconds
    rate = (job.images - job.distinct) / further if further > 0 else float("nan")
    loop, waits = loop_rate(job, precision, device), waits_a_batch(job, precision, device)
    rates = f"{rate:12.1f}{loop:12.1f}{rate / loop:8.0%}"
    rates = rates if further > 0 else f"{'too few images to time':>32}"
    print(f"{job.task:16}{precision:10}{score:7.4f}{rates}{waits if device == 'cuda' else '':>7}")
    is_gpu, is_classifier = device == "cuda", job.task == "classification"
    faults = {
        f"its {job.metric} is under {LEAST_SCORE[precision]}": score < LEAST_SCORE[precision],
        # torchvision's detectors wait for the device themselves.
        "it waits more than once a batch": waits > 1 and job.task != "bbox",
        f"it has under {LEAST_THROUGHPUT:.0%} of the loop's throughput": (
            is_gpu and is_classifier and not rate >= LEAST_THROUGHPUT * loop
        ),
    }
    return [f"{job.task} in {precision}: {fault}." for fault, found in faults.items() if found]


def main():
    tasks = [job.task for job in jobs(small=True)]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=tasks)
    parser.add_argument("--precisions", nargs="+", choices=LEAST_SCORE)
    asked = parser.parse_args()
    device = asked.device
    # Most CPUs only imitate float16, and very slowly.
    precisions = asked.precisions or (LEAST_SCORE if device == "cuda" else ["float32", "bfloat16"])
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no GPU. To try this script without one, give --device cpu.")
    shutil.rmtree(WORK, ignore_errors=True)
    # All of gridrank's runs come first, since a GPU may admit only one process.
    runs = []
    for job in (job for job in jobs(small=device == "cpu") if job.task in asked.tasks):
        write_inputs(job)
        run_gridrank(job, "float32", device, job.distinct)  # the first run fills caches
        for precision in dict.fromkeys(precisions):
            print(f"Running {job.task} in {precision}.", file=sys.stderr)
            both = [run_gridrank(job, precision, device, n) for n in (job.distinct, job.images)]
            runs.append((job, precision, device, *both))
    name = torch.cuda.get_device_name() if device == "cuda" else "No GPU"
    print(f"{name}, {granted_cores()} cores, torch {torch.__version__}. Rates are images a second.")
    print(f"{'':26}{'Score':>7}{'gridrank':>12}{'Plain loop':>12}{'Share':>8}{'Waits':>7}")
    faults = [fault for run in runs for fault in report(*run)]
    print("\n".join(faults) or "Every check holds.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
