"""A stored row's images are the pixels that its model was given, or say that they may not be."""

import io
import json
import random
import re
import shutil
import sys
import zlib
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

from gridrank import InputError
from gridrank.explanations.images import NoImagesError, SuiteImages
from gridrank.explanations.lookup import find_rows
from gridrank.store.folder import Store
from gridrank.store.schema import samples_of
from image_support import BOX, save, save_coco
from support import ROOT, gridrank, need

CODE = """\
import zlib
from pathlib import Path


class Detector:
    \"\"\"Its score is a checksum of the pixels, so the bundle says what it was given.\"\"\"

    def __init__(self, checkpoint, device): pass

    def __call__(self, samples):
        return [self.answer(zlib.crc32(sample.image.tobytes()) / 2**32) for sample in samples]

    def answer(self, score):
        return {"boxes": [[2, 4, 8, 12]], "scores": [score], "labels": [1]}


class Classifier(Detector):
    def answer(self, score):
        return {"probabilities": [score, 1 - score]}


def dead_pixels(image, rng, severity):
    print("a transform may talk")
    level = int(Path(__file__).with_name("level.txt").read_text())
    image[rng.random(image.shape[:2]) < severity] = level
    return image
"""
BOXES = {"task": "bbox", "ground_truth": "truth.json"}
DEAD = {"dead": {"_target_": "checksums.dead_pixels", "severities": [0.5]}}
SUITES = {
    "plain": BOXES | {"images": "images", "corruptions": ["shot_noise"], "severities": [2]},
    "own": BOXES | {"images": "images", "transforms": DEAD},
    "copies": BOXES | {"images": "c/{condition}/{severity}", "clean_images": "images"},
    "joined": {"task": "bbox", "ground_truth": "by/{condition}.json", "images": "by/{condition}"},
    "photos": {"task": "bbox", "ground_truth": "photos.json", "images": "photos"},
    "yolo": {"task": "bbox", "ground_truth": "yolo/data.yaml"},
    "classes": {"task": "classification", "ground_truth": "classes/{condition}/{severity}"},
    "deep": {"task": "classification", "ground_truth": "deep"},
    "shards": {"task": "classification", "ground_truth": "test.parquet"},
}
FILES = {
    "files": BOXES | {"predictions": "found/m/fog.json"},
    "each": BOXES | {"predictions": "found/{model}/{condition}.json", "images": "images"},
}
NAMES = ["0.png", "1.png", "2.png"]


def write_data(folder):
    rng = np.random.default_rng(0)

    def noise(shape=(32, 40, 3)):
        return rng.integers(0, 256, shape, np.uint8)

    for place in ("images", "c/fog/1", "c/fog/2", "by/day", "by/night", "yolo/images/val"):
        for name in NAMES:
            save(folder / place / name, noise())
    for name in ("truth", "by/day", "by/night", "photos"):
        save_coco(folder / f"{name}.json", NAMES)
    (folder / "yolo/labels/val").mkdir(parents=True)
    (folder / "yolo/labels/val/0.txt").write_text("1 0.5 0.5 0.2 0.2")
    (folder / "yolo/data.yaml").write_text("val: images/val\nnames: [a, b]")
    # Only the first shows by its size that it was labelled turned. The second follows it.
    for name, orientation, shape in zip(NAMES, (6, 3, 1), [(16, 24), *[(24, 16)] * 2], strict=True):
        (exif := Image.Exif())[0x0112] = orientation
        save(folder / "photos" / name, noise((*shape, 3)), exif=exif)
    for label in "ab":
        for severity in "12":
            save(folder / "classes/fog" / severity / label / "0.png", noise())
    # Alone, the darker one would be taken to run from 0 to 1.
    save(folder / "deep/a/0.tif", noise((8, 8)).astype(np.float32))
    save(folder / "deep/b/0.tif", noise((8, 8)).astype(np.float32) / 255)
    encoded = [{"bytes": (folder / "images" / n).read_bytes(), "path": n} for n in NAMES]
    pq.write_table(pa.table({"image": encoded, "label": [0, 1, 0]}), folder / "test.parquet")
    (folder / "found/m").mkdir(parents=True)
    for score, condition in enumerate(("fog", "rain"), 1):
        found = [{"image_id": 1, "category_id": 1, "bbox": BOX, "score": 1 / score}]
        (folder / f"found/m/{condition}.json").write_text(json.dumps(found))
    (folder / "checksums.py").write_text(CODE)
    (folder / "level.txt").write_text("7")
    (folder / "m.txt").write_text("weights")


def write_grid(folder, **changes):
    models = {
        task: {
            "checkpoints": {"m": "m.txt"},
            "predictor": {"_target_": f"checksums.{name}"},
            "suites": [key for key, suite in SUITES.items() if suite["task"] == task],
        }
        for task, name in (("bbox", "Detector"), ("classification", "Classifier"))
    }
    suites = {key: suite | changes.get(key, {}) for key, suite in (SUITES | FILES).items()}
    grid = folder / "grid.yaml"
    grid.write_text(yaml.safe_dump({"resamples": 0, "models": models, "suites": suites}))
    return grid


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    need("imagecorruptions")
    write_data(folder := tmp_path_factory.mktemp("images"))
    gridrank("run", write_grid(folder), "executor.workers=1")
    return folder


@pytest.fixture
def project(original, tmp_path):
    """In another place, as if it had been moved as a whole."""
    return Path(shutil.copytree(original, tmp_path / "moved"))


def images_of(folder, suite, grid=None, model="m"):
    return SuiteImages(find_rows(Store(folder / "results"), [model], suite)[0], grid)


def exact_pixels(images, view, sample):
    pixels, doubt = images.seen(view, sample)
    assert doubt is None
    return pixels


def checksums_given(row, view):
    given = {}
    for samples, table in row.batches(view, samples_of(row.suite.scoring.views()[view])):
        column = table["scores" if "scores" in table.column_names else 0]
        given |= dict(zip(samples.tolist(), np.ravel(column.to_pylist()), strict=True))
    return given


@pytest.mark.long
@pytest.mark.parametrize("suite", SUITES)
def test_every_view_gives_the_pixels_that_the_predictor_got(project, suite, capfd):
    images = images_of(project, suite, project / "grid.yaml" if suite == "own" else None)
    checked = []
    for view in images.row.suite.scoring.views():
        for sample, given in checksums_given(images.row, view).items():
            checked.append(zlib.crc32(exact_pixels(images, view, sample).tobytes()) / 2**32)
            assert checked[-1] == pytest.approx(given, abs=1e-6)
    assert len(set(checked)) == len(checked) > 1
    assert not capfd.readouterr().out


def test_a_corruption_leaves_the_callers_random_numbers_alone(original):
    before = random.getstate(), np.random.get_state()[1].tolist()
    exact_pixels(images_of(original, "plain"), "shot_noise-2", 0)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before


def test_only_the_pictured_file_is_opened(project, monkeypatch):
    opened, real = set(), io.open

    def spy(file, *arguments, **options):
        opened.add(str(file))
        return real(file, *arguments, **options)

    for name in ("io.open", "builtins.open"):
        monkeypatch.setattr(name, spy)
    exact_pixels(images_of(project, "copies"), "fog-2", 1)
    assert [name for name in opened if name.endswith(".png")] == [str(project / "c/fog/2/1.png")]


def test_a_store_alone_never_runs_the_users_transform(project):
    (project / "checksums.py").write_text("open(__file__ + '.ran', 'w')")
    images = images_of(project, "own")
    pixels, doubt = images.seen("dead-0.5", 1)
    assert np.array_equal(pixels, Image.open(project / "images/1.png"))
    assert doubt.mark == "without the transform"
    assert "`--store GRID.yaml` adds it" in doubt.reason
    assert not list(project.glob("*.ran"))
    assert "checksums" not in sys.modules


@pytest.mark.long
def test_a_transform_that_is_not_what_it_was_is_said_to_be(project):
    def doubt(**changes):
        return images_of(project, "own", write_grid(project, **changes)).seen("dead-0.5", 0).doubt

    (project / "level.txt").write_text("8")
    assert "level.txt, which dead reads, has changed" in doubt().reason
    (project / "level.txt").write_text("7")
    (project / "checksums.py").write_text(CODE.replace("< severity", "> severity"))
    assert "The code of checksums.dead_pixels has changed" in doubt().reason
    other = {"transforms": {"dead": DEAD["dead"] | {"severities": [0.5, 0.9]}}}
    assert doubt(own=other).mark == "without the transform"


def test_another_version_of_the_corruptions_is_said_to_be(original, monkeypatch):
    monkeypatch.setattr("gridrank.plan.conditions.library_version", lambda: "9.9")
    doubt = images_of(original, "plain").seen("shot_noise-2", 0).doubt
    assert re.search(r"run with imagecorruptions .* and this is 9\.9", doubt.reason)


def test_a_changed_image_is_said_to_be_and_the_others_are_not(project, caplog):
    shutil.copy(project / "images/0.png", project / "images/1.png")
    images = images_of(project, "copies")
    doubts = [images.seen("clean", sample).doubt for sample in range(3)]
    assert [doubt and doubt.mark for doubt in doubts] == [None, "changed since", None]
    assert images.seen("fog-1", 1).doubt is None
    assert [Path(file.path).name for file in images.files("clean", [0, 1, 2]).values()] == NAMES
    assert "The images of '2' may not be" in caplog.text


def test_images_that_have_moved_are_found_through_the_grid(project):
    (project / "images").rename(project / "elsewhere")
    with pytest.raises(InputError, match=r"images: no such folder.*--store GRID\.yaml"):
        images_of(project, "plain").files("clean", [0])
    images = images_of(project, "plain", write_grid(project, plain={"images": "elsewhere"}))
    assert np.array_equal(exact_pixels(images, "clean", 0), Image.open(project / "elsewhere/0.png"))


def test_prediction_files_get_their_images_from_the_grid(project):
    with pytest.raises(NoImagesError, match=r"give the suite `images`.*--store GRID\.yaml"):
        images_of(project, "files", model="fog").files("clean", [0])
    images = images_of(project, "files", write_grid(project, files={"images": "images"}), "fog")
    assert np.array_equal(exact_pixels(images, "clean", 2), Image.open(project / "images/2.png"))


def test_one_set_of_images_does_not_pass_for_each_conditions_own(original):
    assert images_of(original, "each").seen("fog", 0).doubt.mark == "may differ"


def test_a_store_of_an_earlier_release_has_its_images_and_notices_a_change(tmp_path):
    folder = Path(shutil.copytree(ROOT / "tests/store/format-1-full", tmp_path / "old"))
    images = images_of(folder, "corrupted", model="recall")
    assert np.array_equal(exact_pixels(images, "clean", 2), Image.open(folder / "images/3.png"))
    save(folder / "images/3.png", np.zeros((32, 32, 3), np.uint8))
    assert images_of(folder, "segm", model="recall").seen("clean", 2).doubt
