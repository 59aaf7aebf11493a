"""Plan, run and rank."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gridrank.api.choosing import can_choose_now, take_chosen
from gridrank.api.cleanup import end_dead_runs
from gridrank.api.detached import end_detached_run
from gridrank.api.driver import Driver, save
from gridrank.api.driver import Mode as Mode
from gridrank.api.entrants import form_races
from gridrank.api.fan_in import fan_in, mark_what_changed
from gridrank.api.input_bound import say_if_bound_by_input
from gridrank.causes import Repeats, grouped
from gridrank.config.compose import load_grid
from gridrank.config.schema import Grid
from gridrank.digests import canonical_json
from gridrank.errors import CellsFailedError, InputError, count, hint, log
from gridrank.executors.base import Executor
from gridrank.executors.registry import executor_named
from gridrank.plan.estimate import Estimate, estimate
from gridrank.plan.models import GridModels, find_models
from gridrank.plan.plan import Cell, Plan, RescoredCell
from gridrank.plan.planner import Planner
from gridrank.plan.reasons import why_again
from gridrank.rank.board import Board
from gridrank.rank.corruption_error import check_measured
from gridrank.rank.ranking import rank_store

_USUAL = Mode()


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
    stopped: set[str] = field(default_factory=set)
    """For a dry run: the evaluation keys of the cells that a race has stopped."""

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


def run_grids(grids: Sequence[Grid], mode: Mode = _USUAL) -> RunResult:
    """Run grids that share a store and an executor as one."""
    return run_models([find_models(grid) for grid in grids], mode)


def run_models(grids: Sequence[GridModels], mode: Mode = _USUAL) -> RunResult:
    name = grids[0].grid.config.executor.name
    executor = executor_named(name, end_detached_run)
    if mode.detach and not executor.detaches:
        raise InputError(f"--detach needs executor=slurm. With {name}, the driver must stay.")
    with executor.held:
        return _run(Planner(grids), executor, mode)


def _run(planner: Planner, executor: Executor, mode: Mode) -> RunResult:
    plan, store, journal = planner.plan, planner.store, planner.journal
    if not mode.dry_run:
        end_dead_runs(store.layout)
    if mode.share and any(planner.race_rules.values()):
        raise InputError(
            "The shares of a race would have to wait for each other after every round. Use "
            "executor=slurm in place of --share, or give race=null."
        )
    form_races(planner)
    driver = Driver(planner, executor, mode)
    if plan.waiting and can_choose_now(plan, store, journal, driver.stopped):
        take_chosen(plan, store, journal, driver.stopped)
    driver.work_on(_share_of(planner, *mode.share) if mode.share else plan.cells, "cell")
    if mode.dry_run:
        predicted = {c for step in plan.steps if step.stage == "predict" for c in step.cells}
        going_on = (cell for cell in driver.todo if cell.key not in driver.stopped)
        reasons = {cell: why_again(planner, cell, cell in predicted) for cell in going_on}
        cost = estimate(plan, store, journal, executor.model_loads(plan, plan.executor))
        return RunResult(plan, reasons=reasons, estimate=cost, stopped=driver.stopped)
    if plan.waiting and not (mode.share or driver.has_left or driver.is_cancelled):
        failed = journal.failures if mode.fan_in else driver.failed()
        chosen = take_chosen(plan, store, journal, {*failed, *driver.stopped})
        driver.work_on(chosen, "chosen cell")
    if driver.has_left:
        return RunResult(plan)
    if driver.runs:
        mark_what_changed(plan, store)
        end_dead_runs(store.layout)  # our jobs may have been cancelled behind our back
        say_if_bound_by_input(plan, store, {run.record.id for run in driver.runs})

    left, lost = driver.undone()
    result = RunResult(plan, planner.first_board, unfinished=len(left), lost=len(lost))
    if mode.share is None:
        ranked = fan_in(store.layout.root, plan, driver.runs)
        boards = {board.suite.reference: board for board in ranked}
        for suite in plan.boards:
            result.boards += [boards[suite]] if suite in boards else rank_store(store, suite)
        _warn_of_no_reference(result.boards)
        _repeat_warnings(result.boards, {c.key for c in plan.cells} - {c.key for c in driver.todo})
    return result


def _repeat_warnings(boards: Sequence[Board], stored_keys: Collection[str]) -> None:
    """A score that was in doubt when it was computed still is when it comes from the store."""
    warnings = Repeats(logging.WARNING)
    for board in boards:
        for entry in (e for e in board.entries if e.listing.evaluation_key in stored_keys):
            for warning in entry.evaluation.warnings:
                warnings.add(f"{entry.label} on {board.suite.slug}", warning)
    warnings.finish()


def _warn_of_no_reference(boards: Sequence[Board]) -> None:
    for name in {board.study.reference for board in boards if board.study.reference}:
        try:
            check_measured(boards, name)
        except InputError as error:
            log.warning(f"reference: there is no mCE. {error}")


def _share_of(planner: Planner, index: int, shares: int) -> list[Cell]:
    """Cells are dealt out as the journal first listed them, which later checkpoints leave alone."""
    save(planner)
    arrivals = planner.journal.arrivals
    return [cell for cell in planner.plan.cells if arrivals[cell.key] % shares == index]


def compatible_groups(grids: Sequence[Grid]) -> list[list[Grid]]:
    """The grids of a sweep, in groups that can run as one."""
    return grouped(grids, lambda grid: canonical_json(str(grid.store), grid.config.executor))
