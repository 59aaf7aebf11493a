"""A depth suite from the grid to its explanation, where lower is better."""

import json
import re

import numpy as np
import pytest
import yaml

import gridrank
from depth_support import KEYS, SLOPE, save_maps
from gridrank.tasks.depth.options import DepthOptions
from gridrank.tasks.registry import open_task
from support import ROOT

ERRORS = {"sharp": {"clear": 0.0625, "fog": 0.25}, "blunt": {"clear": 0.5, "fog": 0.375}}
TRUTH = np.rint(4 * SLOPE) / 4
SPREAD = np.linspace(0.9, 1.1, 12)
"""Each frame's error over its condition's."""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("depth")
    save_maps(folder / "depth", [TRUTH] * 24, 256)
    for model, errors in ERRORS.items():
        maps = [TRUTH * (1 + error * share) for error in errors.values() for share in SPREAD]
        save_maps(folder / "predictions" / model, maps)
    rows = [f"{number},{'clear' if number < 12 else 'fog'}" for number in range(24)]
    (folder / "weather.csv").write_text("\n".join(["key,weather", *rows]))
    page = (ROOT / "docs/reference/depth.md").read_text()
    grid = yaml.safe_load(re.findall(r"```yaml\n(.*?)```", page, re.S)[0])
    del grid["suites"]["drive"]["options"]["crop"]
    (folder / "grid.yaml").write_text(json.dumps(grid | {"settle_seconds": 0}))
    gridrank.run(folder / "grid.yaml")
    return folder / "results"


def test_the_lowest_error_leads_and_the_highest_is_the_weakest(store):
    sharp, blunt = gridrank.leaderboard(store).to_dict()["entries"]
    for entry, label, weakest in (sharp, "sharp", "fog"), (blunt, "blunt", "clear"):
        errors, summary = ERRORS[label], entry["summary"]
        mean = sum(errors.values()) / 2
        assert (entry["label"], summary["worst"]["condition"]) == (label, weakest)
        assert entry["conditions"] == pytest.approx(errors, abs=1e-4)
        assert summary["gap"] == pytest.approx(errors[weakest] - mean, abs=1e-4)


def test_an_explanation_starts_with_the_largest_error_and_draws_it(store):
    found = gridrank.explain("sharp", store=store, samples=3)
    document = found.to_dict()
    assert (document["condition"], document["against"]) == ("fog", "clear")
    assert [sample["id"] for sample in document["samples"]] == ["23", "22", "21"]
    assert b"fog: error" in found.render("html")


def test_two_models_are_set_side_by_side_in_a_table_that_fits_a_terminal(store):
    text = gridrank.explain("sharp", store=store, versus="blunt").render().decode()
    assert "blunt breaks 24 of the 24 samples" in text
    assert "--emit json also has silog" in text


def test_the_error_is_blue_where_the_prediction_is_too_far_and_red_where_too_near(tmp_path):
    task = open_task("depth", save_maps(tmp_path, [[[4.0, 4, 4, 0]]]))
    row = task.from_outputs(np.arange(1), [{"depth": [[8.0, 2, 4, 4]]}])
    far, near, right, unscored = task.pictures(0, row)["error"][0]
    assert (far.argmax(), near.argmax()) == (2, 0)
    assert right.min() > 240 > unscored.max()


def test_predictions_come_back_as_arrays(store, tmp_path):
    gridrank.predictions("blunt", store=store).save_maps(tmp_path / "maps")
    assert len(list((tmp_path / "maps").iterdir())) == 24
    np.testing.assert_allclose(np.load(tmp_path / "maps/0.npy"), 1.45 * TRUTH, rtol=2e-5)


def test_every_metric_and_option_is_documented():
    page = (ROOT / "docs/reference/depth.md").read_text()
    assert [
        word for word in (*KEYS, *DepthOptions.__struct_fields__) if f"`{word}`" not in page
    ] == []
