"""Read any bundle through the contract, and write ours in canonical bytes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gridrank.bundles.contract import ID_COLUMN, check_coverage, conform, locate
from gridrank.errors import PredictionSchemaError, some
from gridrank.files import limits
from gridrank.tasks.family import Batch, TaskFamily
from gridrank_kernels import Indices


def is_bundle(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def canonical_order(task: TaskFamily, samples: Iterable[int]) -> Indices:
    """A bundle's rows are sorted by `scene_id`, as text."""
    return np.array(sorted(samples, key=task.ids.__getitem__), dtype=np.int64)


def read_bundle(
    path: Path, task: TaskFamily, needed: Indices, source: object = None
) -> Iterator[Batch]:
    """Checked rows, a group at a time. `source` is what messages call the file."""
    source = source or path
    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=limits.MIB) as file:
            _check_claims(file, path, task, source)
            ids = file.read([ID_COLUMN], use_threads=False)[ID_COLUMN].to_pylist()
            samples = locate(task, ids, source)
            check_coverage(task, samples, needed, source)
            start = 0
            for batch in file.iter_batches(task.rows_per_group, use_threads=False):
                own = samples[start : start + len(batch)]
                start += len(batch)
                yield own, conform(task, own, pa.Table.from_batches([batch]), source)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise PredictionSchemaError(
            f"{source}: cannot be read as Parquet ({str(error).strip()}). Is the file complete?"
        ) from error


def write_bundle(path: Path, task: TaskFamily, batches: Iterable[Batch]) -> None:
    """Write conformed rows that come in canonical order. Their batching leaves no trace."""
    writer = None
    try:
        for group in _regrouped(task, batches):
            writer = writer or pq.ParquetWriter(
                path,
                group.schema,
                version="2.6",
                compression="snappy",
                use_dictionary=False,
                write_statistics=False,
            )
            writer.write_table(group, row_group_size=len(group))
    finally:
        if writer is not None:
            writer.close()


def _regrouped(task: TaskFamily, batches: Iterable[Batch]) -> Iterator[pa.Table]:
    size = task.rows_per_group
    held: list[pa.Table] = []
    rows, columns = 0, None
    for samples, table in batches:
        columns = columns or table.column_names
        if table.column_names != columns:
            raise PredictionSchemaError(
                f"{ID_COLUMN} {task.ids[samples[0]]!r} has the columns {some(table.column_names)}, "
                f"and earlier rows have {some(columns)}. Give every sample the same outputs."
            )
        ids = pa.array([task.ids[sample] for sample in samples], pa.string())
        held.append(table.add_column(0, ID_COLUMN, ids))
        rows += len(table)
        while rows >= size:
            joined = pa.concat_tables(held)
            yield joined.slice(0, size).combine_chunks()
            held, rows = [joined.slice(size)], rows - size
    if rows:
        yield pa.concat_tables(held).combine_chunks()


def _check_claims(file: pq.ParquetFile, path: Path, task: TaskFamily, source: object) -> None:
    """Refuse from the footer alone what would be too large to read."""
    if file.schema_arrow.names.count(ID_COLUMN) != 1:
        raise PredictionSchemaError(
            f"{source}: needs one {ID_COLUMN} column, and has {some(file.schema_arrow.names, 8)}."
        )
    footer = file.metadata
    if footer.num_rows > 2 * len(task.ids) + 1000:
        raise PredictionSchemaError(
            f"{source}: {footer.num_rows:,} rows for {len(task.ids):,} samples. "
            "Give each sample one row."
        )
    # Runs of equal values pack to nothing, so their number says more than their bytes do.
    limit = 8 * limits.unpack_limit(path.stat().st_size)
    for group in map(footer.row_group, range(footer.num_row_groups)):
        values = sum(group.column(column).num_values for column in range(group.num_columns))
        if max(group.total_byte_size, 8 * values) > limit:
            raise PredictionSchemaError(
                f"{source}: a row group unpacks to over {limit:,} bytes, the limit for a file of "
                "its size. If it is genuine, write it without compression."
            )
