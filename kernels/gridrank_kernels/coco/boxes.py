"""Intersection over union of boxes."""

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Flags, Pairs, spans, starts_of
from gridrank_kernels.jit import in_place


def box_iou(boxes_xywh: Floats, objects_xywh: Floats, crowd: Flags, pairs: Pairs) -> Floats:
    """Against a crowd, the share of the detection that lies inside it."""
    ious = np.zeros((pairs.stop - pairs.first).sum())
    _fill(boxes_xywh, objects_xywh, crowd, pairs.detections, pairs.first, pairs.stop, ious)
    return ious


def with_difficult(ious: Floats, difficult: Flags, pairs: Pairs) -> Floats:
    """Pascal VOC's rule: a detection is excused if, and only if, its nearest object is difficult.

    So each detection keeps only its overlaps with objects of the same kind as the nearest.
    """
    lengths = pairs.stop - pairs.first
    kinds = difficult[spans(pairs.first, lengths)]
    owners = np.repeat(np.arange(len(lengths)), lengths)
    nearest = np.lexsort((-ious, owners))[starts_of(lengths)[owners]]
    return np.where(kinds == kinds[nearest], ious, 0.0)


@in_place
def _fill(
    boxes: Floats,
    objects: Floats,
    crowd: Flags,
    detections: Indices,
    first: Indices,
    stop: Indices,
    ious: Floats,
) -> None:
    pair = 0
    for i in range(len(detections)):
        d = detections[i]
        x, y, w, h = boxes[d, 0], boxes[d, 1], boxes[d, 2], boxes[d, 3]
        for o in range(first[i], stop[i]):
            width = min(x + w, objects[o, 0] + objects[o, 2]) - max(x, objects[o, 0])
            height = min(y + h, objects[o, 1] + objects[o, 3]) - max(y, objects[o, 1])
            shared = max(width, 0.0) * max(height, 0.0)
            union = w * h if crowd[o] else w * h + objects[o, 2] * objects[o, 3] - shared
            ious[pair] = shared / union if shared > 0 else 0.0
            pair += 1
