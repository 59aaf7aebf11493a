"""Do what is missing: the steps between the store as it is and every cell being done."""

import math
from collections.abc import Iterable

from gridrank.plan.plan import Cell, Plan, Step
from gridrank.store.folder import Store
from gridrank.store.shards import Shards

_SHARD_SAMPLES = (8, 500)
_SHARDS_PER_WORKER = 4


def missing_steps(plan: Plan, cells: Iterable[int], store: Store, workers: int) -> list[Step]:
    """Prediction steps, then scoring steps, each in the order of `cells`."""
    users: dict[str, tuple[str, list[int]]] = {}
    steps = []
    for at in cells:
        cell = plan.cells[at]
        samples = sum(plan.suites[cell.suite].sizes.values())
        reports = cell.setup is not None and plan.setups[cell.setup].predictor.returns_scores
        steps.append(Step("predict" if reports else "score", [at], samples))
        for view, key in cell.declaration.predictions.items() if cell.checkpoint else ():
            users.setdefault(key, (view, []))[1].append(at)

    gaps = [
        (view, sharing, gap)
        for key, (view, sharing) in users.items()
        if store.bundle(key) is None
        for gap in Shards(store.layout, key).gaps(0, _size(plan, plan.cells[sharing[0]], view))
    ]
    total = sum(stop - start for *_, (start, stop) in gaps)
    least, most = _SHARD_SAMPLES
    usual = min(max(math.ceil(total / workers / _SHARDS_PER_WORKER), least), most)
    shards = []
    for view, sharing, (start, stop) in gaps:
        setup = plan.setups[plan.cells[sharing[0]].setup or 0]
        batches = math.ceil(usual / setup.batch_size)
        # A command pays its start-up for every shard, so it is split only on request.
        size = setup.shard_size or (
            stop if setup.predictor.is_command else batches * setup.batch_size
        )
        shards += [
            Step("predict", sharing, min(size, stop - first), view, first)
            for first in range(start, stop, size)
        ]
    return shards + steps


def _size(plan: Plan, cell: Cell, view: str) -> int:
    return plan.suites[cell.suite].sizes[view]
