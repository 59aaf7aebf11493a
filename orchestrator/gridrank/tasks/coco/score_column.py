"""See by the objects whether YOLO text files have their scores in the other column."""

from collections.abc import Sequence

import numpy as np

from gridrank.readers.yolo_results import Detection, are_fractions
from gridrank.readers.yolo_text import box_of
from gridrank.tasks.coco.conventions import to_xywh
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.options import BoxFormat
from gridrank_kernels import Indices

_IMAGES = 200


def misfit(
    readings: Sequence[list[Detection]],
    images: Indices,
    truth: GroundTruth,
    box_format: BoxFormat | None,
) -> str | None:
    """What shows that the second reading of the lines is the right one, if anything does."""
    if not all(map(are_fractions, readings)):
        return None
    some_images = np.unique(images)
    some_images = some_images[:: len(some_images) // _IMAGES + 1]
    found, otherwise = (
        sum(_found(i, [lines[n] for n in np.flatnonzero(images == i)], truth, box_format)
            for i in some_images)
        for lines in readings
    )  # fmt: skip
    objects = np.diff(truth.starts)[some_images].sum()
    if otherwise <= 4 * found or 20 * otherwise < objects:  # a few may be found by chance
        return None
    return (
        f"the best boxes lie on {found:,} of {objects:,} objects, and with the score in the other "
        f"column on {otherwise:,}."
    )


def _found(
    image: int, detections: list[Detection], truth: GroundTruth, box_format: BoxFormat | None
) -> int:
    """How many of the image's objects have one of its best boxes on them, of any class."""
    true = truth.boxes[truth.starts[image] : truth.starts[image + 1], np.newaxis]
    best = sorted(detections, key=lambda detection: -detection.score)[: len(true)]
    if box_format and all(len(detection.outline) == 4 for detection in best):
        boxes = to_xywh(np.reshape([detection.outline for detection in best], (-1, 4)), box_format)
    else:
        boxes = np.reshape([box_of(detection.outline) for detection in best], (-1, 4))
    boxes = boxes * np.tile(truth.sizes[image, ::-1], 2)
    ends = np.minimum(true[..., :2] + true[..., 2:], boxes[:, :2] + boxes[:, 2:])
    shared = (ends - np.maximum(true[..., :2], boxes[:, :2])).clip(0).prod(-1)
    both = true[..., 2:].prod(-1) + boxes[:, 2:].prod(-1)
    return int(((shared > 0) & (2 * shared >= both - shared)).any(axis=1).sum())
