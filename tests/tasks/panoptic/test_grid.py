"""Panoptic suites in a grid, and the examples of their page in the manual."""

import json
import re
import shutil
from pathlib import Path

import pytest

import gridrank
from gridrank.api import watch
from gridrank.config.compose import load_grid
from gridrank.plan.companions import predictions_digest
from gridrank.store.digest_cache import DigestCache
from gridrank.store.layout import Layout
from gridrank.tasks.panoptic import Panoptic
from gridrank.tasks.registry import open_task
from panoptic_support import CAR, PERSON, ROAD, edit, save_ids, save_set, save_truth, scores
from support import ROOT

PAGE = (ROOT / "docs/reference/panoptic.md").read_text()
STREET = [[1, 1, 2, 2]] * 2, {1: CAR, 2: ROAD}


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S)[1]


def conditions():
    gridrank.run("grid.yaml", ["executor.workers=1", "resamples=20"])
    board = json.loads(gridrank.leaderboard(store="results").render("json"))
    return {entry["label"]: entry["conditions"] for entry in board["entries"]}


@pytest.mark.long
def test_the_manuals_grid_is_explained_and_follows_its_pngs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_truth(tmp_path, [STREET] * 4).rename("panoptic_val.json")
    Path("truth").rename("panoptic_val")
    Path("weather.csv").write_text("key,weather\n1,day\n2,day\n3,fog\n4,fog\n")
    Path("grid.yaml").write_text(block("yaml"))
    save_set(Path("predictions/a.json"), [STREET] * 3 + [(STREET[0], {1: PERSON, 2: ROAD})])
    shutil.copy("predictions/a.json", "predictions/b.json")
    shutil.copytree("predictions/a", "predictions/b")
    save_ids(Path("predictions/b/1.png"), [[1, 1, 2, 2], [1, 2, 2, 2]])
    fog = pytest.approx((1 / 1.5 + 0 + 1) / 3)
    worse = {"day": pytest.approx((1.75 / 2 + 1.8 / 2) / 2), "fog": fog}
    assert conditions() == {"a": {"day": 1, "fog": fog}, "b": worse}

    explained = gridrank.explain("a", condition="fog", against="day")
    document = json.loads(explained.render("json"))
    (worst,) = document["samples"]
    counts = {"matched": 1, "missed": 1, "false": 1}
    assert (worst["id"], worst["scores"]) == (
        "4",
        dict.fromkeys(["pq", "sq", "rq"], 1 / 3) | counts,
    )
    assert [(c["truth"], c["predicted"]) for c in document["confusions"]] == [("car", "person")]
    assert "fog: errors" in str(explained.render("html"))
    assert gridrank.predictions("a").to_arrow()["category_ids"][3].as_py() == [PERSON, ROAD]

    save_ids(Path("predictions/a/2.png"), [[1, 1, 2, 2], [1, 2, 2, 2]])
    assert conditions() == {"a": worse, "b": worse}
    save_ids(Path("panoptic_val/3.png"), [[2, 2, 1, 1]] * 2)
    assert conditions()["a"]["fog"] == pytest.approx((0 + 0 + 1 / 2) / 3)


def test_a_model_is_its_json_and_the_pngs_that_it_names(tmp_path):
    task = open_task("panoptic", save_truth(tmp_path, [STREET] * 2))
    model = save_set(tmp_path / "model.json", [STREET] * 2)

    def digest():
        return predictions_digest(model, task, DigestCache(Layout(tmp_path / "results")))

    whole = digest()
    save_ids(tmp_path / "model/unnamed.png", [1])
    assert digest() == whole
    (tmp_path / "model/2.png").rename(tmp_path / "2.png")
    assert digest() != whole
    (tmp_path / "2.png").rename(tmp_path / "model/2.png")
    assert digest() == whole


def test_watching_notices_a_png_that_comes_after_its_json(tmp_path):
    save_truth(tmp_path, [STREET] * 2)
    save_set(tmp_path / "model.json", [STREET] * 2)
    suite = {"task": "panoptic", "ground_truth": "truth.json", "predictions": "model.json"}
    (tmp_path / "grid.yaml").write_text(json.dumps({"suites": {"streets": suite}}))
    grids = [load_grid(tmp_path / "grid.yaml", [])]
    (tmp_path / "model/2.png").unlink()
    before = watch._stamps(grids)
    assert not watch._changed(grids, before)
    save_ids(tmp_path / "model/2.png", STREET[0])
    assert watch._changed(grids, before)


def test_the_images_fields_are_axes(tmp_path):
    edit(truth := save_truth(tmp_path, [STREET] * 2), lambda d: d["images"][1].update(rain=3))
    assert open_task("panoptic", truth).axis_columns().to_pydict() == {"rain": [None, "3"]}


def test_the_manuals_script_gives_its_score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (truth := Path("panoptic_val.json")).write_text(block("json"))
    save_ids(Path("panoptic_val/0007.png"), STREET[0])
    exec(block("python"), {})
    assert f"`pq` is {scores(truth, Path('model.parquet'))['pq']:.12g}." in PAGE


def test_every_metric_and_option_is_documented():
    words = [*(metric.key for metric in Panoptic.metric_list), *Panoptic.Options.__struct_fields__]
    assert [word for word in words if f"`{word}`" not in PAGE] == []
