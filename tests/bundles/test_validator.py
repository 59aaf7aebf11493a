"""Every rejection is made by the validator and the writer alike, in the same words."""

import dataclasses
import hashlib
import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from family_cases import save_records, save_rows, scores
from gridrank.api.submit import Submission
from gridrank.bundles.bundle import PredictionBundle
from gridrank.bundles.validator import SubmissionValidator
from gridrank.bundles.writer import PredictionWriter
from gridrank.errors import PredictionSchemaError
from gridrank.tasks.registry import open_task
from support import gridrank

IDS = ["1", "2", "3"]
GOOD = {"scene_id": IDS, "p_a": [1.0, 0.25, 0.1], "p_b": [0.0, 0.75, 0.9]}


@pytest.fixture
def truth(tmp_path):
    """One table that serves every family."""
    shared = {"azimuth_deg": 5, "beam": 0, "vector": [1, 2], "answer": "x", "caption": "x"}
    rows = [{"scene_id": i, "label": label, **shared} for i, label in zip(IDS, "aab", strict=True)]
    return save_records(tmp_path / "truth.jsonl", rows)


def without(name):
    return {key: column for key, column in GOOD.items() if key != name}


def rows(**columns):
    return {"scene_id": IDS, **columns}


REJECTIONS = [
    (
        "E_ID_FP",
        {k: v[:2] for k, v in GOOD.items()},
        "2 rows for a split of 3; missing scene_id '3'",
    ),
    ("E_ID_FP", {k: [*v, v[0]] for k, v in GOOD.items()}, "repeated scene_id '1'"),
    ("E_ID_FP", GOOD | {"scene_id": ["1", "2", "02"]}, "repeated scene_id '2'"),
    ("E_ID_FP", GOOD | {"scene_id": ["1", "2", "9"]}, "unknown scene_id '9'"),
    ("E_ID_FP", GOOD | {"scene_id": ["1", None, "3"]}, "scene_id is null or not an id in row 1"),
    ("E_ID_FP", GOOD | {"scene_id": [1.0, 2.5, 3.0]}, "not an id in row 1"),
    ("E_ID_FP", without("scene_id"), "one scene_id column"),
    ("E_ID_FP", without("p_b"), "wrong columns for classification: missing 'p_b'"),
    ("E_ID_FP", GOOD | {"p_c": [0.0] * 3}, "unexpected 'p_c'"),
    ("E_ID_FP", GOOD | {"label": [*"aab"]}, "unexpected 'label'"),
    ("E_ID_FP", GOOD | {"p_b": [0.0, 0.749, 0.9]}, "'2': the probabilities sum to 0.999"),
    ("E_ID_FP", rows(p_a=[2.0, 1, 1], p_b=[-1.0, 0, 0]), "'1': a probability is -1"),
    ("E_ID_FP", GOOD | {"p_b": [0.0, None, 0.9]}, "'2': p_b holds a null"),
    ("E_ID_FP", GOOD | {"p_b": [math.nan, 0.75, math.nan]}, "'1', '3': p_b holds a null, NaN"),
    ("E_ID_FP", GOOD | {"p_b": ["0", "0.75", "0.9"]}, "p_b has the type string"),
    ("E_LOC_AOA", GOOD, "wrong columns for angular: missing 'azimuth_deg'"),
    ("E_LOC_AOA", rows(azimuth_deg=[0, 1, math.inf]), "'3': azimuth_deg holds"),
    ("E_LOC_AOA", rows(azimuth_deg=[0, 1e300, 1]), "'2': azimuth_deg holds"),
    ("E_LOC_AOA", rows(azimuth_deg=[True] * 3), "has the type bool"),
    ("E_LOC_AOA", rows(azimuth_deg=[[1.0]] * 3), "azimuth_deg cannot be read"),
    ("E_LOC_AOA", rows(azimuth_deg=[1.0] * 3, elevation_deg=[None] * 3), "elevation_deg holds"),
    ("E_CH_BEAM", rows(beam_rank=[[0], None, [1]]), "'2': beam_rank holds a null"),
    ("E_CH_CSI", rows(vector=[[1.0, 2], [1, 2, 3], [1, 2]]), "'2': vector has width 3.*to 2"),
    ("E_CH_CSI", rows(vector=pa.array([[1]] * 3, pa.list_(pa.float32(), 1))), "has width 1"),
    ("E_CH_CSI", rows(vector=[[1, 2], [1, 2], [1, math.nan]]), "'3': vector holds"),
    ("E_CH_CSI", rows(vector=[[1, None], [1, 2], [1, 2]]), "'1': vector holds"),
    ("E_S2T_QA", rows(text=["x", None, "x"]), "'2': text holds a null"),
    ("E_S2T_CAP", rows(text=[1, 2, 3]), "text has the type int64"),
]


@pytest.mark.parametrize(("task", "columns", "message"), REJECTIONS, ids=[r[2] for r in REJECTIONS])
def test_rejections_name_the_file_and_the_rows(tmp_path, truth, task, columns, message):
    bundle = save_rows(tmp_path / "theirs.parquet", columns)
    with pytest.raises(PredictionSchemaError, match=f"theirs.parquet.*{message}"):
        SubmissionValidator(task, truth).validate(bundle)
    with (
        pytest.raises(PredictionSchemaError, match=f"ours.parquet.*{message}"),
        PredictionWriter(tmp_path / "ours.parquet", task, truth) as writer,
    ):
        writer.write(columns)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["theirs.parquet", "truth.jsonl"]


def frame():
    return pd.DataFrame(GOOD)


HARMLESS = {
    "row order": lambda: pa.table(GOOD).take([2, 0, 1]),
    "column order": lambda: pa.table(dict(reversed(GOOD.items()))),
    "float32 rounding": lambda: pa.table(GOOD | {k: np.float32(GOOD[k]) for k in ("p_a", "p_b")}),
    "integer ids": lambda: pa.table(GOOD | {"scene_id": [1, 2, 3]}),
    "float ids": lambda: pa.table(GOOD | {"scene_id": [1.0, 2.0, 3.0]}),
    "dictionary ids": lambda: pa.table(GOOD | {"scene_id": pa.array(IDS).dictionary_encode()}),
    "large strings": lambda: pa.table(GOOD | {"scene_id": pa.array(IDS, pa.large_string())}),
    "pandas index": lambda: pa.table(frame().iloc[[2, 0, 1]]),
    "named pandas index": lambda: pa.table(frame().iloc[[2, 0, 1]].rename_axis("row")),
    "reset pandas index": lambda: pa.table(frame().reset_index()),
    "ids as the index": lambda: pa.table(frame().set_index("scene_id")),
    "ids as a range": lambda: pa.table(
        frame()[["p_a", "p_b"]].set_axis(pd.RangeIndex(1, 4, name="scene_id"))
    ),
    "damaged pandas note": lambda: pa.table(GOOD, metadata={"pandas": "{"}),
}


@pytest.mark.parametrize("make", HARMLESS.values(), ids=HARMLESS)
def test_harmless_differences_pass_and_score_the_same(tmp_path, truth, make):
    task, path = open_task("classification", truth), tmp_path / "theirs.parquet"
    pq.write_table(make(), path, row_group_size=2, compression="zstd")
    bundle = SubmissionValidator("E-ID-FP", truth).validate(path)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    assert bundle == PredictionBundle("E-ID-FP", "HOLDOUT", path, digest)
    assert scores(task, path) == scores(task, save_rows(tmp_path / "clean.parquet", GOOD))
    hashes = set()
    for outputs in (make(), GOOD):
        with PredictionWriter(tmp_path / "ours.parquet", "E-ID-FP", truth) as writer:
            writer.write(outputs)
        hashes.add(writer.bundle.prediction_bundle_hash)
    assert len(hashes) == 1


def test_a_bundle_must_be_what_it_claims(tmp_path, truth):
    bundle = PredictionBundle.from_file(save_rows(tmp_path / "b.parquet", GOOD), "E_ID_FP")
    for task in ("E-ID-FP", "classification"):
        assert SubmissionValidator(task, truth).validate(bundle) is bundle
    for task in ("E-ID-AMC", "angular"):
        with pytest.raises(PredictionSchemaError, match="is for the task 'E_ID_FP'"):
            SubmissionValidator(task, truth).validate(bundle)
    altered = dataclasses.replace(bundle, prediction_bundle_hash="0" * 64)
    with pytest.raises(PredictionSchemaError, match="has changed since it was hashed"):
        SubmissionValidator("E_ID_FP", truth).validate(altered)


def test_files_that_are_no_bundle_are_named(tmp_path, truth):
    validator = SubmissionValidator("classification", truth)
    for path, message in ((truth, "as Parquet"), (tmp_path, "directory"), ("absent", "No such")):
        with pytest.raises(PredictionSchemaError, match=message):
            validator.validate(path)
    table = pa.table(GOOD)
    pq.write_table(table.append_column("p_a", table["p_a"]), tmp_path / "twice.parquet")
    with pytest.raises(PredictionSchemaError, match="a column is repeated"):
        validator.validate(tmp_path / "twice.parquet")
    with pytest.raises(PredictionSchemaError, match="0 rows for a split of 3"):
        validator.validate(save_rows(tmp_path / "empty.parquet", table.slice(0, 0)))


def test_text_that_is_not_utf8_is_refused(tmp_path, truth):
    text = pa.array([b"\xff"] * 3).view(pa.string())
    with pytest.raises(PredictionSchemaError, match="UTF8"):
        SubmissionValidator("qa", truth).validate(
            save_rows(tmp_path / "b.parquet", rows(text=text))
        )


@pytest.mark.parametrize(
    ("task", "columns"), [("E_ID_FP", GOOD), ("beam", rows(beam_rank=[[0, 1], [1], [2, 0]]))]
)
def test_a_damaged_file_is_refused_or_scored_and_never_crashes(tmp_path, truth, task, columns):
    path = save_rows(tmp_path / "b.parquet", columns)
    data, family, rng = path.read_bytes(), open_task(task, truth), np.random.default_rng(0)
    refused = 0
    for _ in range(400):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            assert 0 <= next(iter(scores(family, path).values())) <= 1
        except PredictionSchemaError:
            refused += 1
    assert refused > 100


def test_the_command_prints_the_hash_or_the_reason(tmp_path, truth):
    path = save_rows(tmp_path / "b.parquet", GOOD | {"p_c": [0.0] * 3})
    command = ("bundle", "validate", path, "--task", "E-ID-AMC", "--ground-truth", truth)
    assert "unexpected 'p_c'" in gridrank(*command, code=2).stderr
    expected = f"valid: 3 rows, sha256 {hashlib.sha256(path.read_bytes()).hexdigest()}\n"
    assert gridrank(*command, "--option", "classes=[a, b, c]").stdout == expected
    (tmp_path / "options.yaml").write_text("other_classes: drop")
    assert gridrank(*command, "--options", tmp_path / "options.yaml").stdout == expected
    assert "KEY=VALUE" in gridrank(*command, "--option", "classes", code=2).stderr


@pytest.mark.long
def test_a_submission_names_samples_as_each_conditions_own_labels_do(tmp_path):
    (tmp_path / "truth").mkdir()
    listed = []
    for condition, angle in {"day": 10, "night": 11}.items():
        (tmp_path / f"truth/{condition}.csv").write_text(f"scene_id,azimuth_deg\na,{angle}\n")
        predicted = pa.table({"scene_id": ["a"], "azimuth_deg": [14.0]})
        pq.write_table(predicted, tmp_path / f"{condition}.parquet")
        listed += [{"task_id": "angular", "rows": f"{condition}.parquet", "condition": condition}]
    suite = {"task": "angular", "ground_truth": "truth/{condition}.csv"}
    (tmp_path / "grid.yaml").write_text(json.dumps({"store": "store", "suites": {"aoa": suite}}))
    (tmp_path / "team.json").write_text(json.dumps({"model": "team", "bundles": listed}))

    (row,) = Submission(tmp_path / "team.json").score(tmp_path / "grid.yaml")

    assert row.value == (4 + 3) / 2
