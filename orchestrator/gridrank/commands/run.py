"""Plan, run and rank."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from gridrank.config.schema import Grid
from gridrank.digests import digest_value
from gridrank.errors import CellsFailedError, InputError, count, log
from gridrank.executors import executor_named
from gridrank.executors.base import Executor
from gridrank.executors.runs import Run, read_runs, start_run
from gridrank.plan import preflight
from gridrank.plan.grid import Planner
from gridrank.plan.records import Plan
from gridrank.plan.steps import missing_steps
from gridrank.ranking.board import Board
from gridrank.ranking.rank import rank_store
from gridrank.report.leaderboard import fan_in
from gridrank.report.progress import Progress


@dataclass(frozen=True)
class Mode:
    """`share` is (i, n): only every nth cell, from the ith. Such a run leaves the fan-in out."""

    dry_run: bool = False
    detach: bool = False
    share: tuple[int, int] | None = None
    only_fan_in: bool = False
    write_boards: bool = True


@dataclass
class Result:
    plan: Plan
    boards: list[Board] = field(default_factory=list)
    unfinished: int = 0

    @property
    def headline(self) -> float | None:
        """The best overall score among this grid's models, on its first suite."""
        suite = self.plan.suites[0].record.suite.reference
        own = {cell.key for cell in self.plan.cells if cell.suite == 0 and not cell.borrowed}
        boards = (board for board in self.boards if board.suite.reference == suite)
        return next(
            (e.value for b in boards for e in b.entries if e.declaration.evaluation in own), None
        )

    def check(self) -> None:
        if self.unfinished:
            raise CellsFailedError(
                f"No evaluation for {count(self.unfinished, 'cell')} of {len(self.plan.cells):,}. "
                "`gridrank status` says why; running the grid again does only what is missing."
            )


def run_grids(grids: Sequence[Grid], mode: Mode = Mode()) -> Result:
    """Run grids that share a store and an executor as one."""
    config = grids[0].config.executor
    executor = executor_named(config.name)
    if mode.detach and not executor.detaches:
        raise InputError(
            f"--detach needs executor=slurm. With {config.name}, the driver must stay."
        )
    planner = Planner(grids)
    plan, store = planner.plan, planner.store
    index, shares = mode.share or (0, 1)
    own = range(index, len(plan.cells), shares)
    todo = [at for at in own if not store.is_done(plan.cells[at].key)]
    # What failed before goes last, so that it cannot stop the run early again.
    todo.sort(key=lambda at: plan.cells[at].key in planner.journal.failures)

    if mode.only_fan_in:
        planner.declare()
    else:
        others = _work(planner, todo, executor, grids[0], mode)
        if mode.dry_run or (mode.detach and todo):
            return Result(plan)
        if others:  # take over what they left undone, unless it failed
            planner.journal.refresh()
            ids = {run.record.id for run in others}
            tried = {key for key, f in planner.journal.failures.items() if f.run in ids}
            theirs = {key for run in others for key in run.record.cells} - tried
            lost = [
                at
                for at in todo
                if (key := plan.cells[at].key) in theirs and not store.is_done(key)
            ]
            if lost and not any(run.layout.cancelled.exists() for run in others):
                _work(planner, lost, executor, grids[0], mode)

    result = Result(plan, unfinished=sum(not store.is_done(plan.cells[at].key) for at in todo))
    if mode.share is None:
        boards = {
            b.suite.reference: b for b in (fan_in if mode.write_boards else rank_store)(store)
        }
        for reference in dict.fromkeys(suite.record.suite.reference for suite in plan.suites):
            result.boards += (
                [boards[reference]] if reference in boards else rank_store(store, reference)
            )
    return result


def _work(
    planner: Planner, todo: list[int], executor: Executor, grid: Grid, mode: Mode
) -> list[Run]:
    """Do the cells that no queued run has, and return the runs that have the rest."""
    plan, store, config = planner.plan, planner.store, grid.config.executor
    claims = {}
    if todo and executor.detaches:
        runs = [r for r in read_runs(store.layout) if r.record.executor == config.name]
        claims = executor.activity([run for run in runs if not run.layout.cancelled.exists()])
    keys = (plan.cells[at].key for at in todo)
    others = list(
        {claims[key][1].record.id: claims[key][1] for key in keys if key in claims}.values()
    )
    free = [at for at in todo if plan.cells[at].key not in claims]
    plan.steps = missing_steps(plan, free, store, executor.parallelism(config))
    preflight.check_code(plan, same_environment=executor.shares_environment)
    queued = f", {len(todo) - len(free):,} already queued" if others else ""
    scope = (
        len(plan.cells) if mode.share is None else len(plan.cells[mode.share[0] :: mode.share[1]])
    )
    log.info(f"{count(scope, 'cell')}: {scope - len(todo):,} stored{queued}, {len(free):,} to run.")
    if mode.dry_run:
        return []
    preflight.fetch_checkpoints(plan)
    planner.declare()
    runs = [start_run(store.layout, plan, config.name)] if free else []
    with Progress(plan) as progress:
        try:
            if runs:
                executor.execute(plan, runs[0], config, progress)
        finally:
            if runs and not executor.detaches:
                with suppress(OSError):
                    runs[0].end()
        if executor.detaches and not mode.detach and (runs or others):
            try:
                executor.wait(runs + others, config, progress)
            except KeyboardInterrupt:
                log.info("The jobs go on without this process. `gridrank cancel` ends them.")
                raise
    return others


def compatible_groups(grids: Sequence[Grid]) -> list[list[Grid]]:
    """The grids of a sweep, in groups that can run as one."""
    groups: dict[str, list[Grid]] = {}
    for grid in grids:
        groups.setdefault(digest_value(str(grid.store), grid.config.executor), []).append(grid)
    return list(groups.values())
