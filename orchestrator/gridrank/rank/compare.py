"""One model or group against another, and whether the second may replace the first."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gridrank.metric import Metric
from gridrank.rank.board import Board, Entry, Group, Interval
from gridrank.rank.groups import average, seeds_of
from gridrank.rank.sides import Side, SideFinder, as_group, entries_of, left_out_of_choice
from gridrank.statistics.inference import difference
from gridrank.statistics.replicates import mean_difference
from gridrank.store.folder import Store
from gridrank.suites.format import OVERALL

Finding = Literal["worse", "better", "unclear", "same", "undefined"]
ObjectionCode = Literal[
    "regression",
    "undefined",
    "absent",
    "unranked",
    "outdated",
    "trial",
    "missing-seeds",
    "one-seed",
    "narrowed-choice",
    "no-interval",
]

_MOVED_CLASSES = 5
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Change:
    """One score of both sides. `condition` is None for the overall score."""

    condition: str | None
    reference: float | None
    candidate: float | None
    delta: float | None = None
    interval: Interval | None = None
    joint_interval: Interval | None = None
    """Widened so that all of the comparison's intervals hold together."""
    stds: tuple[float | None, float | None] | None = None
    """Over each side's seeds. It is None if both sides are models."""

    @property
    def unmeasured(self) -> bool:
        """Groups without an interval may differ by any amount with other seeds."""
        return self.stds is not None and self.delta is not None and self.joint_interval is None

    def losses(self, metric: Metric) -> Interval | None:
        """The least and the most that the candidate may lose. Without draws, both are equal."""
        if self.delta is None:
            return None
        least, most = sorted(-metric.sign * end for end in self.joint_interval or [self.delta] * 2)
        return least, most

    def finding(self, metric: Metric) -> Finding:
        losses = self.losses(metric)
        if losses is None:
            return "undefined"
        if losses[0] > _ROUNDING and not self.unmeasured:
            return "worse"
        if losses[1] < -_ROUNDING and not self.unmeasured:
            return "better"
        return "unclear" if abs(self.delta or 0) > _ROUNDING else "same"


@dataclass(frozen=True)
class ClassChange:
    name: str
    reference: float
    candidate: float

    @property
    def delta(self) -> float:
        return self.candidate - self.reference


@dataclass
class Comparison:
    """Two models or groups on one suite. There are `changes` only if both are ranked on it."""

    board: Board
    reference: Side | None
    candidate: Side | None
    changes: list[Change] = field(default_factory=list)
    class_measure: str | None = None
    classes: list[ClassChange] = field(default_factory=list)

    @property
    def sides(self) -> dict[str, Side | None]:
        return {"reference": self.reference, "candidate": self.candidate}

    @property
    def has_group(self) -> bool:
        return any(isinstance(side, Group) for side in self.sides.values())

    @property
    def covers(self) -> Literal["seeds and samples", "seeds"] | None:
        """The noise that the intervals allow for, if a side is a group."""
        if not (self.has_group and any(change.interval for change in self.changes)):
            return None
        drawn = (entry.interval for side in self.sides.values() for entry in entries_of(side))
        return "seeds and samples" if all(drawn) else "seeds"

    @property
    def flattered(self) -> list[str]:
        """The sides whose models were chosen from several for their scores on this very suite."""
        winners = flattered_keys(self.board)
        return [
            name
            for name, side in self.sides.items()
            if any(entry.model.key in winners for entry in entries_of(side))
        ]


@dataclass(frozen=True)
class Objection:
    """A reason for the gate to fail. `detail` names a condition, or a side of the comparison."""

    suite: str
    code: ObjectionCode
    detail: str | None = None


@dataclass(frozen=True)
class Gate:
    margin: float
    objections: list[Objection]


def compare_store(
    store: Store,
    names: tuple[str, str],
    suite: str | None,
    metric: str | None,
    study: Mapping[str, Any],
) -> list[Comparison]:
    """A reference and a candidate, by label, tags or key, on each suite that has either."""
    finder = SideFinder(store, suite, metric, study)
    sides = zip(finder.boards, finder.find(names[0]), finder.find(names[1]), strict=True)
    comparisons = [Comparison(*found) for found in sides]
    pairs = [
        (c, as_group(c.reference), as_group(c.candidate))
        for c in comparisons
        if c.reference and c.candidate and all(map(entries_of, c.sides.values()))
    ]
    tests = sum(len(compared_scores(comparison.board)) for comparison, _, _ in pairs)
    for comparison, reference, candidate in pairs:
        board = comparison.board
        change = _change_of_means if comparison.has_group else _change_of_models
        comparison.changes = [
            change(board, reference, candidate, condition, tests)
            for condition in compared_scores(board)
        ]
        comparison.classes = _moved_classes(board, reference, candidate)
        comparison.class_measure = candidate.members[0].evaluation.class_measure
    return [c for c in comparisons if c.reference or c.candidate]


def gate(comparisons: Sequence[Comparison], margin: float) -> Gate:
    """Object to each loss that is shown to exceed `margin`, and to all that cannot be checked."""
    return Gate(margin, [found for c in comparisons for found in _objections(c, margin)])


def _objections(comparison: Comparison, margin: float) -> Iterator[Objection]:
    board, suite = comparison.board, comparison.board.suite.reference
    if board.trial:
        yield Objection(suite, "trial")
    faults = [(code, name) for name, side in comparison.sides.items() for code in _faults(side)]
    yield from (Objection(suite, *fault) for fault in faults)
    for change in comparison.changes:
        losses, name = change.losses(board.metric), change.condition or OVERALL
        if losses and losses[0] > margin + _ROUNDING:
            if not change.unmeasured:
                yield Objection(suite, "regression", name)
            elif all(code != "one-seed" for code, _ in faults):
                yield Objection(suite, "no-interval", name)
        elif (change.reference is None) != (change.candidate is None):
            yield Objection(suite, "undefined", name)


def _faults(side: Side | None) -> Iterator[ObjectionCode]:
    entries = entries_of(side)
    if not entries:
        yield "unranked" if side else "absent"
    elif isinstance(side, Group):
        if side.missing:
            yield "missing-seeds"
        if len(entries) == 1:
            yield "one-seed"
        if left_out_of_choice(side):
            yield "narrowed-choice"
    if any(entry.outdated for entry in entries):
        yield "outdated"


def flattered_keys(board: Board) -> set[str]:
    """Of the models that were chosen from several for their scores on this very suite."""
    contests = board.selection.flattering if board.selection else []
    return {c.winner.row.model.key for c in contests if c.winner}


def compared_scores(board: Board) -> list[str | None]:
    """What to compare: None for the overall score, and each condition but a sole counted one."""
    return [None, *(name for name in board.roles if [name] != board.counted)]


def _change_of_models(
    board: Board, reference: Group, candidate: Group, condition: str | None, tests: int
) -> Change:
    entries = reference.members[0], candidate.members[0]
    before, after = (entry.score(condition) for entry in entries)
    if before is None or after is None:
        return Change(condition, before, after)
    delta = after - before
    if not board.has_spreads:
        return Change(condition, before, after, delta)
    spreads = entries[0].evaluation.spread, entries[1].evaluation.spread
    intervals = (difference(*spreads, condition, delta, board.metric, n) for n in (1, tests))
    return Change(condition, before, after, delta, *intervals)


def _change_of_means(
    board: Board, reference: Group, candidate: Group, condition: str | None, tests: int
) -> Change:
    a, b = (seeds_of(board, group, condition) for group in (reference, candidate))
    before, after = (average(seeds.values) if seeds else None for seeds in (a, b))
    stds = before.std if before else None, after.std if after else None
    if not (a and b):
        return Change(condition, a.mean if a else None, b.mean if b else None, stds=stds)
    alone, joint = (mean_difference(a, b, board.metric, n) for n in (1, tests))
    return Change(condition, a.mean, b.mean, b.mean - a.mean, alone, joint, stds)


def _moved_classes(board: Board, reference: Group, candidate: Group) -> list[ClassChange]:
    scores = (class_means(group.members) for group in (reference, candidate))
    moved = [
        ClassChange(name, before, after)
        for name, before, after in zip(board.class_names, *scores, strict=False)
        if before is not None and after is not None and abs(after - before) > _ROUNDING
    ]
    return sorted(moved, key=lambda change: -abs(change.delta))[:_MOVED_CLASSES]


def class_means(entries: Sequence[Entry]) -> list[float | None]:
    by_entry = [entry.evaluation.by_class.get(OVERALL, []) for entry in entries]
    if len(by_entry) == 1:  # a report asks this of hundreds of models
        return by_entry[0]
    return [None if None in s else statistics.fmean(s) for s in zip(*by_entry, strict=False)]
