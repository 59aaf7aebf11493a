"""The last job of a run on a cluster, which does what a driver would do next."""

import sys
from collections.abc import Sequence

from msgspec.structs import replace

from gridrank.api.choosing import take_chosen
from gridrank.api.fan_in import fan_in, mark_what_changed
from gridrank.api.holders import are_in_the_way, holders
from gridrank.api.input_bound import say_if_bound_by_input
from gridrank.api.racing import Racing, is_on_its_board
from gridrank.api.work import Work
from gridrank.errors import GridrankError, count, hint, log
from gridrank.executors.registry import executor_named
from gridrank.executors.runs import Run
from gridrank.plan.file import PlanFile
from gridrank.plan.plan import Cell, Plan
from gridrank.report.terminal import ROWS_AFTER_A_RUN, terminal
from gridrank.store.folder import Store
from gridrank.store.journal import Journal


def end_detached_run(run: Run) -> None:
    """Its output goes to the job's log."""
    store = Store(run.store.root)
    try:
        plan = PlanFile(run.layout.plan).without_steps()
        mark_what_changed(plan, store)
        submitted = run.layout.cancelled.exists() or _Successor(run, plan, store).submit()
        print(terminal(fan_in(run.store.root, plan, [run]), most=ROWS_AFTER_A_RUN))
        say_if_bound_by_input(plan, store, {run.record.id})
    finally:
        run.end()
    rounds = run.record.standings
    done = (run.result(k).exists() if k in rounds else store.is_done(k) for k in run.record.cells)
    if missing := sum(not is_done for is_done in done):
        status = hint("status", run.store.root)
        sys.exit(f"No evaluation for {count(missing, 'cell')}. See {status}.")
    if not submitted:
        sys.exit(1)


class _Successor:
    """The run that comes after one: the next round of its races, or else the chosen models."""

    def __init__(self, run: Run, plan: Plan, store: Store) -> None:
        self._run, self._plan, self._store = run, plan, store
        self._journal = Journal(store.layout)
        self._executor = executor_named(plan.executor.name, end_detached_run)
        self._racing = Racing(plan, store, self._journal)

    def submit(self) -> bool:
        """False if there is one, and it could not be submitted."""
        plan, journal = self._plan, self._journal
        plan.failed |= journal.failed_in({self._run.record.id})
        what, stopped = "The next round was", set[str]()
        try:
            if (plan.races or plan.follows) and not self._run.layout.stopped.exists():
                # Hours may have passed. What a later plan has changed is left to that plan.
                cells = [cell for cell in plan.cells if is_on_its_board(cell, journal)]
                if self._go_on(cells, None):
                    return True
                stopped = {cell.key for cell in self._racing.next_wave(cells, listed=True).stops}
            if plan.waiting:
                what = "The chosen models were"
                self._go_on(self._list_chosen({*journal.failures, *stopped}), "chosen cell")
        except GridrankError as error:
            log.warning(f"{what} not submitted: {error} Run the grid again.")
            return False
        return True

    def _go_on(self, cells: Sequence[Cell], noun: str | None) -> bool:
        """True if there was anything to do."""
        plan, store, racing = self._plan, self._store, self._racing
        todo = [cell for cell in cells if not store.is_done(cell.key)]
        held = holders(plan, todo, store.layout, self._executor, but=self._run.record.id)
        wave = racing.next_wave(todo, listed=True)
        work = Work(plan, store, self._executor, wave)
        if wave.cells and are_in_the_way(held.values()):
            work.follow(list(held), {})
            return True
        racing.record(wave)
        work.leave_out_queued(self._journal)
        if noun:
            work.say_counts(len(cells), len(todo), noun)
        racing.announce(wave)
        work.start({}, wait=False)
        return bool(plan.steps)

    def _list_chosen(self, settled: set[str]) -> list[Cell]:
        plan, journal = self._plan, self._journal
        chosen, listed = take_chosen(plan, self._store, journal, settled), set()
        for reference, entry in plan.boards.items():
            # Hours may have passed. A board that a later plan has changed is left to that plan.
            history = journal.board(reference)
            if history and (history.standard or history.latest).suite_key == entry.suite_key:
                cells = [cell for cell in chosen if cell.suite.entry.reference == reference]
                listings, truths = [cell.listing for cell in cells], entry.ground_truths
                header = history.latest.without_news()
                journal.add(replace(header, listings=listings, ground_truths=truths))
                listed.update(cells)
        return [cell for cell in chosen if cell in listed]
