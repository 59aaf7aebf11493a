"""The state of a grid's cells: after the fact, and before it in a dry run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, get_args

import msgspec
from rich.console import RenderableType

from gridrank.errors import count
from gridrank.plan.records import Plan
from gridrank.ranking.labels import distinct_labels
from gridrank.report.document import json_text
from gridrank.report.terminal import matrix, render, text, unwrapped
from gridrank.report.wording import Column

CellState = Literal["done", "running", "queued", "failed", "lost"]
_MOST_CAUSES = 20


class CellStatus(msgspec.Struct):
    suite: str
    model: str
    key: str
    state: CellState
    error: str | None = None
    log: str | None = None


def status_json(statuses: Sequence[CellStatus]) -> str:
    return json_text({"status_version": "1", "counts": _counts(statuses), "cells": statuses})


def status_text(statuses: Sequence[CellStatus], colour: bool) -> str:
    summary = ", ".join(f"{n:,} {state}" for state, n in _counts(statuses).items() if n)
    parts: list[RenderableType] = [
        *_grid([(s.model, s.suite, s.state) for s in statuses]),
        "",
        text(f"{count(len(statuses), 'cell')}: {summary}."),
    ]
    troubled = sorted((s for s in statuses if s.error), key=lambda status: status.state)
    for status in troubled[:_MOST_CAUSES]:
        parts += ["", text(f"{status.model} on {status.suite}: {status.state}", "bold")]
        parts += [
            unwrapped(f"  {status.error}"),
            *([unwrapped(f"  log: {status.log}")] * bool(status.log)),
        ]
    if len(troubled) > _MOST_CAUSES:
        parts += ["", text(f"`--emit json` has the other {len(troubled) - _MOST_CAUSES:,}.")]
    return render(parts, colour)


def dry_run_text(plan: Plan, stored: Sequence[bool], colour: bool) -> str:
    samples: Counter[int] = Counter()
    for step in plan.steps:
        samples.update(dict.fromkeys(step.cells, step.samples if step.stage == "predict" else 0))
    models = {cell.declaration.model.key: cell.declaration.model for cell in plan.cells}
    labels = dict(zip(models, distinct_labels(list(models.values())), strict=True))
    cells = []
    for at, cell in enumerate(plan.cells):
        work = f"predict {count(samples[at], 'sample')}, score" if samples[at] else "score"
        state = "stored" if stored[at] else work if at in samples else "queued"
        suite = plan.suites[cell.suite].record.suite.reference
        cells.append((labels[cell.declaration.model.key], suite, state))
    return render(_grid(cells), colour)


def _counts(statuses: Sequence[CellStatus]) -> dict[str, int]:
    times = Counter(status.state for status in statuses)
    return {state: times[state] for state in get_args(CellState)}


def _grid(cells: Sequence[tuple[str, str, str]]) -> list[RenderableType]:
    """Models down and suites across, from (model, suite, text)."""
    suites: dict[str, dict[str, str]] = defaultdict(dict)
    for model, suite, state in cells:
        suites[suite][model] = state
    models = list(dict.fromkeys(model for model, _, _ in cells))
    columns = [
        Column(s, [own.get(model, "") for model in models], False) for s, own in suites.items()
    ]
    return matrix([Column("model", models, False), *columns])
