"""`gridrank init`, and then `gridrank run`, on projects in each format."""

import json
import shutil
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from gridrank import InputError, leaderboard
from gridrank.api.init import write_first_grid
from gridrank.config.compose import load_grid
from gridrank.plan.models import find_models
from image_support import BOX, MODELS, colour, save, save_coco, scene
from panoptic_support import CAR, ROAD, save_set, save_truth
from support import gridrank

FRAMES = ["a", "b", "c"]
VOC = """<annotation><filename>{0}.jpg</filename><size><width>16</width><height>24</height></size>
<object><name>patch</name><bndbox><xmin>3</xmin><ymin>5</ymin><xmax>8</xmax><ymax>12</ymax></bndbox>
</object></annotation>"""
YOLO_BOX = f"0 {5 / 16} {8 / 24} {6 / 16} {8 / 24}"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def save_scenes(folder, ending=".png"):
    for shade, frame in enumerate(FRAMES):
        save(folder / f"{frame}{ending}", scene(shade=shade), format="PNG")


def save_classes(folder, shade=0):
    for n in range(4):
        save(folder / "ab"[n % 2] / f"{n}.png", colour(n % 2, shade + n))


def coco(root):
    for split in ("train", "val"):
        save_coco(root / f"annotations/instances_{split}.json", [f"{f}.png" for f in FRAMES])
    save_scenes(root / "val")


def yolo(root):
    write(root / "data.yaml", "train: images/train\nval: images/val\nnames: {1: patch, 0: other}\n")
    save_scenes(root / "images/val")
    for frame in FRAMES:
        write(root / f"labels/val/{frame}.txt", f"1{YOLO_BOX[1:]}\n")


def voc(root):
    save_scenes(root / "VOC2012/JPEGImages", ".jpg")
    for frame in FRAMES:
        write(root / f"VOC2012/Annotations/{frame}.xml", VOC.format(frame))


def bdd100k(root):
    label = {"id": "1", "category": "pedestrian", "box2d": {"x1": 2, "y1": 4, "x2": 7, "y2": 11}}
    frames = [
        {"name": f"{frame}.png", "attributes": {"weather": weather}, "labels": [label]}
        for frame, weather in zip(FRAMES, ["clear", "clear", "rainy"], strict=True)
    ]
    write(root / "labels/det_val.json", json.dumps(frames))
    save_scenes(root / "images/100k/val")


def masks(root):
    save_scenes(root / "images")
    for frame in FRAMES:  # these have the images' names, and are no condition
        save(root / f"depth/{frame}.png", scene(has_object=False))
    for frame in FRAMES:
        save(root / f"masks/{frame}.png", scene()[..., 0] // 255)


def acdc(root):
    """Road is train id 0, and sidewalk 1."""
    for shade, condition in enumerate(["fog", "night"]):
        stem = f"{condition}/val/GOPR0{shade}/GOPR0{shade}_frame_000001"
        save(root / f"gt/{stem}_gt_labelIds.png", 7 + scene()[..., 0] // 255)
        save(root / f"gt/{stem}_gt_labelColor.png", scene())
        save(root / f"rgb_anon/{stem}_rgb_anon.png", scene(shade=shade))


def cityscapes_c(root):
    stem = "bonn/bonn_000000_000019"
    save(root / f"gtFine/val/{stem}_gtFine_labelIds.png", 7 + scene()[..., 0] // 255)
    save(root / f"leftImg8bit/val/{stem}_leftImg8bit.png", scene())
    for shade, copy in enumerate(["fog/1", "fog/2", "snow/1", "snow/2"], 1):
        save(root / f"corrupted/{copy}/{stem}_leftImg8bit.png", scene(shade=shade))


def class_folders(root):
    save_classes(root / "data/train")
    save_classes(root / "data/val", shade=9)


def imagenet_c(root):
    for shade, copy in enumerate(["clean", "fog/1", "fog/2", "snow/1", "snow/2"]):
        save_classes(root / "imagenet-c" / copy, 10 * shade)


def shards(root):
    files = [save(root / f".made/{n}.png", colour(n % 2, n)) for n in range(4)]
    images = [{"bytes": file.read_bytes(), "path": None} for file in files]
    (root / "data").mkdir()
    for split in ("train", "test"):
        table = pa.table({"image": images, "label": [0, 1, 0, 1]})
        pq.write_table(table, root / f"data/{split}-00000-of-00001.parquet")


def shards_of_scenes(root, **columns):
    files = [save(root / f".made/{n}.png", scene(shade=n)) for n in range(2)]
    images = [{"bytes": file.read_bytes(), "path": None} for file in files]
    pq.write_table(pa.table({"image": images, **columns}), root / "validation.parquet")


def shards_of_maps(root):
    labels = save(root / ".made/map.png", scene()[..., 0] // 255).read_bytes()
    shards_of_scenes(root, annotation=[{"bytes": labels, "path": None}] * 2)


PROJECTS = {
    shards_of_maps: ("Segmenter", ["all"]),
    coco: ("Detector", ["all"]),
    yolo: ("Detector", ["all"]),
    voc: ("Detector", ["all"]),
    bdd100k: ("Detector", ["clear", "rainy"]),
    masks: ("Segmenter", ["all"]),
    acdc: ("Segmenter", ["fog", "night"]),
    cityscapes_c: ("Segmenter", ["clean", "fog", "snow"]),
    class_folders: ("Classifier", ["all"]),
    imagenet_c: ("Classifier", ["clean", "fog", "snow"]),
    shards: ("Classifier", ["all"]),
}


def drafted(root):
    return yaml.safe_load(write_first_grid(root / "grid.yaml").text)


@pytest.mark.long
@pytest.mark.parametrize("make", PROJECTS, ids=lambda make: make.__name__)
def test_each_format_reaches_a_board_with_only_the_predictor_filled_in(tmp_path, make):
    model, conditions = PROJECTS[make]
    make(tmp_path)
    write(tmp_path / "runs/best.pt", "weights")
    write(tmp_path / "seers.py", MODELS)
    draft = write_first_grid(grid := tmp_path / "grid.yaml")
    assert (draft.to_fill, draft.problems) == (["models.checkpoints.predictor"], [])
    grid.write_text(draft.text.replace('"???"', f"seers.{model}"))
    gridrank("run", grid, "resamples=0", "executor.workers=1")
    (entry,) = leaderboard(tmp_path / "results").to_dict()["entries"]
    assert entry["conditions"] == pytest.approx(dict.fromkeys(conditions, 1))


@pytest.mark.long
def test_results_are_paired_with_their_suites_and_need_nothing_filled_in(tmp_path):
    yolo(tmp_path / "det")
    masks(tmp_path / "seg")
    class_folders(tmp_path / "pets")
    for run, found in (("one", FRAMES), ("two", FRAMES[:1])):
        for n, frame in enumerate(found):
            write(tmp_path / f"runs/{run}/labels/{frame}.txt", f"1{YOLO_BOX[1:]} 0.{n + 5}\n")
        rows = [f"{n}.png,{'ab'[n % 2 * (run == 'one')]}\n" for n in range(4)]
        write(tmp_path / f"results/{run}.csv", "".join(["file_name,pred\n", *rows]))
    for frame in FRAMES:
        save(tmp_path / f"seg/predictions/{frame}.png", np.zeros((24, 16), np.uint8))
    write(tmp_path / "runs/one/results.csv", "epoch,loss\n1,0.5\n")
    done = gridrank("init", cwd=tmp_path)
    assert "runs/{model}/labels" in done.stdout
    assert "fill in" not in done.stdout
    gridrank("run", "grid.yaml", "resamples=0", cwd=tmp_path)
    boards = leaderboard(tmp_path / "gridrank-results").to_dict()["boards"]
    scores = {b["suite"]["slug"]: [e["conditions"]["all"] for e in b["entries"]] for b in boards}
    assert scores == {
        "det": pytest.approx([1, 34 / 101]),
        "seg-masks": [336 / 384 / 2],
        "pets-val": [1, 0.5],
    }


def test_results_of_ultralytics_and_of_each_copy_are_read_as_they_were_meant(tmp_path):
    yolo(tmp_path)
    found = [{"image_id": frame, "category_id": 2, "bbox": BOX, "score": 1} for frame in FRAMES]
    write(tmp_path / "runs/val/predictions.json", json.dumps(found))
    imagenet_c(tmp_path)
    for copy in ["clean", "fog/1", "fog/2", "snow/1", "snow/2"]:
        write(tmp_path / f"preds/net/{copy}.csv", "file,pred\n0,a\n1,a\n2,a\n3,a\n")
    models = drafted(tmp_path)["models"]
    assert {entry["predictions"]: entry.get("options") for entry in models.values()} == {
        "preds/net/{condition}/{severity}.csv": None,
        "runs/val/predictions.json": {"category_map": "one-based"},
    }
    assert len(models) == 2


def test_results_go_to_the_split_whose_labels_they_fit(tmp_path):
    for split, box in {"valid": BOX, "test": [9, 14, 6, 8]}.items():
        save_coco(truth := tmp_path / split / "_annotations.coco.json", ["a.png", "b.png"])
        write(truth, truth.read_text().replace(str(BOX), str(box)))
        found = [{"image_id": n, "category_id": 1, "bbox": box, "score": n / 3} for n in (1, 2)]
        write(tmp_path / f"output/{'net' if split == 'test' else 'other'}.json", json.dumps(found))
    models = drafted(tmp_path)["models"]
    assert {name: m["suites"] for name, m in models.items()} == {
        "net": ["test-coco"],
        "other": ["valid-coco"],
    }


def test_soft_masks_and_predictions_in_a_folder_for_each_drive(tmp_path):
    acdc(tmp_path / "acdc")
    for n, condition in enumerate(["fog", "night"]):
        name = f"results/net/{condition}/val/GOPR0{n}/GOPR0{n}_frame_000001_rgb_anon.png"
        save(tmp_path / name, scene()[..., 0] // 255)
    save_scenes(tmp_path / "kvasir/images")
    for frame in FRAMES:
        save(tmp_path / f"kvasir/masks/{frame}.jpg", scene())
        noise = np.random.default_rng(0).integers(0, 2, (24, 16), np.uint8)
        save(tmp_path / f"results/unet/{frame}.png", 255 * noise)
    grid = drafted(tmp_path)
    assert grid["suites"]["kvasir-masks"]["options"] == {"classes": 2, "threshold": 128}
    assert {m["predictions"]: m["suites"] for m in grid["models"].values()} == {
        "results/net": ["acdc-val"],
        "results/unet": ["kvasir-masks"],
    }


@pytest.mark.long
def test_panoptic_labels_are_paired_with_their_predictions(tmp_path):
    frames = [([[1, 1, 2, 2]], {1: CAR, 2: ROAD})] * 2
    (tmp_path / "predictions").mkdir()
    save_truth(tmp_path, frames)
    save_set(tmp_path / "predictions/a.json", [([[1, 1, 1, 2]], {1: CAR, 2: ROAD})] * 2)
    (suite,) = drafted(tmp_path)["suites"].values()
    assert (suite["task"], suite["ground_truth"]) == ("panoptic", "truth.json")
    gridrank("run", "grid.yaml", cwd=tmp_path)
    (entry,) = leaderboard(tmp_path / "results").to_dict()["entries"]
    assert entry["summary"]["headline"]["value"] == pytest.approx((2 / 3 + 0) / 2)


def test_depth_maps_are_not_taken_for_classes(tmp_path):
    for scene_name in "kitchen", "office":
        save(tmp_path / scene_name / "rgb_1.jpg", colour(True))
        save(tmp_path / scene_name / "sync_depth_1.png", np.full((4, 4), 900, np.uint16))
    with pytest.raises(InputError, match="kitchen seems to hold depth maps"):
        drafted(tmp_path)


def test_answers_called_label_are_not_taken_for_the_labels(tmp_path):
    write(tmp_path / "data/val.csv", "id,label\n1,a\n2,b\n")
    write(tmp_path / "experiments/net/val.csv", "id,label\n1,a\n2,a\n")
    grid = drafted(tmp_path)
    assert [suite["ground_truth"] for suite in grid["suites"].values()] == ["data/val.csv"]
    assert grid["models"]["net"]["predictions"] == "experiments/net/val.csv"


@pytest.mark.long
def test_30_real_classifiers_rank_from_their_plain_answers(tmp_path, shared):
    shutil.copyfile(shared / "data/cifar10-30-models/answers.parquet", tmp_path / "answers.parquet")
    assert "30 models" in gridrank("init", tmp_path).stdout
    gridrank("run", tmp_path / "grid.yaml", "resamples=0")
    entries = leaderboard(tmp_path / "results").to_dict()["entries"]
    table = pq.read_table(tmp_path / "answers.parquet").to_pandas()
    hits = table.drop(columns=["scene_id", "set", "label"]).eq(table["label"], axis=0)
    expected = hits.groupby(table["set"]).mean().to_dict()
    assert {e["label"].removeprefix("results/"): e["conditions"] for e in entries} == expected
    assert entries[0]["label"].endswith("shake_shake_26_2x64d_SSI_cutout16")
    assert entries[0]["conditions"] == pytest.approx({"original": 0.9711, "new": 0.930}, abs=5e-4)


@pytest.mark.long
def test_a_grid_that_is_not_filled_in_says_what_it_lacks(tmp_path):
    coco(tmp_path)
    assert (
        "fill in models.mine.checkpoints, models.mine.predictor"
        in gridrank("init", tmp_path).stdout
    )
    said = gridrank("run", tmp_path / "grid.yaml", code=2).stderr
    assert "models.mine.predictor" in said
    assert "exists" in gridrank("init", tmp_path, code=2).stderr


def test_checkpoints_get_their_predictor_and_their_tags(tmp_path):
    coco(tmp_path)
    for name in (f"runs/seed_{s}/epoch={e}-step={e}0.ckpt" for s in (0, 1) for e in (1, 2)):
        write(tmp_path / name, name)
    write(tmp_path / "runs/seed_0/last.ckpt", "last")
    write(tmp_path / "detr/config.json", '{"architectures": ["DetrForObjectDetection"]}')
    write(tmp_path / "detr/model.safetensors", "")
    with zipfile.ZipFile(tmp_path / "best.pt", "w") as archive:
        archive.writestr("best/data.pkl", b"\x80\x02cultralytics.nn.tasks\nDetectionModel\nq")
    models = drafted(tmp_path)["models"]
    assert {name: (m["checkpoints"], m["predictor"]["_target_"]) for name, m in models.items()} == {
        "yolo": ("best.pt", "gridrank.predictors.Ultralytics"),
        "transformers": ("detr", "gridrank.predictors.TransformersDetector"),
        "checkpoints": (
            ["runs/seed_{seed}/epoch={step}-step=*.ckpt", "runs/seed_0/last.ckpt"],
            "???",
        ),
    }


@pytest.mark.parametrize("name", ["${oc.env:HOME}", "a: b #c", "yes", "[1] {x}", 'é"\\'])
def test_odd_names_stay_text(tmp_path, name):
    coco(tmp_path / "data")
    found = [{"image_id": 1, "category_id": 1, "bbox": BOX, "score": 1}]
    write(results := tmp_path / name / f"{name}.json", json.dumps(found))
    write_first_grid(tmp_path / "grid.yaml")
    (recipe,) = find_models(load_grid(tmp_path / "grid.yaml", [])).recipes
    assert [source.paths[None] for source in recipe.all_sources] == [results]


def test_what_cannot_be_read_is_named_and_nothing_is_written(tmp_path):
    write(tmp_path / "export.xml", "<annotations><meta></meta></annotations>")
    write(tmp_path / "cut.json", '{"images": [{"id": 1}], "categories": [')
    with pytest.raises(InputError, match=r"(?s)no ground truth.*cut\.json.*export\.xml is CVAT's"):
        drafted(tmp_path)
    assert not (tmp_path / "grid.yaml").exists()


def day_and_night(root):
    """Image 1 is by day and image 2 by night. `net` has a file for each, and sees only by day."""
    save_coco(root / "val.json", ["a.png", "b.png"])
    for number, (condition, box) in enumerate([("day", BOX), ("night", [9, 14, 6, 8])], 1):
        found = [{"image_id": number, "category_id": 1, "bbox": box, "score": 1}]
        write(root / f"preds/net/{condition}.json", json.dumps(found))


@pytest.mark.long
@pytest.mark.parametrize("by", ["manifest", "folders"])
def test_conditions_come_from_a_manifest_or_from_folders_of_images(tmp_path, by):
    day_and_night(tmp_path)
    write(tmp_path / "other.csv", "key,site\n7,roof\n8,dock\n")
    if by == "manifest":
        write(tmp_path / "tags.csv", "camera,Filename,light\nfront,a.png,day\nfront,b.png,night\n")
    else:
        save(tmp_path / "images/day/a.png", scene())
        save(tmp_path / "images/night/b.png", scene())
    assert "CHECK: Files that are named" in write_first_grid(tmp_path / "grid.yaml").text
    gridrank("run", "grid.yaml", "resamples=0", cwd=tmp_path)
    (entry,) = leaderboard(tmp_path / "results").to_dict()["entries"]
    assert entry["conditions"] == pytest.approx({"day": 1, "night": 0})


def test_one_file_that_is_named_for_a_condition_is_a_model(tmp_path):
    day_and_night(tmp_path)
    write(tmp_path / "tags.csv", "key,light\n1,day\n2,night\n")
    (tmp_path / "preds/net/night.json").unlink()
    (entry,) = drafted(tmp_path)["models"].values()
    assert entry["predictions"] == "preds/net/day.json"


def test_short_names_of_epochs_are_steps_and_a_wildcard_gets_a_word_on_tags(tmp_path):
    coco(tmp_path)
    for run in "w8_seed0", "w8_seed1", "w12_seed0":
        for name in "ep001_loss1.5.pth", "ep002_loss1.2.pth", "last.pth":
            write(tmp_path / "exp" / run / name, run + name)
    text = write_first_grid(tmp_path / "grid.yaml").text
    assert "exp/w*_seed{seed}/ep{step}_loss*.pth" in text
    assert "write a tag such as {recipe}" in text
