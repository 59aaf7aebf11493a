"""The SLURM executor: submit, wait, look and cancel."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from submitit.core.utils import FailedJobError

from gridrank.config.schema import SlurmConfig
from gridrank.errors import GridrankError, InputError, count, log
from gridrank.executors.base import Activity, Executor
from gridrank.executors.runs import Run
from gridrank.executors.slurm import commands
from gridrank.executors.slurm.chain import Chain
from gridrank.plan.records import Plan
from gridrank.report.progress import Progress
from gridrank.store import sealed
from gridrank.store.journal import Journal
from gridrank.store.layout import names_in
from gridrank.store.records import JobRecord


class Slurm(Executor):
    detaches = True

    def parallelism(self, config: SlurmConfig) -> int:
        return 16

    def execute(self, plan: Plan, run: Run, config: SlurmConfig, progress: Progress) -> None:
        if "%" in plan.store or "\\" in plan.store or not plan.store.isprintable():
            raise InputError(
                f"{plan.store!r}: SLURM rewrites % and \\ in a log's path. Move the store."
            )
        chain = Chain(plan, run, config)
        try:
            with commands.submitting_environment():
                chain.submit()
        except BaseException as error:
            # By comment too: an interrupt may have come between sbatch and its answer.
            with suppress(GridrankError):
                queued = [job for job, (_, own) in commands.queue().items() if own == run.record.id]
                commands.cancel([*chain.jobs, *queued])
            run.end()
            if isinstance(error, FailedJobError):
                raise InputError(chain.refusal(error)) from error
            raise
        log.info(
            f"Submitted {count(len(chain.jobs) - 1, 'task')} and the fan-in job {chain.jobs[-1]}."
        )

    def wait(self, runs: Sequence[Run], config: SlurmConfig, progress: Progress) -> None:
        """Watch the store, which is cheap, and ask the scheduler only now and then."""
        store, journal = runs[0].store, Journal(runs[0].store)
        cells = {key for run in runs for key in run.record.cells}
        left, ids = set(cells), {run.record.id for run in runs}
        started = asked = time.monotonic()
        # A run's fan-in removes its plan.
        while any(run.layout.plan.exists() for run in runs):
            waited = time.monotonic() - started
            time.sleep(min(0.2 + waited / 20, 10, config.poll_seconds))
            journal.refresh()
            left = {key for key in left if not store.evaluation(key).exists()}
            failed = sum(
                (f := journal.failures.get(key)) is not None and f.run in ids for key in left
            )
            done = len(cells) - len(left)
            progress.observe(done, failed, len(cells), (done + failed) / len(cells))
            if time.monotonic() - asked >= min(max(5, waited / 2), config.poll_seconds):
                asked = time.monotonic()
                try:
                    if not _queued(runs):
                        return
                except GridrankError as error:
                    log.warning(f"{error} Will ask again.")

    def activity(self, runs: Sequence[Run]) -> Activity:
        found: Activity = {}
        for run, running, cells in _queued(runs).values():
            busy = (
                {name.partition(".")[0] for name in names_in(run.layout.running)} if running else ()
            )
            for key in cells:
                if run.layout.cell_name(key) in busy:
                    found[key] = "running", run
                found.setdefault(key, ("queued", run))
        return found

    def cancel(self, runs: Sequence[Run]) -> None:
        super().cancel(runs)  # submitit ignores SIGTERM, so a task would work on until SIGKILL
        commands.cancel(_queued(runs))


def _queued(runs: Iterable[Run]) -> dict[str, tuple[Run, bool, list[str]]]:
    """The jobs of these runs that have yet to end, with their cells."""
    submitted = {
        job: (run, cells)
        for run in runs
        if run.layout.plan.exists()
        for name in names_in(run.layout.jobs)
        if (record := sealed.read(run.layout.jobs / name, JobRecord))
        for job, cells in record.jobs.items()
    }
    queue = commands.queue() if submitted else {}
    return {
        job: (run, queue[job][0], cells)
        for job, (run, cells) in submitted.items()
        if job in queue and queue[job][1] == run.record.id  # job ids are used again
    }
