"""The rows of a view's bundle, and which of them are stored."""

import functools
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gridrank.plan.plan import Lender, Rows, ScoredSuite
from gridrank.store.folder import Store
from gridrank.store.schema import samples_of
from gridrank.store.shards import Shard, Shards
from gridrank_kernels import Indices

Mask = NDArray[np.bool_]


class ViewRows:
    """Numbers a view's samples in the order of its bundle, which is by id."""

    def __init__(self, samples: Indices, ids: list[str]) -> None:
        self.samples, self.ids = samples, ids

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def row_by_id(self) -> dict[str, int]:
        return {sample_id: row for row, sample_id in enumerate(self.ids)}

    def of_samples(self, samples: Indices) -> Mask:
        return np.isin(self.samples, samples)

    def in_shard(self, shard: Shard) -> Indices:
        if not shard.is_sparse:
            return np.arange(shard.start, min(shard.stop, len(self)))
        return self._of_ids(shard.ids())

    def in_lent_shard(self, shard: Shard, lender: Lender) -> Indices:
        """A lender numbers its rows in its own way, and some may be of other inputs than ours."""
        return np.intersect1d(self._of_ids(shard.ids()), lender.overlap.ours, assume_unique=True)

    def held(self, shards: Shards, start: int = 0, stop: int | None = None) -> Mask:
        """The rows that these shards hold. It is complete only from `start` up to `stop`."""
        held = np.zeros(len(self), dtype=np.bool_)
        for shard in shards.sound(start, stop):
            held[self.in_shard(shard)] = True
        return held

    def lent(self, store: Store, lender: Lender) -> Indices:
        """The rows that the lender can give now."""
        # Shards are deleted after their bundle is stored, so in this order one of them is found.
        shards = Shards(store.layout, lender.key).sound()
        found = [self.in_lent_shard(shard, lender) for shard in shards]
        if store.bundle(lender.key):
            return lender.overlap.ours
        return np.concatenate([np.empty(0, dtype=np.int64), *found])

    def _of_ids(self, ids: list[str]) -> Indices:
        rows = map(self.row_by_id.get, ids)
        return np.array([row for row in rows if row is not None], dtype=np.int64)


def view_rows(suite: ScoredSuite, view: str) -> ViewRows:
    """Views with the same samples get the same object. A checkpoint must run on the suite."""
    return _rows_by_view(suite)[view]


@functools.lru_cache(32)
def _rows_by_view(suite: ScoredSuite) -> dict[str, ViewRows]:
    found, by_samples = {}, dict[bytes, ViewRows]()
    for view, conditions in suite.scoring.views().items():
        samples = samples_of(conditions)
        if (known := samples.tobytes()) not in by_samples:
            files = suite.files_of(view)
            order = sorted(samples.tolist(), key=lambda sample: files[sample].id)
            ids = [files[sample].id for sample in order]
            by_samples[known] = ViewRows(np.array(order, dtype=np.int64), ids)
        found[view] = by_samples[known]
    return found


def compact(rows: Rows) -> Rows:
    """Most steps have rows without gaps, which a plan keeps as two numbers."""
    if isinstance(rows, range):
        return rows
    start, stop = int(rows[0]), int(rows[-1]) + 1
    return range(start, stop) if stop - start == len(rows) else rows


def common_rows(rows: Rows, others: Rows) -> Rows:
    if isinstance(others, range):
        rows, others = others, rows
    if not isinstance(rows, range):
        return np.intersect1d(rows, others, assume_unique=True)
    if isinstance(others, range):
        return range(max(rows.start, others.start), min(rows.stop, others.stop))
    return others[slice(*np.searchsorted(others, [rows.start, rows.stop]))]
