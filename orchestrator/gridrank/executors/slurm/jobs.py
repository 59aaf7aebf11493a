"""What runs inside a SLURM job. submitit pickles these, so they hold only plain values."""

import logging
import math
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import submitit

from gridrank.errors import GridrankError, log
from gridrank.executors.base import FanIn
from gridrank.executors.local import run_on
from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run, read_run
from gridrank.executors.schedule import Schedule
from gridrank.executors.slurm import commands
from gridrank.executors.worker.supervisor import Worker
from gridrank.plan.file import PlanFile
from gridrank.process import granted_cores
from gridrank.store.journal import Journal
from gridrank.store.layout import Layout

_FRUITLESS_WARNINGS = 3
_SIGNAL_SECONDS = 1.5
"""Python handles a signal in the main thread, which may sleep for a second."""


@dataclass
class _Job:
    store: str
    run_id: str

    def __call__(self) -> None:
        log.addHandler(logging.StreamHandler(sys.stderr))
        log.setLevel(logging.INFO)
        run = read_run(Layout(Path(self.store)), self.run_id)
        if run is None:
            raise FileNotFoundError(f"This node cannot see the run {self.run_id} in {self.store}.")
        # submitit's own handler needs a time limit, and we may leave that to the cluster.
        signal.signal(signal.SIGUSR2, lambda *_: _requeue(run, self.steps_ended()))
        self.work(run)

    def steps_ended(self) -> int:
        return 0

    def work(self, run: Run) -> None:
        raise NotImplementedError


def _requeue(run: Run, steps_ended: int) -> None:
    """Put the job back in the queue, on SLURM's warning of a time limit or of pre-emption."""
    # For a task of an array, SLURM_JOB_ID may be the whole array's. This is the task's own.
    job = submitit.JobEnvironment().job_id
    with run.layout.job_progress(job).open("a+") as notes:
        print(steps_ended, file=notes)
        notes.seek(0)
        fruitless = (
            notes.read().split()[-_FRUITLESS_WARNINGS:] == [str(steps_ended)] * _FRUITLESS_WARNINGS
        )
    if fruitless:
        log.info("Not requeued again: no step ends in time. Raise `time`, or lower `shard_size`.")
        return
    try:
        commands.requeue(job)
    except GridrankError as error:
        log.info(f"{error} Working on to the end.")
    else:
        sys.exit("Requeued, to go on from the last finished shard.")


class _PreEmption:
    """It starts with SIGTERM, which kills the worker. We work on until SIGKILL."""

    def __init__(self) -> None:
        self._signalled = -math.inf
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_signalled", time.monotonic()))

    def is_under_way(self) -> bool:
        # The signal may come more than once, and may reach the worker before we handle ours.
        time.sleep(_SIGNAL_SECONDS)
        return time.monotonic() - self._signalled < 3 * _SIGNAL_SECONDS


@dataclass
class Pack(_Job):
    """Some steps of one stage, one after another."""

    steps: list[int]
    _schedule: Schedule | None = None

    def steps_ended(self) -> int:
        return len(self.steps) - self._schedule.open.total() if self._schedule else 0

    def work(self, run: Run) -> None:
        file = PlanFile(run.layout.plan)
        plan = file.part(self.steps)
        self._schedule = schedule = Schedule(plan, run, self.steps, Progress(plan))
        schedule.excuses_death = _PreEmption().is_under_way
        if run.layout.failed.exists() and not run.layout.succeeded.exists():
            failures = Journal(run.store).failures.values()
            schedule.stop_if_all_fail_alike(failures, file.without_steps().cells)
        run_on([(Worker(granted_cores()), ["predict", "score"])], schedule)


@dataclass
class FanInJob(_Job):
    """Runs after the others, however they ended."""

    fan_in: FanIn

    def work(self, run: Run) -> None:
        self.fan_in(run)
