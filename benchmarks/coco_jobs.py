"""The measured work of coco.py. Each job runs in a process of its own, and prints JSON.

Imports are late so that a job loads only the tool that it measures.
"""

import contextlib
import csv
import importlib
import json
import multiprocessing
import os
import sys
import time
from pathlib import Path

MODULES = {"hotcoco": "hotcoco", "ultrafast": "ultrafast_pycocotools", "vernier": "vernier"}


class CocoApi:
    """A peer with the interface of pycocotools."""

    def __init__(self, name, iou_type, folder):
        self.module, self.iou_type = importlib.import_module(MODULES[name]), iou_type
        self.truth = self.module.COCO(str(folder / "gt.json"))

    def load(self, path):
        return self.truth.loadRes(_array(path) if path.suffix == ".npy" else str(path))

    def evaluated(self, results, image_ids=None):
        evaluation = self.module.COCOeval(self.truth, results, self.iou_type)
        if image_ids is not None:
            evaluation.params.imgIds = image_ids
        evaluation.evaluate()
        return evaluation

    def stats(self, results, image_ids=None):
        evaluation = self.evaluated(results, image_ids)
        evaluation.accumulate()
        evaluation.summarize()
        return [float(value) for value in evaluation.stats]

    def each(self, results, conditions):
        return {name: self.stats(results, ids)[0] for name, ids in conditions.items()}

    def sliced(self, results, conditions):
        slices = self.evaluated(results).slice_by(conditions)
        return {name: slices[name]["AP"] for name in conditions}


class Vernier:
    def __init__(self, name, iou_type, folder):
        from vernier import instance

        kernel = getattr(instance, iou_type.capitalize())()
        self.evaluator = instance.Evaluator(iou=kernel, parity_mode="strict")
        self.text = (folder / "gt.json").read_bytes()
        self.parse, self.truth = instance.CocoDataset.from_json, None
        self.threads = int(os.environ.get("RAYON_NUM_THREADS", len(os.sched_getaffinity(0))))

    def load(self, path):
        return _array(path) if path.suffix == ".npy" else path.read_bytes()

    def stats(self, results):
        self.truth = self.truth or self.parse(self.text)
        return self.evaluator.evaluate(self.truth, results, num_threads=self.threads).stats

    def sliced(self, results, conditions):
        import pyarrow

        rows = [{"key": key, "weather": name} for name, ids in conditions.items() for key in ids]
        manifest = {"manifest_version": "1", "key_kind": "image_id", "rows": rows}
        found = self.evaluator.evaluate(
            self.text, results, manifest=manifest, num_threads=self.threads
        )
        # Its public table needs polars, which would only add to its time.
        slices = pyarrow.record_batch(found._slices_batch).to_pylist()
        return {row["value"]: row["ap"] for row in slices if row["value"] in conditions}


class Gridrank:
    """What `gridrank.evaluate` does, in the same two steps as the peers."""

    def __init__(self, name, iou_type, folder):
        import numpy as np

        from gridrank.tasks.registry import open_task

        self.task = open_task(iou_type, folder / "gt.json")
        self.everything = np.ones((1, len(self.task.ids)), bool)

    def load(self, path):
        from gridrank.bundles.parquet import read_bundle

        return self.task.tally(read_bundle(path, self.task, self.everything[0].nonzero()[0]))

    def stats(self, tally):
        keys = [metric.key for metric in self.task.metric_list]
        return [
            float(values[0]) for values in self.task.metrics(tally, self.everything, keys).values()
        ]


def _array(path):
    import numpy as np

    return np.load(path)


def _tool(name, iou_type, folder):
    return {"gridrank": Gridrank, "vernier": Vernier}.get(name, CocoApi)(name, iou_type, folder)


def prepare(folder, kind, models):
    """Write each model's bundle, and the first one's results in the forms that peers like best."""
    import numpy as np
    from pycocotools import mask

    from gridrank.bundles.parquet import canonical_order, write_bundle
    from gridrank.tasks.registry import open_task

    task = open_task(kind, folder / "gt.json")
    order = canonical_order(task, range(len(task.ids)))
    parts = np.split(order, range(task.rows_per_group, len(order), task.rows_per_group))
    for model in range(models):
        path = folder / f"model_{model:03}.json"
        batches = zip(parts, task.from_file(path, order), strict=True)
        write_bundle(path.with_suffix(".parquet"), task, batches)
    if len(order) > 5000 or (folder / "boxed.json").exists() or (folder / "model_000.npy").exists():
        return
    results = json.loads((folder / "model_000.json").read_bytes())
    if kind == "bbox":
        rows = [[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in results]
        np.save(folder / "model_000.npy", np.array(rows))
        return
    # Vernier sizes a result by its box and needs one. This one has the area that the others use.
    for result in results:
        if kind == "segm":
            result["bbox"] = [0, 0, int(mask.area(result["segmentation"])), 1]
        else:
            xs, ys = result["keypoints"][0::3], result["keypoints"][1::3]
            result["bbox"] = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    (folder / "boxed.json").write_text(json.dumps(results))


def once(folder, tool, iou_type, file):
    evaluator = _tool(tool, iou_type, folder)
    return evaluator.stats(evaluator.load(folder / file))


def warm(folder, tool, iou_type, file, seconds=3):
    """The best times from files to statistics, with the ground truth read and with it kept."""
    if tool == "gridrank":
        once(folder, tool, iou_type, file)  # loads the compiled code
    else:
        importlib.import_module(MODULES[tool])
    times, began = {"read": [], "kept": []}, time.perf_counter()
    while not times["read"] or time.perf_counter() - began < seconds:
        evaluator, start = None, time.perf_counter()
        evaluator = _tool(tool, iou_type, folder)
        for own_times in times.values():
            stats = evaluator.stats(evaluator.load(folder / file))
            own_times.append(time.perf_counter() - start)
            start = time.perf_counter()
    return {"stats": stats} | {name: min(own_times) for name, own_times in times.items()}


def loop(folder, tool, method, models, processes):
    """A peer's AP for each model and weather. Several processes share the models out."""
    if processes == 1:
        return _share(folder, tool, method, range(models))
    os.environ["RAYON_NUM_THREADS"] = "1"
    shares = [(folder, tool, method, range(first, models, processes)) for first in range(processes)]
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        return {name: aps for share in pool.starmap(_share, shares) for name, aps in share.items()}


def _share(folder, tool, method, models):
    evaluator, conditions = _tool(tool, "bbox", folder), {}
    with (folder / "manifest.csv").open() as file:
        for row in csv.DictReader(file):
            conditions.setdefault(row["weather"], []).append(int(row["key"]))
    paths = [folder / f"model_{model:03}.json" for model in models]
    return {
        path.stem: getattr(evaluator, method)(evaluator.load(path), conditions) for path in paths
    }


def resample(folder, tool, draws):
    """CPU seconds for one resample of one model, over all its images."""
    import numpy as np

    evaluator = _tool(tool, "bbox", folder)
    if tool == "gridrank":
        tally = evaluator.load(folder / "model_000.parquet")
        halves = np.random.default_rng(0).random((draws, len(evaluator.task.ids))) < 0.5
        return _cpu(lambda: evaluator.task.metrics(tally, halves, ["ap"]), 3) / draws
    pair = [
        evaluator.evaluated(evaluator.load(folder / f"model_00{model}.json")) for model in range(2)
    ]
    fixed = _cpu(lambda: evaluator.module.compare(*pair), 1)
    return (_cpu(lambda: evaluator.module.compare(*pair, n_bootstrap=draws), 1) - fixed) / draws / 2


def _cpu(work, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


if __name__ == "__main__":
    job, folder, arguments = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
    with contextlib.redirect_stdout(sys.stderr):
        result = globals()[job](folder, *arguments)
    print("\n" + json.dumps(result))
