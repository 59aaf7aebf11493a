"""Every statistic equals the reference's to the last bit."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as codec

from coco_support import (
    SCAN_EVERYTHING,
    pycocotools,
    reference,
    save,
    scene,
    score,
    stats_of,
    task_and_rows,
    vernier,
)
from gridrank.coco import evaluate
from gridrank.tasks.registry import family_class
from support import need
from workload import write_workload

SEEDS = st.integers(0, 2**32)
KINDS = ["bbox", "segm", "keypoints"]
REAL = [
    ("coco-val2017-50", 0),
    ("coco-val2017-50", 1),
    ("coco-val2017-50", 2),
    ("coco-val2014-100", 0),
    ("coco-val2014-100", 1),
    ("coco-keypoints-1", 0),
]


def real_pair(shared, name, number):
    folder = shared / "data" / name
    pair = json.loads((folder / "expected.json").read_text())["pairs"][number]
    return folder / pair["ground_truth"], folder / pair["results"], pair


@pytest.mark.parametrize(("name", "number"), REAL)
def test_real_data_whole_and_in_slices(shared, tmp_path, name, number):
    gt, dt, pair = real_pair(shared, name, number)
    truth, results = json.loads(gt.read_text()), json.loads(dt.read_text())
    ids = [image["id"] for image in truth["images"]]
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("key,third\n" + "".join(f"{i},{i % 3}\n" for i in ids))
    summary = evaluate(gt, dt, iou_type=pair["iou_type"], manifest=manifest)
    assert summary.stats == list(pair["stats"].values())
    with SCAN_EVERYTHING:
        assert evaluate(gt, dt, iou_type=pair["iou_type"]).stats == summary.stats
    for piece in summary.slices[:-1]:
        chosen = [i for i in ids if str(i % 3) == piece.value]
        assert piece.stats == reference(truth, results, pair["iou_type"], imgIds=chosen)


@pytest.mark.parametrize("number", [0, 1])
def test_the_published_val2014_tables(shared, number):
    gt, dt, pair = real_pair(shared, "coco-val2014-100", number)
    published = (gt.parent / "val2014_fake_eval_res.txt").read_text()
    table = published.split(f"type={pair['iou_type']}")[1]
    lines = [line.split() for line in re.findall("Average .*", table)[:12]]
    text = evaluate(gt, dt, iou_type=pair["iou_type"]).to_text()
    assert [line.split() for line in text.splitlines()] == lines


@pytest.mark.parametrize(("name", "number"), [REAL[1], REAL[3]])
@pytest.mark.parametrize("ratio", [0.02, 0.008])
def test_real_boundaries_equal_vernier(shared, name, number, ratio):
    need("vernier")
    from vernier.instance import Boundary

    gt, dt, _ = real_pair(shared, name, number)
    results = json.loads(dt.read_text())
    # Vernier sizes a result by its box, so it is given one with the mask's area.
    boxed = [r | {"bbox": [0, 0, int(codec.area(r["segmentation"])), 1]} for r in results]
    ours = evaluate(gt, dt, iou_type="boundary", boundary_ratio=ratio)
    assert ours.stats == vernier(json.loads(gt.read_text()), boxed, Boundary(ratio))


@pytest.mark.long
@pytest.mark.parametrize("iou_type", KINDS)
@settings(max_examples=50)
@given(seed=SEEDS, boxed=st.booleans())
def test_random_scenes_and_their_subsets(iou_type, seed, boxed):
    truth, results = scene(seed, iou_type, boxed)
    if not truth["annotations"]:
        return
    task, table = task_and_rows(truth, results, iou_type)
    rng = np.random.default_rng(seed)
    subsets = np.array([np.ones(len(table), bool), rng.random(len(table)) < 0.5])
    batches = np.array_split(rng.permutation(len(table)), 3)
    tally = task.tally((batch, table.take(batch)) for batch in batches)
    for members, ours in zip(subsets, stats_of(task, tally, subsets), strict=True):
        ids = [int(task.ids[index]) for index in np.flatnonzero(members)]
        assert ours == reference(truth, results, iou_type, imgIds=ids)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@settings(max_examples=25)
@given(
    seed=SEEDS,
    caps=st.sampled_from([[1, 2, 3], [0, 5, 100], [1, 10, 1000], [2, 100, 300]]),
    use_cats=st.booleans(),
)
def test_other_caps_and_pooled_categories(iou_type, seed, caps, use_cats):
    truth, results = scene(seed, iou_type)
    ours = score(truth, results, iou_type, max_dets=caps[::-1], use_cats=use_cats)
    assert ours.stats == reference(truth, results, iou_type, maxDets=caps, useCats=use_cats)


@pytest.mark.parametrize("caps", [[1, 10, 100], [1, 100, 300]])
@pytest.mark.parametrize("scale", [1, 1.7e308, 1e-320])
def test_images_over_the_usual_cap_with_scores_of_any_size(caps, scale):
    truth, results = scene(5, images=8)
    rng = np.random.default_rng(0)
    results = [record | {"score": scale * rng.uniform(-1, 1)} for record in results * 25]
    assert score(truth, results, max_dets=caps).stats == reference(truth, results, maxDets=caps)


@settings(max_examples=25)
@given(seed=SEEDS, keypoints=st.sampled_from([1, 6, 21, 133]), use_cats=st.booleans())
def test_custom_sigmas(seed, keypoints, use_cats):
    truth, results = scene(seed, "keypoints", keypoints=keypoints)
    sigmas = np.random.default_rng(seed).uniform(0.02, 0.2, keypoints)
    ours = score(truth, results, "keypoints", sigmas=sigmas, use_cats=use_cats)
    theirs = reference(truth, results, "keypoints", kpt_oks_sigmas=sigmas, useCats=use_cats)
    assert ours.stats == theirs


@settings(max_examples=60)
@given(seed=SEEDS, ratio=st.sampled_from([0.001, 0.02, 0.05, 0.2, 3]))
def test_random_boundaries_equal_vernier(seed, ratio):
    need("vernier")
    from vernier.instance import Boundary

    truth, results = scene(seed, "boundary", boxed=True)
    ours = score(truth, results, "boundary", boundary_ratio=ratio)
    assert ours.stats == vernier(truth, results, Boundary(ratio))


@settings(max_examples=30)
@given(seed=SEEDS)
def test_the_corrected_mode_equals_vernier(seed):
    need("vernier")
    from vernier.instance import Bbox, Keypoints

    rng = np.random.default_rng(seed)
    truth, results = scene(seed)
    for annotation in truth["annotations"][::2]:
        annotation["ignore"] = int(rng.integers(2))
    options = {"parity_mode": "corrected", "max_dets": (1, 3, 7)}
    assert score(truth, results, **options).stats == vernier(truth, results, Bbox(), **options)

    truth, results = scene(seed, "keypoints", boxed=True)
    sigmas = {c["id"]: tuple(rng.uniform(0.02, 0.2, 17).tolist()) for c in truth["categories"][1:]}
    ours = score(truth, results, "keypoints", parity_mode="corrected", sigmas=sigmas)
    assert ours.stats == vernier(truth, results, Keypoints(sigmas), parity_mode="corrected")


@settings(max_examples=20)
@given(seed=SEEDS)
def test_a_box_stands_in_for_a_missing_mask(seed):
    truth, results = scene(seed, "segm", boxed=True)
    for record in results[::2]:
        del record["segmentation"]
    assert score(truth, results, "segm").stats == reference(truth, results, "segm")


@settings(max_examples=20)
@given(seed=SEEDS)
def test_ap_by_class(seed):
    truth, results = scene(seed)
    precision = pycocotools(truth, results).eval["precision"][..., 0, -1]
    expected = [
        None if class_precision.max() < 0 else class_precision.ravel().mean()
        for class_precision in np.moveaxis(precision, 2, 0)
    ]
    assert [
        class_row.ap for class_row in score(truth, results, per_class=True).per_class
    ] == expected


@pytest.mark.parametrize("iou_type", KINDS)
def test_a_workload_of_several_batches(tmp_path, monkeypatch, iou_type):
    monkeypatch.setattr(family_class(iou_type), "rows_per_group", 7)
    monkeypatch.setattr("gridrank_kernels.coco.matching._PAIRS_AT_ONCE", 50)
    folder = write_workload(tmp_path, iou_type, images=40)
    files = folder / "gt.json", folder / "model_000.json"
    expected = reference(*(json.loads(path.read_text()) for path in files), iou_type)
    for threads in ("1", "4"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        assert evaluate(*files, iou_type=iou_type).stats == expected


def test_a_condition_needs_only_its_own_rows(tmp_path):
    truth, results = scene(11, images=30)
    task, _ = task_and_rows(truth, results)
    samples = np.arange(len(task.ids))[::-2]
    (table,) = task.from_file(save(tmp_path, "dt.json", results), samples)
    members = np.isin(np.arange(len(task.ids)), samples)[np.newaxis]
    ours = stats_of(task, task.tally([(samples, table)]), members)
    assert ours == [reference(truth, results, imgIds=[int(task.ids[index]) for index in samples])]
