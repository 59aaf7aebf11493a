"""What can be told about the report without a browser."""

import re
from dataclasses import replace

import pytest

from gridrank.report.html import as_html
from gridrank.report.training_runs import step_in_label, training_runs
from gridrank.store.schema import Listing, Model
from report_support import boards_of, large_board
from support import gridrank


def entries(*models):
    """Each model is its label, its longer names and its settings."""
    found = large_board(len(models), classes=1).entries
    for entry, (label, names, settings) in zip(found, models, strict=True):
        entry.label = label
        entry.listing = Listing(Model(entry.model.key, names, [], None, settings), "", "")
    return found


def test_a_run_writes_the_page_that_emit_gives(weather):
    page = gridrank("leaderboard", "--store", weather, "--emit", "html").stdout
    assert page == (weather / "leaderboards" / "report.html").read_text(encoding="utf-8")
    assert "default-src 'none'" in page
    assert "unsafe-" not in page
    assert re.findall(r"""(?:href|src)=["']([^"']*)""", page) == ["data:,"]


def test_a_small_board_makes_a_small_page(errors):
    assert len(as_html(boards_of(errors))) < 80_000


def test_class_scores_cannot_swell_the_page():
    assert len(as_html([large_board(500, conditions=20, classes=1203)])) < 2_500_000


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("epoch_12", ("epoch", 12, ["epoch_*"])),
        ("step-5000", ("step", 5000, ["step-*"])),
        ("run/checkpoint-500/model", ("step", 500, ["run/checkpoint-*/model"])),
        ("iter_80k", ("step", 80_000, ["iter_*"])),
        ("model_0004999", ("step", 4999, ["model_*"])),
        ("r50_Epoch3_ema", ("epoch", 3, ["r50_Epoch*_ema"])),
        ("epoch=3-step=900-val_loss=0.21", ("step", 900, ["epoch=*-step=*"])),
        ("epoch_3_lr0.1", ("epoch", 3, ["epoch_*_lr0.1"])),
        ("warmup_steps_100/epoch_3", ("epoch", 3, ["warmup_steps_100/epoch_*"])),
        ("resnet50", None),
        ("sweep_3", None),
        ("model_001", None),
    ],
)
def test_the_step_in_a_label(label, expected):
    assert step_in_label(*entries((label, [label], {}))) == expected


def test_a_run_is_a_folder_with_its_settings():
    found = entries(
        ("epoch_9", ["epoch_9", "a/epoch_9"], {"size": 1}),  # its label needs no folder
        ("a/epoch_1", ["epoch_1", "a/epoch_1"], {"size": 1}),
        ("b/epoch_1 size=1", ["epoch_1", "b/epoch_1"], {"size": 1}),
        ("b/epoch_2 size=2", ["epoch_2", "b/epoch_2"], {"size": 2}),
        ("b/epoch_1 size=2", ["epoch_1", "b/epoch_1"], {"size": 2}),
        ("best steps=4", ["best"], {"steps": 4}),
    )
    assert [run[:3] for run in training_runs(replace(large_board(1), entries=found))] == [
        ("epoch_* size=1", "epoch", [(1, 1), (9, 0)]),
        ("epoch_* size=2", "epoch", [(1, 4), (2, 3)]),
    ]
