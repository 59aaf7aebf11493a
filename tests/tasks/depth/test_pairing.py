"""Each frame gets its own image, in the layouts of the public data sets."""

import numpy as np
import pytest

import gridrank
from depth_support import SLOPE, save_maps, scores_of_folders
from family_cases import save_png
from gridrank import InputError
from gridrank.samples.finder import locate
from gridrank.tasks.registry import open_task
from image_support import save
from support import gridrank as command

A, B = "2011_09_26_drive_0002_sync", "2011_09_26_drive_0009_sync"
LEFT = "proj_depth/groundtruth/image_02"
LAYOUTS = {
    "NYU, in one folder": (
        ("test", "test"),
        {"test/a/sync_depth_01.png": "test/a/rgb_01.jpg", "test/b/sync_depth_01.png": None},
        [],
    ),
    "KITTI's left camera": (
        (f"gt/*/{LEFT}/*.png", "raw"),
        {f"gt/{d}/{LEFT}/05.png": f"raw/2011_09_26/{d}/image_02/data/05.png" for d in (A, B)},
        [f"raw/2011_09_26/{A}/image_0{camera}/data/05.png" for camera in (0, 3)],
    ),
    "a drive that is not downloaded": (
        ("gt", "raw"),
        {f"gt/{A}/{LEFT}/05.png": f"raw/{A}/image_02/data/05.png", f"gt/{B}/{LEFT}/16.png": None},
        [f"raw/{A}/image_02/data/16.png"],
    ),
    "another drive alone": (
        ("gt", "raw"),
        {f"gt/{A}/{LEFT}/05.png": None},
        [f"raw/{B}/image_02/data/05.png"],
    ),
    "a sequence without ground truth": (
        ("gt", "rgb"),
        {"gt/a/1.png": "rgb/a/1.jpg", "gt/b/2.png": None},
        ["rgb/c/2.jpg"],
    ),
    "SHIFT": (
        ("depth", "img"),
        {f"depth/{v}/010_depth_front.png": f"img/{v}/010_img_front.jpg" for v in ("0a", "ff")},
        [],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_frame_gets_its_own_image_or_none(tmp_path, layout):
    (truth, images), expected, others = LAYOUTS[layout]
    for label in expected:
        save_png(tmp_path / label, [[200]], np.uint16)
    for image in filter(None, [*expected.values(), *others]):
        save(tmp_path / image, np.zeros((1, 1, 3), np.uint8))
    task = open_task("depth", tmp_path / truth, {"scale": 100})
    found = locate(tmp_path / images, dict(enumerate(task.ids)), task)
    assert {task.label_files[sample]: path for sample, path in found.items()} == {
        tmp_path / label: tmp_path / image for label, image in expected.items() if image
    }


def test_a_label_map_is_not_taken_for_its_image_either(tmp_path, caplog):
    save_png(tmp_path / "labels/1.png", [[0, 1]], np.uint8)
    save(tmp_path / "photos/1.jpg", np.zeros((1, 2, 3), np.uint8))
    task = open_task("semantic", tmp_path / "labels", {"classes": 2})
    assert locate(tmp_path, {0: "1"}, task) == {0: tmp_path / "photos/1.jpg"}
    locate(tmp_path / "labels", {0: "1"}, task)
    assert "its only images are the ground truth itself" in caplog.text


def test_depth_may_be_packed_into_colours(tmp_path):
    save(tmp_path / "truth/0.png", np.array([[[0, 0, 1], [0, 128, 0]]], np.uint8))
    model = save_maps(tmp_path / "model", [[[4.0, 3.0]]])
    with pytest.raises(InputError, match="packed: true"):
        scores_of_folders(tmp_path / "truth", model, scale=16384)
    found = scores_of_folders(tmp_path / "truth", model, scale=16384, packed=True)
    assert found["abs_rel"] == (0 + 1 / 2) / 2


def test_a_folder_for_each_condition_may_repeat_its_names(tmp_path):
    errors = {"day": 0.25, "night": 0.5}
    for name, error in errors.items():
        truth = SLOPE * (1 + error)
        save_maps(tmp_path / "gt" / name, [truth])
        save_maps(tmp_path / "m" / name, [truth * (1 + error)])
    suite = {"task": "depth", "ground_truth": f"{tmp_path}/gt/{{condition}}"}
    suite["predictions"] = {"m": f"{tmp_path}/m/{{condition}}"}
    assert board(tmp_path, suite) == pytest.approx(errors, rel=1e-4)


def test_so_may_a_folder_of_label_maps(tmp_path):
    for name, truth in ("day", [0, 0, 1, 1]), ("night", [1, 0, 0, 0]):
        save_png(tmp_path / f"gt/{name}/0.png", [truth], np.uint8)
    for name, predicted in ("day", [0, 1, 1, 1]), ("night", [1, 0, 0, 0]):
        save_png(tmp_path / f"m/{name}/0.png", [predicted], np.uint8)
    suite = {"task": "semantic", "ground_truth": f"{tmp_path}/gt/{{condition}}"}
    suite |= {"options": {"classes": 2}, "predictions": {"m": f"{tmp_path}/m/{{condition}}"}}
    assert board(tmp_path, suite) == pytest.approx({"day": (1 / 2 + 2 / 3) / 2, "night": 1})


def test_a_collapse_under_a_corruption_is_a_score_and_no_wrong_unit(tmp_path):
    save_maps(tmp_path / "gt", [SLOPE])
    for view, factor in ("clean", 1.25), ("dark/1", 1 / 20):
        save_maps(tmp_path / "m" / view, [SLOPE * factor])
    suite = {"task": "depth", "ground_truth": f"{tmp_path}/gt"}
    suite["predictions"] = {"m": f"{tmp_path}/m/{{condition}}/{{severity}}"}
    assert board(tmp_path, suite) == pytest.approx({"clean": 0.25, "dark": 0.95}, rel=1e-4)
    save_maps(tmp_path / "m/clean", [SLOPE / 20])
    with pytest.raises(gridrank.GridrankError):
        board(tmp_path, suite)
    said = command("status", "--store", tmp_path / "results").stdout
    assert "times too small" in " ".join(said.split())


def board(folder, suite):
    settings = {"store": str(folder / "results"), "resamples": 0, "settle_seconds": 0}
    gridrank.run(settings | {"suites": {"val": suite}})
    (entry,) = gridrank.leaderboard(folder / "results").to_dict()["entries"]
    return entry["conditions"]
