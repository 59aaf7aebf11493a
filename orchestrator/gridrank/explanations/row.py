"""A ranked row with what it was scored from: its ground truth and its bundles."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gridrank.bundles.parquet import read_bundle
from gridrank.errors import InputError, without_warnings
from gridrank.rank.board import Board, Entry
from gridrank.readers.arrays import flag_array
from gridrank.store.digest_cache import DigestCache
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.schema import Scoring
from gridrank.tasks.family import Batch, TaskFamily
from gridrank.tasks.registry import open_task
from gridrank_kernels import Indices


def scored_task(store: Store, journal: Journal, suite_key: str, scoring: Scoring) -> TaskFamily:
    """A stored suite's ground truth, if it still holds the labels that were scored."""
    relative = journal.ground_truths.get(suite_key)
    if relative is None:
        raise InputError("The journal does not say where its ground truth is.")
    path = store.layout.absolute(relative)
    task = open_task(scoring.task, path, scoring.options)
    if task.labels_digest(DigestCache(store.layout).files) != scoring.labels_digest:
        raise InputError(f"{path} has changed since it was scored.")
    return task


class StoredSuite:
    """A board's suite as the row `entry` was scored on it. Rows that rank together share it."""

    def __init__(self, store: Store, board: Board, entry: Entry) -> None:
        self.store, self.board, self._key = store, board, entry.listing.suite_key
        record = store.suite(self._key)
        if record is None or record.scoring is None or not entry.evaluation.bundles:
            raise InputError(
                f"{entry.label} has no predictions in the store: its scores on "
                f"{board.suite.reference} came from another evaluator. Run it in a grid."
            )
        self.scoring: Scoring = record.scoring

    @cached_property
    def task(self) -> TaskFamily:
        try:
            with without_warnings():  # the run gave them
                return scored_task(self.store, Journal(self.store.layout), self._key, self.scoring)
        except InputError as error:
            raise InputError(
                f"{self.board.suite.reference}: {error} Restore it, or run the grid again."
            ) from error


@dataclass(frozen=True, eq=False)
class StoredRow:
    suite: StoredSuite
    entry: Entry

    @property
    def has_bundles(self) -> bool:
        bundles = self.entry.evaluation.bundles.values()
        return bool(bundles) and all(map(self.suite.store.holds, bundles))

    def bundle(self, view: str) -> Path:
        store, stored = self.suite.store, self.entry.evaluation.bundles.get(view)
        if stored is not None and store.holds(stored):
            return store.layout.bundle(stored.sha256)
        row = f"The predictions of {self.entry.label} on {self.suite.board.suite.reference}"
        if store.has_dropped(stored):
            raise InputError(
                f"{row} were removed by `gridrank clean`. To make them again, delete "
                f"{store.layout.dropped} and run the grid."
            )
        raise InputError(f"{row} are not in the store. Run its grid again.")

    def batches(self, view: str, samples: Indices) -> Iterator[Batch]:
        """The checked rows of these samples, in the bundle's order."""
        task = self.suite.task
        wanted = np.zeros(len(task.ids), np.bool_)
        wanted[samples] = True
        for found, table in read_bundle(self.bundle(view), task, samples):
            if (kept := wanted[found]).all():
                yield found, table
            elif kept.any():
                yield found[kept], table.filter(flag_array(kept))
