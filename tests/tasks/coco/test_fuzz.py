"""Damaged input gives the right answer or a clear refusal, and no loop leaves its arrays."""

import contextlib
import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coco_support import scene, score
from gridrank.errors import InputError
from gridrank.tasks.coco import segmentations
from gridrank_kernels.coco import masks
from gridrank_kernels.coco.columns import Encoded
from gridrank_kernels.coco.scanning import scan

SEEDS = st.integers(0, 2**32)
NUMBERS = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.floats(0, 2000, width=32).map(repr),
    st.from_regex(r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,24})?([eE][+-]?[0-9]{1,2})?", fullmatch=True),
)
ODD = [None, True, -1, 0, 1.5, 2**31, 10**30, 1e308, -1e308, float("nan"), "", "7", "é", [], {}]
ODD += [[1], [[1, 2, 3]], [[1e9, 0, 0, 1e9, 5, 5]], {"size": [9, 9], "counts": "o" * 20}]


def scanned_scores(numbers):
    records = (
        f'{{"image_id":1,"category_id":1,"other":"{"x" * 40}","score":{n}}}' for n in numbers
    )
    return scan(f"[{','.join(records)}]".encode(), 0, False).scores


@settings(max_examples=200)
@given(st.lists(NUMBERS, max_size=10))
def test_the_scanner_reads_the_nearest_double(numbers):
    assert scanned_scores(numbers).tobytes() == np.array(list(map(float, numbers))).tobytes()


def test_the_scanner_on_long_numbers_and_near_ties():
    rng = np.random.default_rng(0)
    values = (10 ** rng.uniform(-6, 17, 20_000)).tolist()
    ties = [(Decimal(v) + Decimal(np.nextafter(v, np.inf))) / 2 for v in values]
    numbers = [*map(repr, values), *(f"{tie:.18g}" for tie in ties), "9007199254740993"]
    assert scanned_scores(numbers).tolist() == list(map(float, numbers))


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.none() | st.text('ab"\\,}é', max_size=3)), min_size=1)
)
def test_the_scanner_keeps_each_results_file_name(pairs):
    records = [
        {"image_id": i, "file_name": name, "category_id": 1, "score": 1} for i, name in pairs
    ]
    distinct, places = scan(json.dumps(records).encode(), 0, False).file_names
    assert [(distinct[n][0], json.loads(distinct[n][1])) for n in places] == pairs


@settings(max_examples=40)
@given(seed=SEEDS, iou_type=st.sampled_from(["bbox", "segm", "keypoints"]))
def test_what_the_scanner_accepts_is_what_json_says(seed, iou_type):
    rng = np.random.default_rng(seed)
    results = scene(seed, iou_type, boxed=True, keypoints=2)[1][:3]
    text = json.dumps(results, indent=[None, 1][seed % 2], sort_keys=seed % 3 == 0).encode()
    settings = 2 * (iou_type == "keypoints"), iou_type == "segm"
    assert scan(text, *settings) is not None
    for _ in range(150):
        position = rng.integers(len(text))
        patch = bytes(rng.choice(list(b'{}[],:"\\ -+.e019\0n'), rng.integers(3)).tolist())
        damaged = text[:position] + patch + text[position + rng.choice([0, 1, 2, len(text)]) :]
        if (found := scan(damaged, *settings)) is None:
            continue
        records = json.loads(damaged)
        assert found.image_ids.tolist() == [record["image_id"] for record in records]
        assert found.category_ids.tolist() == [record["category_id"] for record in records]
        assert found.scores.tolist() == [float(record["score"]) for record in records]
        if found.boxes is not None:
            assert found.boxes.tolist() == [list(map(float, record["bbox"])) for record in records]
        if iou_type == "keypoints":
            assert found.points.tolist() == [
                list(map(float, record["keypoints"])) for record in records
            ]
        if iou_type == "segm":
            expected = segmentations.join([record["segmentation"]["counts"] for record in records])
            assert all(map(np.array_equal, found.masks, expected))
            assert found.mask_sizes.tolist() == [
                record["segmentation"]["size"] for record in records
            ]


def test_the_scanner_passes_over_other_fields():
    extra = {"name": 'a "}" \\', "nested": [{"score": [1, "]"]}, None], "segmentation": [[1, 2]]}
    text = json.dumps([extra | {"image_id": 3, "category_id": 4, "score": 0.5} | {"z": True}])
    assert scan(text.encode(), 0, False).scores.tolist() == [0.5]


def plain_runs(text):
    """The codec's definition on Python's integers, or None for broken text."""
    runs, digits = [], []
    for code in text:
        if not 48 <= code < 112 or len(digits) == 7:
            return None
        digits.append((code - 48) % 32)
        if code < 80:
            value = sum(digit * 32**place for place, digit in enumerate(digits))
            value -= 32 ** len(digits) * (digits[-1] >= 16)
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            digits = []
    return None if digits or min(runs, default=0) < 0 else runs


@settings(max_examples=400)
@given(st.binary(max_size=8) | st.lists(st.sampled_from(b"0123:?NOPQRao"), max_size=12).map(bytes))
def test_only_sound_run_lengths_are_measured(text):
    encoded = Encoded(np.array([0, len(text)]), np.frombuffer(text, np.uint8))
    runs = plain_runs(text)
    pixels = 100 if runs is None else sum(runs)
    assert masks.measure(encoded, np.array([pixels]))[0] == (
        -1 if runs is None else sum(runs[1::2])
    )
    assert masks.measure(encoded, np.array([pixels + 1]))[0] == -1


def damage(document, rng):
    """Replace or remove one value, at any depth."""
    while True:
        key = list(document) if isinstance(document, dict) else range(len(document))
        key = key[rng.integers(len(key))]
        if not isinstance(document[key], dict | list) or not document[key] or rng.random() < 0.15:
            break
        document = document[key]
    if rng.random() < 0.2:
        del document[key]
    elif isinstance(document[key], str) and rng.random() < 0.5:
        position = rng.integers(len(document[key]) + 1)
        document[key] = (
            document[key][:position] + chr(rng.integers(40, 120)) + document[key][position + 1 :]
        )
    else:
        document[key] = json.loads(json.dumps(ODD[rng.integers(len(ODD))]))


@pytest.mark.long
@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 300)))
@given(seed=SEEDS, iou_type=st.sampled_from(["bbox", "segm", "boundary", "keypoints"]))
def test_damaged_documents_are_scored_or_refused(seed, iou_type):
    rng = np.random.default_rng(seed)
    truth, results = scene(seed, iou_type, boxed=rng.random() < 0.5, images=2)
    damage([truth, truth["annotations"] or truth, results][rng.integers(3)], rng)
    with contextlib.suppress(InputError):
        assert all(
            value == -1 or 0 <= value <= 1 for value in score(truth, results, iou_type).stats
        )


@pytest.mark.long
def test_all_of_this_again_with_every_index_checked():
    files = __file__, Path(__file__).parents[2] / "coco_kernels/test_kernels.py"
    options = ["-q", "-x", "-p", "no:cacheprovider", "-k", "not every_index and not real"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *files],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:]
