"""Plan, run and rank."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gridrank.api.cleanup import end_dead_runs
from gridrank.api.fan_in import end_detached_run, fan_in, mark_what_changed
from gridrank.config.compose import load_grid
from gridrank.config.schema import Grid
from gridrank.digests import canonical_json
from gridrank.errors import CellsFailedError, InputError, count, hint, log
from gridrank.executors.base import Executor
from gridrank.executors.progress import Progress
from gridrank.executors.registry import executor_named
from gridrank.executors.runs import Run, read_runs, started_run
from gridrank.plan import faults, preflight
from gridrank.plan.estimate import Estimate, estimate
from gridrank.plan.models import GridModels, find_models
from gridrank.plan.plan import Cell, Plan, RescoredCell, SuitePlan
from gridrank.plan.planner import Planner
from gridrank.plan.reasons import why_again
from gridrank.plan.steps import missing_steps
from gridrank.rank.board import Board
from gridrank.rank.ranking import rank_store


@dataclass(frozen=True)
class Mode:
    """`share` is (i, n): only the ith of n parts of the cells. Such a run prints no boards."""

    dry_run: bool = False
    detach: bool = False
    share: tuple[int, int] | None = None
    fan_in: bool = False  # run nothing, and only write the boards
    watching: bool = False


@dataclass
class RunResult:
    plan: Plan
    first_suite: SuitePlan | None = None
    boards: list[Board] = field(default_factory=list)
    unfinished: int = 0
    lost: int = 0
    """How many unfinished cells have no recorded failure, as when their job was killed."""
    reasons: dict[Cell, str] = field(default_factory=dict)
    """For a dry run: why cells that have run before will run again."""
    estimate: Estimate = field(default_factory=Estimate)
    """For a dry run."""

    @property
    def headline(self) -> float | None:
        """The best overall score among this grid's models, on its first suite."""
        named = (cell for cell in self.plan.cells if not isinstance(cell, RescoredCell))
        keys = {cell.key for cell in named if cell.suite is self.first_suite}
        entries = (entry for board in self.boards for entry in board.entries)
        return next((e.value for e in entries if e.listing.evaluation_key in keys), None)

    def check(self) -> None:
        if self.unfinished:
            raise CellsFailedError(
                f"No evaluation for {count(self.unfinished, 'cell')} of {len(self.plan.cells):,}. "
                f"{hint('status', self.plan.store)} says why; running the grid again does only "
                "what is missing."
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


def run_grids(grids: Sequence[Grid], mode: Mode = Mode()) -> RunResult:
    """Run grids that share a store and an executor as one."""
    return run_models([find_models(grid) for grid in grids], mode)


def run_models(grids: Sequence[GridModels], mode: Mode = Mode()) -> RunResult:
    name = grids[0].grid.config.executor.name
    executor = executor_named(name, end_detached_run)
    if mode.detach and not executor.detaches:
        raise InputError(f"--detach needs executor=slurm. With {name}, the driver must stay.")
    planner = Planner(grids)
    plan, store, journal = planner.plan, planner.store, planner.journal
    if not mode.dry_run:
        end_dead_runs(store.layout)
    cells = _share_of(planner, *mode.share) if mode.share else plan.cells
    todo = [cell for cell in cells if not store.is_done(cell.key)]
    # What failed before goes last, so that it cannot stop the run early again.
    todo.sort(key=lambda cell: cell.key in journal.failures)

    def undone(runs: Sequence[Run]) -> tuple[list[Cell], list[Cell]]:
        """The cells without an evaluation, and those of them that did not fail in these runs."""
        journal.refresh()
        failed = journal.failed_in({run.record.id for run in runs})
        left = [cell for cell in todo if not store.is_done(cell.key)]
        return left, [cell for cell in left if cell.key not in failed]

    runs: list[Run] = []
    if mode.fan_in:
        planner.save()
    else:
        runs, others = _work(planner, todo, len(cells), executor, mode)
        if mode.dry_run:
            predicted = {c for step in plan.steps if step.stage == "predict" for c in step.cells}
            reasons = {cell: why_again(planner, cell, cell in predicted) for cell in todo}
            cost = estimate(plan, store, journal, executor.model_loads(plan, planner.executor))
            return RunResult(plan, reasons=reasons, estimate=cost)
        if mode.detach and todo:
            return RunResult(plan)
        # If the runs that we waited for lost any cells, run those once more.
        wanted = others and not any(run.layout.cancelled.exists() for run in others)
        if wanted and (lost := undone(runs + others)[1]):
            runs += _work(planner, lost, len(cells), executor, mode)[0]
        runs += others
        if runs:
            mark_what_changed(plan, store)
            end_dead_runs(store.layout)  # our jobs may have been cancelled behind our back

    left, lost = undone(runs)
    result = RunResult(plan, planner.first_suite, unfinished=len(left), lost=len(lost))
    if mode.share is None:
        boards = {board.suite.reference: board for board in fan_in(store.layout.root)}
        for suite in dict.fromkeys(suite.record.suite.reference for suite in plan.suites):
            result.boards += [boards[suite]] if suite in boards else rank_store(store, suite)
    return result


def _share_of(planner: Planner, index: int, shares: int) -> list[Cell]:
    """Cells are dealt out as the journal first listed them, which later checkpoints leave alone."""
    _save(planner)
    arrivals = planner.journal.arrivals
    return [cell for cell in planner.plan.cells if arrivals[cell.key] % shares == index]


def _save(planner: Planner) -> None:
    """List the cells before working on them. The written boards may then have outdated rows."""
    layout = planner.store.layout
    if planner.save() and layout.report.exists():
        fan_in(layout.root)


def _work(
    planner: Planner, todo: list[Cell], cell_count: int, executor: Executor, mode: Mode
) -> tuple[list[Run], list[Run]]:
    """Run the cells not yet queued. Returns our run, if any, and the runs that hold the rest."""
    plan, store, config = planner.plan, planner.store, planner.executor
    plan.steps = missing_steps(todo, store, executor.parallelism(config))
    plan.stall_seconds = config.stall_seconds
    preflight.check_code(plan, same_environment=executor.shares_environment)
    # One bad file is a failed cell. Many, and nothing else, are one mistake in the grid.
    refuse_from = math.inf if mode.watching else 1 if mode.dry_run else 2
    thorough = mode.dry_run or executor.detaches
    faults.check_files(plan, planner.tasks, thorough=thorough, refuse_from=refuse_from)
    if not mode.dry_run:
        preflight.fetch_checkpoints(plan)
    # Look at the queue just before submitting, so that two drivers rarely submit one cell.
    claims = _claims(planner, executor, config.name) if todo and executor.detaches else {}
    theirs = {cell: claims[cell.key] for cell in todo if cell.key in claims}
    others = list({run.record.id: run for run in theirs.values()}.values())
    free = [cell for cell in todo if cell not in theirs]
    if others:
        plan.steps = missing_steps(free, store, executor.parallelism(config))
    stored = cell_count - len(todo)
    queued = f", {len(theirs):,} already queued" if others else ""
    log.info(f"{count(cell_count, 'cell')}: {stored:,} stored{queued}, {len(free):,} to run.")
    if mode.dry_run:
        return [], []
    if todo:
        _save(planner)
    else:
        planner.save()
    runs = []
    with Progress(plan) as progress:
        if free:
            starting = started_run(
                store.layout, plan, planner.tasks, config.name, executor.detaches
            )
            with starting as run:
                runs.append(run)
                executor.execute(plan, run, config, progress)
        if executor.detaches and not mode.detach and (runs or others):
            try:
                executor.wait(runs + others, config, progress)
            except KeyboardInterrupt:
                cancel = hint("cancel", plan.store)
                log.info(f"The jobs go on without this process. {cancel} ends them.")
                raise
    return runs, others


def _claims(planner: Planner, executor: Executor, name: str) -> dict[str, Run]:
    """The queued run that will do each cell, unless the cell has failed there."""
    runs = [run for run in read_runs(planner.store.layout) if run.record.executor == name]
    claims, failures = executor.claims(runs), planner.journal.failures
    failed = {(key, failure.run) for key, failure in failures.items()}
    return {key: run for key, (_, run) in claims.items() if (key, run.record.id) not in failed}


def compatible_groups(grids: Sequence[Grid]) -> list[list[Grid]]:
    """The grids of a sweep, in groups that can run as one."""
    groups: dict[bytes, list[Grid]] = {}
    for grid in grids:
        groups.setdefault(canonical_json(str(grid.store), grid.config.executor), []).append(grid)
    return list(groups.values())
