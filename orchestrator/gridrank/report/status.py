"""The state of a store's cells and runs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import msgspec
from rich.console import RenderableType

from gridrank.causes import cause_of, grouped, names_text
from gridrank.errors import count, duration
from gridrank.report.document import json_text
from gridrank.report.terminal import matrix, render, text, unwrapped
from gridrank.report.wording import Column

CellState = Literal["done", "running", "queued", "failed", "lost", "stopped"]
_MOST_CAUSES = 20
_MOST_RUNS = 5


class CellStatus(msgspec.Struct):
    suite: str
    model: str
    key: str
    state: CellState
    error: str | None = None
    log: str | None = None
    outdated: str | msgspec.UnsetType = msgspec.UNSET
    """Why a cell that is done would give other scores now."""
    jobs: list[str] | msgspec.UnsetType = msgspec.UNSET
    """The jobs that a scheduler still has for it."""


class JobStatus(msgspec.Struct):
    id: str
    stage: str
    running: bool
    reason: str | None
    advice: str | None


class RunStatus(msgspec.Struct):
    id: str
    executor: str
    active: bool
    elapsed_seconds: float
    seconds_left: float | None
    samples_done: int
    samples: int
    worker_hours: float
    gpu_hours: float
    devices: list[str]
    job_ids: list[str]
    jobs: list[JobStatus]


class Status(msgspec.Struct):
    cells: list[CellStatus]
    runs: list[RunStatus]
    """Those that are going or were timed, oldest first."""
    unanswered: list[str]
    """What went wrong in asking schedulers."""

    @property
    def may_change(self) -> bool:
        return bool(self.unanswered) or any(run.active for run in self.runs)


def status_json(status: Status) -> str:
    document = {"status_version": "1", "counts": _counts(status.cells), "cells": status.cells}
    return json_text(document | {"runs": status.runs} if status.runs else document)


def status_text(status: Status, colour: bool) -> str:
    parts: list[RenderableType] = [
        *cell_grid([(s.model, s.suite, _state(s)) for s in status.cells]),
        "",
        *map(unwrapped, summary_lines(status)),
    ]
    troubled = sorted((s for s in status.cells if s.error or s.outdated), key=_state)
    causes = grouped(troubled, lambda s: (s.state, s.outdated, cause_of(s.error or "")))
    for first, *others in causes[:_MOST_CAUSES]:
        more = f", and {len(others):,} more" if others else ""
        parts += ["", text(f"{_state(first)}: {first.model} on {first.suite}{more}", "bold")]
        parts += [unwrapped(f"  {first.error or first.outdated}")]
        parts += [unwrapped(f"  log: {first.log}")] * bool(first.log)
    if len(causes) > _MOST_CAUSES:
        parts += ["", text(f"`--emit json` has the other {len(causes) - _MOST_CAUSES:,} causes.")]
    return render(parts, colour)


def summary_lines(status: Status) -> Iterator[str]:
    """The counts of cells, and then the runs that are going, or else the last one."""
    counts = ", ".join(f"{n:,} {state}" for state, n in _counts(status.cells).items() if n)
    yield f"{count(len(status.cells), 'cell')}: {counts}."
    runs = [run for run in status.runs if run.active] or status.runs[-1:]
    for run in runs[:_MOST_RUNS]:
        yield from _run_lines(run)
    if len(runs) > _MOST_RUNS:
        yield f"`--emit json` has the other {count(len(runs) - _MOST_RUNS, 'run')}."
    if len(timed := [run for run in status.runs if run.worker_hours]) > 1:
        yield f"The store's {len(timed):,} runs together: {_used(timed)}."


def time_text(worker_hours: float, gpu_hours: float) -> str:
    time = f"{duration(3600 * worker_hours)} of workers' time"
    figure = f"{gpu_hours:,.{2 if gpu_hours < 10 else 0}f}" if gpu_hours >= 0.01 else "under 0.01"
    return f"{figure} GPU-hours ({time})" if gpu_hours else time


def _run_lines(run: RunStatus) -> Iterator[str]:
    facts = [f"{run.samples_done:,} of {count(run.samples, 'sample')} predicted"] * bool(
        run.samples
    )
    facts += [f"{duration(run.elapsed_seconds)} {'so far' if run.active else 'from start to end'}"]
    if run.active:
        left = run.seconds_left
        facts += ["time left unknown" if left is None else f"about {duration(left)} left"]
    yield f"{'Run' if run.active else 'Last run'} {run.id} ({run.executor}): {', '.join(facts)}."
    if run.worker_hours:
        on = f", predicting on {names_text(run.devices)}" if run.devices else ""
        yield f"  Used: {_used([run])}{on}."
    for jobs in grouped(run.jobs, lambda job: (job.stage, job.running, job.running or job.reason)):
        first, arrays = jobs[0], names_text(job.id.partition("_")[0] for job in jobs)
        state = "running" if first.running else f"waiting ({first.reason or 'no reason given'})"
        tasks = count(len(jobs), f"{first.stage} task")
        yield f"  Job {arrays}: {tasks} {state}. {first.advice or ''}"
    if run.job_ids and not run.jobs:
        yield f"  Jobs: {names_text(run.job_ids)}."


def _used(runs: Sequence[RunStatus]) -> str:
    return time_text(sum(run.worker_hours for run in runs), sum(run.gpu_hours for run in runs))


def _state(status: CellStatus) -> str:
    return "outdated" if status.outdated else status.state


def _counts(statuses: Sequence[CellStatus]) -> dict[str, int]:
    times = Counter(status.state for status in statuses)
    return {s: times[s] for s in get_args(CellState) if times[s] or s != "stopped"}


def cell_grid(cells: Sequence[tuple[str, str, str]]) -> list[RenderableType]:
    """Models down and suites across, from (model, suite, text)."""
    suites: dict[str, dict[str, str]] = defaultdict(dict)
    for model, suite, state in cells:
        suites[suite][model] = state
    models = list(dict.fromkeys(model for model, _, _ in cells))
    columns = [Column(s, [suites[s].get(model, "") for model in models], False) for s in suites]
    return matrix([Column("model", models, False), *columns])
