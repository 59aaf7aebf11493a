"""Work on a plan's cells, for as long as the process that planned it stays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gridrank.api.fan_in import fan_in
from gridrank.api.holders import are_in_the_way, holders, holds_any, will_do
from gridrank.api.racing import Racing, Wave
from gridrank.api.work import Work, wait_for
from gridrank.errors import count, log
from gridrank.executors.base import Executor
from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run, read_run
from gridrank.plan import faults, preflight
from gridrank.plan.plan import Cell
from gridrank.plan.planner import Planner
from gridrank.store.layout import names_in


@dataclass(frozen=True)
class Mode:
    """`share` is (i, n): only the ith of n parts of the cells. Such a run prints no boards."""

    dry_run: bool = False
    detach: bool = False
    share: tuple[int, int] | None = None
    fan_in: bool = False  # run nothing, and only write the boards
    watching: bool = False


class Driver:
    """Takes first the cells that are sure to be wanted, and then the chosen."""

    def __init__(self, planner: Planner, executor: Executor, mode: Mode) -> None:
        self._planner, self._executor, self._mode = planner, executor, mode
        self._racing = Racing(planner.plan, planner.store, planner.journal)
        self._seen_runs = set(names_in(planner.store.layout.runs))
        self.todo: list[Cell] = []
        self.runs: list[Run] = []
        """Ours, and those that we have waited for."""
        self.stopped = self._stopped(planner.plan.cells, listed=False)
        """The evaluation keys of the cells that the races do not need to finish."""
        self.has_left = False
        """Whether it has left work to the cluster."""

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
            self.stopped = {
                key for key in planner.plan.race_keys() if planner.journal.stops.get(key)
            }
            return
        self._begin(todo, len(cells), noun)
        if not (mode.dry_run or mode.detach):
            while self._go_on(todo):
                pass
            self._executor.last_round.close()
            self.stopped = self._stopped(self.todo, listed=True)

    def failed(self) -> set[str]:
        plan, journal = self._planner.plan, self._planner.journal
        journal.refresh()
        plan.failed |= journal.failed_in({run.record.id for run in self.runs})
        return plan.failed

    def undone(self) -> tuple[list[Cell], list[Cell]]:
        """The cells that lack an evaluation, and those of them that did not fail in these runs."""
        failed, store = self.failed(), self._planner.store
        left = [c for c in self.todo if not (c.key in self.stopped or store.is_done(c.key))]
        return left, [cell for cell in left if cell.key not in failed]

    def _stopped(self, cells: Sequence[Cell], listed: bool) -> set[str]:
        races = self._planner.plan.race_keys()
        racing = [cell for cell in cells if cell.key in races]
        return {cell.key for cell in self._racing.next_wave(racing, listed=listed).stops}

    def _begin(self, todo: list[Cell], cell_count: int, noun: str) -> None:
        """Check and list the cells, and start on those that are not queued yet."""
        planner, executor, mode = self._planner, self._executor, self._mode
        plan, layout = planner.plan, planner.store.layout
        wave = self._racing.next_wave(todo, listed=False)
        if mode.dry_run:  # what the rounds will save is not known, so it is the whole that is told
            wave = Wave([cell for cell in todo if cell not in wave.stops], {}, wave.stops)
        work = Work(plan, planner.store, executor, wave)
        self._check()
        held = holders(plan, todo, layout, executor) if wave.cells else {}
        blocked = are_in_the_way(held.values())
        covered = blocked and will_do(held.values(), plan, wave)
        if not blocked:
            work.leave_out_queued(planner.journal)
        work.say_counts(cell_count, len(todo), noun, covered)
        if mode.dry_run:
            plan.steps = [] if covered else plan.steps
            return
        if todo:
            save(planner)
        else:
            planner.save()
        self.has_left = mode.detach and bool(wave.cells)
        if not blocked:
            self._start(work, wave)
        elif mode.detach and not covered:
            self.runs += work.follow(list(held), planner.tasks)

    def _check(self) -> None:
        planner, executor, mode = self._planner, self._executor, self._mode
        plan = planner.plan
        shortcut = None if mode.dry_run else executor.shortcut(plan, plan.executor)
        preflight.check_code(plan, same_environment=executor.shares_environment, shortcut=shortcut)
        # One bad file is a failed cell. Many, and nothing else, are one mistake in the grid.
        refuse_from = math.inf if mode.watching else 1 if mode.dry_run else 2
        thorough = mode.dry_run or executor.detaches
        faults.check_files(plan, planner.tasks, thorough=thorough, refuse_from=refuse_from)
        if not mode.dry_run:
            preflight.fetch_checkpoints(plan)

    def _go_on(self, todo: list[Cell]) -> bool:
        """Wait for a race's next round, or run it, or what others lost. False at the end."""
        planner, executor = self._planner, self._executor
        plan = planner.plan
        held = holders(plan, todo, planner.store.layout, executor)
        self._adopt_runs(todo)
        if self.is_cancelled or any(run.layout.stopped.exists() for run in self.runs):
            return False
        if are_in_the_way(held.values()):
            runs = [run for run in held.values() if not run.record.follows]
            self.runs += runs
            cells = count(sum(len(run.record.cells) for run in runs), "cell")
            log.info(f"Waiting for a round of the race, which is queued with {cells}.")
            with Progress(plan) as progress:
                wait_for(runs, plan, executor, progress)
            return True
        self.failed()
        wave = self._racing.next_wave(todo, listed=True)
        if not wave.cells:
            self._racing.record(wave)
            return False
        work = Work(plan, planner.store, executor, wave)
        work.leave_out_queued(planner.journal)
        if self.is_cancelled:  # while the round was being judged
            return False
        self._start(work, wave)
        return True

    def _adopt_runs(self, todo: list[Cell]) -> None:
        """A round that a fan-in submitted may have failed, or been cancelled, before we looked."""
        plan, layout = self._planner.plan, self._planner.store.layout
        if not self._executor.detaches:
            return
        for name in sorted(set(names_in(layout.runs)) - self._seen_runs):
            if run := read_run(layout, name):
                self._seen_runs.add(name)
                self.runs += [run] * holds_any(run, plan, todo)

    def _start(self, work: Work, wave: Wave) -> None:
        self._racing.record(wave)
        self._racing.announce(wave)
        self.runs += work.start(self._planner.tasks, wait=not self._mode.detach) + work.others


def save(planner: Planner) -> None:
    """List the cells before working on them. The written boards may then have outdated rows."""
    layout = planner.store.layout
    if planner.save() and layout.report.exists():
        fan_in(layout.root)
