"""Find the rows that nothing has predicted, each once however many cells need it."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gridrank.plan.plan import Cell, CheckpointCell, Round, Rows
from gridrank.plan.rows import Mask, ViewRows, compact, view_rows
from gridrank.store.folder import Store
from gridrank.store.shards import Shards
from gridrank_kernels import Indices

TRIAL_BATCHES = 4
"""The least in a trial's shard, so that a worker times more than its first batch."""


class Missing(NamedTuple):
    """Rows of the first cell's view. The other cells need them too."""

    cells: list[CheckpointCell]
    view: str
    rows: Rows

    @property
    def cell(self) -> CheckpointCell:
        return self.cells[0]

    @property
    def least_rows(self) -> int:
        """The fewest that a shard should have."""
        return self.cell.setup.batch_size * (TRIAL_BATCHES if self.cell.suite.entry.trial else 1)


@dataclass
class _Bundle:
    """A bundle that is not stored yet."""

    view: str
    cells: list[CheckpointCell] = field(default_factory=list)
    to_predict: Rows = range(0)
    borrowers: list[tuple[list[CheckpointCell], Indices]] = field(default_factory=list)
    """Other bundles' cells, with those of our rows that they wait for."""

    def parts(self) -> Iterator[Missing]:
        """Split by who waits for them, so that a bad sample fails only the cells that have it."""
        parts = [(self.cells, self.to_predict)]
        for cells, lent in self.borrowers:
            parts = [
                (waiting, compact(np.asarray(rows)[chosen]))
                for earlier, rows in parts
                for is_lent in [np.isin(rows, lent)]
                for waiting, chosen in [(_both(earlier, cells), is_lent), (earlier, ~is_lent)]
                if chosen.any()
            ]
        return (Missing(cells, self.view, rows) for cells, rows in parts if len(rows))


def missing_rows(
    cells: Sequence[CheckpointCell], rounds: Mapping[Cell, Round], store: Store
) -> list[Missing]:
    """A cell in `rounds` needs only the samples and views of its round."""
    bundles: dict[str, _Bundle] = {}
    for cell in cells:
        for view, key in cell.listing.prediction_keys.items():
            if cell not in rounds or view in rounds[cell].views:
                bundles.setdefault(key, _Bundle(view)).cells.append(cell)
    in_round, rows_by_pattern = functools.cache(_in_round), dict[bytes, Rows]()
    for key, bundle in bundles.items():
        if store.bundle(key):
            continue
        cell = bundle.cells[0]
        rows = view_rows(cell.suite, bundle.view)
        missing = ~rows.held(Shards(store.layout, key))
        if all(c in rounds and not c.setup.needs_whole_views for c in bundle.cells):
            wanted = [in_round(view_rows(c.suite, bundle.view), rounds[c]) for c in bundle.cells]
            missing &= np.logical_or.reduce(wanted)
        lenders = cell.lenders.get(bundle.view, ())
        for lender in lenders:
            missing[rows.lent(store, lender)] = False
        for lender in lenders:
            if (other := bundles.get(lender.key)) and len(other.to_predict):
                ours, theirs = lender.overlap.ours, lender.overlap.theirs
                coming = missing[ours] & np.isin(theirs, other.to_predict)
                if coming.any():
                    other.borrowers.append((bundle.cells, theirs[coming]))
                    missing[ours[coming]] = False
        if missing.any():
            pattern = np.packbits(missing).tobytes()  # most models lack the same rows
            if pattern not in rows_by_pattern:
                rows_by_pattern[pattern] = compact(np.flatnonzero(missing))
            bundle.to_predict = rows_by_pattern[pattern]
    return [part for bundle in bundles.values() for part in bundle.parts()]


def _in_round(rows: ViewRows, race_round: Round) -> Mask:
    return rows.of_samples(race_round.samples)


def _both(cells: list[CheckpointCell], others: list[CheckpointCell]) -> list[CheckpointCell]:
    return list(dict.fromkeys([*cells, *others]))
