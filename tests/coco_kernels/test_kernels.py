"""The kernels' parts, each against an independent way to the same answer."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as codec
from scipy.ndimage import binary_erosion

from coco_support import dataset, decode, reference, result, rle, scene, task_and_rows
from gridrank.tasks.coco import segmentations
from gridrank_kernels.coco import masks, polygons
from gridrank_kernels.coco.columns import Pairs
from gridrank_kernels.coco.ordering import by_group_and_score
from workload import write_workload

SEEDS = st.integers(0, 2**32)


def pixels_of(edges, size):
    flat = np.zeros(size[0] * size[1], np.uint8)
    assert (np.diff(edges) > 0).all()
    for start, stop in edges.reshape(-1, 2):
        flat[start:stop] = 1
    return flat.reshape(size, order="F")


@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1, 2, 2**40, 2**62]),
            st.floats(allow_nan=False) | st.integers(0, 4).map(lambda n: 0.5 + n * 2.0**-53),
        )
    )
)
def test_the_order_is_that_of_a_stable_sort(items):
    groups, scores = (np.array([i[k] for i in items], t) for k, t in enumerate((int, float)))
    expected = sorted(range(len(items)), key=lambda index: (items[index][0], -items[index][1]))
    assert by_group_and_score(groups, scores).tolist() == expected


@settings(max_examples=150)
@given(seed=SEEDS, decimals=st.sampled_from([0, 1, 2, 9]), reach=st.sampled_from([0, 5, 400]))
def test_polygons_are_filled_as_pycocotools_fills_them(seed, decimals, reach):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 50, (12, 2))
    shapes = [
        [
            rng.uniform(-reach, size[::-1] + reach, (rng.integers(3, 9), 2)).round(decimals)
            for _ in range(rng.integers(1, 4))
        ]
        for size in sizes
    ]
    shapes = [[ring.ravel().tolist() for ring in rings] for rings in shapes]
    starts, edges = polygons.fill(segmentations.split(shapes, sizes)[1], sizes)
    for index, (rings, size) in enumerate(zip(shapes, sizes.tolist(), strict=True)):
        expected = decode(codec.merge(codec.frPyObjects(rings, *size)))
        assert (pixels_of(edges[starts[index] : starts[index + 1]], size) == expected).all()


def test_every_real_polygon(shared):
    truth = json.loads((shared / "data/coco-val2014-100/instances_val2014_100.json").read_text())
    by_id = {image["id"]: (image["height"], image["width"]) for image in truth["images"]}
    objects = [annotation for annotation in truth["annotations"] if not annotation["iscrowd"]]
    sizes = np.array([by_id[annotation["image_id"]] for annotation in objects])
    shapes = [annotation["segmentation"] for annotation in objects]
    starts, edges = polygons.fill(segmentations.split(shapes, sizes)[1], sizes)
    for index, (rings, size) in enumerate(zip(shapes, sizes.tolist(), strict=True)):
        ours = rle(pixels_of(edges[starts[index] : starts[index + 1]], size))["counts"]
        assert ours == codec.merge(codec.frPyObjects(rings, *size))["counts"].decode()


@given(st.lists(st.sampled_from([0, 0, 1, 2, 15, 16, 33, 5000]), min_size=1, max_size=12))
def test_run_lengths_decode_even_with_empty_runs(runs):
    size = [sum(runs), 1]
    text = codec.frPyObjects({"size": size, "counts": runs}, *size)["counts"].decode()
    encoded = segmentations.join([text])
    expected = np.repeat(np.arange(len(runs)) % 2, runs)
    assert masks.measure(encoded, np.array([sum(runs)])).tolist() == [expected.sum()]
    assert pixels_of(masks.decode(encoded)[1], size).ravel().tolist() == expected.tolist()


@settings(max_examples=150)
@given(seed=SEEDS, depth=st.integers(1, 6))
def test_boundary_iou_is_that_of_eroded_pixels(seed, depth):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 40, 2)
    first = rng.random(size) < rng.choice([0.9, 0.99, 1])
    second = first ^ (rng.random(size) < rng.choice([0.001, 0.02]))
    square = np.ones((3, 3), bool)
    a, b = (
        pixels & ~binary_erosion(pixels, square, iterations=depth) for pixels in (first, second)
    )
    plain = (first & second).sum() / max((first | second).sum(), 1)
    expected = min(plain, (a & b).sum() / max((a | b).sum(), 1))

    starts, edges = masks.decode(segmentations.join([rle(second)["counts"]]))
    one = np.ones(1, np.int64)
    shapes = masks.Shapes(starts, edges, one * second.sum(), one == 0, one * size[0], one * depth)
    found = segmentations.join([rle(first)["counts"]])
    (ours,) = masks.boundary_iou(found, one * first.sum(), shapes, Pairs(one - 1, one - 1, one))
    assert ours == expected or max(ours, expected) < 0.5


def assert_resampling_is_close(task, table, subsets):
    tally = task.tally([(np.arange(len(table)), table)])
    keys = [metric.key for metric in task.metric_list]
    exact = task.metrics(tally, subsets, keys)
    for key in keys:
        fast = task.metrics(tally, subsets, [key])[key]
        np.testing.assert_allclose(fast, exact[key], rtol=0, atol=1e-6, err_msg=key)
    # A subset's value must not depend on its lane or its neighbours.
    backwards = task.metrics(tally, subsets[::-1], ["ap"])["ap"][::-1]
    np.testing.assert_array_equal(backwards, task.metrics(tally, subsets, ["ap"])["ap"])
    return tally


@settings(max_examples=25)
@given(seed=SEEDS, count=st.sampled_from([16, 17, 129]), use_cats=st.booleans())
def test_resampling_agrees_with_the_exact_path(seed, count, use_cats):
    task, table = task_and_rows(*scene(seed, images=12), use_cats=use_cats, max_dets=[1, 3, 9])
    subsets = np.random.default_rng(seed).random((count, len(table))) < 0.5
    assert_resampling_is_close(task, table, subsets)


def test_resampling_a_workload_agrees_with_pycocotools(tmp_path):
    folder = write_workload(tmp_path, images=300)
    truth, results = (json.loads((folder / n).read_text()) for n in ("gt.json", "model_000.json"))
    task, table = task_and_rows(truth, results)
    subsets = np.random.default_rng(0).random((20, 300)) < np.linspace(0.1, 1, 20)[:, np.newaxis]
    tally = assert_resampling_is_close(task, table, subsets)
    expected = reference(truth, results, imgIds=(np.flatnonzero(subsets[0]) + 1).tolist())
    assert task.metrics(tally, subsets, ["ap"])["ap"][0] == pytest.approx(expected[0], abs=1e-6)


def test_resampling_where_recall_lands_on_every_level():
    """With 100 objects, some levels are a last bit too high to be reached by their own decimal."""
    images, box = list(range(1, 301)), [10, 10, 20, 20]
    truth = dataset(*({"bbox": box, "image_id": i} for i in images), images=images)
    results = [result(box, 1 - i / 400, i) for i in images]
    results += [result([50, 50, 9, 9], 1 - i / 400, i) for i in images for _ in range(i // 60)]
    results += [result([50, 50, 9, 9], 2.0, i) for i in images]  # over 255 misses in a row
    subsets = np.arange(300) < np.arange(10, 301, 10)[:, np.newaxis]
    assert_resampling_is_close(*task_and_rows(truth, results), subsets)


def test_subsets_of_the_wrong_shape_never_reach_a_loop():
    task, _ = task_and_rows(dataset({"bbox": [1, 1, 5, 5]}, images=(1, 2)), [])
    tally = task.tally([])
    with pytest.raises(ValueError, match="shape"):
        task.metrics(tally, np.ones((1, 1), bool), ["ap"])
    assert task.metrics(tally, np.ones((1, 2), bool), ["ap"])["ap"].tolist() == [0]
