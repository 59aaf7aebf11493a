"""Mask and boundary IoU, worked out on runs without drawing a pixel.

Pixels are numbered column by column. A mask's `edges` are the ascending numbers at which its
runs start and stop.
"""

from typing import NamedTuple

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Bytes, Encoded, Flags, Ints, Pairs
from gridrank_kernels.jit import helper, in_place, int64, jit


class Shapes(NamedTuple):
    """The objects' masks, decoded once. `heights` and `depths` are those of their images."""

    starts: Indices
    edges: Ints
    areas: Indices
    crowd: Flags
    heights: Indices
    depths: Indices
    """How many pixels deep a boundary is."""


def measure(masks: Encoded, pixels: Indices) -> Indices:
    """Each mask's area, or -1 unless its runs are well formed and cover just its `pixels`.

    This is safe on any text. The other functions take only masks that have passed it.
    """
    areas = np.empty(len(pixels), np.int64)
    _measure(masks.starts, masks.text, pixels, areas)
    return areas


def decode(masks: Encoded) -> tuple[Indices, Ints]:
    """Where each mask's edges start, and the edges."""
    starts, edges = np.zeros(len(masks.starts), np.int64), np.empty(len(masks.text), np.int32)
    _decode_all(masks.starts, masks.text, starts, edges)
    return starts, edges[: starts[-1]].copy()


@jit
def edge_areas(starts: Indices, edges: Ints) -> Indices:
    areas = np.empty(len(starts) - 1, np.int64)
    for mask in range(len(areas)):
        areas[mask] = _area(edges[starts[mask] : starts[mask + 1]])
    return areas


def mask_iou(masks: Encoded, areas: Indices, shapes: Shapes, pairs: Pairs) -> Floats:
    """Against a crowd, the share of the detection that lies inside it."""
    ious = np.zeros((pairs.stop - pairs.first).sum())
    _fill(masks.starts, masks.text, areas, shapes, *pairs, _scratch(masks), ious)
    return ious


def boundary_iou(masks: Encoded, areas: Indices, shapes: Shapes, pairs: Pairs) -> Floats:
    """The lesser of the masks' IoU and that of their boundaries. Crowds have no boundary."""
    ious = mask_iou(masks, areas, shapes, pairs)
    _lower_to_boundaries(masks.starts, masks.text, areas, shapes, *pairs, _scratch(masks), ious)
    return ious


def _scratch(masks: Encoded) -> Ints:
    """Room for any one mask's edges: each takes at least one character."""
    return np.empty(np.diff(masks.starts).max(initial=0), np.int32)


@helper
def _number(text: Bytes, cursor: int, stop: int) -> tuple[int, int]:
    """One signed number, five bits to a character, and where it ends; past `stop` if broken."""
    code = int64(text[np.uint64(cursor)]) - 48
    if 0 <= code < 32:
        return (code ^ 16) - 16, cursor + 1
    value = shift = 0
    while cursor < stop and shift < 35:
        code = int64(text[np.uint64(cursor)]) - 48
        if not 0 <= code < 64:
            break
        value |= (code & 31) << shift
        shift += 5
        cursor += 1
        if code < 32:
            return value - ((code & 16) << (shift - 4)), cursor
    return 0, stop + 1


@in_place
def _measure(starts: Indices, text: Bytes, pixels: Indices, areas: Indices) -> None:
    for mask in range(len(pixels)):
        cursor, stop, limit = starts[mask], starts[mask + 1], pixels[mask]
        runs = covered = area = last = before_last = signs = 0
        while cursor < stop and covered <= limit and signs >= 0:
            length, cursor = _number(text, cursor, stop)
            # From the fourth on, a length is stored as its change from the last of its colour.
            length += before_last if runs > 2 else 0
            signs |= length
            covered += length
            area += length * (runs & 1)
            before_last, last = last, length
            runs += 1
        areas[mask] = area if cursor == stop and covered == limit and signs >= 0 else -1


@helper
def _decode(text: Bytes, cursor: int, stop: int, edges: Ints) -> int:
    """Write a mask's edges, and return their number."""
    runs = count = covered = last = before_last = 0
    while cursor < stop:
        length, cursor = _number(text, cursor, stop)
        length += before_last if runs > 2 else 0
        covered += length
        if length == 0 and count and edges[count - 1] == covered:  # its neighbours are one run
            count -= 1
        else:
            edges[np.uint64(count)] = covered
            count += 1
        before_last, last = last, length
        runs += 1
    if count % 2 and edges[count - 1] < covered:  # an empty last run took the last edge with it
        edges[count] = covered
        count += 1
    return count - count % 2


@in_place
def _decode_all(text_starts: Indices, text: Bytes, starts: Indices, edges: Ints) -> None:
    for mask in range(len(starts) - 1):
        count = _decode(text, text_starts[mask], text_starts[mask + 1], edges[starts[mask] :])
        starts[mask + 1] = starts[mask] + count


@helper
def _overlap(a: Ints, b: Ints) -> int:
    if len(a) == 0 or len(b) == 0 or a[-1] <= b[0] or b[-1] <= a[0]:
        return 0
    shared = i = j = 0
    while i < len(a) and j < len(b):
        a_stop, b_stop = a[np.uint64(i + 1)], b[np.uint64(j + 1)]
        shared += max(min(a_stop, b_stop) - max(a[np.uint64(i)], b[np.uint64(j)]), 0)
        i += 2 * (a_stop <= b_stop)
        j += 2 * (b_stop <= a_stop)
    return shared


@in_place
def _fill(
    starts: Indices,
    text: Bytes,
    areas: Indices,
    shapes: Shapes,
    detections: Indices,
    first: Indices,
    stop: Indices,
    least: float,
    scratch: Ints,
    ious: Floats,
) -> None:
    pair = 0
    for i in range(len(detections)):
        d = detections[i]
        edges = scratch[:0]
        for o in range(first[i], stop[i]):
            pair += 1
            # Areas alone rule out most pairs, before the detection is decoded.
            least_union = areas[d] if shapes.crowd[o] else max(areas[d], shapes.areas[o])
            if areas[d] == 0 or min(areas[d], shapes.areas[o]) < least * least_union:
                continue
            if len(edges) == 0:
                edges = scratch[: _decode(text, starts[d], starts[d + 1], scratch)]
            shared = _overlap(edges, shapes.edges[shapes.starts[o] : shapes.starts[o + 1]])
            union = areas[d] if shapes.crowd[o] else areas[d] + shapes.areas[o] - shared
            ious[pair - 1] = shared / union


@jit
def _lower_to_boundaries(
    starts: Indices,
    text: Bytes,
    areas: Indices,
    shapes: Shapes,
    detections: Indices,
    first: Indices,
    stop: Indices,
    least: float,
    scratch: Ints,
    ious: Floats,
) -> None:
    pair = 0
    for i in range(len(detections)):
        d = detections[i]
        edges = core = scratch[:0]
        for o in range(first[i], stop[i]):
            pair += 1
            if ious[pair - 1] < least or shapes.crowd[o]:
                continue
            if len(edges) == 0:
                edges = scratch[: _decode(text, starts[d], starts[d + 1], scratch)]
                core = _erode(edges, shapes.heights[o], shapes.depths[o])
            other = shapes.edges[shapes.starts[o] : shapes.starts[o + 1]]
            other_core = _erode(other, shapes.heights[o], shapes.depths[o])
            # A boundary is its mask less its core, which lies inside the mask.
            shared = _overlap(edges, other) + _overlap(core, other_core)
            shared -= _overlap(edges, other_core) + _overlap(core, other)
            both = areas[d] + shapes.areas[o] - _area(core) - _area(other_core)
            ious[pair - 1] = min(ious[pair - 1], shared / (both - shared))


@helper
def _area(edges: Ints) -> int:
    area = 0
    for i in range(0, len(edges), 2):
        area += edges[i + 1] - edges[i]
    return area


@jit
def _erode(edges: Ints, height: int, depth: int) -> Ints:
    """The pixels whose square of side 2 * depth + 1 lies inside both the mask and the image."""
    room = len(edges) + 2 * ((edges[-1] - edges[0]) // height + 2)
    core, spare = np.empty(room, np.int32), np.empty(room, np.int32)
    count = 0
    for i in range(0, len(edges), 2):
        start = int64(edges[i])
        while edges[i + 1] - start > 2 * depth:
            stop = min(int64(edges[i + 1]), (start // height + 1) * height)
            if stop - start > 2 * depth:
                core[count], core[count + 1] = start + depth, stop - depth
                count += 2
            start = stop
    # Keep a pixel if its `width` columns to the right are kept too, doubling the width each time.
    width = 1
    while width <= 2 * depth and count:
        step = min(width, 2 * depth + 1 - width)
        if len(spare) < 2 * count:
            spare = np.empty(2 * count, np.int32)
        count = _intersect_shifted(core[:count], step * height, spare)
        core, spare = spare, core
        width += step
    for i in range(count):
        core[i] += depth * height
    return core[:count]


@helper
def _intersect_shifted(edges: Ints, shift: int, result: Ints) -> int:
    count = i = j = 0
    while i < len(edges) and j < len(edges):
        run_stop, shifted_stop = int64(edges[i + 1]), edges[j + 1] - shift
        start, stop = max(int64(edges[i]), edges[j] - shift), min(run_stop, shifted_stop)
        if start < stop:
            result[count], result[count + 1] = start, stop
            count += 2
        i += 2 * (run_stop <= shifted_stop)
        j += 2 * (shifted_stop <= run_stop)
    return count
