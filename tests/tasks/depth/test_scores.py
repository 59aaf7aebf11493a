"""Depth's scores, against cases worked by hand and against plain loops."""

import math

import numpy as np
import pytest

from depth_support import KEYS, SLOPE, by_loop, save_maps, scores_of, scores_of_folders
from family_cases import some_subsets
from gridrank import PredictionWriter
from gridrank.tasks.depth import rows, values_of
from gridrank.tasks.depth.crops import window

ALIGNMENTS = ("none", "median", "scale-and-shift", "inverse-scale-and-shift")


def test_every_metric_of_one_image(tmp_path):
    found = scores_of(tmp_path, [[[2.0, 4], [8, 10]]], [[[2.0, 5], [4, 18]]])
    logs = [0, math.log(1.25), math.log(0.5), math.log(1.8)]
    mean_square = sum(log**2 for log in logs) / 4
    assert found == pytest.approx(
        {
            "abs_rel": (0 + 1 / 4 + 4 / 8 + 8 / 10) / 4,
            "sq_rel": (0 + 1 / 4 + 16 / 8 + 64 / 10) / 4,
            "rmse": 4.5,  # the root of (0 + 1 + 16 + 64) / 4
            "rmse_log": math.sqrt(mean_square),
            "silog": 100 * math.sqrt(mean_square - (sum(logs) / 4) ** 2),
            "delta1": 1 / 4,  # a ratio of exactly 1.25 is outside
            "delta2": 2 / 4,
            "delta3": 3 / 4,  # 1.8 is under 1.953, and 2 is not
        },
        abs=1e-12,
    )


def test_images_weigh_alike_and_one_without_a_valid_pixel_is_left_out(tmp_path, caplog):
    truth = [[[2.0, 2, 2]], [[4, np.nan, -1]], [[0, np.inf, 0]]]
    found = scores_of(tmp_path, truth, [[[3.0, 3, 3]], [[8.0, 1, 1]], [[1.0, 1, 1]]])
    assert (found["abs_rel"], found["rmse"]) == ((0.5 + 1) / 2, (1 + 4) / 2)
    assert "No pixel is valid in '2'" in caplog.text


def test_the_range_leaves_out_true_depths_and_clips_predicted_ones(tmp_path):
    truth, predicted = [[[1.0, 2, 4, 5, 8, 10]]], [[[7.0, -3, 4, 5, 64, 7]]]
    found = scores_of(tmp_path, truth, predicted, min_depth=1, max_depth=10)
    assert found["abs_rel"] == (1 / 2 + 0 + 0 + 2 / 8) / 4


@pytest.mark.parametrize(
    ("predicted", "options", "error"),
    [
        ([10.0, 20, 80], {"align": "median"}, (0 + 0 + 1) / 3),
        # The line through (1, 1), (2, 2) and (3, 4) gives 5/6, 7/3 and 23/6.
        ([1.0, 2, 3], {"align": "scale-and-shift"}, (1 / 6 + 1 / 6 + 1 / 24) / 3),
        ([5.0, 5, 5], {"align": "scale-and-shift"}, (4 / 3 + 1 / 6 + 5 / 12) / 3),
        ([1.0, 0.25, 0], {"prediction_kind": "inverse-depth"}, (0 + 1 + 4) / 3),
        ([11.0, 7, 5], {"prediction_kind": "relative-inverse-depth", "align": ALIGNMENTS[2]}, 0),
        ([2.0**-14, 2.0**-13, 2.0**-12], {"align": "inverse-scale-and-shift"}, 0),
        # 0 counts as the nearest, so the first two share the inverse depth 3/4.
        ([0.0, 2, 4], {"align": "inverse-scale-and-shift"}, (1 / 3 + 1 / 3 + 0) / 3),
    ],
)
def test_alignment_and_inverse_depth(tmp_path, predicted, options, error):
    found = scores_of(tmp_path, [[[1.0, 2, 4, 0]]], [[[*predicted, 900]]], max_depth=20, **options)
    assert found["abs_rel"] == pytest.approx(error, abs=1e-12)


@pytest.mark.parametrize(
    ("crop", "size", "edges"),
    [
        ("garg", (375, 1242), (153, 371, 44, 1197)),
        ("eigen", (375, 1242), (124, 342, 44, 1197)),
        ("kitti-benchmark", (375, 1242), (23, 375, 13, 1229)),
        ("nyu-eigen", (480, 640), (45, 471, 41, 601)),
    ],
)
def test_the_published_crops(crop, size, edges):
    assert window(crop, size) == (slice(*edges[:2]), slice(*edges[2:]))


def test_a_prediction_may_cover_just_kittis_benchmark_crop(tmp_path):
    truth = 2 + np.add.outer(np.arange(375) / 8, np.arange(1242) / 64)
    found = scores_of(tmp_path, [truth], [1.5 * truth[23:, 13:1229]], crop="garg")
    assert (found["abs_rel"], found["silog"]) == pytest.approx((0.5, 0), abs=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_random_sets_and_their_subsets_agree_with_a_loop(tmp_path, seed):
    rng, align = np.random.default_rng(seed), ALIGNMENTS[seed % 4]
    is_inverse, is_png = seed % 3 == 0, seed >= 12
    sizes = rng.integers(8, 14, (6, 2))
    truth = [rng.integers(200, 9000, size) / 256 for size in sizes]
    predicted = [true * rng.lognormal(0.1, 0.3, true.shape) for true in truth]
    predicted = [20 / values if is_inverse else values for values in predicted]
    scale = 256 * (20 if is_inverse else 1)
    predicted = [np.rint(256 * values.clip(0.1, 200)) for values in predicted]  # 16 bits suffice
    for true, share in zip(truth, (0, 0.1, 0.3, 0.5, 1, 0.2), strict=True):
        true[rng.random(true.shape) < share] = 0
    options = {"min_depth": 1, "max_depth": 30, "crop": [1, 8, 2, 7], "align": align}
    options |= {"prediction_scale": scale} | ({"scale": 256} if is_png else {})
    options |= {"prediction_kind": "inverse-depth"} if is_inverse else {}
    subsets = np.vstack([some_subsets(6, 6, seed), np.eye(6, dtype=bool)])
    found = scores_of_folders(
        save_maps(tmp_path / "truth", truth, 256 * is_png),
        save_maps(tmp_path / "model", predicted, int(seed % 5 < 2)),
        subsets,
        **options,
    )
    each = [
        by_loop(true[1:8, 2:7], values[1:8, 2:7] / scale, 1, 30, align, is_inverse)
        for true, values in zip(truth, predicted, strict=True)
    ]
    for key in KEYS:
        chosen = ([each[i][key] for i in np.flatnonzero(s) if each[i]] for s in subsets)
        expected = [sum(values) / len(values) if values else math.nan for values in chosen]
        assert found[key] == pytest.approx(expected, rel=1e-9, nan_ok=True), key


@pytest.mark.parametrize(
    "values",
    [
        np.geomspace(1e-6, 1e9, 4096),
        np.linspace(-3, 80, 4096, dtype=np.float32),
        np.linspace(-9, -8, 4096),
        np.full(4096, 2 - 2.0**-20),
    ],
)
def test_a_bundle_keeps_every_value_to_one_part_in_65000(values):
    row = rows.encoded(values.reshape(64, 64).T) | {"scale": 1}
    np.testing.assert_allclose(values_of(row), values.reshape(64, 64).T, rtol=1 / 65000)


def test_a_large_shift_costs_relative_depth_no_digits(tmp_path):
    found = scores_of(tmp_path, [SLOPE], [1e6 + SLOPE / 100], align="scale-and-shift")
    assert found["abs_rel"] < 1e-4


def test_a_bundle_is_under_half_the_size_of_its_floats(tmp_path):
    y, x = np.mgrid[:120, :160]
    depth = (4 + y / 9 + np.sin(x / 11 + y / 23)).astype(np.float32)
    truth = save_maps(tmp_path / "truth", [depth])
    with PredictionWriter(tmp_path / "b.parquet", "depth", truth) as writer:
        writer.write_outputs(["0"], [{"depth": depth}])
    assert (tmp_path / "b.parquet").stat().st_size < depth.nbytes / 2
    assert scores_of_folders(truth, tmp_path / "b.parquet")["abs_rel"] < 1 / 65000


def test_whole_numbers_take_the_ground_truths_scale_and_floats_are_metres(tmp_path):
    truth = save_maps(tmp_path / "truth", [[[2, 4]]], 1000)
    for model in (
        save_maps(tmp_path / "png", [[[3, 4]]], 1000),
        save_maps(tmp_path / "whole", [[[3000, 4000]]]),
        save_maps(tmp_path / "floats", [[[[3.0, 4.0]]]]),
    ):
        assert scores_of_folders(truth, model, scale=1000)["abs_rel"] == 0.25
