"""Leaderboards in long form, with a row for each score."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from gridrank.errors import InputError
from gridrank.rank.board import Board, Entry, Group, Interval
from gridrank.rank.groups import average
from gridrank.report import group_wording
from gridrank.report.spreadsheet import (
    arrow_schema,
    stop_fields,
    study_fields,
    tag_fields,
    tag_values,
    unranked_values,
    with_study_values,
)
from gridrank.suites.format import OVERALL
from gridrank.suites.scores import MetricValues


class _Place(NamedTuple):
    """What a score is of. `level` says which of the later fields it has."""

    level: str
    metric: str
    condition: str | None
    severity: str | None = None
    axis: str | None = None
    slice: str | None = None
    class_name: str | None = None
    class_index: int | None = None
    """Two classes may have one name."""


_PLACE: dict[str, type] = dict.fromkeys(_Place._fields, str) | {"class_index": int}
_INTERVAL: dict[str, type] = {"low": float, "high": float}
_NO_INTERVAL = (None, None)
_Whose = tuple[dict[str, Any], list[tuple[Any, ...]]]
"""The values that a model's or a group's rows share, and the rest of each row."""


def model_scores(boards: Sequence[Board]) -> pa.Table:
    whose: dict[str, type] = {"suite": str, "model": str, "rank": int, **study_fields(boards)}
    whose |= {"state": str, "reasons": str, "outdated": bool, "model_key": str}
    whose |= stop_fields(boards)
    parts = (part for board in boards for part in _models(board))
    return _table(whose, _PLACE | {"value": float} | _INTERVAL, parts)


def group_scores(boards: Sequence[Board]) -> pa.Table:
    if not any(board.study.replicates for board in boards):
        raise InputError('These boards have no groups. Rank them with replicates="seed", say.')
    whose: dict[str, type] = {"suite": str, "group": str, "rank": int}
    whose |= tag_fields(group.tags for board in boards for group in board.groups)
    whose |= {"n": int, "missing": str, "outdated": bool}
    parts = (_group(board, group) for board in boards for group in board.groups)
    return _table(whose, _PLACE | {"mean": float, "std": float} | _INTERVAL, parts)


def _table(
    whose: Mapping[str, type], rest: Mapping[str, type], parts: Iterable[_Whose]
) -> pa.Table:
    schema, batches = arrow_schema({**whose, **rest}), []
    for shared, rows in parts:
        rows = rows or [(None,) * len(rest)]  # what has no score still has a row
        columns = [[shared.get(name)] * len(rows) for name in whose]
        batches.append(pa.record_batch([*columns, *zip(*rows, strict=True)], schema=schema))
    # It comes last, so that the columns of earlier releases keep their places.
    order = sorted(schema.names, key=lambda name: name == "class_index")
    return pa.Table.from_batches(batches, schema).select(order)


def _models(board: Board) -> Iterator[_Whose]:
    for row, shared in with_study_values(board):
        shared |= {"suite": board.suite.reference, "model": row.label, "model_key": row.model.key}
        if isinstance(row, Entry):
            ends = _intervals(board, row.interval, row.condition_intervals or {})
            scores = [
                (*at, value, *ends.get(at, _NO_INTERVAL)) for at, value in _scores(board, row)
            ]
            shared |= {"rank": row.rank, "state": "eligible", "outdated": bool(row.outdated)}
            yield shared, scores
        else:
            yield shared | unranked_values(row) | {"outdated": False}, []


def _group(board: Board, group: Group) -> _Whose:
    shared: dict[str, Any] = {"suite": board.suite.reference, "group": group.label}
    shared |= {"rank": group.rank, "n": len(group.members), **tag_values(group.tags)}
    shared |= {"missing": group_wording.missing_text(board, group) or None}
    shared |= {"outdated": group.outdated}
    conditions = {name: found.interval for name, found in group.conditions.items() if found}
    ends = _intervals(board, group.overall.interval if group.overall else None, conditions)
    members, rows = [dict(_scores(board, entry)) for entry in group.members], []
    for at in dict.fromkeys(at for scores in members for at in scores):
        found = average([scores.get(at) for scores in members])
        rows.append((*at, found and found.mean, found and found.std, *ends.get(at, _NO_INTERVAL)))
    return shared, rows


def _intervals(
    board: Board, overall: Interval | None, conditions: Mapping[str, Interval | None]
) -> dict[_Place, Interval]:
    key = board.metric.key
    found = {_Place("condition", key, name): ends for name, ends in conditions.items() if ends}
    return found | ({_Place(OVERALL, key, OVERALL): overall} if overall else {})


def _scores(board: Board, entry: Entry) -> Iterator[tuple[_Place, float | None]]:
    def each(level: str, values: MetricValues, *where: Any) -> list[tuple[_Place, Any]]:
        return [(_Place(level, key, *where), value) for key, value in values.items()]

    evaluation = entry.evaluation
    ratios = {"rpc": entry.rpc} if board.baseline else {}
    ratios |= {"mce": entry.mce} if board.mce_reference else {}
    ratios |= {"relative_mce": entry.relative_mce} if board.mce_reference and board.baseline else {}
    yield from each(OVERALL, evaluation.verdict.overall | ratios, OVERALL)
    for name in board.roles:
        yield from each("condition", evaluation.scores.conditions.get(name, {}), name)
    for name, severities in evaluation.severities.items():
        for severity, values in severities.items():
            yield from each("severity", values, name, severity)
    for axis, slices in evaluation.slices.items():
        for name, values in slices.items():
            yield from each("slice", values, None, None, axis, name)
    measure = evaluation.class_measure or ""
    for name, by_class in evaluation.by_class.items():
        for index, (class_name, value) in enumerate(zip(board.class_names, by_class, strict=False)):
            yield _Place("class", measure, name, class_name=class_name, class_index=index), value
