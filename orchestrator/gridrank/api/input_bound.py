"""Say when a run's GPUs mostly waited for their samples, and what to raise."""

from collections.abc import Collection

from gridrank.errors import duration, log
from gridrank.plan.plan import CheckpointCell, Plan
from gridrank.store.folder import Store

_MOSTLY = 0.5
_LEAST_SECONDS = 30.0
"""A shorter wait is not worth a change."""


def say_if_bound_by_input(plan: Plan, store: Store, run_ids: Collection[str]) -> None:
    """On a CPU the samples and the model share the cores, so there is nothing to raise."""
    cells = [cell for cell in plan.cells if isinstance(cell, CheckpointCell)]
    keys = {key for cell in cells for key in cell.listing.prediction_keys.values()}
    bundles = (b for b in map(store.pointer, keys) if b and b.provenance.get("run") in run_ids)
    costs = [cost for bundle in bundles for cost in bundle.costs if cost.device != "cpu"]
    waited = sum(cost.input_seconds for cost in costs)
    seconds = sum(cost.seconds + cost.load_seconds for cost in costs)
    if waited < max(_LEAST_SECONDS, _MOSTLY * seconds):
        return
    shares = any(cost.shared_samples for cost in costs)
    could_share = not shares and len({cell.model.key for cell in cells}) > 1
    log.warning(
        f"The run was bound by its input: the models waited {duration(waited)} of "
        f"{duration(seconds)} for samples to be read and transformed. Raise executor.predict.cpus"
        + (", or executor.block_memory so that models share them." if could_share else ".")
    )
