"""An upgrade replaces the predictions that a built-in got wrong, and keeps the others."""

import shutil
import tarfile
from pathlib import Path

import pytest
import yaml

import gridrank
from gridrank.config.compose import load_grid
from gridrank.plan.models import find_models
from gridrank.plan.planner import Planner
from gridrank.plan.sigmoids import _evidence
from predict_support import board, bundles
from support import need

ARCHIVE = Path(__file__).with_name("data") / "faulty-store.tar.gz"
"""From `write_faulty_store.py`."""
WRONG = {"sigmoid", "sigmoids", "swapped", "sigmoid_map", "sigmoid_planes", "padded", "binary"}


@pytest.fixture
def grid(tmp_path):
    need("torch", "torchvision", "timm", "transformers")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "grid.yaml"


def planned(grid, *overrides):
    return Planner([find_models(load_grid(grid, list(overrides)))])


def to_redo(grid):
    planner = planned(grid)
    cells = (cell for cell in planner.plan.cells if not planner.store.is_done(cell.key))
    return {cell.model.tags["recipe"] for cell in cells}


@pytest.mark.long
def test_wrong_results_are_replaced_once_and_right_ones_are_kept(grid):
    assert to_redo(grid) == WRONG
    before = bundles(grid.with_name("results"))
    gridrank.run(grid)
    for suite, models in {"shades": 7, "top": 2, "maps": 4, "boxes": 2}.items():
        entries = board(grid.with_name("results"), suite)["entries"]
        assert [entry["summary"]["headline"]["value"] for entry in entries] == pytest.approx(
            [1] * models
        )
        assert not any(entry.get("outdatedBecause") for entry in entries)
    assert not to_redo(grid)

    shutil.rmtree(grid.parent / "results/cache")
    gridrank.clean(grid.with_name("results"), remove=True)
    assert not all(path.exists() for path in before)
    assert not to_redo(grid)


def test_only_right_rows_are_lent_to_another_suite(grid):
    shutil.copytree(grid.with_name("shades"), grid.with_name("fewer"))
    (grid.parent / "fewer/dark/0.png").unlink()
    planner = planned(grid, "suites.shades.ground_truth=fewer")
    cells = [cell for cell in planner.plan.cells if cell.suite.entry.slug == "shades"]
    borrowers = {cell.model.tags["recipe"] for cell in cells if cell.lenders}
    assert borrowers == {"logit", "logits", "chosen"}


def test_a_wrong_row_that_the_grid_no_longer_names_is_marked(grid):
    config = yaml.safe_load(grid.read_text())
    del config["models"]["sigmoid"], config["models"]["logits"]
    grid.write_text(yaml.safe_dump(config))
    planned(grid).save()
    entries = board(grid.with_name("results"), "shades")["entries"]
    reasons = {entry["label"]: entry.get("outdatedBecause") for entry in entries}
    assert reasons["sigmoid"] == "gridrank's reading of a final sigmoid has changed"
    assert not reasons["logits"]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import torch.nn as nn, math\nfrom net import expansion", "none"),
        ("import torch\ntorch.nn.Sigmoid()", "named"),
        ("import torch\n1 / (1 + torch.exp(-x))", "unseen"),
        ("import torch, segmentation_models_pytorch", "unseen"),
        ("import torch\ntorch.hub.load('a/b', 'unet')", "unseen"),
    ],
)
def test_only_code_that_is_seen_whole_rules_a_sigmoid_out(tmp_path, code, expected):
    (tmp_path / "net.py").write_text(code)
    assert _evidence("", ("net.build",), ((str(tmp_path / "net.py"), code),)) == expected
