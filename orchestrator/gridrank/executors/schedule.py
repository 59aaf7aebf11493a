"""Hand out a plan's steps as they become ready, retry them, and record what fails."""

import logging
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal

from gridrank import atomic
from gridrank.causes import Repeats
from gridrank.executors.progress import Progress
from gridrank.executors.queues import Choice, Queues, Seat
from gridrank.executors.runs import Run
from gridrank.executors.worker.messages import Outcome, Request
from gridrank.plan.plan import Cell, Plan, PredictStep, Step
from gridrank.rank.labels import labels_by_key
from gridrank.store import journal
from gridrank.store.schema import Failure

Lane = Hashable
"""Steps that need the same kind of worker."""
Role = Literal["lasting", "passing", "on-scorers-cores"]
"""A lasting worker waits for steps. The others give way when they die or would have to wait.

One that holds cores which scoring needs also gives way before it joins another worker's model,
which may be one that hangs.
"""
_LOOK_SECONDS = 0.5
"""A waiting worker looks again, as a step that runs for long frees its tile."""


class Schedule:
    """The queue from which each worker's thread takes steps. A failed cell stops no other."""

    def __init__(
        self,
        plan: Plan,
        run: Run,
        step_numbers: Iterable[int],
        progress: Progress,
        lane_of: Callable[[Step], Lane] = lambda step: step.stage,
    ) -> None:
        """`plan` may be a part of the run's plan, in which its steps have these numbers."""
        self._plan, self.run, self._progress, self._lane_of = plan, run, progress, lane_of
        self._changed = threading.Condition()
        self._ready: dict[Lane, Queues] = defaultdict(lambda: Queues(plan.executor.stall_seconds))
        self._blocks: dict[int, int | None] = {}  # by thread, the tile that its worker has
        self._tries: Counter[int] = Counter()
        self._failed: set[Cell] = set()
        self._to_score: set[int] = set()  # ready or in progress
        self._warnings, self._errors = Repeats(logging.WARNING), Repeats(logging.INFO, "failed: ")
        self._failures: list[Failure] = []
        self.stopped: str | None = None
        """Why the run stopped early, if it did."""
        self.excuses_death: Callable[[], bool] = lambda: False
        """Whether a worker that has just died was ended from outside, which costs no retry."""
        self.open: Counter[Lane] = Counter()
        """How many steps of each lane have yet to end."""
        self._steps = steps = dict(zip(step_numbers, plan.steps, strict=True))
        shards = (step for step in steps.values() if isinstance(step, PredictStep))
        self._shards_left: Counter[Cell] = Counter(cell for step in shards for cell in step.cells)
        self._waiting: dict[Cell, int] = {}
        for number, step in steps.items():
            self.open[lane_of(step)] += 1
            if not isinstance(step, PredictStep) and self._shards_left[step.cell]:
                self._waiting[step.cell] = number
            else:
                self._offer(number)

    def feed(
        self, lanes: Sequence[Lane], run_step: Callable[[Request], Outcome], role: Role = "lasting"
    ) -> None:
        """Pass steps of these lanes to `run_step` until none is left, or it has to give way."""
        last = None
        try:
            while (number := self._take(lanes, last, role)) is not None:
                step = self._steps[number]
                last = _seat(step) if step.stage == "predict" else last
                outcome = run_step(self._request(number))
                if outcome.kind == "died" and not self.stopped and self.excuses_death():
                    outcome = Outcome("unstarted")
                self._finish(number, outcome)
                if role != "lasting" and outcome.kind in ("died", "stalled", "unstarted"):
                    return
                if outcome.kind == "stalled":
                    last = None
        finally:
            with self._changed:
                self._blocks.pop(threading.get_ident(), None)
                self._changed.notify_all()

    def await_work(self, lane: Lane) -> bool:
        """True once a new worker would have a step to take, and False if none is ready."""
        with self._changed:
            while not self.stopped and self._ready[lane]:
                if self._choose(lane, None):
                    return True
                self._changed.wait(_LOOK_SECONDS)
            return False

    def await_scoring(self) -> None:
        """Return when every cell that could be scored has been."""
        with self._changed:
            self._changed.wait_for(lambda: self.stopped or not self._to_score)

    def has_ready(self, lane: Lane) -> bool:
        with self._changed:
            return not self.stopped and bool(self._ready[lane])

    def stop(self, reason: str) -> None:
        with self._changed:
            self.stopped = self.stopped or reason
            self._changed.notify_all()

    def sum_up(self) -> None:
        """Name the cells whose warning or error was not said, as another's was the same."""
        with self._changed:
            self._warnings.finish()
            self._errors.finish()

    def stop_if_all_fail_alike(self, failures: Iterable[Failure], cells: list[Cell]) -> None:
        """It takes several models to stop a run, since one bad checkpoint fails on every suite."""
        models = {cell.key: cell.model.key for cell in cells}
        failed = [failure for failure in failures if failure.run == self.run.record.id]
        kinds = {re.sub(r"\S*[/\d]\S*|'.*?'", "", failure.error) for failure in failed}
        enough = (
            0
            < self._plan.executor.stop_after
            <= len({models.get(f.evaluation_key) for f in failed})
        )
        if enough and len(kinds) == 1 and not self.run.layout.succeeded.exists():
            self.stop(f"Stopped early, as the first {len(failed)} cells all failed alike.")
            with suppress(OSError):
                atomic.touch(self.run.layout.stopped)

    @cached_property
    def _labels(self) -> dict[str, str]:
        return labels_by_key(cell.model for cell in self._plan.cells)

    def _name(self, cell: Cell) -> str:
        return f"{self._labels[cell.model.key]} on {cell.suite.entry.slug}"

    def _request(self, number: int) -> Request:
        step, folder = self._steps[number], str(self.run.layout.folder)
        work = step.cell.key, step.stage, step.sample_count
        return Request(folder, number, *work, self._plan.executor.stall_seconds)

    def _has_failed(self, cell: Cell) -> bool:
        """Here, or in another job of this run."""
        return cell in self._failed or self.run.layout.failed_cell(cell.key).exists()

    def _offer(self, number: int, first: bool = False) -> None:
        step = self._steps[number]
        self._ready[self._lane_of(step)].offer(_seat(step), number, first)
        if step.stage == "score":
            self._to_score.add(number)

    def _choose(self, lane: Lane, last: Seat | None) -> Choice | None:
        us = threading.get_ident()
        others = {tile for thread, tile in self._blocks.items() if thread != us}
        return self._ready[lane].choose(last, others)

    def _take(self, lanes: Sequence[Lane], last: Seat | None, role: Role) -> int | None:
        with self._changed:
            while not self.stopped and any(self.open[lane] for lane in lanes):
                choices = ((self._ready[lane], self._choose(lane, last)) for lane in lanes)
                queues, choice = next((pair for pair in choices if pair[1]), (None, None))
                if queues is None or choice is None:
                    has_block = any(self._ready[lane].has_tile_of(last) for lane in lanes)
                    if role != "lasting" and not has_block:
                        return None
                    self._changed.wait(_LOOK_SECONDS)
                    continue
                if role == "on-scorers-cores" and choice.joins_another and self._to_score:
                    return None
                step = self._steps[number := queues.take(choice.seat)]
                if all(map(self._has_failed, step.cells)):
                    self._close(number)
                    continue
                queues.begin(choice.seat, number)
                if step.stage == "predict":
                    self._blocks[threading.get_ident()] = choice.seat.tile
                return number
            return None

    def _finish(self, number: int, outcome: Outcome) -> None:
        step = self._steps[number]
        with self._changed:
            self._ready[self._lane_of(step)].end(number, outcome)
            if outcome.kind == "done":
                self._succeed(step, outcome)
            elif self.stopped:
                return
            elif self._may_retry(number, outcome):
                self._offer(number, first=True)
                self._changed.notify_all()
                return
            else:
                self._fail(number, outcome)
            self._close(number)

    def _may_retry(self, number: int, outcome: Outcome) -> bool:
        if outcome.kind == "unstarted":
            return True
        self._tries[number] += 1
        if outcome.kind == "stalled":
            self._tries[number] = max(self._tries[number], self._count_stall(number))
        may_pass = outcome.kind in ("raised", "died", "stalled")
        return may_pass and self._tries[number] <= self._plan.executor.retries

    def _count_stall(self, number: int) -> int:
        """Stalls are counted on disk, as a job may meet its time limit and start anew meanwhile."""
        path = self.run.layout.stalls(self._steps[number].cell.key, number)
        with suppress(OSError):
            atomic.make_folder(path.parent)
            with path.open("ab") as tally:
                tally.write(b"|")
                return tally.tell()
        return 0

    def _succeed(self, step: Step, outcome: Outcome) -> None:
        with suppress(OSError):
            atomic.touch(self.run.layout.succeeded)
        for warning in outcome.warnings:
            self._warnings.add(self._name(step.cell), warning)
        if not isinstance(step, PredictStep):
            self._progress.cell_ended(failed=False)

    def _fail(self, number: int, outcome: Outcome) -> None:
        run, step = self.run, self._steps[number]
        step_log = run.store.relative(run.layout.log(step.cell.key, number))
        for cell in [cell for cell in step.cells if cell not in self._failed]:
            self._failed.add(cell)
            self._progress.cell_ended(failed=True)
            if outcome.kind != "lost":
                self._errors.add(self._name(cell), outcome.error)
                failure = Failure(cell.key, run.record.id, step.stage, outcome.error, step_log)
                self._failures.append(failure)
                with suppress(OSError):  # the disk may be full, which the line above has said
                    journal.append(run.store, failure)
                    atomic.make_folder(run.layout.failed)
                    atomic.touch(run.layout.failed_cell(cell.key))
        if not run.layout.succeeded.exists():
            self.stop_if_all_fail_alike(self._failures, self._plan.cells)

    def _close(self, number: int) -> None:
        step = self._steps[number]
        self.open[self._lane_of(step)] -= 1
        self._to_score.discard(number)
        self._progress.advance(step)
        for cell in step.cells if isinstance(step, PredictStep) else ():
            self._shards_left[cell] -= 1
            if not self._shards_left[cell] and cell in self._waiting:
                self._offer(self._waiting.pop(cell))
        self._changed.notify_all()


def _seat(step: Step) -> Seat:
    return Seat(*step.load) if step.stage == "predict" else Seat(None, "")
