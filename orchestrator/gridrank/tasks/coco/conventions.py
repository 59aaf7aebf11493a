"""Bring predictions from their declared conventions to a bundle's: xywh pixels, category ids."""

from dataclasses import replace

import numpy as np

from gridrank.errors import some
from gridrank.tasks.coco import arrays
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.options import BoxFormat, CocoOptions
from gridrank.tasks.coco.rows import Rows
from gridrank_kernels import Floats, Indices


def standardize(
    rows: Rows, samples: Indices, truth: GroundTruth, options: CocoOptions, usual: BoxFormat
) -> Rows:
    """Convert the rows. `usual` is the source's box format, unless the options give another."""
    boxes, points = rows.boxes, rows.points
    # What is not finite, or becomes so, is named by the contract.
    with np.errstate(all="ignore"):
        if options.box_units == "normalized":
            scale = rows.each(truth.sizes[samples, ::-1])
            if len(boxes):
                boxes = boxes * np.tile(scale, 2)
            if points is not None:
                scale = np.column_stack([scale, np.ones(len(scale))])
                points = points * np.tile(scale, points.shape[1] // 3)
        boxes = _to_xywh(boxes, options.box_format or usual)
    return replace(rows, labels=_labels(rows, truth, options), boxes=boxes, points=points)


def _to_xywh(boxes: Floats, box_format: BoxFormat) -> Floats:
    first, second = boxes[:, :2], boxes[:, 2:]
    if box_format == "xyxy":
        return np.hstack([first, second - first])
    return np.hstack([first - second / 2, second]) if box_format == "cxcywh" else boxes


def _labels(rows: Rows, truth: GroundTruth, options: CocoOptions) -> Indices:
    mapping = options.category_map
    if not mapping:
        return rows.labels
    if isinstance(mapping, dict):
        sources, targets = np.array(sorted(mapping.items())).T
        index = arrays.lookup(rows.labels, sources)
        return np.where(index < 0, rows.labels, targets[index])
    first = int(mapping == "one-based")
    index = rows.labels - first
    if len(bad := np.flatnonzero((index < 0) | (index >= len(truth.category_ids)))):
        raise rows.error(
            f"the label {some(np.unique(rows.labels[bad]).tolist())} is outside {first} to "
            f"{len(truth.category_ids) - 1 + first}, which category_map={mapping} stands for. "
            "Drop such detections, or spell the map out.",
            bad,
        )
    return truth.category_ids[index]
