"""Bring predictions from their declared conventions to a bundle's: xywh pixels, category ids."""

from dataclasses import replace

import numpy as np

from gridrank.errors import some
from gridrank.tasks.coco import arrays
from gridrank.tasks.coco.ground_truth import GroundTruth
from gridrank.tasks.coco.names import NO_CLASS
from gridrank.tasks.coco.options import BoxFormat, CocoOptions
from gridrank.tasks.coco.rows import Rows
from gridrank_kernels import Floats, Indices


def standardize(
    rows: Rows,
    samples: Indices,
    truth: GroundTruth,
    options: CocoOptions,
    usual: BoxFormat,
    by_name: dict[int, int],
    counted: Indices,
) -> Rows:
    """Convert the rows. `usual` is the source's box format, unless the options give another.

    `by_name` has the category of each label that `predicted_classes` names, and `counted` has the
    categories among which a label may be a position.
    """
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
        boxes = to_xywh(boxes, options.box_format or usual)
    labels = _named(rows, by_name) if options.predicted_classes else _labels(rows, counted, options)
    rows = replace(rows, labels=labels, boxes=boxes, points=points)
    return rows.only(labels != NO_CLASS) if labels.min(initial=0) == NO_CLASS else rows


def to_xywh(boxes: Floats, box_format: BoxFormat) -> Floats:
    first, second = boxes[:, :2], boxes[:, 2:]
    if box_format == "xyxy":
        return np.hstack([first, second - first])
    return np.hstack([first - second / 2, second]) if box_format == "cxcywh" else boxes


def _named(rows: Rows, by_name: dict[int, int]) -> Indices:
    sources, targets = np.array(sorted(by_name.items())).T
    index = arrays.lookup(rows.labels, sources)
    if len(bad := np.flatnonzero(index < 0)):
        raise rows.error(
            f"the label {some(np.unique(rows.labels[bad]).tolist())} has no name in "
            f"predicted_classes, which are numbered {sources[0]} to {sources[-1]}. List all the "
            "model's classes from 0, or give them as {label: name}.",
            bad,
        )
    return np.asarray(targets[index])


def _labels(rows: Rows, ids: Indices, options: CocoOptions) -> Indices:
    mapping = options.category_map
    if not mapping:
        return rows.labels
    if isinstance(mapping, dict):
        sources, targets = np.array(sorted(mapping.items())).T
        index = arrays.lookup(rows.labels, sources)
        return np.where(index < 0, rows.labels, targets[index])
    first = int(mapping == "one-based")
    index = rows.labels - first
    if len(bad := np.flatnonzero((index < 0) | (index >= len(ids)))):
        advice = "Drop such detections, spell the map out, or give names in predicted_classes."
        if not first and 1 <= rows.labels.min() <= rows.labels.max() <= len(ids):
            advice += " If the model counts from 1, declare category_map: one-based."
        raise rows.error(
            f"the label {some(np.unique(rows.labels[bad]).tolist())} is outside {first} to "
            f"{len(ids) - 1 + first}, the positions of the ground truth's classes as {mapping} "
            f"counts them. {advice}",
            bad,
        )
    return ids[index]
