"""The class scores that the page has room for."""

from typing import Any

import numpy as np

from gridrank.rank.board import Board
from gridrank.report.html.records import shown
from gridrank.suites.format import OVERALL

_LEADERS = 12
"""How many models the page shows side by side."""


def classes_data(board: Board, room: int) -> dict[str, Any] | None:
    """For each model a row of classes overall and in each condition, or None without room."""
    found = [entry.evaluation for entry in board.entries]
    measure = next((evaluation.class_measure for evaluation in found if evaluation.by_class), None)
    if not (measure and board.class_names):
        return None
    parts = [OVERALL, *board.roles]
    scores: dict[int, list[list[float] | None]] = {}
    for position, place in _kept(board, room // len(board.class_names)):
        values = np.array(found[position].by_class.get(parts[place], []), float)
        scores.setdefault(position, [None] * len(parts))[place] = values.round(3).tolist()
    return {"measure": measure, "names": list(map(shown, board.class_names)), "scores": scores}


def _kept(board: Board, rows: int) -> list[tuple[int, int]]:
    """About so many pairs of a model and a place, which is 0 for overall or else a condition.

    Each place has its own best models. The board's first models have every place.
    """
    values = [[entry.value, *entry.conditions.values()] for entry in board.entries]
    models, places = len(values), len(values[0])
    best = np.argsort(-board.metric.sign * np.array(values, float), axis=0, kind="stable").tolist()
    leaders = min(_LEADERS, max(2, rows // 2 // places))
    kept = {(0, place): None for place in range(places)}
    kept |= {(model, place): None for row in best[:leaders] for place, model in enumerate(row)}
    kept |= {(row[0], 0): None for row in best[: max(0, rows - len(kept)) * 2 // 3]}
    in_full = min(models, max(0, rows - len(kept)) // places)
    in_full = models if models * places <= rows else in_full
    kept |= {(model, place): None for model in range(in_full) for place in range(places)}
    return sorted(kept)
