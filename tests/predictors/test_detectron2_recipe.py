"""The grid of the Detectron2 recipe. The library is not on PyPI, so a script answers for it."""

import runpy
import sys

import pytest

import gridrank
from support import ROOT

PERFECT = """\
import json, sys
script, config, checkpoint, samples, output, device = sys.argv[1:]
compile(open(script).read(), script, "exec")
assert (open(config).read(), device) == ("MODEL: {}", "cpu")
ids = [json.loads(line)["id"] for line in open(samples)]
objects = [o for o in json.load(open(checkpoint))["annotations"] if str(o["image_id"]) in ids]
results = [
    dict(image_id=str(o["image_id"]), category_id=o["category_id"] - 1, bbox=o["bbox"], score=1)
    for o in objects
]
json.dump(results, open(output, "w"))
"""


def test_its_grid_reads_classes_that_count_from_zero(tmp_path):
    runpy.run_path(str(ROOT / "configs/ultralytics/draw.py"))["draw"](tmp_path, train=0, val=4)
    (tmp_path / "config.yaml").write_text("MODEL: {}")
    (tmp_path / "model_final.pth").write_text((tmp_path / "val.json").read_text())
    (tmp_path / "python").write_text(f"#!{sys.executable}\n{PERFECT}")
    (tmp_path / "python").chmod(0o755)
    paths = {"python": "python", "run": "", "ground_truth": "val.json", "images": "images/val"}
    overrides = [f"vars.{name}={tmp_path / path}" for name, path in paths.items()]
    overrides += [f"store={tmp_path / 'results'}", "device=cpu", "resamples=0"]
    gridrank.run(ROOT / "configs/detectron2/grid.yaml", overrides)
    [entry] = gridrank.leaderboard(tmp_path / "results").to_dict()["entries"]
    assert entry["summary"]["headline"]["value"] == pytest.approx(1)
