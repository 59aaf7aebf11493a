"""Gather a view's stored rows: from its bundle, or from its shards and its lenders."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gridrank.bundles import contract
from gridrank.bundles.parquet import canonical_order, read_rows
from gridrank.errors import GridrankError, PredictionSchemaError
from gridrank.plan.context import Context
from gridrank.plan.plan import CheckpointCell, ScoredCell
from gridrank.plan.rows import view_rows
from gridrank.store.shards import Shards
from gridrank.tasks.family import Batch, TaskFamily
from gridrank_kernels import Indices

_MOST_LOOKS = 3


class NotPredictedError(GridrankError):
    """A shard is missing. Its own step has failed or was lost, and is what gets reported."""


class _Part(NamedTuple):
    """A file, with the prediction key that it is stored under, and the samples that it has."""

    key: str
    path: Path
    samples: Indices


class StoredRows:
    """These samples' predictions in a bundle's order, each once even where shards overlap."""

    def __init__(self, context: Context, cell: ScoredCell, view: str, samples: Indices) -> None:
        self._store, self._cell, self._view = context.store, cell, view
        self._task = context.task(cell.suite)
        self._order = canonical_order(self._task, samples)
        self.rows_by_key: Counter[str] = Counter()
        """How many rows have come from each prediction key so far."""

    def __iter__(self) -> Iterator[Batch]:
        left, self.rows_by_key = self._order, Counter()
        for looks_left in reversed(range(_MOST_LOOKS)):
            try:
                for samples, table in self._merged(left):
                    yield samples, table
                    left = left[len(samples) :]
                return
            except (NotPredictedError, PredictionSchemaError):
                # Another worker may have joined some shards into a bundle, and removed them.
                if not looks_left:
                    raise

    def _merged(self, order: Indices) -> Iterator[Batch]:
        task, parts = self._task, list[_Part]()
        part_of_sample = np.full(len(task.ids), -1)
        for part in self._parts():
            part_of_sample[part.samples[part_of_sample[part.samples] < 0]] = len(parts)
            parts.append(part)
            if part_of_sample[order].min(initial=0) >= 0:
                break
        part_of_row = part_of_sample[order]
        for sample in order[part_of_row < 0]:
            raise NotPredictedError(f"No shard holds the sample {task.ids[sample]!r}.")
        readers = [_Reader(task, p.path, order[part_of_row == n]) for n, p in enumerate(parts)]
        for start in range(0, len(order), task.rows_per_group):
            group = slice(start, start + task.rows_per_group)
            counts = list(zip(*np.unique(part_of_row[group], return_counts=True), strict=True))
            table = _joined(task, [b for number, n in counts for b in readers[number].take(n)])
            if (np.diff(part_of_row[group]) < 0).any():
                table = table.take(np.argsort(np.argsort(part_of_row[group], kind="stable")))
            for number, count in counts:
                self.rows_by_key[parts[number].key] += int(count)
            yield order[group], table

    def _parts(self) -> Iterator[_Part]:
        store, cell = self._store, self._cell
        key = cell.listing.prediction_keys[self._view]
        if bundle := store.sound_bundle(key):
            yield _Part(key, store.layout.bundle(bundle.sha256), self._order)
        if not isinstance(cell, CheckpointCell):
            return
        rows = view_rows(cell.suite, self._view)
        for shard in Shards(store.layout, key).sound():
            yield _Part(key, shard.path, rows.samples[rows.in_shard(shard)])
        for lender in cell.lenders.get(self._view, ()):
            if bundle := store.sound_bundle(lender.key):
                path = store.layout.bundle(bundle.sha256)
                yield _Part(lender.key, path, rows.samples[lender.overlap.ours])
            for shard in Shards(store.layout, lender.key).sound():
                yield _Part(lender.key, shard.path, rows.samples[rows.in_lent_shard(shard, lender)])


def _joined(task: TaskFamily, batches: list[Batch]) -> pa.Table:
    for samples, table in batches:
        with contract.naming_rows(task, samples, "The predictions"):
            contract.check_same_columns(table, batches[0][1].column_names)
    return pa.concat_tables(table for _, table in batches)


class _Reader:
    """Gives a file's rows for these samples. It is open only from the first of them to the last."""

    def __init__(self, task: TaskFamily, path: Path, samples: Indices) -> None:
        self._batches, self._left = read_rows(path, task, samples), len(samples)
        self._rest: Batch | None = None

    def take(self, count: int) -> Iterator[Batch]:
        self._left -= count
        while count:
            samples, table = self._rest or next(self._batches)
            self._rest = (samples[count:], table.slice(count)) if count < len(samples) else None
            yield samples[:count], table.slice(0, count)
            count -= min(count, len(samples))
        if not self._left:
            self._batches.close()
