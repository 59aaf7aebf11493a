"""`labels` and `classes` as files: their names decide the result, and not their paths."""

import pytest

from gridrank import InputError
from gridrank.config.compose import load_grid
from gridrank.plan.models import find_models
from gridrank.plan.planner import Planner
from predict_support import SUITE, spy_grid

MODULE = {"_target_": "gridrank.predictors.TorchModule", "module": {"_target_": "spy.Spy"}}


def keys(grid, *overrides):
    (cell,) = Planner([find_models(load_grid(grid, overrides))]).plan.cells
    return cell.model.key, cell.listing.prediction_keys, cell.key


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
