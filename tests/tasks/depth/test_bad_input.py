"""What depth refuses or warns of, and that the advice works."""

import numpy as np
import pytest

from depth_support import SLOPE, save_maps, scores_of, scores_of_folders
from family_cases import png, save_png, save_rows
from gridrank import InputError, PredictionWriter
from gridrank.bundles.validator import validate_bundle
from gridrank.tasks.registry import open_task

MILLIMETRES = png(np.rint(1000 * SLOPE).astype(np.uint16))
GREY = png(SLOPE.astype(np.uint8))
COLOUR = png(np.zeros((6, 8, 3), np.uint8))


def with_pixel(value):
    values = SLOPE.copy()
    values[2, 5] = value
    return values


@pytest.fixture
def truth(tmp_path):
    return save_maps(tmp_path / "truth", [SLOPE])


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (with_pixel(np.nan), r"0\.npy is NaN or infinite at 1 of .* row 2 and column 5"),
        (with_pixel(np.inf), r"0\.npy is NaN or infinite"),
        (SLOPE.T, r"is 6x8, and its ground truth is 8x6. Resize"),
        (SLOPE.astype(np.uint8), r"0\.npy has only 8 bits"),
        (SLOPE.astype(np.int32), r"0\.npy holds whole numbers.* prediction_scale"),
        (np.stack([SLOPE] * 3), r"0\.npy has the shape \(3, 6, 8\)"),
        (SLOPE.astype(object), r"0\.npy is damaged, or is no plain array"),
        (SLOPE.astype(complex), r"0\.npy holds complex128"),
    ],
)
def test_a_faulty_array_is_refused_by_name(tmp_path, truth, values, said):
    with pytest.raises(InputError, match=said):
        scores_of_folders(truth, save_maps(tmp_path / "model", [values]))


@pytest.mark.parametrize("side", ["truth", "model"])
@pytest.mark.parametrize(
    ("data", "said"),
    [
        (GREY, "has only 8 bits"),
        (COLOUR, "is a colour image"),
        (MILLIMETRES[:60], "is a damaged PNG"),
        (b"", "is not a PNG"),
    ],
    ids=["grey", "colour", "cut", "empty"],
)
def test_a_picture_or_a_damaged_png_is_refused_by_name(tmp_path, side, data, said):
    folders = [save_maps(tmp_path / name, [SLOPE], 1000) for name in ("truth", "model")]
    (tmp_path / side / "0.png").write_bytes(data)
    with pytest.raises(InputError, match=rf"({side}/0\.png|scene_id '0') {said}"):
        scores_of_folders(*folders, scale=1000)


def test_a_cut_array_is_refused(tmp_path, truth):
    file = save_maps(tmp_path / "model", [SLOPE]) / "0.npy"
    file.write_bytes(file.read_bytes()[:-8])
    with pytest.raises(InputError, match=r"0\.npy is damaged"):
        scores_of_folders(truth, file.parent)


def test_a_missing_frame_and_a_stray_one_are_named(tmp_path):
    one, two = (save_maps(tmp_path / str(n), [SLOPE] * n) for n in (1, 2))
    with pytest.raises(InputError, match="no NPY for '1'"):
        scores_of_folders(two, one)
    with pytest.raises(InputError, match="goes with '1'"):
        scores_of_folders(one, two)


def test_arrays_hide_their_pictures_but_no_other_frame(tmp_path, truth):
    (truth / "0.png").write_bytes(MILLIMETRES)
    (truth / "preview.png").write_bytes(COLOUR)
    assert open_task("depth", truth).ids == ["0"]
    (truth / "1.png").write_bytes(MILLIMETRES)
    with pytest.raises(InputError, match=r"such as 1\.png. Choose one kind"):
        open_task("depth", truth)
    assert open_task("depth", truth / "[01].png", {"scale": 1000}).ids == ["0", "1"]


def test_the_ground_truths_scale_is_never_guessed(tmp_path, truth):
    whole = save_maps(tmp_path / "whole", [SLOPE], 1000)
    with pytest.raises(InputError, match="Set the option scale"):
        scores_of_folders(whole, truth)
    with pytest.raises(InputError, match="100% of the depths are outside"):
        scores_of_folders(whole, truth, scale=1, max_depth=10)


@pytest.mark.parametrize(
    ("predicted", "given", "said", "fix"),
    [
        (1000 * SLOPE, {}, "1,000 times too large", {"prediction_scale": 1000}),
        (SLOPE / 30, {}, "30 times too small", {"align": "median"}),
        (1 / SLOPE, {"max_depth": 10}, "far where", {"prediction_kind": "inverse-depth"}),
        (1 / SLOPE, {"prediction_kind": "inverse-depth"}, "max_depth", {"max_depth": 10}),
        (
            3 + 50 / SLOPE,
            {"prediction_kind": "relative-inverse-depth", "align": "median"},
            "`align: scale-and-shift` and max_depth",
            {"align": "scale-and-shift", "max_depth": 10},
        ),
    ],
)
def test_a_wrong_unit_or_sense_is_refused_until_it_is_mended(tmp_path, predicted, given, said, fix):
    with pytest.raises(InputError, match=said):
        scores_of(tmp_path, [SLOPE], [predicted], **given)
    assert scores_of(tmp_path, [SLOPE], [predicted], **given | fix)["abs_rel"] < 1e-4


@pytest.mark.parametrize(
    ("predicted", "options", "said"),
    [
        (4 * SLOPE, {}, "4.0 times too large"),
        (20 * SLOPE, {"prediction_scale": 1}, "times too large"),
        (11 - SLOPE, {"prediction_kind": "depth"}, "far where the truth is near"),
        (SLOPE * (SLOPE > 3), {}, "predicted as 0 or less"),
    ],
)
def test_a_very_poor_model_is_scored_with_a_warning(tmp_path, caplog, predicted, options, said):
    assert scores_of(tmp_path, [SLOPE], [predicted], **options)["abs_rel"] > 0.1
    assert said in caplog.text


def test_the_option_outranks_the_kind_that_an_output_states(tmp_path, truth):
    def error(name, **options):
        with PredictionWriter(tmp_path / name, "depth", truth, options=options) as writer:
            writer.write_outputs(["0"], [{"depth": SLOPE, "kind": "inverse-depth"}])
        return scores_of_folders(truth, tmp_path / name, max_depth=10)["abs_rel"]

    with pytest.raises(InputError, match="set `prediction_kind: depth`"):
        error("stated.parquet")
    assert error("mended.parquet", prediction_kind="depth") < 1e-4


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"min_depth": 5, "max_depth": 5}, "max_depth must be above"),
        ({"align": "inverse-scale-and-shift"}, "set max_depth"),
        ({"crop": [4, 2, 0, 8]}, "crop is empty"),
        ({"crop": [0, 7, 0, 8]}, r"0\.npy is 8x6, which the crop"),
        ({"crop": "nyu-eigen"}, r"0\.npy is 8x6, which the crop"),
        ({"scale": 0}, "scale"),
    ],
)
def test_impossible_options_are_refused(truth, options, said):
    with pytest.raises(InputError, match=said):
        scores_of_folders(truth, truth, **options)


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"scale": [0.0]}, "scale is 0"),
        ({"kind": ["disparity"]}, "kind is 'disparity'"),
        ({"depth": [COLOUR]}, "is a colour image"),
        ({"depth": [MILLIMETRES[:60]]}, "is a damaged PNG"),
    ],
)
def test_another_programs_bundle_is_validated(tmp_path, truth, columns, said):
    good = {"scene_id": ["0"], "depth": [MILLIMETRES], "scale": [1000.0]}
    assert scores_of_folders(truth, save_rows(tmp_path / "good.parquet", good))["abs_rel"] < 1e-3
    bad = save_rows(tmp_path / "bad.parquet", good | columns)
    with pytest.raises(InputError, match=rf"bad\.parquet.*'0'.*{said}"):
        validate_bundle(bad, open_task("depth", truth), np.arange(1))


@pytest.mark.parametrize(
    ("label", "image"),
    [
        ("kitchen/sync_depth_00045.png", "kitchen/rgb_00045.jpg"),
        (
            "2011_09_26_drive_0002_sync/proj_depth/groundtruth/image_02/0000000005.png",
            "2011_09_26/2011_09_26_drive_0002_sync/image_02/data/0000000005.png",
        ),
        (
            "2011_09_26_drive_0002_sync_groundtruth_depth_0000000005_image_02.png",
            "2011_09_26_drive_0002_sync_image_0000000005_image_02.png",
        ),
    ],
)
def test_a_prediction_may_have_the_name_of_nyus_or_kittis_image(tmp_path, label, image):
    save_png(tmp_path / "truth" / label, [[200]], np.uint16)
    save_png((tmp_path / "model" / image).with_suffix(".png"), [[300]], np.uint16)
    assert scores_of_folders(tmp_path / "truth", tmp_path / "model", scale=100)["abs_rel"] == 0.5
