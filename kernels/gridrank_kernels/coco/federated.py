"""LVIS's rules, for images that were each checked for only some of the classes."""

import numpy as np

from gridrank_kernels import Indices
from gridrank_kernels.coco.columns import Bytes, Detections, Federation, Ints, Truth
from gridrank_kernels.coco.ordering import by_group_and_score
from gridrank_kernels.jit import in_place

_CHECKED, _INCOMPLETE = 1, 2


def counted(truth: Truth, federation: Federation, found: Detections, cap: int) -> Detections:
    """Keep each image's best `cap`, and of those, the classes for which it was checked.

    The others get the unknown class. Where a class is not labelled exhaustively, a detection
    is in no area range, so that it counts only if it finds an object.
    """
    classes, ranges, counts = found.classes.copy(), found.ranges.copy(), np.diff(found.starts)
    if counts.max(initial=0) > cap:
        order = by_group_and_score(np.repeat(np.arange(len(counts)), counts), found.scores)
        ranks = np.arange(len(order)) - np.repeat(found.starts[:-1], counts)
        classes[order[ranks >= cap]] = -1
    _restrict(
        found.images, found.starts, classes, ranges, truth.starts, truth.classes,
        *federation.absent, *federation.incomplete, np.zeros(truth.class_count, np.uint8),
    )  # fmt: skip
    return found._replace(classes=classes, ranges=ranges)


@in_place
def _restrict(
    images: Indices,
    starts: Indices,
    classes: Ints,
    ranges: Bytes,
    present_starts: Indices,
    present: Ints,
    absent_starts: Indices,
    absent: Ints,
    incomplete_starts: Indices,
    incomplete: Ints,
    states: Bytes,
) -> None:
    for row in range(len(images)):
        image = images[row]
        for label in range(len(states)):
            states[label] = 0
        for i in range(present_starts[image], present_starts[image + 1]):
            states[present[i]] = _CHECKED
        for i in range(absent_starts[image], absent_starts[image + 1]):
            states[absent[i]] = _CHECKED
        for i in range(incomplete_starts[image], incomplete_starts[image + 1]):
            states[incomplete[i]] |= _INCOMPLETE
        for place in range(starts[row], starts[row + 1]):
            state = states[classes[place]] if classes[place] >= 0 else 0
            if not state & _CHECKED:
                classes[place] = -1
            elif state & _INCOMPLETE:
                ranges[place] = 0
