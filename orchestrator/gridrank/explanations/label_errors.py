"""Samples whose label nearly all of the best models contradict, and in the same way."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridrank.explanations.explanation import LabelError
from gridrank.explanations.findings import Examiner
from gridrank.explanations.row import StoredRow
from gridrank.explanations.sides import Side
from gridrank.store.schema import RECIPE
from gridrank.tasks.coco.outlines import Corners
from gridrank.tasks.diagnosis import Objection
from gridrank_kernels import Indices

_FEWEST_MODELS = 3
_MOST_MODELS = 10
"""Each costs a reading of its bundle. Of that many, one may disagree."""
_SAME_PLACE = 0.3
"""The IoU from which two models' boxes are taken to be about one thing."""

_Claims = dict[Objection, dict[Corners, set[int]]]
"""For each objection, the models that make it at each place."""


def label_errors(sides: Sequence[Side]) -> list[LabelError] | None:
    """Among the sides' samples, each in one view. None if too few models have their bundles."""
    known = {side.examiner.row.entry.model.key: side.examiner for side in sides}
    rows = _jury(sides[0].examiner.row)
    if len(rows) < _FEWEST_MODELS:
        return None
    jury = [known.get(row.entry.model.key) or Examiner(row) for row in rows]
    task, needed, found = rows[0].suite.task, len(jury) - len(jury) // _MOST_MODELS, []
    for view, samples in _plainest_views(sides).items():
        claims: _Claims = {}
        for heard, examiner in enumerate(jury, 1):
            _vote(claims, examiner.objections(view, samples), heard)
            if (least := needed - (len(jury) - heard)) > 0:  # the rest hear only what can still win
                claims = {said: c for said, c in claims.items() if _votes(c) >= least}
                samples = np.unique([sample for sample, _ in claims])
            if not len(samples):
                break
        found += [(-_votes(places), *said, view) for said, places in claims.items()]
    names = task.file_names
    return [
        LabelError(task.ids[i], names[i] if names else None, view, said, -count, len(jury))
        for count, i, said, view in sorted(found)
    ]


def _vote(claims: _Claims, objections: Sequence[tuple[Objection, Corners]], model: int) -> None:
    for said, box in objections:
        places = claims.setdefault(said, {})
        same = [models for place, models in places.items() if _overlap(place, box) >= _SAME_PLACE]
        for models in same or [places.setdefault(box, set())]:
            models.add(model)


def _votes(places: dict[Corners, set[int]]) -> int:
    return max(map(len, places.values()))


def _overlap(one: Corners, other: Corners) -> float:
    width, height = (max(0, min(one[i + 2], other[i + 2]) - max(one[i], other[i])) for i in (0, 1))
    areas = sum((right - left) * (bottom - top) for left, top, right, bottom in (one, other))
    return width * height / ((areas - width * height) or 1)


def _jury(row: StoredRow) -> list[StoredRow]:
    """The best of each recipe before any second best, since one run's steps share their faults."""
    seen, turns = Counter[str | None](), []
    for entry in row.suite.board.entries:
        seen[recipe := entry.model.tags.get(RECIPE)] += 1
        turns.append((seen[recipe], StoredRow(row.suite, entry)))
    rows = (other for _, other in sorted(turns, key=lambda turn: turn[0]))
    return [other for other in rows if other.has_bundles][:_MOST_MODELS]


def _plainest_views(sides: Sequence[Side]) -> dict[str, Indices]:
    """A sample is judged where the reference has it, and so without a transform if possible."""
    views: dict[str, Indices] = {}
    taken = np.empty(0, np.int64)
    every = [(view, samples) for side in reversed(sides) for view, samples in side.views.items()]
    for view, samples in every:
        if len(new := np.setdiff1d(samples, taken)):
            views[view], taken = np.union1d(views.get(view, new), new), np.union1d(taken, new)
    return views
