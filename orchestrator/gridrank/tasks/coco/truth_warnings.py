"""Warn of ground truth that is valid, but whose score would not mean what it seems to."""

from typing import TYPE_CHECKING

import numpy as np

from gridrank.errors import count, log, some
from gridrank.readers.detection_sets import DetectionSet

if TYPE_CHECKING:
    from gridrank.tasks.coco.ground_truth import GroundTruth

_CROWDS_FIX = (
    "If they are single objects, as CVAT's brush masks are, set the option crowds_as_objects "
    "(--crowds-as-objects)."
)


def warn_of_crowds(truth: "GroundTruth", labels: DetectionSet) -> None:
    if not truth.crowd.any():
        return
    crowded = np.setdiff1d(truth.classes[truth.crowd], truth.classes[~truth.crowd])
    if names := [truth.categories[key] for key in truth.category_ids[crowded].tolist()]:
        log.warning(
            f"{truth.path}: every annotation of {some(names)} is a crowd, so there is nothing to "
            f"find, and AP leaves {'that class' if len(names) == 1 else 'those classes'} out. "
            f"{_CROWDS_FIX}"
        )
    elif labels.from_cvat:
        crowds = count(int(truth.crowd.sum()), "crowd")
        log.warning(f"{truth.path}: has {crowds}, which no model has to find. {_CROWDS_FIX}")


def warn_of_zero_areas(truth: "GroundTruth") -> None:
    # Real data has a few slivers whose masks are empty.
    zero = np.flatnonzero((truth.areas == 0) & (truth.boxes[:, 2:].prod(axis=1) > 1))
    if 20 * len(zero) > len(truth.areas):
        log.warning(
            f"{truth.name(zero)}: area is 0, so the scores by size take them for "
            "small. To measure them, set the option object_area to mask or box (--object-area)."
        )
