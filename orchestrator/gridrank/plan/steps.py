"""Do what is missing: the steps between the store as it is and every cell being done."""

import math
from collections.abc import Iterable, Iterator

from gridrank.config.sizes import block_bytes
from gridrank.plan.missing import Missing, missing_rows
from gridrank.plan.paces import Paces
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
from gridrank.plan.tiles import Tiler
from gridrank.store.folder import Store

_SHARD_SAMPLES = (8, 500)
_SHARDS_PER_WORKER = 4


def missing_steps(plan: Plan, cells: Iterable[Cell], store: Store, workers: int) -> list[Step]:
    """The shards to predict, and then each cell's last step, in the order of `cells`."""
    cells = list(cells)
    missing = missing_rows([c for c in cells if isinstance(c, CheckpointCell)], plan.rounds, store)
    total = sum(len(part.rows) for part in missing)
    least, most = _SHARD_SAMPLES
    usual = min(max(math.ceil(total / workers / _SHARDS_PER_WORKER), least), most)
    tiler, shards = Tiler(Paces(store), block_bytes(plan.executor), workers), list[Step]()
    for number, (parts, is_shared) in enumerate(tiler.tiles(missing)):
        # A tile's worker runs all of its steps, so small ones would spread no work.
        size, tile = (most, number) if is_shared else (usual, None)
        shards += (step for part in parts for step in _shards(part, size, tile))
    return [*shards, *(_last_step(plan, cell) for cell in cells)]


def _shards(part: Missing, usual: int, tile: int | None) -> Iterator[PredictStep]:
    setup, rows = part.cell.setup, part.rows
    whole_batches = max(math.ceil(usual / setup.batch_size) * setup.batch_size, part.least_rows)
    # A command pays its start-up for every shard, so it is split only on request.
    size = len(rows) if setup.needs_whole_views else setup.shard_size or whole_batches
    for first in range(0, len(rows), size):
        shard = compact(rows[first : first + size])
        yield PredictStep(part.cells, len(shard), part.view, shard, tile)


def _last_step(plan: Plan, cell: Cell) -> Step:
    sample_count = sum(view.sample_count for view in cell.suite.views.values())
    if isinstance(cell, EvaluatorCell):
        return EvaluatorStep([cell], sample_count)
    if race_round := plan.rounds.get(cell):
        sample_count = min(sample_count, len(race_round.samples) * len(race_round.views))
    return ScoreStep([cell], sample_count, race_round)
