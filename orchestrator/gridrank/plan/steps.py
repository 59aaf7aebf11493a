"""Do what is missing: the steps between the store as it is and every cell being done."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gridrank.plan.missing import Missing, missing_rows
from gridrank.plan.plan import (
    Cell,
    CheckpointCell,
    EvaluatorCell,
    EvaluatorStep,
    Plan,
    PredictStep,
    ScoreStep,
    Step,
)
from gridrank.plan.rows import compact
from gridrank.store.folder import Store

_SHARD_SAMPLES = (8, 500)
_SHARDS_PER_WORKER = 4
TRIAL_BATCHES = 4
"""The least in a trial's shard, so that a worker times more than its first batch."""


def missing_steps(plan: Plan, cells: Iterable[Cell], store: Store, workers: int) -> list[Step]:
    """The shards to predict, and then each cell's last step, in the order of `cells`."""
    cells = list(cells)
    missing = missing_rows([c for c in cells if isinstance(c, CheckpointCell)], plan.rounds, store)
    total = sum(len(part.rows) for part in missing)
    least, most = _SHARD_SAMPLES
    usual = min(max(math.ceil(total / workers / _SHARDS_PER_WORKER), least), most)
    shards = [step for part in missing for step in _shards(part, usual)]
    return [*shards, *(_last_step(plan, cell) for cell in cells)]


def _shards(part: Missing, usual: int) -> Iterator[PredictStep]:
    cell, rows = part.cells[0], np.asarray(part.rows)
    setup, least_batches = cell.setup, TRIAL_BATCHES if cell.suite.entry.trial else 1
    whole_batches = max(math.ceil(usual / setup.batch_size), least_batches) * setup.batch_size
    # A command pays its start-up for every shard, so it is split only on request.
    size = setup.shard_size or (len(rows) if setup.predictor.is_command else whole_batches)
    for first in range(0, len(rows), size):
        shard = compact(rows[first : first + size])
        yield PredictStep(part.cells, len(shard), part.view, shard)


def _last_step(plan: Plan, cell: Cell) -> Step:
    sample_count = sum(view.sample_count for view in cell.suite.views.values())
    if isinstance(cell, EvaluatorCell):
        return EvaluatorStep([cell], sample_count)
    if race_round := plan.rounds.get(cell):
        sample_count = min(sample_count, len(race_round.samples) * len(race_round.views))
    return ScoreStep([cell], sample_count, race_round)
