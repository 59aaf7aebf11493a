"""A run: one execution of a plan, with its folder in the store."""

import os
import platform
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from gridrank import atomic
from gridrank.plan import pickled_truth
from gridrank.plan.file import write_plan
from gridrank.plan.plan import CheckpointCell, Plan, ScoredSuite, SuitePlan
from gridrank.store import sealed
from gridrank.store.layout import Layout, RunLayout, names_in
from gridrank.store.schema import JobRecord, RunRecord


@dataclass(frozen=True)
class Run:
    store: Layout
    record: RunRecord

    @cached_property
    def layout(self) -> RunLayout:
        return self.store.run(self.record.id)

    def jobs(self) -> dict[str, list[str]]:
        """Its SLURM jobs, each with its cells."""
        return {job: cells for record in self.submissions() for job, cells in record.jobs.items()}

    def submissions(self) -> list[JobRecord]:
        records = (sealed.read(self.layout.jobs / n, JobRecord) for n in names_in(self.layout.jobs))
        return list(filter(None, records))

    def busy_cells(self) -> set[str]:
        """The cells that have a step in progress, or had when their worker was killed."""
        names = {name.partition(".")[0] for name in names_in(self.layout.running)}
        return {key for key in self.record.cells if self.layout.cell_name(key) in names}

    def end(self) -> None:
        """Remove what only running steps need. A plan may be half written, or an older kind."""
        folder = self.layout.folder
        pickles = [*self.layout.slurm.glob("*.pkl"), *folder.glob("truth-*")]
        for path in (*pickles, self.layout.heartbeat, *folder.glob("plan.*")):
            path.unlink(missing_ok=True)

    def is_ours(self) -> bool:
        with suppress(FileNotFoundError):  # `clean` has just removed it
            return self.layout.record.stat().st_uid == os.getuid()
        return False

    @contextmanager
    def ending_with_us(self) -> Iterator[None]:
        """End the run after the block, or if this process is killed, when its pipe closes."""
        script = 'read -r _; rm -f -- "$0"/plan.* "$0"/truth-*'
        command = ["/bin/sh", "-c", script, str(self.layout.folder)]
        pipes: dict[str, Any] = {"stdin": PIPE, "stdout": DEVNULL, "stderr": DEVNULL}
        with Popen(command, start_new_session=True, **pipes) as janitor:
            try:
                yield
            finally:
                with suppress(OSError):
                    self.end()
                janitor.kill()


@contextmanager
def started_run(
    store: Layout, plan: Plan, tasks: Mapping[SuitePlan, object], detaches: bool
) -> Iterator[Run]:
    """A run that workers can join. Unless it `detaches`, it ends with the block."""
    now = time.time()
    run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{uuid.uuid4().hex[:6]}"
    cells = [cell.key for cell in plan.pending()]
    to_predict: Counter[str] = Counter()
    for step in plan.steps:
        to_predict[step.cell.key] += step.samples_to_predict
    samples = [to_predict[key] for key in cells]
    driver = plan.executor.name, platform.node(), os.getpid()
    run = Run(store, RunRecord(run_id, *driver, now, cells, samples, _lender_keys(plan)))
    for folder in (run.layout.logs, run.layout.running):
        atomic.make_folder(folder)
    run.layout.heartbeat.touch()
    sealed.publish(run.layout.record, run.record)
    with nullcontext() if detaches else run.ending_with_us():
        # A predictor's settings may hold a secret, so only its owner may read the plan.
        write_plan(run.layout.plan, plan)
        for suite in {step.suite for step in plan.steps} & tasks.keys():
            if isinstance(suite, ScoredSuite) and suite.ground_truth_digest:
                pickled_truth.save(run.layout.pickled_truth(plan.suites.index(suite)), tasks[suite])
        yield run


def _lender_keys(plan: Plan) -> list[str]:
    borrowing = (cell for cell in plan.cells + plan.waiting if isinstance(cell, CheckpointCell))
    return sorted({x.key for cell in borrowing for found in cell.lenders.values() for x in found})


def read_run(store: Layout, run_id: str) -> Run | None:
    record = sealed.read(store.run(run_id).record, RunRecord)
    return Run(store, record) if record else None


def read_runs(store: Layout) -> list[Run]:
    """Oldest first."""
    runs = filter(None, (read_run(store, name) for name in names_in(store.runs)))
    return sorted(runs, key=lambda run: run.record.started)
