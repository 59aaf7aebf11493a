"""Overrides with `=` in their values, as Lightning's file names have."""

import re
import shlex

import pytest

from gridrank.api.hydra_app import launch
from gridrank.config.compose import load_grid
from gridrank.errors import InputError

NAME = "epoch=1-step=10.ckpt"


@pytest.fixture
def grid(tmp_path):
    path = tmp_path / "grid.yaml"
    path.write_text("checkpoints: a.pt\nvars: {d: runs}\nsuites: {s: {task: bbox}}\n")
    return path


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (NAME, NAME),
        (f"'{NAME}'", NAME),
        (NAME.replace("=", r"\="), NAME),
        ("lr=0.1/epoch=*.ckpt", "lr=0.1/epoch=*.ckpt"),
        ("my runs/epoch=1.ckpt", "my runs/epoch=1.ckpt"),
        ("${vars.d}/epoch=1", "runs/epoch=1"),
        (f"[{NAME},'a=b',last.ckpt]", [NAME, "a=b", "last.ckpt"]),
        (f"{{best:{NAME}}}", {"best": NAME}),
    ],
)
def test_a_value_may_hold_an_equals_sign(grid, written, meant):
    assert load_grid(grid, [f"checkpoints={written}"]).config.checkpoints == meant


def test_a_sweep_may_run_over_such_values(grid):
    arguments = [f"checkpoints={NAME},epoch=2.ckpt", "limit=range(start=1,stop=3)", "--multirun"]
    grids = launch(grid, arguments, run_each=False).grids
    found = [(each.config.checkpoints, each.config.limit) for each in grids]
    assert found == [(NAME, 1), (NAME, 2), ("epoch=2.ckpt", 1), ("epoch=2.ckpt", 2)]


@pytest.mark.parametrize(
    "value", ["a.pt,limit=2", "a.pt limit=2", "=a.pt", "epoch={step}.pt", "é$.pt"]
)
def test_an_override_that_is_unclear_is_named_with_a_spelling_that_works(grid, value):
    with pytest.raises(InputError, match=re.escape(f"override 'checkpoints={value}'")) as refusal:
        launch(grid, [f"checkpoints={value}", "--multirun"], run_each=False)
    typed = re.search(r"as in (.+)\. Give", str(refusal.value))[1]
    assert load_grid(grid, shlex.split(typed)).config.checkpoints == value
