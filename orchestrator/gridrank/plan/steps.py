"""Do what is missing: the steps between the store as it is and every cell being done."""

import math
from collections.abc import Iterable

from gridrank.plan.plan import (
    Cell,
    CheckpointCell,
    EvaluatorCell,
    EvaluatorStep,
    PredictStep,
    ScoreStep,
    Step,
)
from gridrank.store.folder import Store
from gridrank.store.shards import Shards

_SHARD_SAMPLES = (8, 500)
_SHARDS_PER_WORKER = 4
TRIAL_BATCHES = 4
"""The least in a trial's shard, so that a worker times more than its first batch."""


def missing_steps(cells: Iterable[Cell], store: Store, workers: int) -> list[Step]:
    """The shards to predict, and then each cell's last step, in the order of `cells`."""
    by_prediction_key: dict[str, tuple[str, list[CheckpointCell]]] = {}
    last_steps: list[Step] = []
    for cell in cells:
        sample_count = sum(view.sample_count for view in cell.suite.views.values())
        if isinstance(cell, EvaluatorCell):
            last_steps.append(EvaluatorStep([cell], sample_count))
        else:
            last_steps.append(ScoreStep([cell], sample_count))
        if isinstance(cell, CheckpointCell):
            for view, key in cell.listing.prediction_keys.items():
                by_prediction_key.setdefault(key, (view, []))[1].append(cell)

    gaps = [
        (view, sharing, gap)
        for key, (view, sharing) in by_prediction_key.items()
        if store.bundle(key) is None
        for gap in Shards(store.layout, key).gaps(0, sharing[0].suite.views[view].sample_count)
    ]
    total = sum(stop - start for *_, (start, stop) in gaps)
    least, most = _SHARD_SAMPLES
    usual = min(max(math.ceil(total / workers / _SHARDS_PER_WORKER), least), most)
    shards: list[Step] = []
    for view, sharing, (start, stop) in gaps:
        setup = sharing[0].setup
        least_batches = TRIAL_BATCHES if sharing[0].suite.entry.trial else 1
        whole_batches = max(math.ceil(usual / setup.batch_size), least_batches) * setup.batch_size
        # A command pays its start-up for every shard, so it is split only on request.
        size = setup.shard_size or (stop if setup.predictor.is_command else whole_batches)
        shards += [
            PredictStep(sharing, min(size, stop - first), view, first)
            for first in range(start, stop, size)
        ]
    return shards + last_steps
