"""Read predictions from a file of either kind: a bundle, or the field's own format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from gridrank.bundles.contract import conform, rows_from_file
from gridrank.bundles.parquet import is_bundle, read_bundle
from gridrank.errors import InputError
from gridrank.tasks.family import Batch, TaskFamily
from gridrank.tasks.joined import own_part
from gridrank.tasks.table import TableFamily
from gridrank_kernels import Indices


def read_predictions(
    path: Path, task: TaskFamily, samples: Indices, column: str | None = None
) -> Iterator[Batch]:
    """Checked rows for `samples`, in their order, from a bundle or the field's own format."""
    part, start = own_part(task, samples)
    if part is not task:
        for rows, table in read_predictions(path, part, samples - start, column):
            yield rows + start, table
    elif column:
        if not isinstance(task, TableFamily):
            raise InputError(f"{path}: one column cannot hold {task.name} predictions. Drop the #.")
        yield (
            samples,
            conform(task, samples, task.from_column(path, column, samples), f"{path}#{column}"),
        )
    elif is_bundle(path):
        yield in_order(task, list(read_bundle(path, task, samples)), samples)
    else:
        yield from rows_from_file(task, samples, path)


def in_order(task: TaskFamily, batches: Sequence[Batch], order: Indices) -> Batch:
    """The batches as one, with the rows of the samples in `order`."""
    found = np.concatenate([samples for samples, _ in batches])
    rows = np.empty(len(task.ids), dtype=np.int64)
    rows[found] = np.arange(len(found))
    return order, pa.concat_tables(table for _, table in batches).take(rows[order])
