"""Small ground truths and predictions for the task families outside COCO."""

import io
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from gridrank.bundles.contract import rows_from_outputs
from gridrank.bundles.parquet import read_bundle
from gridrank.bundles.writer import PredictionWriter
from gridrank.tasks.registry import open_task

FAMILIES = ("classification", "angular", "beam", "vector", "qa", "caption", "semantic")
WORDS = ("a", "the", "drone", "Drone,", "hovers", "over", "two", "3.5", "GHz", "links.", "café")


class Case(NamedTuple):
    """`outputs` is what a mediocre predictor returns for each sample's id."""

    name: str
    ground_truth: Path
    options: dict
    outputs: dict

    def open(self):
        return open_task(self.name, self.ground_truth, self.options)

    def writer(self, path):
        return PredictionWriter(path, self.name, self.ground_truth, options=self.options)

    def write(self, path):
        with self.writer(path) as writer:
            writer.write_outputs(list(self.outputs), list(self.outputs.values()))
        return path


def sentence(rng, most=12):
    return " ".join(rng.choice(WORDS, rng.integers(1, most)))


def png(values):
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(values)).save(buffer, "PNG")
    return buffer.getvalue()


def save_png(path, values, dtype=np.uint8):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png(np.asarray(values, dtype)))
    return path


def save_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def make_case(name, folder, count=23, seed=0):
    rng = np.random.default_rng(seed)
    samples = {f"s{number}": _sample(name, rng) for number in range(count)}
    outputs = {key: output for key, (_, output) in samples.items()}
    if name == "semantic":
        for key, (labels, _) in samples.items():
            save_png(folder / "labels" / f"{key}.png", labels)
        return Case(name, folder / "labels", {"classes": 3, "ignore_label": 255}, outputs)
    records = [{"scene_id": key, **truth} for key, (truth, _) in samples.items()]
    options = {"classification": {"classes": list("abcdefg")}, "vector": {"complex": True}}
    truth = save_records(folder / f"{name}.jsonl", records)
    return Case(name, truth, options.get(name, {}), outputs)


def _sample(name, rng):
    if name == "classification":
        return {"label": rng.choice(list("abcdefg"))}, {"logits": rng.normal(size=7)}
    if name == "angular":
        draws = rng.uniform([0, -90], [360, 90], (2, 2))
        return [{"azimuth_deg": a, "elevation_deg": e} for a, e in draws]
    if name == "beam":
        ranked = rng.permutation(8)[: rng.integers(1, 8)]
        return {"beam": int(rng.integers(8))}, {"beam_rank": ranked}
    if name == "vector":
        return {"vector": rng.normal(size=6).tolist()}, {"vector": rng.normal(size=6)}
    if name == "semantic":
        probabilities = rng.dirichlet([1, 1, 1], (5, 6)).transpose(2, 0, 1)
        return rng.choice([0, 1, 2, 255], (5, 6)), {"probabilities": probabilities}
    references = [sentence(rng) for _ in range(rng.integers(1, 4))]
    return {"answer" if name == "qa" else "caption": references}, {"text": sentence(rng)}


def save_rows(path, columns):
    """A bundle as any other program would write it."""
    pq.write_table(pa.table(columns), path)
    return path


def tally_of(task, bundle):
    return task.tally(read_bundle(bundle, task, np.arange(len(task.ids))))


def scores(task, bundle, subsets=None):
    """Every metric: a number for the whole set, or an array for `subsets`."""
    keys = [metric.key for metric in task.metric_list]
    chosen = np.ones((1, len(task.ids)), bool) if subsets is None else subsets
    values = task.metrics(tally_of(task, bundle), chosen, keys)
    return {key: by_subset[0] for key, by_subset in values.items()} if subsets is None else values


def score_table(folder, name, truth, predictions, **options):
    """The metrics for columns of ground truth and of predictions, whose rows match."""
    ids = {"scene_id": [f"s{number:04}" for number in range(len(next(iter(truth.values()))))]}
    task = open_task(name, save_rows(folder / "truth.parquet", ids | truth), options)
    return scores(task, save_rows(folder / "bundle.parquet", ids | predictions))


def some_subsets(count, number=4, seed=1):
    """The whole set, then random halves."""
    subsets = np.random.default_rng(seed).random((number, count)) < 0.5
    subsets[0] = True
    return subsets


def near(expected):
    return pytest.approx(expected, abs=1e-9, rel=0, nan_ok=True)


def open_labels(folder, labels, **options):
    ids = [f"s{number:04}" for number in range(len(labels))]
    truth = save_rows(folder / "truth.parquet", {"scene_id": ids, "label": labels})
    return open_task("classification", truth, options)


def row_for(task, output):
    return rows_from_outputs(task, np.array([0]), [output], "the predictor").to_pylist()[0]
