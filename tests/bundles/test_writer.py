import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from family_cases import FAMILIES, make_case, save_rows
from gridrank.bundles import spool
from gridrank.bundles.contract import rows_from_outputs
from gridrank.bundles.parquet import canonical_order, read_bundle, write_bundle
from gridrank.bundles.validator import SubmissionValidator
from gridrank.bundles.writer import PredictionWriter
from gridrank.errors import GridrankError, InputError, PredictionSchemaError
from gridrank.tasks.registry import family_class, open_task

CUTS = st.lists(st.integers(1, 22), max_size=5, unique=True).map(sorted)


@pytest.fixture(scope="module", params=FAMILIES)
def written(request, tmp_path_factory):
    """A case, and its bundle. Row groups are small, so that batches straddle them."""
    folder = tmp_path_factory.mktemp(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(family_class(request.param), "rows_per_group", 5)
        case = make_case(request.param, folder)
        yield case, case.write(folder / "whole.parquet")


def test_what_the_writer_writes_is_accepted(written):
    case, path = written
    bundle = SubmissionValidator(case.name, case.ground_truth, options=case.options).validate(path)
    assert bundle.prediction_bundle_hash == hashlib.sha256(path.read_bytes()).hexdigest()
    assert pq.read_table(path)["scene_id"].to_pylist() == sorted(case.outputs)


@pytest.mark.long
@settings(max_examples=12)
@given(st.permutations(range(23)), CUTS, st.sampled_from([0, 20_000, 1 << 30]))
def test_order_and_batching_leave_no_trace(written, order, cuts, held_bytes):
    case, path = written
    table, ids = pq.read_table(path).take(order), sorted(case.outputs)
    with pytest.MonkeyPatch.context() as patch, case.writer(path.with_name("w.parquet")) as writer:
        patch.setattr(spool, "HELD_BYTES", held_bytes)
        for number, rows in enumerate(np.split(np.arange(23), cuts)):
            batch_ids = [ids[order[row]] for row in rows]
            if number % 2:
                writer.write_outputs(batch_ids, [case.outputs[i] for i in batch_ids])
            else:
                writer.write(table.slice(rows[0], len(rows)))
    assert writer.bundle.rows.read_bytes() == path.read_bytes()


def through_shards(task, path, shards):
    """Write each shard's batches to a file, read them back, and join them as a grid does."""
    files = []
    for number, batches in enumerate(shards):
        shard = path.with_name(f"shard{number}.parquet")
        write_bundle(shard, task, batches)
        files.append((shard, np.concatenate([samples for samples, _ in batches])))
    write_bundle(
        path, task, (b for shard, shard_ids in files for b in read_bundle(shard, task, shard_ids))
    )
    return path.read_bytes()


@settings(max_examples=12)
@given(CUTS, st.integers(1, 6))
def test_shard_and_batch_size_never_change_a_byte(written, cuts, batch_size):
    case, path = written
    task = case.open()

    def predict(samples):
        outputs = [case.outputs[task.ids[sample]] for sample in samples]
        return samples, rows_from_outputs(task, samples, outputs, "the predictor")

    shards = [
        [predict(shard[start : start + batch_size]) for start in range(0, len(shard), batch_size)]
        for shard in np.split(canonical_order(task, range(23)), cuts)
    ]
    assert through_shards(task, path.with_name("joined.parquet"), shards) == path.read_bytes()


@pytest.mark.long
@pytest.mark.parametrize("name", ["beam", "vector", "qa"])
def test_slices_do_not_move_the_pages_of_a_large_bundle(tmp_path, name):
    rng, count = np.random.default_rng(0), 70_000
    ids = pa.array(np.char.zfill(np.arange(count).astype(str), 6))
    offsets = np.append(0, np.cumsum(lengths := rng.integers(1, 20, count)))
    beams = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    vectors = pa.FixedSizeListArray.from_arrays(rng.random(count * 9), 9)
    column = {
        "beam": {"beam_rank": pa.LargeListArray.from_arrays(offsets, beams)},
        "vector": {"vector": vectors},
        "qa": {"text": ["word " * length for length in lengths]},
    }[name]
    truth = {"scene_id": ids, "beam": lengths, "vector": vectors, "answer": ids}
    task = open_task(name, save_rows(tmp_path / "truth.parquet", truth))
    with PredictionWriter(tmp_path / "w.parquet", name, task.ground_truth) as writer:
        writer.write({"scene_id": ids, **column})
    read = read_bundle(writer.bundle.rows, task, np.arange(count))
    table = pa.concat_tables(rows for _, rows in read).combine_chunks()
    parts = np.split(np.arange(count), [3, 1027, 40_001])
    shards = [[(part, table.slice(part[0], len(part)))] for part in parts]
    assert through_shards(task, tmp_path / "j.parquet", shards) == writer.bundle.rows.read_bytes()


def test_rows_may_be_frames_columns_or_records(tmp_path):
    case = make_case("vector", tmp_path, count=3)
    ids, matrix = list(case.outputs), np.array([o["vector"] for o in case.outputs.values()])
    records = [{"scene_id": i, "vector": row} for i, row in zip(ids, matrix, strict=True)]
    for rows in (records, pd.DataFrame(records), {"scene_id": np.array(ids), "vector": matrix}):
        with case.writer(tmp_path / "w.parquet") as writer:
            writer.write([])
            writer.write(rows)
        assert writer.bundle.rows.read_bytes() == case.write(tmp_path / "b.parquet").read_bytes()


def test_a_caller_may_use_its_buffer_again(tmp_path):
    case, buffer = make_case("angular", tmp_path, count=3), np.zeros(1, np.float32)
    with case.writer(tmp_path / "w.parquet") as writer:
        for number in range(3):
            buffer[0] = number
            writer.write({"scene_id": [f"s{number}"], "azimuth_deg": buffer})
    assert pq.read_table(writer.bundle.rows)["azimuth_deg"].to_pylist() == [0, 1, 2]


def test_a_refused_batch_can_be_mended_and_an_unfinished_bundle_replaces_nothing(tmp_path):
    case, path = make_case("angular", tmp_path, count=2), tmp_path / "w.parquet"
    path.write_bytes(b"earlier")
    writer = case.writer(path)
    writer.write([{"scene_id": "s0", "azimuth_deg": 1}])
    with pytest.raises(PredictionSchemaError, match="repeated scene_id 's0'"):
        writer.write({"scene_id": ["s1", "s0"], "azimuth_deg": [1, 2]})
    with pytest.raises(PredictionSchemaError, match=r"'s1': has the columns .* earlier rows"):
        writer.write([{"scene_id": "s1", "azimuth_deg": 1, "elevation_deg": 2}])
    with pytest.raises(PredictionSchemaError, match="do not make a table"):
        writer.write({"scene_id": ["s1"], "azimuth_deg": [1, 2]})
    with pytest.raises(PredictionSchemaError, match="2 outputs for 1 sample"):
        writer.write_outputs(["s1"], [{"azimuth_deg": 1}] * 2)
    with pytest.raises(PredictionSchemaError, match="missing scene_id 's1'"):
        writer.close()
    with pytest.raises(GridrankError, match="not written yet"):
        _ = writer.bundle
    assert path.read_bytes() == b"earlier"
    writer.write([{"scene_id": "s1", "azimuth_deg": 2}])
    assert pq.read_table(writer.close().rows)["azimuth_deg"].to_pylist() == [1, 2]
    with pytest.raises(GridrankError, match="is closed"):
        writer.write([{"scene_id": "s1", "azimuth_deg": 2}])
    with pytest.raises(InputError, match="a folder that exists"):
        case.writer(tmp_path / "absent" / "w.parquet")


def test_memory_does_not_hold_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "HELD_BYTES", 1 << 20)
    case, before, held = make_case("qa", tmp_path, count=200), pa.total_allocated_bytes(), []
    with case.writer(tmp_path / "w.parquet") as writer:
        for scene_id in case.outputs:
            writer.write_outputs([scene_id], [{"text": "x" * 100_000}])
            held.append(pa.total_allocated_bytes() - before)
    assert max(held) < 2 << 20 < 200 * 100_000
