"""A path may be any `os.PathLike`, and means what the equal string does."""

import json
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import gridrank
from gridrank.config.compose import load_grid
from gridrank.plan.models import find_models
from gridrank.plan.planner import Planner
from report_support import record, suite_document


class Location:
    """A path that is no `Path`, and whose `str` is not its text."""

    def __init__(self, text):
        self._text = str(text)

    def __fspath__(self):
        return self._text


def grid_with(path, several):
    suite = {"task": "classification", "ground_truth": path("truth.csv")}
    return {
        "store": path("elsewhere"),
        "checkpoints": several([path("checkpoints/w*.json"), {"best": path("best.json")}]),
        "predictor": {
            "_target_": "toy_model.Model",
            "files": {"scales": several([path("day.txt"), 2])},
            "depends": several([path("night.txt")]),
        },
        "suites": {
            "toy": suite
            | {
                "splits": {name: path(f"{name}.txt") for name in ("day", "night")},
                "options": {"classes": path("classes.txt")},
            }
        },
    }


@pytest.fixture
def project(toy, monkeypatch):
    monkeypatch.chdir(toy.folder)
    toy.checkpoint("steady", 6, 6).rename("best.json")
    Path("classes.txt").write_text("a\nb\n")
    for name in ("day", "night"):
        Path(f"{name}.txt").write_text("".join(f"{name}_{n}\n" for n in range(8)))
    return toy


def listings(grid):
    plan = Planner([find_models(load_grid(grid))]).plan
    return plan.store, [cell.listing for cell in plan.cells]


@pytest.mark.parametrize(("path", "several"), [(Path, tuple), (Location, iter)])
def test_a_grid_with_paths_has_the_keys_of_one_with_strings(project, path, several):
    expected = listings(grid_with(str, list))

    assert [listing.model.label for listing in expected[1]] == ["weak", "best"]
    assert listings(grid_with(path, several)) == expected


def test_paths_reach_every_key_of_a_study_also_through_omegaconf(project):
    def study(path):
        entry = {"predictions": {"ours": path("a.json")}, "options": {"classes": path("c.txt")}}
        suite = {key: path(key) for key in ("images", "manifest", "file", "predictions")}
        return {"models": {"theirs": entry}, "suites": {"val": suite}}

    expected = load_grid(study(str))

    assert expected.shown["suites"]["val"]["images"] == "images"
    assert load_grid(study(Location)) == expected
    assert load_grid(OmegaConf.create(study(Path))) == expected


def test_a_store_may_be_given_by_its_grid_file(tmp_path):
    store = record(tmp_path, suite_document("val", ["day"]), {"a": {"day": 0.5}, "b": {"day": 1}})
    for name in ("store", "merged"):
        grid = {"store": name, "suites": {"val": {"file": "suite.json"}}}
        (tmp_path / f"{name}.yaml").write_text(json.dumps(grid))
    grid = Location(tmp_path / "store.yaml")

    assert [e["label"] for e in gridrank.leaderboard(grid).to_dict()["entries"]] == ["b", "a"]
    assert gridrank.compare("b", "a", store=grid, margin=0.25).passed is False
    assert not any(gridrank.clean(grid).counts.values())
    gridrank.merge(Location(tmp_path / "merged.yaml"), Location(store))
    assert len(gridrank.leaderboard(tmp_path / "merged").to_dict()["entries"]) == 2


def test_a_bundle_is_written_and_checked_with_paths(project):
    task = "classification", Location("truth.csv")
    options = {"classes": Location("classes.txt")}
    ids = [f"{weather}_{n}" for weather in ("day", "night") for n in range(8)]
    with gridrank.PredictionWriter(Location("out.parquet"), *task, options=options) as writer:
        writer.write_outputs(ids, [{"probabilities": [0.5, 0.5]}] * len(ids))

    bundle = gridrank.SubmissionValidator(*task, options=options).validate(Location("out.parquet"))

    assert bundle.rows == Path("out.parquet")
