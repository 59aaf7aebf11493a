"""Fill polygons with the very pixels that COCO's own tools give them.

Those trace an outline on a grid five times finer, and switch the fill wherever it crosses the
middle of a pixel column. Only the crossings are computed here, which is many times faster.
"""

import itertools

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Ints, Polygons, starts_of
from gridrank_kernels.jit import helper, jit

_FINE = 5
_MIDDLE = _FINE // 2
_MASKS_AT_ONCE = 512


def fill(polygons: Polygons, sizes: Indices) -> tuple[Indices, Ints]:
    """Each mask's edges (see `masks`) and where they start. `sizes` is (masks, 2), height first."""
    lengths, parts = np.zeros(len(sizes), np.int64), [np.empty(0, np.int32)]
    cuts = np.searchsorted(polygons.owners, range(0, len(sizes) + _MASKS_AT_ONCE, _MASKS_AT_ONCE))
    for first, stop in itertools.pairwise(cuts):
        owners = polygons.owners[first:stop]
        keys = _crossings(polygons.starts[first : stop + 1], polygons.coordinates, sizes[owners])
        keys.sort()
        # Within a ring, crossings alternately start and stop the fill. A mask unites its rings.
        _rename(keys, owners)
        starts, stops = keys[0::2], keys[1::2]
        if (owners[1:] == owners[:-1]).any():
            starts.sort()
            stops.sort()
        parts.append(_unite(starts, stops, lengths))
    return starts_of(lengths), np.concatenate(parts)


@helper
def _fine(coordinate: float) -> int:
    return int(_FINE * coordinate + 0.5)


@helper
def _columns(x0: int, x1: int, width: int) -> tuple[int, int]:
    """The range of pixel columns whose middle lies between two fine positions."""
    first = max((min(x0, x1) + _MIDDLE) // _FINE, 0)
    return first, max(min((max(x0, x1) + _MIDDLE) // _FINE, width), first)


@helper
def _upper_end(x0: int, y0: int, x1: int, y1: int, left: int) -> int:
    """The lesser fine y of the outline's step between the fine positions `left` and `left + 1`."""
    shallow = abs(x1 - x0) >= abs(y1 - y0)
    if x0 > x1 if shallow else y0 > y1:
        x0, y0, x1, y1 = x1, y1, x0, y0
    if shallow:
        slope = (y1 - y0) / (x1 - x0)
        return int(y0 + slope * (left - x0 + (slope < 0)) + 0.5)
    slope = (x1 - x0) / (y1 - y0)
    step = max(int((left + 0.5 - x0) / slope) - 1, 0)
    while step < y1 - y0 and (int(x0 + slope * (step + 1) + 0.5) <= left) == (slope > 0):
        step += 1
    return y0 + step


@jit
def _crossings(starts: Indices, points: Floats, sizes: Indices) -> Indices:
    """Each crossing as one integer: its ring, and below that its pixel."""
    total = 0
    for ring in range(len(sizes)):
        x0 = _fine(points[starts[ring + 1] - 2])
        for i in range(starts[ring], starts[ring + 1], 2):
            first, stop = _columns(x0, _fine(points[i]), sizes[ring, 1])
            x0, total = _fine(points[i]), total + stop - first
    keys, count = np.empty(total, np.int64), 0
    for ring in range(len(sizes)):
        height = sizes[ring, 0]
        x0, y0 = _fine(points[starts[ring + 1] - 2]), _fine(points[starts[ring + 1] - 1])
        for i in range(starts[ring], starts[ring + 1], 2):
            x1, y1 = _fine(points[i]), _fine(points[i + 1])
            first, stop = _columns(x0, x1, sizes[ring, 1])
            for column in range(first, stop):
                y = (_upper_end(x0, y0, x1, y1, column * _FINE + _MIDDLE) + _MIDDLE) // _FINE
                keys[count] = ring << 32 | column * height + min(max(y, 0), height)
                count += 1
            x0, y0 = x1, y1
    return keys


@jit
def _rename(keys: Indices, owners: Indices) -> None:
    for i in range(len(keys)):
        keys[i] = owners[keys[i] >> 32] << 32 | keys[i] & 0xFFFF_FFFF


@jit
def _unite(starts: Indices, stops: Indices, lengths: Indices) -> Ints:
    """Join runs that touch, given their starts and their stops each in ascending order."""
    edges = np.empty(2 * len(starts), np.int32)
    count = opened = 0
    for i in range(len(starts)):
        if i + 1 == len(starts) or starts[i + 1] > stops[i]:
            if stops[i] > starts[opened]:
                edges[count] = starts[opened] & 0xFFFF_FFFF
                edges[count + 1] = stops[i] & 0xFFFF_FFFF
                lengths[stops[i] >> 32] += 2
                count += 2
            opened = i + 1
    return edges[:count]
