"""`labels` and `classes` as files: their names decide the result, and not their paths."""

import pyarrow.parquet as pq
import pytest

import gridrank
from gridrank import InputError
from gridrank.config.compose import load_grid
from gridrank.plan.models import find_models
from gridrank.plan.planner import Planner
from predict_support import SUITE, board, spy_grid
from support import need

MODULE = {"_target_": "gridrank.predictors.TorchModule", "module": {"_target_": "spy.Spy"}}
NET = """
import torch

class Net(torch.nn.Conv2d):
    def __init__(self):
        super().__init__(3, 2, (36, 40))

    def forward(self, images):
        return super().forward(images).flatten(1)
"""


def keys(grid, *overrides):
    (cell,) = Planner([find_models(load_grid(grid, overrides))]).plan.cells
    return cell.model.key, cell.listing.prediction_keys, cell.key


@pytest.mark.long
@pytest.mark.parametrize("key", ["predictor.labels", "suites.shades.options.classes"])
def test_a_file_gives_the_keys_of_the_same_list(tmp_path, key):
    grid = spy_grid(tmp_path, 1, MODULE)
    (tmp_path / "a.txt").write_text("light\r\ndark\r\n")
    (tmp_path / "b.json").write_text('["light", "dark"]')
    listed = keys(grid, f"+{key}=[light,dark]")
    assert keys(grid, f"+{key}=a.txt") == keys(grid, f"+{key}=b.json") == listed
    (tmp_path / "a.txt").write_text("dark\nlight\n")
    assert keys(grid, f"+{key}=a.txt") == keys(grid, f"+{key}=[dark,light]") != listed
    with pytest.raises(InputError, match=r"(labels|classes): .*gone.txt: No such file"):
        keys(grid, f"+{key}=gone.txt")


def test_your_own_predictor_gets_the_path(tmp_path):
    grid = load_grid(spy_grid(tmp_path, 1, {"labels": "names.txt"}))
    (setup,) = Planner([find_models(grid)]).plan.setups
    assert setup.predictor.settings == {"labels": "names.txt"}


def test_numbered_classes_keep_their_ids(tmp_path):
    grid = spy_grid(tmp_path, 1, suite=SUITE | {"options": {"classes": "classes.csv"}})
    (tmp_path / "classes.csv").write_text("id,name\n7,dark\n3,light\n")
    (task,) = Planner([find_models(load_grid(grid))]).tasks.values()
    assert list(task.classes.items()) == [("3", "light"), ("7", "dark")]


def test_a_bundle_is_written_and_checked_with_a_file_of_classes(tmp_path):
    (tmp_path / "truth.csv").write_text("scene_id,label\n1,cat\n")
    (tmp_path / "classes.txt").write_text("dog\ncat\n")
    task = "classification", tmp_path / "truth.csv"
    options = {"classes": str(tmp_path / "classes.txt")}
    with gridrank.PredictionWriter(tmp_path / "b.parquet", *task, options=options) as writer:
        writer.write_outputs(["1"], [{"probabilities": [0.25, 0.75]}])
    gridrank.SubmissionValidator(*task, options=options).validate(tmp_path / "b.parquet")
    assert pq.read_table(tmp_path / "b.parquet")["p_cat"].to_pylist() == [0.75]


@pytest.mark.long
def test_moving_a_list_into_a_file_changes_nothing_and_an_edit_outdates_the_row(tmp_path):
    need("torch")
    import torch

    torch.save(torch.nn.Conv2d(3, 2, (36, 40)).state_dict(), tmp_path / "net.pt")
    (tmp_path / "net.py").write_text(NET)
    grid = spy_grid(tmp_path, 1, MODULE | {"module": {"_target_": "net.Net"}}, checkpoints="net.pt")
    gridrank.run(grid, ["+predictor.labels=[dark,light]"])
    (tmp_path / "a.txt").write_text("dark\nlight\n")
    gridrank.run(grid, ["+predictor.labels=a.txt"])
    assert len(list(tmp_path.glob("results/runs/*"))) == 1

    (tmp_path / "a.txt").write_text("light\ndark\n")
    Planner([find_models(load_grid(grid, ["+predictor.labels=a.txt"]))]).save()
    (entry,) = board(tmp_path / "results")["entries"]
    assert entry["outdatedBecause"] == "a.txt has changed"
