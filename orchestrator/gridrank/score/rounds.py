"""Score a cell on one round of a race."""

from functools import partial
from typing import Any

import numpy as np

from gridrank.errors import InputError
from gridrank.plan.context import Context
from gridrank.plan.plan import FileCell, Round, ScoredCell, ScoredSuite
from gridrank.plan.races import rounds_of
from gridrank.pulse import beat, beating
from gridrank.score.bundling import bundle_of
from gridrank.score.rows import stored_rows
from gridrank.statistics.rounds import Standing
from gridrank.store.schema import samples_of
from gridrank_kernels import Floats, Subsets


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
            if isinstance(cell, FileCell):
                bundle_of(self._context, cell, view, cell.files[view], [])
            tally = self._task.tally(beating(stored_rows(self._context, cell, view, samples)))
            measured[view] = rounds.measure(number, view, partial(self._headline, tally))
            del tally
        return rounds.standing(number, measured)

    def _headline(self, tally: Any, subsets: Subsets) -> Floats:
        """It is undefined if the predictions lack a column that it needs."""
        beat()
        scores = self._task.metrics(tally, subsets, [self._key])
        return scores.get(self._key, np.full(len(subsets), np.nan))
