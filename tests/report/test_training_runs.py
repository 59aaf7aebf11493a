"""Steps and runs, from labels and from tags."""

from dataclasses import replace

import pytest

from gridrank.rank.board import Unranked
from gridrank.report.training_runs import step_in_label, step_in_tags, training_runs
from gridrank.store.schema import Finding, Listing, Model, Select, Study
from report_support import large_board


def entries(*models):
    """Each model is its label, its longer names and its settings."""
    found = large_board(len(models), classes=1).entries
    for entry, (label, names, settings) in zip(found, models, strict=True):
        entry.label = label
        entry.listing = Listing(Model(entry.model.key, names, [], None, settings), "", "")
    return found


def tagged_runs(*models, **study):
    """Each model is its name, its tags as `a=1 b=2`, and maybe more fields of a `Model`."""
    board = large_board(len(models), classes=1)
    for entry, (name, tags, *more) in zip(board.entries, models, strict=True):
        model = Model(entry.model.key, [name], [], tags=parsed(tags), **dict(*more))
        entry.label, entry.listing = name, Listing(model, "", "")
    board.study = Study(**study)
    return training_runs(board)


def parsed(tags):
    return dict(word.split("=") for word in tags.split())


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


@pytest.mark.parametrize(
    ("tags", "over", "expected"),
    [
        ("seed=1 epoch=007", [], ("epoch", 7)),
        ("epoch=3 step=900", [], ("step", 900)),
        ("epoch=3 step=900", ["epoch"], ("epoch", 3)),
        ("lr=0.5 Iter=80k", ["lr", "Iter"], ("Iter", 80_000)),
        ("tokens=2.5 step=1", ["tokens"], ("tokens", 2.5)),
        ("ema=yes step=4", ["ema"], ("step", 4)),
        ("step=last", ["step"], None),
        ("step=nan epochs=100", [], None),
    ],
)
def test_the_step_in_tags(tags, over, expected):
    assert step_in_tags(parsed(tags), Study(Select("val", over) if over else None)) == expected


def test_tags_make_runs_whatever_the_labels_say():
    assert tagged_runs(
        ("epoch_5", "recipe=a seed=00 step=20"),
        ("x", "recipe=a seed=1 step=20"),
        ("y", "recipe=a seed=0 step=3"),
        ("z", "recipe=a seed=1 step=3"),
        ("alone", "recipe=b seed=1 step=7"),
        replicates=["seed"],
    ) == [
        ("a seed=0", "step", [(3, 2), (20, 0)], "a", ()),
        ("a seed=1", "step", [(3, 3), (20, 1)], "a", ()),
    ]


def test_folders_that_no_tag_names_are_not_joined():
    steps = [(1, 1), (1, 2), (2, 3), (2, 4), (3, 5)]
    runs = tagged_runs(*((f"runs/run_{run}/ep_{step}", f"step={step}") for run, step in steps))
    assert runs == [
        ("run_1/ep_*", "step", [(1, 0), (2, 1)], None, ()),
        ("run_2/ep_*", "step", [(3, 2), (4, 3)], None, ()),
    ]


@pytest.mark.parametrize(
    "models",
    [
        [("a/ep_1", "step=1"), ("b/ep_2", "step=2")],
        [("a/ep_1", "recipe=r step=1"), ("b/ep_2", "recipe=r step=2")],
        [("x", "recipe=r step=1"), ("y", "recipe=r step=1"), ("z", "recipe=r step=2")],
        [("x", "step=1", {"settings": {"size": 8}}), ("y", "step=2", {"settings": {"size": 9}})],
        [("ep_1", "recipe=a"), ("ep_2", "recipe=b")],
    ],
    ids=["folders", "folders of a recipe", "one step twice", "settings", "no step tag"],
)
def test_different_runs_make_no_curve(models):
    assert tagged_runs(*models) == []


@pytest.mark.parametrize(
    "models",
    [
        [("epoch=0-step=5-val_loss=0.4", "epoch=0 step=5"), ("epoch=1-step=9", "epoch=1 step=9")],
        [("r/5-ab", "recipe=r step=5"), ("r/9-cd", "recipe=r step=9")],
        [("r/5/weights", "recipe=r step=5"), ("r/9/weights", "recipe=r step=9")],
        [("ckpt_5", "recipe=r"), ("ckpt_9", "recipe=r")],
    ],
    ids=["two counters", "a hash in the name", "a folder for each step", "no step tag"],
)
def test_one_run_makes_one_curve(models):
    [run] = tagged_runs(*models)
    assert (run.unit, run.points) == ("step", [(5, 0), (9, 1)])


def test_a_file_with_the_bytes_of_another_keeps_its_point():
    [run] = tagged_runs(
        ("ep_2", "step=2", {"twins": [Finding("", {"step": "3"})]}), ("ep_1", "step=1")
    )
    assert run.points == [(1, 1), (2, 0), (3, 0)]


@pytest.mark.parametrize("tagged", [False, True], ids=["by label", "by tags"])
def test_failed_and_repeated_files_keep_their_steps(tagged):
    """In each folder, epoch 3 repeats epoch 2. Both start from the same bytes."""

    def model(*files):
        found = [Finding(f"../{file}.pt", {"epoch": file[-1]} if tagged else {}) for file in files]
        twins = [other for other in found[1:] if other.tags != found[0].tags]
        origins = [each.origin for each in found]
        return Model(files[0], [files[0]], origins, tags=found[0].tags, twins=twins)

    ranked = [("a/ep_2", "a/ep_3"), ("b/ep_2", "b/ep_3"), ("a/ep_0", "b/ep_0")]
    board = large_board(len(ranked), classes=1)
    for entry, files in zip(board.entries, ranked, strict=True):
        entry.label, entry.listing = files[0], Listing(model(*files), "", "")
    board.unranked = [Unranked(f, model(f), "incomplete", []) for f in ("b/ep_4", "a/ep_1")]
    assert [(run.name, run.points, run.gaps) for run in training_runs(board)] == [
        ("a/ep_*", [(0, 2), (2, 0), (3, 0)], ((1, 1),)),
        ("b/ep_*", [(0, 2), (2, 1), (3, 1)], ((4, 0),)),
    ]
