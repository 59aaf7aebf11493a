"""Hand out a plan's steps as they become ready, retry them, and record what fails."""

import logging
import re
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal

from gridrank import atomic
from gridrank.causes import Repeats
from gridrank.executors.progress import Progress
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
        self._plan, self.run, self._progress, self._lane_of = plan, run, progress, lane_of
        self._changed = threading.Condition()
        self._ready: dict[Lane, dict[str, deque[int]]] = defaultdict(dict)
        self._held: Counter[str] = Counter()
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
        steps = {number: plan.steps[number] for number in step_numbers}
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
        model = None
        while (number := self._take(lanes, model, role)) is not None:
            step = self._plan.steps[number]
            model = self._model(step) if step.stage == "predict" else model
            outcome = run_step(self._request(number))
            if outcome.kind == "died" and not self.stopped and self.excuses_death():
                outcome = Outcome("unstarted")
            self._finish(number, outcome)
            if role != "lasting" and outcome.kind in ("died", "stalled", "unstarted"):
                return
            if outcome.kind == "stalled":
                model = None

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

    def stop_if_all_fail_alike(self, failures: Iterable[Failure]) -> None:
        """It takes several models to stop a run, since one bad checkpoint fails on every suite."""
        models = {cell.key: cell.model.key for cell in self._plan.cells}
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

    def _model(self, step: Step) -> str:
        return step.cell.model.key if step.stage == "predict" else ""

    def _request(self, number: int) -> Request:
        step, folder = self._plan.steps[number], str(self.run.layout.folder)
        work = step.cell.key, step.stage, step.sample_count
        return Request(folder, number, *work, self._plan.executor.stall_seconds)

    def _has_failed(self, cell: Cell) -> bool:
        """Here, or in another job of this run."""
        return cell in self._failed or self.run.layout.failed_cell(cell.key).exists()

    def _offer(self, number: int, first: bool = False) -> None:
        step = self._plan.steps[number]
        queue = self._ready[self._lane_of(step)].setdefault(self._model(step), deque())
        (queue.appendleft if first else queue.append)(number)
        if step.stage == "score":
            self._to_score.add(number)

    def _take(self, lanes: Sequence[Lane], loaded: str | None, role: Role) -> int | None:
        with self._changed:
            while not self.stopped and any(self.open[lane] for lane in lanes):
                queues = next((self._ready[lane] for lane in lanes if self._ready[lane]), None)
                if queues is None:
                    if role != "lasting":
                        return None
                    self._changed.wait()
                    continue
                # Keep the loaded checkpoint; else take one that no other worker has.
                free = (model for model in queues if not self._held[model])
                model = loaded if loaded in queues else next(free, next(iter(queues)))
                joins_another = model != loaded and self._held[model]
                if role == "on-scorers-cores" and joins_another and self._to_score:
                    return None
                number = queues[model].popleft()
                if not queues[model]:
                    del queues[model]
                if all(map(self._has_failed, self._plan.steps[number].cells)):
                    self._close(number)
                    continue
                self._held[model] += 1
                return number
            return None

    def _finish(self, number: int, outcome: Outcome) -> None:
        step = self._plan.steps[number]
        with self._changed:
            self._held[self._model(step)] -= 1
            if outcome.kind == "done":
                self._succeed(step, outcome)
            elif self.stopped:
                return
            elif self._may_retry(number, outcome):
                self._offer(number, first=True)
                if outcome.kind == "stalled":  # the other models need not wait for it again
                    queues = self._ready[self._lane_of(step)]
                    queues[self._model(step)] = queues.pop(self._model(step))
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
        path = self.run.layout.stalls(self._plan.steps[number].cell.key, number)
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
        run, step = self.run, self._plan.steps[number]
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
            self.stop_if_all_fail_alike(self._failures)

    def _close(self, number: int) -> None:
        step = self._plan.steps[number]
        self.open[self._lane_of(step)] -= 1
        self._to_score.discard(number)
        self._progress.advance(step)
        for cell in step.cells if isinstance(step, PredictStep) else ():
            self._shards_left[cell] -= 1
            if not self._shards_left[cell] and cell in self._waiting:
                self._offer(self._waiting.pop(cell))
        self._changed.notify_all()
