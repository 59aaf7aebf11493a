"""Where an object or a detection lies in its image, whether it is a box, a mask or a pose."""

from typing import NamedTuple

import numpy as np

from gridrank.tasks.coco.rows import Rows, take_masks
from gridrank_kernels import Floats
from gridrank_kernels.coco.columns import Ints

Corners = tuple[float, float, float, float]


class Outline(NamedTuple):
    box: Corners
    edges: Ints | None = None
    """A mask's, as the kernels have them."""
    points: Floats | None = None


def of_detection(rows: Rows, index: int, height: int) -> Outline:
    from gridrank_kernels.coco.masks import decode

    box = corners(rows.boxes[index]) if len(rows.boxes) == len(rows.scores) else (0, 0, 0, 0)
    if rows.masks is not None:
        return of_edges(decode(take_masks(rows.masks, np.array([index])))[1], height, box)
    if rows.points is not None:
        points = rows.points[index].reshape(-1, 3)[:, :2]
        points = points[points.any(axis=1)]  # many models put a point that they lack at 0, 0
        return Outline((*points.min(0), *points.max(0)) if len(points) else box, points=points)
    return Outline(box)


def corners(box_xywh: Floats) -> Corners:
    x, y, width, height = box_xywh.tolist()
    return x, y, x + max(width, 0), y + max(height, 0)


def of_edges(edges: Ints, height: int, otherwise: Corners) -> Outline:
    """Pixels are numbered column by column, so a run into the next one reaches both ends."""
    if not len(edges):
        return Outline(otherwise)
    (left, top), (right, bottom) = divmod(edges[::2], height), divmod(edges[1::2] - 1, height)
    rows = (0, height) if (left != right).any() else (top.min(), bottom.max() + 1)
    return Outline((left[0], rows[0], right[-1] + 1, rows[1]), edges)
