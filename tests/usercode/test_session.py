"""Predictors that are defined in the calling script, in a notebook or in a function."""

import importlib.util
import json
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import gridrank
import gridrank.predictors
from gridrank.api.run import Mode, run_grids
from gridrank.config.compose import load_grid
from gridrank.errors import CellsFailedError, InputError
from gridrank.plan.models import find_models
from gridrank.plan.planner import Planner
from toy import Toy

SCRIPT = """\
import json, sys
import gridrank
from beside_the_script import LOSS

open("script.log", "a").write("started\\n")
SHIFT = 1

def right(weights, sample):
    from also_beside import split
    weather, n = split(sample.id)
    return (n < weights[weather] - SHIFT - LOSS()) == (n % 2 == 0)

class Request:  # a worker's own __main__ has this name too
    def __init__(self, checkpoint, device):
        self.weights = json.loads(checkpoint.read_text())

    def __call__(self, samples):
        answers = [float(right(self.weights, sample)) for sample in samples]
        return [{"probabilities": [p, 1 - p]} for p in answers]

print(gridrank.run("grid.yaml", ["~predictor.handicap", "predictor._target_=__main__.Request"]))
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    toy = Toy(tmp_path / "toy", {"steady": (6, 6)}, executor={"workers": 1})
    monkeypatch.chdir(toy.folder)
    return toy


def predictor(handicap, uses=None):
    """A new class of the same name each time. It gets `6 - handicap` of 8 samples right."""

    class Net:
        def __init__(self, checkpoint, device):
            self.weights, self.uses = json.loads(checkpoint.read_text()), uses

        def __call__(self, samples):
            with open("calls.log", "a") as log:
                print(json.dumps({"model": "net", "ids": [s.id for s in samples]}), file=log)
            return [self.answer(*sample.id.split("_")) for sample in samples]

        def answer(self, weather, n):
            p = float((int(n) < self.weights[weather] - handicap) == (int(n) % 2 == 0))
            return {"probabilities": [p, 1 - p]}

    return Net


def grid(project, predictor, **changes):
    return project.config | {"predictor": predictor} | changes


def listings(config):
    return [cell.listing for cell in Planner([find_models(load_grid(config))]).plan.cells]


def outdated(project, suite=None):
    return {e["label"]: e.get("outdatedBecause") for e in project.board(suite)["entries"]}


def said(caplog, words):
    times = sum(words in message for message in caplog.messages)
    caplog.clear()
    return times


@pytest.mark.long
def test_a_script_without_a_guard_runs_once_and_its_class_finds_its_modules(project):
    scripts = project.folder / "scripts"
    scripts.mkdir()
    (scripts / "script.py").write_text(SCRIPT)
    (scripts / "beside_the_script.py").write_text("def LOSS():\n    return 2\n")
    (scripts / "also_beside.py").write_text("split = lambda id: (id[:-2], int(id[-1]))\n")

    done = subprocess.run([sys.executable, scripts / "script.py"], capture_output=True, text=True)

    assert done.stdout == f"{(6 - 1 - 2) / 8}\n", done.stderr
    assert Path("script.log").read_text() == "started\n"
    assert done.stderr.count("every run predicts again") == 1
    assert not list(project.store.rglob("plan*"))


@pytest.mark.long
def test_without_a_revision_no_earlier_number_passes_for_current(project, caplog):
    project.checkpoint("other", 4, 4)
    assert gridrank.run(grid(project, predictor(0))) == 6 / 8
    assert said(caplog, "every run predicts again") == 1

    only = {"checkpoints": "checkpoints/steady.json"}
    assert gridrank.run(grid(project, predictor(1), **only)) == 5 / 8
    assert project.scores() == {"steady": 5 / 8, "other": 4 / 8}
    assert outdated(project) == {
        "steady": None,
        "other": "the predictor has no revision, and may have changed",
    }
    gridrank.clean(project.store, remove=True)
    assert len(list(project.store.glob("bundles/*/*.parquet"))) == 2
    project.command("verify")

    with pytest.raises(CellsFailedError):
        gridrank.run(grid(project, predictor("no number"), **only))
    assert "an earlier attempt" in outdated(project)["steady"]


def test_a_revision_keeps_predictions_until_it_changes(project, caplog):
    def run(handicap, revision, *suites):
        target = {"_target_": predictor(handicap), "revision": revision}
        return gridrank.run(grid(project, target, suites=dict.fromkeys(suites, project.suite)))

    assert run(0, 1, "val", "test") == run(0, 1, "val") == 6 / 8
    assert not caplog.messages

    assert run(1, 1, "val") == 6 / 8
    assert said(caplog, "has changed since it first predicted under revision 1") == 1
    assert set(project.predicted().values()) == {1}

    assert run(1, 2, "val") == 5 / 8
    assert not caplog.messages
    assert outdated(project, "val") == {"steady": None}
    assert outdated(project, "test") == {"steady": "the predictor's revision has changed"}


@pytest.mark.long
def test_a_study_chooses_and_tests_with_the_class_of_this_call(project, caplog):
    project.checkpoint("early", 7, 7, file="step_0")
    project.checkpoint("late", 8, 4, file="step_1")
    Path("other.csv").write_text(re.sub(r"_(\d)", r"_0\1", Path("truth.csv").read_text()))
    suites = {"val": project.suite, "test": project.suite | {"ground_truth": "other.csv"}}

    def run(net):
        entry = {"checkpoints": Path("checkpoints/step_{step}.json"), "predictor": net}
        gridrank.run({"models": {"lr0.1": entry}, "suites": suites, "select": {"suite": "val"}})
        assert said(caplog, "every run predicts again") == 1
        assert set(project.predicted().values()) == {2, 1}  # both on val, and one on test
        project.forget()
        return list(project.scores("test").values()), list(outdated(project, "test").values())

    assert run(predictor(0)) == ([7 / 8], [None])
    assert run(predictor(1)) == ([6 / 8], [None])


@pytest.fixture
def toy_model(project, monkeypatch):
    monkeypatch.syspath_prepend(project.folder)
    yield importlib.import_module("toy_model")
    del sys.modules["toy_model"], sys.modules["toy_helper"]


def test_an_importable_class_or_function_is_its_dotted_name(project, toy_model, monkeypatch):
    def config(target, transform):
        suite = project.suite | {"transforms": {"dark": transform}}
        return grid(project, target, suites={"toy": suite}, models={"a": {"predictor": target}})

    named = load_grid(config({"_target_": "toy_model.Model"}, {"_target_": "toy_model.note"}))

    assert load_grid(config(toy_model.Model, toy_model.note)) == named
    assert load_grid(config({"_target_": toy_model.Model}, {"_target_": toy_model.note})) == named
    monkeypatch.setattr(sys.modules["__main__"], "Imported", toy_model.Model, raising=False)
    assert load_grid(config({"_target_": "__main__.Imported"}, toy_model.note)) == named
    built_in = load_grid(grid(project, gridrank.predictors.Command)).config.predictor
    assert built_in == {"_target_": "gridrank.predictors.Command"}


def test_a_class_that_its_module_no_longer_has_goes_by_value(project, toy_model):
    before = toy_model.Model
    importlib.reload(toy_model)

    (old,), (new,) = (listings(grid(project, model)) for model in (before, toy_model.Model))

    assert old.model.settings == {"_target_": "__main__.toy_model.Model"}
    assert new.model.settings == {"_target_": "toy_model.Model"}


def test_a_module_that_workers_cannot_import_goes_along(project, tmp_path, monkeypatch):
    (tmp_path / "far.py").write_text("class Net:\n    def __init__(self, checkpoint, device): ...")
    spec = importlib.util.spec_from_file_location("from_a_file", tmp_path / "far.py")
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    config = load_grid(grid(project, {"_target_": module.Net, "sise": 3}))

    # Only a process that has loaded the class can say this.
    with pytest.raises(InputError, match="it has no setting 'sise'"):
        run_grids([config], Mode(dry_run=True))


@pytest.mark.parametrize("executor", ["ray", "slurm"])
def test_other_executors_refuse_it_and_take_it_from_a_module(project, toy_model, executor):
    with pytest.raises(InputError, match=f"only with executor=local. For {executor}, move it"):
        listings(grid(project, predictor(0), executor=executor))

    assert len(listings(grid(project, toy_model.Model, executor=executor))) == 1


def test_what_cannot_be_pickled_is_named(project):
    with pytest.raises(InputError, match=r"`uses`, which .*Net.__init__ uses, cannot be pickled"):
        gridrank.run(grid(project, predictor(0, uses=threading.Lock())))

    assert not project.store.exists()


def test_two_classes_of_one_name_cannot_share_a_grid(project):
    models = {name: {"predictor": predictor(handicap)} for handicap, name in enumerate("ab")}

    with pytest.raises(InputError, match=r"Two different predictors are both named .*\.Net,"):
        load_grid(grid(project, None, models=models))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (predictor(0).__new__(predictor(0)), "Give a class or a function"),
        ({"_target_": "__main__.Absent"}, "which the calling script lacks"),
    ],
)
def test_a_mistake_is_named(project, given, expected):
    with pytest.raises(InputError, match=expected):
        gridrank.run(grid(project, given))


def test_a_transform_must_be_in_a_module(project):
    suite = project.suite | {"images": ".", "transforms": {"dark": lambda image, rng: image // 2}}
    config = grid(project, project.config["predictor"], suites={"toy": suite})

    with pytest.raises(InputError, match=r"only a predictor may be\. Move it into a module"):
        gridrank.run(config)
