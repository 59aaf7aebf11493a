"""One model against another, and whether the second may replace the first."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from gridrank.errors import InputError, some, suggest
from gridrank.metric import Metric
from gridrank.rank.board import Board, Entry, Interval, Unranked
from gridrank.rank.ranking import rank_store
from gridrank.statistics.inference import difference
from gridrank.store.folder import Store
from gridrank.suites.format import OVERALL

BoardRow = Entry | Unranked
Finding = Literal["worse", "better", "unclear", "same", "undefined"]

_SHORTEST_KEY = 6
_MOVED_CLASSES = 5
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Change:
    """One score of both models. `condition` is None for the overall score."""

    condition: str | None
    reference: float | None
    candidate: float | None
    delta: float | None = None
    interval: Interval | None = None
    joint_interval: Interval | None = None
    """Widened so that all of the comparison's intervals hold together."""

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
        if losses[0] > _ROUNDING:
            return "worse"
        if losses[1] < -_ROUNDING:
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
    """Two models on one suite. There are `changes` only if both are ranked on it."""

    board: Board
    reference: BoardRow | None
    candidate: BoardRow | None
    changes: list[Change] = field(default_factory=list)
    class_measure: str | None = None
    classes: list[ClassChange] = field(default_factory=list)

    @property
    def sides(self) -> dict[str, BoardRow | None]:
        return {"reference": self.reference, "candidate": self.candidate}


@dataclass(frozen=True)
class Objection:
    """A reason for the gate to fail. `detail` names a condition, or a side of the comparison."""

    suite: str
    code: Literal["regression", "undefined", "absent", "unranked", "outdated", "trial"]
    detail: str | None = None


@dataclass(frozen=True)
class Gate:
    margin: float
    objections: list[Objection]


def compare_store(
    store: Store, names: tuple[str, str], suite: str | None = None, metric: str | None = None
) -> list[Comparison]:
    """A reference and a candidate, by label or key, on each suite that has either."""

    @functools.cache
    def with_replaced() -> dict[str, Board]:
        boards = rank_store(store, suite, metric=metric, show_all=True)
        return {board.suite.reference: board for board in boards}

    boards = rank_store(store, suite, metric=metric)
    sides = [
        [_find(b, name) or _find(with_replaced()[b.suite.reference], name) for b in boards]
        for name in names
    ]
    for name, rows in zip(names, sides, strict=True):
        if not any(rows):
            labels = dict.fromkeys(row.label for board in boards for row in _rows(board))
            where = f"The suite {suite}" if suite else "The store"
            raise InputError(f"{where} has no model {name!r}. {suggest(name, labels)}")
        # New weights at an old path keep its label, and may not have run on every suite yet.
        if len({row.model.key for row in rows if row and row.model.settings}) > 1:
            raise InputError(
                f"{name!r} is not the same model on every suite. "
                "Give its modelKey, or choose a suite with --suite."
            )
    comparisons = [Comparison(*found) for found in zip(boards, *sides, strict=True)]
    pairs = [
        (comparison, comparison.reference, comparison.candidate)
        for comparison in comparisons
        if isinstance(comparison.reference, Entry) and isinstance(comparison.candidate, Entry)
    ]
    tests = sum(len(_scores(comparison.board)) for comparison, _, _ in pairs)
    for comparison, reference, candidate in pairs:
        comparison.changes = [
            _change(comparison.board, reference, candidate, condition, tests)
            for condition in _scores(comparison.board)
        ]
        comparison.classes = _moved_classes(comparison.board, reference, candidate)
        comparison.class_measure = candidate.evaluation.class_measure
    return [c for c in comparisons if c.reference or c.candidate]


def gate(comparisons: Sequence[Comparison], margin: float) -> Gate:
    """Object to each loss that is shown to exceed `margin`, and to all that cannot be checked."""
    return Gate(margin, [found for c in comparisons for found in _objections(c, margin)])


def _objections(comparison: Comparison, margin: float) -> Iterator[Objection]:
    board, suite = comparison.board, comparison.board.suite.reference
    if board.trial:
        yield Objection(suite, "trial")
    for side, row in comparison.sides.items():
        if not isinstance(row, Entry):
            yield Objection(suite, "unranked" if row else "absent", side)
        elif row.outdated:
            yield Objection(suite, "outdated", side)
    for change in comparison.changes:
        losses, name = change.losses(board.metric), change.condition or OVERALL
        if losses and losses[0] > margin + _ROUNDING:
            yield Objection(suite, "regression", name)
        elif (change.reference is None) != (change.candidate is None):
            yield Objection(suite, "undefined", name)


def _rows(board: Board) -> list[BoardRow]:
    return [*board.entries, *board.unranked]


def _find(board: Board, name: str) -> BoardRow | None:
    """Find a row by its label, else by a longer or shorter form of it, else by its key."""
    rows, keyed = _rows(board), len(name) >= _SHORTEST_KEY
    found = (
        [row for row in rows if row.label == name]
        or [row for row in rows if name in row.model.names]
        or [row for row in rows if keyed and row.model.key.startswith(name)]
    )
    if len(found) > 1:
        labels = some([row.label for row in found])
        raise InputError(f"On {board.suite.reference}, {name!r} could be {labels}. Name one.")
    return found[0] if found else None


def _scores(board: Board) -> list[str | None]:
    """What to compare: None for the overall score, and each condition but a sole counted one."""
    return [None, *(name for name in board.roles if [name] != board.counted)]


def _change(
    board: Board, reference: Entry, candidate: Entry, condition: str | None, tests: int
) -> Change:
    entries = reference, candidate
    before, after = (e.value if condition is None else e.conditions[condition] for e in entries)
    if before is None or after is None:
        return Change(condition, before, after)
    delta = after - before
    if board.metric.key != board.suite.protocol.headline.key:  # only the headline is resampled
        return Change(condition, before, after, delta)
    spreads = reference.evaluation.spread, candidate.evaluation.spread
    intervals = (difference(*spreads, condition, delta, board.metric, n) for n in (1, tests))
    return Change(condition, before, after, delta, *intervals)


def _moved_classes(board: Board, reference: Entry, candidate: Entry) -> list[ClassChange]:
    scores = (entry.evaluation.by_class.get(OVERALL, []) for entry in (reference, candidate))
    moved = [
        ClassChange(name, before, after)
        for name, before, after in zip(board.class_names, *scores, strict=False)
        if before is not None and after is not None and abs(after - before) > _ROUNDING
    ]
    return sorted(moved, key=lambda change: -abs(change.delta))[:_MOVED_CLASSES]
