"""The base class of executors. Its defaults suit one whose driver waits for the work."""

import platform
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import psutil

from gridrank.executors.progress import Progress
from gridrank.executors.runs import Run
from gridrank.plan.plan import Plan
from gridrank.usercode.check import Shortcut

ActiveCells = dict[str, tuple[Literal["running", "queued"], Run]]
"""The cells that are being worked on, by evaluation key."""
FanIn = Callable[[Run], None]
"""Ends a run whose driver has gone, by writing its leaderboards. It is pickled by its name."""

_SILENT_SECONDS = 180
_DEAD_SECONDS = 3600
"""Longer, since ending a run that lives does harm, and two hosts' clocks may differ."""


class QueuedJob(NamedTuple):
    """A job that a scheduler still has. Each task of an array is one."""

    id: str
    run: Run
    stage: str
    cells: list[str]
    running: bool
    reason: str
    """Why it waits, in the scheduler's words."""
    advice: str = ""
    """What to change, if it can never start as it is."""


class Activity(NamedTuple):
    cells: ActiveCells
    jobs: Sequence[QueuedJob] = ()


class Executor(ABC):
    detaches: ClassVar[bool] = False
    """Whether work goes on without the driver."""
    shares_environment: ClassVar[bool] = False
    """Whether the workers have the same Python packages as the driver."""

    def __init__(self, fan_in: FanIn) -> None:
        self.fan_in = fan_in
        self.held = ExitStack()
        """What it keeps from one run of a plan to the next. The driver closes it."""
        self.last_round = self.held.enter_context(ExitStack())
        """A race's run ends only when the next starts, so `status` and `cancel` see no gap."""

    @abstractmethod
    def parallelism(self, config: Any) -> int:
        """About how many workers there will be, to choose a shard size by."""

    def predicting_workers(self, plan: Plan, config: Any) -> int:
        """As many as can be told without asking a cluster."""
        return 1

    def model_loads(self, plan: Plan, config: Any) -> int:
        """About how often a model will be loaded. At the end, all workers share the last one."""
        loads = [step.load for step in plan.steps if step.stage == "predict"]
        return min(len(loads), len(set(loads)) + self.predicting_workers(plan, config) - 1)

    def shortcut(self, plan: Plan, config: Any) -> Shortcut | None:
        """A quicker start for the process that checks the user's code, if there is one."""
        return None

    @abstractmethod
    def execute(self, plan: Plan, run: Run, config: Any, progress: Progress) -> None:
        """Run the plan's steps, or if the executor detaches, submit them."""

    def wait(self, runs: Sequence[Run], config: Any, progress: Progress) -> None:  # noqa: B027
        """Return when these detached runs have ended."""

    def activity(self, runs: Sequence[Run]) -> Activity:
        found: ActiveCells = {}
        for run in filter(_driver_is_alive, runs):
            busy = run.busy_cells()
            for key in run.record.cells:
                found[key] = "running" if key in busy else "queued", run
        return Activity(found)

    def job_logs(self, run: Run, key: str) -> list[Path]:
        """The logs of the jobs that had a cell which is lost. The first says most about why."""
        return []

    def claims(self, runs: Sequence[Run]) -> ActiveCells:
        """The cells that these runs have queued, which a new run must not start again."""
        return {}

    def last_jobs(self, runs: Sequence[Run]) -> dict[str, Run]:
        """The queued jobs that will end these runs, and may submit more, by their ids."""
        return {}

    def dead(self, runs: Sequence[Run]) -> list[Run]:
        """Those of these unended runs that nothing works on any more."""
        return [run for run in runs if not _driver_is_alive(run, _DEAD_SECONDS)]

    def cancel(self, runs: Sequence[Run]) -> None:
        for run in runs:
            run.layout.cancelled.touch()


def _driver_is_alive(run: Run, silence: float = _SILENT_SECONDS) -> bool:
    try:
        if run.record.host != platform.node():
            return time.time() - run.layout.heartbeat.stat().st_mtime < silence
        driver = psutil.Process(run.record.pid)
        return bool(driver.create_time() <= run.record.started + 1 and driver.status() != "zombie")
    except (FileNotFoundError, psutil.NoSuchProcess):
        return False
