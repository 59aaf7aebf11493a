"""Compare an ImageNet-sized bundle with and without `top_k: 5`.

    python benchmarks/top_k.py [--samples 50000]

A simulated classifier, right about three times in four, scores 1,000 classes for samples that are
named as in ImageNet's validation folder. Each bundle goes through `gridrank run`, whose accuracies
must be scikit-learn's on all the probabilities.
"""

import argparse
import shutil
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import softmax
from sklearn import metrics

import gridrank

WORK = Path(__file__).resolve().parent / "work" / "top_k"
CLASSES, TARGET = 1000, 50


def simulate(samples):
    """Each sample's id and label, the classes' names, and probabilities of (samples, classes)."""
    rng = np.random.default_rng(0)
    names = [f"n{number:08}" for number in np.sort(rng.choice(15_000_000, CLASSES, replace=False))]
    labels = rng.permutation(np.arange(samples) % CLASSES)
    ids = [f"{names[label]}/ILSVRC2012_val_{n + 1:08}.JPEG" for n, label in enumerate(labels)]
    logits = 2 * rng.standard_normal((samples, CLASSES), np.float32)
    logits[np.arange(samples), labels] += 9 + 3 * rng.standard_normal(samples)
    return ids, labels, names, softmax(logits, axis=1)


def measure(name, options, ids, probabilities):
    """The stored bundle's bytes, the seconds that the run took, and its scores."""
    truth, bundle, store = WORK / "truth.parquet", WORK / f"{name}.parquet", WORK / name
    with gridrank.PredictionWriter(bundle, "classification", truth, options=options) as writer:
        for start in range(0, len(ids), 5000):
            rows = probabilities[start : start + 5000]
            writer.write_outputs(ids[start : start + 5000], [{"probabilities": p} for p in rows])
    suite = {"task": "classification", "ground_truth": truth, "predictions": bundle}
    start = time.perf_counter()
    gridrank.run({"store": store, "suites": {"imagenet": suite | {"options": options}}})
    seconds = time.perf_counter() - start
    (entry,) = gridrank.leaderboard(store).to_dict()["entries"]
    (stored,) = store.glob("bundles/*/*.parquet")
    return stored.stat().st_size, seconds, entry["metrics"]["overall"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--samples", type=int, default=50_000, help="1,000 or more")
    ids, labels, names, probabilities = simulate(max(CLASSES, parser.parse_args().samples))
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    truth = pa.table({"scene_id": ids, "label": [names[label] for label in labels]})
    pq.write_table(truth, WORK / "truth.parquet")
    best = probabilities.argmax(axis=1)
    expected = {
        "accuracy": metrics.accuracy_score(labels, best),
        "top5_accuracy": metrics.top_k_accuracy_score(labels, probabilities, k=5),
        "macro_f1": metrics.f1_score(labels, best, average="macro"),
    }
    runs = {
        "every class": measure("whole", {}, ids, probabilities),
        "top_k: 5": measure("top", {"top_k": 5}, ids, probabilities),
    }
    (whole_size, _, whole), (top_size, _, top) = runs.values()
    print(f"{'':12}{'MB':>8}{'B a sample':>12}{'Run, s':>8}", *(f"{key:>14}" for key in expected))
    for name, (size, seconds, found) in runs.items():
        costs = f"{name:12}{size / 1e6:8.2f}{size / len(ids):12.1f}{seconds:8.1f}"
        print(costs, *(f"{found[key]:14.5f}" for key in expected))
    agrees = all(abs(top[key] - value) < 1e-12 for key, value in expected.items())
    agrees &= top.items() <= whole.items()
    print(f"{whole_size / top_size:.1f} times smaller (the target is {TARGET}).")
    print("The scores agree." if agrees else "THE SCORES DIFFER.")
    return 0 if agrees and whole_size >= TARGET * top_size else 1


if __name__ == "__main__":
    raise SystemExit(main())
