"""Precision and recall of one subset of images, to the last bit."""

import numpy as np

from gridrank_kernels import Floats, Indices
from gridrank_kernels.coco.columns import Bytes, Flags, Outcomes, Tally
from gridrank_kernels.coco.plan import AREAS, IOU_THRESHOLDS, RECALL_LEVELS
from gridrank_kernels.jit import int64, jit

_RANGES, _THRESHOLDS, _LEVELS = len(AREAS), len(IOU_THRESHOLDS), len(RECALL_LEVELS)
_EPSILON = float(np.finfo(np.float64).eps)


class Curves:
    """One subset under one cap. Classes without an object to find are left out of each result."""

    def __init__(self, tally: Tally, members: Flags, cap: int, with_precision: bool) -> None:
        self._tally = tally
        self._with_precision = with_precision
        masks = members.view(np.uint8) * np.uint8(0xFF)
        self._selection = _select(tally, masks, cap, with_precision)

    def in_area(self, area: str) -> tuple[Indices, Floats, Floats]:
        """The classes, their precision (thresholds, levels, classes) and their recall."""
        matches, starts, misses, objects = self._selection
        at = AREAS.index(area)
        classes = np.flatnonzero(objects[at])
        precision = np.empty((_THRESHOLDS, _LEVELS * self._with_precision, len(classes)))
        recall = np.empty((_THRESHOLDS, len(classes)))
        outcomes = self._tally.hits[matches, at], self._tally.ignored[matches, at]
        _trace(*outcomes, misses[at], starts, classes, objects[at], precision, recall)
        return classes, precision, recall


@jit
def _select(
    tally: Tally, masks: Bytes, cap: int, count_misses: bool
) -> tuple[Indices, Indices, Indices, Indices]:
    """The subset's matches by class, and by area range: the misses before each, and objects."""
    classes = len(tally.match_starts) - 1
    matches = np.empty(len(tally.match_images), np.int64)
    starts = np.empty(classes + 1, np.int64)
    misses = np.empty((_RANGES, len(matches)), np.int64)
    objects = np.empty((_RANGES, classes), np.int64)
    images, ranks, ranges = tally.miss_images, tally.miss_ranks, tally.miss_ranges
    count = starts[0] = 0
    for label in range(classes):
        for match in range(tally.match_starts[label], tally.match_starts[label + 1]):
            matches[count] = match
            count += masks[tally.match_images[match]] & (tally.match_ranks[match] < cap)
        starts[label + 1] = count
        for area in range(_RANGES):
            total = 0
            for i in range(tally.object_starts[label], tally.object_starts[label + 1]):
                total += (tally.object_ranges[i] & masks[tally.object_images[i]]) >> area & 1
            objects[area, label] = total
        if not count_misses:
            continue
        done = tally.miss_starts[label]
        every = small = medium = large = 0
        for place in range(starts[label], count):
            until = tally.misses_before[matches[place]]
            # Unsigned positions spare numba its test for negative ones.
            for miss in range(np.uint64(done), np.uint64(until)):
                bits = (ranges[miss] & masks[np.uint32(images[miss])]) * (ranks[miss] < cap)
                every += int64(bits) & 1
                small += int64(bits) >> 1 & 1
                medium += int64(bits) >> 2 & 1
                large += int64(bits) >> 3
            done = until
            misses[0, place], misses[1, place] = every, small
            misses[2, place], misses[3, place] = medium, large
    return matches[:count], starts, misses, objects


@jit
def _trace(
    hits: Outcomes,
    ignored: Outcomes,
    misses: Indices,
    starts: Indices,
    classes: Indices,
    objects: Indices,
    precision: Floats,
    recall: Floats,
) -> None:
    """Precision peaks at hits, so the curve's envelope needs no other point."""
    seen = np.empty(len(hits) + 1, np.int64)
    envelope = np.empty(len(hits) + 2, np.float64)
    needed = np.empty(_LEVELS, np.int64)
    for column in range(len(classes)):
        label = classes[column]
        total = objects[label]
        for level in range(precision.shape[1]):
            least = max(int(RECALL_LEVELS[level] * total) - 1, 1)
            while least / total < RECALL_LEVELS[level]:
                least += 1
            needed[level] = least
        for threshold in range(_THRESHOLDS):
            found = counted = 0
            for i in range(np.uint64(starts[label]), np.uint64(starts[label + 1])):
                counted += 1 - (int64(ignored[i]) >> threshold & 1)
                seen[np.uint64(found)] = counted + misses[i]
                found += int64(hits[i]) >> threshold & 1
            recall[threshold, column] = found / total
            if precision.shape[1] == 0:
                continue
            best = envelope[found + 1] = 0.0
            for hit in range(found, 0, -1):
                best = envelope[hit] = max(best, hit / (seen[hit - 1] + _EPSILON))
            for level in range(_LEVELS):
                precision[threshold, level, column] = envelope[min(needed[level], found + 1)]
