"""YOLO data sets as ground truth, and folders of YOLO text files as predictions."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from PIL import Image

from coco_support import dataset, reference, result, save, write
from gridrank.coco import evaluate
from gridrank.errors import InputError
from gridrank.tasks.registry import open_task
from support import gridrank

ONE = pytest.approx(1)
YAML = "val: images/val\nnames: [cat, dog]\n"
# On an image 200 wide and 100 high, these are [80, 30, 40, 40] and [10, 10, 20, 30].
LABELS = {"a": "0 0.5 0.5 0.2 0.4\n", "b": "1 0.1 0.25 0.1 0.3\n"}
BOXES = [[80, 30, 40, 40], [10, 10, 20, 30]]


def photo(path, size=(200, 100), orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    tags = Image.Exif()
    tags[274] = orientation
    Image.new("RGB", size).save(path, exif=tags)


def data_set(root, yaml=YAML, labels=LABELS, part="{}/val"):
    """With a third image that has no label file."""
    for name in (*labels, "background"):
        photo(root / part.format("images") / f"{name}.jpg")
    write(root / part.format("labels"), {f"{name}.txt": text for name, text in labels.items()})
    return write(root, {"data.yaml": yaml}) / "data.yaml"


def predictions(folder, labels=LABELS):
    lines = {
        f"{name}.txt": f"{text.strip()} 0.{9 - n}\n"
        for n, (name, text) in enumerate(labels.items())
    }
    return write(folder, lines)


@pytest.mark.parametrize(
    ("yaml", "part"),
    [
        (YAML, "{}/val"),
        ("val: [images/val]\nnames: {0: cat, 1: dog}\nnc: 2\ndownload: exit(1)\n", "{}/val"),
        ("val: ../valid/images\nnames: ['cat', 'dog']\n", "valid/{}"),
        ("path: sub\nvalidation: images\nnames: [cat, dog]\n", "sub/{}"),
        ("path: /elsewhere\n" + YAML, "{}/val"),
        ("val: val.txt\nnames: [cat, dog]\n", "{}/val"),
    ],
)
def test_each_layout_gives_the_same_images_and_boxes(tmp_path, yaml, part):
    write(
        tmp_path,
        {"val.txt": "./images/val/b.jpg\r\nimages\\val\\a.jpg\n./images/val/background.jpg"},
    )
    task = open_task("bbox", data_set(tmp_path, yaml, part=part))
    assert (task.ids, task.classes) == (["a", "b", "background"], {"0": "cat", "1": "dog"})
    assert task.images / task.file_names[0] == tmp_path / part.format("images") / "a.jpg"
    assert task.truth.boxes.round(9).tolist() == BOXES
    assert (task.declared_size(2), task.orientation) == ((100, 200), "exif")


def test_path_may_start_at_the_folder_that_ultralytics_keeps_data_in(tmp_path, monkeypatch):
    data_set(tmp_path / "kept/pets")
    write(
        tmp_path / "Ultralytics",
        {"settings.json": json.dumps({"datasets_dir": f"{tmp_path}/kept"})},
    )
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    file = write(tmp_path / "my/project", {"pets.yaml": "path: pets\n" + YAML}) / "pets.yaml"
    assert open_task("bbox", file).images == tmp_path / "kept/pets/images/val"


def test_a_split_is_chosen_and_equal_stems_stay_apart(tmp_path):
    data_set(tmp_path, part="{}/day")
    file = data_set(tmp_path, YAML + "test: [images/day, images/night]", {"a": ""}, "{}/night")
    ids = open_task("bbox", file, {"split": "test"}).ids
    assert ids == ["b", "day/a", "day/background", "night/a", "night/background"]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_sizes_are_those_of_the_turned_photo(tmp_path, suffix):
    file = data_set(tmp_path)
    (tmp_path / "images/val/a.jpg").unlink()
    photo(tmp_path / f"images/val/a.{suffix}", size=(100, 200), orientation=6)
    assert open_task("bbox", file).truth.boxes.round(9).tolist() == BOXES


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_polygons_score_as_pycocotools_scores_them(tmp_path, iou_type):
    from pycocotools import mask

    file = data_set(tmp_path, labels={"a": "0 0.25 0.25 0.75 0.25 0.25 0.75"})
    folder = predictions(tmp_path / "run", {"a": "0 0.25 0.25 0.75 0.25 0.375 0.625 0.25 0.625"})
    rings = [[50, 25, 150, 25, 50, 75]], [[50, 25, 150, 25, 75, 62.5, 50, 62.5]]
    true, found = (mask.frPyObjects(ring, 100, 200)[0] for ring in rings)
    area = {"area": float(mask.area(true))} if iou_type == "segm" else {}
    truth = dataset({"bbox": [50, 25, 100, 50], "segmentation": rings[0]} | area, size=(100, 200))
    shape = {"segmentation": found} if iou_type == "segm" else {"bbox": [50, 25, 100, 37.5]}
    expected = reference(truth, [result(**shape)], iou_type)
    assert 0 < expected[0] < 1
    assert evaluate(file, folder, iou_type=iou_type).stats == expected


@pytest.mark.parametrize("seen", [" 2", ""])
def test_poses_have_the_sigmas_and_area_that_ultralytics_gives_them(tmp_path, seen):
    yaml = f"{YAML}kpt_shape: [2, {2 + bool(seen)}]\nkpt_oks_sigmas: [0.1, 0.1]"
    file = data_set(tmp_path, yaml, {"a": f"0 .5 .5 .2 .4 .45 .5{seen} .55 .5{seen}"})
    folder = predictions(tmp_path / "run", {"a": f"0 .5 .5 .2 .4 .45 .55{seen} .55 .55{seen}"})
    # Five pixels off: exp(-25 / (2 * 0.53 * 1600 * 0.2**2)) = 0.69 passes four thresholds.
    assert evaluate(file, folder, iou_type="keypoints").metrics["ap"] == pytest.approx(0.4)
    assert evaluate(file, folder, iou_type="bbox").metrics["ap"] == ONE
    with pytest.raises(InputError, match="Labels have no score"):
        evaluate(file, tmp_path / "labels/val", iou_type="keypoints")


@pytest.mark.parametrize(
    ("yaml", "line", "message"),
    [
        (YAML, "2 .5 .5 .2 .2", r"a.txt, line 1: the class 2 has no name"),
        (YAML, "0 100 50 20 20", "100 is no fraction"),
        (YAML, "0 .5 .5 .2 .2 .9", "these are predictions"),
        (YAML, "0 0,5 0,5 0,2 0,2", "with decimal points"),
        (YAML + "kpt_shape: [2, 3]", "0 .5 .5 .2 .2 .1 .1", "`kpt_shape` asks for 10"),
        (YAML + "nc: 3", "", "`nc` is 3, and there are 2 names"),
        ("val: images/val\nnames: {1: cat}", "", "Number them from 0"),
        ("test: images/val\nnames: [cat]", "", "has no split 'val'.*'test'"),
        ("val: gone\nnames: [cat]", "", "there is no 'gone'.*downloads nothing"),
        ("val: labels/val\nnames: [cat]", "", "there is no image here"),
    ],
)
def test_a_faulty_data_set_is_named(tmp_path, yaml, line, message):
    with pytest.raises(InputError, match=message):
        open_task("bbox", data_set(tmp_path, yaml, {"a": line}))


def test_misplaced_and_repeated_labels_do_not_pass_in_silence(tmp_path, caplog):
    file = data_set(tmp_path, labels={"a": LABELS["a"] * 2})
    write(tmp_path / "labels/val", {"background.jpg.txt": LABELS["b"]})
    assert len(open_task("bbox", file).truth.boxes) == 1
    assert "1 label file without an image" in caplog.text
    assert "1 repeated line" in caplog.text
    shutil.rmtree(tmp_path / "labels")
    with pytest.raises(InputError, match="no image has a label file"):
        open_task("bbox", file)


@pytest.mark.parametrize(
    "change",
    [
        lambda root: write(root / "labels/val", {"a.txt": "1 0.5 0.5 0.2 0.40\n"}),
        lambda root: write(root / "labels/val", {"background.txt": LABELS["a"]}),
        lambda root: (root / "labels/val/b.txt").unlink(),
        lambda root: photo(root / "images/val/a.jpg", size=(50, 50)),
        lambda root: photo(root / "images/val/new/c.jpg"),
    ],
)
def test_a_pickled_task_notices_changed_files(tmp_path, change):
    file = data_set(tmp_path)
    task = pickle.loads(pickle.dumps(open_task("bbox", file)))
    before = task.labels_digest(None)
    change(tmp_path)
    assert before != task.labels_digest(None) == open_task("bbox", file).labels_digest(None)


def test_class_numbers_are_positions_unless_the_folder_or_the_user_names_them(tmp_path):
    truth = dataset(
        {"bbox": BOXES[0]},
        {"bbox": BOXES[1], "image_id": 2, "category_id": 7},
        images=(1, 2),
        categories=(3, 7),
        size=(100, 200),
    )
    for image, name in zip(truth["images"], ("x/a.png", "x/b.png"), strict=True):
        image["file_name"] = name
    file, folder = save(tmp_path, "gt.json", truth), predictions(tmp_path / "run")
    assert evaluate(file, folder, iou_type="bbox").metrics["ap"] == ONE
    write(folder, {"classes.txt": "class 7\nclass 3\n"})
    assert evaluate(file, folder, iou_type="bbox").metrics["ap"] == 0
    named = evaluate(file, folder, iou_type="bbox", predicted_classes=["Class_3", "bird"])
    assert (named.metrics["ap"], named.n_detections) == (pytest.approx(0.5), 1)
    with pytest.raises(InputError, match="the label 1 has no name in predicted_classes"):
        evaluate(file, folder, iou_type="bbox", predicted_classes=["class 3"])


def test_pixels_need_a_box_format_and_unknown_images_are_refused(tmp_path):
    file, folder = data_set(tmp_path), write(tmp_path / "run", {"a.txt": "0 0.9 80 30 120 70"})
    with pytest.raises(InputError, match="declare score_column: second"):
        evaluate(file, folder, iou_type="bbox")
    with pytest.raises(InputError, match="declare their box_format"):
        evaluate(file, folder, iou_type="bbox", score_column="second")
    summary = evaluate(file, folder, iou_type="bbox", score_column="second", box_format="xyxy")
    assert summary.metrics["ap"] == pytest.approx(0.5)
    with pytest.raises(InputError, match=r"no single image .* is 'z.txt'"):
        evaluate(file, predictions(tmp_path / "other", {"z": LABELS["a"]}), iou_type="bbox")


def test_real_detections_give_the_published_ap_after_the_fixes_that_are_named(shared, caplog):
    data = shared / "data/voc-40"

    def ap(**options):
        files = data / "labels", data / "detections"
        return evaluate(*files, iou_type="bbox", **options).metrics["ap"]

    with pytest.raises(InputError, match=r"either of 'obj.names', 'voc.names'"):
        ap()
    options = {"classes": data / "obj.names"}
    with pytest.raises(InputError, match="declare score_column: second"):
        ap(**options)
    assert ap(**options, score_column="second") < 0.01
    assert "as predicted_classes" in caplog.text
    caplog.clear()
    found = ap(**options, score_column="second", predicted_classes=data / "voc.names")
    assert (found, caplog.text) == (pytest.approx(0.49538, abs=1e-3), "")


@pytest.mark.long
def test_a_grid_reads_each_model_in_its_own_way_and_follows_an_edited_label(tmp_path):
    data_set(tmp_path / "pets")
    predictions(tmp_path / "runs/usual/labels")
    write(tmp_path / "other", {"a.txt": "1 .9 .5 .5 .2 .4", "b.txt": "0 .8 .1 .25 .1 .3"})
    grid = """
        resamples: 0
        models:
          usual: {predictions: runs/*/labels}
          other: {predictions: other, options: {score_column: second, predicted_classes: its.names}}
        suites:
          pets: {task: bbox, ground_truth: pets/data.yaml}
    """
    write(tmp_path, {"grid.yaml": grid, "its.names": "dog\ncat\n"})

    def scores():
        gridrank("run", tmp_path / "grid.yaml", "executor.workers=1")
        board = json.loads(Path(tmp_path, "results/leaderboards/pets@1.json").read_text())
        return [entry["summary"]["headline"]["value"] for entry in board["entries"]]

    assert scores() == [ONE, ONE]
    write(tmp_path / "pets/labels/val", {"b.txt": "1 0.8 0.25 0.1 0.3\n"})
    assert "has changed" in str(gridrank("verify", "--store", tmp_path / "results", code=1))
    assert scores() == [pytest.approx(0.5)] * 2
