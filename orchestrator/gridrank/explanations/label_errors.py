"""Samples whose label nearly all of the best models contradict, and in the same way."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from gridrank.explanations.explanation import LabelError
from gridrank.explanations.findings import Examiner
from gridrank.explanations.row import StoredRow
from gridrank.explanations.sides import Side
from gridrank.store.schema import RECIPE
from gridrank.tasks.diagnosis import Objection
from gridrank_kernels import Indices

_FEWEST_MODELS = 3
_MOST_MODELS = 10
"""Each costs a reading of its bundle. Of that many, one may disagree."""


def label_errors(sides: Sequence[Side]) -> list[LabelError] | None:
    """Among the sides' samples, each in one view. None if too few models have their bundles."""
    known = {side.examiner.row.entry.model.key: side.examiner for side in sides}
    rows = _jury(sides[0].examiner.row)
    if len(rows) < _FEWEST_MODELS:
        return None
    jury = [known.get(row.entry.model.key) or Examiner(row) for row in rows]
    task, needed, found = rows[0].suite.task, len(jury) - len(jury) // _MOST_MODELS, []
    for view, samples in _plainest_views(sides).items():
        votes = Counter[Objection]()
        for heard, examiner in enumerate(jury, 1):
            votes.update(examiner.objections(view, samples))
            if (least := needed - (len(jury) - heard)) > 0:  # the rest hear only what can still win
                votes = Counter({said: count for said, count in votes.items() if count >= least})
                samples = np.unique([sample for sample, _ in votes])
            if not len(samples):
                break
        found += [(-count, sample, said, view) for (sample, said), count in votes.items()]
    names = task.file_names
    return [
        LabelError(task.ids[i], names[i] if names else None, view, said, -count, len(jury))
        for count, i, said, view in sorted(found)
    ]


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
