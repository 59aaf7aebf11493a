"""Progress on stderr: a bar on a terminal, and a plain line now and then elsewhere."""

import logging
import sys
import time
from typing import Any, Self

from gridrank.errors import duration, log
from gridrank.plan.plan import Plan, Step

_LINE_SECONDS = 10.0
_SCORING_EFFORT = 0.02
"""Scoring a sample against predicting it, roughly. It only shapes the estimate of time left."""


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._cells, self._done, self._failed = len(plan.pending()), 0, 0
        self._total, self._spent = sum(map(_effort, plan.steps)) or 1.0, 0.0
        self._started = self._said = time.monotonic()
        self._in_round = bool(plan.rounds)
        self._bar: Any = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
            from rich import progress
            from rich.console import Console

            columns = (progress.BarColumn(), "{task.percentage:3.0f}%", "{task.description}")
            self._bar = progress.Progress(*columns, console=Console(stderr=True), transient=True)
            self._bar.add_task(self._line(), total=1.0)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        if self._done or self._failed:
            log.info(f"{self._counts()} in {duration(time.monotonic() - self._started)}")

    def cell_ended(self, failed: bool) -> None:
        self._failed += failed
        self._done += not failed

    def advance(self, step: Step) -> None:
        self._spent += _effort(step)
        self._show()

    def observe(self, done: int, failed: int, cells: int, in_round: bool) -> None:
        """Set the counts for work that runs elsewhere."""
        self._done, self._failed, self._cells, self._in_round = done, failed, cells, in_round
        self._spent = (done + failed) / (cells or 1) * self._total
        self._show()

    def _show(self) -> None:
        if self._bar:
            self._bar.update(0, completed=self._spent / self._total, description=self._line())
        elif time.monotonic() - self._said >= _LINE_SECONDS:
            self._said = time.monotonic()
            log.info(self._line())

    def _counts(self) -> str:
        failed = f", {self._failed:,} failed" if self._failed else ""
        state = "through this round" if self._in_round else "done"
        return f"{self._done:,} of {self._cells:,} cells {state}{failed}"

    def _line(self) -> str:
        if not self._spent:
            return self._counts()
        left = (time.monotonic() - self._started) * (self._total / self._spent - 1)
        return f"{self._counts()}, about {duration(left)} left"


def _effort(step: Step) -> float:
    return step.sample_count * (1.0 if step.stage == "predict" else _SCORING_EFFORT)
