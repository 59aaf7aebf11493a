"""The arithmetic around a model, in NumPy."""

import numpy as np

from gridrank.errors import InputError
from gridrank.predictors.onnx.session import Array
from gridrank.predictors.outputs import Size


def resized(planes: Array, size: Size) -> Array:
    """Bilinear along the last two axes. As torch does, it shrinks without blurring."""
    planes = planes.astype(np.float32, copy=False)
    for axis, new in zip((-2, -1), size, strict=True):
        if planes.shape[axis] != new:
            low, high, weights = _neighbours(planes, axis, new)
            planes = low + (high - low) * weights
    return planes


def resized_bytes(planes: Array, size: Size) -> Array:
    """The same, but rounded as OpenCV rounds, with weights of 11 bits."""
    left, right, weights = _neighbours(planes, -1, size[1])
    whole = np.rint(weights * 2048).astype(np.int32)
    upper, lower, weights = _neighbours((left * (2048 - whole) + right * whole) >> 4, -2, size[0])
    whole = np.rint(weights * 2048).astype(np.int32)
    quarters = (upper * (2048 - whole) >> 16) + (lower * whole >> 16)
    return np.asarray((quarters + 2) >> 2, np.uint8)


def _neighbours(planes: Array, axis: int, new: int) -> tuple[Array, Array, Array]:
    """The old values on either side of each new place on an axis, and the second one's weight."""
    old = planes.shape[axis]
    centres = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
    before = centres.astype(int)
    low, high = (planes.take(before + step, axis, mode="clip") for step in (0, 1))
    weights = (centres.astype(np.float32) - before).astype(np.float32)
    return low, high, weights[:, None] if axis == -2 else weights


def corners(boxes_cxcywh: Array) -> Array:
    centres, sides = boxes_cxcywh[:, :2], boxes_cxcywh[:, 2:4]
    return np.hstack([centres - sides / 2, centres + sides / 2])


def suppress(boxes_xyxy: Array, groups: Array, most_iou: float, most_kept: int) -> list[int]:
    """Of boxes in falling order of score, those that no better one of their group overlaps."""
    areas = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).prod(1)
    kept: list[int] = []
    left = np.ones(len(areas), bool)
    while left.any() and len(kept) < most_kept:
        kept.append(best := int(left.argmax()))
        left[best] = False
        rivals = np.flatnonzero(left & (groups == groups[best]))
        starts = np.maximum(boxes_xyxy[rivals, :2], boxes_xyxy[best, :2])
        shared = (np.minimum(boxes_xyxy[rivals, 2:], boxes_xyxy[best, 2:]) - starts).clip(0).prod(1)
        left[rivals] = shared <= most_iou * (areas[rivals] + areas[best] - shared)
    return kept


def best_first(scores: Array) -> Array:
    return np.argsort(-scores, axis=None, kind="stable")


def check_numbers(values: Array) -> None:
    """An argmax or a threshold would turn NaN into a plausible result."""
    if not (values < np.inf).all():
        raise InputError("The model gives NaN or infinity. Has it diverged, or overflowed?")
