"""Find the queued runs that a plan has to wait for, because one of the two races.

A job's claim on a cell ends with the job. A race goes on from one run to the next, and so holds its
cells until its last fan-in has ended.
"""

from collections.abc import Collection, Iterable

from gridrank.api.racing import Wave
from gridrank.executors.base import Executor
from gridrank.executors.runs import Run, read_runs
from gridrank.plan.plan import Cell, Plan
from gridrank.store.layout import Layout, names_in


def holds_any(run: Run, plan: Plan, cells: Iterable[Cell]) -> bool:
    """True if it will go on with one of these cells, or works on one of the plan's races."""
    record = run.record
    later = any(cell.key in record.later for cell in cells)
    return later or not plan.race_keys().keys().isdisjoint(record.cells)


def holders(
    plan: Plan, cells: Collection[Cell], layout: Layout, executor: Executor, but: str = ""
) -> dict[str, Run]:
    """Those runs `but` for one, by the id of their last job."""
    found: dict[str, Run] = {}
    names = None
    # A run submits its next round and then ends, which may both happen while we look.
    while executor.detaches and not found and names != (names := names_in(layout.runs)):
        runs = [run for run in read_runs(layout) if run.record.executor == plan.executor.name]
        others = [run for run in runs if run.record.id != but and holds_any(run, plan, cells)]
        unended = [run for run in others if run.layout.plan.exists()]
        found = executor.last_jobs(unended) if unended else {}
    return found


def are_in_the_way(runs: Iterable[Run]) -> bool:
    """One that only waits itself is not, or two could wait for each other in turn for ever."""
    return any(not run.record.follows for run in runs)


def will_do(runs: Collection[Run], plan: Plan, wave: Wave) -> bool:
    """True if these runs will treat the wave's cells just as this plan would."""
    ours = plan.race_keys()

    def has(run: Run, key: str) -> bool:
        record = run.record
        if key in record.later:
            return record.later[key] == ours.get(key, "")
        return key not in ours and key in record.cells

    return all(any(has(run, cell.key) for run in runs) for cell in wave.cells)
