"""Hugging Face data sets, in shards that `datasets` has written."""

import random
from pathlib import Path

import numpy as np
import pytest

from gridrank import InputError
from gridrank.bundles.predictions import read_predictions
from gridrank.tasks.registry import open_task
from image_support import colour, entries, plan, run, save, scene
from support import need

need("datasets")
SUITE = {"task": "classification", "ground_truth": "hub/data/test-*.parquet"}
WRONG = {1, 6, 7}
"""The rows whose image has the other class's colour. Rows from 6 on are at night."""


@pytest.fixture(scope="module")
def data_set(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("images")
    files = [save(folder / f"{n}.png", colour(n % 2 != (n in WRONG), n)) for n in range(12)]
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["red", "green"])}
    features["light"] = datasets.ClassLabel(names=["day", "night"])
    columns = {
        "image": [{"bytes": file.read_bytes(), "path": file.name} for file in files],
        "label": [n % 2 for n in range(12)],
        "light": [n // 6 for n in range(12)],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def save_shards(folder, data_set, count=2, split="test"):
    for number in range(count):
        path = folder / f"hub/data/{split}-{number:05}-of-{count:05}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        data_set.shard(count, number).to_parquet(path, batch_size=4)


@pytest.mark.long
def test_a_model_runs_on_the_shards_and_a_new_division_predicts_nothing(tmp_path, data_set):
    save_shards(tmp_path, data_set)
    (tmp_path / "answers.csv").write_text("id,pred\n" + "".join(f"{n},red\n" for n in range(12)))
    suites = {
        "s": SUITE | {"condition_axis": "light"},
        "flipped": SUITE | {"transforms": {"flip": {"_target_": "flips.flip"}}},
        "answers": SUITE | {"ground_truth": "hub", "predictions": "answers.csv"},
    }
    (tmp_path / "flips.py").write_text("def flip(image, rng): return image[..., [1, 0, 2]]\n")
    run(tmp_path, suites)
    assert entries(tmp_path, "s")[0]["conditions"] == {"day": 5 / 6, "night": 4 / 6}
    assert entries(tmp_path, "flipped")[0]["conditions"] == {"clean": 9 / 12, "flip": 3 / 12}
    assert entries(tmp_path, "answers")[0]["conditions"] == {"all": 0.5}
    assert not list(tmp_path.rglob("*.png"))

    for shard in (tmp_path / "hub/data").iterdir():
        shard.unlink()
    save_shards(tmp_path, data_set, count=3)
    assert "3 stored, 0 to run" in run(tmp_path, suites).stderr


def test_classes_have_their_names_and_a_predictor_never_sees_its_target(tmp_path, data_set):
    save_shards(tmp_path, data_set.rename_column("label", "fine"))
    location = tmp_path / "hub"
    with pytest.raises(InputError, match=r"`options: \{label_column: fine\}`"):
        open_task("classification", location)
    task = open_task("classification", location, {"label_column": "fine"})
    assert task.classes == {"0": "red", "1": "green"}
    assert task.ids[:2] == ["00", "01"]
    assert task.fields.to_pylist()[7] == {"light": "night", "file_name": "7.png"}


def test_a_set_that_holds_only_paths_needs_its_images(tmp_path, data_set):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = data_set.data.table
    paths = [{"bytes": None, "path": f"/elsewhere/{n}.png"} for n in range(12)]
    table = table.set_column(0, "image", pa.array(paths, table["image"].type))
    pq.write_table(table, tmp_path / "test.parquet")
    suite = SUITE | {"ground_truth": "test.parquet"}
    with pytest.raises(InputError, match="needs `images`"):
        plan(tmp_path, suite)
    files = [str(save(tmp_path / f"images/{n}.png", colour(True))) for n in range(12)]
    assert [f.path for f in plan(tmp_path, suite | {"images": "images"}).files.values()] == files


def test_what_is_not_one_whole_labelled_split_is_refused(tmp_path, data_set):
    def refusal(location):
        with pytest.raises(InputError) as error:
            open_task("classification", tmp_path / location)
        return str(error.value)

    save_shards(tmp_path, data_set, count=3)
    save_shards(tmp_path, data_set.map(lambda row: {"label": -1}), split="hidden")
    assert "several splits" in refusal("hub")
    assert refusal("hub").endswith("hub/data/test-*.parquet`.")
    assert "row 1: label is -1" in refusal("hub/data/hidden-*.parquet")
    (second := tmp_path / "hub/data/test-00001-of-00003.parquet").write_bytes(b"PAR1")
    assert f"{second}: cannot be read as Parquet" in refusal("hub/data/test-*.parquet")
    second.unlink()
    assert "2 shards are here, and their names say that there are 3" in refusal(
        SUITE["ground_truth"]
    )
    data_set.save_to_disk(tmp_path / "saved")
    assert "to_parquet" in refusal("saved")


def test_a_damaged_shard_is_read_or_refused_by_name(tmp_path, data_set):
    data_set.to_parquet(shard := tmp_path / "test.parquet")
    rng, original, outcomes = random.Random(0), shard.read_bytes(), set()
    for number in range(300):
        data = bytearray(original)
        data[rng.randrange(len(data))] = rng.randrange(256)
        (damaged := tmp_path / f"{number}.parquet").write_bytes(data)
        try:
            for image in open_task("classification", damaged).embedded or ():
                image.read()
            outcomes.add("read")
        except InputError as error:
            outcomes.add(str(error).startswith(str(damaged)))
    assert outcomes == {"read", True}


def scenes(folder, boxes, names=(None, None)):
    """Two scenes with one patch each, as in cppe-5, and with their label maps."""
    import datasets

    files = [save(folder / f".made/{n}.png", scene(shade=n)) for n in range(2)]
    labels = save(folder / ".made/map.png", scene()[..., 0] // 255)
    classes = datasets.ClassLabel(names=["other", "patch"])
    objects = {
        "bbox": datasets.List(datasets.List(datasets.Value("float32"))),
        "category": datasets.List(classes),
    }
    features = {"image": datasets.Image(), "annotation": datasets.Image(), "objects": objects}
    columns = {
        "image": [
            {"bytes": file.read_bytes(), "path": n} for file, n in zip(files, names, strict=True)
        ],
        "annotation": [{"bytes": labels.read_bytes(), "path": None}] * 2,
        "objects": [{"bbox": boxes, "category": [1] * len(boxes)}] * 2,
    }
    made = datasets.Dataset.from_dict(columns, datasets.Features(features))
    made.to_parquet(folder / "scenes.parquet")
    return folder / "scenes.parquet"


@pytest.mark.parametrize(
    "boxes",
    [
        [[2, 4, 6, 8], [10, 18, 6, 6]],
        [[2, 4, 8, 12], [10, 18, 16, 24]],
        [[5, 8, 6, 8], [13, 21, 6, 6]],
        [[2 / 16, 4 / 24, 6 / 16, 8 / 24], [10 / 16, 18 / 24, 6 / 16, 6 / 24]],
    ],
    ids=["xywh", "xyxy", "cxcywh", "fractions"],
)
def test_the_images_settle_how_boxes_are_written(tmp_path, boxes):
    task = open_task("bbox", scenes(tmp_path, boxes), {"image_column": "image"})
    assert task.classes == {"0": "other", "1": "patch"}
    assert task.truth.boxes[:2].round(4).tolist() == [[2, 4, 6, 8], [10, 18, 6, 6]]


@pytest.mark.long
def test_models_run_on_boxes_and_label_maps_in_shards(tmp_path):
    with pytest.raises(InputError, match=r"as xywh and as xyxy. Say how .* label_box_format"):
        open_task("bbox", scenes(tmp_path, [[2, 4, 6, 8]]), {"image_column": "image"})
    for n in range(2):
        save(tmp_path / f"maps/{n}.png", scene(has_object=n == 0)[..., 0] // 255)
    maps = {"task": "semantic", "ground_truth": "scenes.parquet", "options": {"classes": 2}}
    boxes = {"image_column": "image", "label_box_format": "xywh"}
    suites = {"boxes": maps | {"task": "bbox", "options": boxes}, "maps": maps}
    run(tmp_path, suites | {"files": maps | {"predictions": "maps"}})
    scores = [entries(tmp_path, suite)[0]["conditions"]["all"] for suite in (*suites, "files")]
    assert scores == pytest.approx([1, 1, (1 / 2 + 672 / 720) / 2])


def accuracy(task, path, text):
    path.write_text(text)
    samples = np.arange(len(task.ids))
    return task.tally(read_predictions(path, task, samples))["accuracy"].mean()


def test_classes_that_are_named_by_numbers_must_be_told_from_their_ids(tmp_path, data_set):
    import datasets

    data_set.cast_column("label", datasets.ClassLabel(names=["1", "0"])).to_parquet(
        shard := tmp_path / "test.parquet"
    )
    by_name = "id,pred\n" + "".join(f"{n},{1 - n % 2}\n" for n in range(12))
    with pytest.raises(InputError, match="set the option classes to 2"):
        accuracy(open_task("classification", shard), tmp_path / "a.csv", by_name)
    for classes, expected in ((["1", "0"], 1), (2, 0)):
        task = open_task("classification", shard, {"classes": classes})
        assert accuracy(task, tmp_path / "a.csv", by_name) == expected


def test_a_data_sets_own_ids_are_not_taken_for_row_numbers(tmp_path, data_set):
    data_set.add_column("image_id", list(range(12))[::-1]).to_parquet(tmp_path / "test.parquet")
    task = open_task("classification", tmp_path / "test.parquet")
    rows = "".join(f"{11 - n},{n % 2}\n" for n in range(12))
    assert accuracy(task, tmp_path / "a.csv", f"image_id,pred\n{rows}") == 1
    with pytest.raises(InputError, match="Call it scene_id or image_id"):
        accuracy(task, tmp_path / "a.csv", f"id,pred\n{rows}")


def test_shards_of_copies_may_describe_themselves_and_have_clean_shards(tmp_path, data_set):
    data_set.to_parquet(tmp_path / "clean.parquet")
    for level in (1, 2):
        copy = data_set.add_column("corruption_level", [level] * 12)
        copy.to_parquet(tmp_path / f"c/fog/severity_{level}.parquet")
    tree = {"ground_truth": "c/{condition}/severity_{severity}.parquet"}
    suite = plan(tmp_path, SUITE | tree | {"clean_images": "clean.parquet"})
    shards = {view: Path(suite.files_of(view)[0].embedded.shard).stem for view in suite.views}
    assert shards == {"clean": "clean", "fog-1": "severity_1", "fog-2": "severity_2"}


def test_label_maps_go_by_their_images_names_and_boxes_by_most_boxes_units(tmp_path):
    shard = scenes(
        tmp_path, [[0.1, 0.1, 0.5, 0.5]] * 3 + [[0, 0, 1.03, 1]], names=["1.png", "0.png"]
    )
    maps = open_task("semantic", shard, {"classes": 2})
    assert [(sample, image.row) for sample, image in zip(maps.ids, maps.embedded, strict=True)] == [
        ("0", 1),
        ("1", 0),
    ]
    boxes = open_task("bbox", shard, {"image_column": "image", "label_box_format": "xywh"})
    assert boxes.truth.boxes[0] == pytest.approx([1.6, 2.4, 8, 12])
