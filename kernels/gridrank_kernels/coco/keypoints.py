"""Object keypoint similarity."""

from typing import NamedTuple

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Ints, Pairs
from gridrank_kernels.jit import in_place

_EPSILON = float(np.finfo(np.float64).eps)


class Poses(NamedTuple):
    """The objects. `points` is (objects, keypoints, 3), and `sigmas` (classes, keypoints)."""

    points: Floats
    boxes_xywh: Floats
    areas: Floats
    classes: Ints
    sigmas: Floats


def keypoint_similarity(points: Floats, poses: Poses, pairs: Pairs) -> Floats:
    """`points` is (detections, keypoints, 3): x, y and a confidence, which is not used."""
    size = (pairs.stop - pairs.first).sum()
    exponents, places, lengths = np.empty((size, points.shape[1])), *np.empty((2, size), np.int64)
    count = _exponents(points, poses, *pairs, exponents, places, lengths)
    similarities = np.zeros(size)
    # NumPy's exponential and its order of summing are part of the reference's bits.
    for length in np.unique(lengths[:count]):
        rows = np.flatnonzero(lengths[:count] == length)
        with np.errstate(over="ignore"):  # an object of negative area, which is in no range
            similarities[places[rows]] = np.exp(exponents[rows, :length]).sum(axis=1) / length
    return similarities


def extent_areas(points: Floats) -> Floats:
    """The area of the tightest box around each detection's keypoints."""
    areas = np.empty(len(points))
    _extent_areas(points, areas)
    return areas


@in_place
def _extent_areas(points: Floats, areas: Floats) -> None:
    for d in range(len(points)):
        left = right = points[d, 0, 0]
        top = bottom = points[d, 0, 1]
        for k in range(1, points.shape[1]):
            left, right = min(left, points[d, k, 0]), max(right, points[d, k, 0])
            top, bottom = min(top, points[d, k, 1]), max(bottom, points[d, k, 1])
        areas[d] = (right - left) * (bottom - top)


@in_place
def _exponents(
    points: Floats,
    poses: Poses,
    detections: Indices,
    first: Indices,
    stop: Indices,
    least: float,
    exponents: Floats,
    places: Indices,
    lengths: Indices,
) -> int:
    """One row per pair that could reach `least`, with a term for each labelled keypoint."""
    pair = count = 0
    farthest = 0.01 - np.log(least)  # beyond this error, a term is under `least`
    for i in range(len(detections)):
        d = detections[i]
        for o in range(first[i], stop[i]):
            labelled = False
            for k in range(points.shape[1]):
                labelled |= poses.points[o, k, 2] > 0
            left, top = poses.boxes_xywh[o, 0], poses.boxes_xywh[o, 1]
            width, height = poses.boxes_xywh[o, 2], poses.boxes_xywh[o, 3]
            length, close = 0, False
            for k in range(points.shape[1]):
                x, y = points[d, k, 0], points[d, k, 1]
                if not labelled:  # then anywhere in the box, tripled, is as good as exact
                    dx = max(0.0, left - width - x) + max(0.0, x - (left + width * 2))
                    dy = max(0.0, top - height - y) + max(0.0, y - (top + height * 2))
                elif poses.points[o, k, 2] > 0:
                    dx, dy = x - poses.points[o, k, 0], y - poses.points[o, k, 1]
                else:
                    continue
                spread = poses.sigmas[poses.classes[o], k] * 2
                error = (dx * dx + dy * dy) / (spread * spread) / (poses.areas[o] + _EPSILON) / 2
                exponents[count, length] = -error
                close |= error < farthest
                length += 1
            places[count], lengths[count] = pair, length
            count += close
            pair += 1
    return count
