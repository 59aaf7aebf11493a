"""Line up the groups, or else the models, of several boards."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gridrank.causes import names_text
from gridrank.errors import InputError
from gridrank.rank.board import Board, Entry, Group, Row, Unranked
from gridrank.rank.overview import overview
from gridrank.report.study_notes import lost_choice
from gridrank.store.schema import Tags

Item = Group | Row | None
"""What one board has for a row of the table."""


class TableRow(NamedTuple):
    label: str
    tags: Tags
    items: list[Item]
    """One for each board."""


def joined(boards: Sequence[Board]) -> list[TableRow]:
    """In the order of the first board's ranks, then of the next one's."""
    ungrouped = [board.suite.reference for board in boards if not board.study.replicates]
    if 0 < len(ungrouped) < len(boards):
        raise InputError(
            f"Some suites have groups, and {names_text(ungrouped)} would stand beside them with "
            "none. Name the suites for the table, or add --replicates TAG."
        )
    return sorted(_models(boards) if ungrouped else _groups(boards), key=_ranks)


def _groups(boards: Sequence[Board]) -> list[TableRow]:
    by_key: dict[str, dict[int, Group]] = defaultdict(dict)
    for position, board in enumerate(boards):
        for group in board.groups:
            by_key[group.key][position] = group
    rows = []
    for found in by_key.values():
        # A board with fewer groups needs fewer words to tell them apart.
        named = max(found.values(), key=lambda group: len(group.label))
        rows.append(TableRow(named.label, named.tags, [found.get(n) for n in range(len(boards))]))
    times = Counter(row.label for row in rows)
    return [_spelt_out(row) if times[row.label] > 1 else row for row in rows]


def _spelt_out(row: TableRow) -> TableRow:
    said = row.label.split()
    tags = [f"{name}={text}" for name, text in sorted(row.tags.items()) if text not in said]
    return row._replace(label=" ".join(dict.fromkeys([*said, *tags])))


def _models(boards: Sequence[Board]) -> list[TableRow]:
    rows = []
    for row in overview(boards):
        items: list[Item] = list(row.rows.values())
        present = [(board, item) for board, item in zip(boards, items, strict=True) if item]
        if all(isinstance(item, Unranked) and item.stopped for _, item in present):
            continue  # the caption counts them
        # The steps that lost were run on one suite, and would be dashes under all the others.
        if len(boards) == 1 or not all(_lost_here(*pair) for pair in present):
            rows.append(
                TableRow(present[0][1].label if len(boards) == 1 else row.label, row.tags, items)
            )
    return rows


def _lost_here(board: Board, item: Item) -> bool:
    return bool(board.selection and board.selection.chose_here and lost_choice(board, item))


def _ranks(row: TableRow) -> list[float]:
    return [(isinstance(item, Group | Entry) and item.rank) or math.inf for item in row.items]
