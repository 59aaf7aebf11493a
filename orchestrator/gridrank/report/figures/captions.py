"""The words around a panel: what it measures, and what a reader must know to trust it."""

from collections.abc import Iterator, Sequence

from gridrank.causes import names_text
from gridrank.errors import count
from gridrank.rank.board import Board, Group
from gridrank.report import wording
from gridrank.report.figures.rows import CHOSEN, INCOMPLETE, OUTDATED, Row
from gridrank.report.study_notes import flattery, rule_text

_MOST_GROUPS = 4


def metric_name(board: Board) -> str:
    metric = board.metric
    name = f"{metric.key} ({metric.unit})" if metric.unit else metric.key
    return f"{name} {'↑' if metric.direction == 'max' else '↓'}"


def on_rows(board: Board, rows: Sequence[Row]) -> Iterator[str]:
    total = sum(bool(group.overall) for group in board.groups) or len(board.entries)
    if total > len(rows):
        yield f"The best {len(rows)} of {count(total, 'group' if board.groups else 'model')}."
    yield from _on_selection(board)
    incomplete = [row.group for row in rows if row.group and row.group.missing]
    if incomplete:
        told = "; ".join(_lacks(board, group) for group in incomplete[:_MOST_GROUPS])
        more = len(incomplete) - _MOST_GROUPS
        yield f"{INCOMPLETE} Not in the mean: {told}{f'; and in {more} more' * (more > 0)}."
    if empty := [group.label for group in board.groups if not group.overall]:
        yield f"No seed is ranked of {names_text(empty)}."
    drawn = [e for row in rows if row.group for e in row.group.members] or board.entries[
        : len(rows)
    ]
    if any(entry.outdated for entry in drawn):
        yield f"{OUTDATED} Outdated: a run would no longer give these scores."
    yield from on_unranked(board)


def on_unranked(board: Board) -> Iterator[str]:
    if board.stopped:
        yield wording.race_note(board)
    if unranked := len(board.unranked) - len(board.stopped):
        yield f"{count(unranked, 'model')} {'is' if unranked == 1 else 'are'} not ranked."


def _on_selection(board: Board) -> Iterator[str]:
    if not ((selection := board.selection) and selection.choices):
        return
    yield f"{'The means are of' if board.groups else f'{CHOSEN} marks'} {rule_text(selection)}."
    yield flattery(board)


def _lacks(board: Board, group: Group) -> str:
    def seed(label: str, tags: dict[str, str]) -> str:
        return " ".join(f"{n}={tags[n]}" for n in board.study.replicates if n in tags) or label

    absent = (f"{seed(label, tags)} ({reason})" for label, tags, reason in group.missing)
    return f"{group.label} {names_text(absent)}"
