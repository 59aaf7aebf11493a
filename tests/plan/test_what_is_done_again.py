"""The manual's table of what is done again, row by row."""

import importlib.util
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image

import gridrank
from predict_support import board, write_grid
from support import ROOT, need

SECTION = (ROOT / "docs/reference/reruns.md").read_text().split("\n## ")[1]
TABLE = dict(re.findall(r"^\| (.+) \| (.+) \|$", SECTION, re.MULTILINE)[1:])
EVERY_PASS = dict.fromkeys(["clean", "dim", "flat", "contrast"], 4)
ONE_SAMPLE = dict.fromkeys(EVERY_PASS, 1)
EFFECTS = {  # each pass's predictions, whether any cell is scored, and the rows added and removed
    "It is run, and its row is replaced.": (EVERY_PASS, True, 1, 1),
    "It is run, and a row is added.": (EVERY_PASS, True, 1, 0),
    "Everything is predicted again.": (EVERY_PASS, True, 0, 0),
    "That sample is predicted again.": (ONE_SAMPLE, True, 0, 0),
    "Only the new samples are predicted.": (ONE_SAMPLE, True, 0, 0),
    "The samples whose value has changed are predicted again.": (ONE_SAMPLE, True, 0, 0),
    "That transform's passes are predicted again.": ({"dim": 4}, True, 0, 0),
    "The corruptions' passes are predicted again.": ({"contrast": 4}, True, 0, 0),
    "The stored predictions are scored again.": ({}, True, 0, 0),
    "Nothing.": ({}, False, 0, 0),
}
# Every image is black but for one pixel, and each pass leaves its own value in another.
MODULE = """\
from pathlib import Path

HERE = Path(__file__).parent


class Model:
    def __init__(self, checkpoint, device, size, token):
        (HERE / "table.txt").read_text()

    def __call__(self, samples):
        passes = {0: "clean", 201: "dim", 202: "flat"}
        with open(HERE / "passes.log", "a") as log:
            print(*(passes.get(s.image[0, 0, 0], "contrast") for s in samples), file=log)
        return [{"probabilities": [0.75, 0.25]} for _ in samples]


def darken(image, rng, amount, curve):
    Path(curve).read_text()
    return image * 0 + 201


def flatten(image, rng):
    return image * 0 + 202
"""


def picture(path, side):
    image = Image.new("RGB", (32, 32))
    image.paste("white", (32 - side, 32 - side, 32, 32))
    image.save(path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    need("imagecorruptions")
    folder = tmp_path_factory.mktemp("finished")
    (folder / "images").mkdir()
    for number in range(5):
        picture(folder / f"images/{number}.png", 12)
    rows = "0,a,day,x\n1,b,day,x\n2,a,night,x\n3,b,night,x\n"
    files = {"truth.csv": f"scene_id,label,weather,note\n{rows}", "project.py": MODULE}
    for name, text in (
        dict.fromkeys(["m.pt", "table.txt", "curve.txt", "x.bin"], "1") | files
    ).items():
        (folder / name).write_text(text)
    transforms = {
        "dim": {"_target_": "project.darken", "amount": 1, "curve": "curve.txt"},
        "flat": {"_target_": "project.flatten"},
    }
    suite = {"task": "classification", "ground_truth": "truth.csv", "images": "images"}
    suite |= {"condition_axis": "weather", "transforms": transforms}
    suite |= {"corruptions": ["contrast"], "severities": [1]}
    predictor = {"_target_": "project.Model", "size": 1, "token": "a"}
    predictor |= {"depends": ["*.bin"], "no_effect": ["token"]}
    gridrank.run(write_grid(folder, checkpoints="m.pt", predictor=predictor, suites={"s": suite}))
    assert Counter((folder / "passes.log").read_text().split()) == EVERY_PASS
    return folder


def edit(name, old, new):
    def change(folder, _):
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new, 1))

    return change


def override(*arguments):
    return lambda *_: arguments


def upgrade_the_library(folder, monkeypatch):
    installed = Path(importlib.util.find_spec("imagecorruptions").origin).parent
    newer = shutil.copytree(installed, folder.parent / "site-packages/imagecorruptions")
    (newer / "added.py").write_text("")
    monkeypatch.delitem(sys.modules, "imagecorruptions", raising=False)
    monkeypatch.syspath_prepend(newer.parent)
    monkeypatch.setenv("PYTHONPATH", str(newer.parent), prepend=":")


def divide_otherwise(folder, _):
    (folder / "places.csv").write_text("key,place\n0,city\n1,road\n2,road\n3,city\n")
    return "suites.s.manifest=places.csv", "suites.s.condition_axis=place"


def rename_inputs(folder, _):
    for old, new in {"m.pt": "best.pt", "truth.csv": "val.csv", "images": "val"}.items():
        (folder / old).rename(folder / new)
    return "checkpoints=best.pt", "suites.s.ground_truth=val.csv", "suites.s.images=val"


CHANGES = {
    "A checkpoint's bytes": edit("m.pt", "1", "2"),
    "A setting of the predictor": override("predictor.size=2"),
    "The predictor's code": edit("project.py", "0.75, 0.25", "0.5, 0.5"),
    "`predictor.revision`": override("+predictor.revision=2"),
    "A file that the predictor reads": edit("table.txt", "1", "2"),
    "A file that `predictor.depends` matches": edit("x.bin", "1", "2"),
    "A sample's file": lambda folder, _: picture(folder / "images/2.png", 13),
    "Which samples the suite has": edit("truth.csv", "0,a,day,x\n", "4,a,day,x\n"),
    "A ground-truth column that is neither a label nor used as an axis": edit(
        "truth.csv", "x", "y"
    ),
    "A transform's function": edit("project.py", "0 + 201", "0 + 200 + 1"),
    "A transform's settings": override("suites.s.transforms.dim.amount=2"),
    "A file that a transform's settings name": edit("curve.txt", "1", "2"),
    "The version of the corruption library": upgrade_the_library,
    "The labels, within the same classes": edit("truth.csv", "0,a", "0,b"),
    "The ground truth's column of conditions, if the predictor does not use `sample.fields`": edit(
        "truth.csv", "1,b,day", "1,b,night"
    ),
    "How a manifest or split lists divide the same samples into conditions": divide_otherwise,
    "Metrics or error bars": override("suites.s.headline=brier", "resamples=20"),
    "The name or place of a checkpoint, the ground truth or the folder of images": rename_inputs,
    "A setting in `predictor.no_effect`": override("predictor.token=b"),
    "A file that the predictor writes": lambda folder, _: (folder / "passes.log").unlink(),
    "The executor, device, batch size, shard size or workers": override(
        "device=cpu", "batch_size=3", "shard_size=1", "executor.workers=2"
    ),
}


def test_every_row_is_tried():
    assert list(TABLE) == list(CHANGES)


@pytest.mark.long
@pytest.mark.parametrize("row", TABLE)
def test_a_row_of_the_table(finished, tmp_path, monkeypatch, row):
    folder = shutil.copytree(finished, tmp_path / "project")
    store, log = folder / "results", folder / "passes.log"

    def state():
        rows = {entry["modelKey"] for entry in board(store)["entries"] if not entry["outdated"]}
        return rows, set(store.glob("evaluations/*/*"))

    rows, evaluations = state()
    log.write_text("")
    gridrank.run(folder / "grid.yaml", CHANGES[row](folder, monkeypatch) or ())
    new_rows, new_evaluations = state()
    passes = Counter(log.read_text().split() if log.exists() else ())
    done = passes, new_evaluations != evaluations, len(new_rows - rows), len(rows - new_rows)
    assert done == EFFECTS[TABLE[row]]


@pytest.mark.long
def test_a_transform_that_the_predictor_calls_counts_as_its_code(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "project")
    edit(
        "project.py",
        "        passes =",
        "        flatten(samples[0].image, None)\n        passes =",
    )(folder, None)
    gridrank.run(folder / "grid.yaml")
    (folder / "passes.log").write_text("")
    edit("project.py", "0 + 202", "0 + 201 + 1")(folder, None)
    gridrank.run(folder / "grid.yaml")
    assert Counter((folder / "passes.log").read_text().split()) == EVERY_PASS
