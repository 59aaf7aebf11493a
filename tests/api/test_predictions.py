"""A row's stored predictions come back in the formats that other tools read."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import gridrank
from gridrank import InputError
from gridrank.report.exports.label_maps import save_label_maps
from image_support import BOX, save, save_coco
from report_support import record, suite_document
from support import gridrank as command

MAPS = {"a/1": [[0, 1], [1, 1]], "b/1": [[0, 0], [255, 1]]}
TRUTH = "scene_id,label,site\n=a,3,east\nb,7,east\nc,9,west\n"
GRADED = "scene_id,p_3,p_7,p_9\n=a,0.5,0.375,0.125\nb,0.125,0.25,0.625\nc,0,0.25,0.75\n"
ANSWERS = {"fog/1": "377", "fog/2": "777"}
CLASSES = {"task": "classification", "ground_truth": "truth.csv"}
SEGMENTS = {
    "task": "semantic",
    "ground_truth": "labels",
    "options": {"classes": 2, "ignore_label": 255},
}


def run(folder, suites, store="results"):
    grid = {"store": store, "resamples": 0, "executor": {"workers": 1}, "suites": suites}
    (folder / "grid.yaml").write_text(yaml.safe_dump(grid))
    gridrank.run(folder / "grid.yaml")
    return folder / store


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The model `m` on five suites."""
    folder = tmp_path_factory.mktemp("predictions")
    write(folder / "truth.csv", TRUTH)
    write(folder / "m.csv", GRADED)
    for name, answers in ANSWERS.items():
        rows = "".join(f"{i},{a}\n" for i, a in zip(["=a", "b", "c"], answers, strict=True))
        write(folder / f"answers/m/{name}.csv", f"scene_id,prediction\n{rows}")
    for name, pixels in MAPS.items():
        save(folder / f"labels/{name}.png", np.array([[0, 1], [0, 1]], np.uint8))
        save(folder / f"maps/m/{name}.png", np.array(pixels, np.uint8))
    for name, image in ("day", 1), ("night", 2):
        save_coco(folder / f"gt/{name}.json", [f"{name}1.png", f"{name}2.png"])
        found = [{"image_id": image, "category_id": 1, "bbox": BOX, "score": image / 4}]
        write(folder / f"boxes/m/{name}.json", json.dumps(found))
    # The night has ids that are text, and only its second object.
    night = json.loads((folder / "gt/night.json").read_text())
    night["images"] = [image | {"id": str(image["id"])} for image in night["images"]]
    del night["annotations"][0]
    write(folder / "gt/night.json", json.dumps(night))
    boxes = {"task": "bbox", "ground_truth": "gt/{condition}.json"}
    suites = {
        "graded": CLASSES | {"predictions": "m.csv", "condition_axis": "site"},
        "top": CLASSES | {"predictions": "m.csv", "options": {"top_k": 2}},
        "answers": CLASSES | {"predictions": "answers/{model}/{condition}/{severity}.csv"},
        "maps": SEGMENTS | {"predictions": "maps/*"},
        "boxes": boxes | {"predictions": "boxes/{model}/{condition}.json"},
    }
    return run(folder, suites)


@pytest.mark.long
def test_pycocotools_gives_the_exported_results_their_published_scores(shared, tmp_path):
    data = shared / "data/coco-val2017-50"
    files = {
        "bbox": ("instances.json", "detr_resnet50_bbox_results.json"),
        "segm": ("instances.json", "synthetic_segm_results.json"),
        "keypoints": ("person_keypoints.json", "synthetic_keypoints_results.json"),
    }
    suites = {
        task: {
            "task": task,
            "ground_truth": f"{data}/{truth}",
            "predictions": {"m": f"{data}/{dt}"},
        }
        for task, (truth, dt) in files.items()
    }
    store = run(tmp_path, suites)
    for task, (truth_file, _) in files.items():
        exported = tmp_path / f"{task}.json"
        exported.write_bytes(gridrank.predictions("m", task, store=store).render("coco"))
        truth = COCO(data / truth_file)
        reference = COCOeval(truth, truth.loadRes(str(exported)), task)
        reference.evaluate(), reference.accumulate(), reference.summarize()
        [entry] = gridrank.leaderboard(store, task).to_dict()["entries"]
        assert list(entry["metrics"]["all"].values()) == pytest.approx(reference.stats, abs=1e-12)


def test_each_ground_truth_keeps_its_own_ids(store):
    both = gridrank.predictions("m", "boxes", store=store)
    assert both.to_arrow().select(["scene_id", "condition", "scores"]).to_pydict() == {
        "scene_id": ["1", "2", "1", "2"],
        "condition": ["day", "day", "night", "night"],
        "scores": [[0.25], [], [], [0.5]],
    }
    with pytest.raises(InputError, match="as with --condition day"):
        both.to_coco()
    for name, image, score in ("day", 1, 0.25), ("night", "2", 0.5):
        found = gridrank.predictions("m", "boxes", store=store, condition=name).to_coco()
        assert found == [{"image_id": image, "category_id": 1, "bbox": BOX, "score": score}]


def test_plain_answers_are_class_ids_and_top_classes_are_places(store):
    every = gridrank.predictions("m", "answers", store=store).to_arrow().to_pydict()
    assert "".join(every["prediction"]) == "377777"
    assert "".join(every["severity"]) == "111222"
    one = gridrank.predictions("m", "answers", store=store, severity=2)
    assert one.to_arrow().to_pydict() == {"scene_id": ["=a", "b", "c"], "prediction": ["7"] * 3}
    top = gridrank.predictions("m", "top", store=store)
    assert top.to_arrow()["top_indices"].to_pylist() == [[0, 1], [2, 1], [2, 1]]
    assert list(top.classes) == ["3", "7", "9"]


def test_each_samples_scores_go_by_the_ids_of_its_predictions(store):
    one = gridrank.predictions("m", "answers", store=store, severity=2).to_arrow(scores=True)
    assert one.select(["scene_id", "condition", "severity", "correct"]).to_pydict() == {
        "scene_id": ["=a", "b", "c"],
        "condition": ["fog"] * 3,
        "severity": ["2"] * 3,
        "correct": [False, True, False],
    }
    boxes = gridrank.predictions("m", "boxes", store=store)
    found = boxes.to_arrow(scores=True, threshold=0.4).to_pydict()
    # The day's one detection is below the threshold.
    assert (found["scene_id"], found["missed"]) == (["1", "2", "1", "2"], [1, 1, 0, 0])
    with pytest.raises(InputError, match="Add --scores"):
        boxes.to_arrow(threshold=0.4)


def test_without_its_bundles_a_row_says_how_to_get_them(tmp_path):
    recorded = record(tmp_path, suite_document("told", ["day"]), {"m": {"day": 0.5}})
    with pytest.raises(InputError, match="no predictions in the store"):
        gridrank.predictions("m", store=recorded)
    write(tmp_path / "truth.csv", TRUTH)
    write(tmp_path / "preds/m.csv", GRADED)
    write(tmp_path / "preds/best.csv", "scene_id,prediction\n=a,3\nb,7\nc,9\n")
    suites = {"s": CLASSES | {"predictions": "preds/*.csv"}}
    gridrank.clean(cleaned := run(tmp_path, suites), keep_best=1, remove=True)
    with pytest.raises(InputError, match="removed by `gridrank clean`"):
        gridrank.predictions("m", store=cleaned).to_arrow()
    shutil.rmtree(cleaned / "dropped")
    table = gridrank.predictions("m", store=run(tmp_path, suites)).to_arrow()
    assert table["p_3"].to_pylist() == [0.5, 0.125, 0]


def test_the_command_writes_a_condition_as_tables(store, tmp_path):
    emits = [f"--emit={kind}={tmp_path}/m.{kind}" for kind in ("parquet", "arrow")]
    asked = ["m", "graded", "--store", store, "--condition", "east", "--emit", "csv"]
    assert command("predictions", *asked, *emits).stdout.splitlines() == [
        '"scene_id","p_3","p_7","p_9"',
        '"\'=a",0.5,0.375,0.125',
        '"b",0.125,0.25,0.625',
    ]
    table = pq.read_table(tmp_path / "m.parquet")
    assert table["scene_id"].to_pylist() == ["=a", "b"]
    assert pa.ipc.open_file(tmp_path / "m.arrow").read_all() == table


def test_a_grid_takes_back_label_maps_and_parquet(store, tmp_path):
    command("predictions", "m", "maps", "--store", store, "--emit", f"maps={tmp_path}/new/m")
    for name, pixels in MAPS.items():
        assert np.array(Image.open(tmp_path / f"new/m/{name}.png")).tolist() == pixels
    with pytest.raises(InputError, match="new or empty folder"):
        gridrank.predictions("m", "maps", store=store).save_maps(tmp_path / "new")
    answers = gridrank.predictions("m", "answers", store=store, severity=1)
    (tmp_path / "m.parquet").write_bytes(answers.render("parquet"))
    shutil.copytree(store.parent / "labels", tmp_path / "labels")
    write(tmp_path / "truth.csv", TRUTH)
    suites = {"a": SEGMENTS | {"predictions": "new/*"}, "b": CLASSES | {"predictions": "m.parquet"}}
    boards = gridrank.leaderboard(run(tmp_path, suites)).to_dict()["boards"]
    # The classes' IoUs are 2/5 and 3/5, and two of the three answers are right.
    scores = [board["entries"][0]["summary"]["headline"]["value"] for board in boards]
    assert scores == pytest.approx([0.5, 2 / 3])


@pytest.mark.parametrize("sample", ["../out", "a/../../out", "{folder}/out", "..\\out"])
def test_an_id_picks_no_path_outside_the_folder(tmp_path, sample):
    task = SimpleNamespace(ids=["fine", sample.format(folder=tmp_path)])
    batch = np.arange(2), pa.table({"labels": [b"1", b"2"]})
    with pytest.raises(InputError, match="cannot name a file within the folder"):
        save_label_maps(task, [batch], tmp_path / "maps")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("suite", "which", "format", "advice"),
    [
        (None, {}, "text", "is on several suites"),
        ("graded", {"condition": "eastt"}, "csv", "Did you mean 'east'"),
        ("graded", {"severity": 1}, "csv", "no severity '1'. Leave it out"),
        ("answers", {"condition": "fog", "severity": 3}, "csv", "Choose from '1', '2'"),
        ("graded", {}, "coco", "Choose from csv, parquet, arrow"),
        ("top", {}, "csv", "Choose from parquet, arrow. With --scores"),
        ("maps", {}, "csv", "Choose from maps, parquet, arrow"),
    ],
)
def test_what_cannot_be_given_is_refused_with_what_can(store, suite, which, format, advice):
    with pytest.raises(InputError, match=advice):
        gridrank.predictions("m", suite, store=store, **which).render(format)
