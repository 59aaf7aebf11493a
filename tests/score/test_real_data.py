"""Grids on real data, against pycocotools and published tables."""

import csv
import json
import re
import subprocess
import sys
from collections import defaultdict

import pytest

import gridrank
from coco_support import dataset, reference
from support import ROOT
from support import gridrank as command

SIZES = ["small", "medium", "large"]
KEYS = ["ap", "ap50", "ap75", *(f"ap_{size}" for size in SIZES)]
KEYS += [f"ar_{which}" for which in [1, 10, 100, *SIZES]]


def stats(scores):
    return [-1 if scores[key] is None else scores[key] for key in KEYS]


@pytest.fixture
def detr(shared, tmp_path):
    folder = ROOT / "configs/detr-degraded"
    source = shared / "data/coco-val2017-50"
    subprocess.run([sys.executable, folder / "prepare.py", source, tmp_path / "data"], check=True)
    (tmp_path / "grid.yaml").write_text((folder / "grid.yaml").read_text())
    rows = list(csv.DictReader((tmp_path / "data/scenes.csv").read_text().splitlines()))
    return tmp_path, rows, json.loads((tmp_path / "data/instances.json").read_text())


def ids(rows, **wanted):
    return [int(row["key"]) for row in rows if wanted.items() <= row.items()]


@pytest.mark.long
def test_detr_outranks_its_degraded_copies_with_pycocotools_bits(detr):
    folder, rows, truth = detr
    gridrank.run(folder / "grid.yaml")
    entries = gridrank.leaderboard(folder / "results").to_dict()["entries"]
    assert [entries[0]["label"], len(entries)] == ["detr", 5]
    for entry in entries:
        results = json.loads((folder / f"data/predictions/{entry['label']}.json").read_text())
        assert len(entry["conditions"]) == 3
        for scene in entry["conditions"]:
            expected = reference(truth, results, imgIds=ids(rows, scene=scene))
            assert stats(entry["metrics"][scene]) == list(expected)
        assert entry["summary"]["worst"]["value"] == min(entry["conditions"].values())
    people = reference(truth, results, imgIds=ids(rows, people="yes"))[0]
    assert entries[-1]["slices"]["people"]["yes"] == people


def test_a_crossed_axis_and_pooling(detr):
    folder, rows, truth = detr
    overrides = [
        "predictions=data/predictions/detr.json",
        "condition_axis='scene::people'",
        "aggregation=pooled",
    ]
    value = gridrank.run(
        folder / "grid.yaml", [f"suites.scenes.{override}" for override in overrides]
    )
    results = json.loads((folder / "data/predictions/detr.json").read_text())
    (entry,) = gridrank.leaderboard(folder / "results").to_dict()["entries"]
    assert value == 0.4659056121801338  # expected.json
    expected = reference(truth, results, imgIds=ids(rows, scene="crowded", people="yes"))[0]
    assert entry["conditions"]["crowded::yes"] == expected
    assert list(entry["slices"]) == ["people", "scene"]


@pytest.mark.long
def test_one_file_for_each_condition(detr):
    folder, rows, truth = detr
    results = json.loads((folder / "data/predictions/detr.json").read_text())
    for model in ("whole", "partial"):
        (folder / "by" / model).mkdir(parents=True)
        for scene in ("close_up", "crowded", "distant")[model == "partial" :]:
            scene_results = [d for d in results if d["image_id"] in ids(rows, scene=scene)]
            (folder / "by" / model / f"{scene}.json").write_text(json.dumps(scene_results))
    template = "suites.scenes.predictions='by/{model}/{condition}.json'"
    done = command("run", folder / "grid.yaml", template)
    assert "partial/close_up.json: absent" in done.stderr
    board = gridrank.leaderboard(folder / "results").to_dict()
    assert board["unranked"][0]["reasons"] == [{"code": "missing-condition", "detail": "close_up"}]
    crowded = reference(truth, results, imgIds=ids(rows, scene="crowded"))[0]
    assert board["entries"][0]["conditions"]["crowded"] == crowded

    # Without an axis, each file is the whole set under a condition of its name.
    command(
        "run", folder / "grid.yaml", template, "suites.scenes.condition_axis=null", "store=other"
    )
    (entry,) = gridrank.leaderboard(folder / "other").to_dict()["entries"]
    assert entry["conditions"]["distant"] == reference(truth, scene_results)[0]


def test_a_condition_may_be_called_clean(tmp_path):
    (tmp_path / "p/model").mkdir(parents=True)
    boxes = [{"image_id": n, "category_id": 1, "bbox": [0, 0, 50, 50]} for n in (1, 2)]
    (tmp_path / "gt.json").write_text(json.dumps(dataset(*boxes, images=(1, 2))))
    for name, box in zip(("clean", "fog"), boxes, strict=True):
        (tmp_path / f"{name}.txt").write_text(str(box["image_id"]))
        (tmp_path / f"p/model/{name}.json").write_text(json.dumps([box | {"score": 1}]))
    suite = {"task": "bbox", "ground_truth": "gt.json", "predictions": "p/{model}/{condition}.json"}
    suite["splits"] = {"clean": "clean.txt", "fog": "fog.txt"}
    (tmp_path / "grid.yaml").write_text(json.dumps({"suites": {"s": suite}}))
    assert gridrank.run(tmp_path / "grid.yaml") == pytest.approx(1)


@pytest.mark.long
def test_a_diverged_model_is_unranked_and_an_empty_one_scores_zero(detr):
    folder, rows, _ = detr
    box = {
        "image_id": int(rows[0]["key"]),
        "category_id": 1,
        "bbox": [0, 0, 5, 5],
        "score": float("nan"),
    }
    (folder / "nan.json").write_text(json.dumps([box]))
    (folder / "empty.json").write_text("[]")
    done = command("run", folder / "grid.yaml", "suites.scenes.predictions=*.json", code=1)
    board = gridrank.leaderboard(folder / "results").to_dict()
    assert [(e["label"], e["summary"]["headline"]["value"]) for e in board["entries"]] == [
        ("empty", 0)
    ]
    assert board["unranked"][0]["label"] == "nan"
    assert "nan.json" in done.stdout


@pytest.mark.long
def test_a_condition_without_objects_is_undefined_and_never_the_weakest(tmp_path):
    box = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 50, 50]}
    truth = {
        "images": [{"id": n, "width": 64, "height": 64} for n in (1, 2, 3)],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [box | {"id": 1, "area": 2500, "iscrowd": 0}],
    }
    (tmp_path / "gt.json").write_text(json.dumps(truth))
    (tmp_path / "model.json").write_text(json.dumps([box | {"score": 0.5}]))
    (tmp_path / "m.csv").write_text("key,road\n1,busy\n2,empty\n")
    suite = {"task": "bbox", "ground_truth": "gt.json", "predictions": "*.json"}
    suite |= {"manifest": "m.csv", "condition_axis": "road"}
    (tmp_path / "grid.yaml").write_text(json.dumps({"suites": {"s": suite}}))
    assert "left unassigned" in command("run", tmp_path / "grid.yaml").stderr
    (entry,) = gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]
    assert entry["conditions"] == {"busy": pytest.approx(1), "empty": None}
    assert entry["summary"]["headline"]["value"] == pytest.approx(1)
    assert entry["summary"]["worst"]["condition"] == "busy"


def test_the_coco_api_example_gives_its_published_table(shared, tmp_path):
    data = shared / "data/coco-val2014-100"
    suite = {
        "task": "bbox",
        "ground_truth": str(data / "instances_val2014_100.json"),
        "predictions": str(data / "instances_val2014_fakebbox100_results.json"),
    }
    gridrank.run({"store": str(tmp_path), "suites": {"val": suite}})
    (entry,) = gridrank.leaderboard(tmp_path).to_dict()["entries"]
    table = (data / "val2014_fake_eval_res.txt").read_text().partition("type=bbox")[2]
    assert [f"{v:.3f}" for v in stats(entry["metrics"]["all"])] == re.findall(r"\] = (\S+)", table)[
        :12
    ]


@pytest.mark.long
def test_recorded_corruption_scores_give_the_published_tables(shared, tmp_path):
    data = shared / "data/coco-c-published"
    scores, published = defaultdict(list), defaultdict(list)
    for name, tables in (("conditions.csv", scores), ("published.csv", published)):
        for row in csv.DictReader((data / name).read_text().splitlines()):
            tables[row["dataset"], row["task"]].append(row)
    assert sum(map(len, published.values())) == 27
    for (data_set, task), table in published.items():
        rows = scores[data_set, task]
        roles = {row["corruption"]: row["role"] for row in rows}
        protocol = {
            "task": task,
            "split": "val",
            "data": {"kind": "external", "label": data_set, "manifestSha256": "0" * 64},
            "conditions": [
                {"name": c, "sampleCount": 500} for c in roles if roles[c] == "benchmark"
            ],
            "metrics": [{"key": "ap", "direction": "max", "headline": True}],
            "aggregation": "equal-mean-of-conditions",
            "evaluator": {"package": "mmdet"},
            "settings": {
                "gridrank": {
                    "baseline": "clean",
                    "heldOut": [c for c in roles if roles[c] == "holdout"],
                }
            },
        }
        slug = f"{data_set}-{task}"
        suite, table_file = tmp_path / f"{slug}.json", tmp_path / f"{slug}.csv"
        suite.write_text(
            json.dumps({"slug": slug, "version": 1, "name": slug, "protocol": protocol})
        )
        lines = [f"{r['model']},{r['corruption']},{r['severity']},500,{r['ap']}" for r in rows]
        table_file.write_text("\n".join(["model,condition,severity,sample_count,ap", *lines]))
        command("record", table_file, "--suite", suite, "--store", tmp_path / "store")

        entries = gridrank.leaderboard(tmp_path / "store", slug).to_dict()["entries"]
        entries = [e for e in entries if e["label"] in {row["model"] for row in table}]
        assert [entry["label"] for entry in entries] == [row["model"] for row in table]
        for entry, row in zip(entries, table, strict=True):
            assert 100 * entry["summary"]["mPC"] == pytest.approx(float(row["mPC"]), abs=0.051)
            assert 100 * entry["summary"]["rPC"] == pytest.approx(float(row["rPC"]), abs=0.11)
            assert entry["evidenceLevel"] == "reported"
