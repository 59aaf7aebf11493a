"""The state of a grid's cells: after the fact, and before it in a dry run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, get_args

import msgspec
from rich.console import RenderableType

from gridrank.causes import cause_of, grouped, names_text
from gridrank.errors import count
from gridrank.plan.plan import Cell, Plan
from gridrank.rank.labels import labels_by_key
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
    outdated: str | msgspec.UnsetType = msgspec.UNSET
    """Why a cell that is done would give other scores now."""


def status_json(statuses: Sequence[CellStatus]) -> str:
    return json_text({"status_version": "1", "counts": _counts(statuses), "cells": statuses})


def status_text(statuses: Sequence[CellStatus], colour: bool) -> str:
    summary = ", ".join(f"{n:,} {state}" for state, n in _counts(statuses).items() if n)
    parts: list[RenderableType] = [
        *_grid([(s.model, s.suite, _state(s)) for s in statuses]),
        "",
        text(f"{count(len(statuses), 'cell')}: {summary}."),
    ]
    troubled = sorted((s for s in statuses if s.error or s.outdated), key=_state)
    causes = grouped(troubled, lambda s: (s.state, s.outdated, cause_of(s.error or "")))
    for first, *others in causes[:_MOST_CAUSES]:
        more = f", and {len(others):,} more" if others else ""
        parts += ["", text(f"{_state(first)}: {first.model} on {first.suite}{more}", "bold")]
        parts += [unwrapped(f"  {first.error or first.outdated}")]
        parts += [unwrapped(f"  log: {first.log}")] * bool(first.log)
    if len(causes) > _MOST_CAUSES:
        parts += ["", text(f"`--emit json` has the other {len(causes) - _MOST_CAUSES:,} causes.")]
    return render(parts, colour)


def _state(status: CellStatus) -> str:
    return "outdated" if status.outdated else status.state


def dry_run_text(
    plan: Plan, is_stored: Callable[[str], bool], reasons: Mapping[Cell, str], colour: bool
) -> str:
    """`reasons` says why cells that have run before will run again."""
    to_predict: Counter[Cell] = Counter()
    for step in plan.steps:
        to_predict.update(dict.fromkeys(step.cells, step.sample_count * (step.stage == "predict")))
    labels = labels_by_key(cell.model for cell in plan.cells)
    cells = []
    for cell in plan.cells:
        samples = to_predict[cell]
        work = f"predict {count(samples, 'sample')}, score" if samples else "score"
        state = "stored" if is_stored(cell.key) else work if cell in to_predict else "queued"
        cells.append((labels[cell.model.key], cell.suite.record.suite.reference, state))
    hit: dict[str, list[str]] = defaultdict(list)
    for cell, reason in reasons.items():
        hit[reason].append(labels[cell.model.key])
    lines = [f"Again, as {why}: {names_text(models)}." for why, models in hit.items() if why]
    return render([*_grid(cells), *[""] * bool(lines), *map(unwrapped, lines)], colour)


def _counts(statuses: Sequence[CellStatus]) -> dict[str, int]:
    times = Counter(status.state for status in statuses)
    return {state: times[state] for state in get_args(CellState)}


def _grid(cells: Sequence[tuple[str, str, str]]) -> list[RenderableType]:
    """Models down and suites across, from (model, suite, text)."""
    suites: dict[str, dict[str, str]] = defaultdict(dict)
    for model, suite, state in cells:
        suites[suite][model] = state
    models = list(dict.fromkeys(model for model, _, _ in cells))
    columns = [Column(s, [suites[s].get(model, "") for model in models], False) for s in suites]
    return matrix([Column("model", models, False), *columns])
