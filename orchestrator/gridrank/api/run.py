"""Plan, run and rank."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gridrank.api.fan_in import end_detached_run, fan_in
from gridrank.config.compose import load_grid
from gridrank.config.schema import ExecutorConfig, Grid
from gridrank.digests import digest_value
from gridrank.errors import CellsFailedError, InputError, count, log
from gridrank.executors.base import Executor
from gridrank.executors.progress import Progress
from gridrank.executors.registry import executor_named
from gridrank.executors.runs import Run, read_runs, start_run
from gridrank.plan import preflight
from gridrank.plan.plan import Plan
from gridrank.plan.planner import Planner
from gridrank.plan.steps import missing_steps
from gridrank.rank.board import Board
from gridrank.rank.ranking import rank_store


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
    lost: int = 0
    """How many of the unfinished cells have not failed."""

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


def run(
    grid: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()
) -> float | None:
    """Plan, run and rank a grid, given as its file or as a mapping, with Hydra's overrides.

    Returns the best overall headline score among the grid's models on its first suite, or None if
    none ranks. If cells fail, the leaderboards are written and `CellsFailedError` is raised.
    """
    result = run_grids([load_grid(grid if isinstance(grid, Mapping) else Path(grid), overrides)])
    result.check()
    return result.headline


def run_grids(grids: Sequence[Grid], mode: Mode = Mode()) -> Result:
    """Run grids that share a store and an executor as one."""
    config = grids[0].config.executor
    executor = executor_named(config.name, end_detached_run)
    if mode.detach and not executor.detaches:
        raise InputError(
            f"--detach needs executor=slurm. With {config.name}, the driver must stay."
        )
    planner = Planner(grids)
    plan, store, journal = planner.plan, planner.store, planner.journal
    index, shares = mode.share or (0, 1)
    own = range(index, len(plan.cells), shares)
    todo = [at for at in own if not store.is_done(plan.cells[at].key)]
    # What failed before goes last, so that it cannot stop the run early again.
    todo.sort(key=lambda at: plan.cells[at].key in journal.failures)

    def undone(runs: Sequence[Run]) -> tuple[list[int], list[int]]:
        """The cells without an evaluation, and those of them that did not fail in these runs."""
        journal.refresh()
        ids = {run.record.id for run in runs}
        failed = {key for key, failure in journal.failures.items() if failure.run in ids}
        left = [at for at in todo if not store.is_done(plan.cells[at].key)]
        return left, [at for at in left if plan.cells[at].key not in failed]

    runs: list[Run] = []
    if mode.only_fan_in:
        planner.declare()
    else:
        runs, others = _work(planner, todo, len(own), executor, config, mode)
        if mode.dry_run or (mode.detach and todo):
            return Result(plan)
        # This counts as the rerun of whatever the runs that we waited for have lost.
        wanted = others and not any(run.layout.cancelled.exists() for run in others)
        if wanted and (lost := undone(runs + others)[1]):
            runs += _work(planner, lost, len(own), executor, config, mode)[0]
        runs += others

    left, lost = undone(runs)
    result = Result(plan, unfinished=len(left), lost=len(lost))
    if mode.share is None:
        ranked = fan_in(store) if mode.write_boards else rank_store(store)
        boards = {board.suite.reference: board for board in ranked}
        for suite in dict.fromkeys(suite.record.suite.reference for suite in plan.suites):
            result.boards += [boards[suite]] if suite in boards else rank_store(store, suite)
    return result


def _work(
    planner: Planner,
    todo: list[int],
    cells: int,
    executor: Executor,
    config: ExecutorConfig,
    mode: Mode,
) -> tuple[list[Run], list[Run]]:
    """Do the cells that no queued run has. Returns our run, and those that have the rest."""
    plan, store = planner.plan, planner.store
    plan.steps = missing_steps(plan, todo, store, executor.parallelism(config))
    preflight.check_code(plan, same_environment=executor.shares_environment)
    if not mode.dry_run:
        preflight.fetch_checkpoints(plan)
    # Last of all, so that a second driver has little time to submit the same.
    claims = _claims(planner, executor, config.name) if todo and executor.detaches else {}
    theirs = {at: claims[plan.cells[at].key] for at in todo if plan.cells[at].key in claims}
    others = list({run.record.id: run for run in theirs.values()}.values())
    free = [at for at in todo if at not in theirs]
    if others:
        plan.steps = missing_steps(plan, free, store, executor.parallelism(config))
    queued = f", {len(theirs):,} already queued" if others else ""
    log.info(f"{count(cells, 'cell')}: {cells - len(todo):,} stored{queued}, {len(free):,} to run.")
    if mode.dry_run:
        return [], []
    planner.declare()
    runs = [start_run(store.layout, plan, planner.tasks, config.name)] if free else []
    with Progress(plan) as progress:
        for run in runs:
            try:
                executor.execute(plan, run, config, progress)
            finally:
                if not executor.detaches:
                    with suppress(OSError):
                        run.end()
        if executor.detaches and not mode.detach and (runs or others):
            try:
                executor.wait(runs + others, config, progress)
            except KeyboardInterrupt:
                log.info("The jobs go on without this process. `gridrank cancel` ends them.")
                raise
    return runs, others


def _claims(planner: Planner, executor: Executor, name: str) -> dict[str, Run]:
    """The queued run that will do each cell, unless the cell has failed there."""
    runs = [run for run in read_runs(planner.store.layout) if run.record.executor == name]
    claims, failures = executor.claims(runs), planner.journal.failures
    return {
        key: run
        for key, (_, run) in claims.items()
        if key not in failures or failures[key].run != run.record.id
    }


def compatible_groups(grids: Sequence[Grid]) -> list[list[Grid]]:
    """The grids of a sweep, in groups that can run as one."""
    groups: dict[str, list[Grid]] = {}
    for grid in grids:
        groups.setdefault(digest_value(str(grid.store), grid.config.executor), []).append(grid)
    return list(groups.values())
