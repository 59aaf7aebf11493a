"""What is done, running, queued, failed or lost, and why."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import UNSET

from gridrank.api.cleanup import end_dead_runs
from gridrank.api.detached import end_detached_run
from gridrank.api.usage import run_status
from gridrank.errors import GridrankError, InputError, log, suggest
from gridrank.executors.base import ActiveCells, Activity, QueuedJob
from gridrank.executors.registry import executor_named
from gridrank.executors.runs import Run, read_runs
from gridrank.rank.eligibility import Eligibility
from gridrank.rank.fixes import FIXES
from gridrank.rank.labels import distinct_labels, labels_by_key, named
from gridrank.rank.reader import histories_named
from gridrank.rank.stops import REOPENED, Stops
from gridrank.report.status import CellStatus, RunStatus, Status
from gridrank.store.folder import Store
from gridrank.store.journal import Journal

_SLOWEST_POLL_SECONDS = 30.0


def store_status(folder: Path, suite: str | None = None) -> Status:
    store, unanswered = Store.existing(folder), list[str]()
    end_dead_runs(store.layout)
    runs = read_runs(store.layout)
    # The scheduler first: a cell that ends in between is then done, and not lost.
    activity = _activity(runs, unanswered.append)
    journal = Journal(store.layout)
    summaries = (_summary(run, journal, activity) for run in runs)
    shown = [summary for summary in summaries if summary.active or summary.worker_hours]
    return Status(_cells(store, journal, runs, activity, suite), shown, unanswered)


def _summary(run: Run, journal: Journal, activity: Activity) -> RunStatus:
    jobs = [job for job in activity.jobs if job.run is run]
    # Two drivers may work on one cell, and `activity` names only the later.
    cells = activity.cells if run.jobs() else _activity([run]).cells
    states = {key: state for key, (state, owner) in cells.items() if owner is run}
    failed = journal.failed_in({run.record.id}) if states else set()
    open_cells = {key for key in states.keys() - failed if not run.result(key).exists()}
    running = "running" in states.values() or any(job.running for job in jobs)
    between_rounds = bool(states and run.record.standings)
    active = bool(open_cells or jobs or between_rounds)
    return run_status(run, open_cells, jobs, running=running, active=active)


def following(folder: Path, suite: str | None = None) -> Iterator[Status]:
    """The status again and again, ever less often, until nothing is running or queued."""
    started = time.monotonic()
    while True:
        yield (status := store_status(folder, suite))
        if not status.may_change:
            return
        time.sleep(min(1 + (time.monotonic() - started) / 10, _SLOWEST_POLL_SECONDS))


def cell_statuses(folder: Path, suite: str | None = None) -> list[CellStatus]:
    status = store_status(folder, suite)
    for warning in status.unanswered:
        log.warning(warning)
    return status.cells


def _cells(
    store: Store, journal: Journal, runs: Sequence[Run], activity: Activity, suite: str | None
) -> list[CellStatus]:
    jobs = defaultdict(list)
    for job in activity.jobs:
        for key in job.cells:
            jobs[key].append(job.id)
    last_run = {key: run for run in runs for key in run.record.cells}
    going = [*(run for _, run in activity.cells.values()), *(job.run for job in activity.jobs)]
    later = {
        key for run in {run.record.id: run for run in going}.values() for key in run.record.later
    }
    statuses, eligibility = [], Eligibility(store, journal)
    for history in histories_named(journal, suite):
        stops = Stops(history, journal, eligibility)
        latest = [listings[-1] for listings in history.current()]
        labels = labels_by_key(listing.model for listing in latest)
        for listing in latest:
            key = listing.evaluation_key
            status = CellStatus(history.latest.reference, labels[listing.model.key], key, "lost")
            failure, run = journal.failures.get(key), last_run.get(key)
            if store.is_done(key):
                status.state = "done"
                status.outdated = journal.why_outdated(listing.predictions_id) or UNSET
            elif stops.stands(key):
                status.state = "stopped"
            elif failure and (run is None or failure.run == run.record.id):
                status.state, status.error = "failed", failure.error
                status.log = str(store.layout.absolute(failure.log)) if failure.log else None
            elif key in activity.cells:
                status.state, status.jobs = activity.cells[key][0], jobs.get(key, UNSET)
            elif key in later and not (run and _has_lost(run, key, going)):
                status.state = "queued"
            else:
                status.error = FIXES[REOPENED] if stops.has(key) else _why_lost(run, key)
                status.log = next(map(str, _logs(run, key, with_jobs=True)), None) if run else None
            statuses.append(status)
    return statuses


def cell_logs(folder: Path, model: str, suite: str | None) -> list[Path]:
    """The logs of a model's cells, from the latest run of each."""
    statuses = cell_statuses(folder, suite)
    cells = [status for status in statuses if status.model == model]
    if not cells:
        rows = _named_otherwise(Journal(Store(folder).layout), model, suite)
        cells = [status for status in statuses if (status.suite, status.model) in rows]
    if not cells:
        models = dict.fromkeys(status.model for status in statuses)
        raise InputError(f"The store has no model {model!r}. {suggest(model, models)}")
    last_run = {key: run for run in read_runs(Store(folder).layout) for key in run.record.cells}
    paths = []
    for status in cells:
        if run := last_run.get(status.key):
            paths += _logs(run, status.key, with_jobs=status.state == "lost")
        # A cell may have failed in a step that it shared with another.
        paths += [Path(status.log)] if status.log and Path(status.log).exists() else []
    return list(dict.fromkeys(paths))


def _named_otherwise(journal: Journal, name: str, suite: str | None) -> set[tuple[str, str]]:
    """Each suite and label for which the name is a longer or shorter form."""
    found = set()
    for history in histories_named(journal, suite):
        models = [listings[-1].model for listings in history.current()]
        labels = distinct_labels(models)
        found |= {(history.latest.reference, labels[n]) for n in named(name, models, labels)}
    return found


def cancel_runs(folder: Path) -> int:
    """Cancel the caller's runs that are still going, and say how many there were."""
    layout = Store.existing(folder).layout
    runs = [run for run in read_runs(layout) if run.is_ours()]
    activity = _activity(runs)
    active = {run.record.id for _, run in activity.cells.values()}
    active |= {job.run.record.id for job in activity.jobs if job.run.record.later}
    for name, group in _by_executor(runs).items():
        executor = executor_named(name, end_detached_run)
        # A detached run may have only its fan-in left, which has no cells.
        executor.cancel([r for r in group if r.record.id in active or executor.detaches])
    end_dead_runs(layout)
    return len(active)


def _has_lost(run: Run, key: str, going: Sequence[Run]) -> bool:
    """True if the run has ended without its part for a cell, which a race then waits for."""
    is_waited_for = any(other.record.follows and key in other.record.later for other in going)
    return not (run.result(key).exists() or is_waited_for)


def _why_lost(run: Run | None, key: str) -> str:
    if run and run.layout.cancelled.exists():
        return "Its run was cancelled."
    if run and run.layout.stopped.exists():
        return "Not tried: its run stopped early, as the first cells all failed alike."
    if run and key in run.record.standings and run.result(key).exists():
        return "Its race broke off between two rounds."
    return "Its run ended without it."


def _by_executor(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """The runs that have not been seen to end, by the name of their executor."""
    grouped = defaultdict(list)
    for run in runs:
        if run.layout.plan.exists():
            grouped[run.record.executor].append(run)
    return grouped


def _activity(runs: Sequence[Run], warn: Callable[[str], None] = log.warning) -> Activity:
    cells: ActiveCells = {}
    jobs: list[QueuedJob] = []
    for name, group in _by_executor(runs).items():
        try:
            found = executor_named(name, end_detached_run).activity(group)
        except GridrankError as error:
            warn(f"{error} So cells that are queued there show as lost.")
        else:
            cells |= found.cells
            jobs += found.jobs
    return Activity(cells, jobs)


def _logs(run: Run, key: str, *, with_jobs: bool) -> list[Path]:
    """A cell's logs. `with_jobs` adds those of its SLURM jobs, which other cells share."""
    paths = run.layout.logs_of(key)
    if with_jobs:
        paths = executor_named(run.record.executor, end_detached_run).job_logs(run, key) + paths
    return [path for path in paths if path.exists() and path.stat().st_size]
