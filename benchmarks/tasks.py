"""Time semantic scoring against a plain `np.bincount` loop, and a bundle of a million rows.

    python benchmarks/tasks.py [--frames 500] [--rows 1000000]

Each measurement is a process of its own, timed from outside with its imports and its reading.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

WORK = Path(__file__).parent / "work" / "tasks"
HEIGHT, WIDTH, CLASSES, IGNORE = 1024, 2048, 19, 255
DISTINCT_FRAMES = 10
ROW_CLASSES = 24
RESAMPLES = 2000


def regions(rng, cells):
    """A label map of blobs with curved borders, about `cells` of them across."""
    fields = rng.random((CLASSES, cells // 2, cells), dtype=np.float32)
    grown = [Image.fromarray(f).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC) for f in fields]
    return np.argmax(grown, axis=0).astype(np.uint8)


def make_frames(folder, frames):
    """Nothing is cached between frames, so a few distinct ones are copied under many names."""
    rng = np.random.default_rng(0)
    for kind in ("labels", "model"):
        (folder / kind).mkdir()
    for number in range(min(frames, DISTINCT_FRAMES)):
        truth = regions(rng, 16)
        mistakes = regions(rng, 48)
        predicted = np.where(mistakes < 3, mistakes, np.roll(truth, 5, axis=1))
        truth[-90:] = IGNORE
        for kind, values in (("labels", truth), ("model", predicted)):
            Image.fromarray(values).save(first := folder / kind / f"{number:04}.png")
            for copy in range(number + DISTINCT_FRAMES, frames, DISTINCT_FRAMES):
                first.with_stem(f"{copy:04}").write_bytes(first.read_bytes())


def bincount_loop(folder, _):
    confusion = np.zeros(CLASSES * CLASSES, np.int64)
    for path in sorted((folder / "labels").iterdir()):
        truth = np.asarray(Image.open(path))
        predicted = np.asarray(Image.open(folder / "model" / path.name))
        kept = truth != IGNORE
        codes = truth[kept].astype(np.int64) * CLASSES + predicted[kept]
        confusion += np.bincount(codes, minlength=CLASSES * CLASSES)
    confusion = confusion.reshape(CLASSES, CLASSES)
    correct = confusion.diagonal()
    return float(np.nanmean(correct / (confusion.sum(0) + confusion.sum(1) - correct)))


def semantic(folder, _):
    """As a grid does it: the PNGs into a bundle, then the bundle into scores and error bars."""
    from gridrank.bundles.contract import conform
    from gridrank.bundles.parquet import write_bundle
    from gridrank.tasks.registry import open_task

    task = open_task("semantic", folder / "labels", {"classes": CLASSES, "ignore_label": IGNORE})
    samples, size = np.arange(len(task.ids)), task.rows_per_group
    groups = np.split(samples, range(size, len(samples), size))
    tables = zip(groups, task.from_file(folder / "model", samples), strict=True)
    write_bundle(folder / "b.parquet", task, ((s, conform(task, s, t, "model")) for s, t in tables))
    tally, headline = score(task, folder / "b.parquet")
    halves = np.random.default_rng(0).random((RESAMPLES, len(samples))) < 0.5
    task.metrics(tally, halves, ["mIoU"])
    return headline


def score(task, bundle):
    """Every metric on the whole set and on five conditions."""
    from gridrank.bundles.parquet import read_bundle

    samples = np.arange(len(task.ids))
    tally = task.tally(read_bundle(bundle, task, samples))
    subsets = np.array([samples >= 0, *(samples % 5 == condition for condition in range(5))])
    keys = [metric.key for metric in task.metric_list]
    return tally, float(task.metrics(tally, subsets, keys)[keys[0]][0])


def write_rows(folder, rows):
    """Shuffled batches through `PredictionWriter`. Returns the accuracy, counted here."""
    import pyarrow as pa
    import pyarrow.csv

    from gridrank.bundles.writer import PredictionWriter

    rng = np.random.default_rng(0)
    ids = pa.array(f"scene-{number:07}" for number in rng.permutation(rows).tolist())
    labels = rng.integers(ROW_CLASSES, size=rows)
    truth = pa.table({"scene_id": ids, "label": labels, "snr_db": rng.integers(5, size=rows)})
    pa.csv.write_csv(truth, folder / "truth.csv")
    correct = 0
    with PredictionWriter(folder / "rows.parquet", "E-ID-AMC", folder / "truth.csv") as writer:
        for start in range(0, rows, 10_000):
            block_labels = labels[start : start + 10_000]
            weights = (
                rng.exponential(size=(len(block_labels), ROW_CLASSES))
                + 3 * np.eye(ROW_CLASSES)[block_labels]
            )
            shares = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
            correct += int((shares.argmax(axis=1) == block_labels).sum())
            columns = {f"p_{number}": column for number, column in enumerate(shares.T)}
            writer.write({"scene_id": ids[start : start + 10_000], **columns})
    return correct / rows


def validate_and_score(folder, rows):
    from gridrank.bundles.validator import validate_bundle
    from gridrank.tasks.registry import open_task

    task = open_task("E-ID-AMC", folder / "truth.csv")
    validate_bundle(folder / "rows.parquet", task, np.arange(rows))
    return score(task, folder / "rows.parquet")[1]


STEPS = {
    step.__name__: step
    for step in (make_frames, bincount_loop, semantic, write_rows, validate_and_score)
}


def measure(step, folder, size, label=None):
    """Run a step in a new process, print what it cost, and return its result."""
    command = [sys.executable, __file__, "--step", step.__name__, str(folder), str(size)]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{step.__name__} failed.")
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    result = json.loads(output)
    if label:
        print(f"| {label} | {wall:.1f} | {cpu:.1f} | {usage.ru_maxrss >> 10:,} | {result:.6f} |")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=500)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--step", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.step:
        name, folder, size = arguments.step
        print(json.dumps(STEPS[name](Path(folder), int(size))))
        return
    frames, rows = arguments.frames, arguments.rows
    WORK.mkdir(parents=True, exist_ok=True)
    print("| Job | Wall, s | CPU, s | Peak memory, MiB | Headline |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        measure(make_frames, folder, frames)
        pictures, table = f"{frames:,} frames of {WIDTH}x{HEIGHT}", f"{rows:,} x {ROW_CLASSES}"
        differences = [
            measure(bincount_loop, folder, frames, f"{pictures}, `np.bincount` loop")
            - measure(semantic, folder, frames, f"{pictures}, gridrank"),
            measure(write_rows, folder, rows, f"{table} probabilities, made up and written")
            - measure(
                validate_and_score, folder, rows, f"{table} probabilities, validated, scored"
            ),
        ]
    if max(map(abs, differences)) > 1e-9:
        sys.exit("gridrank's scores differ from the plain computation's.")


if __name__ == "__main__":
    main()
