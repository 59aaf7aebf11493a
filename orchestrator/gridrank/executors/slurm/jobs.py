"""What runs inside a SLURM job. submitit pickles these, so they hold only paths and numbers."""

import logging
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from gridrank.errors import CellsFailedError, GridrankError, count, log
from gridrank.executors.local import cores, run_on
from gridrank.executors.runs import Run, read_run
from gridrank.executors.schedule import Schedule
from gridrank.executors.slurm import commands
from gridrank.plan.records import Plan
from gridrank.report.progress import Progress
from gridrank.store.folder import Store
from gridrank.store.journal import Journal
from gridrank.store.layout import Layout
from gridrank.work.worker import Worker


@dataclass
class _Job:
    store: str
    run_id: str
    max_requeues: int

    def __call__(self) -> None:
        log.addHandler(logging.StreamHandler(sys.stderr))
        log.setLevel(logging.INFO)
        run = read_run(Layout(Path(self.store)), self.run_id)
        if run is None:
            raise FileNotFoundError(f"This node cannot see the run {self.run_id} in {self.store}.")
        signal.signal(signal.SIGUSR2, self._requeue)
        self.work(run)

    def _requeue(self, *_: object) -> None:
        """On the warning of a time limit or of pre-emption. The store knows what is left to do.

        submitit's own handler cannot do without a time limit, and we leave that to the cluster.
        """
        if int(os.environ.get("SLURM_RESTART_COUNT", "0")) >= self.max_requeues:
            log.info(f"Requeued {self.max_requeues} times already, so working on to the end.")
            return
        try:
            commands.requeue(os.environ["SLURM_JOB_ID"])
        except GridrankError as error:
            log.info(f"{error} Working on to the end.")
        else:
            sys.exit("Requeued, to go on from the last finished shard.")

    def work(self, run: Run) -> None:
        raise NotImplementedError


@dataclass
class Pack(_Job):
    """Some steps of one stage, one after another."""

    steps: list[int]

    def work(self, run: Run) -> None:
        plan = Plan.read(run.layout.plan)
        schedule = Schedule(plan, run, self.steps, Progress(plan))
        if not run.layout.succeeded.exists():
            schedule.stop_if_all_fail_alike(Journal(run.store).failures.values())
        run_on([(Worker(cores()), ["predict", "score"])], schedule, run)


class FanIn(_Job):
    """Runs after the others however they ended, so it looks for itself at what is complete."""

    def work(self, run: Run) -> None:
        from gridrank.report.leaderboard import fan_in
        from gridrank.report.terminal import terminal

        store = Store(run.store.root)
        print(terminal(fan_in(store), most=50))
        run.end()
        if missing := [key for key in run.record.cells if not store.is_done(key)]:
            raise CellsFailedError(f"No evaluation for {count(len(missing), 'cell')}.")
