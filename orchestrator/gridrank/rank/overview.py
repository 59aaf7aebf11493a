"""Each model's rank on every suite. There is no score across suites."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from gridrank.rank.board import Board, OverviewRow
from gridrank.rank.labels import distinct_labels
from gridrank.store.schema import Model


@dataclass
class _Joined:
    model: Model
    label: str
    ranks: dict[str, int | None] = field(default_factory=dict)
    outdated: list[str] = field(default_factory=list)


def overview(boards: Sequence[Board]) -> list[OverviewRow]:
    """Rows join by checkpoint and settings, or else by label."""
    rows: list[_Joined] = []
    by_key: dict[str, _Joined] = {}
    by_label: dict[str, list[_Joined]] = defaultdict(list)
    for board in boards:
        suite = board.suite.reference
        ranked = [(e.model, e.label, e.rank, e.outdated) for e in board.entries]
        unranked = [(row.model, row.label, None, "") for row in board.unranked]
        for model, label, rank, outdated in [*ranked, *unranked]:
            unplaced = (row for row in by_label[label] if suite not in row.ranks)
            namesakes = (row for row in unplaced if _may_be(row.model, model))
            row = by_key.get(model.key) or next(namesakes, None)
            if row is None or suite in row.ranks:
                rows.append(row := _Joined(model, label))
                by_label[label].append(row)
            if model.checkpoint_key:
                by_key[model.key] = row
            row.ranks[suite] = rank
            row.outdated += [suite] * bool(outdated)

    labels = distinct_labels([row.model for row in rows])
    suites = [board.suite.reference for board in boards]
    joined = [
        OverviewRow(label, {s: row.ranks.get(s) for s in suites}, row.outdated, row.model.tags)
        for row, label in zip(rows, labels, strict=True)
    ]
    return sorted(joined, key=_reading_order)


def _may_be(one: Model, other: Model) -> bool:
    if not (one.checkpoint_key and other.checkpoint_key):
        return True
    return one.checkpoint_key == other.checkpoint_key and not (one.settings and other.settings)


def _reading_order(row: OverviewRow) -> tuple[int, int, str]:
    ranks = [rank for rank in row.ranks.values() if rank is not None]
    return -len(ranks), sum(ranks), row.label
