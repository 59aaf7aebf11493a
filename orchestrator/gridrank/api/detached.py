"""The last job of a run on a cluster, which does what a driver would do next."""

import sys

from msgspec.structs import replace

from gridrank.api.choosing import take_chosen
from gridrank.api.fan_in import fan_in, mark_what_changed
from gridrank.api.work import Work
from gridrank.errors import GridrankError, count, hint, log
from gridrank.executors.registry import executor_named
from gridrank.executors.runs import Run
from gridrank.plan.file import PlanFile
from gridrank.plan.plan import Plan
from gridrank.report.terminal import ROWS_AFTER_A_RUN, terminal
from gridrank.store.folder import Store
from gridrank.store.journal import Journal


def end_detached_run(run: Run) -> None:
    """Its output goes to the job's log."""
    store = Store(run.store.root)
    try:
        plan = PlanFile(run.layout.plan).without_steps()
        mark_what_changed(plan, store)
        submitted = not plan.waiting or run.layout.cancelled.exists() or _submit_chosen(plan, store)
        print(terminal(fan_in(run.store.root), most=ROWS_AFTER_A_RUN))
    finally:
        run.end()
    if missing := [key for key in run.record.cells if not store.is_done(key)]:
        status = hint("status", run.store.root)
        sys.exit(f"No evaluation for {count(len(missing), 'cell')}. See {status}.")
    if not submitted:
        sys.exit(1)


def _submit_chosen(plan: Plan, store: Store) -> bool:
    journal = Journal(store.layout)
    chosen, listed = take_chosen(plan, store, journal, journal.failures), set()
    for reference, entry in plan.boards.items():
        # Hours may have passed. A board that a later plan has changed is left to that plan.
        history = journal.board(reference)
        if history and (history.standard or history.latest).suite_key == entry.suite_key:
            cells = [cell for cell in chosen if cell.suite.entry.reference == reference]
            listings, truths = [cell.listing for cell in cells], entry.ground_truths
            header = history.latest.without_news()
            journal.add(replace(header, listings=listings, ground_truths=truths))
            listed.update(cells)
    todo = [cell for cell in chosen if cell in listed and not store.is_done(cell.key)]
    work = Work(plan, store, executor_named(plan.executor.name, end_detached_run), todo)
    try:
        work.leave_out_queued(journal, len(listed), "chosen cell")
        work.start({}, wait=False)
    except GridrankError as error:
        log.warning(f"The chosen models were not submitted: {error} Run the grid again.")
        return False
    return True
