"""A run: one execution of a plan, with its folder in the store."""

import os
import platform
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from gridrank import atomic
from gridrank.plan import pickled_truth
from gridrank.plan.plan import Plan, ScoredSuite, SuitePlan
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
        records = (sealed.read(self.layout.jobs / n, JobRecord) for n in names_in(self.layout.jobs))
        return {job: cells for record in records if record for job, cells in record.jobs.items()}

    def busy_cells(self) -> set[str]:
        """The cells that have a step in progress, or had when their worker was killed."""
        names = {name.partition(".")[0] for name in names_in(self.layout.running)}
        return {key for key in self.record.cells if self.layout.cell_name(key) in names}

    def end(self) -> None:
        """Remove what only running steps need."""
        pickles = [*self.layout.folder.glob("*.pkl"), *self.layout.slurm.glob("*.pkl")]
        for path in (*pickles, self.layout.heartbeat, self.layout.plan):
            path.unlink(missing_ok=True)


def start_run(store: Layout, plan: Plan, tasks: Mapping[SuitePlan, object], executor: str) -> Run:
    now = time.time()
    run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(now))}-{uuid.uuid4().hex[:6]}"
    cells = [cell.key for cell in plan.pending()]
    run = Run(store, RunRecord(run_id, executor, platform.node(), os.getpid(), now, cells))
    for folder in (run.layout.logs, run.layout.running):
        atomic.make_folder(folder)
    # A predictor's settings may hold a secret, so only its owner may read the plan.
    plan.write(run.layout.plan)
    for suite in {step.suite for step in plan.steps}:
        if isinstance(suite, ScoredSuite) and suite.ground_truth_digest:
            pickled_truth.save(run.layout.pickled_truth(plan.suites.index(suite)), tasks[suite])
    run.layout.heartbeat.touch()
    sealed.publish(run.layout.record, run.record)
    return run


def read_run(store: Layout, run_id: str) -> Run | None:
    record = sealed.read(store.run(run_id).record, RunRecord)
    return Run(store, record) if record else None


def read_runs(store: Layout) -> list[Run]:
    """Oldest first."""
    runs = filter(None, (read_run(store, name) for name in names_in(store.runs)))
    return sorted(runs, key=lambda run: run.record.started)
