"""The guide to ranking result files works as it is printed."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

import gridrank
from gridrank.demo import write_demo
from gridrank.demo.detector import Detector
from manual_support import blocks, page, shell

pytestmark = pytest.mark.long

GUIDE = "guides/rank-result-files"
GRID, FILE_FOR_EACH_CONDITION, OWN_ENTRY = blocks(GUIDE, "yaml")
FOUND, BOARD, SHIFTED = blocks(GUIDE, "text")
PLAIN = 0.589
"""The score of `plain` on the guide's board."""


def read(path):
    return json.loads(Path(path).read_text())


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(content))


def weathers():
    with Path("weather.csv").open() as file:
        return {int(row["key"]): row["weather"] for row in csv.DictReader(file)}


def run(grid):
    Path("grid.yaml").write_text(grid)
    gridrank.run("grid.yaml", ["resamples=0", "executor.workers=1"])
    board = gridrank.leaderboard("results").to_dict()
    return {entry["label"]: entry["conditions"] for entry in board["entries"]}


def mean(conditions):
    return round(sum(conditions.values()) / len(conditions), 3)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo, with four of its models' detections as COCO results."""
    folder = write_demo(tmp_path_factory.mktemp("demo")).parent
    for recipe in "all_weather", "sensitive", "defogger", "plain":
        detector, results = Detector(folder / f"checkpoints/{recipe}/seed_0.json", "cpu"), []
        for image in read(folder / "truth.json")["images"]:
            pixels = np.asarray(Image.open(folder / "images" / image["file_name"]))
            found = detector.detect(pixels / 255)
            for (x, y, right, bottom), score, label in zip(
                found["boxes"], found["scores"], found["labels"], strict=True
            ):
                box = [x, y, right - x, bottom - y]
                results.append(
                    {"image_id": image["id"], "category_id": label, "bbox": box, "score": score}
                )
        write(folder / f"preds/{recipe}.json", results)
    return folder


@pytest.fixture(autouse=True)
def project(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(demo / "truth.json", "val.json")
    shutil.copy(demo / "weather.csv", "weather.csv")
    write("preds/plain.json", read(demo / "preds/plain.json"))


def test_from_init_to_a_board_with_conditions(demo, tmp_path):
    shutil.copytree(demo / "preds", "preds", dirs_exist_ok=True)
    first, second = blocks(GUIDE, "sh")
    Path("weather.csv").unlink()
    said = shell(first, tmp_path).stdout
    shutil.copy(demo / "weather.csv", "weather.csv")
    assert FOUND in said
    assert re.search(r"1  \S*all_weather +0.911", said)

    assert set(blocks(GUIDE, "csv")[0].split()) < set(Path("weather.csv").read_text().split())
    Path("grid.yaml").write_text(GRID)
    assert BOARD in shell(second, tmp_path).stdout
    assert Path("results/leaderboards/report.html").exists()
    saved = Path("board.csv").read_text()
    assert saved.index("plain") < saved.index("defogger")


@pytest.mark.parametrize("source", ["Folders", "A field", "Unknown"])
def test_conditions_without_a_manifest(demo, source):
    truth, weather = read("val.json"), weathers()
    for image in truth["images"]:
        folder = Path("images", weather[image["id"]] if source == "Folders" else "")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(demo / "images" / image["file_name"], folder)
        if source == "A field":
            image["weather"] = weather[image["id"]]
    write("val.json", truth)
    grid = yaml.safe_load(GRID)
    suite = grid["suites"]["weather"]
    del suite["manifest"], suite["condition_axis"]
    (lines,) = re.findall(rf"^\| {source}.* \| (.*) \|$", page(GUIDE), re.MULTILINE)
    suite |= yaml.safe_load("\n".join(re.findall("`(.*?)`", lines)))
    found = run(yaml.safe_dump(grid))["plain"]
    if source == "Unknown":
        assert min(found, key=found.get) == "dark"
    else:
        assert mean(found) == PLAIN


def test_one_file_for_each_condition_and_one_that_is_missing():
    weather, results = weathers(), read("preds/plain.json")
    for name in set(weather.values()):
        own = [result for result in results if weather[result["image_id"]] == name]
        write(f"preds/plain/{name}.json", own)
        write(f"preds/partial/{name}.json", own[1:])
    Path("preds/partial/fog.json").unlink()
    found = run("".join(GRID.splitlines(keepends=True)[:-1]) + FILE_FOR_EACH_CONDITION)
    assert {label: mean(scores) for label, scores in found.items()} == {"plain": PLAIN}
    assert "missing-condition(fog)" in str(gridrank.leaderboard("results"))


def test_a_file_for_one_condition_is_not_silently_scored_on_all_images(caplog):
    weather, results = weathers(), read("preds/plain.json")
    run(GRID)
    assert "no detection for" not in caplog.text
    write("preds/plain.json", [row for row in results if weather[row["image_id"]] == "clear"])
    run(GRID)
    assert "has no detection for 120 of the 160 images with objects" in caplog.text


def test_class_ids_that_count_from_zero():
    results = read("preds/plain.json")
    write("preds/yolo.json", [row | {"category_id": row["category_id"] - 1} for row in results])
    with pytest.raises(gridrank.CellsFailedError):
        run(GRID)
    assert f"cause: {SHIFTED.strip()}" in str(gridrank.leaderboard("results"))

    Path("other").mkdir()
    Path("preds/yolo.json").rename("other/yolo.json")
    assert mean(run(GRID + OWN_ENTRY)["yolo"]) == PLAIN
    assert "Not ranked" not in str(gridrank.leaderboard("results"))


def test_boxes_that_are_corners():
    results = read("preds/plain.json")
    for result in results:
        x, y, width, height = result["bbox"]
        result["bbox"] = [x, y, x + width, y + height]
    write("preds/plain.json", results)
    assert mean(run(GRID)["plain"]) < 0.05
    assert mean(run(GRID + "    options: {box_format: xyxy}\n")["plain"]) == PLAIN
