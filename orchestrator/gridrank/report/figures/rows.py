"""What the ranking and the heat map draw: a row for each group, or else for each model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gridrank.rank.board import Average, Board, Entry, Group
from gridrank.report.decimals import decimals_for
from gridrank.report.figures.sheet import fitted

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
    if board.groups:
        scored = [(group, group.overall) for group in board.groups if group.overall]
        ranks = _ranks([group for group, _ in scored])
        return [_of_group(*pair, r) for pair, r in zip(scored[:MOST_ROWS], ranks, strict=False)]
    pairs = zip(board.entries[:MOST_ROWS], _ranks(board.entries), strict=False)
    return [_of_model(entry, rank) for entry, rank in pairs]


def number_format(board: Board) -> NumberFormat:
    decimals = decimals_for(board)
    return lambda value: format(value, f".{decimals}f" if abs(value) < 1e6 else ".3g")


def _ranks(rows: Sequence[Group | Entry]) -> list[str]:
    tied = [bool(row.rank_range and row.rank_range.tied_with_best) for row in rows]
    marks = ["~" * tie for tie in tied] if sum(tied) > 1 else [""] * len(rows)
    return [f"{mark}{row.rank or ''}" for mark, row in zip(marks, rows, strict=True)]


def _of_group(group: Group, overall: Average, rank: str) -> Row:
    marks = INCOMPLETE * bool(group.missing) + OUTDATED * any(e.outdated for e in group.members)
    return Row(_marked(group.label, marks), rank, overall, group.conditions, group.worst, group)


def _of_model(entry: Entry, rank: str) -> Row:
    label = _marked(entry.label, CHOSEN * entry.chosen + OUTDATED * bool(entry.outdated))
    conditions = {c: None if v is None else Average(v, None) for c, v in entry.conditions.items()}
    return Row(label, rank, Average(entry.value, None, entry.interval), conditions, entry.worst)


def _marked(label: str, marks: str) -> str:
    return f"{fitted(label, _LABEL_WIDTH)} {marks}".rstrip()
