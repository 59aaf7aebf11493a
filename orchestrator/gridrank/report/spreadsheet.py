"""Leaderboards as CSV and Parquet: a row for each model and suite."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from gridrank.rank.board import DISPLACED, Board, Entry, Row, Unranked
from gridrank.report.escaping import not_a_formula
from gridrank.report.tag_columns import tag_names
from gridrank.store.schema import Tags

_RANKED: dict[str, tuple[type, Callable[[Entry], Any]]] = {
    "overall": (float, lambda e: e.value),
    "weakest_condition": (str, lambda e: e.worst[0]),
    "weakest_value": (float, lambda e: e.worst[1]),
    "gap": (float, lambda e: e.gap),
    "low": (float, lambda e: e.interval and e.interval[0]),
    "high": (float, lambda e: e.interval and e.interval[1]),
    "best_rank": (int, lambda e: e.rank_range and e.rank_range.best),
    "worst_rank": (int, lambda e: e.rank_range and e.rank_range.worst),
    "tied_with_best": (bool, lambda e: e.rank_range and e.rank_range.tied_with_best),
    "hardest_condition": (str, lambda e: e.hardest and e.hardest.condition),
    "hardest_p": (float, lambda e: e.hardest and e.hardest.p),
    "behind_peers_condition": (str, lambda e: e.behind_peers and e.behind_peers[0]),
    "behind_peers_delta": (float, lambda e: e.behind_peers and e.behind_peers[1]),
    "baseline": (float, lambda e: e.baseline),
    "rpc": (float, lambda e: e.rpc),
    "state": (str, lambda e: "eligible"),
    "reasons": (str, lambda e: None),
    "outdated": (bool, lambda e: bool(e.outdated)),
    "evidence": (str, lambda e: e.evaluation.verdict.evidence),
}
"""The middle columns of CSV and Parquet: each one's type, and its value for a ranked model."""


def as_csv(boards: Sequence[Board], paths: bool) -> str:
    return csv_text(list(_fields(boards, paths)), _records(boards))


def as_parquet(boards: Sequence[Board], paths: bool) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema, buffer = arrow_schema(_fields(boards, paths)), io.BytesIO()
    pq.write_table(pa.Table.from_pylist(list(_records(boards)), schema), buffer)
    return buffer.getvalue()


def csv_text(names: Sequence[str], records: Iterable[Mapping[str, Any]]) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(not_a_formula, names))
    writer.writerows([not_a_formula(record.get(name)) for name in names] for record in records)
    return buffer.getvalue()


def arrow_schema(fields: Mapping[str, type]) -> Any:
    import pyarrow as pa

    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    return pa.schema([(name, types[kind]) for name, kind in fields.items()])


def tag_fields(tag_sets: Iterable[Tags]) -> dict[str, type]:
    return {f"tag:{name}": str for name in tag_names(tag_sets)}


def tag_values(tags: Tags) -> dict[str, str]:
    return {f"tag:{name}": text for name, text in tags.items()}


def study_fields(boards: Sequence[Board]) -> dict[str, type]:
    """The columns that place a model in its study. Boards without one have none."""
    fields = tag_fields(row.model.tags for board in boards for row in board.rows)
    fields |= {"chosen": bool} if any(board.selection for board in boards) else {}
    return fields | ({"group": str} if any(board.groups for board in boards) else {})


def with_study_values(board: Board) -> Iterator[tuple[Row, dict[str, Any]]]:
    """Each row, with its values for `study_fields`."""
    groups: dict[str, str] = {}
    for group in board.groups:
        # A failed seed keeps its group, so that whoever averages the rows meets it.
        failed = [absent for absent in group.missing if absent.reason != DISPLACED]
        labels = [entry.label for entry in group.members] + [absent.label for absent in failed]
        groups = dict.fromkeys(labels, group.label) | groups
    for row in board.rows:
        chosen = row.chosen if board.selection and isinstance(row, Entry) else None
        yield row, tag_values(row.model.tags) | {"chosen": chosen, "group": groups.get(row.label)}


def stop_fields(boards: Sequence[Board]) -> dict[str, type]:
    """An estimate has a column of its own, so that nobody takes it for a score."""
    fields = {"stopped_at": int, "stopped_estimate": float, "trails": str}
    return fields if any(board.stopped for board in boards) else {}


def unranked_values(row: Unranked) -> dict[str, Any]:
    values: dict[str, Any] = {"state": row.state, "reasons": "; ".join(map(str, row.reasons))}
    if stopped := row.stopped:
        values |= {"stopped_at": stopped.stop.samples, "stopped_estimate": stopped.stop.value}
        values |= {"trails": "; ".join(stopped.leaders.values())}
    return values


def _fields(boards: Sequence[Board], paths: bool) -> dict[str, type]:
    fields: dict[str, type] = {
        "suite": str,
        "rank": int,
        "model": str,
        "metric": str,
        "direction": str,
    }
    fields |= {name: kind for name, (kind, _) in _RANKED.items()}
    fields |= {"model_key": str, "checkpoint_key": str}
    if paths:
        fields |= {"path": str}
    if any(board.mce_reference for board in boards):
        fields |= {"mce": float, "relative_mce": float, "mce_reference": str}
    fields |= study_fields(boards) | stop_fields(boards)
    return fields | {f"condition:{name}": float for board in boards for name in board.roles}


def _records(boards: Sequence[Board]) -> Iterator[dict[str, Any]]:
    """They hold every value, and `_fields` says which are written."""
    for board in boards:
        key, direction = board.metric.key, board.metric.direction
        shared = {"suite": board.suite.reference, "metric": key, "direction": direction}
        for row, study in with_study_values(board):
            model = row.model
            record = shared | study | {"model": row.label, "path": model.path}
            record |= {"model_key": model.key, "checkpoint_key": model.checkpoint_key}
            if isinstance(row, Entry):
                record |= {name: value(row) for name, (_, value) in _RANKED.items()}
                record |= {f"condition:{name}": value for name, value in row.conditions.items()}
                record |= {"rank": row.rank, "mce": row.mce, "relative_mce": row.relative_mce}
                yield record | {"mce_reference": board.mce_reference}
            else:
                yield record | unranked_values(row)
