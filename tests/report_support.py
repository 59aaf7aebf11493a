"""Stores and boards for the tests of reports and exports."""

import csv
import json

import numpy as np

import gridrank
from gridrank.api.record import record_scores
from gridrank.rank.board import Board, Entry
from gridrank.rank.ranking import rank_store
from gridrank.statistics.inference import RankRange
from gridrank.store.folder import Store
from gridrank.store.schema import Evaluation, Listing, Model, StoredBundle
from gridrank.suites.format import parse_suite
from gridrank.suites.scores import Scores
from gridrank.suites.verdict import Verdict

HOSTILE = ["<script>window.hit=1</script>", "</script><!--", "=1+1", "a_b & c|d", "__proto__"]

_PREDICTOR = """
import json

class Lookup:
    def __init__(self, checkpoint, device, **settings):
        self.answers = json.loads(checkpoint.read_text())

    def __call__(self, samples):
        return [{"probabilities": self.answers[str(sample.id)]} for sample in samples]
"""


def boards_of(store, **options):
    return rank_store(Store.existing(store), **options)


def suite_document(slug, conditions, metric="ap", direction="max", **settings):
    protocol = {
        "task": "toy",
        "split": "test",
        "data": {"kind": "external", "label": "Toy", "manifestSha256": "0" * 64},
        "conditions": [{"name": name, "sampleCount": 10} for name in conditions],
        "metrics": [{"key": metric, "direction": direction, "headline": True}],
        "aggregation": "equal-mean-of-conditions",
        "evaluator": {"package": "toy"},
        "settings": {"gridrank": settings},
    }
    return {"slug": slug, "version": 1, "name": slug, "protocol": protocol}


def record(folder, suite, scores, checkpoints=None):
    """Record {model: {condition: a score, or one for each severity}}. Returns the store."""
    (folder / "suite.json").write_text(json.dumps(suite))
    metric = suite["protocol"]["metrics"][0]["key"]
    with (folder / "scores.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["model", "checkpoint_sha256", "condition", "severity", "sample_count", metric]
        )
        for model, conditions in scores.items():
            digest = (checkpoints or {}).get(model, "")
            for name, values in conditions.items():
                for severity, value in enumerate(np.atleast_1d(values), 1):
                    writer.writerow([model, digest, name, severity, 10, value])
    record_scores(folder / "scores.csv", str(folder / "suite.json"), folder / "store")
    return folder / "store"


def classify(folder, mistakes, conditions, classes, sites, **settings):
    """Run a grid of 20 samples a condition. Returns the store.

    `mistakes` gives, for each model's label, how many samples it gets wrong in each condition.
    """
    ids = range(20 * len(conditions))
    truth = [
        {"scene_id": i, "label": classes[i % len(classes)], "weather": conditions[i // 20]}
        for i in ids
    ]
    (folder / "truth.jsonl").write_text("\n".join(map(json.dumps, truth)))
    with (folder / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        rows = [[i, conditions[i // 20], sites[i // 2 % len(sites)]] for i in ids]
        csv.writer(file).writerows([["key", "weather", "site"], *rows])
    (folder / "lookup.py").write_text(_PREDICTOR)
    checkpoints, one_hot = {}, np.eye(len(classes)).tolist()
    for number, (label, wrong) in enumerate(mistakes.items()):
        answers = {i: one_hot[(i + (i % 20 < wrong[i // 20])) % len(classes)] for i in ids}
        (path := folder / f"{number}.json").write_text(json.dumps(answers))
        checkpoints[label] = path.name
    suite = {
        "task": "classification",
        "ground_truth": "truth.jsonl",
        "options": {"classes": classes},
    }
    grid = {
        "store": "store",
        "settle_seconds": 0,
        "checkpoints": checkpoints,
        "predictor": {"_target_": "lookup.Lookup", **settings},
        "suites": {"weather": suite | {"manifest": "manifest.csv", "condition_axis": "weather"}},
    }
    (folder / "grid.yaml").write_text(json.dumps(grid))
    gridrank.run(folder / "grid.yaml")
    return folder / "store"


def large_board(models, conditions=5, classes=80, slug="large"):
    """A board of any size, without the work of scoring it. Ten checkpoints make a run."""
    names = [f"condition_{n}" for n in range(conditions)]
    suite = parse_suite(suite_document(slug, names), slug)
    board = Board(suite, "0" * 64, suite.protocol.headline, "overall", suite.protocol.roles)
    board.class_names = [f"class_{n}" for n in range(classes)]
    rng = np.random.default_rng(0)
    by_class = {name: rng.random(classes).tolist() for name in ["overall", *names]}
    scores = rng.uniform(0.2, 0.6, (models, 1)) + rng.normal(0, 0.04, (models, conditions))
    bundle = StoredBundle("f" * 64, 1000, {"host": "node", "versions": {"numpy": "2"}})
    for rank, n in enumerate(np.argsort(-scores.mean(axis=1)).tolist(), 1):
        by_condition, value = (
            dict(zip(names, scores[n].tolist(), strict=True)),
            float(scores[n].mean()),
        )
        label, worst = (
            f"run_{n // 10}/epoch_{n % 10}",
            min(by_condition.items(), key=lambda pair: pair[1]),
        )
        model = Model(f"{n:064x}", [label], [], f"sha256:{n:064x}", {"_target_": "my.Detector"})
        verdict = Verdict("eligible", "observed", [], overall={"ap": value})
        evaluation = Evaluation(
            Scores(),
            verdict=verdict,
            bundles={"clean": bundle},
            class_measure="ap",
            by_class=by_class,
        )
        entry = Entry(label, Listing(model, "", ""), evaluation, value, by_condition, worst, 0.0)
        entry.rank, entry.gap, entry.interval = rank, value - worst[1], (value - 0.02, value + 0.02)
        entry.condition_intervals = {name: (v - 0.05, v + 0.05) for name, v in by_condition.items()}
        entry.rank_range = RankRange(max(1, rank - 3), min(models, rank + 3), rank <= 4)
        board.entries.append(entry)
    return board
