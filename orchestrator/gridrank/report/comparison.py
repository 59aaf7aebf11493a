"""A comparison of two models, for a terminal or as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from rich.console import RenderableType

from gridrank.errors import count, with_store
from gridrank.metric import Metric
from gridrank.rank.board import Entry, Interval, Unranked
from gridrank.rank.compare import BoardRow, Change, ClassChange, Comparison, Gate
from gridrank.report import wording
from gridrank.report.document import json_text
from gridrank.report.terminal import render, table, text, unwrapped
from gridrank.report.wording import Column, number
from gridrank.suites.format import OVERALL

_VERSION = "1"

_OBJECTIONS = {
    "regression": "{detail} is worse by more than {margin:g}.",
    "undefined": "{detail} is undefined for one of the two models.",
    "absent": "the {detail} was not run on it. Run it, or choose a suite with --suite.",
    "unranked": "the {detail} is not ranked. `gridrank leaderboard` says what to do.",
    "outdated": "the {detail} is outdated. Run its grid again.",
    "trial": "this is a trial on a few samples. Run the grid without `limit`.",
}


def comparison_text(comparisons: Sequence[Comparison], gate: Gate | None, colour: bool) -> str:
    parts = [part for c in comparisons for part in (*_suite_text(c), "")]
    parts += [text(line, "dim") for line in _legend(comparisons)]
    if gate:
        parts += ["", *_gate_text(comparisons, gate)]
    return render(parts, colour)


def comparison_json(comparisons: Sequence[Comparison], gate: Gate | None) -> str:
    verdict = gate and {"passed": not gate.objections, **msgspec.to_builtins(gate)}
    suites = [_suite_json(comparison) for comparison in comparisons]
    return json_text({"comparison_version": _VERSION, "comparisons": suites, "gate": verdict})


def _suite_text(comparison: Comparison) -> Iterator[RenderableType]:
    board, changes = comparison.board, comparison.changes
    yield text(wording.title(board), "bold")
    for letter, (side, row) in zip("AB", comparison.sides.items(), strict=True):
        yield text(f"{letter}, the {side}: {_standing(row)}")
    if changes:
        joint = [c.joint_interval if c.joint_interval != c.interval else None for c in changes]
        columns = [
            Column("condition", [c.condition or OVERALL for c in changes], numeric=False),
            *_score_columns(changes),
            Column("95% interval", [_span(c.interval) for c in changes]),
            Column("joint interval", [_span(interval) for interval in joint]),
            Column("finding", [c.finding(board.metric) for c in changes], numeric=False),
        ]
        yield from ("", table([column for column in columns if any(column.cells)]))
    if classes := comparison.classes:
        yield from ("", text(f"Classes that moved most, by {comparison.class_measure}", "bold"))
        names = Column("class", [c.name for c in classes], numeric=False)
        yield table([names, *_score_columns(classes)])


def _standing(row: BoardRow | None) -> str:
    if row is None:
        return "not run on this suite"
    if isinstance(row, Unranked):
        return f"{row.label}, not ranked ({wording.reasons_text(row)})"
    return f"{row.label}, outdated: {row.outdated}" if row.outdated else row.label


def _score_columns(changes: Sequence[Change | ClassChange]) -> list[Column]:
    return [
        Column("A", [number(c.reference) for c in changes]),
        Column("B", [number(c.candidate) for c in changes]),
        Column("B - A", [_signed(c.delta) for c in changes]),
    ]


def _signed(value: float | None) -> str:
    return f"+{number(value)}" if value and value > 0 else number(value)


def _span(interval: Interval | None) -> str:
    return " to ".join(map(_signed, interval)) if interval else ""


def _legend(comparisons: Sequence[Comparison]) -> Iterator[str]:
    changes = [change for comparison in comparisons for change in comparison.changes]
    if any(change.joint_interval != change.interval for change in changes):
        yield f"joint interval: allows for all {len(changes)} scores. The finding rests on it."
    if any(change.delta is not None and change.interval is None for change in changes):
        yield "A score without an interval is judged by its plain difference, which may be noise."


def _gate_text(comparisons: Sequence[Comparison], gate: Gate) -> Iterator[RenderableType]:
    if gate.objections:
        yield text(f"Gate failed: {count(len(gate.objections), 'objection')}", "bold red")
        for found in gate.objections:
            sentence = _OBJECTIONS[found.code].format(detail=found.detail, margin=gate.margin)
            yield unwrapped(f"  {found.suite}: {with_store(sentence, comparisons[0].board.store)}")
        return
    yield text(f"Gate passed: no loss of more than {gate.margin:g} is shown.", "bold green")
    loss, name, suite = max(
        (losses[1], change.condition or OVERALL, comparison.board.suite.reference)
        for comparison in comparisons
        for change in comparison.changes
        if (losses := change.losses(comparison.board.metric))
    )
    if loss > gate.margin + 1e-9:
        yield text(f"These samples cannot rule out a loss of {number(loss)} on {name} ({suite}).")


def _suite_json(comparison: Comparison) -> dict[str, Any]:
    board, metric = comparison.board, comparison.board.metric
    changes = {change.condition: _change_json(change, metric) for change in comparison.changes}
    overall = changes.get(None)
    return {
        "suite": {"slug": board.suite.slug, "version": board.suite.version, "digest": board.digest},
        "metric": {"key": metric.key, "direction": metric.direction},
        **{side: row and _row_json(row) for side, row in comparison.sides.items()},
        "overall": overall,
        "conditions": {name: changes.get(name, overall) for name in board.roles if overall},
        "classMeasure": comparison.class_measure,
        "classes": [{"name": c.name} | _scores_json(c) for c in comparison.classes],
    }


def _row_json(row: BoardRow) -> dict[str, Any]:
    state, reasons = ("eligible", []) if isinstance(row, Entry) else (row.state, row.reasons)
    found = {"label": row.label, "modelKey": row.model.key, "state": state, "reasons": reasons}
    return (
        found | {"outdatedBecause": row.outdated}
        if isinstance(row, Entry) and row.outdated
        else found
    )


def _change_json(change: Change, metric: Metric) -> dict[str, Any]:
    intervals = {"interval": change.interval, "jointInterval": change.joint_interval}
    return _scores_json(change) | intervals | {"finding": change.finding(metric)}


def _scores_json(change: Change | ClassChange) -> dict[str, Any]:
    return {"reference": change.reference, "candidate": change.candidate, "delta": change.delta}
