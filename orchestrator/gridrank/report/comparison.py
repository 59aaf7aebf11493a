"""A comparison of two models or groups, for a terminal, for a notebook or as JSON."""

import html
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from rich.console import RenderableType

from gridrank.causes import names_text
from gridrank.errors import count, printable, with_store
from gridrank.metric import Metric
from gridrank.rank.board import Entry, Group, Interval, Row, Unranked
from gridrank.rank.compare import Change, ClassChange, Comparison, Gate
from gridrank.rank.sides import Side, entries_of, left_out_of_choice
from gridrank.report import group_wording, wording
from gridrank.report.document import json_text
from gridrank.report.notebook import html_table
from gridrank.report.terminal import render, table, text, unwrapped
from gridrank.report.wording import Column, number
from gridrank.suites.format import OVERALL

_VERSION = "1"
_LETTERS = {"reference": "A", "candidate": "B"}

_OBJECTIONS = {
    "regression": "{detail} is worse by more than {margin:g}.",
    "undefined": "{detail} is undefined for one of the two models.",
    "absent": "the {detail} was not run on it. Run it, or choose a suite with --suite.",
    "unranked": "the {detail} is not ranked. `gridrank leaderboard` says what to do.",
    "outdated": "the {detail} is outdated. Run its grid again.",
    "trial": "this is a trial on a few samples. Run the grid without `limit`.",
    "missing-seeds": "the {detail} lacks some seeds. `gridrank leaderboard` says what to do.",
    "one-seed": "the {detail} has one seed, which gives no interval. Add seeds, or name models.",
    "narrowed-choice": "the {detail} was chosen without some checkpoints. Rank or withdraw them.",
    "no-interval": "{detail} is behind by more than {margin:g}, and has no interval to judge by.",
}


class _Line(NamedTuple):
    text: str
    style: str = ""
    wraps: bool = True


_Part = _Line | list[Column]


class CompareResult:
    """Two models or groups on each suite that has either. Printing it gives the terminal table."""

    def __init__(self, comparisons: Sequence[Comparison], gate: Gate | None) -> None:
        self._comparisons, self._gate = comparisons, gate

    @property
    def passed(self) -> bool | None:
        """Whether the gate passed. It is None if there was no `margin`, and so no gate."""
        return None if self._gate is None else not self._gate.objections

    def to_dict(self) -> dict[str, Any]:
        """The document that `--emit json` writes."""
        return dict(json.loads(comparison_json(self._comparisons, self._gate)))

    def __repr__(self) -> str:
        return comparison_text(self._comparisons, self._gate, colour=False).rstrip()

    def _repr_html_(self) -> str:
        parts = "".join(map(_html, _parts(self._comparisons, self._gate)))
        # The classes keep MathJax from reading a label's $ as the start of a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{parts}</div>'


def comparison_text(comparisons: Sequence[Comparison], gate: Gate | None, colour: bool) -> str:
    return render(map(_renderable, _parts(comparisons, gate)), colour)


def comparison_json(comparisons: Sequence[Comparison], gate: Gate | None) -> str:
    verdict = gate and {"passed": not gate.objections, **msgspec.to_builtins(gate)}
    suites = [_suite_json(comparison) for comparison in comparisons]
    return json_text({"comparison_version": _VERSION, "comparisons": suites, "gate": verdict})


def _renderable(part: _Part) -> RenderableType:
    if isinstance(part, list):
        return table(part)
    return text(part.text, part.style) if part.wraps else unwrapped(part.text)


def _html(part: _Part) -> str:
    def escaped(content: str) -> str:
        return html.escape(printable(content))

    if isinstance(part, list):
        return html_table(part, escaped)
    style = "font-weight:bold" if "bold" in part.style else "opacity:.7" if part.style else ""
    return f'<div style="min-height:.8em;{style}">{escaped(part.text)}</div>'


def _parts(comparisons: Sequence[Comparison], gate: Gate | None) -> list[_Part]:
    parts = [part for c in comparisons for part in (*_suite_parts(c), _Line(""))]
    parts += [_Line(line, "dim") for line in _legend(comparisons)]
    return [*parts, _Line(""), *_gate_lines(comparisons, gate)] if gate else parts


def _suite_parts(comparison: Comparison) -> Iterator[_Part]:
    board, changes = comparison.board, comparison.changes
    yield _Line(wording.title(board), "bold")
    for name, side in comparison.sides.items():
        yield _Line(f"{_LETTERS[name]}, the {name}: {standing(side)}")
        yield from map(_Line, flaws(side)) if isinstance(side, Group) else ()
    if changes:
        widened = any(c.joint_interval != c.interval for c in changes)
        columns = [
            Column("condition", [c.condition or OVERALL for c in changes], numeric=False),
            *_score_columns(changes),
            Column("95% interval", [_span(c.interval) for c in changes]),
            Column("joint interval", [_span(c.joint_interval) for c in changes] if widened else []),
            Column("finding", [c.finding(board.metric) for c in changes], numeric=False),
        ]
        yield from (_Line(""), [column for column in columns if any(column.cells)])
        yield from map(_Line, _notes_on_groups(comparison)) if comparison.has_group else ()
    if classes := comparison.classes:
        yield _Line("")
        yield _Line(f"Classes that moved most, by {comparison.class_measure}", "bold")
        yield [Column("class", [c.name for c in classes], numeric=False), *_score_columns(classes)]


def standing(side: Side | None) -> str:
    if side is None:
        return "not run on this suite"
    if isinstance(side, Group):
        size = f"n = {group_wording.size_text(side)}"
        return f"{side.label}, {size}" if side.members else f"{side.label}, not ranked ({size})"
    if isinstance(side, Unranked):
        return f"{side.label}, not ranked ({wording.reasons_text(side)})"
    return f"{side.label}, outdated: {side.outdated}" if side.outdated else side.label


def flaws(group: Group) -> Iterator[str]:
    found = [(f"missing ({absent.reason})", absent.label) for absent in group.missing]
    found += [(f"outdated ({m.outdated})", m.label) for m in group.members if m.outdated]
    found += [("not ranked, and so left out of the choice", x) for x in left_out_of_choice(group)]
    for flaw in dict(found):
        yield f"  {flaw}: {names_text(label for kind, label in found if kind == flaw)}"


def _notes_on_groups(comparison: Comparison) -> Iterator[str]:
    drawn = [all(e.interval for e in entries_of(side)) for side in comparison.sides.values()]
    if comparison.covers == "seeds" and any(drawn):
        yield f"The intervals cover the noise of seeds, and of samples only for {'BA'[drawn[0]]}."
    elif comparison.covers == "seeds":
        yield "The intervals cover the noise of seeds only, and not that of the samples."
    elif comparison.covers:
        yield "The intervals cover the noise of seeds and samples together."
    for name, side in comparison.sides.items():
        if isinstance(side, Group) and len(side.members) == 1:
            yield f"{_LETTERS[name]} has one seed, so there is no interval."
        elif comparison.covers and not isinstance(side, Group):
            yield f"{_LETTERS[name]} is one model, so the noise of its own training is left out."
    if flattered := " and ".join(_LETTERS[name] for name in comparison.flattered):
        yield f"The scores of {flattered} are flattered, as this suite chose the checkpoints."


def _score_columns(changes: Sequence[Change | ClassChange]) -> list[Column]:
    def cell(change: Change | ClassChange, side: int) -> str:
        mean = number((change.reference, change.candidate)[side])
        std = change.stds[side] if isinstance(change, Change) and change.stds else None
        return mean if std is None else f"{mean} ± {number(std)}"

    return [
        Column("A", [cell(change, 0) for change in changes]),
        Column("B", [cell(change, 1) for change in changes]),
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
    if any(std is not None for change in changes for std in change.stds or ()):
        yield "±: the standard deviation over a group's n seeds."
    if any(c.delta is not None and c.interval is None and not c.unmeasured for c in changes):
        yield "A score without an interval is judged by its plain difference, which may be noise."
    if any(change.unmeasured for change in changes):
        yield "Without an interval, a group is called neither better nor worse."


def _gate_lines(comparisons: Sequence[Comparison], gate: Gate) -> Iterator[_Line]:
    if gate.objections:
        yield _Line(f"Gate failed: {count(len(gate.objections), 'objection')}", "bold red")
        for found in gate.objections:
            sentence = _OBJECTIONS[found.code].format(detail=found.detail, margin=gate.margin)
            sentence = with_store(sentence, comparisons[0].board.store)
            yield _Line(f"  {found.suite}: {sentence}", wraps=False)
        return
    yield _Line(f"Gate passed: no loss of more than {gate.margin:g} is shown.", "bold green")
    loss, name, suite, has_group = max(
        (losses[1], change.condition or OVERALL, c.board.suite.reference, c.has_group)
        for c in comparisons
        for change in c.changes
        if (losses := change.losses(c.board.metric))
    )
    if loss > gate.margin + 1e-9:
        evidence = "These seeds" if has_group else "These samples"
        yield _Line(f"{evidence} cannot rule out a loss of {number(loss)} on {name} ({suite}).")


def _suite_json(comparison: Comparison) -> dict[str, Any]:
    board, metric = comparison.board, comparison.board.metric
    changes = {change.condition: _change_json(change, metric) for change in comparison.changes}
    overall = changes.get(None)
    of_groups = {"covers": comparison.covers, "flattered": comparison.flattered}
    return {
        "suite": {"slug": board.suite.slug, "version": board.suite.version, "digest": board.digest},
        "metric": {"key": metric.key, "direction": metric.direction},
        **{name: side and _side_json(side) for name, side in comparison.sides.items()},
        **(of_groups if comparison.has_group else {}),
        "overall": overall,
        "conditions": {name: changes.get(name, overall) for name in board.roles if overall},
        "classMeasure": comparison.class_measure,
        "classes": [{"name": c.name} | _scores_json(c) for c in comparison.classes],
    }


def _side_json(side: Side) -> dict[str, Any]:
    if not isinstance(side, Group):
        return _row_json(side)
    return {
        "label": side.label,
        "tags": side.tags,
        "members": [member.model.key for member in side.members],
        "n": len(side.members),
        "state": "eligible" if side.members else "incomplete",
        "missing": [absent._asdict() for absent in side.missing],
        "outdated": [{"label": m.label, "reason": m.outdated} for m in side.members if m.outdated],
        "chosenWithout": left_out_of_choice(side),
    }


def _row_json(row: Row) -> dict[str, Any]:
    state, reasons = ("eligible", []) if isinstance(row, Entry) else (row.state, row.reasons)
    found = {"label": row.label, "modelKey": row.model.key, "state": state, "reasons": reasons}
    return (
        found | {"outdatedBecause": row.outdated}
        if isinstance(row, Entry) and row.outdated
        else found
    )


def _change_json(change: Change, metric: Metric) -> dict[str, Any]:
    intervals = {"interval": change.interval, "jointInterval": change.joint_interval}
    stds = dict(zip(("referenceStd", "candidateStd"), change.stds or (), strict=False))
    return _scores_json(change) | stds | intervals | {"finding": change.finding(metric)}


def _scores_json(change: Change | ClassChange) -> dict[str, Any]:
    return {"reference": change.reference, "candidate": change.candidate, "delta": change.delta}
