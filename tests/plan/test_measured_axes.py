"""A suite without metadata gets its conditions from what its images look like."""

import json
import logging
from contextlib import chdir

import numpy as np
import pytest
from PIL import Image, ImageFilter

from gridrank import InputError
from gridrank.api.suites import freeze_suite
from gridrank.digests import digest_file
from gridrank.samples.files import SampleFile
from gridrank.samples.measures import cut, measured
from image_support import BOX, entries, plan, run, save, save_coco, scene

SHADES = [50, 0, 100, 20, 80, 40]
THIRDS = {"dark": [1, 3], "mid_brightness": [0, 5], "bright": [2, 4]}
PHOTOS = {"task": "bbox", "ground_truth": "gt.json", "images": "images"}
BY_BRIGHTNESS = PHOTOS | {"condition_axis": "brightness"}


@pytest.fixture
def photos(tmp_path):
    """The two darkest lack their object."""
    for number, shade in enumerate(SHADES):
        save(tmp_path / f"images/{number}.png", scene(shade > 20, shade))
    save_coco(tmp_path / "gt.json", [f"{number}.png" for number in range(len(SHADES))])
    return tmp_path


def measures_of(folder, *images):
    paths = [save(folder / f"{number}.png", pixels) for number, pixels in enumerate(images)]
    files = [SampleFile(path.stem, str(path), digest_file(path)) for path in paths]
    return measured(files, lambda digest, kind, find_out: find_out())


def conditions_of(suite):
    return {condition.name: condition.samples for condition in suite.scoring.conditions}


def test_the_measures_are_those_worked_by_hand(tmp_path):
    board = np.indices((256, 256)).sum(axis=0) % 2
    red = np.full((5, 9, 3), (255, 0, 0), np.uint8)
    found = measures_of(tmp_path, *((board * top).astype(np.uint8) for top in (255, 51)), red)
    assert found["brightness"] == pytest.approx([0.5, 0.1, 0.299])
    assert found["contrast"] == pytest.approx([0.5, 0.1, 0])
    # Each pixel differs from its four neighbours by twice the deviation.
    assert found["sharpness"] == pytest.approx([8, 8, 0])


def test_blur_lowers_sharpness_and_a_larger_copy_does_not(tmp_path):
    tiles = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
    image = Image.fromarray(tiles.repeat(12, 0).repeat(12, 1))
    larger = image.resize((1200, 960), Image.Resampling.LANCZOS)
    blurred = image.filter(ImageFilter.GaussianBlur(3))
    own, of_larger, of_blurred = measures_of(tmp_path, image, larger, blurred)["sharpness"]
    assert of_larger == pytest.approx(own, rel=0.03)
    assert of_blurred < 0.6 * own


@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        ([6, 1, 5, 2, 4, 3], {"blurry": (1, 2), "mid_sharpness": (3, 4), "sharp": (5, 6)}),
        ([1, 2, 2, 2, 2, 3], {"blurry": (1, 1), "mid_sharpness": (2, 2), "sharp": (3, 3)}),
        ([0, 0, 0, 0, 0, 9], {"blurry": (0, 0), "sharp": (9, 9)}),
        ([7, 7], {"mid_sharpness": (7, 7)}),
    ],
)
def test_thirds_never_part_equal_values(values, bounds):
    found = cut("sharpness", np.array(values, float))
    assert found.bounds == bounds
    for label, value in zip(found.labels, values, strict=True):
        assert bounds[label][0] <= value <= bounds[label][1]


@pytest.mark.long
def test_a_run_states_its_cuts_and_keeps_the_keys_of_predictions(photos):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SampleFile, "read", None)  # nothing is decoded unless a grid asks
        views = plan(photos, PHOTOS).views
    said = run(photos, {"s": BY_BRIGHTNESS}).stderr
    # An eighth of each image is its object: black in the first two, and white in the others.
    assert "by brightness: dark 0 to 0.068" in said
    [entry] = entries(photos, "s")
    assert entry["conditions"] == pytest.approx({"dark": 0, "mid_brightness": 1, "bright": 1})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SampleFile, "read", None)  # nor a second time
        again = plan(photos, BY_BRIGHTNESS)
    assert list(conditions_of(again).items()) == list(THIRDS.items())
    assert again.views == views


def test_prediction_files_need_the_images_and_can_be_pinned(photos, caplog):
    found = [{"image_id": 1, "category_id": 1, "bbox": BOX, "score": 1}]
    (photos / "model.json").write_text(json.dumps(found))
    suite = BY_BRIGHTNESS | {"predictions": "model.json"}
    with pytest.raises(InputError, match=r"measured from the images\. Give the suite `images`"):
        plan(photos, suite | {"images": None})
    assert conditions_of(plan(photos, suite)) == THIRDS
    with chdir(photos):
        (photos / "s.json").write_text(json.dumps(freeze_suite(photos / "grid.yaml", [], [])))
    assert plan(photos, suite | {"file": "s.json"}).entry.standard
    save(photos / "images/1.png", scene(shade=120))
    assert not plan(photos, suite | {"file": "s.json"}).entry.standard
    assert "not what s.json pins" in caplog.text


def test_a_manifest_can_be_crossed_with_a_measure_and_its_own_column_wins(photos):
    (photos / "sites.csv").write_text("key,site\n1,a\n2,a\n3,b\n")
    crossed = PHOTOS | {"manifest": "sites.csv", "condition_axis": "site::brightness"}
    found = conditions_of(plan(photos, crossed))
    assert found == {"a::dark": [1], "a::mid_brightness": [0], "b::bright": [2]}
    (photos / "sites.csv").write_text("key,Brightness\n1,dim\n2,lit\n")
    found = conditions_of(plan(photos, BY_BRIGHTNESS | {"manifest": "sites.csv"}))
    assert found == {"dim": [0], "lit": [1]}
    with pytest.raises(InputError, match="Did you mean 'contrast'"):
        plan(photos, crossed | {"condition_axis": "contrats"})


def test_deep_images_are_measured_in_the_suites_range(photos, caplog):
    for number, shade in enumerate(SHADES):
        save(photos / f"images/{number}.png", np.full((24, 16), 16 * (shade + 2), np.uint16))
    with pytest.raises(InputError, match=r"as in `pixel_range: \[0, 2047\]`"):
        plan(photos, BY_BRIGHTNESS)
    with caplog.at_level(logging.INFO, "gridrank"):
        assert conditions_of(plan(photos, BY_BRIGHTNESS | {"pixel_range": [0, 4095]})) == THIRDS
    assert "to 0.4 (2 images)." in caplog.text  # 102 of 255
    with pytest.raises(InputError, match="Every image has the same contrast"):
        plan(photos, PHOTOS | {"condition_axis": "contrast", "pixel_range": [0, 4095]})
