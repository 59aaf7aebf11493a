"""Each model's rank on every suite. There is no score across suites."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gridrank.rank.board import Board, OverviewRow, Row
from gridrank.rank.labels import distinct_labels
from gridrank.store.schema import Model


@dataclass
class _Joined:
    model: Model
    rows: dict[str, Row] = field(default_factory=dict)


def overview(boards: Sequence[Board]) -> list[OverviewRow]:
    """Rows join by checkpoint and settings, or else by label."""
    found: list[_Joined] = []
    by_key: dict[str, _Joined] = {}
    by_label: dict[str, list[_Joined]] = defaultdict(list)
    for board in boards:
        suite = board.suite.reference
        for row in board.rows:
            unplaced = (joined for joined in by_label[row.label] if suite not in joined.rows)
            namesakes = (joined for joined in unplaced if _may_be(joined.model, row.model))
            joined = by_key.get(row.model.key) or next(namesakes, None)
            if joined is None or suite in joined.rows:
                found.append(joined := _Joined(row.model))
                by_label[row.label].append(joined)
            if row.model.checkpoint_key:
                by_key[row.model.key] = joined
            joined.rows[suite] = row

    labels = distinct_labels([joined.model for joined in found])
    suites = [board.suite.reference for board in boards]
    rows = [
        OverviewRow(label, joined.model.tags, {suite: joined.rows.get(suite) for suite in suites})
        for joined, label in zip(found, labels, strict=True)
    ]
    return sorted(rows, key=_reading_order)


def _may_be(one: Model, other: Model) -> bool:
    if not (one.checkpoint_key and other.checkpoint_key):
        return True
    return one.checkpoint_key == other.checkpoint_key and not (one.settings and other.settings)


def _reading_order(row: OverviewRow) -> tuple[int, int, str]:
    ranks = [rank for rank in row.ranks.values() if rank is not None]
    return -len(ranks), sum(ranks), row.label
