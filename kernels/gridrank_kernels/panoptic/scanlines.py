"""Undo a PNG's row filters straight into runs.

An id map's filtered rows are nearly all zeros. Passing over those, and never writing the pixels
out, is several times as fast as an image library.
"""

import numpy as np
from numpy.typing import NDArray

from gridrank_kernels.jit import helper, in_place, int64
from gridrank_kernels.panoptic.segments import Ints, Runs

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)


def id_runs(scanlines: bytes, height: int, width: int, channels: int) -> Runs | None:
    """The runs of R + 256 G + 256² B in inflated rows of 8-bit RGB or RGBA. None if damaged."""
    if len(scanlines) != height * (1 + width * channels):
        return None
    data = np.frombuffer(scanlines, np.uint8)
    words = np.frombuffer(scanlines, np.uint64, len(scanlines) // 8)
    values, lengths = np.empty((2, height * width), np.int32)
    count = _unfilter(data, words, height, width, channels, values, lengths)
    return Runs(values[:count].copy(), lengths[:count].copy()) if count else None


@in_place
def _unfilter(
    data: Bytes, words: Words, height: int, width: int, channels: int, values: Ints, lengths: Ints
) -> int:
    """The number of runs, or 0 for an unknown filter. A run ends with its row."""
    count = above = 0
    for row in range(height):
        start = row * (1 + width * channels) + 1
        kind = int64(data[start - 1])
        if kind > _PAETH:
            return 0
        first, column, left, corner, up = count, 0, 0, 0, 0
        up_until = 0 if row else width
        while column < width:
            if column == up_until:
                up, up_until = int64(values[above]), up_until + lengths[above]
                above += 1
            at = start + column * channels
            change = int64(data[at]) | int64(data[at + 1]) << 8 | int64(data[at + 2]) << 16
            pixel, stop = _restored(kind, change, left, up, corner), column + 1
            if stop < up_until and _restored(kind, 0, pixel, up, up) == pixel:
                end = _next_nonzero(data, words, at + channels, start + up_until * channels)
                stop = (end - start) // channels
            if count > first and pixel == left:
                lengths[count - 1] += stop - column
            else:
                values[count], lengths[count] = pixel, stop - column
                count += 1
            column, left, corner = stop, pixel, up
    return count


@helper
def _restored(kind: int, change: int, left: int, up: int, corner: int) -> int:
    if change == 0 and kind == _UP:
        return up
    pixel = 0
    for shift in (0, 8, 16):
        guess = _guess(kind, left >> shift & 255, up >> shift & 255, corner >> shift & 255)
        pixel |= ((change >> shift) + guess & 255) << shift
    return pixel


@helper
def _guess(kind: int, left: int, up: int, corner: int) -> int:
    if kind == _PAETH:
        to_left, to_up, to_corner = (
            abs(up - corner),
            abs(left - corner),
            abs(left + up - 2 * corner),
        )
        if to_left <= to_up and to_left <= to_corner:
            return left
        return up if to_up <= to_corner else corner
    if kind == _AVERAGE:
        return (left + up) >> 1
    return 0 if kind == _NONE else left if kind == _SUB else up


@helper
def _next_nonzero(data: Bytes, words: Words, at: int, stop: int) -> int:
    while at < stop and at & 7 and data[at] == 0:
        at += 1
    if at & 7 == 0:
        while at + 8 <= stop and not words[at >> 3]:
            at += 8
        while at < stop and data[at] == 0:
            at += 1
    return at
