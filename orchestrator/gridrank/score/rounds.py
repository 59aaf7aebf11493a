"""Score a cell on one round of a race."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gridrank.bundles.parquet import read_bundle
from gridrank.errors import InputError
from gridrank.plan.context import Context
from gridrank.plan.plan import CheckpointCell, FileCell, Round, ScoredCell, ScoredSuite
from gridrank.plan.races import rounds_of
from gridrank.pulse import beat, beating
from gridrank.score.bundling import bundle_of, take_on_bases
from gridrank.score.rows import StoredRows
from gridrank.statistics.rounds import Standing
from gridrank.store.schema import samples_of
from gridrank.tasks.family import Batch
from gridrank_kernels import Floats, Indices, Subsets


class RoundScorer:
    """Scores cells on one suite's rounds. It keeps the draws, which they share."""

    def __init__(self, context: Context, suite: ScoredSuite) -> None:
        self._context, self._task = context, context.task(suite)
        self._rounds = rounds_of(suite, self._task)
        self._key = suite.record.suite.protocol.headline.key
        self._samples = {view: samples_of(served) for view, served in suite.scoring.views().items()}

    def standing(self, cell: ScoredCell, race_round: Round) -> Standing:
        """From the round's samples alone, however many more the cell has predicted."""
        rounds, number, measured = self._rounds, race_round.number, {}
        ours = rounds.samples[number : number + 1]
        if not (ours and np.array_equal(ours[0], race_round.samples)):
            raise InputError("This worker's gridrank races differently. Install the driver's.")
        for view in rounds.views:
            samples = np.intersect1d(self._samples[view], race_round.samples)
            if not len(samples):
                continue
            tally = self._task.tally(beating(self._rows(cell, view, samples)))
            measured[view] = rounds.measure(number, view, partial(self._headline, tally))
            del tally
        return rounds.standing(number, measured)

    def _rows(self, cell: ScoredCell, view: str, samples: Indices) -> Iterator[Batch]:
        context, store = self._context, self._context.store
        if isinstance(cell, CheckpointCell):
            yield from (rows := StoredRows(context, cell, view, samples))
            # The standing must not outlive the files from which borrowed rows were made.
            lenders = rows.rows_by_key.keys() - {cell.listing.prediction_keys[view]}
            take_on_bases(store, cell, view, sorted(lenders))
            return
        # A bundle that a user has brought may have its rows in any order.
        files = cell.files[view] if isinstance(cell, FileCell) else []
        path = store.layout.bundle(bundle_of(context, cell, view, files, []).sha256)
        source = files[0].path if files else None
        for found, table in read_bundle(path, self._task, self._samples[view], source):
            if (wanted := np.isin(found, samples)).any():
                yield found[wanted], table.filter(wanted)

    def _headline(self, tally: Any, subsets: Subsets) -> Floats:
        """It is undefined if the predictions lack a column that it needs."""
        beat()
        scores = self._task.metrics(tally, subsets, [self._key])
        return scores.get(self._key, np.full(len(subsets), np.nan))
