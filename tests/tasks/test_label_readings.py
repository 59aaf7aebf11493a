"""Label maps that can be read in two ways, and weak models, which give little evidence."""

import json
import re

import numpy as np
import pytest
import yaml
from PIL import Image

import gridrank
from family_cases import near, scores
from gridrank.bundles.writer import PredictionWriter
from gridrank.tasks.registry import open_task
from label_map_cases import expected_miou, miou, reading_key, save_maps, scenes, with_palette
from support import need

MASKS = np.zeros((6, 32, 32), np.uint8)
for number, mask in enumerate(MASKS):
    mask[4 + number : 14 + number, 6 : 16 + number] = 1
GOOD, WEAK = np.roll(MASKS, 3, 2), np.roll(MASKS, 9, 2)
WHITE_FIRST = [[255] * 3, [0] * 3]


def save(folder, truths, predictions):
    save_maps(folder / "truth", truths)
    save_maps(folder / "model", predictions)


def optimised(values):
    levels, indices = np.unique(values, return_inverse=True)
    return with_palette(indices.reshape(values.shape), levels.repeat(3))


def quantised(mask):
    return Image.fromarray(mask * 255).convert("RGB").quantize(2)


def advised(caplog):
    """The first option that the warnings recommend."""
    fix = yaml.safe_load(re.search("`(.+?)`", caplog.text)[1])
    caplog.clear()
    return fix


def miou_of_outputs(folder, predictions, **options):
    path = folder / "b.parquet"
    with PredictionWriter(path, "semantic", folder / "truth", options=options) as writer:
        writer.write_outputs("012345", [{"labels": each} for each in predictions])
    return scores(open_task("semantic", folder / "truth", options), path)["mIoU"]


@pytest.mark.parametrize("empty", [optimised, lambda values: Image.fromarray(values > 0)])
@pytest.mark.parametrize("side", ["truth", "model"])
def test_void_stays_void_in_an_optimised_frame_without_an_object(tmp_path, side, empty):
    maps = {"truth": MASKS.copy(), "model": GOOD.copy()}
    maps[side][:2], maps[side][:, 24:] = 0, 255
    for name, values in maps.items():
        saved = [*map(empty, values[:2]), *map(optimised, values[2:])]
        save_maps(tmp_path / name, saved if name == side else values)
    assert miou(tmp_path, classes=2, ignore_label=255) == near(expected_miou(*maps.values()))


def test_the_start_of_a_display_palette_is_not_taken_for_grey_values(tmp_path):
    truths, predictions = scenes(3)
    truths[0] %= 2
    shown = np.repeat([0, 255, 128], 3).reshape(3, 3)
    save(tmp_path, [with_palette(each, shown[: each.max() + 1]) for each in truths], predictions)
    assert miou(tmp_path, classes=3, ignore_label=255) == near(expected_miou(truths, predictions))


def test_a_white_that_may_be_void_is_warned_of(tmp_path, caplog):
    save_maps(tmp_path, [optimised(MASKS[0] * 255), MASKS[1]])
    open_task("semantic", tmp_path, {"classes": 2, "ignore_label": 255})
    assert "not as the ignored 255" in caplog.text


@pytest.mark.parametrize("predictions", [GOOD, WEAK], ids=["good", "weak"])
@pytest.mark.parametrize("options", [{}, {"ignore_label": 255}, {"label_map": {255: 1}}])
def test_quantised_masks_are_not_inverted(tmp_path, predictions, options):
    assert quantised(MASKS[0]).getpalette()[:3] == WHITE_FIRST[0]
    save(tmp_path, map(quantised, MASKS), map(quantised, predictions))
    assert miou(tmp_path, classes=2, **options) == near(expected_miou(MASKS, predictions))
    save_maps(tmp_path / "model", predictions)  # mIoU alone is blind to inverting both sides
    assert miou(tmp_path, classes=2, **options) == near(expected_miou(MASKS, predictions))


def test_an_empty_quantised_mask_settles_that_shades_are_classes(tmp_path, caplog):
    truths = 1 - MASKS
    truths[0] = 0
    save(tmp_path, map(quantised, truths), 1 - GOOD)
    assert miou(tmp_path, classes=2) == near(expected_miou(truths, 1 - GOOD))
    assert not caplog.text


def test_labels_with_white_first_can_be_read_either_way(tmp_path, caplog):
    save(tmp_path, [with_palette(each, WHITE_FIRST) for each in MASKS], GOOD)
    assert miou(tmp_path, classes=2) == near(expected_miou(MASKS, GOOD))
    assert miou(tmp_path, classes=2, **advised(caplog)) == near(expected_miou(1 - MASKS, GOOD))
    save(tmp_path, map(quantised, MASKS), GOOD)
    assert miou(tmp_path, classes=2, colors="ignore") == near(expected_miou(1 - MASKS, GOOD))


@pytest.mark.parametrize(
    "predictions",
    [np.ones_like(MASKS), np.random.default_rng(0).integers(0, 2, MASKS.shape), WEAK, GOOD],
    ids=["all foreground", "random", "weak", "good"],
)
def test_a_weak_model_does_not_get_the_better_reading_of_its_palette(tmp_path, predictions):
    save(tmp_path, MASKS, [with_palette(each, WHITE_FIRST) for each in predictions])
    assert miou(tmp_path, classes=2) == near(expected_miou(MASKS, predictions))
    assert reading_key(tmp_path, classes=2) is None


def test_colours_are_read_with_a_warning_or_named_as_the_fix(tmp_path, caplog):
    save(tmp_path, MASKS, map(quantised, GOOD))
    assert miou(tmp_path, classes=2) == near(expected_miou(MASKS, GOOD))
    assert advised(caplog) == {"prediction_map": "class-ids"}
    save(tmp_path, MASKS, map(quantised, WEAK))
    miou(tmp_path, classes=2)
    assert miou(tmp_path, classes=2, **advised(caplog)) == near(expected_miou(MASKS, WEAK))


@pytest.mark.parametrize("side", ["truth", "model"])
def test_a_threshold_does_not_erase_files_of_0_and_1(tmp_path, side):
    whites = np.array([1, 255, 255, 255, 255, 1], np.uint8)[:, None, None]
    save(tmp_path, MASKS * (whites if side == "truth" else 255), GOOD * whites)
    assert miou(tmp_path, classes=2, threshold=128) == near(expected_miou(MASKS, GOOD))


def test_a_palette_of_every_grey_changes_nothing(tmp_path, caplog):
    save(tmp_path, MASKS, [Image.fromarray(each * 255).convert("P") for each in WEAK])
    assert miou(tmp_path, classes=2, ignore_label=255) == near(expected_miou(MASKS, WEAK))
    assert "palette" not in caplog.text.replace(str(tmp_path), "")


def test_a_faint_file_among_soft_masks_is_background(tmp_path):
    soft = GOOD * 200
    soft[0] = GOOD[0]
    save(tmp_path, MASKS, soft)
    found = miou(tmp_path, classes=2, prediction_map="mask")
    assert found == near(expected_miou(MASKS, soft // 128))


@pytest.mark.parametrize("white", [True, 1, 255])
def test_mask_takes_a_predictors_ids_too(tmp_path, white):
    save_maps(tmp_path / "truth", MASKS)
    found = miou_of_outputs(tmp_path, (GOOD > 0) * white, classes=2, prediction_map="mask")
    assert found == near(expected_miou(MASKS, GOOD))


def test_a_weak_predictors_masks_are_warned_of_with_their_fix(tmp_path, caplog):
    save_maps(tmp_path / "truth", MASKS)
    options = {"classes": 2, "ignore_label": 255}
    miou_of_outputs(tmp_path, WEAK * 255, **options)
    found = miou_of_outputs(tmp_path, WEAK * 255, **options, **advised(caplog))
    assert found == near(expected_miou(MASKS, WEAK))
    assert not caplog.text


@pytest.mark.parametrize("top", [7, 11], ids=["all road", "sky as building"])
def test_a_weak_models_label_ids_are_warned_of_with_their_fix(tmp_path, caplog, top):
    truth = np.full((1, 10, 4), 7, np.uint8)
    truth[:, :2], truth[:, 2:4] = 23, 11
    predicted = np.where(truth == 23, top, 7).astype(np.uint8)
    save_maps(tmp_path / "truth", truth, "a_000000_000019_gtFine_labelIds.png")
    save_maps(tmp_path / "model", predicted, "a_000000_000019_leftImg8bit.png")
    assert miou(tmp_path) == 0
    assert "set the option `prediction_map: label-ids`" in caplog.text
    assert reading_key(tmp_path), "a score that is stored must get the warning"
    assert miou(tmp_path, prediction_map="label-ids") == near(expected_miou(truth, predicted))


def test_a_weak_models_shifted_ids_are_warned_of_with_their_fix(tmp_path, caplog):
    save(tmp_path, MASKS, WEAK + 1)
    miou(tmp_path, classes=3)
    assert "set the option `prediction_map: minus-one`" in caplog.text
    assert miou(tmp_path, classes=3, prediction_map="minus-one") == near(expected_miou(MASKS, WEAK))


@pytest.mark.long
def test_only_its_own_entry_converts_a_built_in_predictors_labels(tmp_path):
    need("torch")
    import torch

    save_maps(tmp_path / "images", GOOD * 255)
    save_maps(tmp_path / "plain", MASKS)
    save_maps(tmp_path / "shifted", MASKS + 1)
    weights = {"weight": torch.tensor([0.0, 5, 0]), "bias": torch.tensor([0.0, -5, -9])}
    weights["weight"] = weights["weight"].view(3, 1, 1, 1).repeat(1, 3, 1, 1)
    torch.save(weights, tmp_path / "a.pt")
    module = {"_target_": "torch.nn.Conv2d", "in_channels": 3, "out_channels": 3, "kernel_size": 1}
    predictor = {"_target_": "gridrank.predictors.TorchModule", "module": module}

    def score(truth, **own):
        suite = {"task": "semantic", "ground_truth": truth, "images": "images"}
        suite["options"] = {"classes": 3, "prediction_map": "plus-one"}
        model = {"checkpoints": "a.pt", "predictor": predictor, "options": own}
        grid = {"resamples": 0, "models": {"net": model}, "suites": {truth: suite}}
        (tmp_path / "grid.yaml").write_text(yaml.safe_dump(grid))
        gridrank.run(tmp_path / "grid.yaml")
        board = json.loads((tmp_path / f"results/leaderboards/{truth}@1.json").read_text())
        return board["entries"][0]["summary"]["headline"]["value"]

    assert score("plain") == near(expected_miou(MASKS, GOOD))
    assert score("shifted", prediction_map="plus-one") == near(expected_miou(MASKS, GOOD))
