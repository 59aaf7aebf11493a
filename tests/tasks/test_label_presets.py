"""Cityscapes and its kin, ADE20K and VOC, laid out as they are published."""

import json

import numpy as np
import pytest
import yaml

from family_cases import near, some_subsets
from gridrank.errors import InputError, PredictionSchemaError
from gridrank.tasks.registry import open_task
from label_map_cases import (
    expected_miou,
    miou,
    reading_key,
    save_maps,
    scenes,
    tally_folder,
    with_palette,
)
from support import gridrank

# From the table of labels in cityscapesscripts. Of the ignored ones, 4 is "static".
LABEL_IDS = np.full(256, 4, np.uint8)
LABEL_IDS[:19] = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
FRAME = "bonn/bonn_00000{}_000019"


@pytest.fixture
def city(tmp_path):
    """A gtFine tree. Gives the train ids of the labels, and of a model's predictions."""
    truths, predictions = scenes(19)
    truths[:, :2] = 255
    kinds = {
        "labelIds": LABEL_IDS[truths],
        "labelTrainIds": truths,
        "instanceIds": LABEL_IDS[truths].astype(np.uint16) * 1000,
        "color": np.stack([truths, truths // 2, truths, truths], -1),
    }
    for kind, maps in kinds.items():
        save_maps(tmp_path / "truth", maps, f"{FRAME}_gtFine_{kind}.png")
    (tmp_path / "truth" / f"{FRAME.format(0)}_gtFine_polygons.json").write_text("{}")
    return truths, predictions


@pytest.mark.parametrize("numbering", [np.arange(256, dtype=np.uint8), LABEL_IDS])
@pytest.mark.parametrize(
    "ending", ["", "_leftImg8bit", "_gtFine_labelIds", "_leftImg8bit_foggy_beta_0.01", "_pred"]
)
def test_a_gtfine_tree_needs_no_option(tmp_path, city, numbering, ending):
    save_maps(tmp_path / "model", numbering[city[1]], f"{FRAME[5:]}{ending}.png")
    assert miou(tmp_path) == near(expected_miou(*city))


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("", {"format": "cityscapes"}),
        ("", {"classes": 19, "ignore_label": 255}),
        ("*/*_gtFine_labelIds.png", {}),
        ("*/*_labelIds.png", {"classes": 19}),
        ("*/*_labelTrainIds.png", {}),
        ("*/*_gtFine_labelTrainIds.png", {"classes": 19, "ignore_label": 255}),
    ],
)
def test_any_way_to_name_the_labels_gives_the_same_score(tmp_path, city, pattern, options):
    save_maps(tmp_path / "model", LABEL_IDS[city[1]], f"{FRAME}_leftImg8bit.png")
    task = open_task("semantic", tmp_path / "truth" / pattern, options)
    assert task.ids == [FRAME.format(number) for number in range(3)]
    found = task.metrics(tally_folder(task, tmp_path / "model"), some_subsets(3, 1), ["mIoU"])
    assert found["mIoU"] == near([expected_miou(*city)])


def test_train_ids_that_were_declared_in_full_keep_their_ids_and_keys(tmp_path):
    truths, predictions = scenes(19)
    for kind in ("labelTrainIds", "labelIds"):  # some overwrite the one with the other
        name, folder = f"{FRAME}_gtFine_{kind}", tmp_path / kind
        save_maps(folder / "truth", truths, f"{name}.png")
        save_maps(folder / "model", predictions, f"{name}.png")
        task = open_task("semantic", folder / "truth", {"classes": 19})
        assert (task.ids[0], task.classes["0"]) == (name.format(0), "0")
        assert miou(folder, classes=19) == near(expected_miou(truths, predictions))
        assert reading_key(folder, classes=19) is None


def test_train_ids_and_label_ids_are_never_confused(tmp_path, city):
    truths, predictions = city
    save_maps(tmp_path / "model", [*LABEL_IDS[predictions[:2]], predictions[2]], f"{FRAME}.png")
    with pytest.raises(PredictionSchemaError, match=r"000002_000019\.png holds train ids"):
        miou(tmp_path)
    # These label ids are all train ids too.
    save_maps(tmp_path / "model", LABEL_IDS[np.where(truths < 4, truths, 0)], f"{FRAME}.png")
    with pytest.raises(PredictionSchemaError, match="`prediction_map: label-ids`"):
        miou(tmp_path)
    # A twentieth class for ignored pixels is no traffic light.
    save_maps(tmp_path / "model", np.where(truths == 5, 19, predictions), f"{FRAME}.png")
    with pytest.raises(PredictionSchemaError, match=r"holds the value 19.*\{19: null\}"):
        miou(tmp_path)
    expected = expected_miou(truths, np.where(truths == 5, 255, predictions))
    assert miou(tmp_path, prediction_map={19: None}) == near(expected)


def test_an_ignore_label_that_has_two_meanings_is_refused(tmp_path, city):
    with pytest.raises(InputError, match=r"ignore_label has 16.*label_map"):
        open_task("semantic", tmp_path / "truth", {"ignore_label": 16})


def test_a_whole_tree_with_all_its_splits_is_warned_of(tmp_path, caplog):
    for split in ("train", "val"):
        save_maps(tmp_path / split, LABEL_IDS[next(scenes(19))], f"{FRAME}_gtFine_labelIds.png")
    open_task("semantic", tmp_path)
    assert "holds the splits 'train', 'val'" in caplog.text


def test_acdc_leaves_its_reference_views_apart(tmp_path):
    truths, predictions = scenes(19)
    frame = "fog/{}/GOPR0476/GOPR0476_frame_00076{{}}".format
    for kind in ("labelIds", "invIds", "labelColor"):
        maps = LABEL_IDS[truths] * (kind == "labelIds")
        save_maps(tmp_path / "truth", maps, f"{frame('val')}_gt_{kind}.png")
        save_maps(tmp_path / "truth", maps[::-1], f"{frame('val_ref')}_gt_ref_{kind}.png")
    save_maps(tmp_path / "model", predictions, "GOPR0476_frame_00076{}_rgb_anon.png")
    assert miou(tmp_path) == near(expected_miou(truths, predictions))
    task = open_task("semantic", tmp_path / "truth")
    name = frame("val").format(0)
    assert task.frame_name(f"{name}_rgb_anon.png") == f"{task.ids[0]}.png"
    assert task.frame_name(f"{name}_rgb_ref_anon.png") == f"{task.ids[0]}_ref.png"
    references = open_task("semantic", tmp_path / "truth" / "fog" / "val_ref")
    assert references.ids[0] == "GOPR0476/GOPR0476_frame_000760_ref"


def test_ade20k_leaves_out_0_and_is_predicted_from_0(tmp_path):
    truths, predictions = scenes(150)
    truths[:, 0] = 255
    expected = near(expected_miou(truths, predictions))
    save_maps(tmp_path / "truth", truths + 1, "ADE_val_0000000{}.png")  # 255 wraps to 0
    save_maps(tmp_path / "model", predictions, "ADE_val_0000000{}.png")
    assert miou(tmp_path, format="ade20k") == expected
    names = open_task("semantic", tmp_path / "truth", {"format": "ade20k"}).classes
    assert (len({*names.values()}), names["0"], names["149"]) == (150, "wall", "flag")
    save_maps(tmp_path / "truth", truths, "ADE_val_0000000{}.png")  # as Detectron2 prepares them
    assert miou(tmp_path, format="ade20k") == expected
    save_maps(tmp_path / "model", predictions + 1, "ADE_val_0000000{}.png")
    with pytest.raises(PredictionSchemaError, match="`prediction_map: label-ids`"):
        miou(tmp_path, format="ade20k")
    assert miou(tmp_path, format="ade20k", prediction_map="label-ids") == expected


@pytest.mark.parametrize("as_rgb", [False, True])
def test_voc_ignores_the_outlines_of_objects(tmp_path, as_rgb):
    colours = np.zeros((256, 3), np.uint8)
    colours[[1, 15, 20, 255]] = [128, 0, 0], [192, 128, 128], [0, 64, 128], [224, 224, 192]
    truths, predictions = (np.array([0, 1, 15, 20], np.uint8)[each] for each in scenes(4))
    truths[:, 0] = 255
    for name, maps in (("truth", truths), ("model", predictions)):
        save_maps(
            tmp_path / name, [colours[m] if as_rgb else with_palette(m, colours) for m in maps]
        )
    assert miou(tmp_path, format="voc") == near(expected_miou(truths, predictions))


PREDICTOR = """\
class Red:
    def __init__(self, checkpoint, device): pass
    def __call__(self, samples): return [{"labels": s.image[..., 0]} for s in samples]
"""


@pytest.mark.long
def test_foggy_cityscapes_is_ranked_from_its_folders(tmp_path, city):
    for beta, maps in (("0.01", LABEL_IDS[city[1]]), ("0.02", 0 * city[1])):
        save_maps(tmp_path / "foggy", maps, f"{FRAME}_leftImg8bit_foggy_beta_{beta}.png")
    (tmp_path / "net.py").write_text(PREDICTOR)
    (tmp_path / "a.pt").write_text("a")
    model = {
        "checkpoints": "a.pt",
        "predictor": {"_target_": "net.Red"},
        "options": {"prediction_map": "label-ids"},
    }
    suite = {"task": "semantic", "ground_truth": "truth", "images": "foggy/*/*_beta_0.01.png"}
    grid = {"resamples": 0, "models": {"red": model}, "suites": {"fog": suite}}
    (tmp_path / "grid.yaml").write_text(yaml.safe_dump(grid))
    gridrank("run", tmp_path / "grid.yaml")
    (entry,) = json.loads((tmp_path / "results/leaderboards/fog@1.json").read_text())["entries"]
    assert entry["summary"]["headline"]["value"] == near(expected_miou(*city))
