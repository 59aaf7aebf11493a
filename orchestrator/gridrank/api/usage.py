"""How far a run has come, what it has used, and how long it has left."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from gridrank.executors.base import QueuedJob
from gridrank.executors.runs import Run
from gridrank.executors.usage import Attempt, read_attempts
from gridrank.report.status import JobStatus, RunStatus

_RECENT_SECONDS = 600.0
"""The pace is that of the workers which were busy in this last stretch."""


def run_status(
    run: Run, open_cells: Collection[str], jobs: Sequence[QueuedJob], *, running: bool, active: bool
) -> RunStatus:
    """`open_cells` are those that it has yet to finish, and `running` says if it works on any."""
    record, attempts = run.record, list(read_attempts(run.layout))
    last_seen = max((a.started + a.seconds for a in attempts), default=record.started)
    planned = dict(zip(record.cells, record.samples, strict=False))  # older runs have no counts
    done = _samples_done(attempts, active)
    to_do = {key: planned.get(key, 0) - done[key] for key in open_cells}
    job_ids = [job.partition("_")[0] for job in run.jobs()] or [a.job for a in attempts if a.job]
    return RunStatus(
        id=record.id,
        executor=record.executor,
        active=active,
        elapsed_seconds=round(max(0.0, (time.time() if active else last_seen) - record.started), 1),
        seconds_left=_seconds_left(attempts, to_do, last_seen) if running else None,
        samples_done=done.total(),
        samples=sum(record.samples),
        worker_hours=round(sum(a.seconds for a in attempts) / 3600, 6),
        gpu_hours=round(sum(a.seconds * a.gpus for a in attempts) / 3600, 6),
        devices=sorted({a.device for a in attempts if a.device and a.stage == "predict"}),
        job_ids=list(dict.fromkeys(job_ids)),
        jobs=[
            JobStatus(job.id, job.stage, job.running, job.reason or None, job.advice or None)
            for job in jobs
        ],
    )


def _last_tries(attempts: Sequence[Attempt]) -> list[Attempt]:
    """For each step, the try that worked, or else the latest."""
    in_order = sorted(attempts, key=lambda attempt: (attempt.outcome == "done", attempt.started))
    return list({attempt.step: attempt for attempt in in_order}.values())


def _samples_done(attempts: Sequence[Attempt], active: bool) -> Counter[str]:
    """By cell. A step in progress counts with the batches that it has got through."""
    done: Counter[str] = Counter()
    for attempt in _last_tries(attempts):
        if attempt.outcome == "done" or (active and attempt.outcome is None):
            done[attempt.evaluation] += attempt.samples
    return done


def _seconds_left(
    attempts: Sequence[Attempt], to_do: dict[str, int], last_seen: float
) -> float | None:
    """Each cell's samples at its own pace, or else the run's, shared among the busy workers."""
    seconds: dict[str, float] = defaultdict(float)
    samples: Counter[str] = Counter()
    scoring = [a.seconds for a in attempts if a.stage == "score" and a.outcome == "done"]
    for attempt in attempts:
        if attempt.samples and attempt.outcome in ("done", None):
            seconds[attempt.evaluation] += attempt.seconds
            samples[attempt.evaluation] += attempt.samples
    if not (samples if any(to_do.values()) else scoring):
        return None
    usual = sum(seconds.values()) / (samples.total() or 1)
    pace = {key: seconds[key] / samples[key] for key in samples}
    work = sum(left * pace.get(key, usual) for key, left in to_do.items())
    work += len(to_do) * sum(scoring) / (len(scoring) or 1)
    since = max(last_seen - _RECENT_SECONDS, min(attempt.started for attempt in attempts))
    busy = sum(max(0.0, a.started + a.seconds - max(a.started, since)) for a in attempts)
    left = work / max(1.0, busy / max(last_seen - since, 1e-3))
    # A step that has hung for longer than all the rest should take is what the run will wait for.
    unfinished = (a for a in _last_tries(attempts) if a.outcome in (None, "stalled"))
    overruns = (a.seconds - a.samples * usual for a in unfinished if a.evaluation in to_do)
    return None if max(overruns, default=0) > left else round(left, 1)
