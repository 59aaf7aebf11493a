"""Hand a plan's missing steps to its executor, without repeating what is queued already."""

from collections.abc import Mapping, Sequence

from gridrank.errors import count, hint, log
from gridrank.executors.base import Executor
from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run, read_runs, started_run
from gridrank.plan.plan import Cell, Plan, SuitePlan
from gridrank.plan.steps import missing_steps
from gridrank.store.folder import Store
from gridrank.store.journal import Journal


class Work:
    """Sets the plan's steps to those that these cells need."""

    def __init__(self, plan: Plan, store: Store, executor: Executor, cells: Sequence[Cell]) -> None:
        self._plan, self._store, self._executor, self._cells = plan, store, executor, cells
        self.others: list[Run] = []
        """The queued runs that hold some of the cells."""
        self._set_steps(cells)

    def leave_out_queued(self, journal: Journal, cell_count: int, noun: str) -> None:
        """Call this just before starting, so that two drivers rarely submit one cell."""
        claims = self._claims(journal) if self._cells and self._executor.detaches else {}
        theirs = {cell: claims[cell.key] for cell in self._cells if cell.key in claims}
        self.others = list({run.record.id: run for run in theirs.values()}.values())
        free = [cell for cell in self._cells if cell not in theirs]
        if theirs:
            self._set_steps(free)
        stored = cell_count - len(self._cells)
        queued = f", {len(theirs):,} already queued" if theirs else ""
        log.info(f"{count(cell_count, noun)}: {stored:,} stored{queued}, {len(free):,} to run.")

    def start(self, tasks: Mapping[SuitePlan, object], *, wait: bool) -> list[Run]:
        """Our run, if there is anything to do. Only an executor that detaches can leave it."""
        plan, executor, runs = self._plan, self._executor, []
        with Progress(plan) as progress:
            if plan.steps:
                with started_run(self._store.layout, plan, tasks, executor.detaches) as run:
                    runs.append(run)
                    executor.execute(plan, run, plan.executor, progress)
            if executor.detaches and wait and (runs or self.others):
                try:
                    executor.wait(runs + self.others, plan.executor, progress)
                except KeyboardInterrupt:
                    cancel = hint("cancel", plan.store)
                    log.info(f"The jobs go on without this process. {cancel} ends them.")
                    raise
        return runs

    def _set_steps(self, cells: Sequence[Cell]) -> None:
        workers = self._executor.parallelism(self._plan.executor)
        self._plan.steps = missing_steps(self._plan, cells, self._store, workers)

    def _claims(self, journal: Journal) -> dict[str, Run]:
        """The queued run that will do each cell, unless the cell has failed there."""
        name = self._plan.executor.name
        runs = [run for run in read_runs(self._store.layout) if run.record.executor == name]
        claims = self._executor.claims(runs)
        failed = {(key, failure.run) for key, failure in journal.failures.items()}
        return {key: run for key, (_, run) in claims.items() if (key, run.record.id) not in failed}
