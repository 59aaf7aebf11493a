"""Read any bundle through the contract, and write ours in canonical bytes."""

import io
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gridrank.bundles import contract
from gridrank.errors import PredictionSchemaError, some
from gridrank.readers.arrays import text_array
from gridrank.readers.parquet import is_parquet, open_parquet, with_range_index
from gridrank.tasks.family import ID_COLUMN, Batch, TaskFamily
from gridrank_kernels import Indices

is_bundle = is_parquet


def canonical_order(task: TaskFamily, samples: Iterable[int]) -> Indices:
    """The samples in the order of a bundle's rows: by `scene_id`, as text."""
    return np.array(sorted(map(int, samples), key=task.ids.__getitem__), dtype=np.int64)


def read_bundle(
    path: Path, task: TaskFamily, needed: Indices, source: object = None
) -> Iterator[Batch]:
    """Checked rows, a group at a time. `source` is what messages call the file."""
    source = source or path
    # Room to spare, so that a few surplus rows are named rather than counted.
    with open_parquet(path, 2 * len(task.ids) + 1000, source, PredictionSchemaError) as file:
        ids = with_range_index(file.read([ID_COLUMN], use_threads=False), ID_COLUMN)
        if ids.column_names != [ID_COLUMN]:
            names = file.schema_arrow.names
            raise PredictionSchemaError(
                f"{source}: needs one {ID_COLUMN} column, and has {some(names, 8)}."
            )
        samples = contract.locate(task, ids[ID_COLUMN].to_pylist(), source)
        contract.check_coverage(task, samples, needed, source)
        start = 0
        for batch in file.iter_batches(task.rows_per_group, use_threads=False):
            batch_samples = samples[start : start + len(batch)]
            start += len(batch)
            if len(batch_samples) < len(batch):
                break
            batch.validate(full=True)  # Parquet's reader lets text through that is not UTF-8
            table = pa.Table.from_batches([batch])
            yield batch_samples, contract.conform(task, batch_samples, table, source)
        if start != len(samples):
            raise pa.ArrowInvalid("its columns differ in length")


def read_rows(path: Path, task: TaskFamily, samples: Indices) -> Generator[Batch, None, None]:
    """These samples' checked rows, in canonical order, from a file of ours that may hold others."""
    wanted, done = {task.ids[sample] for sample in samples.tolist()}, 0
    with open_parquet(path, sys.maxsize, path, PredictionSchemaError) as file:
        for batch in file.iter_batches(task.rows_per_group, use_threads=False):
            ids = batch[ID_COLUMN].to_pylist()
            kept = [row for row, sample_id in enumerate(ids) if sample_id in wanted]
            found, done = samples[done : done + len(kept)], done + len(kept)
            if [ids[row] for row in kept] != [task.ids[sample] for sample in found.tolist()]:
                break
            if kept:
                table = pa.Table.from_batches([batch.take(kept) if len(kept) < len(ids) else batch])
                yield found, contract.conform(task, found, table, path)
        else:
            if done == len(samples):
                return
    raise PredictionSchemaError(f"{path}: does not hold the rows that it should. Delete it.")


def write_bundle(path: Path, task: TaskFamily, batches: Iterable[Batch]) -> None:
    """Write checked rows that come in canonical order. The bytes do not depend on the batching."""
    with ExitStack() as stack:
        stream, writer = stack.enter_context(path.open("wb")), None
        for group in _regrouped(task, batches):
            writer = writer or stack.enter_context(_writer(stream, group.schema))
            writer.write_table(group, row_group_size=len(group))
        if writer is None:
            _writer(stream, task.schema.insert(0, pa.field(ID_COLUMN, pa.string()))).close()


def size_of_first_row(path: Path) -> int:
    """The bytes that this bundle would have with only its first row."""
    with open_parquet(path, sys.maxsize, path, PredictionSchemaError) as file:
        row, stream = next(file.iter_batches(1, use_threads=False)), io.BytesIO()
        with _writer(stream, row.schema) as writer:
            writer.write_batch(row)
    return stream.tell()


def _writer(stream: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        stream,
        schema,
        version="2.6",
        compression="lz4",  # Parquet's LZ4_RAW: as small as snappy, and read in half the time
        use_dictionary=False,
        write_statistics=False,
    )


def _regrouped(task: TaskFamily, batches: Iterable[Batch]) -> Iterator[pa.Table]:
    size = task.rows_per_group
    held: list[pa.Table] = []
    rows, columns = 0, None
    for samples, table in batches:
        if not len(samples):
            continue
        columns = columns or table.column_names
        with contract.naming_rows(task, samples, "The predictions"):
            contract.check_same_columns(table, columns)
        ids = text_array([task.ids[sample] for sample in samples.tolist()])
        held.append(table.add_column(0, ID_COLUMN, ids))
        rows += len(table)
        while rows >= size:
            joined = pa.concat_tables(held)
            yield joined.slice(0, size).combine_chunks()
            held, rows = [joined.slice(size)], rows - size
    if rows:
        yield pa.concat_tables(held).combine_chunks()
