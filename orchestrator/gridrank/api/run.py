"""Plan, run and rank."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gridrank.api.choosing import can_choose_now, take_chosen
from gridrank.api.cleanup import end_dead_runs
from gridrank.api.detached import end_detached_run
from gridrank.api.fan_in import fan_in, mark_what_changed
from gridrank.api.work import Work
from gridrank.config.compose import load_grid
from gridrank.config.schema import Grid
from gridrank.digests import canonical_json
from gridrank.errors import CellsFailedError, InputError, count, hint, log
from gridrank.executors.base import Executor
from gridrank.executors.registry import executor_named
from gridrank.executors.runs import Run
from gridrank.plan import faults, preflight
from gridrank.plan.estimate import Estimate, estimate
from gridrank.plan.models import GridModels, find_models
from gridrank.plan.plan import Cell, Plan, RescoredCell
from gridrank.plan.planner import Planner
from gridrank.plan.reasons import why_again
from gridrank.rank.board import Board
from gridrank.rank.corruption_error import check_measured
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
    first_board: str | None = None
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
        keys = {cell.key for cell in named if cell.suite.entry.reference == self.first_board}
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
    if plan.waiting and can_choose_now(plan, store, journal):
        take_chosen(plan, store, journal, ())
    driver = _Driver(planner, executor, mode)
    driver.work_on(_share_of(planner, *mode.share) if mode.share else plan.cells, "cell")
    if mode.dry_run:
        predicted = {c for step in plan.steps if step.stage == "predict" for c in step.cells}
        reasons = {cell: why_again(planner, cell, cell in predicted) for cell in driver.todo}
        cost = estimate(plan, store, journal, executor.model_loads(plan, plan.executor))
        return RunResult(plan, reasons=reasons, estimate=cost)
    if plan.waiting and not (mode.share or (mode.detach and driver.todo) or driver.is_cancelled):
        failed = journal.failures if mode.fan_in else driver.failed()
        driver.work_on(take_chosen(plan, store, journal, failed), "chosen cell")
    if mode.detach and driver.todo:
        return RunResult(plan)
    if driver.runs:
        mark_what_changed(plan, store)
        end_dead_runs(store.layout)  # our jobs may have been cancelled behind our back

    left, lost = driver.undone(driver.todo)
    result = RunResult(plan, planner.first_board, unfinished=len(left), lost=len(lost))
    if mode.share is None:
        boards = {board.suite.reference: board for board in fan_in(store.layout.root)}
        for suite in plan.boards:
            result.boards += [boards[suite]] if suite in boards else rank_store(store, suite)
        _warn_of_no_reference(result.boards)
    return result


def _warn_of_no_reference(boards: Sequence[Board]) -> None:
    for name in {board.study.reference for board in boards if board.study.reference}:
        try:
            check_measured(boards, name)
        except InputError as error:
            log.warning(f"reference: there is no mCE. {error}")


class _Driver:
    """Works on a plan's cells: first those that are sure to be wanted, and then the chosen."""

    def __init__(self, planner: Planner, executor: Executor, mode: Mode) -> None:
        self._planner, self._executor, self._mode = planner, executor, mode
        self.todo: list[Cell] = []
        self.runs: list[Run] = []
        """Ours, and those that we have waited for."""

    @property
    def is_cancelled(self) -> bool:
        return any(run.layout.cancelled.exists() for run in self.runs)

    def work_on(self, cells: Sequence[Cell], noun: str) -> None:
        planner, mode = self._planner, self._mode
        todo = [cell for cell in cells if not planner.store.is_done(cell.key)]
        # What failed before goes last, so that it cannot stop the run early again.
        todo.sort(key=lambda cell: cell.key in planner.journal.failures)
        self.todo += todo
        if mode.fan_in:
            planner.save()
            return
        others = self._start(todo, len(cells), noun)
        # If the runs that we waited for lost any cells, run those once more.
        waited = others and not (mode.dry_run or mode.detach)
        wanted = waited and not any(run.layout.cancelled.exists() for run in others)
        if wanted and (lost := self.undone(todo)[1]):
            self._start(lost, len(cells), noun)

    def failed(self) -> set[str]:
        self._planner.journal.refresh()
        return self._planner.journal.failed_in({run.record.id for run in self.runs})

    def undone(self, cells: Sequence[Cell]) -> tuple[list[Cell], list[Cell]]:
        """The cells without an evaluation, and those of them that did not fail in these runs."""
        failed = self.failed()
        left = [cell for cell in cells if not self._planner.store.is_done(cell.key)]
        return left, [cell for cell in left if cell.key not in failed]

    def _start(self, todo: list[Cell], cell_count: int, noun: str) -> list[Run]:
        """Run the cells not yet queued. Returns the runs that hold the rest."""
        planner, executor, mode = self._planner, self._executor, self._mode
        plan = planner.plan
        work = Work(plan, planner.store, executor, todo)
        shortcut = None if mode.dry_run else executor.shortcut(plan, plan.executor)
        preflight.check_code(plan, same_environment=executor.shares_environment, shortcut=shortcut)
        # One bad file is a failed cell. Many, and nothing else, are one mistake in the grid.
        refuse_from = math.inf if mode.watching else 1 if mode.dry_run else 2
        thorough = mode.dry_run or executor.detaches
        faults.check_files(plan, planner.tasks, thorough=thorough, refuse_from=refuse_from)
        if not mode.dry_run:
            preflight.fetch_checkpoints(plan)
        work.leave_out_queued(planner.journal, cell_count, noun)
        if mode.dry_run:
            return []
        if todo:
            _save(planner)
        else:
            planner.save()
        self.runs += work.start(planner.tasks, wait=not mode.detach) + work.others
        return work.others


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


def compatible_groups(grids: Sequence[Grid]) -> list[list[Grid]]:
    """The grids of a sweep, in groups that can run as one."""
    groups: dict[bytes, list[Grid]] = {}
    for grid in grids:
        groups.setdefault(canonical_json(str(grid.store), grid.config.executor), []).append(grid)
    return list(groups.values())
