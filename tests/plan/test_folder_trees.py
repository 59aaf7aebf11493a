"""Conditions from `{condition}` and `{severity}` in `images` and `ground_truth`."""

import json
import shutil
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gridrank import InputError
from image_support import BOX, colour, entries, plan, run, save, save_coco, scene
from support import gridrank

WRONG = {
    ("fog", 1): 0,
    ("fog", 2): 2,
    ("fog", 10): 4,
    ("snow", 1): 1,
    ("snow", 2): 1,
    ("snow", 10): 7,
}
"""How many of the 8 images a copy has in the other class's colour."""
COPIES = {"task": "classification", "ground_truth": "c/{condition}/{severity}"}
COMMAND = """\
import json, sys
listed = [json.loads(line) for line in open(sys.argv[1])]
found = [s["id"] for s in listed if "day" in s["path"]]
box = {"category_id": 1, "bbox": [2, 4, 6, 8], "score": 1}
json.dump([{"image_id": int(image), **box} for image in found], open(sys.argv[2], "w"))
"""


def save_classes(folder, wrong=0, shade=0, suffix="png"):
    for n in range(8):
        save(folder / "ab"[n % 2] / f"{n // 2}.{suffix}", colour(n % 2 != (n < wrong), shade + n))


def save_copies(folder):
    save_classes(folder / "val", suffix="bmp")
    for shade, ((condition, severity), wrong) in enumerate(WRONG.items(), 1):
        save_classes(folder / "c" / condition / str(severity), wrong, 10 * shade)
    (folder / "c/README.txt").write_text("about")


def detections(images):
    return json.dumps(
        [{"image_id": i, "category_id": 1, "bbox": BOX, "score": i / 9} for i in images]
    )


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    """Every kind of tree, run once."""
    folder = tmp_path_factory.mktemp("trees")
    save_copies(folder)
    # Domains with different images under the same names. One lacks a class.
    save_classes(folder / "domains/photo", wrong=2)
    save_classes(folder / "domains/sketch", wrong=1, shade=50)
    shutil.rmtree(folder / "domains/sketch/b")
    # Night's frames are named as day's, and its objects cannot be seen in the first two.
    for shade, (condition, frames) in enumerate({"day": 3, "night": 4}.items()):
        for n in range(frames):
            is_seen = condition == "day" or n > 1
            save(folder / f"rgb/{condition}/val/{n}.png", scene(is_seen, 10 * shade + n))
            save(folder / f"gt/{condition}/val/{n}.png", scene()[..., 0] // 255)
        save_coco(folder / f"ann/{condition}.json", [f"{n}.png" for n in range(frames)])
    every = [f"{c}/val/{n}.png" for c, frames in (("day", 3), ("night", 4)) for n in range(frames)]
    save_coco(folder / "all.json", every)
    for beta, unseen in (("0.005", 0), ("0.02", 3)):
        for n in range(3):
            save(folder / f"foggy/{n}_beta_{beta}.png", scene(n >= unseen, 20 + n))
    (folder / "preds/m").mkdir(parents=True)
    (folder / "preds/m/day.json").write_text(detections([1, 2, 3]))
    (folder / "preds/m/night.json").write_text(detections([]))
    for name, wrong in {"clean": 0, **{f"{c}/{s}": n for (c, s), n in WRONG.items()}}.items():
        ids = [f"{'ab'[n % 2]}/{n // 2}.png" for n in range(8)]
        answers = ["ab"[n % 2 != (n < wrong)] for n in range(8)]
        (path := folder / f"answers/m/{name}.parquet").parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"scene_id": ids, "prediction": answers}), path)
        rows = "".join(f"{sample},{answer}\n" for sample, answer in zip(ids, answers, strict=True))
        path.with_suffix(".csv").write_text(f"file,pred\n{rows}")

    maps = {"task": "semantic", "options": {"classes": 2}, "aggregation": "pooled"}
    maps |= {"images": "rgb/{condition}/val"}
    files = {"task": "bbox", "ground_truth": "ann/{condition}.json"}
    suites = {
        "copies": COPIES | {"clean_images": "val"},
        "of-val": COPIES | {"ground_truth": "val", "images": "c/{condition}/{severity}"},
        "answers": COPIES
        | {"clean_images": "val", "predictions": "answers/{model}/{condition}/{severity}.parquet"},
        "no-images": COPIES
        | {"ground_truth": "val", "predictions": "answers/{model}/{condition}/{severity}.csv"},
        "domains": {
            "task": "classification",
            "ground_truth": "domains/{condition}",
            "options": {"classes": ["a", "b"]},
        },
        "maps": maps | {"ground_truth": "gt/{condition}/val"},
        "maps-glob": maps | {"ground_truth": "gt/*/val"},
        "files": files | {"images": "rgb/{condition}/val"},
        "results": files | {"predictions": "preds/{model}/{condition}.json"},
        "one-file": {"task": "bbox", "ground_truth": "all.json", "images": "rgb/{condition}/val"},
        "foggy": {
            "task": "bbox",
            "ground_truth": "ann/day.json",
            "images": "foggy/*_beta_{severity}.png",
            "clean_images": "rgb/day/val",
        },
    }
    assert "warning" not in run(folder, suites, resamples=20).stderr
    return folder


@pytest.mark.long
@pytest.mark.parametrize("suite", ["copies", "of-val", "answers", "no-images"])
def test_copies_give_severities_and_a_clean_baseline(trees, suite):
    (entry,) = entries(trees, suite)
    assert entry["conditions"] == {"clean": 1, "fog": 1 - 6 / 24, "snow": 1 - 9 / 24}
    assert entry["summary"]["headline"]["value"] == 1 - 15 / 48
    assert entry["severities"]["snow"] == {"1": 7 / 8, "2": 7 / 8, "10": 1 / 8}
    assert list(entry["severities"]["fog"]) == ["1", "2", "10"]


def test_copies_are_the_same_samples_and_so_are_resampled_together(tmp_path):
    save_copies(tmp_path)
    conditions = plan(tmp_path, COPIES).scoring.conditions
    assert [(c.name, c.samples) for c in conditions] == [(n, [*range(8)]) for n in ("fog", "snow")]


def test_a_severity_may_be_part_of_a_file_name(trees):
    (entry,) = entries(trees, "foggy")
    assert entry["severities"] == {"corrupted": {"0.005": pytest.approx(1), "0.02": 0}}
    assert entry["conditions"]["clean"] == pytest.approx(1)


def test_folders_of_different_samples_are_subsets(trees):
    assert entries(trees, "domains")[0]["conditions"] == {"photo": 6 / 8, "sketch": 3 / 4}
    for suite in ("files", "one-file"):  # recall 0.5 reaches 51 of the 101 points
        assert entries(trees, suite)[0]["conditions"] == pytest.approx(
            {"day": 1, "night": 51 / 101}
        )
    assert entries(trees, "results")[0]["conditions"] == pytest.approx({"day": 1, "night": 0})
    for suite in ("maps", "maps-glob"):
        (entry,) = entries(trees, suite)
        assert entry["conditions"] == pytest.approx({"day": 1, "night": (2 / 4 + 1344 / 1440) / 2})
        assert entry["summary"]["headline"]["value"] == pytest.approx((5 / 7 + 2352 / 2448) / 2)


@pytest.mark.long
def test_the_store_verifies_and_a_rerun_does_nothing(trees):
    assert "No drift" in gridrank("verify", cwd=trees).stdout
    assert "11 stored, 0 to run" in gridrank("run", "grid.yaml", "--dry-run", cwd=trees).stderr


@pytest.mark.long
def test_a_command_is_given_each_ground_truths_own_ids(trees, tmp_path):
    (tmp_path / "detect.py").write_text(COMMAND)
    command = [sys.executable, "detect.py", "{samples}", "{output}"]
    predictor = {"_target_": "gridrank.predictors.Command", "command": command}
    suite = {"task": "bbox", "ground_truth": f"{trees}/ann/{{condition}}.json"}
    suite["images"] = f"{trees}/rgb/{{condition}}/val"
    run(
        tmp_path, {"s": suite}, models={"m": {"checkpoints": "weights.txt", "predictor": predictor}}
    )
    assert entries(tmp_path, "s")[0]["conditions"] == pytest.approx({"day": 1, "night": 0})


def test_a_condition_may_lack_a_class_but_not_rename_one(tmp_path):
    save_classes(tmp_path / "c/photo")
    save_classes(tmp_path / "c/sketch")
    save(tmp_path / "c/sketch/c/0.png", colour(True))
    suite = plan(tmp_path, COPIES | {"ground_truth": "c/{condition}"})
    assert suite.scoring.class_names == ["a", "b", "c"]
    save_coco(tmp_path / "ann/day.json", ["0.png"])
    save_coco(night := tmp_path / "ann/night.json", ["0.png", "1.png"])
    night.write_text(night.read_text().replace("patch", "car"))
    with pytest.raises(InputError, match=r"night\.json and .*day\.json have different classes"):
        plan(tmp_path, {"task": "bbox", "ground_truth": "ann/{condition}.json"})


def test_a_folder_called_clean_needs_no_severity(tmp_path):
    save_copies(tmp_path)
    save_classes(tmp_path / "c/clean")
    suite = plan(tmp_path, COPIES)
    assert suite.record.suite.protocol.gridrank.baseline == "clean"
    assert suite.files[0].path.endswith("c/clean/a/0.png")


def test_an_incomplete_copy_is_refused(tmp_path):
    save_copies(tmp_path)
    (tmp_path / "c/snow/2/a/1.png").unlink()
    with pytest.raises(InputError, match=r"snow/2 and .*fog/1 do not: only one has 'a/1\.png'"):
        plan(tmp_path, COPIES)
    # `b/1.png` is now the only file of that name, and must not stand in.
    with pytest.raises(InputError, match=r"snow/2: no single file for 'a/1\.bmp'"):
        plan(tmp_path, COPIES | {"ground_truth": "val", "images": COPIES["ground_truth"]})


def test_a_missing_severity_and_a_tree_taken_for_classes_are_named(tmp_path, caplog):
    save_copies(tmp_path)
    plan(tmp_path, COPIES | {"ground_truth": "c"})
    assert "c/{condition}/{severity}" in caplog.text
    shutil.rmtree(tmp_path / "c/snow/2")
    plan(tmp_path, COPIES)
    assert "'snow' has the severities 1, 10, and 'fog' has 1, 2, 10" in caplog.text


def test_clean_stays_the_baseline_of_folders_that_are_nearly_copies(tmp_path, caplog):
    for shade, name in enumerate(["clean", "fog", "snow"]):
        save_classes(tmp_path / "c" / name, shade=10 * shade)
    (tmp_path / "c/snow/a/0.png").unlink()
    protocol = plan(tmp_path, COPIES | {"ground_truth": "c/{condition}"}).record.suite.protocol
    assert [condition.name for condition in protocol.conditions] == ["fog", "snow"]
    assert "nearly copies, but only one has 'a/0.png'" in caplog.text


def test_copies_may_not_all_be_given_the_clean_images(tmp_path):
    save_copies(tmp_path)
    with pytest.raises(InputError, match=r"would both be given .* `clean_images`"):
        plan(tmp_path, COPIES | {"images": "val"})


def test_files_that_two_conditions_share_are_drawn_together(tmp_path):
    save_classes(tmp_path / "c/fog")
    save_classes(tmp_path / "c/snow", shade=20)
    (tmp_path / "c/snow/a/0.png").unlink()
    groups = plan(tmp_path, COPIES | {"ground_truth": "c/{condition}"}).scoring.groups
    assert sorted(np.unique(groups, return_counts=True)[1]) == [1] + [2] * 7


@pytest.mark.parametrize("source", ["tree", "splits", "column", "predictions"])
def test_lookalike_conditions_are_named_wherever_they_come_from(tmp_path, caplog, source):
    (tmp_path / "t.csv").write_text("scene_id,label,weather\n1,a,Light_Fog\n2,b,light-fog\n")
    for sample, name in enumerate(["Light_Fog", "light-fog"], 1):
        save_classes(tmp_path / "c" / name)
        (tmp_path / f"{name}.txt").write_text(str(sample))
        (tmp_path / f"m-{name}.csv").write_text("scene_id,label\n1,a\n2,b\n")
    suite = {
        "tree": {"ground_truth": "c/{condition}"},
        "splits": {"splits": {name: f"{name}.txt" for name in ("Light_Fog", "light-fog")}},
        "column": {"condition_axis": "weather"},
        "predictions": {"predictions": "m-{condition}.csv"},
    }[source]
    plan(tmp_path, {"task": "classification", "ground_truth": "t.csv"} | suite)
    assert caplog.text.count("'Light_Fog', 'light-fog', which look alike") == 1
