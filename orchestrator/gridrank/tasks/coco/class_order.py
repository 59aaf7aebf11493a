"""See what the best detections of a few images lie on, which shows classes in another order."""

from collections import Counter

import numpy as np

from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.rows import Rows
from gridrank_kernels import Indices
from gridrank_kernels.coco.columns import Pairs, Similarity, spans, starts_of

Confusion = Counter[tuple[int, int]]
"""How often a detection with the first category id lies on an object with the second."""

_IMAGES = 100
_DETECTIONS_PER_IMAGE = 5
_ENOUGH = 6


def leading_pairs(samples: Indices, rows: Rows, truth: GroundTruth, images: int = _IMAGES) -> Pairs:
    """The best detections of so many spread `images`, each with all its image's objects."""
    detections, owning = [np.empty(0, np.int64)], []
    for row in np.flatnonzero(samples % max(1, len(truth.ids) // images) == 0).tolist():
        first, stop, image = rows.starts[row], rows.starts[row + 1], samples[row]
        most = min(truth.starts[image + 1] - truth.starts[image], _DETECTIONS_PER_IMAGE)
        detections.append(first + np.argsort(-rows.scores[first:stop], kind="stable")[:most])
        owning += [image] * len(detections[-1])
    owners = np.array(owning, np.int64)
    return Pairs(np.concatenate(detections), truth.starts[owners], truth.starts[owners + 1])


def confusion(pairs: Pairs, similarity: Similarity, rows: Rows, truth: GroundTruth) -> Confusion:
    if len(pairs.detections) == 0:
        return Counter()
    lengths = pairs.stop - pairs.first
    objects, owners = spans(pairs.first, lengths), np.repeat(np.arange(len(lengths)), lengths)
    predicted = rows.labels[pairs.detections][owners]
    true, overlaps = truth.category_ids[truth.classes[objects]], similarity(pairs)
    near = (overlaps >= 0.5) & ~truth.crowd[objects]
    # An object of the detection's own class comes first, and then the nearest.
    best = np.lexsort((-overlaps, predicted != true, ~near, owners))[starts_of(lengths)[:-1]]
    best = best[near[best]]
    return Counter(zip(predicted[best].tolist(), true[best].tolist(), strict=True))


def other_order(seen: Confusion) -> dict[int, int]:
    """For each label, the category that it seems to stand for. Empty if the labels seem right.

    A weak model's mistakes scatter, or crowd onto one class. Those of another order are one to one.
    """
    order: dict[int, int] = {}
    for label, true in sorted(seen, key=lambda pair: (-seen[pair], pair)):
        if label not in order and true not in order.values():
            order[label] = true
    moved = {label for label, true in order.items() if label != true}
    explained = sum(seen[label, order[label]] for label in moved)
    concerned = sum(times for (label, _), times in seen.items() if label in moved)
    swapped = [label for label in moved if order.get(order[label]) == label]
    # One rare class that a model takes for a similar one is no other order.
    widespread = 4 * explained >= seen.total() or sum(seen[n, order[n]] for n in swapped) >= _ENOUGH
    is_clear = explained >= _ENOUGH and 5 * explained >= 4 * concerned
    return order if is_clear and widespread else {}
