"""What the ranking and the heat map draw: a row for each group, or else for each model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gridrank.rank.board import Average, Board, Entry, Group
from gridrank.report import group_wording, wording
from gridrank.report.decimals import decimals_for
from gridrank.report.figures.sheet import fitted_apart

MOST_ROWS = 40
"""As many as a page holds."""
CHOSEN, INCOMPLETE, OUTDATED = "★", "†", "‡"
_LABEL_WIDTH = 2.1

NumberFormat = Callable[[float], str]


class Row(NamedTuple):
    label: str
    """As it is drawn: cut to fit, and with its marks."""
    rank: str
    overall: Average
    conditions: dict[str, Average | None]
    worst: tuple[str, float] | None
    group: Group | None = None


def rows_of(board: Board) -> list[Row]:
    """The best, as far as they fit."""
    scored: Sequence[Group | Entry] = [group for group in board.groups if group.overall]
    scored = scored if board.groups else board.entries
    kept = scored[:MOST_ROWS]
    labels = fitted_apart([row.label for row in kept], _LABEL_WIDTH)
    ties = set(map(id, group_wording.tied(board) if board.groups else wording.tied(board)))
    ranks = [f"{'~' * (id(row) in ties)}{row.rank or ''}" for row in kept]
    return [
        _of_group(row, label, rank) if isinstance(row, Group) else _of_model(row, label, rank)
        for row, label, rank in zip(kept, labels, ranks, strict=True)
    ]


def number_format(board: Board) -> NumberFormat:
    decimals = decimals_for(board)
    return lambda value: format(value, f".{decimals}f" if abs(value) < 1e6 else ".3g")


def _of_group(group: Group, label: str, rank: str) -> Row:
    assert group.overall is not None
    marks = INCOMPLETE * bool(group.missing) + OUTDATED * group.outdated
    label = f"{label} {marks}".rstrip()
    return Row(label, rank, group.overall, group.conditions, group.worst, group)


def _of_model(entry: Entry, label: str, rank: str) -> Row:
    label = f"{label} {CHOSEN * entry.chosen}{OUTDATED * bool(entry.outdated)}".rstrip()
    intervals = entry.condition_intervals or {}
    conditions = {
        name: None if value is None else Average(value, None, intervals.get(name))
        for name, value in entry.conditions.items()
    }
    return Row(label, rank, Average(entry.value, None, entry.interval), conditions, entry.worst)
