"""Scores by class and condition, which JSON, CSV and Parquet give on request."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gridrank.errors import InputError, some
from gridrank.rank.board import Board, Entry, Group
from gridrank.rank.groups import average
from gridrank.report.spreadsheet import arrow_schema, study_fields, with_study_values
from gridrank.report.table_files import table_bytes
from gridrank.suites.format import OVERALL

ByClass = dict[str, list[float | None]]
"""For `overall` and each condition, a score for each of the board's `class_names`."""

_SCORE = {"metric": str, "condition": str, "class_index": int, "class_name": str, "value": float}


def add_classes(documents: Sequence[dict[str, Any]], boards: Sequence[Board]) -> None:
    """Add them to each board's part of the JSON."""
    _check_has_classes(boards)
    for document, board in zip(documents, boards, strict=True):
        _add_to(document, board)


def class_table(boards: Sequence[Board], format: str, paths: bool) -> bytes:
    """A row for each ranked model, condition and class."""
    _check_has_classes(boards)
    whose: dict[str, type] = {"suite": str, "rank": int, "model": str, "outdated": bool}
    whose |= ({"path": str} if paths else {}) | study_fields(boards)
    schema = arrow_schema(whose | _SCORE)
    return table_bytes(schema, (part for b in boards for part in _parts(b, schema)), format)


def _check_has_classes(boards: Sequence[Board]) -> None:
    if any(board.entries for board in boards) and not any(map(_measure, boards)):
        raise InputError(
            f"There are no scores by class on {some([b.suite.reference for b in boards])}. "
            "gridrank gives them where it scores detections, label maps or classes itself. "
            "Leave out --classes."
        )


def _add_to(document: dict[str, Any], board: Board) -> None:
    document |= {"classMeasure": _measure(board), "classNames": board.class_names}
    for row, entry in zip(document["entries"], board.entries, strict=True):
        row["classes"] = _by_class(board, entry) or None
    for row, group in zip(document.get("groups", ()), board.groups, strict=False):
        means, stds = _over_members(board, group)
        row |= {"classes": means or None, "classStds": stds or None}


def _parts(board: Board, schema: pa.Schema) -> Iterator[pa.Table]:
    names = pa.array(board.class_names, pa.string())
    for row, shared in with_study_values(board):
        if not isinstance(row, Entry) or not (scores := _by_class(board, row)):
            continue
        shared |= {"suite": board.suite.reference, "rank": row.rank, "model": row.label}
        shared |= {"outdated": bool(row.outdated), "path": row.model.path}
        shared |= {"metric": row.evaluation.class_measure}
        conditions, classes = np.indices((len(scores), len(names))).reshape(2, -1)
        own = {
            "condition": pa.array(list(scores)).take(conditions),
            "class_index": classes,
            "class_name": names.take(classes),
            "value": [value for values in scores.values() for value in values],
        }
        same = (field for field in schema if field.name not in own)
        columns = {
            f.name: pa.repeat(pa.scalar(shared.get(f.name), f.type), len(classes)) for f in same
        }
        yield pa.table(columns | own, schema=schema)


def _measure(board: Board) -> str | None:
    return next((e.evaluation.class_measure for e in board.entries if _by_class(board, e)), None)


def _by_class(board: Board, entry: Entry) -> ByClass:
    found = entry.evaluation.by_class if board.class_names else {}
    return {name: found[name] for name in (OVERALL, *board.roles) if name in found}


def _over_members(board: Board, group: Group) -> tuple[ByClass, ByClass]:
    """The means and deviations. As with any score, a class that one seed lacks has neither."""
    members = [_by_class(board, entry) for entry in group.members]
    averages = {
        name: list(map(average, zip(*(scores[name] for scores in members), strict=True)))
        for name in (members[0] if members else ())
        if all(name in scores for scores in members)
    }
    return (
        {name: [a and a.mean for a in found] for name, found in averages.items()},
        {name: [a and a.std for a in found] for name, found in averages.items()},
    )
