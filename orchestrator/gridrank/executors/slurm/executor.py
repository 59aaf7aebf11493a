"""The SLURM executor: submit, wait, look and cancel."""

import os
import platform
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from gridrank.config.schema import SlurmConfig
from gridrank.errors import GridrankError, InputError, count, hint, log
from gridrank.executors.base import ActiveCells, Activity, Executor, QueuedJob
from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run
from gridrank.executors.slurm import commands
from gridrank.executors.slurm.chain import Chain
from gridrank.executors.slurm.packing import packed
from gridrank.executors.slurm.reasons import Notices, advice
from gridrank.executors.slurm.submission import has_succeeded
from gridrank.plan.plan import Plan
from gridrank.store.journal import Journal
from gridrank.store.layout import names_in


class _Submitted(NamedTuple):
    """A submitted job. The fan-in has no cells, and one that has ended is not `queued`."""

    id: str
    run: Run
    cells: list[str]
    queued: commands.Queued | None


class Slurm(Executor):
    detaches = True

    def parallelism(self, config: SlurmConfig) -> int:
        return 16

    def model_loads(self, plan: Plan, config: SlurmConfig) -> int:
        tasks = (task for _, packs in packed(plan, "predict") for task in packs)
        return sum(len({plan.steps[number].load for number in task}) for task in tasks)

    def execute(self, plan: Plan, run: Run, config: SlurmConfig, progress: Progress) -> None:
        if "%" in plan.store or "\\" in plan.store or not plan.store.isprintable():
            run.end()
            raise InputError(
                f"{plan.store!r}: SLURM rewrites % and \\ in log paths. Move the store."
            )
        chain = Chain(plan, run, config)
        try:
            chain.submit(self.fan_in)
        except BaseException:
            _take_back(chain.jobs, run)
            raise
        tasks = count(len(chain.jobs) - 1, "task")
        log.info(f"Submitted {tasks} and the fan-in job {chain.jobs[-1]}.")

    def wait(self, runs: Sequence[Run], config: SlurmConfig, progress: Progress) -> None:
        """Watch the store, which is cheap, and ask the scheduler only now and then."""
        store, journal = runs[0].store, Journal(runs[0].store)
        cells = {key for run in runs for key in run.record.cells}
        left, ids = set(cells), {run.record.id for run in runs}
        started = asked = time.monotonic()
        going, notices = True, Notices()
        while going:
            waited = time.monotonic() - started
            time.sleep(min(0.1 + waited / 50, 10, config.poll_seconds))
            going = any(run.layout.plan.exists() for run in runs)  # a fan-in removes its plan
            if going and time.monotonic() - asked >= min(max(5, waited / 2), config.poll_seconds):
                asked = time.monotonic()
                try:
                    queued = _queued(self._jobs(runs))
                    notices.tell(queued)
                    going = bool(queued)
                except GridrankError as error:
                    log.warning(f"{error} Will ask again.")
            journal.refresh()
            # Listing a folder also makes NFS forget that a file in it was once absent.
            folders = {store.evaluation(key).parent for key in left}
            left -= {name.removesuffix(".json") for folder in folders for name in names_in(folder)}
            failed = len(left & journal.failed_in(ids))
            progress.observe(len(cells) - len(left), failed, len(cells))

    def activity(self, runs: Sequence[Run]) -> Activity:
        jobs = self._jobs(runs)
        return Activity(_activity(jobs), _queued(jobs))

    def job_logs(self, run: Run, key: str) -> list[Path]:
        jobs = [job for job, cells in run.jobs().items() if key in cells]
        jobs.sort(key=lambda job: list(map(int, job.split("_"))))  # a cause comes before its effect
        logs = list(map(run.layout.job_log, jobs))
        # A job that never started has no log, and that of one which succeeded would mislead.
        return [path for path in logs if not has_succeeded(path)] or logs

    def claims(self, runs: Sequence[Run]) -> ActiveCells:
        jobs = self._jobs([run for run in runs if not run.layout.cancelled.exists()])
        # A driver that was killed while submitting leaves a chain without its end.
        whole = {job.run.record.id for job in jobs if job.queued and not job.cells}
        jobs = [job for job in jobs if job.run.record.id in whole]
        # Running the grid again with a mended config does not replace the jobs that are stuck.
        Notices().tell([job for job in _queued(jobs) if job.advice])
        return _activity(jobs)

    def cancel(self, runs: Sequence[Run]) -> None:
        super().cancel(runs)  # submitit ignores SIGTERM, so a task would work on until SIGKILL
        jobs = self._jobs(runs)
        commands.cancel([job.id for job in jobs if job.queued])
        for run in {job.run.record.id: job.run for job in jobs if job.queued}.values():
            run.end()

    def dead(self, runs: Sequence[Run]) -> list[Run]:
        """A store may serve several clusters, and we see the queue of only one."""
        driverless = super().dead(runs)
        # With its fan-in submitted, a run no longer needs its driver.
        whole = [run for run in runs if run in driverless or [] in run.jobs().values()]
        if not any(run.jobs() for run in whole):
            return whole
        cluster, queue = commands.cluster_name(), _queue_of(whole)

        def is_here(run: Run) -> bool:
            clusters = {record.cluster for record in run.submissions()}
            return cluster in clusters or (not any(clusters) and run.record.host == platform.node())

        return [run for run in whole if is_here(run) and not run.jobs().keys() & queue.keys()]

    def _jobs(self, runs: Iterable[Run]) -> list[_Submitted]:
        unended = [run for run in runs if run.layout.plan.exists()]
        submitted = [(job, run, cells) for run in unended for job, cells in run.jobs().items()]
        queue, jobs = _queue_of(unended), []
        for job, run, cells in submitted:
            is_ours = job in queue and queue[job].belongs_to(run.record.id)
            jobs.append(_Submitted(job, run, cells, queue[job] if is_ours else None))
        return jobs


def _queue_of(runs: Iterable[Run]) -> dict[str, commands.Queued]:
    """The jobs of these runs' users, since a group may share a store."""
    return commands.queue(
        run.layout.record.stat().st_uid if record.uid is None else record.uid
        for run in runs
        for record in run.submissions()
    )


def _queued(jobs: Iterable[_Submitted]) -> list[QueuedJob]:
    found = []
    for job, run, cells, queued in jobs:
        if queued:
            stage, reason = queued.stage, queued.why_waiting
            change = advice(reason, stage, job, run.store.root)
            found.append(QueuedJob(job, run, stage, cells, queued.running, reason, change))
    return found


def _activity(jobs: Sequence[_Submitted]) -> ActiveCells:
    found: ActiveCells = {}
    for run in {job.run.record.id: job.run for job in jobs}.values():
        run_jobs, busy = [job for job in jobs if job.run is run], run.busy_cells()
        # A job that ended without a result leaves its cells undone, whatever is queued after it.
        ended = [job for job in run_jobs if not job.queued]
        cut_short = [job for job in ended if not run.layout.job_result(job.id).exists()]
        lost = {key for job in cut_short for key in job.cells}
        for job in run_jobs:
            for key in set(job.cells) - lost if job.queued else ():
                if job.queued and job.queued.running and key in busy:
                    found[key] = "running", run
                found.setdefault(key, ("queued", run))
    return found


def _take_back(jobs: Sequence[str], run: Run) -> None:
    try:
        commands.cancel(jobs)
        # An interrupt may have come between sbatch and its answer.
        queue = commands.queue([os.getuid()])
        commands.cancel([job for job in queue if queue[job].belongs_to(run.record.id)])
    except GridrankError as error:
        if jobs:
            raise GridrankError(
                f"The submission broke off, and then {error} Jobs from {jobs[0]} on may be "
                f"queued: run {hint('cancel', run.store.root)} when SLURM answers again."
            ) from error
    run.end()
