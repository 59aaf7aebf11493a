"""What each type of error costs: the AP50 that mending it alone would gain."""

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco import verdicts as kind
from gridrank_kernels.coco.columns import Bytes, Flags, Truth, starts_of
from gridrank_kernels.coco.ordering import by_group_and_score
from gridrank_kernels.coco.protocol import RECALL_LEVELS
from gridrank_kernels.coco.verdicts import Verdicts
from gridrank_kernels.jit import jit

# Further kinds: the error that would find an object, and that detection in the object's class.
_MOVABLE, _RELABELLED = kind.IGNORED + 1, kind.IGNORED + 2
_ABSENT, _WRONG, _RIGHT = range(3)
_MENDS = {
    kind.CLASSIFICATION: {kind.CLASSIFICATION: _ABSENT, _RELABELLED: _RIGHT},
    kind.LOCALIZATION: {kind.LOCALIZATION: _ABSENT, _MOVABLE: _RIGHT},
    kind.BOTH: {kind.BOTH: _ABSENT},
    kind.DUPLICATE: {kind.DUPLICATE: _ABSENT},
    kind.BACKGROUND: {kind.BACKGROUND: _ABSENT},
}


def error_costs(truth: Truth, verdicts: Verdicts, members: Flags) -> tuple[float, Floats]:
    """The AP50 of these images, and the cost of each of `KINDS`. NaN if they have no object."""
    found = verdicts.only(members[verdicts.images] & (verdicts.kinds != kind.IGNORED))
    objects = truth.required & members[truth.images]
    if not objects.any():
        return np.nan, np.full(len(kind.KINDS), np.nan)
    unfound = objects.copy()
    unfound[found.targets[found.kinds == kind.HIT]] = False
    best = _best_errors(found, unfound)
    unfound[found.targets[best]] = False
    starts, kinds = _in_score_order(truth, found, best)

    # Every mean is over these. A class whose objects are all taken away stays in it, at 0.
    class_count = np.count_nonzero(np.bincount(truth.scored_classes[objects]))

    def ap50(counted: Flags, mend: dict[int, int]) -> float:
        outcomes = np.full(_RELABELLED + 1, _WRONG, np.uint8)
        outcomes[[kind.HIT, _RELABELLED]] = _RIGHT, _ABSENT
        outcomes[list(mend)] = list(mend.values())
        totals = np.bincount(truth.scored_classes[counted], minlength=truth.class_count)
        return float(_class_ap(starts, outcomes[kinds], totals).sum() / class_count)

    base = ap50(objects, {})
    mended = [*(ap50(objects, mend) for mend in _MENDS.values()), ap50(objects & ~unfound, {})]
    return base, np.maximum(np.array(mended) - base, 0.0)


def _best_errors(found: Verdicts, unfound: Flags) -> Indices:
    """For each object that an error of class or place is about, the best-scored such error."""
    errors = np.flatnonzero(found.kinds <= kind.LOCALIZATION)
    errors = errors[unfound[found.targets[errors]]]
    errors = errors[by_group_and_score(found.targets[errors], found.scores[errors])]
    return errors[np.flatnonzero(np.diff(found.targets[errors], prepend=-1))]


def _in_score_order(truth: Truth, found: Verdicts, best: Indices) -> tuple[Indices, Bytes]:
    """The kinds by class and falling score, with a copy of each detection that may change class."""
    kinds, relabelled = found.kinds.copy(), best[found.kinds[best] == kind.CLASSIFICATION]
    kinds[best[kinds[best] == kind.LOCALIZATION]] = _MOVABLE
    new_classes = truth.scored_classes[found.targets[relabelled]]
    classes = np.insert(found.classes, relabelled, new_classes).astype(np.int64)
    scores = np.insert(found.scores, relabelled, found.scores[relabelled])
    kinds = np.insert(kinds, relabelled, _RELABELLED)
    starts = starts_of(np.bincount(classes, minlength=truth.class_count))
    return starts, kinds[by_group_and_score(classes, scores)]


@jit
def _class_ap(starts: Indices, outcomes: Bytes, totals: Indices) -> Floats:
    """COCO's interpolated AP of each class that has an object."""
    labels = np.flatnonzero(totals)
    values, precisions = np.zeros(len(labels)), np.empty(totals.max())
    for column in range(len(labels)):
        label, seen, hits = labels[column], 0, 0
        for i in range(starts[label], starts[label + 1]):
            seen += outcomes[i] != _ABSENT
            if outcomes[i] == _RIGHT:
                precisions[hits] = (hits + 1) / seen
                hits += 1
        for hit in range(hits - 2, -1, -1):
            precisions[hit] = max(precisions[hit], precisions[hit + 1])
        hit = 0
        for level in RECALL_LEVELS:
            while hit < hits and (hit + 1) / totals[label] < level:
                hit += 1
            if hit < hits:
                values[column] += precisions[hit]
    return values / len(RECALL_LEVELS)
