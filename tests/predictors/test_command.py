"""The command predictor."""

import json
import sys

import psutil
import pytest
from PIL import Image

import gridrank
from predict_support import SUITE, board, take_calls, write_grid, write_images
from support import gridrank as command

pytestmark = pytest.mark.long

SCRIPT = """\
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

mode, checkpoint, suite, samples, output, *rest = sys.argv[1:]
samples = [json.loads(line) for line in open(samples)]
call = {"folder": os.getcwd(), "checkpoint": checkpoint, "rest": rest, "samples": samples}
call["suite"] = json.loads(Path(suite).read_text())
if mode == "hang":
    call["child"] = subprocess.Popen(["sleep", "600"]).pid
with Path(__file__).with_name("calls.jsonl").open("a") as file:
    file.write(json.dumps(call) + "\\n")
weights = Path(checkpoint).read_text()
if mode == "scores":
    Path(output).write_text(weights)
elif mode == "predict":
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq
    from PIL import Image

    light = np.array([np.mean(Image.open(s["path"])) > float(weights) for s in samples], "f4")
    rows = {"scene_id": [s["id"] for s in samples], "p_dark": 1 - light, "p_light": light}
    pq.write_table(pa.table(rows), output)
elif mode == "boxes":
    found = {"category_id": 1, "bbox": [1, 1, 9, 9], "score": 1}
    Path(output).write_text(json.dumps([found | {"image_id": int(s["id"])} for s in samples]))
elif mode == "maps":
    shutil.copytree(Path(__file__).with_name("labels"), output)
elif mode == "hang":
    time.sleep(600)
elif mode == "fail":
    sys.exit("no licence")
"""
PINNED = """\
slug: theirs
version: 1
name: Scored by another evaluator
protocol:
  task: semantic
  split: test
  data: {kind: external, label: Their data, manifestSha256: %s}
  conditions: [{name: day, sampleCount: 3}, {name: night, sampleCount: 3}]
  metrics: [{key: iou, direction: max, range: {min: 0, max: 1}, headline: true}]
  aggregation: equal-mean-of-conditions
  evaluator: {package: their-evaluator}
""" % ("a" * 64)


def command_grid(folder, mode, *rest, suite=SUITE, weights=None, **settings):
    write_images(folder / "images")
    (folder / "model.py").write_text(SCRIPT)
    for name, text in (weights or {"middle": "120"}).items():
        (folder / f"{name}.ckpt").write_text(text)
    line = [sys.executable, "model.py", mode, "{checkpoint}", "{suite}", "{samples}", "{output}"]
    predictor = {"_target_": "gridrank.predictors.Command", "command": [*line, *rest]} | settings
    return write_grid(folder, checkpoints="*.ckpt", predictor=predictor, suites={"shades": suite})


def test_each_cell_has_its_own_folder_and_odd_names_stay_text(tmp_path):
    odd = 'it\'s "$HOME" {output} `id`; touch gotcha'
    rest = ["$HOME", "a b; touch gotcha", "--on={device}", "{other}", 3]
    weights = {odd: "120", "blind": "255"}
    grid = command_grid(tmp_path, "predict", *rest, weights=weights, output="rows.parquet")
    gridrank.run(grid)
    entries = board(tmp_path / "results")["entries"]
    assert [(e["label"], e["conditions"]["all"]) for e in entries] == [(odd, 1), ("blind", 0.5)]
    calls = take_calls(tmp_path)
    assert {call["checkpoint"] for call in calls} == {str(tmp_path / f"{n}.ckpt") for n in weights}
    assert calls[0]["rest"] == ["$HOME", "a b; touch gotcha", "--on=cpu", "{other}", "3"]
    assert calls[0]["suite"]["slug"] == "shades"
    path = str(tmp_path / "images" / "dark" / "0.png")
    first = {"id": "dark/0.png", "path": path, "conditions": ["all"]}
    assert calls[0]["samples"][0] == first | {"fields": {"file_name": "dark/0.png"}}
    assert len({call["folder"] for call in calls}) == 2
    assert not list(tmp_path.rglob("gotcha"))

    gridrank.run(grid, ["+predictor.timeout=500"])
    assert take_calls(tmp_path) == []
    (tmp_path / "model.py").write_text(SCRIPT + "# edited\n")
    gridrank.run(grid)
    assert len(take_calls(tmp_path)) == 2


def test_a_command_is_given_the_transformed_images(tmp_path):
    (tmp_path / "own.py").write_text("def invert(image, rng):\n    return 255 - image\n")
    suite = SUITE | {"transforms": {"negative": {"_target_": "own.invert"}}}
    gridrank.run(command_grid(tmp_path, "predict", suite=suite, output="rows.parquet"))
    assert board(tmp_path / "results")["entries"][0]["conditions"] == {"clean": 1, "negative": 0}


def test_a_command_may_write_coco_results_for_files_that_only_it_can_read(tmp_path):
    truth = {
        "images": [{"id": 7, "file_name": "bands.tif", "width": 20, "height": 20}],
        "annotations": [
            {"id": 1, "image_id": 7, "category_id": 1, "bbox": [1, 1, 9, 9], "area": 81}
        ],
        "categories": [{"id": 1, "name": "field"}],
    }
    (tmp_path / "truth.json").write_text(json.dumps(truth))
    (tmp_path / "bands.tif").write_text("thirteen bands")
    suite = {"task": "bbox", "ground_truth": "truth.json", "images": "."}
    assert gridrank.run(command_grid(tmp_path, "boxes", suite=suite)) == pytest.approx(1)


def test_a_command_may_write_a_folder_of_label_maps(tmp_path):
    (tmp_path / "labels").mkdir()
    Image.new("L", (40, 36), 1).save(tmp_path / "labels" / "0.png")
    suite = {"task": "semantic", "ground_truth": "labels", "images": "images/dark"}
    suite["options"] = {"classes": 2}
    assert gridrank.run(command_grid(tmp_path, "maps", suite=suite, output="maps")) == 1


def scores(metric, **values):
    results = {name: {"overall": {metric: value}} for name, value in values.items()}
    return json.dumps({"results": results, "sampleCounts": dict.fromkeys(values, 3)})


@pytest.mark.parametrize("pinned", [True, False])
def test_finished_scores_get_the_usual_verdict(tmp_path, pinned):
    for name, shade in (("day", "light"), ("night", "dark")):
        (tmp_path / f"{name}.txt").write_text("".join(f"{shade}/{n}.png\n" for n in range(3)))
    (tmp_path / "theirs.yaml").write_text(PINNED)
    suite = {"file": "theirs.yaml", "images": "images"} if pinned else dict(SUITE)
    suite["splits"] = {"day": "day.txt", "night": "night.txt"}
    metric = "iou" if pinned else "accuracy"
    if not pinned:
        suite["metrics"] = [metric]
    weights = {"whole": scores(metric, day=0.8, night=0.4), "part": scores(metric, day=0.9)}
    grid = command_grid(tmp_path, "scores", suite=suite, weights=weights, returns="scores")
    assert gridrank.run(grid) == pytest.approx(0.6)
    result = board(tmp_path / "results")
    (entry,), (unranked,) = result["entries"], result["unranked"]
    assert entry["summary"]["worst"] == {"condition": "night", "value": 0.4}
    assert entry["evidenceLevel"] == "reported"
    assert (unranked["label"], unranked["state"]) == ("part", "incomplete")
    assert {"code": "missing-condition", "detail": "night"} in unranked["reasons"]
    listed = take_calls(tmp_path)[0]["samples"]
    assert [sample["conditions"] for sample in listed] == [["night"]] * 3 + [["day"]] * 3
    gridrank.run(grid)
    assert take_calls(tmp_path) == []


def test_a_timeout_ends_the_command_and_what_it_started(tmp_path):
    done = command("run", command_grid(tmp_path, "hang", timeout=3), code=1)
    assert "ran past its timeout of 3 s" in done.stderr
    (call,) = take_calls(tmp_path)
    child = call["child"]
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("mode", "said"), [("fail", "exited with 1"), ("quiet", "ended without writing its output")]
)
def test_a_failed_command_leaves_its_folder_and_its_log(tmp_path, mode, said):
    assert said in command("run", command_grid(tmp_path, mode), code=1).stderr
    assert list(tmp_path.glob("results/runs/*/work/*/samples.jsonl"))
    logs = "".join(path.read_text() for path in tmp_path.glob("results/runs/*/logs/*"))
    assert ("no licence" in logs) == (mode == "fail")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"command": "python model.py {output}"}, "no shell splits it"),
        ({"command": ["model", {"output": None}]}, "put each placeholder in quotes"),
        ({"returns": "score"}, "Give `predictions` or `scores`"),
        ({"timeout": "1h"}, "timeout is '1h'"),
        ({"output": "../rows.json"}, "Give a plain name"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, settings, said):
    with pytest.raises(gridrank.InputError, match=said):
        gridrank.run(command_grid(tmp_path, "predict", **settings))
    assert not (tmp_path / "results").exists()
