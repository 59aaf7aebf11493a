"""Hand a plan's missing steps to its executor, without repeating what is queued already."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from gridrank.api.racing import Wave
from gridrank.errors import count, hint, log
from gridrank.executors.base import Executor
from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run, read_runs, started_run
from gridrank.plan.plan import Cell, Plan, SuitePlan
from gridrank.plan.steps import missing_steps
from gridrank.store.folder import Store
from gridrank.store.journal import Journal


class Work:
    """Sets the plan's steps to those that a wave needs."""

    def __init__(self, plan: Plan, store: Store, executor: Executor, wave: Wave) -> None:
        self._plan, self._store, self._executor, self._wave = plan, store, executor, wave
        self._free = wave.cells
        self.others: list[Run] = []
        """The queued runs that hold some of the cells."""
        plan.follows = []
        self._set_steps(wave.cells)

    def leave_out_queued(self, journal: Journal) -> None:
        """Call this just before starting, so that two drivers rarely submit one cell."""
        cells = self._wave.cells
        claims = self._claims(journal) if cells and self._executor.detaches else {}
        theirs = {cell: claims[cell.key] for cell in cells if cell.key in claims}
        self.others = list({run.record.id: run for run in theirs.values()}.values())
        self._free = [cell for cell in cells if cell not in theirs]
        if theirs:
            self._set_steps(self._free)

    def say_counts(self, cell_count: int, undone: int, noun: str, held: bool = False) -> None:
        """`held` says that a queued race will see to all that is left."""
        stopped = len(self._wave.stops)
        queued = undone - stopped if held else len(self._wave.cells) - len(self._free)
        parts = [f"{cell_count - undone:,} stored", *[f"{stopped:,} stopped"] * bool(stopped)]
        parts += [f"{queued:,} already queued"] * bool(queued)
        parts += [f"{max(undone - stopped - queued, 0):,} to run"]
        log.info(f"{count(cell_count, noun)}: {', '.join(parts)}.")

    def follow(self, jobs: list[str], tasks: Mapping[SuitePlan, object]) -> list[Run]:
        """Submit only a fan-in, which takes the plan up when these jobs have ended."""
        self._free, self._plan.follows = [], jobs
        self._set_steps([])
        return self.start(tasks, wait=False)

    def start(self, tasks: Mapping[SuitePlan, object], *, wait: bool) -> list[Run]:
        """Our run, if there is anything to do. Only an executor that detaches can leave it."""
        plan, executor, runs = self._plan, self._executor, []
        for cell in self._free:
            plan.tried.add((cell.key, due.number if (due := plan.rounds.get(cell)) else None))
        with Progress(plan) as progress:
            if plan.steps or plan.follows:
                with ExitStack() as ending:
                    starting = started_run(self._store.layout, plan, tasks, executor.detaches)
                    runs.append(run := ending.enter_context(starting))
                    executor.last_round.close()
                    executor.execute(plan, run, plan.executor, progress)
                    if plan.rounds:
                        executor.last_round.push(ending.pop_all())
            if executor.detaches and wait and (runs or self.others):
                wait_for(runs + self.others, plan, executor, progress)
        return runs

    def _set_steps(self, cells: Sequence[Cell]) -> None:
        rounds = self._wave.rounds
        self._plan.rounds = {cell: rounds[cell] for cell in cells if cell in rounds}
        workers = self._executor.parallelism(self._plan.executor)
        self._plan.steps = missing_steps(self._plan, cells, self._store, workers)

    def _claims(self, journal: Journal) -> dict[str, Run]:
        """The queued run that will do each cell, unless the cell has failed there."""
        name = self._plan.executor.name
        runs = [run for run in read_runs(self._store.layout) if run.record.executor == name]
        claims = self._executor.claims(runs)
        failed = {(key, failure.run) for key, failure in journal.failures.items()}
        return {key: run for key, (_, run) in claims.items() if (key, run.record.id) not in failed}


def wait_for(runs: Sequence[Run], plan: Plan, executor: Executor, progress: Progress) -> None:
    try:
        executor.wait(runs, plan.executor, progress)
    except KeyboardInterrupt:
        log.info(f"The jobs go on without this process. {hint('cancel', plan.store)} ends them.")
        raise
